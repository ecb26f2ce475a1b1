"""Why something is wrong, as a tree.

A `Cause` is one line of an explanation, and has below it the causes of that in turn. One with none
below it is a *root*. The roots carry the advice, and objects with the same roots are one problem.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kstale.model.objects import Object, Ref
from kstale.model.reasons import LASTING
from kstale.model.remedies import NO_REMEDY, Remedy
from kstale.model.secrecy import without_logins
from kstale.model.support.durations import format_duration


@dataclass(frozen=True)
class Quote:
    """A controller's own words about an object."""

    source: str
    """Such as "condition Ready", "event FailedKillPod" or "log"."""
    text: str
    age_seconds: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", without_logins(self.text))

    @property
    def attribution(self) -> str:
        if self.age_seconds is None:
            return self.source
        return f"{self.source}, {format_duration(self.age_seconds)} ago"


@dataclass(frozen=True)
class Objection:
    """Why a finalizer should stay although it guards nothing that is known."""

    text: str
    needs_force: bool = True
    """Otherwise naming the finalizer overrides it."""


@dataclass(frozen=True, eq=False)
class Cause:
    reason: str
    object: Ref
    """What it blames."""
    headline: str
    remedy: Remedy = NO_REMEDY
    causes: tuple["Cause", ...] = ()
    finalizer: str | None = None
    """The key that this explains, on the object one level up."""
    quotes: tuple[Quote, ...] = ()
    """Newest first."""
    found: Object | None = None
    """What it blames, where the chain can go on from there."""
    guards: bool = False
    """The key is a protection, and is still doing its job."""
    objection: Objection | None = None
    inferred: bool = False
    """It was seen on objects like this one, and not tried on this one."""
    alike: int = 0
    """How many other objects it stands for."""
    problem: tuple[str, ...] = ()
    """Equal for roots that are one problem, where they blame different objects."""
    stands_for: tuple["Cause", ...] = ()
    """Other causes that must clear too. They are left out here, and shown where they belong."""
    is_lasting: bool = False
    """It cannot pass by itself. The reasons in `LASTING` never can, and need not set this."""
    may_be_cured: bool = False
    """Its controller can replace whatever is at fault below it."""
    is_down: bool = False
    """What it is about serves nobody: it has no ready Pod, or no backend."""
    since: float | None = None

    PUBLISHED = (
        *("reason", "object", "message", "advice", "fix", "causes", "finalizer", "quotes"),
        "may_pass",
    )

    @property
    def message(self) -> str:
        return self.headline + "".join(f'; {q.attribution}: "{q.text}"' for q in self.quotes)

    @property
    def advice(self) -> str:
        remedy = self.remedy
        parts = [remedy.warning, remedy.advice, remedy.removal.advice if remedy.removal else ""]
        sentences = [part for part in parts if part]
        ended = [part.removesuffix(":") + "." if part[-1] == ":" else part for part in sentences]
        return " ".join([*ended[:-1], *sentences[-1:]])

    @property
    def fix(self) -> tuple[str, ...]:
        removal = [self.remedy.removal.command] if self.remedy.removal else []
        return (*self.remedy.safeguards, *self.remedy.commands, *removal)

    def quoting(self, quotes: Sequence[Quote]) -> "Cause":
        return replace(self, quotes=tuple(quotes))

    @functools.cached_property
    def may_pass(self) -> bool:
        """Whether it can end without anybody acting."""
        lasts = self.is_lasting or self.reason in LASTING
        return not lasts and (self.may_be_cured or all(each.may_pass for each in self.causes))

    @functools.cached_property
    def roots(self) -> dict[tuple[str, ...], "Cause"]:
        if not self.causes:
            problem = self.problem or (self.reason, str(self.object))
            return {(*problem, "DataLoss") if self.remedy.losses else problem: self}
        return roots_of(self.causes)

    @property
    def root_reasons(self) -> frozenset[str]:
        return frozenset(root.reason for root in self.roots.values())

    @functools.cached_property
    def last_steps(self) -> dict[tuple[str, ...], "Cause"]:
        """Each root with just the cause above it, for showing the end of a very long chain."""
        steps = {} if self.causes else self.roots
        for below in self.causes:
            if below.causes:
                steps |= below.last_steps
            else:
                steps |= dict.fromkeys(below.roots, replace(self, causes=(below,), found=None))
        return steps

    @functools.cached_property
    def depth(self) -> int:
        return 1 + max((cause.depth for cause in self.causes), default=0)

    @functools.cached_property
    def size(self) -> int:
        return 1 + sum(cause.size for cause in self.causes)


def roots_of(causes: tuple[Cause, ...]) -> dict[tuple[str, ...], Cause]:
    """Return the distinct roots under these causes, by the key that identifies their problem."""
    roots: dict[tuple[str, ...], Cause] = {}
    for cause in causes:
        for problem, root in cause.roots.items():
            roots.setdefault(problem, root)
    return roots


def walk(causes: Iterable[Cause]) -> Iterator[Cause]:
    """Yield these causes and all below them, each once, in the order of a drawn tree."""
    pending, seen = list(causes)[::-1], set[Cause]()
    while pending:
        if (cause := pending.pop()) not in seen:
            seen.add(cause)
            yield cause
            pending += reversed(cause.causes)


def deepened(cause: Cause, below: Callable[[Cause], Sequence[Cause]]) -> Cause:
    """Return the same tree, with what `below` returns for each root hung under that root."""
    causes = [deepened(each, below) for each in cause.causes] if cause.causes else below(cause)
    return cause if tuple(causes) == cause.causes else replace(cause, causes=tuple(causes))
