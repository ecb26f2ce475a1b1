"""All that one round of `lag` has gathered. Deciding reads nothing else."""

from msgspec import Struct, field

from kstale.controllers.progress.comparison import Duty
from kstale.controllers.progress.outcomes import Outcome, Progress
from kstale.controllers.stalls import Stall
from kstale.lag.evidence.strain import Strain
from kstale.lag.evidence.suspects import Gatekeeper, Throttle
from kstale.model.findings import Finding
from kstale.model.reports.lag import LagReport, Row
from kstale.model.support.commands import Commands


class Measurements(Struct):
    report: LagReport
    """The rows, notes and gaps from each kind of evidence, before any cause is assigned."""
    commands: Commands
    now: float = 0
    threshold: float = 0
    progress: Progress = field(default_factory=Progress)
    outcomes: dict[Row, Outcome] = {}
    """The outcome that each row about a built-in controller's status came from."""
    operator_rates: dict[str, float] = {}
    """For each custom type whose operator is late, how many objects it handles per second."""
    stalls: dict[Row, Stall] = {}
    """For each stale row about an operator, all that is known about that operator."""
    lacks_manager: str | None = None
    """Why there may be no evidence on the controller-manager. None if the run is not about it."""
    offers_probe: bool = False

    # These are gathered only when something is stale.
    strain: Strain = field(default_factory=Strain)
    throttles: dict[str, Throttle] = {}
    """The throttled components, by name."""
    gatekeepers: dict[Duty, list[Gatekeeper]] = {}
    unlistable: list[Finding] = []
    """The types that the server fails to list."""
