"""The changes to a child that a kopf operator has not handled.

kopf writes into every object that it handles a copy of the fields that its handlers watch. On a
child, that copy records what the operator last saw. So unlike `habits.py`, this does not have to
guess whether the operator watches its children.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import force_setattr

from kstale.cluster.view import View
from kstale.controllers.progress.specs import KOPF
from kstale.model import resources
from kstale.model.decoding import Shape
from kstale.model.documents import dig, loosely
from kstale.model.objects import LAST_HANDLED
from kstale.model.pod_shapes import Metadata
from kstale.model.resources import Resource
from kstale.model.support.parallel import in_parallel

_TYPES = (
    resources.PODS,
    resources.SERVICES,
    resources.DEPLOYMENTS,
    resources.STATEFUL_SETS,
    resources.JOBS,
)
_NOTHING = msgspec.Raw(b"null")


class _Metadata(Metadata, frozen=True):
    annotations: dict[str, msgspec.Raw] | None = None


class _Handled(Shape, frozen=True):
    """An object with kopf's annotations. It keeps its status only if kopf has a record of it."""

    metadata: _Metadata
    status: msgspec.Raw = _NOTHING

    def __post_init__(self) -> None:
        every = self.metadata.annotations or {}
        own = {key: value.copy() for key, value in every.items() if key.startswith(KOPF)}
        force_setattr(self.metadata, "annotations", own or None)
        force_setattr(self.metadata, "labels", None)
        force_setattr(self, "status", self.status.copy() if own else _NOTHING)

    @property
    def record(self) -> Any:
        text = loosely((self.metadata.annotations or {}).get(LAST_HANDLED, _NOTHING))
        return loosely(text) if isinstance(text, str) else None

    @property
    def is_being_handled(self) -> bool:
        """Whether a handler has left a note of its progress, which it removes when it is done."""
        return any(key != LAST_HANDLED for key in self.metadata.annotations or ())

    @property
    def changed(self) -> float:
        return self.metadata.status_written or self.metadata.created


class Unhandled(NamedTuple):
    parent_uid: str
    resource: Resource
    text: str
    """It completes a sentence that begins with the parent's name."""
    since: float


class Records(NamedTuple):
    unhandled: list[Unhandled]
    compared: dict[Resource, set[str]]
    """For each type of child, the UIDs of the parents whose children of it kopf handles."""


def is_current(recorded: Any, actual: Any) -> bool:
    """Tell whether kopf's copy of some fields equals the fields. It leaves out the others."""
    if isinstance(recorded, dict) and recorded and isinstance(actual, dict):
        return all(is_current(value, actual.get(key)) for key, value in recorded.items())
    return bool(recorded == actual)


def read_records(view: View, resource: Resource, namespaces: Sequence[str]) -> Records:
    """Compare the children of one type's objects, in these namespaces, with kopf's records."""
    view, records = view.with_own_gaps(), Records([], {})
    if not namespaces:
        return records
    in_parallel(lambda kind: view.prefetch(kind, _Handled, namespaces), _TYPES)
    for kind in _TYPES:
        by_role: dict[str, list[tuple[str, _Handled]]] = defaultdict(list)
        for child in (body for place in namespaces for body in view.maybe(kind, _Handled, place)):
            for owner in child.metadata.owner_references or ():
                is_its = (resources.group_of(owner.api_version), owner.kind) == (
                    resource.group,
                    resource.kind,
                )
                if is_its and not child.metadata.deletion_timestamp:
                    by_role[child.metadata.name.replace(owner.name, "*")].append((owner.uid, child))
        for alike in by_role.values():
            if any(child.record is not None for _, child in alike):
                records.compared.setdefault(kind, set()).update(uid for uid, _ in alike)
                records.unhandled.extend(_unhandled_among(kind, alike))
    return records


def _unhandled_among(kind: Resource, alike: Sequence[tuple[str, _Handled]]) -> Iterator[Unhandled]:
    """Yield the children whose latest change kopf has not handled.

    `alike` are children whose names follow one pattern. kopf has handled at least one of them.
    """
    lapses = [(uid, child, _lapse_of(child)) for uid, child in alike]
    # If it has handled a later change, its watch works, and a filter has left this one out.
    newest = max((child.changed for _, child, lapse in lapses if not lapse), default=0)
    for uid, child, lapse in lapses:
        if lapse and child.changed >= newest:
            text = f"has {child.metadata.ref(kind).label}, {lapse}"
            yield Unhandled(uid, kind, text, child.changed)


def _lapse_of(child: _Handled) -> str | None:
    if child.is_being_handled:
        return None
    if child.record is None:
        return "which its operator has never handled"
    recorded = dig(child.record, "status")
    if recorded is None or is_current(recorded, loosely(child.status)):
        return None
    return "whose status has changed since its operator last handled it"
