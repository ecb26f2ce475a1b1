"""What the objects of a custom type show of their operator's past answers, and of its pace."""

import math
import statistics
from typing import Any, NamedTuple

from msgspec import Struct

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.controllers.progress import specs
from kstale.controllers.progress.work import Verb
from kstale.model import statuses
from kstale.model.limits import AT_ONCE, ROUNDING
from kstale.model.objects import Identity
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.model.support.clock import parse_time

# A write that came later than this after a change was not the first answer to it.
_SLOWEST_ANSWER = 120
_ENOUGH = 3


class Answered(NamedTuple):
    """An object that a controller has ever answered."""

    identity: Identity
    last_answer: float
    """When a controller last wrote to it, or 0 if nothing shows."""


class History(Struct):
    answered: list[Answered] = []
    newest_change: float = 0
    """The time of the newest creation or edit that has been answered."""
    oldest_untouched: float = math.inf
    """When the oldest object was made that has neither an answer nor a finalizer."""
    unverifiable: set[str] = set()
    """The UIDs of those edited since their last answer, whose status records no generation."""
    delays: dict[Verb, list[float]] = {}
    """How long the operator is seen to have taken, over each new object and over each edit."""

    @property
    def last_answer(self) -> float:
        return max((answered.last_answer for answered in self.answered), default=0)

    def allowance(self, verb: Verb) -> float:
        """Return how long work may wait at the operator's own pace. 0 if that is at once."""
        own = self.delays.get(verb, [])
        if len(own) >= _ENOUGH:
            return 0 if statistics.median_high(own) <= AT_ONCE else 2 * max(own)
        # One or two late answers among prompt ones are more likely from a stall than a habit.
        every = [delay for delays in self.delays.values() for delay in delays]
        usual = min(statistics.median_low(every), max(own or every)) if every else 0
        return 0 if usual <= AT_ONCE else 2 * usual

    def has_answered_since(self, moment: float) -> bool:
        """Tell whether the operator has answered a change that was made after this time."""
        return self.newest_change >= moment + ROUNDING


def history_of(view: View, resource: Resource) -> History:
    """Read the history from all the objects of a type that the user may read."""
    return view.shared(_read, resource)


def _read(view: View, resource: Resource) -> History:
    history = History()
    for summary in listing.read_widely(view.with_own_gaps(), resource, Summary)[0]:
        if specs.is_answered(summary):
            _add_answer(history, resource, summary, summary.status)
        elif not summary.metadata.finalizers:
            history.oldest_untouched = min(summary.created, history.oldest_untouched)
    return history


def _add_answer(history: History, resource: Resource, summary: Summary, status: Any) -> None:
    texts = (condition.get("lastTransitionTime") for condition in statuses.conditions_of(status))
    writes, turns = summary.answers, [time for text in texts if (time := parse_time(str(text)))]
    # A condition is dated by its operator's clock, so it counts only where no write has a time.
    history.answered.append(Answered(summary.metadata, max(writes or turns, default=0)))
    created = summary.created
    changed = max(created, summary.edited)
    delays = [time - changed for time in (*writes, *turns) if time >= changed]
    observed = statuses.observed_generation(resource, status)
    if observed is None and changed > created and not delays:
        if not summary.is_handled_by_kopf:
            history.unverifiable.add(summary.metadata.uid)
    elif observed is None or observed >= summary.metadata.generation:
        history.newest_change = max(changed, history.newest_change)
        if delays and min(delays) <= _SLOWEST_ANSWER:
            verb = Verb.CHANGED if changed > created else Verb.CREATED
            history.delays.setdefault(verb, []).append(min(delays))
