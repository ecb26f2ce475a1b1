"""`lag` on a dump that is not a snapshot, where only timestamps can prove anything."""

from kstale.cluster.view import View
from kstale.controllers.progress.readings import proven_in_dump
from kstale.lag.decision import decide
from kstale.lag.evidence.lease import check_control_plane_leases
from kstale.lag.evidence.status import status_rows
from kstale.lag.measurements import Measurements
from kstale.model.gaps import NOT_IN_DUMP, Gap
from kstale.model.limits import LONGEST_DUMP
from kstale.model.reports.lag import Freshness, LagReport


def lag_in_dump(view: View, threshold: float) -> LagReport:
    """Report the lag that a dump's timestamps prove.

    The report is never an all-clear: the dump may be partial, and its lists are from different
    moments.
    """
    progress = proven_in_dump(view, threshold)
    rows = status_rows(progress, has_unlistable_type=False)
    outcomes = {row: each for row, each in rows.items() if row.status is Freshness.STALE}
    leases = check_control_plane_leases(view, threshold + LONGEST_DUMP)
    report = LagReport([*outcomes, *leases.having(Freshness.STALE, Freshness.FRESH)])
    unproven = "a dump shows only the lag that its timestamps prove"
    report.gaps.append(Gap("the caches", None, NOT_IN_DUMP, unproven))
    return decide(Measurements(report, view.commands, view.now(), threshold, progress, outcomes))
