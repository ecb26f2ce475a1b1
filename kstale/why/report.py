"""What `why` found."""

from dataclasses import dataclass, field

from kstale.finalizers.report import FinalizersReport
from kstale.model.causes import Cause
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.support.errors import Health
from kstale.support.fields import INTERNAL
from kstale.why.assessment import Assessment, State


@dataclass(frozen=True)
class Answer:
    object: Object
    state: State
    causes: tuple[Cause, ...]


@dataclass
class WhyReport:
    items: list[Answer]
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    deletion: FinalizersReport | None = field(default=None, metadata=INTERNAL)

    @property
    def health(self) -> Health:
        if self.deletion:
            return self.deletion.health
        state = self.items[0].state
        trouble = Assessment(state).is_trouble
        return Health.of(problem=trouble, unknown=state is State.UNKNOWN or bool(self.gaps))
