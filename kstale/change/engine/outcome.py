"""The options that the executor takes, and the outcome that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from kstale.change.engine.plan import Expectation, Plan, Result, StepId, StepResult
from kstale.change.engine.verification import Remains
from kstale.model.objects import Object, Ref
from kstale.model.risks import Extent, Loss

D = TypeVar("D")


@dataclass(frozen=True)
class Options:
    command: Sequence[str]
    """The command line without credentials, for the journal."""
    dry_run: bool
    asks: bool
    """False with --yes, which skips the question and changes nothing else."""
    timeout: float
    verifies: bool = True
    without_backup: str = ""
    """A sentence on how to go on when a backup fails, if the command has a way."""


@dataclass
class Outcome(Generic[D]):
    plan: Plan[D]
    """The one that was shown."""
    decisions: list[Plan[D]] = field(default_factory=list)
    """The plans since the answer that found more to go."""
    fresh: Plan[D] | None = None
    """The one decided after the answer. None if the run ended before the prompt."""
    results: dict[StepId, StepResult] = field(default_factory=dict)
    expected: Sequence[Expectation] = ()
    remains: Remains | None = None
    journal: Path | None = None
    saved: set[str] = field(default_factory=set)
    """The UIDs of those that have a backup."""
    losses: dict[tuple[Ref, Extent], Loss] = field(default_factory=dict)
    """What no backup holds, in the order found."""
    edited: Sequence[Object] = ()
    """Those that changed after their first backup, and were saved again."""
    stopped: str | None = None
    """Why the later waves were not sent."""
    shut_gate: Sequence[Object] = ()
    """What it was waiting for, if that is why it stopped."""

    @property
    def all_done(self) -> bool:
        return not self.stopped and all(
            each.result is Result.DONE for each in self.results.values()
        )
