"""A Reader of objects that are held in memory."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from kstale.cluster.reader import decoded_as, finished
from kstale.model.decoding import decode_json
from kstale.model.gaps import MISSING, Gap, Missing
from kstale.model.resources import SECRETS, Resource, Resources

T = TypeVar("T")


class MemoryReader:
    """`bodies` are objects as the API server would return them. `unreadable` types give Gaps."""

    def __init__(
        self,
        resources: Resources,
        bodies: Iterable[Mapping[str, Any]],
        *,
        now: float,
        minor_version: int,
        unreadable: Collection[Resource] = (),
    ) -> None:
        self._resources = resources
        self._now = now
        self._minor_version = minor_version
        self._unreadable = unreadable
        self._stored: dict[Resource, dict[tuple[str | None, str], bytes]] = defaultdict(dict)
        for body in bodies:
            resource = resources.of_kind(body["apiVersion"], body["kind"])
            if resource is None:
                raise ValueError(f"{body['kind']} is not among the resources")
            metadata = body["metadata"]
            kept = {"metadata": metadata} if resource == SECRETS else body
            place = (metadata.get("namespace"), metadata["name"])
            self._stored[resource][place] = msgspec.json.encode(kept)

    def resources(self) -> Resources:
        return self._resources

    def now(self) -> float:
        return self._now

    def minor_version(self) -> int | Gap:
        return self._minor_version

    def get(
        self, resource: Resource, shape: type[T], namespace: str | None, name: str
    ) -> T | Missing | Gap:
        if resource in self._unreadable:
            return _forbidden(resource, namespace)
        data = self._stored[resource].get((namespace if resource.namespaced else None, name))
        return MISSING if data is None else _decode(resource, shape, data)

    def list(
        self,
        resource: Resource,
        shape: type[T],
        namespace: str | None = None,
        selector: str | None = None,
    ) -> Sequence[T] | Gap:
        if resource in self._unreadable:
            return _forbidden(resource, namespace)
        if selector is not None:
            return Gap(resource.name, namespace, "Unsupported", "a selector needs an API server")
        everywhere = namespace is None or not resource.namespaced
        return [
            _decode(resource, shape, data)
            for (place, _), data in self._stored[resource].items()
            if everywhere or place == namespace
        ]


def _decode(resource: Resource, shape: type[T], data: bytes) -> T:
    return finished(resource, shape, decode_json(data, decoded_as(shape)))


def _forbidden(resource: Resource, namespace: str | None) -> Gap:
    return Gap(resource.name, namespace, "Forbidden", f"{resource.name} may not be read")
