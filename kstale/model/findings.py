"""What is wrong, why, and what to do about it. Every command reports in these terms.

A `Finding` is one line of an explanation, with the findings that cause it below it. One with none
below it is a *root*. The roots carry the advice, and objects with the same roots are one problem.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from kstale.model import secrecy
from kstale.model.objects import Object, Ref
from kstale.model.reasons import LASTING, Reason
from kstale.model.risks import Risk
from kstale.model.support.clock import format_duration
from kstale.model.support.wording import listing

_MOST_VOLUMES = 5
_NO_FAULT = (
    *(Reason.IN_PROGRESS, Reason.JUST_CHANGED, Reason.CONTROLLER_BUSY, Reason.PAUSED),
    *(Reason.NO_STATUS, Reason.STATUS_UNCLEAR, Reason.UNREADABLE),
)

Key = tuple[str, ...]
"""Identifies a root cause. It is the same in every command, and in every run while it lasts."""

NO_OBJECT = Ref("", "", None, "", None)
"""What a finding blames when the fault is in a program that no object stands for."""


class Removal(Struct, frozen=True):
    """The offer to remove a finalizer by hand. It is no cure, and so is drawn apart from one."""

    advice: str
    """When to do it, and what it leaves behind."""
    command: str


class Remedy(Struct, frozen=True):
    """A next step: a sentence of advice, and the commands that it introduces."""

    advice: str = ""
    commands: tuple[str, ...] = ()
    removal: Removal | None = None
    losses: tuple[Risk, ...] = ()
    """The data that is erased once the deletion finishes."""
    for_others: tuple[str, ...] = ()
    """The commands that were left out, because the user may not run them."""
    missing_right: str = ""
    """Why not, such as "patch deployments in shop"."""

    @property
    def safeguards(self) -> tuple[str, ...]:
        """The commands that keep that data, and so come first."""
        return tuple(dict.fromkeys(command for loss in self.losses for command in loss.fix))

    @property
    def warning(self) -> str:
        if not self.losses:
            return ""
        losses = (f"on {loss.object.label}, {loss.message}" for loss in self.losses)
        erases = "erases" if any(loss.is_certain for loss in self.losses) else "may erase"
        warning = f"Finishing this {erases} data: {listing(losses, _MOST_VOLUMES)}."
        if not self.safeguards:
            return warning
        which = "first command" if len(self.safeguards) == 1 else "patches"
        return f"{warning} To keep it, first set Retain with the {which} below."


NO_REMEDY = Remedy()


class Quote(Struct, frozen=True):
    """A controller's own words about an object."""

    source: str
    """Such as "condition Ready", "event FailedKillPod" or "log"."""
    text: str
    age_seconds: int | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "text", secrecy.without_logins(self.text))

    @property
    def attribution(self) -> str:
        if self.age_seconds is None:
            return self.source
        return f"{self.source}, {format_duration(self.age_seconds)} ago"


class Remark(Quote, frozen=True):
    """Evidence in kstale's own words, which is shown without quotation marks."""


class Change(Struct, frozen=True):
    """An edit that came shortly before a fault. It is a lead, and need not be the cause."""

    object: Ref
    manager: str | None
    time: float
    fields: tuple[str, ...]
    """What a rollout changed. Of any other edit, the fields that its writer owns."""
    message: str
    undo: Remedy = NO_REMEDY


class Objection(Struct, frozen=True):
    """Why a finalizer should stay although it guards nothing that is known."""

    text: str
    needs_force: bool = True
    """Otherwise naming the finalizer overrides it."""


class Finding(Struct, frozen=True, eq=False, dict=True):
    reason: str
    object: Ref
    """What it blames."""
    headline: str
    remedy: Remedy = NO_REMEDY
    causes: tuple["Finding", ...] = ()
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
    problem: Key = ()
    """Equal for roots that are one problem, where they blame different objects."""
    stands_for: tuple["Finding", ...] = ()
    """Other causes that must clear too. They are left out here, and shown where they belong."""
    is_lasting: bool = False
    """It cannot pass by itself. The reasons in `LASTING` never can, and need not set this."""
    may_be_cured: bool = False
    """Its controller can replace whatever is at fault below it."""
    is_down: bool = False
    """What it is about serves nobody: it has no ready Pod, or no backend."""
    is_a_lead: bool = False
    """It shows a sign of a fault, but no proof. `doctor` names it, and counts no problem."""
    since: float | None = None
    worse_since: float | None = None
    """When it last spread, to another of the objects that it stands for or to all of them."""

    @property
    def key(self) -> Key:
        return self.problem or (self.reason, str(self.object))

    @property
    def blamed(self) -> Ref | None:
        """Its object, or None in place of `NO_OBJECT`."""
        return None if self.object == NO_OBJECT else self.object

    @property
    def message(self) -> str:
        return self.headline + "".join(
            f'; {quote.attribution}: "{quote.text}"' for quote in self.quotes
        )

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

    @property
    def fix_for_others(self) -> tuple[str, ...]:
        return self.remedy.for_others

    def quoting(self, quotes: Sequence[Quote]) -> "Finding":
        return replace(self, quotes=tuple(quotes))

    @functools.cached_property
    def may_pass(self) -> bool:
        """Whether it can end without anybody acting."""
        lasts = self.is_lasting or self.reason in LASTING
        return not lasts and (self.may_be_cured or all(cause.may_pass for cause in self.causes))

    @functools.cached_property
    def roots(self) -> dict[Key, "Finding"]:
        if not self.causes:
            return {(*self.key, "DataLoss") if self.remedy.losses else self.key: self}
        return roots_of(self.causes)

    @property
    def root_reasons(self) -> frozenset[str]:
        return frozenset(root.reason for root in self.roots.values())

    @functools.cached_property
    def last_steps(self) -> dict[Key, "Finding"]:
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


def roots_of(causes: tuple[Finding, ...]) -> dict[Key, Finding]:
    """Return the distinct roots under these causes, by the key that identifies their problem."""
    roots: dict[Key, Finding] = {}
    for cause in causes:
        for problem, root in cause.roots.items():
            roots.setdefault(problem, root)
    return roots


def walk(causes: Iterable[Finding]) -> Iterator[Finding]:
    """Yield these causes and all below them, each once, in the order of a drawn tree."""
    pending, seen = list(causes)[::-1], set[Finding]()
    while pending:
        if (cause := pending.pop()) not in seen:
            seen.add(cause)
            yield cause
            pending += reversed(cause.causes)


def deepened(cause: Finding, below: Callable[[Finding], Sequence[Finding]]) -> Finding:
    """Return the same tree, with what `below` returns for each root hung under that root."""
    causes = (
        [deepened(finding, below) for finding in cause.causes] if cause.causes else below(cause)
    )
    return cause if tuple(causes) == cause.causes else replace(cause, causes=tuple(causes))


Path = tuple[Finding, ...]
"""A finding, its cause, the cause of that, and so on."""


def paths_to_faults(causes: Sequence[Finding], above: Path = ()) -> Iterator[Path]:
    """Yield each path from the top of a tree down to a fault.

    A path stops above any cause that only says that work is under way.
    """
    for cause in (cause for cause in causes if cause.reason not in _NO_FAULT):
        path = (*above, cause)
        # What holds a deletion is a fault even if it is a pause, and can be a long chain.
        if cause.reason == Reason.STUCK_DELETING and cause.causes:
            yield from ((*path, root) for root in roots_of(cause.causes).values())
        elif deeper := list(paths_to_faults(cause.causes, path)):
            yield from deeper
        elif cause.reason != Reason.WAITING:
            yield path


def start_of(path: Path) -> float | None:
    """Return when the fault at the end of a path began, going by the nearest finding that says."""
    return next((cause.since for cause in reversed(path) if cause.since), None)


def last_turn_of(path: Path) -> float | None:
    """Return when the fault on a path began, last spread, or reached the object at its top."""
    return max((max(cause.since or 0, cause.worse_since or 0) for cause in path), default=0) or None


def backdated(cause: Finding, began: float) -> Finding:
    """Return the same tree, with no fault in it dated later than this."""
    below = tuple(backdated(finding, began) for finding in cause.causes)
    return replace(cause, causes=below, since=min(cause.since or began, began), worse_since=None)


def group_alike(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Group the findings that say the same of several objects, such as the Pods of one workload."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        key = (finding.reason, finding.object.kind, frozenset(finding.roots))
        groups.setdefault(key, []).append(finding)
    return list(groups.values())
