"""What the objects of a custom type show of their operator's past answers."""

import math
from typing import NamedTuple

from msgspec import Struct

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.controllers.progress import specs
from kstale.model import statuses
from kstale.model.limits import ROUNDING
from kstale.model.objects import Identity
from kstale.model.resources import Resource
from kstale.model.summaries import Summary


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

    @property
    def last_answer(self) -> float:
        return max((answered.last_answer for answered in self.answered), default=0)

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
            _add_answer(history, resource, summary)
        elif not summary.metadata.finalizers:
            history.oldest_untouched = min(summary.created, history.oldest_untouched)
    return history


def _add_answer(history: History, resource: Resource, summary: Summary) -> None:
    # A condition is dated by its operator's clock, so it counts only where no write has a time.
    last_answer = max(summary.answers or summary.transitions, default=0)
    history.answered.append(Answered(summary.metadata, last_answer))
    created = summary.created
    changed = max(created, summary.edited)
    observed = statuses.observed_generation(resource, summary.status)
    if observed is None and changed > max(created, last_answer, *summary.transitions):
        if not summary.is_handled_by_kopf:
            history.unverifiable.add(summary.metadata.uid)
    elif observed is None or observed >= summary.metadata.generation:
        history.newest_change = max(changed, history.newest_change)
