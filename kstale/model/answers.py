"""Where one object stands, and which objects' answers are one problem.

An `Answer` has a state, and the findings that explain it. `group_by_root` decides which answers are
told together, and `output/findings.py` draws them.
"""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct

from kstale.model.findings import Change, Finding, Key, Quote, roots_of, walk
from kstale.model.objects import Object
from kstale.model.support.structs import Internal


class State(StrEnum):
    """Worst first."""

    DELETING = "deleting"
    IGNORED = "ignored"
    BLOCKED = "blocked"
    PAUSED = "paused"
    UNKNOWN = "unknown"
    PROGRESSING = "progressing"
    SETTLED = "settled"

    @property
    def is_trouble(self) -> bool:
        return self not in (State.UNKNOWN, State.PROGRESSING, State.SETTLED)


class Answer(Struct):
    """Where one object stands, and why."""

    object: Object
    state: State
    causes: tuple[Finding, ...]
    decided_by: Quote | None = None
    changes: tuple[Change, ...] = ()
    title: Internal[str] = ""
    """What to call it, if the object only stands for something else, such as a Helm release."""

    @property
    def is_trouble(self) -> bool:
        """Whether it is in trouble for some cause. A deletion that nothing holds is not."""
        return self.state.is_trouble and bool(self.causes)

    @property
    def roots(self) -> dict[Key, Finding]:
        return roots_of(self.causes)


AnswerT = TypeVar("AnswerT", bound=Answer)


def group_by_root(answers: Iterable[AnswerT]) -> list[list[AnswerT]]:
    """Group the answers that are one problem, the largest problem first.

    The first of each group has the fullest tree, and so is the one to draw. An answer joins a group
    only if all of its roots are drawn already.
    """
    groups: list[list[AnswerT]] = []
    group_of_root: dict[Key, list[AnswerT]] = {}

    def size(answer: Answer) -> int:
        return sum(cause.size for cause in answer.causes)

    def fullest_and_oldest(answer: Answer) -> tuple[int, int, float]:
        return -len(answer.roots), -size(answer), answer.object.deleted or 0

    for answer in sorted(answers, key=fullest_and_oldest):
        roots = list(answer.roots)
        if all(root in group_of_root for root in roots):
            group_of_root[roots[0]].append(answer)
        else:
            groups.append([answer])
            group_of_root |= {root: groups[-1] for root in roots if root not in group_of_root}
    return sorted(groups, key=lambda group: -sum(map(size, group)))


def outermost(answers: Sequence[AnswerT]) -> list[AnswerT]:
    """Leave out the answers whose object is already a link in another answer's chain."""
    every_cause = walk(cause for answer in answers for cause in answer.causes)
    inner = {cause.object.uid for cause in every_cause if cause.causes}
    kept = [answer for answer in answers if answer.object.uid not in inner]
    # Objects that hold one another are all inner, and one of them must still be shown.
    covered = {root for answer in kept for root in answer.roots}
    for answer in answers:
        if not covered.issuperset(answer.roots):
            kept.append(answer)
            covered.update(answer.roots)
    return kept
