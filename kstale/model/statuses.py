"""What the status of an object of any type says. Only common conventions are read."""

import re
from collections.abc import Iterator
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
_FAILED_WHEN_TRUE = re.compile("Stalled|Degraded|ACK.Terminal|(?!No[A-Z]).*(Failed|Failure|Error)")
_BUSY = ("Reconciling", "Progressing", "Issuing")
_HELD_WHEN_TRUE = re.compile("Deleting|.*DeletionIsBlocked")
_FAILING = re.compile("Fail(ed|ure)|Error|Invalid|ProgressDeadlineExceeded")
_WORKING = re.compile(
    "Progress|Reconciling|Pending|(Creat|Updat|Provision|Initiali[sz]|Install|Upgrad|Start)ing"
)
_GOOD_PHASES = re.compile(
    "active|available|bound|completed?|healthy|ready|running|succeeded|green|ok|true", re.IGNORECASE
)
_FAILED_PHASES = re.compile(".*(failed|error)|degraded|lost|red", re.IGNORECASE)
_PHASE_FIELDS = ("phase", "state", "health", "health.status", "status")
_BAD_WHEN_TRUE = re.compile("NotReady|(Disk|Memory|PID)Pressure|NetworkUnavailable")
ERROR_FIELDS = ("error.message", "error", "failureMessage")
# Its observedGeneration is the one that the running guest started from.
_MISLEADING = {"virtualmachines.kubevirt.io"}

Condition = dict[str, Any]


class Readiness(Enum):
    """Where a status gives several, the first counts."""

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
    """The worst that it says. A failure that was recorded for another spec is left out."""
    conditions = conditions_of(status)
    readings = [
        *_read_conditions(conditions, generation),
        *_read_phases(status),
        *_read_other_fields(status),
    ]
    return min(readings, key=lambda each: each.readiness.value, default=Reading(Readiness.SILENT))


def _read_conditions(conditions: list[Condition], generation: int) -> Iterator[Reading]:
    known = [c for c in conditions if str(c.get("type")) in GOOD_WHEN_TRUE]
    all_met = all(_state(each) == "True" for each in known)
    for each in conditions:
        kind, state = str(each.get("type")), _state(each)
        if _is_failure(each) and whole_number(each.get("observedGeneration")) in (0, generation):
            yield reading_of(Readiness.FAILED, each)
        elif kind in GOOD_WHEN_TRUE and state == "True":
            yield Reading(Readiness.READY)
        elif kind in GOOD_WHEN_TRUE:
            working = state != "False" or _WORKING.search(str(each.get("reason")))
            yield reading_of(Readiness.BUSY if working else Readiness.UNREADY, each)
        elif _BAD_WHEN_TRUE.fullmatch(kind) and state == "True":
            yield reading_of(Readiness.UNREADY, each)
        # Progressing stays true after a finished rollout, so it counts only beside something unmet.
        elif state == "True" and (kind == "Reconciling" or (kind in _BUSY and not all_met)):
            yield reading_of(Readiness.BUSY, each)
    strange = [each for each in conditions if not _is_understood(each)]
    if strange and not known:
        newest = max(strange, key=lambda each: str(each.get("lastTransitionTime", "")))
        yield reading_of(Readiness.UNCLEAR, newest)


def _read_phases(status: Any) -> Iterator[Reading]:
    said = dig(status, "message") or dig(status, "reason")
    for path in _PHASE_FIELDS:
        if isinstance(phase := dig(status, path), str) and phase:
            readiness = Readiness.UNCLEAR
            if _FAILED_PHASES.fullmatch(phase):
                readiness = Readiness.FAILED
            elif _GOOD_PHASES.fullmatch(phase):
                readiness = Readiness.READY
            elif _WORKING.search(phase):
                readiness = Readiness.BUSY
            text = f"{phase}: {said}" if isinstance(said, str) else phase
            yield Reading(readiness, f"status.{path}", text)


def _read_other_fields(status: Any) -> Iterator[Reading]:
    for path in ERROR_FIELDS:
        if isinstance(text := dig(status, path), str) and text:
            yield Reading(Readiness.FAILED, f"status.{path}", text)
    if isinstance(ready := dig(status, "ready"), bool):
        yield Reading(
            Readiness.READY if ready else Readiness.UNREADY, "status.ready", str(ready).lower()
        )
    wanted = whole_number(dig(status, "replicas"))
    if (replicas := whole_number(dig(status, "readyReplicas"), default=wanted)) < wanted:
        yield Reading(Readiness.UNREADY, "status.readyReplicas", f"{replicas} of {wanted}")


def reading_of(readiness: Readiness, condition: Condition) -> Reading:
    if not condition:
        return Reading(readiness)
    state = f"={condition['status']}" if "status" in condition else ""
    text = str(condition.get("message") or condition.get("reason") or "no reason given")
    since = condition.get("lastTransitionTime")
    return Reading(
        readiness, f"condition {condition.get('type')}{state}", text, str(since) if since else None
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
    reason = str(condition.get("reason"))
    return "Cancel" not in reason and (kind in _FAILED_WHEN_FALSE or bool(_FAILING.search(reason)))


def _is_understood(condition: Condition) -> bool:
    kind = str(condition.get("type"))
    known = kind in (*_BUSY, "Paused", "DisruptionAllowed") or kind in GOOD_WHEN_TRUE
    return known or bool(_FAILED_WHEN_TRUE.fullmatch(kind) or _BAD_WHEN_TRUE.fullmatch(kind))


def finished_at(status: Any) -> float | None:
    """When a Job, a workflow or the like ended, well or badly. None for what is still going."""
    times = [dig(status, path) for path in ("completionTime", "completionTimestamp", "finishedAt")]
    failed = condition_named(status, "Failed")
    if failed.get("status") == "True" and dig(status, "startTime"):
        times.append(failed.get("lastTransitionTime"))
    return next((parse_time(each) for each in times if isinstance(each, str)), None)
