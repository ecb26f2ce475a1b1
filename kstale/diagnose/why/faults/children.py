"""Whether an operator's object agrees with the objects that it owns.

A parent that says that it is well is not, if a child is in trouble, or if it counts more ready
replicas than it has ready Pods. If its operator has missed the child's change, that is the cause.
"""

from collections.abc import Iterator

from kstale.cluster.view import View
from kstale.controllers import backlog, finder, unattended
from kstale.controllers.progress.missed import Search
from kstale.controllers.progress.work import Work
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case, unreadable, without_the_silent, worst_of
from kstale.diagnose.why.faults import unseen, workloads
from kstale.graph.declarations import POD_TEMPLATES
from kstale.graph.ownership import Ownership
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Remedy
from kstale.model.gaps import Gap
from kstale.model.limits import HISTORY_AFTER, LONGEST_DUMP
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Freshness
from kstale.model.statuses import finished_at
from kstale.model.support.clock import parse_time
from kstale.model.support.wording import count, listing

_KEEP_PODS = (
    resources.PODS,
    resources.DEPLOYMENTS,
    resources.STATEFUL_SETS,
    resources.REPLICA_SETS,
)


def owned(case: Case) -> Assessment:
    """Return the worst state among the objects that this one owns, or has in its ApplySet."""
    view, target = case.view, case.object
    elsewhere = target.apply_set.other_namespaces if target.apply_set else ()
    places = (target.namespace, *elsewhere)
    gaps = [gap for place in places for gap in view.shared(_load_parts, place)]
    for gap in gaps:
        view.note(gap)
    types = view.shared(_types_of_parts, target.namespace is not None)
    parts = [child for child in view.index.children(target) if child.resource in types]
    newest = {part.resource: part for part in sorted(parts, key=lambda part: part.created or 0)}
    assessments = [
        case.assess(part)
        for part in sorted(parts, key=lambda part: part.order)
        if not _is_at_rest(case, part, is_newest=newest[part.resource] is part)
    ]
    told = without_the_silent(assessments)
    if gaps:
        types_missed = listing(gap.resource for gap in gaps)
        told.append(unreadable(target, f"{types_missed}, of which it may own some"))
    return worst_of(told)


def _types_of_parts(view: View, only_namespaced: bool) -> dict[resources.Resource, None]:
    """Return the types that have a status, as an ordered set. No other can explain a fault.

    A dump may not say which built-in types have one. Those with a rule do.
    """
    return dict.fromkeys(
        kind
        for kind in view.resources.preferred
        if kind.namespaced or not only_namespaced
        if (kind.stored and kind.status_subresource)
        or (kind.built_in and kind.namespaced and kind in registry.all_rules())
    )


def _load_parts(view: View, namespace: str | None) -> list[Gap]:
    """Scan a namespace for what its objects may own, and return the failures that matter."""
    types = view.shared(_types_of_parts, namespace is not None)
    gaps = view.load((kind for kind in types if kind.status_subresource), namespace)
    view.with_own_gaps().load((kind for kind in types if not kind.status_subresource), namespace)
    return gaps


def missed_change(case: Case) -> Assessment | None:
    """Report a change to an object's children that its operator has missed, as `lag` finds it.

    Ask this after `owned`, which has read the children.
    """
    target, view = case.object, case.optional
    custom = {
        child.resource for child in view.index.children(target) if not child.resource.built_in
    }
    search = Search(target.resource, target.namespace, frozenset(custom))
    waiting = view.shared(_missed_by_parent, search).get(target.uid)
    if waiting is None or (change := waiting.work.child) is None:
        return _member_not_dumped(case) if view.is_frozen else None
    if excuse := unattended.excuse_for(view, waiting):
        return case.too_early(f"{change.text}, and {excuse.reason}")
    if view.is_frozen and not _is_shown_to_last(case, waiting.work):
        predicate = f"{change.text}, and the dump does not show for how long"
        return case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, case.describe())
    if not case.is_overdue(case.tracer.patience.wait_of(waiting.work), change.since):
        return case.too_early(change.text)
    below = unseen.hops_at_fault(case, target, waiting.controller)
    return case.assessed(
        State.IGNORED, Reason.IGNORED, change.text, below=below, since=change.since
    )


def _member_not_dumped(case: Case) -> Assessment | None:
    """Doubt an ApplySet of which a dump has some members, but none of a kind that it declares."""
    members = Ownership(case.optional).members_of(case.object)
    declared = case.object.apply_set.kinds if case.object.apply_set else None
    found = {resources.qualified(one.resource.kind, one.resource.group) for one in members}
    lacking = [kind for kind in declared or () if kind not in found]
    if not (members and lacking and case.view.time_spread):
        return None
    predicate = f"declares {listing(lacking)} in its ApplySet, but the dump has no such member"
    ask = case.view.commands.kstale("why", case.label, namespace=case.object.namespace, live=True)
    remedy = Remedy("It is gone, or was not dumped. Ask the cluster:", (ask,))
    return case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, remedy)


def _missed_by_parent(view: View, search: Search) -> dict[str, unattended.Waiting]:
    return {waiter.work.object.uid: waiter for waiter in unattended.missed_changes(view, search)}


def _is_shown_to_last(case: Case, work: Work) -> bool:
    """Tell whether a dump's timestamps, or what a snapshot has recorded, prove a missed change."""
    stale = case.tracer.lag.having(Freshness.STALE) if case.tracer.lag else []
    is_recorded = any(row.is_about_operator and row.type_name == work.watched.name for row in stale)
    return is_recorded or backlog.is_proven(case.view, work, case.tracer.patience.threshold)


def _is_at_rest(case: Case, part: Object, *, is_newest: bool) -> bool:
    """Tell whether an owned object is history, or is suspended, and so cannot be a cause."""
    other = case.case_of(part)
    if isinstance(other, Assessment):
        return False
    if part.resource == resources.PODS:
        phase = dig(other.status, "phase")
        return bool(phase == "Succeeded" or (phase == "Failed" and not _was_its_last(case, part)))
    if part.resource == resources.REPLICA_SETS:
        return bool(dig(other.spec, "replicas") == 0)
    if (ended := finished_at(other.status)) is not None:
        return not is_newest or case.now - ended > HISTORY_AFTER
    return part.resource.built_in and dig(other.spec, "suspend") is True


def _was_its_last(case: Case, failed: Object) -> bool:
    """Tell whether a failed Pod leaves an object that has not finished with nothing that runs."""
    children = case.view.index.children(case.object)
    runners = [one for one in children if one.resource in (resources.PODS, *POD_TEMPLATES)]
    newest = max(runners, key=lambda runner: runner.created or 0)
    others = (case.case_of(runner) for runner in runners)
    has_none_left = newest is failed and all(
        isinstance(other, Case) and dig(other.status, "phase") == "Failed" for other in others
    )
    return has_none_left and finished_at(case.status) is None


def overcounted(case: Case) -> Assessment | None:
    """Report a readyReplicas that is higher than all the ready Pods below the object.

    Ask this once `owned` has found the children settled, and `missed_change` nothing. An object
    that owns no workload may be counting something else, and so may one with custom children.
    """
    published, children = (
        case.status_count("readyReplicas"),
        case.view.index.children(case.object),
    )
    keepers = [child for child in children if child.resource in _KEEP_PODS]
    has_others = any(
        not child.resource.built_in or child.resource in POD_TEMPLATES
        for child in children
        if child not in keepers
    )
    if not (published and keepers) or has_others:
        return None
    ready = workloads.count_ready(case, list(_pods_below(case, keepers)))
    if published <= ready:
        return None
    predicate = f"counts {count(published, 'ready replica')}, but has {count(ready, 'ready Pod')}"
    # The lists of a dump are of different moments, so there the children must have been still.
    is_still = not case.view.is_frozen or case.now - _last_change(case, keepers) > LONGEST_DUMP
    if not (is_still and case.is_overdue(("overcounted", published))):
        return case.too_early(predicate)
    target = case.object
    controller = finder.controller_of_type(case.view, target.resource, target.namespace)
    if controller.is_broken:
        below = [unseen.broken_controller(target, controller)]
        return case.assessed(State.IGNORED, Reason.IGNORED, predicate, below=below)
    advice = "Nothing shows that its operator keeps that count up to date. To see the Pods:"
    tree = case.view.commands.kstale("owners", "tree", case.label, namespace=target.namespace)
    return case.assessed(State.BLOCKED, Reason.NOT_READY, predicate, Remedy(advice, (tree,)))


def _pods_below(case: Case, owners: list[Object]) -> Iterator[Object]:
    for owner in owners:
        if owner.resource == resources.PODS:
            yield owner
        children = case.view.index.dependents(owner)
        yield from (child for child in children if child.resource == resources.PODS)
        if owner.resource == resources.DEPLOYMENTS:
            sets = [child for child in children if child.resource == resources.REPLICA_SETS]
            yield from _pods_below(case, sets)


def _last_change(case: Case, workloads: list[Object]) -> float:
    cases = (found for found in map(case.case_of, workloads) if isinstance(found, Case))
    times = (parse_time(write.time) for found in cases for write in found.document.writes)
    return max(filter(None, times), default=case.now)
