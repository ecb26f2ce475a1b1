"""What a delete is aimed at."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kstale.model.objects import Labelled, Object
from kstale.model.reports.delete import Uninstall
from kstale.model.selectors import Selector

Criterion = Callable[[Labelled], str | None]
"""Says how an object has stopped being one of the targets, or None while it still is one."""


@dataclass(frozen=True)
class Targets:
    objects: Sequence[Object]
    name: str | None = None
    """What to call them, if they were not named one by one and so have no order of their own."""
    criterion: Criterion | None = None
    """For targets that were chosen by their labels or annotations, which can change."""
    uninstall: Uninstall | None = None


def matching(selector: Selector, as_typed: str) -> Criterion:
    def why_unmatched(found: Labelled) -> str | None:
        matches = selector.matches(found.metadata.labels or {})
        return None if matches else f"no longer matches {as_typed}"

    return why_unmatched
