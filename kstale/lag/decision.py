"""Turning the measurements into the report.

`decide` reads nothing from the cluster. The functions at the end measure a dump, and then call it.
"""

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.controllers.progress import readings
from kstale.lag import advice, diagnosis
from kstale.lag.evidence import leases, operators, status, watch_cache, workqueue
from kstale.lag.measurements import Measurements
from kstale.model.controllers import CONTROLLER_MANAGER, SCHEDULER
from kstale.model.findings import Remedy
from kstale.model.gaps import NOT_IN_DUMP, Gap
from kstale.model.limits import LONGEST_DUMP
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Evidence, Freshness, LagFinding, LagReport, Row

_REASONS = {
    Freshness.BEHIND: Reason.IN_PROGRESS,
    Freshness.SYNCING: Reason.IN_PROGRESS,
    Freshness.UNKNOWN: Reason.STATUS_UNCLEAR,
    Freshness.IDLE: Reason.STATUS_UNCLEAR,
}


def decide(measured: Measurements) -> LagReport:
    given = measured.report
    rows = [row for row in given.items if not _is_leftover_lease(row, measured)]
    rows = sorted(workqueue.decided_by_objects(rows), key=worst_first)
    findings = diagnosis.find_causes(
        [row for row in rows if row.status is Freshness.STALE], measured
    )
    causes = {row: finding for finding in findings for row in finding.rows}
    report = replace(
        given,
        items=[_with_cause(row, causes.get(row)) for row in rows],
        findings=findings,
        gaps=[*given.gaps],
        notes=[*given.notes],
        caveats=[*given.caveats],
    )
    if any(row.evidence is Evidence.WORKQUEUE for row in report.having(Freshness.FRESH)):
        report.not_tested("A work queue cannot show how late its events are.")
    steps = [step for finding in findings for step in finding.steps]
    report.next = [*dict.fromkeys([*steps, *advice.steps_for_doubts(report), *given.next])]
    if measured.lacks_manager and not any(row.decided and row.is_about_manager for row in rows):
        report.gaps.append(Gap(CONTROLLER_MANAGER, None, "NoEvidence", measured.lacks_manager))
        if measured.offers_probe and not findings:
            text = (
                "-v shows where kstale looked. If its metrics are elsewhere, pass --prometheus or "
                "--metrics-url. If you may create a few harmless objects, this times its "
                "controllers:"
            )
            report.next.append(Remedy(text, (measured.commands.kstale("lag", "--probe"),)))
    return report


def _with_cause(row: Row, finding: LagFinding | None) -> Row:
    if finding is None:
        return replace(row, reason=_REASONS.get(row.status))
    if finding.reason == Reason.WATCH_CACHE_STALE:
        row = replace(row, follows_from=watch_cache.stale_cache_before(row, finding.resources))
    return replace(row, reason=finding.reason)


def _is_leftover_lease(row: Row, measured: Measurements) -> bool:
    """Tell whether a row is about a lapsed Lease whose component works without it.

    That happens when leader election has been turned off.
    """
    lease = row.controller.lease if row.controller else None
    has_lapsed = row.evidence is Evidence.LEASE and row.status is not Freshness.FRESH
    # Nothing proves this for the scheduler: a standby runs its informers too, and kubelets also
    # write the PodScheduled condition.
    if not has_lapsed or lease is None or row.name == SCHEDULER:
        return False
    for other in measured.report.having(Freshness.FRESH):
        is_live = other.evidence in (Evidence.PROBE, Evidence.GAUGE, Evidence.ACTIVITY)
        if is_live and other.component == row.name:
            return True
    # It needs no Lease if it wrote a status after the Lease expired and has no overdue work.
    own = [
        outcome
        for outcome in measured.progress.outcomes.values()
        if outcome.duty.component == row.name
    ]
    last_answer = measured.progress.last_answer_of(row.name) or 0
    return last_answer > lease.expires and not any(outcome.overdue for outcome in own)


def worst_first(row: Row) -> tuple[object, ...]:
    lag = 0 if row.status is Freshness.FRESH else -(row.lag_seconds or 0)
    return (list(Freshness).index(row.status), lag, row.source, row.type_name, row.name)


# `lag` on a dump that is not a snapshot, where only timestamps can prove anything.


def lag_in_dump(view: View, threshold: float) -> LagReport:
    """Report the lag that a dump's timestamps prove.

    The report is never an all-clear: the dump may be partial, and its lists are from different
    moments.
    """
    progress = readings.proven_in_dump(view, threshold)
    rows = status.status_rows(progress, has_unlistable_type=False)
    outcomes = {row: outcome for row, outcome in rows.items() if row.status is Freshness.STALE}
    leaders = leases.check_control_plane_leases(view, threshold + LONGEST_DUMP)
    report = LagReport([*outcomes, *leaders.having(Freshness.STALE, Freshness.FRESH)])
    unproven = "a dump shows only the lag that its timestamps prove"
    report.gaps.append(Gap("the caches", None, NOT_IN_DUMP, unproven))
    decided = decide(Measurements(report, view.commands, view.now(), threshold, progress, outcomes))
    return with_operators_in_dump(decided, view, threshold)


def with_operators_in_dump(report: LagReport, view: View, threshold: float) -> LagReport:
    """Return a report with the running operators that a dump's timestamps prove stale."""
    found = operators.check_operators(view, finder.custom_types(view), threshold, lambda _: False)
    stale = LagReport(list(found.stalls))
    proven = decide(Measurements(stale, view.commands, view.now(), threshold, stalls=found.stalls))
    # A finding that was measured on the live cluster knows more than the timestamps do.
    known = {
        row.component for row in report.items if row.reason not in (None, Reason.CONTROLLER_SILENT)
    }
    running = proven.without_broken_operators().findings
    new = [finding for finding in running if finding.component not in known]
    names = {finding.component for finding in new}
    if not new:
        return report
    rows = [
        row for row in report.items if row.component not in names or row.evidence is Evidence.LEASE
    ]
    rows += (row for row in proven.items if row.component in names)
    findings = [*(old for old in report.findings if old.component not in names), *new]
    steps = [step for finding in findings for step in finding.steps]
    return replace(report, items=sorted(rows, key=worst_first), findings=findings, next=steps)
