"""What watching the statuses has shown, for each duty of each controller."""

from dataclasses import dataclass, field

from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.model.resources import BUDGETS, ENDPOINT_SLICES, QUOTAS

_SHARED = (QUOTAS, BUDGETS, ENDPOINT_SLICES)


@dataclass(frozen=True)
class Wait:
    """A disagreement that lasted."""

    object: Ref
    disagreement: Disagreement
    seconds: float
    """It has waited at least this long."""
    answered: float | None
    """When its controller last published to it."""

    @classmethod
    def of(cls, comparison: Comparison, seconds: float) -> "Wait":
        assert comparison.disagreement is not None
        return cls(comparison.object, comparison.disagreement, seconds, comparison.answered)

    def __str__(self) -> str:
        return f"{self.object} {self.disagreement.text}"


@dataclass
class Outcome:
    duty: Duty
    compared: int = 0
    answered: float | None = None
    """When the controller last published to any of them."""
    reflections: dict[str, float] = field(default_factory=dict)
    """For each object that agrees, by UID, the newest change that the controller has seen."""
    overdue: list[Wait] = field(default_factory=list)
    """They lasted for the whole threshold. The longest comes first."""
    doubtful: list[Wait] = field(default_factory=list)
    """So did these, but a healthy controller can leave them too."""
    young: list[Wait] = field(default_factory=list)
    """They are still there, but their controller or an edit has moved them on meanwhile."""
    remaining: set[str] = field(default_factory=set)
    """The UIDs of all that still waited at the last reading."""
    late_answers: int = 0
    """Those that had to wait and were then answered. A healthy controller takes milliseconds."""
    late_steps: int = 0
    """The same for a step towards an answer, such as a new Pod."""
    failure: Gap | None = None
    """Why what waited could not be read again."""


@dataclass
class Progress:
    outcomes: dict[Duty, Outcome] = field(default_factory=dict)
    now: float = 0
    """The cluster's time at the end."""
    counted_for: float = 0
    """The seconds over which late answers were counted."""
    admission_seconds: dict[str | None, float] = field(default_factory=dict)
    """For a namespace in which a new Pod was slow to be admitted, how long that took at least."""
    unlisted: list[Gap] = field(default_factory=list)
    """The lists that kept a rule from comparing anything."""
    only_in: str | None = None
    """The one namespace that some rules kept to, as the user may not list the others."""

    @property
    def has_overdue(self) -> bool:
        return any(each.overdue for each in self.outcomes.values())

    def last_answer_of(self, component: str) -> float | None:
        """Others write to quotas, budgets and EndpointSlices too, so those do not count."""
        own = (each for each in self.outcomes.values() if each.duty.component == component)
        times = (each.answered for each in own if each.duty.subject not in _SHARED)
        return max(filter(None, times), default=None)

    def of_controller(self, name: str) -> list[Outcome]:
        return [each for each in self.outcomes.values() if each.duty.controller == name]
