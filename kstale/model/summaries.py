"""The few fields that show whether an object is well, for code that reads a whole type."""

import functools
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import force_setattr

from kstale.model import apply_sets, statuses
from kstale.model.decoding import Shape
from kstale.model.documents import loosely
from kstale.model.objects import LAST_HANDLED, Identity, Object, OwnerReference, is_a_tool
from kstale.model.resources import Resource
from kstale.model.support.clock import parse_time

_LONGEST_VALUE = 100
_KEPT_WHOLE = (apply_sets.KINDS, apply_sets.NAMESPACES)
_DROPPED = msgspec.Raw()
# A custom type can have any of these where a mapping is expected.
_Other = list[Any] | str | float | bool | None


class _Fields(Shape, frozen=True):
    spec: Shape | None = msgspec.field(default=None, name="f:spec")
    status: Shape | None = msgspec.field(default=None, name="f:status")


class _Write(Shape, frozen=True):
    manager: str = ""
    time: str | None = None
    subresource: str = ""
    fields_v1: _Fields = _Fields()

    @property
    def is_to_spec(self) -> bool:
        return self.fields_v1.spec is not None

    @property
    def is_to_status(self) -> bool:
        return self.subresource == "status" or self.fields_v1.status is not None


@functools.lru_cache(maxsize=4096)
def _one_copy_of(write: _Write) -> _Write:
    return write


def _times(writes: Iterable[_Write]) -> list[float]:
    return [time for write in writes if (time := parse_time(write.time))]


class _Metadata(Identity, frozen=True):
    generation: int = 0
    labels: apply_sets.Labels | None = None
    annotations: dict[str, msgspec.Raw] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    finalizers: tuple[str, ...] | None = None
    owner_references: tuple[OwnerReference, ...] | None = None
    managed_fields: tuple[_Write, ...] | None = None


class Summary(Shape, frozen=True):
    metadata: _Metadata
    raw_spec: dict[str, msgspec.Raw] | _Other = msgspec.field(default=None, name="spec")
    raw_status: msgspec.Raw = msgspec.field(default=msgspec.Raw(b"null"), name="status")
    """The whole status, since any field can matter. It is kept as JSON to save memory."""

    @property
    def spec(self) -> dict[str, Any]:
        """The spec's short fields, such as `replicas`. Long ones are dropped to save memory."""
        fields = self.raw_spec if isinstance(self.raw_spec, dict) else {}
        return {name: loosely(value) for name, value in fields.items()}

    @property
    def status(self) -> Any:
        return loosely(self.raw_status)

    @property
    def created(self) -> float:
        return parse_time(self.metadata.creation_timestamp) or 0

    @property
    def edited(self) -> float:
        """When its spec was last edited, or 0 if it never was.

        A write through `scale` has no timestamp. After one, the latest write of any kind is used.
        """
        writes = (self.metadata.managed_fields or ()) if self.metadata.generation > 1 else ()
        edits = [write for write in writes if write.is_to_spec]
        return max(_times(edits if all(write.time for write in edits) else writes), default=0)

    @property
    def status_written(self) -> float | None:
        """When its status was last written, or None if nothing shows."""
        writes = self.metadata.managed_fields or ()
        return max(_times(write for write in writes if write.is_to_status), default=None)

    @property
    def answers(self) -> list[float]:
        """When each program other than its author last wrote to it, oldest first."""
        others = (
            write
            for write in self.metadata.managed_fields or ()
            if not (write.is_to_spec or is_a_tool(write.manager))
        )
        return sorted(_times(others))

    @property
    def transitions(self) -> list[float]:
        """When each of its conditions last changed, by the clock of whoever wrote it."""
        texts = (one.get("lastTransitionTime") for one in statuses.conditions_of(self.status))
        return [time for text in texts if (time := parse_time(str(text)))]

    @property
    def is_handled_by_kopf(self) -> bool:
        return LAST_HANDLED in (self.metadata.annotations or ())

    @property
    def apply_set(self) -> apply_sets.ApplySet | None:
        """The ApplySet that its label and annotations describe. The label may be a mere copy."""
        labels, annotations = self.metadata.labels, self.metadata.annotations or {}
        if labels is None or not labels.id:
            return None
        kinds, namespaces = (
            str(loosely(annotations[key])) if key in annotations else None for key in _KEPT_WHOLE
        )
        return apply_sets.described(labels.id, kinds, namespaces)

    def __post_init__(self) -> None:
        if writes := self.metadata.managed_fields:
            force_setattr(self.metadata, "managed_fields", tuple(map(_one_copy_of, writes)))
        # Copy each Raw, which would otherwise keep its whole page in memory. Of most annotations,
        # only the keys are needed.
        force_setattr(self, "raw_status", self.raw_status.copy())
        if isinstance(spec := self.raw_spec, dict):
            short = {name: raw.copy() for name, raw in spec.items() if len(raw) <= _LONGEST_VALUE}
            force_setattr(self, "raw_spec", short)
        if annotations := self.metadata.annotations:
            for key, value in annotations.items():
                annotations[key] = value.copy() if key in _KEPT_WHOLE else _DROPPED

    def as_object(self, resource: Resource) -> Object:
        metadata = self.metadata
        return Object(
            resource,
            metadata.namespace,
            metadata.name,
            metadata.uid,
            created=parse_time(metadata.creation_timestamp),
            deleted=parse_time(metadata.deletion_timestamp),
            finalizers=metadata.finalizers or (),
            owners=metadata.owner_references or (),
        )
