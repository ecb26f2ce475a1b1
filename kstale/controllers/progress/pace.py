"""How long an operator usually takes to answer a new object or an edit.

The cluster keeps only each manager's last write, which may be about something that happened long
after the answer. A child's creation is never overwritten, so that is the best evidence.
"""

import statistics
from collections.abc import Iterable

from kstale.controllers.progress.families import Family
from kstale.controllers.progress.work import Allowance, Verb
from kstale.model import statuses
from kstale.model.limits import AT_ONCE

# A write that came later than this after a change was not the first answer to it.
_SLOWEST_ANSWER = 120
_ENOUGH = 3


class Pace:
    """What the families of one type show of the time that their operator takes."""

    def __init__(self, families: Iterable[Family]) -> None:
        self._delays: dict[Verb, list[float]] = {Verb.CREATED: [], Verb.CHANGED: []}
        self._times_to_start: list[float] = []
        """How long the first answer took, for objects with a child, whose creation dates it."""
        for family in families:
            self._learn(family)

    def allowance(self, verb: Verb) -> Allowance:
        """Return how long work may wait at the operator's own pace."""
        own = self._delays.get(verb, [])
        if len(own) >= _ENOUGH:
            usual = max(own) if statistics.median_high(own) > AT_ONCE else 0
        else:
            # One or two late answers among prompt ones are more likely from a stall than a habit.
            every = [delay for delays in self._delays.values() for delay in delays]
            usual = min(statistics.median_low(every), max(own or every)) if every else 0
        # An edit to an object that is already queued gets an early answer, which understates the
        # delay. So allow at least as long as new objects usually took.
        if len(self._times_to_start) >= _ENOUGH:
            usual = max(usual, statistics.median_low(self._times_to_start))
        return Allowance(2 * usual if usual > AT_ONCE else 0)

    def _learn(self, family: Family) -> None:
        parent, children = family.parent, family.children
        made = [child.created for child in children]
        signs = [*parent.answers, *parent.transitions, *made]
        is_edited = parent.edited > parent.created
        # After an edit, only a child that is older than the edit shows the first answer.
        if not is_edited or any(time < parent.edited for time in made):
            first = _first_after(parent.created, signs)
            self._delays[Verb.CREATED] += first
            self._times_to_start += first if children else []
        observed = statuses.observed_generation(family.resource, family.status)
        if is_edited and (observed is None or observed >= parent.metadata.generation):
            signs += (child.edited for child in children)
            self._delays[Verb.CHANGED] += _first_after(parent.edited, signs)


def _first_after(change: float, signs: Iterable[float]) -> list[float]:
    """Return the delay of the first sign that can be an answer to a change, if there is one."""
    delays = (time - change for time in signs if 0 <= time - change <= _SLOWEST_ANSWER)
    return sorted(delays)[:1]
