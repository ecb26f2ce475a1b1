"""A controller that works, but has more to do than it can finish in time."""

import logging
from collections.abc import Iterator, Sequence

from kstale.controllers.progress import rules
from kstale.controllers.progress.following import WORKERS
from kstale.controllers.progress.outcomes import Outcome
from kstale.lag.diagnosis import held_back, wording
from kstale.lag.measurements import Measurements
from kstale.model.controllers import CONTROLLER_MANAGER, SCHEDULER
from kstale.model.findings import Remedy
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Evidence, LagFinding, Row
from kstale.model.resources import PODS
from kstale.model.support.clock import format_duration
from kstale.model.support.wording import count

_log = logging.getLogger(__name__)
_BY_ITS_WORK = (Evidence.STATUS, Evidence.GENERATION, Evidence.PROBE)


def backlogs(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    by_its_work = [row for row in stale if row.evidence in _BY_ITS_WORK]
    for component, rows in wording.grouped(by_its_work, lambda row: row.component).items():
        if component not in (CONTROLLER_MANAGER, SCHEDULER):
            if rate := sum(
                measured.operator_rates.get(name, 0) for name in {row.type_name for row in rows}
            ):
                waiting = wording.number_waiting(rows, measured)
                subject = f"{count(waiting, 'object')} {_has_waited(waiting, rows)} for {component}"
                yield _finding(component, subject, [_drains(waiting, rate)], rows, measured)
            continue
        by_name = wording.grouped(rows, lambda row: row.name)
        slow = {name: own for name, own in by_name.items() if _is_slow(name, rows, measured)}
        if slow:
            yield _of_built_in(component, slow, measured)


def _is_slow(name: str, stale: Sequence[Row], measured: Measurements) -> bool:
    process = measured.strain.of_component(stale[0].component)
    if process and process.limiter_wait and process.queue_depth(name):
        return True
    moving = [outcome for outcome in measured.progress.of_controller(name) if _moves(outcome)]
    for outcome in moving:
        text = "the %s controller gave %d late answers and took %d late steps about %s"
        _log.debug(text, name, outcome.late_answers, outcome.late_steps, outcome.duty.watched.name)
    others_are_blind = any(
        row.name != name
        and row.type_name == PODS.name
        and not any(map(_moves, measured.progress.of_controller(row.name)))
        for row in stale
    )
    if not (others_are_blind and name in rules.readers_of(PODS, stale[0].component)):
        return bool(moving)
    # Other controllers that share its Pod cache see no Pod changes. With a stale cache, this one
    # would still count the Pods that it creates, and a Pod that someone else deletes would look
    # like its own step. So only a run of answers shows that it is merely slow.
    return (
        sum(outcome.late_answers for outcome in moving if not outcome.duty.counts_own_writes)
        > WORKERS
    )


def _moves(outcome: Outcome) -> bool:
    return bool(outcome.late_answers or outcome.late_steps)


def _of_built_in(component: str, slow: dict[str, list[Row]], measured: Measurements) -> LagFinding:
    """Build the finding for slow built-in controllers, headed by the one with the most to do."""
    progress = measured.progress
    name = max(slow, key=lambda controller: wording.number_waiting(slow[controller], measured))
    outcomes = progress.of_controller(name)
    overdue = max(wording.number_waiting(slow[name], measured), 1)
    kind = (
        max(outcomes, key=lambda outcome: len(outcome.overdue)).duty.subject.kind
        if outcomes
        else "probe"
    )
    whose = "the scheduler" if component == SCHEDULER else f"the {name} controller"
    subject = f"{count(overdue, kind)} {_has_waited(overdue, slow[name])} for {whose}"
    left = len(set().union(*(outcome.remaining for outcome in outcomes)))
    answers = sum(outcome.late_answers for outcome in outcomes)
    details = [_drains(left, answers / progress.counted_for if progress.counted_for else 0)]
    # With no more objects than workers there is no queue, so each sync must itself be slow.
    if overdue <= WORKERS:
        details = [
            "It is slow, not stalled: it has worked on that since.",
            *held_back.suspicion(slow[name], measured),
        ]
    for other in slow.keys() - {name}:
        waiting = wording.number_waiting(slow[other], measured)
        details.append(f"{waiting:,} more wait for the {other} controller.")
    process = measured.strain.of_component(component)
    if process and (depth := process.queue_depth(name)):
        details.append(f"Its work queue holds {count(depth, 'item')}.")
    rows = [row for own in slow.values() for row in own]
    return _finding(component, subject, details, rows, measured)


def _has_waited(number: int, rows: Sequence[Row]) -> str:
    return f"{'has' if number == 1 else 'have'} waited at least {wording.longest_wait(rows)}"


def _drains(left: int, rate: float) -> str:
    if not rate:
        return "It is slow, not stalled: it is at work on them, but finished none meanwhile."
    pace = f"{rate:.0f} a second" if rate >= 10 else f"{rate * 60:.0f} a minute"
    rest = (
        f"the {left:,} left take about {format_duration(max(1, left / rate))}"
        if left
        else "has now caught up"
    )
    return f"It is slow, not stalled: it answers {pace}, {'so' if left else 'and'} {rest}."


def _finding(
    component: str, subject: str, details: list[str], rows: Sequence[Row], measured: Measurements
) -> LagFinding:
    process, commands = measured.strain.of_component(component), measured.commands
    flags = {
        CONTROLLER_MANAGER: "--kube-api-qps and --kube-api-burst",
        SCHEDULER: "clientConnection.qps and burst",
    }.get(component)
    limit = flags or "its client's QPS and burst"
    reason = Reason.CONTROLLER_BACKLOG
    advice = (
        f"Let it finish, or change less at once. If it recurs, give it more CPU or raise {limit}."
    )
    if process and (wait := process.limiter_wait):
        reason, advice = Reason.CONTROLLER_RATE_LIMITED, f"Let it finish, or raise {limit}."
        details.append(
            f"It is at its own rate limit, which holds each request for {format_duration(wait)}."
        )
    advice = f"A restart would only make it begin again. {advice}"
    step = Remedy(advice)
    if flags:
        managed = (
            "On a managed cluster only the provider can. Where it runs as Pods, this lists them:"
        )
        step = Remedy(f"{advice} {managed}", (wording.pods_of(component, commands),))
    return LagFinding(
        reason,
        component=component,
        headline=subject,
        examples=tuple(wording.examples(rows, measured)[:1]),
        conclusion=tuple(details),
        remedy=step,
        resources=wording.types_of(rows, measured),
        waiting=wording.number_waiting(rows, measured),
        rows=tuple(rows),
    )
