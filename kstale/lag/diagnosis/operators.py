"""Operators that leave work undone, when no earlier cause explains it."""

from collections.abc import Iterator, Sequence

from kstale.lag.diagnosis.wording import examples, grouped, longest_wait, number_waiting
from kstale.lag.measurements import Measurements
from kstale.model.controllers import REASONS, ControllerState
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Evidence, Finding, NextStep, Row
from kstale.model.support.wording import listing


def ignoring(stale: Sequence[Row], measured: Measurements) -> Iterator[Finding]:
    """Report the operators that have not acted on a changed spec."""
    by_generation = [row for row in stale if row.evidence is Evidence.GENERATION]
    for name, rows in grouped(by_generation, lambda row: row.name).items():
        operator, reason = rows[0].controller, Reason.CONTROLLER_SILENT
        if operator is not None and operator.state is not ControllerState.RUNNING:
            reason = REASONS[operator.state]
        types = tuple(row.type_name for row in rows)
        yield Finding(
            reason,
            name,
            f"{name} has not acted on {listing(types)} for at least {longest_wait(rows)}",
            tuple(examples(rows, measured)),
            tuple(f"{each}." for each in (operator.evidence[:1] if operator else ())),
            tuple(row.next for row in rows if row.next),
            operator.object if operator else None,
            types,
            number_waiting(rows, measured),
            tuple(rows),
        )


def stuck_queues(stale: Sequence[Row], _measured: Measurements) -> Iterator[Finding]:
    for row in stale:
        if row.evidence is Evidence.WORKQUEUE:
            advice = (
                f"See in its log what the {row.name} controller is doing. If it hangs, restart it."
            )
            yield Finding(
                Reason.CONTROLLER_SILENT,
                row.name,
                f"the {row.name} controller of {row.source} finishes nothing",
                next=(NextStep(advice),),
                resources=(row.type_name,),
                waiting=row.unseen_events or 0,
                rows=(row,),
            )
