"""Which workloads may be a controller: by RBAC, then by Leases, and only then by names."""

from collections.abc import Callable
from dataclasses import dataclass, field

from kstale.cluster.view import View
from kstale.controllers import catalogue
from kstale.controllers.names import (
    Names,
    belong_together,
    has_name,
    is_helper,
    is_under,
    product_domain,
)
from kstale.controllers.rights import Claim, Grant, Rights, Role
from kstale.controllers.workloads import Lease, Workload, Workloads
from kstale.model.objects import Ref
from kstale.model.resources import Resource, Resources


@dataclass(frozen=True)
class Question:
    """Who removes this finalizer from this type, here? With no finalizer: who serves the type?"""

    resource: Resource
    namespace: str | None = None
    key: str = ""
    managers: tuple[str, ...] = ()
    driver: str = ""


@dataclass(frozen=True)
class Candidate:
    workload: Workload
    why: str
    role: Role | None = None
    claim: Claim = Claim.NONE


@dataclass
class Candidates:
    workloads: list[Candidate] = field(default_factory=list)
    leases: list[Lease] = field(default_factory=list)
    """Those that are its by name, and that no other workload holds."""
    abandoned: list[Grant] = field(default_factory=list)
    """The controller's rights, given to an account that nothing runs as."""
    rivals: list[Workload] = field(default_factory=list)
    """Less likely ones that are ready and may write the type. One of them could be it after all."""
    serves_the_type: bool = False
    """It is the type's own controller, and so whatever writes the type's status is it."""
    used_rights: bool = False
    doubtful: bool = False
    """An account with a stronger claim than theirs has no workload."""


def find_candidates(
    view: View, workloads: Workloads, rights: Callable[[], Rights], question: Question
) -> Candidates:
    resource, key = question.resource, question.key
    entry = catalogue.look_up(key, resource) if key else catalogue.for_type(resource)
    names = Names.of(entry, key, question.managers, resource.group, question.driver)
    found = Candidates(leases=[lease for lease in workloads.holders if names.names_lease(lease)])
    types = _served_types(view.resources, question, names)
    found.serves_the_type = resource in types
    found.used_rights = bool(types)
    if types:
        _add_writers(found, workloads, rights(), types, question.namespace)
    found.workloads = _without_siblings(found.workloads, names)
    if not found.workloads and found.serves_the_type:
        found.workloads = _without_siblings(_without_rights(workloads, rights(), question), names)
    if not found.workloads:
        found.workloads = _by_name(workloads, names, found.leases)
    passed_over = [*(each.workload for each in found.workloads), *found.rivals]
    found.workloads = _likeliest(found.workloads, workloads, names)
    found.rivals = []
    if types and not names.catalogued:
        passed_over += (each.workload for each in _by_name(workloads, names, found.leases))
        chosen = {each.workload for each in found.workloads}
        found.rivals = [
            each
            for each in dict.fromkeys(passed_over)
            if each.ready
            and each not in chosen
            and not _is_only_a_webhook(each, workloads)
            and rights().may_write(each.account, resource, question.namespace)
        ]
    if not (found.workloads or found.leases or names.catalogued):
        unheld = (lease for lease, holder in workloads.holders.items() if holder is None)
        found.leases = list(filter(names.resembles_lease, unheld))
    return found


def _is_only_a_webhook(workload: Workload, workloads: Workloads) -> bool:
    is_webhook = "webhook" in workload.ref.name or workloads.serves_webhook(workload)
    return is_webhook and not workloads.leases_of(workload)


def _without_siblings(candidates: list[Candidate], names: Names) -> list[Candidate]:
    """Flux's controllers share one role, so the rights of a known sibling say nothing."""
    if not names.catalogued:
        return candidates
    return [
        each
        for each in candidates
        if names.in_catalogue(each.workload)
        or not has_name(each.workload, catalogue.workload_names())
    ]


def _served_types(served: Resources, question: Question, names: Names) -> list[Resource]:
    """The custom types whose controller this must be. Many may write a built-in type."""
    resource = question.resource
    domain = product_domain(question.key)
    own = [] if resource.built_in else [resource]
    if own and (not question.key or names.follows_group or is_under(resource.group, domain)):
        return own
    if names.catalogued:
        return []  # A product that is known to put its finalizer on the objects of others.
    # The finalizer of one operator can be on the objects of another.
    return [r for r in served.preferred if not r.built_in and is_under(r.group, domain)] or own


def _add_writers(
    found: Candidates,
    workloads: Workloads,
    rights: Rights,
    types: list[Resource],
    namespace: str | None,
) -> None:
    grants = [
        (role.claim_on(resource), resource, grant)
        for resource in types
        for role in rights.roles_naming(resource)
        for grant in rights.grants_of(role)
        if role.claim_on(resource) > Claim.READS and grant.reaches(namespace)
    ]
    best: dict[Ref, Candidate] = {}
    strongest_abandoned = Claim.NONE
    for claim, resource, grant in sorted(grants, key=lambda each: -each[0]):
        running = workloads.running_as(grant.account)
        if not running:
            found.abandoned.append(grant)
            strongest_abandoned = max(strongest_abandoned, claim)
        what = f"the status of {resource.name}" if claim is Claim.WRITES_STATUS else resource.name
        why = f"it runs as {grant.account}, which {grant.role.ref.label} lets write {what}"
        for workload in running:
            if not is_helper(workload) or workloads.leases_of(workload):
                best.setdefault(workload.ref, Candidate(workload, why, grant.role, claim))
            else:
                found.rivals.append(workload)
    found.workloads = list(best.values())
    weaker = all(each.claim is Claim.WRITES_TYPE for each in found.workloads)
    found.doubtful = weaker and strongest_abandoned is Claim.WRITES_STATUS


def _without_rights(workloads: Workloads, rights: Rights, question: Question) -> list[Candidate]:
    """Workloads that a role for the type was made for, or is bound to elsewhere."""
    found = {}
    for role in rights.roles_naming(question.resource):
        claim = role.claim_on(question.resource)
        # Reading is all that many a program needs, so it counts only once a finalizer waits.
        if claim is Claim.READS and not question.key:
            continue
        # An operator that is confined to its own namespace serves nobody else's.
        elsewhere = [g for g in rights.grants_of(role) if g.namespace != g.account.namespace]
        confined = {g.account for g in rights.grants_of(role) if not g.reaches(question.namespace)}
        confined -= {grant.account for grant in elsewhere}
        bound = {grant.account for grant in elsewhere if claim > Claim.READS}
        for workload in workloads.all:
            made_for_it = belong_together(role, workload) and workload.account not in confined
            if (made_for_it or workload.account in bound) and not is_helper(workload):
                why = f"{role.ref.label}, which names {question.resource.name}, seems made for it"
                found[workload] = Candidate(workload, why, role, claim)
    return list(found.values())


def _by_name(workloads: Workloads, names: Names, leases: list[Lease]) -> list[Candidate]:
    holders = {holder: lease for lease in leases if (holder := workloads.holders[lease])}
    if holders:
        return [
            Candidate(w, f"it holds {lease.ref}, which the catalogue names")
            for w, lease in holders.items()
        ]
    if names.catalogued:
        # Any driver's sidecar has the same image, so a Lease that names the driver outweighs it.
        named = (
            w
            for w in workloads.all
            if has_name(w, names.catalogued) or (not leases and names.in_catalogue(w))
        )
        return [Candidate(each, "it was found by name alone, from the catalogue") for each in named]
    return [
        Candidate(each, "it was found by name alone")
        for each in workloads.all
        if not is_helper(each)
        and (
            names.is_manager(each)
            or names.resembles(each)
            or any(map(names.resembles_lease, workloads.leases_of(each)))
        )
    ]


def _likeliest(candidates: list[Candidate], workloads: Workloads, names: Names) -> list[Candidate]:
    """Each test narrows the field, unless none passes it."""
    tests: list[Callable[[Candidate], bool]] = [
        lambda each: names.in_catalogue(each.workload),
        lambda each: each.claim is Claim.WRITES_STATUS,
        lambda each: names.is_manager(each.workload),
        lambda each: not (each.role and each.role.aggregated),
        lambda each: bool(workloads.leases_of(each.workload)),
        lambda each: not workloads.serves_webhook(each.workload),
        lambda each: not is_helper(each.workload),
        lambda each: each.claim is Claim.WRITES_TYPE,
    ]
    for test in tests:
        if len(candidates) > 1:
            candidates = list(filter(test, candidates)) or candidates
    return candidates
