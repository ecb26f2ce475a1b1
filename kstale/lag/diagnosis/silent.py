"""Controllers that leave work undone because they have no leader, or for no reason that shows."""

from collections.abc import Iterator, Sequence

from kstale.lag.diagnosis import wording
from kstale.lag.evidence import consistency
from kstale.lag.measurements import Measurements
from kstale.model.controllers import CONTROLLER_MANAGER, REASONS, SCHEDULER, ControllerState
from kstale.model.findings import NO_OBJECT, Remedy
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Evidence, Freshness, LagFinding, Row
from kstale.model.support.wording import listing

_LAPSED = (Freshness.STALE, Freshness.BEHIND)


def leaderless(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    for lease in measured.report.items:
        if lease.evidence is not Evidence.LEASE or lease.status not in _LAPSED:
            continue
        # Require waiting work: without it, a Lease that has only just lapsed may be a handover.
        rows = [row for row in stale if row.component == lease.name]
        if not rows:
            continue
        # This is None in a snapshot, which records the row but not the controller.
        controller = lease.controller
        step = Remedy(
            "It does no work without one. To go on:", (controller.fix[:1] if controller else ())
        )
        if lease.name in (CONTROLLER_MANAGER, SCHEDULER):
            step = Remedy(
                "It is down, or cannot reach the API server. On a managed cluster, tell the "
                "provider. Where it runs as Pods, see why they stopped:",
                (wording.pods_of(lease.name, measured.commands),),
            )
        yield LagFinding(
            REASONS[controller.state if controller else ControllerState.DOWN],
            component=lease.name,
            headline=f"{lease.name} has no leader: {lease.note}".removesuffix("."),
            examples=tuple(wording.examples(rows, measured)),
            remedy=step,
            object=(controller.object if controller else None) or NO_OBJECT,
            waiting=wording.number_waiting(rows, measured),
            rows=tuple(rows),
        )


def ignoring(stale: Sequence[Row], measured: Measurements) -> Iterator[LagFinding]:
    """Report the operators of which only a row is known, as in a snapshot with no findings."""
    by_generation = [row for row in stale if row.evidence is Evidence.GENERATION]
    for name, rows in wording.grouped(by_generation, lambda row: row.name).items():
        types, waited = tuple(row.type_name for row in rows), wording.longest_wait(rows)
        yield LagFinding(
            Reason.CONTROLLER_SILENT,
            component=name,
            headline=f"{name} has not acted on {listing(types)} for at least {waited}",
            examples=tuple(wording.examples(rows, measured)),
            resources=types,
            waiting=wording.number_waiting(rows, measured),
            rows=tuple(rows),
        )


def stuck_queues(stale: Sequence[Row], _measured: Measurements) -> Iterator[LagFinding]:
    for row in stale:
        if row.name == consistency.NAME:
            yield LagFinding(
                Reason.INFORMER_STALE,
                component=row.source,
                headline=f"{row.source} waits for its cache to show its own writes",
                remedy=Remedy("One of its watches is stuck or late. If that lasts, restart it."),
                rows=(row,),
            )
        elif row.evidence is Evidence.WORKQUEUE:
            advice = (
                f"See in its log what the {row.name} controller is doing. If it hangs, restart it."
            )
            yield LagFinding(
                Reason.CONTROLLER_SILENT,
                component=row.name,
                headline=f"the {row.name} controller of {row.source} finishes nothing",
                remedy=Remedy(advice),
                resources=(row.type_name,),
                waiting=row.unseen_events or 0,
                rows=(row,),
            )
