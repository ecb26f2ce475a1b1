"""The `progress` check: objects that are ignored, or that their controller reports as failed."""

from collections import Counter
from dataclasses import dataclass

from kstale.cluster.view import View
from kstale.controllers.backlog import Waiting, find_ignored
from kstale.controllers.finder import custom_types
from kstale.doctor.controllers import Operators
from kstale.doctor.report import Check
from kstale.lag.report import Evidence, LagReport
from kstale.model.gaps import Gap
from kstale.model.resources import JOBS, Resource
from kstale.progress.specs import WORKLOADS, can_leave_specs_unseen
from kstale.progress.work import Work
from kstale.support.commands import Commands
from kstale.support.errors import Health
from kstale.support.wording import BUT_INCOMPLETE, count, ends_of
from kstale.why.failures import Failure, find_failures


@dataclass(frozen=True)
class Progress:
    namespace: str | None
    ignored: list[Waiting]
    failed: list[Failure]
    unanswered: list[Work]
    """New objects with no status yet. They may be meant for another controller."""
    now: float
    gaps: list[Gap]


def read_progress(view: View, namespace: str | None, threshold: float) -> Progress:
    types = [r for r in (*WORKLOADS, JOBS, *custom_types(view)) if r.namespaced or not namespace]
    # The scan has shown which have objects, and most have none.
    view.load((each for each in types if each.status_is_apart), namespace)
    view.with_own_gaps().load(types, namespace)
    types = [
        each
        for each in types
        if view.index.has_any(each, namespace)
        and (each.built_in or can_leave_specs_unseen(view, each))
    ]
    backlog = find_ignored(view, [each for each in types if each != JOBS], namespace, threshold)
    skipped = {each.work.object.uid for each in backlog.ignored}
    failed = [
        each for each in find_failures(view, types, namespace) if each.object.uid not in skipped
    ]
    gaps = [*view.gaps, *backlog.gaps]
    return Progress(namespace, backlog.ignored, failed, backlog.in_doubt, view.now(), gaps)


def check_progress(
    progress: Progress, lag: LagReport, operators: Operators | None, commands: Commands
) -> Check:
    """One fault is one problem, so what another check accounts for is only counted here."""
    stale = lag.first_stale_hops

    # `lag` sees the steps of a controller that has many Pods to make before it publishes.
    def is_being_worked_on(resource: Resource) -> bool:
        return resource.built_in and lag.keeps_up(resource.kind.lower())

    waiting = [w for w in progress.ignored if not is_being_worked_on(w.work.object.resource)]
    stalled = {row.type_name for row in stale if row.evidence is Evidence.WATCH_CACHE}
    manager_trails = bool(stalled) or any(row.is_about_manager for row in stale)

    def other_check(unseen: Waiting) -> str | None:
        resource = unseen.work.object.resource
        if resource.name in stalled or (resource.built_in and manager_trails):
            return "lag"
        is_an_operators = operators is not None and not resource.built_in
        return "controllers" if is_an_operators and unseen.controller.is_broken else None

    ignored = [each for each in waiting if other_check(each) is None]
    parts, first = [], None
    if ignored:
        first = ignored[0].work.object
        others = f" and {len(ignored) - 1:,} more" if len(ignored) > 1 else ""
        parts.append(f"no controller has acted on the latest spec of {first}{others}")
    if progress.failed:
        failure = progress.failed[0]
        first = first or failure.object
        parts.append(f"{failure.object} has failed: {ends_of(failure.text, 200)}")
        if len(progress.failed) > 1:
            parts.append(f"{count(len(progress.failed) - 1, 'more has', 'more have')} failed")
    elsewhere = Counter(filter(None, map(other_check, waiting)))
    in_doubt = progress.unanswered[0] if progress.unanswered and not (parts or elsewhere) else None
    if in_doubt:
        parts.append(f"found no failure, but {in_doubt.describe(progress.now)}")
    if not parts:
        nothing = "nothing else" if elsewhere or lag.findings else "nothing"
        unsure = f"found {nothing} ignored or failing{BUT_INCOMPLETE}"
        parts.append(unsure if progress.gaps else f"{nothing} is ignored or failing")
    for check, number in elsewhere.items():
        parts.append(f"{count(number, 'change waits', 'changes wait')} for the fault under {check}")
    status = Health.of(problem=first is not None, unknown=bool(progress.gaps))
    command = commands.kstale("owners", "tree", *(() if progress.namespace else ("-A",)))
    if subject := in_doubt.object if in_doubt else first:
        command = commands.kstale("why", subject.label, namespace=subject.namespace)
    return Check("progress", status, "; ".join(parts), command)
