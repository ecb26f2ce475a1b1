"""Working out which workload serves a type or removes a finalizer.

Candidates come from the best source that has any, and are then narrowed by one test after another.
Those that no test tells apart are all kept. `-v` shows each step.
"""

import logging
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers import candidates
from kstale.controllers.candidates import Candidate, Question
from kstale.controllers.names import (
    Likeness,
    Names,
    has_name,
    is_helper,
    is_telling,
    likeness,
    sounds_like_a_controller,
    words_of,
)
from kstale.controllers.progress import activity
from kstale.controllers.rights import Access, Grant, Rights
from kstale.controllers.workloads import Workloads
from kstale.model import catalogue, resources
from kstale.model.controllers import Lease, Workload
from kstale.model.objects import Labelled
from kstale.model.support.wording import listing

_log = logging.getLogger(__name__)
Test = tuple[str, Callable[[Candidate], int]]
"""A phrase that describes the winners, and the function that scores a candidate."""


class Identification(Struct, frozen=True):
    candidates: tuple[Candidate, ...] = ()
    """The workloads that could be the controller. There are several if no test separates them."""
    contenders: tuple[Candidate, ...] = ()
    """All the workloads that were considered, including those that lost."""
    doubt: str = ""
    """Why the candidates may be the wrong ones, however healthy they look."""
    names: Names = field(default_factory=Names)
    leases: tuple[Lease, ...] = ()
    """The Leases whose names match the controller."""
    abandoned: tuple[Grant, ...] = ()
    """Grants on its types to accounts that nothing runs as, strongest first."""
    types: tuple[resources.Resource, ...] = ()
    """The custom types that this controller must serve."""
    is_catalogued: bool = False
    """Whether the catalogue names a candidate."""
    is_the_writer: bool = False
    """Whether, of several, a chosen one is named like the field manager of the type's statuses."""
    namespaces: tuple[str, ...] = ()
    """If every operator of the type is confined to certain namespaces, those namespaces."""


def identify(view: View, question: Question) -> Identification:
    """Find the workloads that could be the controller in question."""
    resource, key, workloads = question.resource, question.key, view.shared(Workloads)
    entry = catalogue.look_up(key, resource) if key else catalogue.for_type(resource)
    names = Names.of(entry, key, question.managers, resource.group, question.driver)
    leases = [lease for lease in workloads.holders if names.names_lease(lease)]
    types = _served_types(view.resources, question, names)
    entitled = [
        (resource, candidate)
        for resource in types
        for candidate in candidates.by_rights(view, resource, question.namespace)
    ]
    entitled.sort(key=lambda pair: -pair[1].access)
    pool = next(filter(None, _pools(view, question, names, types, entitled, leases)), [])
    chosen = _narrowed(question, pool, _tests(view, question, names, types, pool))
    if not (chosen or leases or names.catalogued):
        unheld = (lease for lease, holder in workloads.holders.items() if holder is None)
        leases = list(filter(names.resembles_lease, unheld))
    others = [
        candidate for _, candidate in entitled if candidate.access is not Access.WRITES_EVERYTHING
    ] + pool
    others += candidates.by_name(view, names, leases) if types and not names.catalogued else ()
    grants = [
        pair
        for resource in types
        for pair in candidates.grants_on(view, resource, question.namespace)
        if pair[0] >= Access.WRITES_GROUP
    ]
    accounts = {candidate.workload.account for candidate in pool}
    places = {grant.namespace or "" for _, grant in grants if grant.account in accounts}
    abandoned = [grant for _, grant in grants if not workloads.running_as(grant.account)]
    return Identification(
        candidates=tuple(chosen),
        contenders=tuple(others),
        doubt=doubt_about(view, question, chosen, abandoned) if resource in types else "",
        names=names,
        leases=tuple(leases),
        abandoned=tuple(abandoned),
        types=tuple(types),
        is_catalogued=any(names.in_catalogue(candidate.workload) for candidate in chosen),
        is_the_writer=len(pool) > 1 and _has_the_writers_name(view, resource, chosen),
        namespaces=() if "" in places else tuple(sorted(places)),
    )


def _has_the_writers_name(
    view: View, resource: resources.Resource, chosen: Sequence[Candidate]
) -> bool:
    managers = () if resource.built_in else activity.writers_of(view, resource).main
    return any(likeness(one.workload, managers) >= Likeness.SAME_NAME for one in chosen)


def _served_types(
    served: resources.Resources, question: Question, names: Names
) -> list[resources.Resource]:
    """Return the custom types that the controller in question must serve.

    Built-in types are left out: so many programs may write them that this singles none out.
    """
    resource = question.resource
    own = [] if resource.built_in else [resource]
    if own and (not question.key or names.follows_group):
        return own
    # Use the API groups closest to the finalizer's domain, as a vendor's domain can span several
    # products.
    domain, product = question.key.partition("/")[0].lower(), resources.product_domain(question.key)
    closest: list[resources.Resource] = []
    while resources.is_under(domain, product) and not closest:
        closest = [
            resource
            for resource in served.preferred
            if not resource.built_in and resources.is_under(resource.group, domain)
        ]
        domain = domain.partition(".")[2]
    if resource in closest or (
        names.catalogued and own and resources.is_under(resource.group, product)
    ):
        return own
    # The finalizer of one operator can be on the objects of another.
    return [] if names.catalogued else closest or own


def _pools(
    view: View,
    question: Question,
    names: Names,
    types: list[resources.Resource],
    entitled: list[tuple[resources.Resource, Candidate]],
    leases: list[Lease],
) -> Iterator[list[Candidate]]:
    """Yield a list of candidates from each source in turn, the most reliable first."""
    resource = question.resource

    def distinct(found: Iterator[Candidate]) -> list[Candidate]:
        by_workload: dict[object, Candidate] = {}
        for candidate in found:
            if not candidates.is_known_sibling(candidate.workload, names):
                by_workload.setdefault(candidate.workload.ref, candidate)
        return list(by_workload.values())

    yield distinct(
        candidate
        for kind, candidate in entitled
        if candidates.may_serve(view, candidate, kind, names)
    )
    if resource in types:
        is_read = any(candidate.access is Access.READS for _, candidate in entitled)
        waits = bool(question.key) or (is_read and has_deletions(view, resource))
        yield distinct(
            candidates.with_lost_rights(view, resource, question.namespace, finalizer_waits=waits)
        )
        yield distinct(
            candidate
            for _, candidate in entitled
            if candidates.may_only_read(view, candidate, resource, names)
        )
    # A similar name does not count if the workload's rights show that it serves other types.
    groups = {served.group for served in types}
    yield [
        candidate
        for candidate in candidates.by_name(view, names, leases)
        if names.catalogued
        or not (groups and candidates.writes_only_outside(view, candidate.workload, groups))
    ]


def has_deletions(view: View, resource: resources.Resource) -> bool:
    view.preload(resource)
    return any(obj.deleting and obj.finalizers for obj in view.index.of_type(resource))


def _tests(
    view: View,
    question: Question,
    names: Names,
    types: list[resources.Resource],
    pool: list[Candidate],
) -> Iterator[Test]:
    """Yield the tests that narrow the candidates, in order.

    What a program did comes before what it may do, and that before what it is called.
    """
    resource, workloads = question.resource, view.shared(Workloads)
    group = [
        resource
        for resource in view.resources.preferred
        if resource.stored and types and resource.group == types[0].group
    ]

    def writes(candidate: Candidate, among: list[resources.Resource]) -> int:
        managers = {
            manager for resource in among for manager in activity.writers_of(view, resource).main
        }
        return likeness(candidate.workload, managers, trusts_defaults=True)

    def is_only_a_webhook(candidate: Candidate) -> bool:
        return workloads.is_only_a_webhook(candidate.workload)

    yield "the catalogue names it", lambda candidate: names.in_catalogue(candidate.workload)
    adder: Test = (
        "it added the finalizer",
        lambda candidate: likeness(candidate.workload, question.managers),
    )
    writer: Test = (
        "its name is that of the status's writer",
        lambda candidate: writes(candidate, types),
    )
    # A product's own finalizer is removed by the type's controller, whichever of its programs added
    # it.
    is_its_own = resources.is_under(resource.group, resources.product_domain(question.key))
    yield from (writer, adder) if is_its_own else (adder, writer)
    if all(candidate.access is Access.READS for candidate in pool):
        return  # A settings type can be meant for every workload that reads it.
    yield "it may write the status", lambda candidate: candidate.access is Access.WRITES_STATUS
    yield (
        "its role is not aggregated",
        lambda candidate: not (candidate.role and candidate.role.aggregated),
    )
    yield (
        "it is no operand",
        lambda candidate: not candidate.workload.is_owned_within(resource.group),
    )
    in_group: Test = (
        "it writes other statuses of the group",
        lambda candidate: writes(candidate, group),
    )
    yield (
        "the CRD's labels name it",
        lambda candidate: _is_labelled_for(view, resource, candidate.workload),
    )
    if len({candidate.workload.account for candidate in pool}) < len(pool):
        yield in_group
    words = {resource.group.partition(".")[0], *words_of(resource.kind)}
    yield "it is named after the type", lambda candidate: _is_named_after(words, candidate.workload)
    yield "it is not just a webhook's server", lambda candidate: not is_only_a_webhook(candidate)
    yield "it holds a Lease", lambda candidate: bool(workloads.leases_of(candidate.workload))
    yield "it serves no webhook", lambda candidate: not workloads.serves_webhook(candidate.workload)
    yield in_group
    yield "it is named like a controller", lambda candidate: not is_helper(candidate.workload)
    yield "its right is the most specific", lambda candidate: candidate.access


def _is_labelled_for(view: View, resource: resources.Resource, workload: Workload) -> bool:
    definition = view.with_own_gaps().body(resources.DEFINITIONS, Labelled, None, resource.name)
    labels = definition.metadata.labels if isinstance(definition, Labelled) else None
    component = (labels or {}).get("app.kubernetes.io/component")
    return component is not None and has_name(workload, [component])


def _is_named_after(words: set[str], workload: Workload) -> int:
    """Score a workload by how many of these words are in its name.

    A word that all candidates have decides nothing, since they all score for it.
    """
    own = set(words_of(workload.ref.name))
    stems = {word.removesuffix("s") for word in own}
    return 2 * len(stems & {word.removesuffix("s") for word in words}) + (own <= words)


def _narrowed(question: Question, pool: list[Candidate], tests: Iterator[Test]) -> list[Candidate]:
    for candidate in pool:
        _log.debug(
            "controller of %s: candidate %s: %s", question, candidate.workload.ref, candidate.why
        )
    while len(pool) > 1 and (test := next(tests, None)):
        finding, score = test
        scores = [score(candidate) for candidate in pool]
        best = [
            candidate
            for candidate, points in zip(pool, scores, strict=True)
            if points == max(scores)
        ]
        if len(best) < len(pool):
            pool = [replace(candidate, why=f"{candidate.why}, and {finding}") for candidate in best]
            kept = listing((candidate.workload.ref.label for candidate in pool), len(pool))
            _log.debug("controller of %s: kept %s, as %s", question, kept, finding)
    # If all are in the same state, reports name the first, so put the likeliest name there.
    return sorted(
        pool, key=lambda candidate: not sounds_like_a_controller(candidate.workload.ref.name)
    )


# Signs that the best candidate is not the controller, as when the real one has been removed.


def doubt_about(
    view: View, question: Question, chosen: Sequence[Candidate], abandoned: Sequence[Grant]
) -> str:
    """Return why the chosen candidates may not be the controller, or "" if there is no doubt.

    `abandoned` are the grants on the type to accounts that nothing runs as.
    """
    if not chosen:
        return ""
    return (
        _left_behind(view, question, chosen, abandoned)
        or _another_writes_the_status(view, question, chosen)
        or _another_added_the_finalizer(view, question, chosen)
    )


def _left_behind(
    view: View, question: Question, chosen: Sequence[Candidate], abandoned: Sequence[Grant]
) -> str:
    if not abandoned:
        return ""
    resource = question.resource
    are_operands = all(candidate.workload.is_owned_within(resource.group) for candidate in chosen)
    writers = {
        "-".join(words_of(manager))
        for manager in activity.writers_of(view, resource).main
        if is_telling(manager)
    }
    # A product's workloads can share an image, so require the name to match.
    is_writer = any(
        likeness(candidate.workload, writers) >= Likeness.SAME_NAME for candidate in chosen
    )
    for grant in abandoned:
        wrote = any(f"-{grant.account.name}".endswith(f"-{writer}") for writer in writers)
        if are_operands or (wrote and not is_writer):
            return f"{grant.left_behind}, and {chosen[0].workload.ref} may only be another part"
    return ""


def _another_writes_the_status(view: View, question: Question, chosen: Sequence[Candidate]) -> str:
    resource, rights = question.resource, view.shared(Rights)
    if not (resource.status_subresource and rights.saw_all) or any(
        candidate.access is not Access.WRITES_TYPE
        or any(
            grant.role.lets_write(resource, "/status")
            for grant in rights.grants_to(candidate.workload.account)
        )
        for candidate in chosen
    ):
        return ""
    writers = sorted(activity.writers_of(view, resource).main)
    if not writers or any(likeness(candidate.workload, writers) for candidate in chosen):
        return ""
    return f"{listing(writers)} wrote statuses that {chosen[0].workload.ref} may not write"


def _another_added_the_finalizer(
    view: View, question: Question, chosen: Sequence[Candidate]
) -> str:
    adders = [manager for manager in question.managers if is_telling(manager)]
    if not adders or resources.is_under(
        question.resource.group, resources.product_domain(question.key)
    ):
        return ""
    writers = activity.writers_of(view, question.resource).newest
    if not writers or any(manager in adders for manager, _ in writers):
        return ""
    if any(likeness(candidate.workload, adders) for candidate in chosen):
        return ""
    workload = chosen[0].workload.ref
    return f"{workload} serves the type, but {listing(adders)} seems to be another program"
