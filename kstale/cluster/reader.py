"""The Reader protocol, through which a View reads a live cluster or a dump."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar, cast, get_args, get_origin

import msgspec

from kstale.model import decoding, selectors
from kstale.model.documents import Document
from kstale.model.failures import RequestError
from kstale.model.gaps import MISSING, Gap, Missing
from kstale.model.objects import Object, Partial, to_object
from kstale.model.resources import Resource, Resources

T = TypeVar("T")


Holdings = Mapping[Resource, Mapping[str | None, Mapping[str, bytes]]]
"""Objects as JSON, by type, namespace and name."""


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
    def time_spread(self) -> float:
        """How long before `now` one of its lists may have been made."""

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


class Listed(list[T]):
    """The objects of a live list, with the version of the cluster at which it was made."""

    version = ""

    @classmethod
    def at(cls, version: str, items: Iterable[T]) -> "Listed[T]":
        listed = cls(items)
        listed.version = version
        return listed


class WithObject(Generic[T]):
    """A shape that gives each item twice: as `WithObject[Pod]`, a pair of a Pod and its Object."""


def decoded_as(shape: type[Any]) -> Any:
    """Return the type to decode JSON into, for a caller that asked for `shape`."""
    if get_origin(shape) is WithObject:
        return msgspec.Raw
    return Partial if shape is Object else shape


def finished(resource: Resource, shape: type[T], decoded: Any) -> T:
    """Convert a value of the type that `decoded_as` gave into the `shape` that was asked for."""
    if isinstance(decoded, msgspec.Raw) and get_origin(shape) is WithObject:
        (inner,) = get_args(shape)
        metadata = decoding.decode_json(decoded, Partial).metadata
        return cast(T, (decoding.decode_json(decoded, inner), to_object(resource, metadata)))
    return cast(T, to_object(resource, decoded.metadata) if shape is Object else decoded)


# A Reader of objects that are held in memory.


class MemoryReader:
    """Answers gets and lists from stored JSON.

    `gap_in` returns why a type is not fully known in a namespace, or with None in all of them.
    """

    is_frozen = False
    guesses_the_time = False
    may_be_filtered = False
    time_spread = 0.0
    reads_at_once = 1

    def __init__(
        self,
        resources: Resources,
        stored: Holdings,
        gap_in: Callable[[Resource, str | None], Gap | None],
        *,
        now: float,
        minor_version: int | Gap,
    ) -> None:
        self._resources = resources
        self._stored = stored
        self._gap_in = gap_in
        self._now = now
        self._minor_version = minor_version

    def doubt(self, resource: Resource, namespace: str | None) -> Gap | None:
        return None

    def is_newer_than_list(self, child: Object, resource: Resource) -> bool:
        return False

    def resources(self) -> Resources:
        return self._resources

    def now(self) -> float:
        return self._now

    def minor_version(self) -> int | Gap:
        return self._minor_version

    def get(
        self, resource: Resource, shape: type[T], namespace: str | None, name: str
    ) -> T | Missing | Gap:
        namespace = resource.scope(namespace)
        data = self._stored.get(resource, {}).get(namespace, {}).get(name)
        if data is None:
            return self._gap_in(resource, namespace) or MISSING
        try:
            return _decode(resource, shape, data)
        except RequestError as error:
            return error.gap(resource.name, namespace)

    def list(
        self,
        resource: Resource,
        shape: type[T],
        namespace: str | None = None,
        selector: str | None = None,
    ) -> Sequence[T] | Gap:
        namespace, places = resource.scope(namespace), self._stored.get(resource, {})
        if gap := self._gap_in(resource, namespace):
            return gap
        chosen = [places.get(namespace, {})] if namespace else places.values()
        bodies = [data for named in chosen for data in named.values()]
        try:
            if selector is not None:
                wanted = selectors.parse_selector(selector)
                bodies = [
                    data
                    for data in bodies
                    if wanted.matches(decoding.decode_json(data, Document).labels)
                ]
            return [_decode(resource, shape, data) for data in bodies]
        except RequestError as error:
            return error.gap(resource.name, namespace)
        except ValueError as error:
            return Gap(resource.name, namespace, "BadRequest", str(error))


def _decode(resource: Resource, shape: type[T], data: bytes) -> T:
    return finished(resource, shape, decoding.decode_json(data, decoded_as(shape)))
