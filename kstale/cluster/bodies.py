"""Fields beyond metadata, fetched a list at a time and remembered."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from kstale.cluster.places import Place
from kstale.cluster.reader import Reader
from kstale.model.gaps import MISSING, Gap, Missing
from kstale.model.objects import Identity, Object, Partial, to_object
from kstale.model.resources import Resource

# Up to this many objects or namespaces are read one by one; more take one wider list.
_FEW = 4
# The metadata alone may still be readable after one of these.
_FAILURES_OF_A_BODY = ("Malformed", "TooDeep", "TooLarge")


class Body(Protocol):
    @property
    def metadata(self) -> Identity: ...


B = TypeVar("B", bound=Body)


class Bodies:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._lists: dict[tuple[Resource, type, str | None], dict[Place, Any] | Gap] = {}
        self._singles: dict[tuple[Resource, type], dict[Place, Any]] = {}
        self._by_namespace: dict[tuple[Resource, type], dict[str | None, list[Any]]] = {}
        self.expected: dict[Resource, type[Partial]] = {}
        """The types whose bodies will be asked for, each with the shape."""

    def list_objects(self, resource: Resource, namespace: str | None) -> Sequence[Object] | Gap:
        """Where the bodies are expected, one request gives both them and the metadata."""
        shape = self.expected.get(resource)
        if shape is None or namespace is None:
            return self._reader.list(resource, Object, namespace)
        found = self._reader.list(resource, shape, namespace)
        if isinstance(found, Gap):
            may_be_a_body = found.reason in _FAILURES_OF_A_BODY
            return self._reader.list(resource, Object, namespace) if may_be_a_body else found
        self._lists[resource, shape, namespace] = {(namespace, b.metadata.name): b for b in found}
        return [to_object(resource, body.metadata) for body in found]

    def listed(self, resource: Resource, shape: type[B], namespace: str | None) -> list[B] | Gap:
        found = self._list(resource, shape, namespace)
        if isinstance(found, Gap):
            return found
        is_of_all = id(found) == id(self._lists.get((resource, shape, None)))
        if namespace is None or not is_of_all:
            return list(found.values())
        # A list of all namespaces is asked about one after another.
        if (resource, shape) not in self._by_namespace:
            parts = defaultdict(list)
            for (place, _), body in found.items():
                parts[place].append(body)
            self._by_namespace[resource, shape] = parts
        return list(self._by_namespace[resource, shape].get(namespace, ()))

    def one(
        self, resource: Resource, shape: type[B], namespace: str | None, name: str
    ) -> B | Missing | Gap:
        singles: dict[Place, B | Missing | Gap] = self._singles.setdefault((resource, shape), {})
        if (namespace, name) not in singles:
            everywhere = self._lists.get((resource, shape, None))
            listed = (resource, shape, namespace) in self._lists or isinstance(everywhere, dict)
            if len(singles) >= _FEW or listed:
                found = self._list(resource, shape, namespace)
                return found if isinstance(found, Gap) else found.get((namespace, name), MISSING)
            singles[namespace, name] = self._reader.get(resource, shape, namespace, name)
        return singles[namespace, name]

    def _list(
        self, resource: Resource, shape: type[B], namespace: str | None
    ) -> dict[Place, B] | Gap:
        key = (resource, shape, namespace)
        if key not in self._lists and namespace:
            narrow = sum(other[:2] == (resource, shape) for other in list(self._lists))
            if narrow >= _FEW or (resource, shape, None) in self._lists:
                everywhere = self._list(resource, shape, None)
                if not isinstance(everywhere, Gap):
                    return everywhere
        if key not in self._lists:
            found = self._reader.list(resource, shape, namespace)
            if isinstance(found, Gap):
                self._lists[key] = found
            else:
                self._lists[key] = {(b.metadata.namespace, b.metadata.name): b for b in found}
        return self._lists[key]
