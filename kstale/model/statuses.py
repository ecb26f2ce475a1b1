"""What the status of an object of any type says. Only common conventions are read."""

import re
from enum import Enum, auto
from typing import Any, NamedTuple

from kstale.model.documents import dig, mappings_in, whole_number
from kstale.model.resources import Resource
from kstale.support.durations import parse_time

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
_FAILED_WHEN_TRUE = re.compile("Stalled|Degraded|ReplicaFailure|Failed|.*Error|ACK.Terminal")
_HELD_WHEN_TRUE = re.compile("Deleting|.*DeletionIsBlocked")
_FAILING = re.compile("Fail(ed|ure)|Error|Invalid|ProgressDeadlineExceeded")
_WORKING = re.compile(
    "Progress|Reconciling|Pending|(Creat|Updat|Provision|Initiali[sz]|Install|Upgrad|Start)ing"
)
_GOOD_PHASES = re.compile("Active|Available|Bound|Completed?|Healthy|Ready|Running|Succeeded")
_FAILED_PHASES = re.compile("Failed|Error|Degraded|Lost")
ERROR_FIELDS = ("error.message", "failureMessage")
# Its observedGeneration is the one that the running guest started from.
_MISLEADING = {"virtualmachines.kubevirt.io"}

Condition = dict[str, Any]


class Signal(Enum):
    FAILED = auto()
    UNREADY = auto()
    BUSY = auto()
    READY = auto()
    UNCLEAR = auto()
    """It has conditions or a phase, but none whose meaning is known."""
    SILENT = auto()


class Reading(NamedTuple):
    signal: Signal
    source: str = ""
    """Such as "condition Ready=False" or "status.phase"."""
    text: str = ""
    since: str | None = None


def conditions_of(status: Any) -> list[Condition]:
    """A route of the Gateway API has a set of them for each parent."""
    holders = [status, *mappings_in(dig(status, "parents"))]
    return [each for holder in holders for each in mappings_in(dig(holder, "conditions"))]


def condition_named(status: Any, kind: str) -> Condition:
    return next((each for each in conditions_of(status) if each.get("type") == kind), {})


def observed_generation(resource: Resource, status: Any) -> int | None:
    """The newest spec that its controller has seen, or None where that cannot be relied on.

    Some operators record it only on success, and others only in conditions, so the highest counts.
    A string, 0 and -1 each stand for something else in some product.
    """
    if not resource.status_is_apart or resource.name in _MISLEADING:
        return None
    holders = [status, *conditions_of(status)]
    highest = max(whole_number(dig(holder, "observedGeneration")) for holder in holders)
    return highest if highest > 0 else None


def is_trouble(condition: Condition) -> bool:
    kind = str(condition.get("type"))
    if kind in GOOD_WHEN_TRUE:
        return _state(condition) == "False"
    held = _state(condition) == "True" and bool(_HELD_WHEN_TRUE.fullmatch(kind))
    return held or _is_failure(condition)


def read_status(status: Any, generation: int) -> Reading:
    """The worst that it says. A failure that was recorded for an older spec is left out."""
    conditions = conditions_of(status)
    current = [
        c for c in conditions if whole_number(c.get("observedGeneration")) in (0, generation)
    ]
    phase = dig(status, "phase")
    phase = phase if isinstance(phase, str) else ""
    said = dig(status, "message") or dig(status, "reason")
    of_phase = f"{phase}: {said}" if isinstance(said, str) else phase

    if failure := next(filter(_is_failure, current), None):
        return reading_of(Signal.FAILED, failure)
    for path in ERROR_FIELDS:
        if isinstance(text := dig(status, path), str) and text:
            return Reading(Signal.FAILED, f"status.{path}", text)
    if _FAILED_PHASES.fullmatch(phase):
        return Reading(Signal.FAILED, "status.phase", of_phase)

    known = [c for c in conditions if str(c.get("type")) in GOOD_WHEN_TRUE]
    unmet = [c for c in known if _state(c) != "True"]
    # Progressing stays true after a finished rollout, so it counts only beside something unmet.
    busy_types = ("Reconciling", "Progressing") if unmet else ("Reconciling",)
    busy = [c for c in conditions if c.get("type") in busy_types and _state(c) == "True"]
    busy += [c for c in unmet if _state(c) != "False" or _WORKING.search(str(c.get("reason")))]
    if busy:
        return reading_of(Signal.BUSY, busy[0])
    if unmet:
        return reading_of(Signal.UNREADY, unmet[0])
    if _WORKING.search(phase):
        return Reading(Signal.BUSY, "status.phase", of_phase)
    if known or _GOOD_PHASES.fullmatch(phase):
        return Reading(Signal.READY)
    # That a known kind of trouble is absent is understood too.
    if strange := [c for c in conditions if not _is_understood(c)]:
        newest = max(strange, key=lambda each: str(each.get("lastTransitionTime", "")))
        return reading_of(Signal.UNCLEAR, newest)
    return Reading(Signal.UNCLEAR, "status.phase", of_phase) if phase else Reading(Signal.SILENT)


def reading_of(signal: Signal, condition: Condition) -> Reading:
    state = f"={condition['status']}" if "status" in condition else ""
    text = str(condition.get("message") or condition.get("reason") or "")
    since = condition.get("lastTransitionTime")
    return Reading(
        signal, f"condition {condition.get('type')}{state}", text, str(since) if since else None
    )


def _state(condition: Condition) -> str:
    # Argo CD's conditions have no status.
    return str(condition.get("status", "True"))


def _is_failure(condition: Condition) -> bool:
    kind, state = str(condition.get("type")), _state(condition)
    if _FAILED_WHEN_TRUE.fullmatch(kind):
        return state == "True"
    if state != "False" or not (kind in GOOD_WHEN_TRUE or kind == "Progressing"):
        return False
    return kind in _FAILED_WHEN_FALSE or bool(_FAILING.search(str(condition.get("reason"))))


def _is_understood(condition: Condition) -> bool:
    kind = str(condition.get("type"))
    idle = kind in ("Reconciling", "Progressing", "Paused", "DisruptionAllowed")
    return idle or (bool(_FAILED_WHEN_TRUE.fullmatch(kind)) and _state(condition) == "False")


def finished_at(status: Any) -> float | None:
    """When a Job, a workflow or the like ended, well or badly. None for what is still going."""
    times = [dig(status, path) for path in ("completionTime", "completionTimestamp", "finishedAt")]
    failed = condition_named(status, "Failed")
    if failed.get("status") == "True" and dig(status, "startTime"):
        times.append(failed.get("lastTransitionTime"))
    return next((parse_time(each) for each in times if isinstance(each, str)), None)
