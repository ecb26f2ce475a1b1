"""The executor's options, the outcome that it returns, and the wait that decides it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from kstale.change.engine.plan import Expectation, Plan, Result, StepId, StepResult
from kstale.cluster.view import View
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.risks import Extent, Loss
from kstale.model.support.clock import clock

D = TypeVar("D")


class Options(Struct, frozen=True):
    command: Sequence[str]
    """The command line without credentials, for the journal."""
    dry_run: bool
    asks: bool
    """False with --yes, which skips the question and changes nothing else."""
    timeout: float
    verifies: bool = True
    without_backup: str = ""
    """A sentence on how to go on when a backup fails, if the command has a way."""


class Remains(Struct):
    """The objects that were not seen to go."""

    present: dict[str, Object] = {}
    """As last read, by UID."""
    unreadable: dict[str, Gap] = {}
    spared: list[Object] = []
    """Uncertain objects that nothing will delete any more."""

    def __contains__(self, uid: str) -> bool:
        return uid in self.present or uid in self.unreadable

    @property
    def gaps(self) -> list[Gap]:
        return list(dict.fromkeys(self.unreadable.values()))


class Outcome(Struct, Generic[D]):
    plan: Plan[D]
    """The one that was shown."""
    decisions: list[Plan[D]] = []
    """The plans since the answer that found more to go."""
    fresh: Plan[D] | None = None
    """The one decided after the answer. None if the run ended before the prompt."""
    results: dict[StepId, StepResult] = {}
    expected: Sequence[Expectation] = ()
    remains: Remains | None = None
    journal: Path | None = None
    saved: set[str] = set()
    """The UIDs of those that have a backup."""
    losses: dict[tuple[Ref, Extent], Loss] = {}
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
            result.result is Result.DONE for result in self.results.values()
        )


# Waiting for objects to go.
#
# Objects are followed by UID, so one that is made again under its name counts as gone.


def read_back(view: View, objects: Iterable[Object]) -> Remains:
    answers = view.fresh().read_again(objects)
    return Remains(
        present={uid: found for uid, found in answers.items() if isinstance(found, Object)},
        unreadable={uid: found for uid, found in answers.items() if isinstance(found, Gap)},
    )


def wait_until_gone(
    view: View,
    expected: Sequence[Expectation],
    timeout: float,
    notice: Callable[[str], None],
    meanwhile: Callable[[], None] = lambda: None,
) -> Remains:
    """Return what is left at the timeout. `notice` is told of reads that fail on the way."""
    started = clock.monotonic()
    left = [expectation.object for expectation in expected]
    while True:
        remains = read_back(view, left)
        left = [obj for obj in left if obj.uid in remains]
        spared = find_spared(expected, remains)
        awaited = [obj for obj in left if obj.uid not in spared]
        waited = clock.monotonic() - started
        if not awaited or waited >= timeout:
            remains.spared = [remains.present.pop(obj.uid) for obj in left if obj.uid in spared]
            return remains
        for gap in remains.gaps[:1]:
            notice(f"Cannot read {gap.resource}, and will keep trying: {gap.message}")
        gone = len(expected) - len(left)
        view.progress(f"{gone:,} of {len(expected):,} gone; waiting for {awaited[0]}")
        meanwhile()
        clock.sleep(min(0.1 + waited / 5, 2, timeout - waited))


def find_spared(expected: Sequence[Expectation], remains: Remains) -> set[str]:
    """Return the UIDs of the objects that might have gone, and are now sure to stay.

    The collector either deletes a dependent, or removes its references to owners that are gone.
    Until it has done one or the other, the dependent's fate is open.
    """
    candidates = set()
    hanging_from = defaultdict(list)
    for expectation in expected:
        now = remains.present.get(expectation.object.uid)
        if now is None or now.deleting or expectation.certain:
            continue
        candidates.add(now.uid)
        for reference in now.owners:
            hanging_from[reference.uid].append(now.uid)
        if expectation.container is not None:
            hanging_from[expectation.container.uid].append(now.uid)
    going = [
        expectation.object.uid
        for expectation in expected
        if expectation.object.uid not in candidates
    ]
    while going:
        for uid in hanging_from[going.pop()]:
            if uid in candidates:
                candidates.remove(uid)
                going.append(uid)
    return candidates
