"""What `routes` measured."""

from dataclasses import dataclass, field

from kstale.model.gaps import Gap

GATE = "CloudControllerManagerWatchBasedRoutesReconciliation"


@dataclass(frozen=True)
class RouteSyncs:
    source: str
    mode: str
    syncs_total: int
    syncs_per_hour: float | None
    seconds: float | None
    """The time over which the rate was taken."""
    node_changes: int | None = None
    saved_per_hour: float | None = None
    earlier_syncs_per_hour: float | None = None
    warning: str | None = None
    syncs: int = 0
    """Over `seconds`, as are `failures`."""
    failures: int | None = None
    """None where the counter has no outcome label."""
    failures_total: int | None = None


@dataclass
class RoutesReport:
    items: list[RouteSyncs] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
