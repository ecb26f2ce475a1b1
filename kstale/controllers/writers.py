"""Which field managers write the status of a type.

What a program has written is better evidence than what RBAC allows it to write.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from kstale.cluster.view import View
from kstale.cluster.wide_reads import read_widely
from kstale.controllers.progress.activity import Action
from kstale.model.objects import Labelled, managed_fields
from kstale.model.resources import Resource
from kstale.model.support.durations import parse_time


@dataclass
class Writers:
    newest: dict[tuple[str, str | None], Action] = field(default_factory=dict)
    """The newest write to a status, by manager and namespace."""
    in_charge: set[str] = field(default_factory=set)
    """The managers that set observedGeneration or a finalizer, which only a controller does."""
    of_conditions: set[str] = field(default_factory=set)
    newest_answered: float = 0
    """When the youngest object that has a status was created."""

    @property
    def main(self) -> set[str]:
        """The status writers, without those that only add to another manager's status."""
        everyone = {manager for manager, _ in self.newest}
        return self.in_charge & everyone or self.of_conditions or everyone

    def writes_in(self, namespaces: Collection[str | None]) -> list[Action]:
        """Return each manager's newest status write in these namespaces. None is all."""
        found = self.newest.items()
        return [write for (_, place), write in found if None in namespaces or place in namespaces]


def writers_of(view: View, resource: Resource) -> Writers:
    """Return who writes a type's status, from a list of its metadata. If that fails, nobody."""
    return view.shared(_read, resource)


def _read(view: View, resource: Resource) -> Writers:
    writers = Writers()
    if view.is_known_to_be_empty(resource):
        return writers
    listed, _ = read_widely(view.with_own_gaps(), resource, Labelled)
    for metadata in (each.metadata for each in listed):
        for entry in managed_fields(metadata.managed_fields):
            if entry.is_by_a_tool or entry.is_by_the_author:
                continue
            if entry.owns("f:status.f:observedGeneration") or entry.owns("f:metadata.f:finalizers"):
                writers.in_charge.add(entry.manager)
            if not entry.is_to_status:
                continue
            if entry.owns("f:status.f:conditions"):
                writers.of_conditions.add(entry.manager)
            key = entry.manager, metadata.namespace
            if key not in writers.newest or entry.written > writers.newest[key].time:
                writers.newest[key] = Action.of_write(entry, str(metadata.ref(resource)))
            created = parse_time(metadata.creation_timestamp) or 0
            writers.newest_answered = max(writers.newest_answered, created)
    return writers
