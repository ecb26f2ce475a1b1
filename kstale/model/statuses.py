"""The parts that most statuses share: conditions, the observed generation, and common words."""

import functools
import re
from enum import Enum, auto
from typing import Any, NamedTuple

from kstale.model.documents import dig, mappings_in, whole_number
from kstale.model.resources import Resource
from kstale.model.support.clock import parse_time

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
ERROR_FIELDS = ("error.message", "error", "failureMessage")
START_FIELDS = ("startTime", "startTimestamp", "startedAt")
END_FIELDS = ("completionTime", "completionTimestamp", "finishedAt", "completedAt", "endTime")
# KubeVirt's observedGeneration is the one that the running guest started from.
_MISLEADING = {"virtualmachines.kubevirt.io"}
Condition = dict[str, Any]


_NEGATIONS = ("not", "no", "non", "never", "cannot", "without")
_PHRASES = re.compile(r"\b(up to date|out of sync|in sync|timed out|back off)\b")
_HARMLESS_DOWN = re.compile(r"\b(scal(?:e|ed|ing)|shut(?:ting)?|tear(?:ing)?|cool|step) down\b")
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_TEXT = 200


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
    if not isinstance(status, dict):
        return []
    conditions = mappings_in(status.get("conditions"))
    for parent in mappings_in(status.get("parents")):
        conditions += mappings_in(parent.get("conditions"))
    return conditions


def condition_named(status: Any, kind: str) -> Condition:
    return next(
        (condition for condition in conditions_of(status) if condition.get("type") == kind), {}
    )


def observed_generation(resource: Resource, status: Any) -> int | None:
    """Return the newest generation that the controller has seen, or None if that is unreliable.

    Some operators record it only on success, and others only in conditions, so the highest counts.
    A string, 0 and -1 are ignored, as each means something else in some product.
    """
    if not (isinstance(status, dict) and resource.status_is_apart) or resource.name in _MISLEADING:
        return None
    highest = whole_number(status.get("observedGeneration"))
    for condition in conditions_of(status):
        highest = max(highest, whole_number(condition.get("observedGeneration")))
    return highest if highest > 0 else None


def is_trouble(condition: Condition) -> bool:
    kind = str(condition.get("type"))
    if kind in GOOD_WHEN_TRUE:
        return state_of(condition) == "False"
    held = state_of(condition) == "True" and kind == "Deleting"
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
    return next((parse_time(time) for time in times if isinstance(time, str)), None)


def finished_at(status: Any) -> float | None:
    """Return when a Job, a workflow or the like succeeded or failed. None if it still runs."""
    times = [dig(status, path) for path in END_FIELDS]
    failed = condition_named(status, "Failed")
    if failed.get("status") == "True" and dig(status, "startTime"):
        times.append(failed.get("lastTransitionTime"))
    return next((parse_time(time) for time in times if isinstance(time, str)), None)


# What a name or a value in a status says, going by its English words alone.
#
# `ErrorOccurred`, `errMsg` and `HEALTH_OK` explain themselves once they are split into words. A
# word belongs here only if it means the same in every product.


class Tone(Enum):
    """How a word sounds. If a text has several tones, the first in this order counts."""

    BAD = auto()
    UNMET = auto()
    """A negated good word, as in NotReady."""
    WORKING = auto()
    WORRYING = auto()
    GOOD = auto()
    CLEARED = auto()
    """A negated bad word, as in NoErrors."""
    NONE = auto()


_TONES = {
    Tone.BAD: re.compile(
        "fail(s|ed|ing|ures?)?|err(ors?|ored)?|fatal|critical|red|broken|crash(ed|ing)?|lost|down"
        "|degraded|stalled|stuck|deadlock|blocked|abort(ed)?|terminal|corrupt(ed|ion)?"
        "|problems?|unable"
        "|invalid|misconfigured|mismatch|conflict(ed|ing)?|missing|insufficient"
        "|denied|reject(ed|ion)|refused|forbidden|exceeded|expired|timeout|timedout|backoff"
        "|un(healthy|reachable|recoverable|authorized|schedulable|successful)"
    ),
    Tone.UNMET: re.compile(
        "un(ready|available|bound|resolved|synced)|offline|outofsync|pressure|cancell?ed"
    ),
    Tone.WORKING: re.compile(
        "pending|queued|progress(ing)?|waiting|rolling"
        "|(re)?(concil|creat|updat|provision|initiali[sz]|install|upgrad|start|deploy|scal|siz"
        "|stor|sync|issu|expand|migrat|prepar|build|configur|apply|bootstrapp|process)ing"
    ),
    Tone.WORRYING: re.compile("warn(ings?)?|yellow|partial(ly)?|unknown"),
    Tone.GOOD: re.compile(
        "ready|healthy|available|operational|online|green|ok|normal|valid|uptodate|insync"
        "|succeeded|success(ful|fully)?|pass(ed)?|complete|completed|done|finished|running|active"
        "|accepted|admitted|approved|bound|connected|established|programmed|registered|resolved"
        "|applied|configured|created|deployed|initiali[sz]ed|installed|issued|provisioned"
        "|reconciled|synced|synchroni[sz]ed"
    ),
}
_TURNED_ROUND = {
    Tone.BAD: Tone.CLEARED,
    Tone.UNMET: Tone.CLEARED,
    Tone.WORRYING: Tone.CLEARED,
    Tone.GOOD: Tone.UNMET,
}


@functools.lru_cache(maxsize=4096)
def words_of(text: str) -> tuple[str, ...]:
    """Split camelCase, SNAKE_CASE or a sentence into lower-case words."""
    spaced = " ".join(_WORD.findall(text[:_LONGEST_TEXT])).lower()
    spaced = _HARMLESS_DOWN.sub(r"\1", spaced)
    return tuple(_PHRASES.sub(lambda phrase: phrase[0].replace(" ", ""), spaced).split())


@functools.lru_cache(maxsize=4096)
def tone_of(text: str) -> Tone:
    """Return the tone of a text. A negation reverses the next word that has a tone."""
    tones, is_negated = [Tone.NONE], False
    for word in words_of(text):
        tone = next((tone for tone, words in _TONES.items() if words.fullmatch(word)), None)
        if word in _NEGATIONS:
            is_negated = True
        elif tone is not None:
            tones.append(_TURNED_ROUND.get(tone, Tone.NONE) if is_negated else tone)
            is_negated = False
    return min(tones, key=lambda tone: tone.value)


def has_word(text: str, *words: str) -> bool:
    return not set(words).isdisjoint(words_of(text))


def is_denial(text: str) -> bool:
    """Tell whether a text sounds bad by its "not" or "cannot" alone.

    This catches "credentials are not set", although kstale does not know the word "set".
    """
    is_harmless = has_word(text, "required", "needed", "applicable", "enabled", "started", "yet")
    return has_word(text, "not", "cannot") and not is_harmless
