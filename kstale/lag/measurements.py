"""All that one round of `lag` has gathered. Deciding reads nothing else."""

from dataclasses import dataclass, field

from kstale.controllers.progress.comparison import Duty
from kstale.controllers.progress.outcomes import Outcome, Progress
from kstale.lag.evidence.strain import Strain
from kstale.lag.evidence.suspects import Gatekeeper
from kstale.lag.evidence.throttling import Throttle
from kstale.model.causes import Cause
from kstale.model.reports.lag import LagReport, Row
from kstale.model.support.commands import Commands


@dataclass
class Measurements:
    report: LagReport
    """The rows of each kind of evidence as it stands alone, with its notes and gaps."""
    commands: Commands
    now: float = 0
    threshold: float = 0
    progress: Progress = field(default_factory=Progress)
    outcomes: dict[Row, Outcome] = field(default_factory=dict)
    """What is behind each row about a built-in controller's status."""
    operator_rates: dict[str, float] = field(default_factory=dict)
    """For a custom type whose operator answers late, how many it answers in a second."""
    lacks_manager: str | None = None
    """If the run is about the controller-manager: what to say when nothing shows how it does."""
    offers_probe: bool = False

    # These are gathered only when something is stale.
    strain: Strain = field(default_factory=Strain)
    throttles: dict[str, Throttle] = field(default_factory=dict)
    """By the name of the component."""
    gatekeepers: dict[Duty, list[Gatekeeper]] = field(default_factory=dict)
    unlistable: list[Cause] = field(default_factory=list)
    """The types that the server fails to list."""
