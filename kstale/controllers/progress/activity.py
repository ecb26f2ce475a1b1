"""The writes to objects and the Events about them, and which programs made those.

They show that a controller is alive, even one that runs outside the cluster.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.model import shapes, statuses
from kstale.model.documents import Document, DocumentMetadata, loosely
from kstale.model.gaps import Gap, Missing
from kstale.model.limits import ROUNDING
from kstale.model.objects import Labelled, ManagedFields, Object, managed_fields
from kstale.model.resources import EVENTS, Resource
from kstale.model.support.clock import format_duration, parse_time

# These emit Events on any object, so their Events say nothing about its own controller.
_BYSTANDERS = re.compile(
    r"kubelet|.*scheduler|kyverno.*|gatekeeper.*|cluster-autoscaler|kube-proxy"
    r"|(garbage-collector|node|persistentvolume|attachdetach|endpoint|endpoint-slice|taint-eviction"
    r"|job|cronjob|deployment|replicaset|statefulset|daemonset)-controller"
)


def is_a_bystander(reporter: str) -> bool:
    return bool(_BYSTANDERS.fullmatch(reporter))


class Action(NamedTuple):
    """A write or an Event."""

    time: float
    what: str
    """Such as "kopf wrote the status of widget/a"."""
    manager: str = ""
    """The field manager of a write, where that is recorded."""
    is_to_status: bool = False
    reporter: str = ""
    """The component that reported an Event."""

    @classmethod
    def of_write(cls, entry: ManagedFields, subject: str) -> "Action":
        verb = "wrote the status of" if entry.is_to_status else "wrote to"
        what = f"{entry.manager} {verb} {subject}"
        return cls(entry.written, what, entry.manager, entry.is_to_status)

    def told(self, now: float) -> str:
        return f"{self.what} {format_duration(max(1, now - self.time))} ago"


class Activity:
    """Looks up actions on objects. Use `view.shared(Activity)`, to index Events only once."""

    def __init__(self, view: View) -> None:
        # Unreadable Events are normally not a gap. `has_read` makes them one, for callers that rely
        # on there being none.
        self._view = view
        self._optional = view.with_own_gaps()
        self._events: dict[str, dict[str, list[shapes.Event]]] = {}

    def document(self, target: Object) -> Document | Gap:
        """Return an object in full, or an empty Document if it has just been deleted."""
        found = self._view.body(target.resource, Document, target.namespace, target.name)
        return Document(DocumentMetadata()) if isinstance(found, Missing) else found

    def events(self, target: Object, uid: str = "") -> list[shapes.Event]:
        """Return the Events about an object, or those beside it that have this other UID."""
        namespace = target.namespace or "default"
        if namespace not in self._events:
            by_uid = defaultdict(list)
            for event in self._optional.maybe(EVENTS, shapes.Event, namespace):
                by_uid[event.involved_object.uid].append(event)
            self._events[namespace] = by_uid
        return self._events[namespace][uid or target.uid]

    def was_refused_since(self, target: Object, since: float) -> bool:
        """Tell whether there is a FailedCreate Event on the object from after this time."""
        later = (event for event in self.events(target) if event.time >= since + ROUNDING)
        return any(event.reason == "FailedCreate" for event in later)

    def has_read(self, target: Object) -> bool:
        namespace = target.namespace or "default"
        events_gap = any(
            gap.resource == EVENTS.name and gap.namespace == namespace
            for gap in self._optional.gaps
        )
        if events_gap:
            self._view.bodies(EVENTS, shapes.Event, namespace)
        return not (events_gap or isinstance(self.document(target), Gap))

    def answers_since(self, target: Object, document: Document, since: float) -> list[Action]:
        """Return the Events about an object and the writes to its status, from that second on."""
        actions = [
            Action(
                event.time,
                f"{event.reporter or 'something'} reported {event.reason} on {target.label}",
                reporter=event.reporter,
            )
            for event in self.events(target)
            if not is_a_bystander(event.reporter)
        ]
        to_status = [entry for entry in document.writes if entry.is_to_status]
        actions += (
            Action.of_write(write, target.label) for write in to_status if not write.is_by_a_tool
        )
        # Some objects have no managedFields, and most dumps drop them.
        for condition in () if to_status else statuses.conditions_of(loosely(document.status)):
            changed = parse_time(str(condition.get("lastTransitionTime"))) or 0
            actions.append(Action(changed, f"a condition of {target.label} changed", "", True))
        return [action for action in actions if action.time >= since]

    def since_deletion(self, target: Object, document: Document) -> list[Action]:
        """Return what programs have done to an object since its deletion began."""
        actions = self.answers_since(target, document, target.deletion_began)
        # Kubernetes itself writes the status of a built-in kind, so count only the status writes of
        # managers that added a finalizer.
        if target.resource.built_in:
            holders = {manager for _, manager in target.added_by}
            actions = [
                action for action in actions if not action.is_to_status or action.manager in holders
            ]
        # Require a later second, since the finalizer may have been added in the same second as the
        # delete.
        edits = (entry for entry in document.writes if entry.written > (target.deleted or 0))
        return actions + [
            Action.of_write(entry, target.label)
            for entry in edits
            if not (entry.is_to_status or entry.is_by_a_tool)
        ]


# Which field managers write the status of a type.
#
# What a program has written is better evidence than what RBAC allows it to write.


class Writers(Struct):
    newest: dict[tuple[str, str | None], Action] = {}
    """The newest write to a status, by manager and namespace."""
    in_charge: set[str] = set()
    """The managers that set observedGeneration or a finalizer, which only a controller does."""
    of_conditions: set[str] = set()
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
    listed, _ = listing.read_widely(view.with_own_gaps(), resource, Labelled)
    for metadata in (body.metadata for body in listed):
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
