"""What the objects of a custom type show of their operator's past answers, and of its pace."""

import math
from dataclasses import dataclass, field
from typing import Any

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.controllers.progress import specs
from kstale.controllers.progress.work import Verb
from kstale.model import statuses
from kstale.model.limits import ROUNDING
from kstale.model.objects import Identity
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.model.support.clock import parse_time

# An answer that takes no longer than this came at once, as timestamps are rounded.
_AT_ONCE = 3
# A write that came later than this after a change was not the first answer to it.
_SLOWEST_ANSWER = 120


@dataclass
class History:
    answered: list[Identity] = field(default_factory=list)
    """The objects that a controller has ever answered."""
    last_answer: float | None = None
    newest_change: float = 0
    """The time of the newest creation or edit that has been answered."""
    oldest_untouched: float = math.inf
    """When the oldest object was made that has neither an answer nor a finalizer."""
    unverifiable: Summary | None = None
    """An object that was edited after its last answer, and that records no generation."""
    fastest: dict[Verb, float] = field(default_factory=dict)
    """The shortest time that the operator is seen to take, over a new object and over an edit."""

    def allowance(self, verb: Verb) -> float:
        """Return how long work may wait at the operator's own pace. 0 if that is at once."""
        fastest = self.fastest.get(verb, 0)
        return 0 if fastest <= _AT_ONCE else 2 * fastest

    def has_answered_since(self, moment: float) -> bool:
        """Tell whether the operator has answered a change that was made after this time."""
        return self.newest_change >= moment + ROUNDING


def history_of(view: View, resource: Resource) -> History:
    """Read the history from all the objects of a type that the user may read."""
    return view.shared(_read, resource)


def last_answer_to(summary: Summary) -> float | None:
    """Return when a controller last wrote to an object.

    A condition is dated by its operator's clock, so it counts only where no write has a time.
    """
    return max(summary.answers or _condition_times(summary.status), default=None)


def _condition_times(status: Any) -> list[float]:
    texts = (condition.get("lastTransitionTime") for condition in statuses.conditions_of(status))
    return [time for text in texts if (time := parse_time(str(text)))]


def _read(view: View, resource: Resource) -> History:
    history = History()
    for summary in listing.read_widely(view.with_own_gaps(), resource, Summary)[0]:
        if specs.is_answered(summary):
            history.answered.append(summary.metadata)
            _add_answer(history, resource, summary)
        elif not summary.metadata.finalizers:
            history.oldest_untouched = min(summary.created, history.oldest_untouched)
    return history


def _add_answer(history: History, resource: Resource, summary: Summary) -> None:
    status, edited = summary.status, summary.edited
    if last := last_answer_to(summary):
        history.last_answer = max(last, history.last_answer or 0)
    times = [*summary.answers, *_condition_times(status)]
    changed = max(summary.created, edited)
    delays = [time - changed for time in times if time >= changed]
    observed = statuses.observed_generation(resource, status)
    if observed is None and changed > summary.created and not delays:
        if not summary.is_handled_by_kopf:
            history.unverifiable = summary
    elif observed is None or observed >= summary.metadata.generation:
        history.newest_change = max(changed, history.newest_change)
        if delays and min(delays) <= _SLOWEST_ANSWER:
            verb = Verb.CHANGED if changed > summary.created else Verb.CREATED
            history.fastest[verb] = min(*delays, history.fastest.get(verb, math.inf))
