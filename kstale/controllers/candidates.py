"""Finding every workload that could be a controller. `identify.py` then keeps the likeliest."""

from collections.abc import Iterator

from msgspec import Struct

from kstale.cluster.view import View
from kstale.controllers.names import Likeness, Names, belong_together, has_name, is_helper, likeness
from kstale.controllers.progress import activity
from kstale.controllers.rights import Access, Grant, Rights, Role
from kstale.controllers.workloads import Workloads
from kstale.model import catalogue, shapes
from kstale.model.controllers import Lease, Workload
from kstale.model.objects import Object
from kstale.model.resources import VOLUMES, Resource, is_under, product_domain


class Candidate(Struct, frozen=True):
    workload: Workload
    why: str
    role: Role | None = None
    access: Access = Access.NONE
    has_lost_role: bool = False
    """Whether the role seems made for it, but is not bound to it in this namespace."""


def grants_on(view: View, resource: Resource, namespace: str | None) -> list[tuple[Access, Grant]]:
    """Return the RBAC grants that give access to a type in a namespace, strongest first."""
    rights = view.shared(Rights)
    grants = [
        (role.access_to(resource), grant)
        for role in rights.roles_for(resource)
        for grant in rights.grants_of(role)
        if grant.reaches(namespace)
    ]
    return sorted(grants, key=lambda grant: -grant[0])


def by_rights(view: View, resource: Resource, namespace: str | None) -> list[Candidate]:
    """Return the workloads whose account has any access to a type, each with its strongest."""
    workloads, found = view.shared(Workloads), dict[object, Candidate]()
    for access, grant in grants_on(view, resource, namespace):
        what = {
            Access.WRITES_STATUS: f"write the status of {resource.name}",
            Access.WRITES_EVERYTHING: "write every type",
            Access.READS: f"read {resource.name}",
        }.get(access, f"write {resource.name}")
        why = f"it runs as {grant.account}, which {grant.role.ref.label} allows to {what}"
        # Reading Pods is worth it only for an account that was surely made for this type.
        with_pods = access >= Access.WRITES_GROUP
        for workload in workloads.running_as(grant.account, with_pods=with_pods):
            found.setdefault(workload.ref, Candidate(workload, why, grant.role, access))
    return list(found.values())


def may_serve(view: View, candidate: Candidate, resource: Resource, names: Names) -> bool:
    """Tell whether a candidate's write access makes it a likely controller, not just a user."""
    workload, access = candidate.workload, candidate.access
    if access < Access.WRITES_EVERYTHING or any(
        owner.kind == resource.kind and owner.api_version.startswith(f"{resource.group}/")
        for owner in workload.owners
    ):
        return False
    if is_helper(workload) and not view.shared(Workloads).leases_of(workload):
        is_likely = False
    elif access is Access.WRITES_EVERYTHING:
        is_likely = names.has_product_name(workload)
    else:
        is_likely = access is Access.WRITES_STATUS or not serves_others(view, workload, resource)
    managers = () if is_likely else (*names.managers, *activity.writers_of(view, resource).main)
    # Few workloads may write every type, so for those a weaker match of names is enough.
    enough = Likeness.SAME_START if access is Access.WRITES_EVERYTHING else Likeness.SAME_PROGRAM
    return is_likely or likeness(workload, managers) >= enough


def serves_others(view: View, workload: Workload, resource: Resource) -> bool:
    """Tell whether a workload may write statuses of other products, but none of this one."""
    groups = _groups_with_status(view, workload)
    product = product_domain(resource.group) or resource.group
    return bool(groups) and not any(is_under(group, product) for group in groups)


def writes_only_outside(view: View, workload: Workload, groups: set[str]) -> bool:
    """Tell whether a workload may write some custom API groups, but none of these."""
    custom = {resource.group for resource in view.resources.preferred if not resource.built_in}
    roles = (grant.role for grant in view.shared(Rights).grants_to(workload.account))
    written = {group for role in roles for group in role.written_groups} & custom
    return bool(written) and written.isdisjoint(groups)


def is_known_sibling(workload: Workload, names: Names) -> bool:
    """Tell whether the catalogue names this workload as a different controller.

    Its rights then prove nothing: Flux's controllers, for example, all share one role.
    """
    is_another = bool(names.catalogued) and not names.in_catalogue(workload)
    return is_another and has_name(workload, catalogue.workload_names())


def _groups_with_status(view: View, workload: Workload) -> set[str]:
    roles = (grant.role for grant in view.shared(Rights).grants_to(workload.account))
    groups = {group for role in roles for group in role.groups_with_status}
    return groups & {
        resource.group for resource in view.resources.preferred if not resource.built_in
    }


def with_lost_rights(
    view: View, resource: Resource, namespace: str | None, *, finalizer_waits: bool
) -> Iterator[Candidate]:
    """Yield the workloads that may have lost their access to a type.

    A role for the type seems made for them, or is bound to them in another namespace.
    """
    rights, workloads = view.shared(Rights), view.shared(Workloads)
    # If a role is bound to an account that nothing runs as, its workload is gone. The product's
    # other workloads share its labels but not its job, so do not match by label then.
    is_left_over = any(
        access >= Access.WRITES_GROUP and not workloads.running_as(grant.account, with_pods=False)
        for access, grant in grants_on(view, resource, namespace)
    )
    for role in rights.roles_for(resource):
        access, grants = role.access_to(resource), rights.grants_of(role)
        # Many programs need only read access, so it counts as lost write access only while a
        # finalizer waits.
        was_cut_down = access is Access.READS and finalizer_waits and not role.only_owns(resource)
        if access < Access.WRITES_GROUP and not was_cut_down:
            continue
        # An operator that is confined to its own namespace serves no other.
        elsewhere = {
            grant.account for grant in grants if grant.namespace != grant.account.namespace
        }
        confined = {grant.account for grant in grants if not grant.reaches(namespace)} - elsewhere
        here = {grant.account for grant in grants if grant.reaches(namespace)}
        for workload in workloads.all:
            is_alike = belong_together(role, workload, by_label=not is_left_over)
            made_for_it = is_alike and workload.account not in confined
            fits = made_for_it or (not was_cut_down and workload.account in elsewhere)
            if fits and not is_helper(workload) and not serves_others(view, workload, resource):
                why = f"{role.ref.label}, which names {resource.name}, seems made for it"
                yield Candidate(workload, why, role, access, workload.account not in here)


def may_only_read(view: View, candidate: Candidate, resource: Resource, names: Names) -> bool:
    """Tell whether a candidate with read access alone may still be the controller.

    Some types are settings, which their operator never writes.
    """
    workload = candidate.workload
    if candidate.access is not Access.READS or is_helper(workload):
        return False
    has_like_name = names.has_product_name(workload) or names.resembles(workload)
    return has_like_name or resource.group in _groups_with_status(view, workload)


def by_name(view: View, names: Names, leases: list[Lease]) -> list[Candidate]:
    """Return the holders of these Leases, or else the workloads with a matching name."""
    workloads = view.shared(Workloads)
    holders = {holder: lease for lease in leases if (holder := workloads.holders[lease])}
    if holders:
        return [
            Candidate(workload, f"it holds {lease.ref}, which the catalogue names")
            for workload, lease in holders.items()
        ]
    return view.shared(_by_name_alone, names, bool(leases))


def _by_name_alone(view: View, names: Names, has_leases: bool) -> list[Candidate]:
    """Find candidates by their names.

    This tries every workload, so it is cached by `names`, which a product's types share.
    """
    workloads = view.shared(Workloads)
    if names.catalogued:
        # Every CSI driver's sidecar has the same image. So if a Lease names the driver, a matching
        # image is not enough.
        least = Likeness.SAME_NAME if has_leases else Likeness.SAME_PROGRAM
        named = (workload for workload in workloads.all if names.in_catalogue(workload) >= least)
        return [
            Candidate(workload, "it was found by name alone, from the catalogue")
            for workload in named
        ]

    def is_alike(workload: Workload) -> bool:
        is_manager = names.managers and likeness(workload, names.managers) >= Likeness.SAME_PROGRAM
        leases = workloads.leases_of(workload)
        return is_manager or names.resembles(workload) or any(map(names.resembles_lease, leases))

    alike = (
        workload for workload in workloads.all if is_alike(workload) and not is_helper(workload)
    )
    return [Candidate(workload, "it was found by name alone") for workload in alike]


# What is asked about a controller. Objects that ask the same share one answer.


class Question(Struct, frozen=True):
    """Who removes this finalizer from this type, here? With no finalizer: who serves the type?"""

    resource: Resource
    namespace: str | None = None
    key: str = ""
    managers: tuple[str, ...] = ()
    """The field managers that added the finalizer to an object that another one created."""
    driver: str = ""
    authors: tuple[str, ...] = ()
    """The managers that created the object with the finalizer, perhaps for another to remove."""

    def __str__(self) -> str:
        subject = f"{self.key} on {self.resource.name}" if self.key else self.resource.name
        return f"{subject} in {self.namespace}" if self.namespace else subject


def question_about(view: View, target: Object, key: str) -> Question:
    managers = tuple(
        manager for manager in target.managers_of(key) if manager not in target.authors
    )
    driver = ""
    if target.resource == VOLUMES:
        volume = view.body(VOLUMES, shapes.PersistentVolume, None, target.name)
        if isinstance(volume, shapes.PersistentVolume) and volume.spec.csi:
            driver = volume.spec.csi.driver
    authors = tuple(manager for manager in target.managers_of(key) if manager in target.authors)
    return Question(target.resource, target.namespace, key, managers, driver, authors)
