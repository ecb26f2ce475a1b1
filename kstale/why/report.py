"""What `why` found."""

from dataclasses import dataclass, field

from kstale.finalizers.report import FinalizersReport
from kstale.model.causes import Cause, Quote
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
    decided_by: Quote | None = None

    @property
    def is_trouble(self) -> bool:
        """A deletion that nothing holds is none."""
        return Assessment(self.state).is_trouble and bool(self.causes)


@dataclass
class WhyReport:
    items: list[Answer] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    next: list[str] = field(default_factory=list)
    """The commands that look inside the namespaces that were asked about."""
    gaps: list[Gap] = field(default_factory=list)
    gone: list[Object] = field(default_factory=list, metadata=INTERNAL)
    """They were deleted between two readings."""
    deletion: FinalizersReport | None = field(default=None, metadata=INTERNAL)

    @property
    def health(self) -> Health:
        staying = [each for each in self.items if each.state is not State.DELETING]
        is_incomplete = bool(self.gaps) and (bool(staying) or not self.items)
        return Health.of(
            problem=any(each.is_trouble for each in self.items),
            unknown=is_incomplete or any(each.state is State.UNKNOWN for each in staying),
        )
