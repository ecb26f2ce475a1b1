"""Chains of causes, and the report that holds them."""

import functools
from dataclasses import dataclass, field
from enum import StrEnum

from kstale.kube.errors import Gap
from kstale.kube.objects import Object, Ref
from kstale.support.errors import Health
from kstale.support.fields import INTERNAL


class Liveness(StrEnum):
    RUNNING = "ControllerRunning"
    DOWN = "ControllerDown"
    NOT_VISIBLE = "ControllerNotVisible"
    UNKNOWN = "ControllerUnknown"


@dataclass(frozen=True, eq=False)
class Cause:
    reason: str
    object: Ref
    """What it blames."""
    message: str
    advice: str = ""
    fix: tuple[str, ...] = ()
    causes: tuple["Cause", ...] = ()
    finalizer: str | None = None
    """The key that this explains, on the object one level up."""
    found: Object | None = field(default=None, metadata=INTERNAL)
    guards: bool = field(default=False, metadata=INTERNAL)
    """The key is a protection, and is still doing its job."""
    problem: tuple[str, ...] = field(default=(), metadata=INTERNAL)
    """Equal for roots that are one problem, where they blame different objects."""

    @functools.cached_property
    def roots(self) -> dict[tuple[str, ...], "Cause"]:
        if not self.causes:
            return {self.problem or (self.reason, str(self.object)): self}
        return roots_of(self.causes)

    @functools.cached_property
    def size(self) -> int:
        return 1 + sum(cause.size for cause in self.causes)


def roots_of(causes: tuple[Cause, ...]) -> dict[tuple[str, ...], Cause]:
    roots: dict[tuple[str, ...], Cause] = {}
    for cause in causes:
        for problem, root in cause.roots.items():
            roots.setdefault(problem, root)
    return roots


@dataclass
class Stuck:
    object: Object
    deleting_seconds: int | None
    """None if it is not deleting, and negative for a Pod within its grace period."""
    finalizers: tuple[str, ...]
    causes: tuple[Cause, ...]
    result: str | None = None
    detail: str | None = None
    backup: str | None = None


@dataclass
class FinalizersReport:
    namespace: str | None
    older_than_seconds: float
    items: list[Stuck] = field(default_factory=list)
    younger: int = 0
    gaps: list[Gap] = field(default_factory=list)
    named: bool = field(default=False, metadata=INTERNAL)

    @property
    def stuck(self) -> list[Stuck]:
        return [item for item in self.items if item.causes and item.result != "gone"]

    @property
    def health(self) -> Health:
        return Health.of(problem=bool(self.stuck), unknown=bool(self.gaps) and not self.named)


def group_problems(items: list[Stuck]) -> list[list[Stuck]]:
    """The objects that are in no other's chain, grouped by their root causes."""
    inner, seen = set(), set[Cause]()
    pending = [cause for item in items for cause in item.causes]
    while pending:
        cause = pending.pop()
        if cause.causes and cause not in seen:
            seen.add(cause)
            inner.add(cause.object.uid)
            pending += cause.causes
    groups: dict[frozenset[tuple[str, ...]], list[Stuck]] = {}
    for item in items:
        if item.object.uid not in inner:
            groups.setdefault(frozenset(roots_of(item.causes)), []).append(item)
    # Objects that hold one another are all inner, and must still be shown.
    shown = set().union(*groups)
    for item in items:
        if not shown.issuperset(roots := frozenset(roots_of(item.causes))):
            groups[roots], shown = [item], shown | roots
    return sorted(
        groups.values(), key=lambda members: -sum(c.size for m in members for c in m.causes)
    )
