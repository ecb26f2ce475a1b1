"""Turning the comparisons of built-in statuses into rows.

`controllers/progress/` has the rules.
"""

from kstale.controllers.progress.comparison import Duty
from kstale.controllers.progress.outcomes import Outcome, Progress, Wait
from kstale.controllers.progress.rules import quotas
from kstale.controllers.progress.specs import WORKLOADS
from kstale.model.gaps import NOT_IN_DUMP
from kstale.model.reports.lag import WORKLOAD_STATUS, Evidence, Freshness, LagReport, Row
from kstale.model.resources import PODS
from kstale.model.support.wording import count, listing


def status_rows(progress: Progress, *, has_unlistable_type: bool) -> dict[Row, Outcome]:
    """Return a row for each duty, mapped to the outcome that it came from.

    An observed spec says nothing about a cache, so such duties get a row only if something waits.
    """
    rows = {}
    for duty, outcome in progress.outcomes.items():
        overdue = outcome.overdue
        # An unlistable type can block the quota controller. With one, a quota's surplus is no
        # longer put down to a failed create.
        if has_unlistable_type and duty == quotas.USED_PODS:
            overdue = outcome.overdue or outcome.doubtful
        row = _row(outcome, overdue, progress.now)
        is_silent = duty.answers_by_deleting or (duty.is_about_spec and duty.subject != PODS)
        if row.status is not Freshness.FRESH or not is_silent:
            rows[row] = outcome
    return rows


def what_was_left_out(progress: Progress) -> LagReport:
    report = LagReport()
    if progress.only_in:
        report.not_tested(
            f"Some statuses were compared only in namespace {progress.only_in}, as you may not "
            "list the others."
        )
    refused = sorted({gap.resource for gap in progress.unlisted if gap.reason == "Forbidden"})
    if refused:
        report.not_tested(
            f"Statuses that need {listing(refused)} were not compared, as you may not list them."
        )
    failures = (gap for gap in progress.unlisted if gap.reason not in ("Forbidden", NOT_IN_DUMP))
    report.gaps += dict.fromkeys(failures)
    return report


def _row(outcome: Outcome, overdue: list[Wait], now: float) -> Row:
    duty, waits = outcome.duty, overdue or outcome.doubtful or outcome.young
    status, note = Freshness.FRESH, f"{_compared(duty, outcome.compared)}."
    if waits:
        status, note = Freshness.STALE if overdue else Freshness.BEHIND, f"{waits[0]}."
        if not overdue:
            note += (
                " A controller that has seen everything can leave that for a while."
                if outcome.doubtful
                else " It is being worked on, or has just been edited."
            )
    elif outcome.failure:
        status = Freshness.UNKNOWN
        note = f"A status was wrong, and could not be read again: {outcome.failure.message}."
    by_generation = duty.is_about_spec and duty.subject in WORKLOADS
    is_fresh = status is Freshness.FRESH
    return Row(
        source=WORKLOAD_STATUS if by_generation else duty.component,
        name=duty.controller,
        group=duty.watched.group,
        resource=duty.watched.plural,
        status=status,
        evidence=Evidence.GENERATION if by_generation else Evidence.STATUS,
        unseen_events=len(waits) if waits or is_fresh else None,
        lag_seconds=round(waits[0].seconds, 3) if waits else 0.0 if is_fresh else None,
        lower_bound=bool(waits),
        note=note,
        compared=outcome.compared,
        last_answer_seconds=max(0, int(now - outcome.answered)) if outcome.answered else None,
    )


def _compared(duty: Duty, number: int) -> str:
    subjects, is_one = count(number, duty.subject.kind), number == 1
    if duty.is_about_spec:
        return f"{subjects} {'has' if is_one else 'have'} been seen"
    return f"{subjects} {'agrees' if is_one else 'agree'} with the {duty.watched.kind}s"
