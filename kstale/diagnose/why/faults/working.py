"""An object whose status says that its controller is at work, and how long that may last.

The limit is the object's own deadline if it has one. Otherwise it is far longer than others of its
type needed, or failing that an hour.
"""

import re
import statistics
from typing import NamedTuple

from kstale.cluster.view import View
from kstale.controllers.progress.readiness import read_status
from kstale.controllers.progress.work import Work
from kstale.diagnose.why.case import Assessment, Case
from kstale.model import statuses
from kstale.model.answers import State
from kstale.model.documents import dig, whole_number
from kstale.model.findings import Quote, Remedy
from kstale.model.limits import LONGEST_START
from kstale.model.reasons import Reason
from kstale.model.resources import Resource, is_custom
from kstale.model.statuses import Readiness, Reading, Tone
from kstale.model.summaries import Summary
from kstale.model.support.clock import format_duration, parse_time

LONGEST_WORK = 3600
_TIMES_ITS_SIBLINGS, _LONGEST_OF_ALL = 10, 12 * 3600
_FEWEST_SIBLINGS = 2
_AN_ERROR = re.compile(r"not found|failed to|unable to|cannot |error:|forbidden|denied", re.I)
# Without a time in the status, only a new object can be taken to have been at work from the start.
_STILL_NEW = 24 * 3600


def at_work(case: Case, reading: Reading, quotes: list[Quote], details: Remedy) -> Assessment:
    """Judge an object that reports work in progress."""
    since = _last_step(case, reading)
    limit = _limit_of(case, age=case.now - since)
    if case.now - since <= limit.seconds:
        took = case.now - since
        if took <= LONGEST_START or not limit.is_a_guess:
            return case.too_early("is being worked on", quotes)
        return case.too_early(_has_said_so_for(took), quotes).as_lead()
    if reading.since is None:
        # A phase has no time, but it cannot have changed after the last write to the status.
        writes = [write.written for write in case.document.writes if write.is_to_status]
        since = max([since, *writes])
        if case.now - since <= limit.seconds or not (writes or case.age < _STILL_NEW):
            predicate = "says that it is being worked on, and nothing shows since when"
            return _in_doubt(case, predicate, quotes, details)
    predicate = _has_said_so_for(case.now - since)
    if limit.usual is not None:
        predicate += f", where others took about {format_duration(max(1, limit.usual))}"
    if limit.is_a_guess and _may_be_queued(case):
        return _in_doubt(case, predicate, quotes, details)
    return case.assessed(
        State.BLOCKED, Reason.STALLED, predicate, details, quotes=quotes, since=since
    )


def _has_said_so_for(seconds: float) -> str:
    return f"has said for {format_duration(seconds)} that it is being worked on"


class _Limit(NamedTuple):
    seconds: float
    usual: float | None = None
    """How long the other objects of its type took, if enough show that."""
    is_a_guess: bool = False


def _limit_of(case: Case, age: float) -> _Limit:
    """Return how long an object may be at work without a step forward."""
    if deadline := whole_number(dig(case.spec, "progressDeadlineSeconds")):
        return _Limit(deadline)
    usual = None
    if age > LONGEST_START:  # No limit is shorter, so the list can be saved until then.
        usual = case.optional.shared(_usual_time, case.object.resource, case.object.namespace)
    # A controller that retries an error often calls that progress, and only its message tells.
    ready = case.condition("Ready")
    if statuses.state_of(ready) != "True" and _AN_ERROR.search(str(ready.get("message") or "")):
        return _Limit(LONGEST_START, usual)
    if usual is None:
        return _Limit(LONGEST_WORK, is_a_guess=True)
    return _Limit(min(max(LONGEST_START, _TIMES_ITS_SIBLINGS * usual), _LONGEST_OF_ALL), usual)


def _may_be_queued(case: Case) -> bool:
    """Tell whether a phase such as Pending may be a place in a long queue.

    It is not if the object says that it is not ready, or is a step in another operator's work.
    """
    is_a_step = any(
        owner.controller and is_custom(owner.api_version) for owner in case.object.owners
    )
    return not is_a_step and statuses.state_of(case.condition("Ready")) == "True"


def _in_doubt(case: Case, predicate: str, quotes: list[Quote], details: Remedy) -> Assessment:
    remedy = Remedy("That may be a slow task, or a stuck one. For more:", details.commands)
    found = case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, remedy, quotes=quotes)
    return found.as_lead()


def last_sign(case: Case, work: Work) -> float:
    """Return when a controller last acted on a spec that it has yet to record.

    A stuck controller can keep writing and sending Events. So once the spec has waited for 12
    hours, this ignores them, and returns the time that the spec changed.
    """
    is_plausible = case.now - work.since < _LONGEST_OF_ALL
    return max([work.since, *(action.time for action in work.actions if is_plausible)])


def _last_step(case: Case, reading: Reading) -> float:
    """Return when the work began, or when another of the object's conditions was last met."""
    met = (
        parse_time(str(condition.get("lastTransitionTime")))
        for condition in statuses.conditions_of(case.status)
        if statuses.state_of(condition) == "True"
        and statuses.tone_of(str(condition.get("type"))) is Tone.GOOD
    )
    return max([parse_time(reading.since) or 0, case.spec_written, *filter(None, met)])


def _usual_time(view: View, resource: Resource, namespace: str | None) -> float | None:
    """Return how long the unedited objects of a type took to become ready, if enough show it."""
    durations = []
    for summary in view.maybe(resource, Summary, namespace):
        reading = read_status(resource, summary.status, summary.metadata.generation)
        created, ready = parse_time(summary.metadata.creation_timestamp), parse_time(reading.since)
        is_unedited = summary.metadata.generation <= 1
        if is_unedited and reading.readiness is Readiness.READY and created and ready:
            durations.append(max(0, ready - created))
    return statistics.median_low(durations) if len(durations) >= _FEWEST_SIBLINGS else None
