"""Fields beyond metadata, fetched a list at a time and remembered."""

from collections.abc import Iterable
from typing import Any, Protocol, TypeVar

from kstale.kube.cluster import Cluster
from kstale.kube.errors import Gap, RequestError
from kstale.kube.fetching import get_body, list_bodies
from kstale.kube.objects import Object, Ref, Shape, by_type
from kstale.kube.resources import Resource
from kstale.support.parallel import in_parallel

# Up to this many objects or namespaces are read one by one; more take one wider list.
_FEW = 4


class Identity(Shape, frozen=True):
    name: str = ""
    namespace: str | None = None
    uid: str = ""

    def ref(self, resource: Resource) -> Ref:
        return Ref(resource.api_version, resource.kind, self.namespace, self.name, self.uid)


class Body(Protocol):
    @property
    def metadata(self) -> Identity: ...


B = TypeVar("B", bound=Body)


class Bodies:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lists: dict[tuple[Any, ...], dict[tuple[str | None, str], Any] | Gap] = {}
        self._singles: dict[tuple[Any, ...], dict[tuple[str | None, str], Any]] = {}

    def listed(
        self, resource: Resource, shape: type[B], namespace: str | None = None
    ) -> list[B] | Gap:
        found = self._list(resource, shape, namespace)
        if isinstance(found, Gap):
            return found
        return [body for (place, _), body in found.items() if namespace in (None, place)]

    def one(
        self, resource: Resource, shape: type[B], namespace: str | None, name: str
    ) -> B | Gap | None:
        """None if it does not exist."""
        singles = self._singles.setdefault((resource, shape), {})
        if (namespace, name) not in singles:
            if len(singles) >= _FEW or (resource, shape, namespace) in self._lists:
                found = self._list(resource, shape, namespace)
                return found if isinstance(found, Gap) else found.get((namespace, name))
            try:
                body = get_body(self._cluster.client, resource, shape, namespace, name)
                singles[namespace, name] = body
            except RequestError as error:
                singles[namespace, name] = error.gap(resource.name, namespace)
        single: B | Gap | None = singles[namespace, name]
        return single

    def of(self, objects: Iterable[Object], shape: type[B]) -> tuple[dict[str, B], list[Gap]]:
        """The bodies of many objects, by UID."""

        def fetch(members: list[Object]) -> list[B | Gap | None]:
            return [self.one(o.resource, shape, o.namespace, o.name) for o in members]

        found = [body for bodies in in_parallel(fetch, by_type(objects)) for body in bodies if body]
        gaps = list(dict.fromkeys(body for body in found if isinstance(body, Gap)))
        return {body.metadata.uid: body for body in found if not isinstance(body, Gap)}, gaps

    def _list(
        self, resource: Resource, shape: type[B], namespace: str | None
    ) -> dict[tuple[str | None, str], B] | Gap:
        if (resource, shape, namespace) not in self._lists and namespace:
            narrow = sum(key[:2] == (resource, shape) for key in list(self._lists))
            if narrow >= _FEW or (resource, shape, None) in self._lists:
                everywhere = self._list(resource, shape, None)
                if not isinstance(everywhere, Gap):
                    return everywhere
        key = (resource, shape, namespace)
        if key not in self._lists:
            try:
                bodies = list_bodies(self._cluster.client, resource, shape, namespace)
                self._lists[key] = {(b.metadata.namespace, b.metadata.name): b for b in bodies}
            except RequestError as error:
                self._lists[key] = error.gap(resource.name, namespace)
        return self._lists[key]
