"""What `controllers` found."""

from dataclasses import dataclass, field

from kstale.model.controllers import Controller, ControllerState
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.support.errors import Health
from kstale.model.support.fields import INTERNAL


@dataclass
class Serving:
    name: str
    object: Ref | None
    serves: list[str]
    state: ControllerState
    evidence: list[str]
    waiting: int = 0
    fix: tuple[str, ...] = ()
    reason: str | None = None
    """The cause that `lag` gives, where it adds to the state."""
    finding: str = field(default="", metadata=INTERNAL)
    advice: str = field(default="Next:", metadata=INTERNAL)
    controller: Controller | None = field(default=None, metadata=INTERNAL)
    scaled_to_zero: bool = field(default=False, metadata=INTERNAL)
    waiting_objects: dict[str, Object] = field(default_factory=dict, metadata=INTERNAL)

    @property
    def is_problem(self) -> bool:
        if self.state is ControllerState.ABSENT or (
            self.state is ControllerState.DOWN and self.scaled_to_zero
        ):
            return self.waiting > 0
        return self.state not in (ControllerState.RUNNING, ControllerState.UNKNOWN)


@dataclass
class ControllersReport:
    items: list[Serving] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    has_unanswered_work: bool = field(default=False, metadata=INTERNAL)
    """Whether something waits for an operator that runs, so that it takes `lag` to judge it."""

    @property
    def health(self) -> Health:
        unknown = self.gaps or any(item.state is ControllerState.UNKNOWN for item in self.items)
        return Health.of(problem=any(item.is_problem for item in self.items), unknown=bool(unknown))
