"""The parts that most statuses share: conditions, the observed generation, and times."""

import re
from enum import Enum, auto
from typing import Any, NamedTuple

from kstale.model.documents import dig, mappings_in, whole_number
from kstale.model.resources import Resource
from kstale.model.status_words import Tone, tone_of
from kstale.model.support.durations import parse_time

GOOD_WHEN_TRUE = {
    "Ready",
    "Synced",
    "Available",
    "Accepted",
    "Programmed",
    "ResolvedRefs",
    "Reconciled",
    "Established",
    "Healthy",
    "Succeeded",
    "ScalingActive",
}
_FAILED_WHEN_FALSE = {"Synced", "Accepted", "Succeeded"}
_HELD_WHEN_TRUE = re.compile("Deleting|.*DeletionIsBlocked")
ERROR_FIELDS = ("error.message", "error", "failureMessage")
START_FIELDS = ("startTime", "startTimestamp", "startedAt")
END_FIELDS = ("completionTime", "completionTimestamp", "finishedAt", "completedAt", "endTime")
# KubeVirt's observedGeneration is the one that the running guest started from.
_MISLEADING = {"virtualmachines.kubevirt.io"}

Condition = dict[str, Any]


class Readiness(Enum):
    """What a status says. If it says several things, the first in this order counts."""

    FAILED = auto()
    BUSY = auto()
    UNREADY = auto()
    READY = auto()
    UNCLEAR = auto()
    """It has conditions or a phase, but none whose meaning is known."""
    SILENT = auto()


class Reading(NamedTuple):
    readiness: Readiness
    source: str = ""
    """Such as "condition Ready=False" or "status.phase"."""
    text: str = ""
    since: str | None = None
    generation: int = 0
    """The condition's observedGeneration, or 0."""


def conditions_of(status: Any) -> list[Condition]:
    """Return a status's conditions, including those per parent on a Gateway API route."""
    holders = [status, *mappings_in(dig(status, "parents"))]
    return [each for holder in holders for each in mappings_in(dig(holder, "conditions"))]


def condition_named(status: Any, kind: str) -> Condition:
    return next((each for each in conditions_of(status) if each.get("type") == kind), {})


def observed_generation(resource: Resource, status: Any) -> int | None:
    """Return the newest generation that the controller has seen, or None if that is unreliable.

    Some operators record it only on success, and others only in conditions, so the highest counts.
    A string, 0 and -1 are ignored, as each means something else in some product.
    """
    if not resource.status_is_apart or resource.name in _MISLEADING:
        return None
    holders = [status, *conditions_of(status)]
    highest = max(whole_number(dig(holder, "observedGeneration")) for holder in holders)
    return highest if highest > 0 else None


def is_trouble(condition: Condition) -> bool:
    kind = str(condition.get("type"))
    if kind in GOOD_WHEN_TRUE:
        return state_of(condition) == "False"
    held = state_of(condition) == "True" and bool(_HELD_WHEN_TRUE.fullmatch(kind))
    return held or is_failure(condition)


def reading_of(readiness: Readiness, condition: Condition) -> Reading:
    if not condition:
        return Reading(readiness)
    state = f"={condition['status']}" if "status" in condition else ""
    fallback = state_of(condition) if readiness is Readiness.READY else "no reason given"
    text = str(condition.get("message") or condition.get("reason") or fallback)
    since = condition.get("lastTransitionTime")
    source, generation = (
        f"condition {condition.get('type')}{state}",
        condition.get("observedGeneration"),
    )
    return Reading(readiness, source, text, str(since) if since else None, whole_number(generation))


def state_of(condition: Condition) -> str:
    # Argo CD's conditions have no status, and some products write a boolean.
    return str(condition.get("status", "True")).capitalize()


def is_failure(condition: Condition) -> bool:
    kind, reason = str(condition.get("type")), str(condition.get("reason"))
    if tone_of(kind) is Tone.BAD:
        return state_of(condition) == "True"
    if state_of(condition) != "False" or tone_of(kind) is Tone.UNMET or "Cancel" in reason:
        return False
    if condition.get("severity") == "Info" and kind not in GOOD_WHEN_TRUE:
        return False
    return kind in _FAILED_WHEN_FALSE or tone_of(reason) is Tone.BAD


def started_at(status: Any) -> float | None:
    """Return when a Job, a workflow or the like began."""
    times = (dig(status, path) for path in START_FIELDS)
    return next((parse_time(each) for each in times if isinstance(each, str)), None)


def finished_at(status: Any) -> float | None:
    """Return when a Job, a workflow or the like succeeded or failed. None if it still runs."""
    times = [dig(status, path) for path in END_FIELDS]
    failed = condition_named(status, "Failed")
    if failed.get("status") == "True" and dig(status, "startTime"):
        times.append(failed.get("lastTransitionTime"))
    return next((parse_time(each) for each in times if isinstance(each, str)), None)
