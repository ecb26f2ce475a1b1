"""What watching the statuses has shown, for each duty of each controller."""

from msgspec import Struct

from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.model.resources import BUDGETS, CLAIMS, ENDPOINT_SLICES, ENDPOINTS, QUOTAS

_SHARED = (QUOTAS, BUDGETS, CLAIMS, ENDPOINT_SLICES, ENDPOINTS)


class Wait(Struct, frozen=True):
    """A disagreement that lasted."""

    object: Ref
    disagreement: Disagreement
    seconds: float
    """It has waited at least this long."""
    answered: float | None
    """When its controller last wrote its status."""

    @classmethod
    def of(cls, comparison: Comparison, seconds: float) -> "Wait":
        assert comparison.disagreement is not None
        return cls(comparison.object, comparison.disagreement, seconds, comparison.answered)

    def __str__(self) -> str:
        return f"{self.object} {self.disagreement.text}"


class Outcome(Struct):
    duty: Duty
    compared: int = 0
    answered: float | None = None
    """When the controller last wrote any of these statuses."""
    reflections: dict[str, float] = {}
    """For each object that agrees, by UID, the newest change that the controller has seen."""
    overdue: list[Wait] = []
    """The disagreements that lasted for the whole threshold, longest first."""
    doubtful: list[Wait] = []
    """The disagreements that lasted as long, but that a healthy controller can leave too."""
    young: list[Wait] = []
    """The disagreements that remain, but whose wait was restarted by a step or an edit."""
    remaining: set[str] = set()
    """The UIDs of all that still waited at the last reading."""
    late_answers: int = 0
    """How many were corrected only after a wait. A healthy controller takes milliseconds."""
    late_steps: int = 0
    """How many steps toward an answer, such as a new Pod, came only after a wait."""
    failure: Gap | None = None
    """Why the waiting objects could not be read again."""


class Progress(Struct):
    outcomes: dict[Duty, Outcome] = {}
    now: float = 0
    """The cluster's time at the end."""
    was_watched: bool = False
    """Whether anything was read a second time."""
    counted_for: float = 0
    """The seconds over which late answers were counted."""
    admission_seconds: dict[str | None, float] = {}
    """For each namespace where a new Pod was slow to be admitted, the least time that took."""
    unlisted: list[Gap] = []
    """The failed lists that kept a rule from comparing anything."""
    only_in: str | None = None
    """The namespace that some rules were limited to, as the user may not list the others."""

    @property
    def has_overdue(self) -> bool:
        return any(outcome.overdue for outcome in self.outcomes.values())

    def last_answer_of(self, component: str) -> float | None:
        """Return when a component last wrote a status.

        Quotas, budgets, claims and endpoints do not count, since others write to them too.
        """
        own = (outcome for outcome in self.outcomes.values() if outcome.duty.component == component)
        times = (outcome.answered for outcome in own if outcome.duty.subject not in _SHARED)
        return max(filter(None, times), default=None)

    def of_controller(self, name: str) -> list[Outcome]:
        return [outcome for outcome in self.outcomes.values() if outcome.duty.controller == name]
