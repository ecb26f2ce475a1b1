"""Finding the name that a mistyped one was meant to be, among thousands."""

import bisect
import difflib
from collections.abc import Iterable

_FEW = 32
_NEIGHBOURS = 3


class Names:
    """A set of names, indexed so that a search compares only a few of them.

    A typo leaves the start of a name intact, or else its end. So the name that was meant sorts
    beside the mistyped one, when all are read forwards or when all are read backwards.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._forwards = sorted(set(names))
        self._backwards = sorted(name[::-1] for name in self._forwards)

    def like(self, name: str) -> list[str]:
        """Return the names that are worth comparing with this one, or all if they are few."""
        if len(self._forwards) <= _FEW:
            return self._forwards
        same_end = (other[::-1] for other in _beside(self._backwards, name[::-1]))
        return sorted({*_beside(self._forwards, name), *same_end})

    def nearest(self, name: str) -> str | None:
        """Return the closest match for a mistyped name, if any is close."""
        return next(iter(difflib.get_close_matches(name, self.like(name), n=1)), None)


def _beside(ordered: list[str], name: str) -> list[str]:
    position = bisect.bisect_left(ordered, name)
    return ordered[max(0, position - _NEIGHBOURS) : position + _NEIGHBOURS]
