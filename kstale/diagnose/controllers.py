"""`kstale controllers`: the survey of all controllers, with what `lag` finds about them.

It quotes `lag`'s findings, so that both commands give the same cause.
"""

import functools
from collections.abc import Callable

from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.controllers.progress.following import Follower
from kstale.controllers.progress.rules import RULES
from kstale.controllers.survey import survey, worst_first
from kstale.lag.answers import FindThrottled, findings_for
from kstale.model.controllers import CONTROLLER_MANAGER, SCHEDULER, ControllerState
from kstale.model.reasons import Reason
from kstale.model.reports.controllers import ControllersReport, Serving
from kstale.model.reports.lag import LagFinding, LagReport, Row
from kstale.model.resources import Resource

# Long enough for a healthy controller, and short enough not to hold up a healthy answer.
_FIRST_LOOK = 1.0


def survey_controllers(
    view: View,
    only: Resource | None,
    measure: Callable[[], LagReport],
    find_throttled: FindThrottled | None,
) -> ControllersReport:
    """Report on the controllers of one type, or of all. A dump has no `find_throttled`."""
    report, measure = survey(view, only), functools.cache(measure)
    if report.has_unanswered_work:
        _add_stale_operators(report, measure())
    if only is None or only.built_in:
        _add_control_plane(report, view, only, measure)
    if find_throttled:
        _add_throttling(report, view, find_throttled)
    return report


def _add_stale_operators(report: ControllersReport, lag: LagReport) -> None:
    """Mark the running operators that `lag` finds to have missed a change."""
    for finding in lag.without_broken_operators().findings:
        stale = [row for row in finding.rows if row.is_about_operator]
        for item in report.items:
            own = [row for row in stale if _is_about(row, item)]
            if own:
                _explain(item, finding)
                item.waiting = max(item.waiting, *(row.unseen_events or 0 for row in own))
    report.items.sort(key=worst_first)


def _is_about(row: Row, item: Serving) -> bool:
    # A snapshot records only the operator's name.
    return row.name == item.name and (
        row.controller is None or row.controller.object == item.object
    )


def _add_control_plane(
    report: ControllersReport, view: View, only: Resource | None, measure: Callable[[], LagReport]
) -> None:
    """Add `lag`'s findings about the controller-manager and the scheduler.

    Unless the user has named a type, those two get a row only if there is a finding.
    """
    components = {
        name: finder.control_plane_component(view, name) for name in (CONTROLLER_MANAGER, SCHEDULER)
    }
    if not (view.is_frozen or any(controller.has_stopped for controller in components.values())):
        progress = Follower(view.fresh(), _FIRST_LOOK).follow(view, for_the_cause=False)
        if not any(outcome.overdue or outcome.doubtful for outcome in progress.outcomes.values()):
            return
    lag = measure()
    for name, controller in components.items():
        served = [rule.duty.subject for rule in RULES if rule.duty.component == name]
        types = [resource for resource in dict.fromkeys(served) if only in (None, resource)]
        own = [finding for finding in lag.findings if finding.component == name]
        if only is not None:
            own = (
                findings_for(lag, only, None)
                if types
                else [finding for finding in own if not finding.resources]
            )
        row = next((item for item in report.items if item.name == name), None)
        if not own or (row is None and not types):
            continue
        if row is None:
            held_up = [resource.name for resource in types if resource.name in own[0].resources]
            serves = held_up or [resource.name for resource in types]
            evidence = [f"{fact}." for fact in controller.evidence]
            row = Serving(name, controller.object, serves, controller.state, evidence)
            report.items.append(row)
        _explain(row, own[0])
        row.waiting += sum(finding.waiting for finding in own)
    report.items.sort(key=worst_first)


def _add_throttling(report: ControllersReport, view: View, find_throttled: FindThrottled) -> None:
    troubled = [
        (resource, item.controller)
        for item in report.items
        if item.controller and (item.is_problem or item.waiting)
        for name in item.serves
        if (resource := view.resources.defined_by(name))
    ]
    throttled = find_throttled(troubled)
    for item in report.items:
        if item.object in throttled:
            _explain(item, throttled[item.object])


def _explain(row: Serving, finding: LagFinding) -> None:
    row.reason, row.finding = finding.reason, finding.message
    # Its Lease may be fresh, or out of sight. Either way it is behind.
    seems_well = row.state in (ControllerState.RUNNING, ControllerState.UNKNOWN)
    if seems_well and finding.reason != Reason.CONTROLLER_UNKNOWN:
        is_forbidden = finding.reason == Reason.CONTROLLER_FORBIDDEN
        row.state = ControllerState.FORBIDDEN if is_forbidden else ControllerState.STALE
    sentences = (f"{finding.message}.", *finding.examples[:1], *finding.conclusion)
    row.evidence = [*sentences, *row.evidence]
    if (remedy := finding.whole_remedy).advice:
        row.advice, row.fix = remedy.advice, remedy.commands
