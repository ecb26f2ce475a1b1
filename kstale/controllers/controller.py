"""A controller, and the evidence of its state."""

from dataclasses import dataclass
from enum import StrEnum

from kstale.model.objects import Ref


class ControllerState(StrEnum):
    RUNNING = "running"
    DOWN = "down"
    ABSENT = "absent"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Controller:
    state: ControllerState
    object: Ref | None = None
    """Its workload, or else its Lease."""
    evidence: tuple[str, ...] = ()
