"""The `progress` check: objects that are ignored, or that their controller reports as failed."""

from collections import Counter
from dataclasses import dataclass

from kstale.cluster.view import View
from kstale.controllers.backlog import WORKLOADS, Unseen, custom_types
from kstale.controllers.failures import Failure, find_failures
from kstale.controllers.finder import ControllerFinder
from kstale.controllers.unanswered import Unanswered, UnansweredWork
from kstale.doctor.controllers import Operators
from kstale.doctor.report import Check
from kstale.lag.report import Evidence, LagReport
from kstale.model.gaps import Gap
from kstale.model.resources import JOBS
from kstale.progress.generations import find_ignored
from kstale.support.commands import Commands
from kstale.support.errors import Health
from kstale.support.wording import BUT_INCOMPLETE, count, ends_of


@dataclass(frozen=True)
class Progress:
    namespace: str | None
    ignored: list[Unseen]
    failed: list[Failure]
    unanswered: list[Unanswered]
    """New objects with no status yet. They may be meant for another controller."""
    now: float
    gaps: list[Gap]


def read_progress(view: View, namespace: str | None, threshold: float) -> Progress:
    custom = [each for each in custom_types(view) if each.status_subresource]
    types = [each for each in (*WORKLOADS, JOBS, *custom) if each.namespaced or not namespace]
    # The scan has shown which have objects, and most have none.
    view.load(types, namespace)
    types = [each for each in types if view.index.has_any(each, namespace)]
    ignored = find_ignored(view, [each for each in types if each != JOBS], namespace, threshold)
    unseen = [each for of_type in ignored.by_type.values() for each in of_type]
    unseen.sort(key=lambda each: each.since)
    skipped = {each.object.uid for each in unseen}
    failed = [
        each for each in find_failures(view, types, namespace) if each.object.uid not in skipped
    ]
    optional = view.with_own_gaps()
    work = UnansweredWork(optional, ControllerFinder(optional), threshold)
    unanswered = [
        each
        for resource in types
        if not resource.built_in
        for each in work.new_objects(resource, resource.scope(namespace))
    ]
    return Progress(namespace, unseen, failed, unanswered, view.now(), [*view.gaps, *ignored.gaps])


def check_progress(
    progress: Progress, lag: LagReport, operators: Operators | None, commands: Commands
) -> Check:
    """One fault is one problem, so what another check accounts for is only counted here."""
    stale = lag.first_stale_hops
    # `lag` sees the steps of a controller that has many Pods to make before it publishes.
    waiting = [
        each
        for each in progress.ignored
        if not (each.object.resource.built_in and lag.keeps_up(each.object.resource.kind.lower()))
    ]
    stalled = {row.type_name for row in stale if row.evidence is Evidence.WATCH_CACHE}
    manager_trails = bool(stalled) or any(row.is_about_manager for row in stale)

    def other_check(unseen: Unseen) -> str | None:
        resource = unseen.object.resource
        if resource.name in stalled or (resource.built_in and manager_trails):
            return "lag"
        return "controllers" if operators and operators.accounts_for(unseen) else None

    ignored = [each for each in waiting if other_check(each) is None]
    parts, first = [], None
    if ignored:
        first = ignored[0].object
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
