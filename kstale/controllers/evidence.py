"""Gathering all that is known about one controller into a value that `judge.py` can weigh.

A controller has one state, whichever of its types or objects the question was about. So the
evidence covers everything that it serves. That takes list requests, which are made only if its Pods
and its Lease leave a doubt.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers import candidates
from kstale.controllers.identify import (
    Identification,
    has_deletions,
    identify,
)
from kstale.controllers.names import Likeness, could_be_reporter, is_helper, likeness
from kstale.controllers.progress import specs
from kstale.controllers.progress.activity import Action, Activity, Writers, writers_of
from kstale.controllers.progress.work import Work, unseen_specs, work_on_deletion
from kstale.controllers.rights import Access, Rights
from kstale.controllers.workloads import Workloads
from kstale.model import catalogue
from kstale.model.controllers import Lease, Workload
from kstale.model.limits import ROUNDING
from kstale.model.objects import Object
from kstale.model.resources import Resource, is_under


class Conduct(Struct, frozen=True):
    """What a controller has done, and has left undone."""

    last_action: Action | None = None
    unanswered: tuple[Work, ...] = ()
    """The work that it has not acted on.

    Only the newest is kept, of work that has the same verb and is alike in whether it is overdue
    and whether it is several generations behind.
    """
    next_retry: float = 0

    def including(
        self, actions: Iterable[Action], waiting: Iterable[Work], now: float
    ) -> "Conduct":
        """Return a copy with these actions and this waiting work added.

        The actions inside `waiting` must be the controller's own.
        """
        actions, unanswered = [*actions, *filter(None, [self.last_action])], [*self.unanswered]
        next_retry = self.next_retry
        for work in waiting:
            actions += work.actions
            next_retry = max(next_retry, work.next_retry)
            if not any(action.time >= work.since + ROUNDING for action in work.actions):
                unanswered.append(work)
        newest = {
            (work.verb, work.is_overdue(now), work.generation - work.observed > 1): work
            for work in sorted(unanswered, key=lambda work: work.since)
        }
        return Conduct(max(actions, default=None), (*newest.values(),), next_retry)


class Rival(NamedTuple):
    workload: Workload
    is_likely: bool
    """False if it only shares the controller's ServiceAccount, or seems only to use the type."""


class Evidence(Struct, frozen=True):
    now: float
    question: candidates.Question
    found: Identification = field(default_factory=Identification)
    leases: Mapping[Workload, Lease] = {}
    forbidden: frozenset[Workload] = frozenset()
    """The candidates that lack a right which they need."""
    conduct: Conduct = Conduct()
    rivals: tuple[Rival, ...] = ()
    unread: str = ""
    """What could not be read, if anything. A lack of activity then proves nothing."""

    @property
    def looks_well(self) -> bool:
        """Whether its Pods and Lease show that it runs, so that no more evidence is needed."""
        if not self.found.candidates:
            return any(lease.expires > self.now for lease in self.found.leases)
        has_pods = all(candidate.workload.ready for candidate in self.found.candidates)
        leads = all(lease.expires > self.now for lease in self.leases.values())
        return has_pods and leads and not self.found.abandoned


def gather(view: View, question: candidates.Question) -> Evidence:
    """Collect the evidence about a controller, stopping early if it looks healthy."""
    found, workloads = view.shared(identify, question), view.shared(Workloads)
    own = [candidate.workload for candidate in found.candidates]
    evidence = Evidence(
        view.now(),
        question,
        found,
        {
            workload: lease
            for workload in own
            if (lease := _lease_of(view, question, found, workload))
        },
        frozenset(
            candidate.workload
            for candidate in found.candidates
            if _lacks_a_right(view, question, candidate)
        ),
    )
    if evidence.looks_well:
        return evidence
    saw_rights = not found.types or view.shared(Rights).saw_all
    if not (workloads.saw_all and workloads.saw_all_leases and saw_rights):
        evidence = replace(evidence, unread="some workloads, Leases or roles")
    types = view.shared(_types_served, tuple(own)) if own else ()
    # With no workload found, look only at the type in question. A finalizer's domain is too weak a
    # link to other types.
    types += (question.resource,) if question.resource in found.types else ()
    reach = _reach(view, own) if types else []
    # Operators that are confined to other namespaces say nothing of this one.
    if (
        types
        and not own
        and view.shared(identify, candidates.Question(question.resource)).namespaces
    ):
        reach = [question.namespace]
    conduct = view.shared(_conduct, tuple(own), frozenset(types), tuple(reach))
    return replace(evidence, conduct=conduct, rivals=tuple(rivals_of(view, question, found)))


def _lease_of(
    view: View, question: candidates.Question, found: Identification, workload: Workload
) -> Lease | None:
    """Return a workload's most recently renewed Lease, as old versions leave theirs behind."""
    workloads = view.shared(Workloads)
    leases = workloads.leases_of(workload)
    leases += (lease for lease in found.leases if workloads.holders[lease] is None)
    if not (leases and workload.ready):
        beside = workloads.unheld_in(workload.ref.namespace)
        for lease in filter(found.names.resembles_lease, beside):
            # The holder is a host name, not a Pod name, if the controller uses the host network or
            # runs outside the cluster.
            is_renewed_elsewhere = not workload.ready and lease.expires > view.now()
            was_released = not lease.holder and is_under(lease.ref.name, question.resource.group)
            if is_renewed_elsewhere or was_released or workload.has_host_network:
                leases.append(lease)
    return max(leases, key=lambda lease: lease.renewed, default=None)


def with_deletion(view: View, evidence: Evidence, target: Object) -> Evidence:
    """Return the evidence with one pending deletion added.

    The object may be of a type that the controller does not serve.
    """
    found, key = evidence.found, evidence.question.key
    if work := work_on_deletion(view, target):
        workloads, serves = (
            [candidate.workload for candidate in found.candidates],
            target.resource in found.types,
        )
        is_own = _own_actions(
            target.resource, writers_of(view, target.resource) if serves else None, workloads
        )
        adders = target.managers_of(key)
        own = (
            action
            for action in work.actions
            if is_own(action) or (action.manager or action.reporter) in adders
        )
        conduct = evidence.conduct.including((), [replace(work, actions=(*own,))], evidence.now)
        evidence = replace(evidence, conduct=conduct)
    if not (found.candidates or evidence.unread or view.shared(Activity).has_read(target)):
        return replace(evidence, unread="its writes and Events")
    return evidence


def _lacks_a_right(
    view: View, question: candidates.Question, candidate: candidates.Candidate
) -> bool:
    account, resource = candidate.workload.account, question.resource
    if candidate.role is None and account.name == "default":
        return False  # Found by name, and it may have credentials of its own.
    rights = view.shared(Rights)
    if not rights.saw_all or rights.may_write(account, resource, question.namespace):
        return False
    if question.key or candidate.has_lost_role:
        return True
    # With no finalizer in question, missing write access counts only if the workload is known to
    # have written the type, or if deletions are waiting for it.
    if candidate.access < Access.WRITES_STATUS:
        managers = writers_of(view, resource).main
        if likeness(candidate.workload, managers) >= Likeness.SAME_PROGRAM:
            return True
    return has_deletions(view, resource) and any(_deletions(view, resource, [None]))


def _types_served(view: View, workloads: tuple[Workload, ...]) -> tuple[Resource, ...]:
    custom = [
        resource
        for resource in view.resources.preferred
        if resource.stored and not resource.built_in
    ]
    if not custom:
        return ()
    refs = {workload.ref for workload in workloads}
    roles = {
        grant.role
        for workload in workloads
        for grant in view.shared(Rights).grants_to(workload.account)
    }
    place = next(iter(_reach(view, workloads)))

    def is_served(resource: Resource) -> bool:
        found = view.shared(identify, candidates.Question(resource, place))
        return any(candidate.workload.ref in refs for candidate in found.candidates)

    return tuple(
        resource
        for resource in custom
        if any(role.access_to(resource) for role in roles) and is_served(resource)
    )


def _reach(view: View, workloads: Iterable[Workload]) -> list[str | None]:
    """Return the namespaces in which these workloads may write custom types. None is all."""
    grants = (
        grant for workload in workloads for grant in view.shared(Rights).grants_to(workload.account)
    )
    custom = {resource.group for resource in view.resources.preferred if not resource.built_in} | {
        "*"
    }
    places = {grant.namespace or "" for grant in grants if grant.role.written_groups & custom}
    return [None] if not places or "" in places else [*sorted(places)]


def _conduct(
    view: View,
    workloads: tuple[Workload, ...],
    types: frozenset[Resource],
    reach: tuple[str | None, ...],
) -> Conduct:
    """Collect what a controller has done and left undone on these types.

    Each namespace may have its own operator, so only the namespaces in `reach` count.
    """
    conduct, now, optional = Conduct(), view.now(), view.with_own_gaps()
    for resource in sorted(types, key=lambda resource: resource.name):
        places: list[str | None] = [*reach] if resource.namespaced else [None]
        if places == [None] and resource.namespaced and view.cannot_list(resource, None):
            places = [view.commands.namespace]
        optional.load([resource], None if None in places else places[0])
        writers = writers_of(view, resource)
        waiting = [
            work_on_deletion(optional, deletion) for deletion in _deletions(view, resource, places)
        ]
        if specs.can_leave_specs_unseen(view, resource) or None not in places:
            waiting += (work for ns in places for work in unseen_specs(optional, resource, ns))
        is_own = _own_actions(resource, writers, workloads)
        conduct = conduct.including(
            filter(is_own, writers.writes_in(reach)),
            (
                replace(work, actions=(*filter(is_own, work.actions),))
                for work in waiting
                if work is not None
            ),
            now,
        )
    return conduct


def _deletions(view: View, resource: Resource, places: list[str | None]) -> Iterator[Object]:
    """Yield the deleted objects that wait for a finalizer of the type's own controller."""
    for place in places:
        view.preload(resource, place)
        for obj in view.index.of_type(resource, place):
            keys = catalogue.third_party_keys(obj) if obj.deleting else ()
            if any(is_for_own_controller(view, obj, key) for key in keys):
                yield obj


def is_for_own_controller(view: View, target: Object, key: str) -> bool:
    """Tell whether a finalizer belongs to the controller of the object's own type."""
    of_key = view.shared(identify, candidates.question_about(view, target, key))
    if target.resource not in of_key.types:
        return False
    of_type = view.shared(identify, candidates.Question(target.resource, target.namespace))
    return [candidate.workload.ref for candidate in of_key.candidates] == [
        candidate.workload.ref for candidate in of_type.candidates
    ]


def _own_actions(
    resource: Resource, writers: Writers | None, workloads: Sequence[Workload]
) -> Callable[[Action], bool]:
    """Return a test for whether an action could be this controller's own.

    Another program that writes the same status must not make a dead controller look alive.
    `writers` is None for a type that the controller does not serve, where only Events can count.
    """

    def could_be_its(action: Action) -> bool:
        return not workloads or could_be_reporter(action.reporter, workloads, resource)

    if writers is None:
        return lambda action: not (action.manager or action.is_to_status) and could_be_its(action)
    everyone = {manager for manager, _ in writers.newest}
    named = {
        manager
        for manager in everyone
        if any(likeness(workload, [manager], trusts_defaults=True) for workload in workloads)
    }
    own = (named | writers.in_charge) or writers.main
    return lambda action: (
        (action.manager or action.reporter) in own or (not action.manager and could_be_its(action))
    )


# Ready workloads that were not chosen as the controller, but could still be it.
#
# The ranking is a guess, and removing a finalizer cannot be undone. So this search is wider.


def rivals_of(view: View, question: candidates.Question, found: Identification) -> list[Rival]:
    """Return the other ready workloads that could be the controller, likeliest first."""
    rivals = {rival.workload.ref: rival for rival in _outranked(view, found)}
    rivals |= {
        workload.ref: Rival(workload, True) for workload in _namesakes(view, question, found)
    }
    for candidate in found.candidates:
        rivals.pop(candidate.workload.ref, None)
    ready = [rival for rival in rivals.values() if rival.workload.ready]
    if not ready:
        return []
    # Identifying the controller of a built-in type needs no roles, so these are no gap.
    rights = (view if found.types else view.shared(View.with_own_gaps)).shared(Rights)
    resource, namespace = question.resource, question.namespace
    able = (
        rival
        for rival in ready
        if not rights.saw_all or rights.may_write(rival.workload.account, resource, namespace)
    )
    return sorted(able, key=lambda rival: not rival.is_likely)


def _outranked(view: View, found: Identification) -> list[Rival]:
    """Return the workloads that lost the ranking, or that share a candidate's account.

    One is dropped only if the catalogue points to another workload, or if it only serves a webhook.
    """
    names, workloads = found.names, view.shared(Workloads)
    own = [candidate.workload for candidate in found.candidates]
    best = max(map(names.in_catalogue, own), default=Likeness.NONE)
    accounts = {workload.account for workload in own if workload.account.name != "default"}
    weighed = [candidate.workload for candidate in found.contenders]
    sharers = (
        workload
        for account in accounts
        for workload in workloads.running_as(account, with_pods=False)
    )
    operands = {
        candidate.workload
        for candidate in found.contenders
        if candidate.access is Access.WRITES_NAMED
    }

    def is_unlikely(workload: Workload) -> bool:
        is_anothers = bool(found.types) and candidates.serves_others(view, workload, found.types[0])
        return is_anothers or workload in operands or workload not in weighed

    return [
        Rival(workload, not is_unlikely(workload))
        for workload in (*weighed, *sharers)
        if names.in_catalogue(workload) >= best
        and not candidates.is_known_sibling(workload, names)
        and not (is_helper(workload) and workloads.is_only_a_webhook(workload))
    ]


def _namesakes(view: View, question: candidates.Question, found: Identification) -> list[Workload]:
    """Return the workloads named like a program that added the finalizer or wrote a status."""
    managers = {*question.managers}
    # The object's author may be just a tool that applied a manifest, so count it only if the
    # catalogue does not know the finalizer.
    if not found.names.catalogued:
        managers.update(question.authors)
    if question.resource in found.types and not found.is_catalogued:
        managers |= writers_of(view, question.resource).main
    optional, groups = view.shared(View.with_own_gaps), {resource.group for resource in found.types}

    def is_namesake(workload: Workload) -> bool:
        if likeness(workload, managers) >= Likeness.SAME_PROGRAM:
            return True
        # A name such as `manager` fits many workloads, so it counts only for one that serves no
        # other API group.
        return likeness(
            workload, managers, trusts_defaults=True
        ) >= Likeness.SAME_PROGRAM and not candidates.writes_only_outside(
            optional, workload, groups
        )

    return list(filter(is_namesake, view.shared(Workloads).all)) if managers else []
