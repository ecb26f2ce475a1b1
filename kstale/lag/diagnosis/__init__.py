"""Finding why rows are stale. Each cause takes the rows that it explains, and leaves the rest.

Causes are tried in the order in which a write travels from the API server to a controller.
Restarting the controller helps only with the last few, so an earlier cause stops kstale from
advising that.
"""

from collections.abc import Callable, Iterable, Sequence

from kstale.lag.diagnosis import held_back, operators, silent, slow, stalled
from kstale.lag.measurements import Measurements
from kstale.model.reports.lag import LagFinding, Row

_CAUSES: Sequence[Callable[[Sequence[Row], Measurements], Iterable[LagFinding]]] = (
    stalled.watch_caches,
    held_back.throttled,
    silent.leaderless,
    held_back.webhooks_at_fault,
    held_back.wedged,
    slow.backlogs,
    stalled.lone_controllers,
    stalled.informers,
    operators.stalled_operators,
    silent.ignoring,
    silent.stuck_queues,
)


def find_causes(stale: Sequence[Row], measured: Measurements) -> list[LagFinding]:
    findings: list[LagFinding] = []
    for cause in _CAUSES:
        found = list(cause(stale, measured))
        explained = {row for finding in found for row in finding.rows}
        stale = [row for row in stale if row not in explained]
        findings += found
    return findings
