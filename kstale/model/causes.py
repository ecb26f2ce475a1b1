"""Chains of causes."""

import functools
from dataclasses import dataclass, field

from kstale.model.objects import Object, Ref
from kstale.support.fields import INTERNAL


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
    inferred: bool = field(default=False, metadata=INTERNAL)
    """It was seen on objects like this one, and not tried on this one."""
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
