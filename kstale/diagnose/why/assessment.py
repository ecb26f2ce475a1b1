"""Where an object stands, and what a rule may use to find that out."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from kstale.cluster.view import View
from kstale.controllers.progress.comparison import Comparison
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.patience import Patience
from kstale.diagnose.finalizers.rules import Trace
from kstale.model.causes import Cause, Quote
from kstale.model.controllers import Controller
from kstale.model.documents import Document
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import NO_REMEDY, Remedy
from kstale.model.reports.lag import LagReport
from kstale.model.reports.why import State
from kstale.model.resources import PODS


@dataclass(frozen=True)
class Assessment:
    state: State
    causes: tuple[Cause, ...] = ()
    decided_by: Quote | None = None
    """For what is settled, the field of its status that says so."""

    @property
    def is_trouble(self) -> bool:
        return self.state.is_trouble

    @property
    def is_unread(self) -> bool:
        """As opposed to what has been read, and has nothing to judge by."""
        return any(Reason.UNREADABLE in cause.root_reasons for cause in self.causes)

    def as_outage(self) -> "Assessment":
        return replace(self, causes=tuple(replace(each, is_down=True) for each in self.causes))


SETTLED = Assessment(State.SETTLED)
_RANKS = {state: rank for rank, state in enumerate(State)}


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
        since: float | None = None,
        lasting: bool = False,
        down: bool = False,
        problem: tuple[str, ...] = (),
    ) -> Assessment:
        """The keywords are those of a `Cause`."""
        cause = Cause(
            reason,
            self.object.ref,
            f"{self.label} {predicate}",
            remedy,
            causes=tuple(below),
            quotes=tuple(each for each in quotes if each.text),
            found=self.object,
            problem=problem or self.shared_problem(reason),
            is_lasting=lasting,
            is_down=down,
            since=since,
        )
        return Assessment(state, (cause,))

    def shared_problem(self, reason: str) -> tuple[str, ...]:
        """What goes wrong with one Pod of a workload goes wrong with the others."""
        owner = next((each for each in self.object.owners if each.controller), None)
        if self.object.resource != PODS or owner is None:
            return ()
        revision = self.document.labels.get("pod-template-hash")
        return reason, f"{self.object.namespace}/{owner.name.removesuffix(f'-{revision}')}"

    def in_progress(self, predicate: str, quotes: Sequence[Quote] = ()) -> Assessment:
        return self.assessed(State.PROGRESSING, Reason.IN_PROGRESS, predicate, quotes=quotes)

    def waits_for(self, part: Assessment, predicate: str, *, down: bool = False) -> Assessment:
        """It stands as the part of it that is worst off."""
        if part.state is State.SETTLED:
            return SETTLED
        return self.assessed(part.state, Reason.WAITING, predicate, below=part.causes, down=down)

    def age(self, now: float) -> float:
        return now - (self.object.created or 0)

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

    suspects: dict[str, Object]
    """The objects that two writers may be fighting over, by UID."""

    @property
    def optional(self) -> View:
        """For evidence that an answer can do without."""

    def inventory(self, namespace: str | None) -> Inventory:
        """One that has this namespace in it, or with None all."""

    def behind_the_server(self, service: Object) -> Assessment:
        """How the Service of a webhook or an API stands."""

    def versions_of(self, target: Object) -> Sequence[Document]:
        """Those that it was seen to go through."""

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
    """Each independent fault once, with a count of those that share it. Else the first worst."""
    ranked = sorted(assessments, key=lambda each: _RANKS[each.state])
    if not ranked or not ranked[0].causes:
        return ranked[0] if ranked else SETTLED
    worst, alike = ranked[0], defaultdict[Hashable, list[Cause]](list)
    if not worst.is_trouble:
        first = worst.causes[0]
        peers = (each.causes[0] for each in ranked[1:] if each.state is worst.state)
        more = sum((c.reason, c.object.kind) == (first.reason, first.object.kind) for c in peers)
        return Assessment(worst.state, (replace(first, alike=more), *worst.causes[1:]))
    for cause in (cause for each in ranked if each.is_trouble for cause in each.causes):
        alike[cause.object.kind, frozenset(cause.roots)].append(cause)
    return Assessment(worst.state, tuple(map(_for_all, alike.values())))


def _for_all(causes: Sequence[Cause]) -> Cause:
    """The one that has lasted longest stands for the others."""
    first = min(causes, key=lambda each: each.since or math.inf)
    by_object = {each.object: each.alike for each in causes}
    return replace(first, alike=len(by_object) - 1 + sum(by_object.values()))


def judged(parts: Iterable[Assessment]) -> list[Assessment]:
    """A part with nothing to judge it by is no reason to doubt what depends on it."""
    return [each for each in parts if each.state is not State.UNKNOWN or each.is_unread]


def unreadable(target: Object, what: str) -> Assessment:
    message = f"could not read {what}"
    return Assessment(State.UNKNOWN, (Cause(Reason.UNREADABLE, target.ref, message),))
