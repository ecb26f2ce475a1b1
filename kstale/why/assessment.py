"""Where an object stands, and what a rule may use to find that out."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from kstale.cluster.view import View
from kstale.controllers.controller import Controller
from kstale.finalizers.rules import Trace
from kstale.lag.report import LagReport
from kstale.model.causes import Cause, Quote
from kstale.model.documents import Document
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import NO_REMEDY, Remedy
from kstale.progress.comparison import Comparison
from kstale.progress.patience import Patience


class State(StrEnum):
    """Worst first."""

    DELETING = "deleting"
    IGNORED = "ignored"
    BLOCKED = "blocked"
    PAUSED = "paused"
    UNKNOWN = "unknown"
    PROGRESSING = "progressing"
    SETTLED = "settled"


@dataclass(frozen=True)
class Assessment:
    state: State
    causes: tuple[Cause, ...] = ()

    @property
    def is_trouble(self) -> bool:
        return self.state not in (State.UNKNOWN, State.PROGRESSING, State.SETTLED)


SETTLED = Assessment(State.SETTLED)


@dataclass(frozen=True)
class Subject:
    """An object, with its spec and status decoded."""

    object: Object
    document: Document
    spec: Any
    status: Any

    @property
    def label(self) -> str:
        return self.object.label

    def assessed(
        self,
        state: State,
        reason: Reason,
        predicate: str,
        remedy: Remedy = NO_REMEDY,
        *,
        quotes: Sequence[Quote] = (),
        below: Sequence[Cause] = (),
    ) -> Assessment:
        cause = Cause(
            reason,
            self.object.ref,
            f"{self.label} {predicate}",
            remedy,
            causes=tuple(below),
            found=self.object,
        )
        return Assessment(state, (cause.quoting([each for each in quotes if each.text]),))

    def waits_for(self, part: Assessment, predicate: str) -> Assessment:
        """It stands as the part of it that is worst off."""
        if part.state is State.SETTLED:
            return part
        return self.assessed(part.state, Reason.WAITING, predicate, below=part.causes)

    def kubectl(self, view: View, verb: str, *flags: str) -> str:
        return view.commands.kubectl(verb, self.label, *flags, namespace=self.object.namespace)


class Crash(NamedTuple):
    container: str
    restarted: bool
    """Its last words are in the log of its previous run."""


class WhyTrace(Trace, Protocol):
    waits: list[tuple[Object, Controller]]
    """The objects whose controller's log may say more."""
    patience: Patience
    notes: set[str]
    crashes: dict[str, Crash]
    """The Pods whose own log may, by UID."""

    def subject(self, target: Object) -> Subject | Assessment:
        """Where it cannot be read, that is how it stands."""

    def as_part(self, target: Object) -> Assessment:
        """How an object stands for something that depends on it."""

    def is_overdue(self, target: Object, mark: Hashable, since: float | None = None) -> bool:
        """Whether it has waited, with the same `mark`, for longer than the threshold.

        `since` is a time from which it surely has. Without one, the wait is timed from now.
        """

    @property
    def lag(self) -> LagReport | None:
        """None until it has been measured."""

    def disagreement_on(self, target: Object) -> Comparison | None:
        """What its status has wrong, by the rules that `lag` uses."""

    def log_of(self, target: Object) -> list[Quote]: ...


def worst_of(assessments: Iterable[Assessment]) -> Assessment:
    """The first of the worst, with a count of those that fare alike."""
    ranked = sorted(assessments, key=lambda each: list(State).index(each.state))
    if not ranked or not ranked[0].causes:
        return ranked[0] if ranked else SETTLED
    worst, first = ranked[0], ranked[0].causes[0]
    alike = sum(
        (each.causes[0].reason, each.causes[0].object.kind) == (first.reason, first.object.kind)
        for each in ranked[1:]
        if each.state is worst.state
    )
    return Assessment(worst.state, (replace(first, alike=alike), *worst.causes[1:]))


def unreadable(target: Object, what: str) -> Assessment:
    message = f"could not read {what}"
    return Assessment(State.UNKNOWN, (Cause(Reason.UNREADABLE, target.ref, message),))
