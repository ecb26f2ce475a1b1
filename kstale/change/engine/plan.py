"""A plan: what is to be written, in what order, and at what risk.

Steps are sent in *waves*. A wave can have a *gate*, which is a set of objects that must be gone
before any later wave is sent.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from kstale.change.engine.writes import Create, Write
from kstale.cluster.view import View
from kstale.model.failures import Rejection
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.risks import Loss, Risk

D = TypeVar("D")
D_co = TypeVar("D_co", covariant=True)


class StepId(NamedTuple):
    uid: str
    action: str


class Step(Struct, frozen=True):
    target: Object
    write: Write | Create
    needs: frozenset[StepId] = frozenset()
    """Earlier steps that must have succeeded."""
    awaits: tuple[Object, ...] = ()
    """Objects that must be gone first."""
    risks: frozenset[Risk] = frozenset()
    rehearsable: bool = True
    """False where a dry run must fail until an earlier step has been made."""
    wave: int = 0
    """It is sent after every step of a lower wave, and only if the plan's gates open."""
    only_reorders: bool = False
    """Its object would go without it, only later."""

    @property
    def id(self) -> StepId:
        return StepId(self.target.uid, self.write.action)


class Expectation(Struct, frozen=True):
    """An object that should go once the steps are done."""

    object: Object
    certain: bool = True
    container: Object | None = None


class Plan(Struct, Generic[D_co], frozen=True):
    details: D_co
    """What the command shows. The executor does not look at it."""
    steps: tuple[Step, ...] = ()
    expected: tuple[Expectation, ...] = ()
    staying: tuple[Object, ...] = ()
    """Objects that are meant to remain. They are read back afterwards, but not waited for."""
    refusals: Mapping[str, str] = {}
    """Why an object has no step, or not every step, by UID."""
    refusal: str | None = None
    """Why there are no steps at all."""
    casualties: frozenset[Ref] = frozenset()
    """What goes and would be missed. It must not grow once the plan has been shown."""
    gates: Mapping[int, Sequence[Object]] = {}
    """By wave, the objects that must be gone before any later wave is sent."""
    rest: "Callable[[Collection[str]], Planner[D_co]] | None" = None
    """With gates: what decides again behind one, given the UIDs that have been written to."""
    stops_at_failure: bool = False
    """A step that is not done keeps the later waves from being sent."""
    saves: tuple[Object, ...] = ()
    """What is backed up before the first write, and again after a wait if it has changed."""
    losses: tuple[Loss, ...] = ()
    """What the backups cannot bring back. The journal keeps it for a restore to name."""
    not_before: float = 0
    """The cluster's time until which the evidence is too young to act on."""
    gaps: tuple[Gap, ...] = ()

    @property
    def risks(self) -> list[Risk]:
        """A loss of data first."""
        risks = {risk for step in self.steps for risk in step.risks}
        return sorted(risks, key=lambda risk: (risk.reason != "DataLoss", str(risk)))


Rejections = Mapping[StepId, Rejection]
Planner = Callable[[View, Rejections], Plan[D]]
"""Plans from a View alone, leaving out the steps that a dry run has rejected."""


class Result(StrEnum):
    DONE = "done"
    FAILED = "failed"
    UNKNOWN = "unknown"
    """It was sent, and neither a reply nor a later read says what became of it."""
    SKIPPED = "skipped"
    WITHDRAWN = "withdrawn"
    """It was confirmed, but fresh reads decided against it."""


class StepResult(Struct, frozen=True):
    result: Result
    detail: str | None = None
    rejection: Rejection | None = None
    backup: Path | None = None
    created: Object | None = None


def batches_of(steps: Sequence[Step]) -> list[list[Step]]:
    """Split steps into batches that can each be sent side by side, in the order of sending."""
    depths: dict[StepId, int] = {}
    batches = defaultdict(list)
    for step in steps:
        depths[step.id] = 1 + max((depths.get(needed, 0) for needed in step.needs), default=0)
        batches[step.wave, depths[step.id]].append(step)
    return [batches[key] for key in sorted(batches)]
