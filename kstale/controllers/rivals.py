"""Ready workloads that were not chosen as the controller, but could still be it.

The ranking is a guess, and removing a finalizer cannot be undone. So this search is wider.
"""

from typing import NamedTuple

from kstale.cluster.view import View
from kstale.controllers.candidates import is_known_sibling, serves_others, writes_only_outside
from kstale.controllers.identify import Identification
from kstale.controllers.names import Likeness, is_helper, likeness
from kstale.controllers.question import Question
from kstale.controllers.rights import Access, Rights
from kstale.controllers.workloads import Workloads
from kstale.controllers.writers import writers_of
from kstale.model.workloads import Workload


class Rival(NamedTuple):
    workload: Workload
    is_likely: bool
    """Whether more than a shared account points to it, and it is not just a user of the type."""


def rivals_of(view: View, question: Question, found: Identification) -> list[Rival]:
    """Return the other ready workloads that could be the controller, likeliest first."""
    rivals = {each.workload.ref: each for each in _outranked(view, found)}
    rivals |= {each.ref: Rival(each, True) for each in _namesakes(view, question, found)}
    for candidate in found.candidates:
        rivals.pop(candidate.workload.ref, None)
    ready = [each for each in rivals.values() if each.workload.ready]
    if not ready:
        return []
    # Identifying the controller of a built-in type needs no roles, so these are no gap.
    rights = (view if found.types else view.shared(View.with_own_gaps)).shared(Rights)
    resource, namespace = question.resource, question.namespace
    able = (
        each
        for each in ready
        if not rights.saw_all or rights.may_write(each.workload.account, resource, namespace)
    )
    return sorted(able, key=lambda each: not each.is_likely)


def _outranked(view: View, found: Identification) -> list[Rival]:
    """Return the workloads that lost the ranking, or that share a candidate's account.

    Apart from mere webhook servers, only the catalogue can rule one out, since it does not guess.
    """
    names, workloads = found.names, view.shared(Workloads)
    own = [each.workload for each in found.candidates]
    best = max(map(names.in_catalogue, own), default=Likeness.NONE)
    accounts = {each.account for each in own if each.account.name != "default"}
    weighed = [each.workload for each in found.contenders]
    sharers = (
        each for account in accounts for each in workloads.running_as(account, with_pods=False)
    )
    operands = {each.workload for each in found.contenders if each.access is Access.WRITES_NAMED}

    def is_unlikely(workload: Workload) -> bool:
        is_anothers = bool(found.types) and serves_others(view, workload, found.types[0])
        return is_anothers or workload in operands or workload not in weighed

    return [
        Rival(each, not is_unlikely(each))
        for each in (*weighed, *sharers)
        if names.in_catalogue(each) >= best
        and not is_known_sibling(each, names)
        and not (is_helper(each) and workloads.is_only_a_webhook(each))
    ]


def _namesakes(view: View, question: Question, found: Identification) -> list[Workload]:
    """Return the workloads named like a program that added the finalizer or wrote a status."""
    managers = {*question.managers}
    # The object's author may be just a tool that applied a manifest, so count it only if the
    # catalogue does not know the finalizer.
    if not found.names.catalogued:
        managers.update(question.authors)
    if question.resource in found.types and not found.is_catalogued:
        managers |= writers_of(view, question.resource).main
    optional, groups = view.shared(View.with_own_gaps), {each.group for each in found.types}

    def is_namesake(workload: Workload) -> bool:
        if likeness(workload, managers) >= Likeness.SAME_PROGRAM:
            return True
        # A name such as `manager` fits many workloads, so it counts only for one that serves no
        # other API group.
        return likeness(
            workload, managers, trusts_defaults=True
        ) >= Likeness.SAME_PROGRAM and not writes_only_outside(optional, workload, groups)

    return list(filter(is_namesake, view.shared(Workloads).all)) if managers else []
