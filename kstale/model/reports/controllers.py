"""What `controllers` found."""

from msgspec import Struct

from kstale.model.controllers import Controller, ControllerState
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.support.errors import Health
from kstale.model.support.structs import Internal


class Serving(Struct):
    name: str
    object: Ref | None
    serves: list[str]
    state: ControllerState
    evidence: list[str]
    waiting: int = 0
    fix: tuple[str, ...] = ()
    reason: str | None = None
    """The cause that `lag` gives, where it adds to the state."""
    finding: Internal[str] = ""
    advice: Internal[str] = "Next:"
    controller: Internal[Controller | None] = None
    scaled_to_zero: Internal[bool] = False
    waiting_objects: Internal[dict[str, Object]] = {}

    @property
    def is_problem(self) -> bool:
        if self.state is ControllerState.ABSENT or (
            self.state is ControllerState.DOWN and self.scaled_to_zero
        ):
            return self.waiting > 0
        return self.state not in (ControllerState.RUNNING, ControllerState.UNKNOWN)


class ControllersReport(Struct):
    items: list[Serving] = []
    gaps: list[Gap] = []
    has_unanswered_work: Internal[bool] = False
    """Whether something waits for an operator that runs, so that it takes `lag` to judge it."""

    @property
    def health(self) -> Health:
        unknown = self.gaps or any(item.state is ControllerState.UNKNOWN for item in self.items)
        return Health.of(problem=any(item.is_problem for item in self.items), unknown=bool(unknown))
