"""Where a View gets its answers."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar, cast

from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, Partial, to_object
from kstale.model.resources import Resource, Resources

T = TypeVar("T")


class Reader(Protocol):
    """Every call reads afresh, and a failure is returned as a Gap.

    `shape` says what to keep of an object: `Object` for its metadata alone, or any type that
    msgspec can decode. A Secret is only ever read as metadata.
    """

    @property
    def is_frozen(self) -> bool:
        """Whether it is a record of the past, so that waiting changes nothing."""

    @property
    def guesses_the_time(self) -> bool:
        """It may be later than `now` says."""

    @property
    def may_be_filtered(self) -> bool:
        """Whether a list that looks whole may have been made with a selector, as in some dumps."""

    @property
    def reads_at_once(self) -> int:
        """How many lists it is worth making side by side. It can grow as answers come in."""

    def doubt(self, resource: Resource, namespace: str | None) -> Gap | None:
        """Why a list that can be read may have only some of the objects."""

    def is_newer_than_list(self, child: Object, resource: Resource) -> bool:
        """A dump is not one instant: an owner of this type may have come too late to be in it."""

    def resources(self) -> Resources:
        """The served types. Nothing can be read without them, so this alone raises."""

    def now(self) -> float:
        """The cluster's time."""

    def minor_version(self) -> int | Gap: ...

    def get(
        self, resource: Resource, shape: type[T], namespace: str | None, name: str
    ) -> T | Missing | Gap: ...

    def list(
        self,
        resource: Resource,
        shape: type[T],
        namespace: str | None = None,
        selector: str | None = None,
    ) -> Sequence[T] | Gap: ...


def decoded_as(shape: type[Any]) -> Any:
    """The type to decode JSON into, for a caller that asked for `shape`."""
    return Partial if shape is Object else shape


def finished(resource: Resource, shape: type[T], decoded: Any) -> T:
    """What the caller asked for, from a value of the type that `decoded_as` gave."""
    return cast(T, to_object(resource, decoded.metadata) if shape is Object else decoded)
