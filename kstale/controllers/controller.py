"""A controller, and the evidence of its state."""

from dataclasses import dataclass
from enum import StrEnum

from kstale.controllers.workloads import Lease, Workload
from kstale.model.objects import Ref


class ControllerState(StrEnum):
    """Worst first."""

    FORBIDDEN = "forbidden"
    LEADERLESS = "leaderless"
    DOWN = "down"
    UNKNOWN = "unknown"
    ABSENT = "absent"
    RUNNING = "running"


REASONS = {
    ControllerState.RUNNING: "ControllerRunning",
    ControllerState.DOWN: "ControllerDown",
    ControllerState.LEADERLESS: "ControllerLeaderless",
    ControllerState.FORBIDDEN: "ControllerForbidden",
    ControllerState.ABSENT: "ControllerNotVisible",
    ControllerState.UNKNOWN: "ControllerUnknown",
}
"""What a cause calls each state."""


@dataclass(frozen=True)
class Controller:
    state: ControllerState
    evidence: tuple[str, ...]
    """What decides the state comes first, and then why it is taken for the controller."""
    workload: Workload | None = None
    lease: Lease | None = None
    fix: tuple[str, ...] = ()
    """Commands that bring it back, or that show why it is not working."""
    may_be_running: bool = False
    """For an unknown one: one of the workloads that it could be is running."""
    last_sign: float | None = None
    """For one that counts as running only for a write or an Event: when that was."""

    @property
    def is_broken(self) -> bool:
        """It is there, and surely does no work."""
        return self.has_stopped or self.state is ControllerState.FORBIDDEN

    @property
    def has_stopped(self) -> bool:
        """A later sign of life would refute these, but would not give back lost rights."""
        return self.state in (ControllerState.DOWN, ControllerState.LEADERLESS)

    @property
    def scaled_to_zero(self) -> bool:
        return self.workload is not None and self.workload.wanted == 0

    @property
    def object(self) -> Ref | None:
        found = self.workload or self.lease
        return found.ref if found else None
