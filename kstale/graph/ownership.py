"""What each owner reference means to the garbage collector."""

import json
from collections.abc import Iterable

from msgspec import Struct

from kstale.cluster.cache import Place
from kstale.cluster.view import View
from kstale.graph.declarations import POD_TEMPLATES
from kstale.model.gaps import NOT_IN_DUMP, Gap, Missing, PartlyRead
from kstale.model.objects import FOREGROUND, Index, Object, OwnerReference, Ref
from kstale.model.reports.owners import Validity
from kstale.model.resources import NAMESPACES, Resource, group_of
from kstale.model.support.commands import Commands
from kstale.model.support.cycles import find_cycles

DANGLING = (Validity.MISSING, Validity.RECREATED, Validity.MISNAMED, Validity.OTHER_NAMESPACE)
UNRESOLVABLE = (Validity.NAMESPACED_OWNER, Validity.UNSERVED)
# The longest chain of built-in owners is two steps, as from Pod to Job to CronJob.
_DEEPEST_WORKLOAD = 2
_MAY_BE_FILTERED = "nothing shows that their list was made without a selector"


Cycle = dict[str, Object]
"""The objects in a cycle, by UID and sorted by name."""


class OwnerLink(Struct, frozen=True):
    reference: OwnerReference
    validity: Validity
    owner: Object | None
    """The object with that UID, even if the reference's kind, name or namespace is wrong."""
    ref: Ref | None = None
    """For an invalid reference, the object that the garbage collector looks for."""


class Ownership:
    def __init__(self, view: View) -> None:
        self.view = view
        self.index = view.index
        self._resources = view.resources
        self._absent: set[tuple[Resource, Place]] = set()

    def links(self, child: Object) -> list[OwnerLink]:
        return [self.link(child, reference) for reference in child.owners]

    def link(self, child: Object, reference: OwnerReference) -> OwnerLink:
        owner = self.index.objects.get(reference.uid)
        resource = self._resources.of_kind(reference.api_version, reference.kind)
        namespace = child.namespace if resource is None or resource.namespaced else None
        if resource is None:
            hidden = self._resources.gap_for(group_of(reference.api_version))
            validity = Validity.UNREADABLE if hidden else Validity.UNSERVED
            if hidden:
                self.view.note(hidden)
        elif resource.namespaced and not child.namespace:
            validity = Validity.NAMESPACED_OWNER
        elif owner and (owner.resource.kind, owner.name) != (resource.kind, reference.name):
            validity = Validity.MISNAMED
        elif owner and owner.namespace != namespace:
            validity = Validity.OTHER_NAMESPACE
        elif owner:
            return OwnerLink(reference, Validity.VALID, owner)
        elif self.view.is_newer_than_list(child, resource):
            validity = Validity.UNREADABLE
        elif self.index.named(resource, namespace, reference.name):
            validity = Validity.RECREATED
        elif self.view.may_be_filtered:
            validity = Validity.UNREADABLE
            self.view.note(PartlyRead(resource.name, namespace, NOT_IN_DUMP, _MAY_BE_FILTERED))
        elif (resource, (namespace, reference.name)) in self._absent:
            validity = Validity.MISSING
        else:
            validity = Validity.UNREADABLE
        return OwnerLink(reference, validity, owner, reference.ref(namespace))

    def fetch_owners(self, children: Iterable[Object]) -> None:
        """Fetch each owner that is not in the index. It may be newer than the scan, or outside."""
        wanted = set()
        for child in children:
            for reference in child.owners:
                if reference.uid in self.index.objects:
                    continue
                resource = self._resources.of_kind(reference.api_version, reference.kind)
                if resource and (child.namespace or not resource.namespaced):
                    namespace = child.namespace if resource.namespaced else None
                    wanted.add((resource, (namespace, reference.name)))
        answers = self.view.confirm(wanted)
        self._absent.update(key for key, found in answers.items() if isinstance(found, Missing))

    def descendants(self, roots: Iterable[Object], *, with_members: bool = False) -> list[Object]:
        """Return the roots and all their dependents, direct or indirect.

        `with_members` follows ApplySets too, which the garbage collector does not.
        """
        below = self.index.children if with_members else self.index.dependents
        found = list(roots)
        seen = {root.uid for root in found}
        for owner in found:
            for child in below(owner):
                if child.uid not in seen:
                    seen.add(child.uid)
                    found.append(child)
        return found

    def ancestors(self, leaves: Iterable[Object]) -> list[Object]:
        """Return these objects and all their owners in the index, direct or indirect."""
        found = list(leaves)
        seen = {leaf.uid for leaf in found}
        for child in found:
            for reference in child.owners:
                if reference.uid not in seen and reference.uid in self.index.objects:
                    seen.add(reference.uid)
                    found.append(self.index.objects[reference.uid])
        return found

    def workload_of(self, part: Object) -> Object:
        """Return the top built-in workload that controls an object, or else the object itself."""
        for _ in range(_DEEPEST_WORKLOAD):
            self.fetch_owners([part])
            managers = (
                self.index.objects.get(owner.uid) for owner in part.owners if owner.controller
            )
            manager = next((obj for obj in managers if obj and obj.resource in POD_TEMPLATES), None)
            if manager is None:
                break
            part = manager
        return part

    def members_of(self, parent: Object) -> list[Object]:
        """Return the members of a parent's ApplySet, reading wherever it says that they are."""
        if parent.apply_set is None:
            return []
        declared = list(filter(parent.apply_set.declares, self._resources.preferred))
        for namespace in (parent.namespace, *parent.apply_set.other_namespaces):
            self.view.load(declared, namespace)
        return self.index.members(parent)

    def fetch_set_parents(self, members: Iterable[Object]) -> None:
        """Look for the parents of these objects' ApplySets, which their labels do not name."""
        for member in members:
            if member.part_of and self.index.set_parent_of(member) is None:
                self.view.scan(member.namespace, cluster_scoped=True)

    def load_around(self, root: Object) -> list[Gap]:
        """Scan for all that can depend on this object. Return the gaps that could hide some."""
        for namespace in root.apply_set.other_namespaces if root.apply_set else ():
            self.view.scan(namespace)
        if root.namespace:
            # A cluster-scoped dependent is invalid, but can still block a foreground delete.
            return self.view.scan(root.namespace, cluster_scoped=True)
        gaps = self.view.scan(None)
        # A user who may not list all namespaces may still be able to list this one.
        self.view.scan(root.name if root.resource == NAMESPACES else self.view.commands.namespace)
        return gaps


def edit_reference(
    commands: Commands, child: Object, index: int, key: str | None = None, value: object = None
) -> str:
    """Return the kubectl command that sets one field of an owner reference.

    With no `key`, the command removes the reference.
    """
    path = f"/metadata/ownerReferences/{index}"
    guard = {"op": "test", "path": f"{path}/uid", "value": child.owners[index].uid}
    change = (
        {"op": "replace", "path": f"{path}/{key}", "value": value}
        if key
        else {"op": "remove", "path": path}
    )
    patch = json.dumps([guard, change], separators=(",", ":"))
    return commands.kubectl(
        "patch", child.label, "--type=json", "-p", patch, namespace=child.namespace
    )


# Objects that own one another, and so wait for one another in a foreground delete.


class ForegroundCycles:
    """Finds ownership cycles. Each object is visited once, however many are asked about."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._cycle_of: dict[str, Cycle] = {}

    def through(self, owner: Object) -> Cycle:
        """Return the cycle that this object is in, which is empty if there is none."""
        if owner.uid in self._cycle_of:
            return self._cycle_of[owner.uid]
        visited = set()

        def unexplored_owners(uid: str) -> list[str]:
            visited.add(uid)
            return [owner for owner in self._waiting_owners(uid) if owner not in self._cycle_of]

        cycles = find_cycles([owner.uid], unexplored_owners)
        self._cycle_of |= {uid: {} for uid in visited}
        for uids in cycles:
            members = sorted((self._index.objects[uid] for uid in uids), key=lambda obj: obj.order)
            cycle = {obj.uid: obj for obj in members}
            self._cycle_of |= dict.fromkeys(uids, cycle)
        return self._cycle_of[owner.uid]

    def _waiting_owners(self, uid: str) -> list[str]:
        known = self._index.objects
        owners = (known.get(owner.uid) for owner in known[uid].owners if owner.block_owner_deletion)
        return [
            owner.uid
            for owner in owners
            if owner and owner.deleting and FOREGROUND in owner.finalizers
        ]
