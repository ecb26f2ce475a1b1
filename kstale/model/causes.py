"""Chains of causes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kstale.model.objects import Object, Ref
from kstale.support.durations import format_duration
from kstale.support.fields import INTERNAL


@dataclass(frozen=True)
class Quote:
    """A controller's own words about an object."""

    source: str
    """Such as "condition Ready", "event FailedKillPod" or "log"."""
    text: str
    age_seconds: int | None = None

    @property
    def attribution(self) -> str:
        if self.age_seconds is None:
            return self.source
        return f"{self.source}, {format_duration(self.age_seconds)} ago"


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
    quotes: tuple[Quote, ...] = ()
    """Newest first. The message ends with them too."""
    brief: str = field(default="", metadata=INTERNAL)
    """The message without the quotes."""
    objection: str = field(default="", metadata=INTERNAL)
    """Why the key must stay although it guards nothing that is known: its controller can finish."""
    removable: bool = field(default=False, metadata=INTERNAL)
    """Its fix offers to remove the key."""
    erases_data: bool = field(default=False, metadata=INTERNAL)
    warning: str = field(default="", metadata=INTERNAL)
    """The opening of the advice, which tells of that loss."""
    alike: int = field(default=0, metadata=INTERNAL)
    """How many other objects it stands for."""
    found: Object | None = field(default=None, metadata=INTERNAL)
    guards: bool = field(default=False, metadata=INTERNAL)
    """The key is a protection, and is still doing its job."""
    inferred: bool = field(default=False, metadata=INTERNAL)
    """It was seen on objects like this one, and not tried on this one."""
    problem: tuple[str, ...] = field(default=(), metadata=INTERNAL)
    """Equal for roots that are one problem, where they blame different objects."""
    stands_for: tuple["Cause", ...] = field(default=(), metadata=INTERNAL)
    """Other causes that must clear too. They are left out here, and shown where they belong."""

    @property
    def headline(self) -> str:
        return self.brief or self.message

    def quoting(self, quotes: Sequence[Quote]) -> "Cause":
        said = "".join(f'; {quote.attribution}: "{quote.text}"' for quote in quotes)
        return replace(self, message=self.message + said, brief=self.message, quotes=tuple(quotes))

    @functools.cached_property
    def roots(self) -> dict[tuple[str, ...], "Cause"]:
        if not self.causes:
            problem = self.problem or (self.reason, str(self.object))
            return {(*problem, "DataLoss") if self.erases_data else problem: self}
        return roots_of(self.causes)

    @property
    def root_reasons(self) -> frozenset[str]:
        return frozenset(root.reason for root in self.roots.values())

    @functools.cached_property
    def last_steps(self) -> dict[tuple[str, ...], "Cause"]:
        """Each root, under the one cause that names what it holds."""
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
    roots: dict[tuple[str, ...], Cause] = {}
    for cause in causes:
        for problem, root in cause.roots.items():
            roots.setdefault(problem, root)
    return roots
