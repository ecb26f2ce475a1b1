"""What each owner reference means to the garbage collector."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from kstale.kube.errors import RequestError
from kstale.kube.fetching import get_object, list_objects
from kstale.kube.inventory import Inventory
from kstale.kube.objects import Object, OwnerReference, Ref
from kstale.kube.resources import Resource, group_of
from kstale.support.parallel import in_parallel

# Past this many absent owners of one type, a second list confirms them all at once.
_MOST_SINGLE_READS = 20


class State(StrEnum):
    VALID = "Valid"
    MISSING = "OwnerMissing"
    RECREATED = "OwnerRecreated"
    MISNAMED = "OwnerMisnamed"
    OTHER_NAMESPACE = "OwnerInOtherNamespace"
    NAMESPACED_OWNER = "NamespacedOwnerOfClusterObject"
    UNSERVED = "OwnerTypeNotServed"
    UNREADABLE = "OwnerUnreadable"


DANGLING = (State.MISSING, State.RECREATED, State.MISNAMED, State.OTHER_NAMESPACE)
UNRESOLVABLE = (State.NAMESPACED_OWNER, State.UNSERVED)


@dataclass(frozen=True, slots=True)
class Link:
    reference: OwnerReference
    state: State
    owner: Object | None
    """The object with that UID, even where the reference does not lead to it."""
    ref: Ref | None = None
    """For a reference that is not valid, the place where the collector looks."""


class Graph:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self._resources = inventory.cluster.resources
        self._absent: set[tuple[Resource, str | None, str]] = set()

    def links(self, child: Object) -> list[Link]:
        return [self.link(child, reference) for reference in child.owners]

    def link(self, child: Object, reference: OwnerReference) -> Link:
        owner = self.inventory.objects.get(reference.uid)
        resource = self._resources.of_kind(reference.api_version, reference.kind)
        namespace = child.namespace if resource is None or resource.namespaced else None
        if resource is None:
            hidden = self._resources.gap_for(group_of(reference.api_version))
            state = State.UNREADABLE if hidden else State.UNSERVED
        elif resource.namespaced and not child.namespace:
            state = State.NAMESPACED_OWNER
        elif owner and (owner.resource.kind, owner.name) != (resource.kind, reference.name):
            state = State.MISNAMED
        elif owner and owner.namespace != namespace:
            state = State.OTHER_NAMESPACE
        elif owner:
            return Link(reference, State.VALID, owner)
        elif self.inventory.named(resource, namespace, reference.name):
            state = State.RECREATED
        elif (resource, namespace, reference.name) in self._absent:
            state = State.MISSING
        else:
            state = State.UNREADABLE
        return Link(reference, state, owner, reference.ref(namespace))

    def fetch_owners(self, children: Iterable[Object]) -> None:
        """Read live each owner that the scan lacks. It may be newer, or outside the scan."""
        wanted: dict[Resource, set[tuple[str | None, str]]] = {}
        for child in children:
            for reference in child.owners:
                if reference.uid in self.inventory.objects:
                    continue
                resource = self._resources.of_kind(reference.api_version, reference.kind)
                if resource and (child.namespace or not resource.namespaced):
                    place = (child.namespace if resource.namespaced else None, reference.name)
                    if (resource, *place) not in self._absent:
                        wanted.setdefault(resource, set()).add(place)
        for resource, (found, absent) in zip(
            wanted, in_parallel(lambda r: self.read_live(r, wanted[r]), wanted), strict=True
        ):
            self.inventory.add(found)
            self._absent.update((resource, *place) for place in absent)

    def read_live(
        self, resource: Resource, places: set[tuple[str | None, str]]
    ) -> tuple[list[Object], set[tuple[str | None, str]]]:
        """The objects that exist at these places, and the places that are surely empty."""
        client = self.inventory.cluster.client
        if len(places) > _MOST_SINGLE_READS:
            namespaces = {namespace for namespace, _ in places}
            try:
                listed = list_objects(
                    client, resource, namespaces.pop() if len(namespaces) == 1 else None
                )
            except RequestError:
                return [], set()
            found = [o for o in listed if (o.namespace, o.name) in places]
            return found, places - {(o.namespace, o.name) for o in found}

        def read(place: tuple[str | None, str]) -> Object | bool:
            try:
                return get_object(client, resource, *place) or False
            except RequestError:
                return True

        answers = dict(zip(places, in_parallel(read, places, workers=4), strict=True))
        absent = {place for place, answer in answers.items() if answer is False}
        return [answer for answer in answers.values() if isinstance(answer, Object)], absent

    def descendants(self, roots: Iterable[Object]) -> list[Object]:
        """The roots, and all that name one of them as an owner at any remove."""
        found = list(roots)
        seen = {root.uid for root in found}
        for owner in found:
            for child in self.inventory.dependents(owner):
                if child.uid not in seen:
                    seen.add(child.uid)
                    found.append(child)
        return found

    def load_around(self, root: Object) -> None:
        """Everything that can depend on this object."""
        cluster = self.inventory.cluster
        if root.namespace:
            # A cluster-scoped dependent is invalid, but can still block a foreground delete.
            self.inventory.load_scope(root.namespace, cluster_scoped=True)
            return
        self.inventory.load_scope(None)
        # Someone who may not list everywhere may still list here.
        self.inventory.load_scope(
            root.name if root.resource.name == "namespaces" else cluster.namespace
        )
