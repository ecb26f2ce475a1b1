"""Finding controllers that have no leader. A renewed Lease says nothing about their caches."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.model.controllers import CONTROLLER_MANAGER, SCHEDULER, Controller
from kstale.model.reports.lag import Evidence, Freshness, LagReport, Row
from kstale.model.resources import LEASES
from kstale.model.support.wording import listing

SOURCE = "Leases"
# A leader that steps down clears the holder, and a standby takes a few seconds to notice.
_HANDOVER = 15


def check_control_plane_leases(view: View, threshold: float) -> LagReport:
    rows = (
        _lease_row(view, name, finder.control_plane_component(view, name), threshold)
        for name in (CONTROLLER_MANAGER, SCHEDULER)
    )
    return LagReport([row for row in rows if row])


def check_operator_leases(
    view: View, operators: Sequence[Controller], threshold: float
) -> LagReport:
    """Return a row for each operator's Lease.

    Pass the View in which the operators were found, since its gaps show what could not be read.
    """
    rows = {}
    for controller in operators:
        # One that is scaled to zero, or uninstalled, is meant to have no leader.
        if controller.object and not controller.scaled_to_zero:
            rows[controller.object] = _lease_row(
                view, controller.object.name, controller, threshold
            )
    report = LagReport([row for row in rows.values() if row])
    if unread := sorted({gap.resource for gap in view.gaps}):
        report.not_tested(f"Operators' Leases may be missing: could not read {listing(unread)}.")
    return report


def _lease_row(view: View, name: str, controller: Controller, threshold: float) -> Row | None:
    lease, now = controller.lease, view.now()
    if lease is None:
        return None
    status, lag, note = Freshness.FRESH, None, f"{lease.ref} is being renewed."
    if lease.expires <= now:
        if not controller.has_stopped:
            return None  # It works anyway, so this Lease is a leftover.
        lag = now - lease.renewed
        status = Freshness.STALE if lag > _HANDOVER + threshold else Freshness.BEHIND
        note = f"{controller.evidence[0]}."
    elif name in (CONTROLLER_MANAGER, SCHEDULER) and lease.is_overdue(now):
        status, note = Freshness.UNKNOWN, f"{lease.lapse(now)}, so it may have just stopped."
    return Row(
        source=SOURCE,
        name=name,
        group=LEASES.group,
        resource=LEASES.plural,
        status=status,
        evidence=Evidence.LEASE,
        lag_seconds=lag and round(lag, 3),
        note=note,
        controller=controller,
    )
