"""The least of an object that shows whether its controller keeps up. Whole types are read so."""

from typing import Any, TypedDict

import msgspec

from kstale.model.decoding import Shape
from kstale.model.objects import Identity, Object, OwnerReference
from kstale.model.resources import Resource
from kstale.support.durations import parse_time

# A custom type can have any of these where a mapping is expected.
_Other = list[Any] | str | float | bool | None


class _Spec(TypedDict, total=False):
    replicas: Any
    paused: Any


class _Status(TypedDict, total=False):
    observedGeneration: Any
    conditions: Any
    parents: Any
    phase: Any
    state: Any
    health: Any
    status: Any
    message: Any
    reason: Any
    error: Any
    kopf: Any
    failureMessage: Any
    replicas: Any
    active: Any
    currentNumberScheduled: Any
    desiredNumberScheduled: Any
    startTime: Any
    completionTime: Any
    completionTimestamp: Any
    finishedAt: Any


class _Metadata(Identity, frozen=True):
    generation: int = 0
    annotations: dict[str, msgspec.Raw] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    finalizers: tuple[str, ...] | None = None
    owner_references: tuple[OwnerReference, ...] | None = None


class Summary(Shape, frozen=True):
    metadata: _Metadata
    spec: _Spec | _Other = None
    status: _Status | _Other = None

    def __post_init__(self) -> None:
        # Only the keys are needed, and a Raw would keep its whole page in memory.
        if annotations := self.metadata.annotations:
            annotations.update(dict.fromkeys(annotations, msgspec.Raw()))

    def as_object(self, resource: Resource) -> Object:
        metadata = self.metadata
        return Object(
            resource,
            metadata.namespace,
            metadata.name,
            metadata.uid,
            created=parse_time(metadata.creation_timestamp),
            finalizers=metadata.finalizers or (),
            owners=metadata.owner_references or (),
        )
