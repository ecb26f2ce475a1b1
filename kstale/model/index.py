"""An index of objects by UID, by owner, and by namespace, type and name."""

from collections import defaultdict
from collections.abc import Iterable

from kstale.model.objects import Object
from kstale.model.resources import Resource


class Index:
    def __init__(self, objects: Iterable[Object] = ()) -> None:
        self.objects: dict[str, Object] = {}
        self._dependents: dict[str, list[Object]] = defaultdict(list)
        self._places: dict[str | None, dict[Resource, dict[str, Object]]] = {}
        self.add(objects)

    def add(self, objects: Iterable[Object]) -> None:
        for new in objects:
            # Some types are served under two groups. Keep the object that was listed first.
            if new.uid and new.uid not in self.objects:
                self.objects[new.uid] = new
                place = self._places.setdefault(new.namespace, {})
                place.setdefault(new.resource, {})[new.name] = new
                for reference in new.owners:
                    dependents = self._dependents[reference.uid]
                    # An object can name one owner twice.
                    if not dependents or dependents[-1] is not new:
                        dependents.append(new)

    def dependents(self, owner: Object) -> list[Object]:
        """Return the objects whose owner references have this object's UID, valid or not."""
        return self._dependents.get(owner.uid, [])

    def named(self, resource: Resource, namespace: str | None, name: str) -> Object | None:
        return self._places.get(namespace, {}).get(resource, {}).get(name)

    def in_namespace(self, namespace: str | None) -> list[Object]:
        return [o for named in self._places.get(namespace, {}).values() for o in named.values()]

    def has_any(self, resource: Resource, namespace: str | None) -> bool:
        places = [self._places.get(namespace, {})] if namespace else self._places.values()
        return any(resource in place for place in places)

    def of_type(self, resource: Resource, namespace: str | None = None) -> list[Object]:
        places = [self._places.get(namespace, {})] if namespace else self._places.values()
        return [o for place in places for o in place.get(resource, {}).values()]
