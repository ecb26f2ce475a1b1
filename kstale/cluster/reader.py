"""The Reader protocol, through which a View reads a live cluster or a dump."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar, cast

from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, Partial, to_object
from kstale.model.resources import Resource, Resources

T = TypeVar("T")


class Reader(Protocol):
    """Gets and lists objects. Every call reads afresh, and a failure is returned as a Gap.

    `shape` says what to keep of an object: `Object` for its metadata alone, or any type that
    msgspec can decode. A Secret is only ever read as metadata.
    """

    @property
    def is_frozen(self) -> bool:
        """Whether it is a record of the past, so that waiting changes nothing."""

    @property
    def guesses_the_time(self) -> bool:
        """Whether `now` is only a guess, so that the real time may have been later."""

    @property
    def may_be_filtered(self) -> bool:
        """Whether a list that looks whole may have been made with a selector, as in some dumps."""

    @property
    def reads_at_once(self) -> int:
        """How many lists to request in parallel. It can grow as responses come in."""

    def doubt(self, resource: Resource, namespace: str | None) -> Gap | None:
        """Return why a readable list may have only some of the objects, or None if it is whole."""

    def is_newer_than_list(self, child: Object, resource: Resource) -> bool:
        """Tell whether `child` may have been written after this type was listed.

        A dump is not taken in one instant, so the child's owner may be too new to be in it.
        """

    def resources(self) -> Resources:
        """Return the served types. Only this method raises, as nothing works without them."""

    def now(self) -> float:
        """Return the cluster's time."""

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
    """Return the type to decode JSON into, for a caller that asked for `shape`."""
    return Partial if shape is Object else shape


def finished(resource: Resource, shape: type[T], decoded: Any) -> T:
    """Convert a value of the type that `decoded_as` gave into the `shape` that was asked for."""
    return cast(T, to_object(resource, decoded.metadata) if shape is Object else decoded)
