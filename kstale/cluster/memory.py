"""A Reader of objects that are held in memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from kstale.cluster.reader import decoded_as, finished
from kstale.model.decoding import decode_json
from kstale.model.documents import Document
from kstale.model.failures import RequestError
from kstale.model.gaps import MISSING, Gap, Missing
from kstale.model.objects import Object
from kstale.model.resources import Resource, Resources
from kstale.model.selectors import parse_selector

T = TypeVar("T")

Holdings = Mapping[Resource, Mapping[str | None, Mapping[str, bytes]]]
"""Objects as JSON, by type, namespace and name."""


class MemoryReader:
    """Answers gets and lists from stored JSON.

    `gap_in` returns why a type is not fully known in a namespace, or with None in all of them.
    """

    is_frozen = False
    guesses_the_time = False
    may_be_filtered = False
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
                wanted = parse_selector(selector)
                bodies = [
                    data for data in bodies if wanted.matches(decode_json(data, Document).labels)
                ]
            return [_decode(resource, shape, data) for data in bodies]
        except RequestError as error:
            return error.gap(resource.name, namespace)
        except ValueError as error:
            return Gap(resource.name, namespace, "BadRequest", str(error))


def _decode(resource: Resource, shape: type[T], data: bytes) -> T:
    return finished(resource, shape, decode_json(data, decoded_as(shape)))
