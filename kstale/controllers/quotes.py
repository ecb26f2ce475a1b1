"""What a controller has said about an object."""

import re
from typing import Any, NamedTuple

from kstale.controllers.activity import Activity, kopf_handlers
from kstale.model.causes import Quote
from kstale.model.documents import Document, dig, loosely, mappings_in
from kstale.model.objects import Object
from kstale.model.resources import SECRETS
from kstale.model.secrecy import WITHHELD
from kstale.support.durations import parse_time

_MOST_QUOTES = 3
_BAD_WHEN_FALSE = {"Ready", "Synced", "Available"}
_BAD_WHEN_TRUE = re.compile(
    "Stalled|Degraded|ReplicaFailure|Deleting|.*DeletionIsBlocked|.*Error|ACK.Terminal"
)
_STATUS_FIELDS = ("error.message", "failureMessage", "message", "reason")


class _Said(NamedTuple):
    source: str
    text: str
    time: float | None


def quotes_about(activity: Activity, target: Object, now: float) -> list[Quote]:
    """Newest first. What has no time of its own is the present state, and leads."""
    said = _events(activity, target)
    document = activity.document(target)
    if isinstance(document, Document) and target.resource != SECRETS:
        status = loosely(document.status)
        said += _kopf_progress(document)
        # The status of a built-in kind is Kubernetes' own, whoever holds the finalizer.
        if not target.resource.built_in:
            said += _conditions(status) + _errors(status)
    said.sort(key=lambda each: now if each.time is None else each.time, reverse=True)
    quotes: list[Quote] = []
    for source, text, time in said:
        if text and not any(text in quote.text for quote in quotes):
            age = None if time is None else max(0, int(now - time))
            quotes.append(Quote(source, WITHHELD if target.resource == SECRETS else text, age))
    return quotes[:_MOST_QUOTES]


def _events(activity: Activity, target: Object) -> list[_Said]:
    began = (target.deleted or 0) - target.grace
    return [
        _Said(f"event {event.reason}".strip(), event.message, event.time)
        for event in activity.events(target)
        if event.type != "Normal" or event.time >= began
    ]


def _conditions(status: Any) -> list[_Said]:
    conditions = [
        c
        for c in mappings_in(dig(status, "conditions"))
        if isinstance(c.get("message"), str) and c["message"]
    ]

    def said(condition: dict[str, Any]) -> _Said:
        state = f"={condition['status']}" if "status" in condition else ""
        time = parse_time(str(condition.get("lastTransitionTime", "")))
        return _Said(f"condition {condition.get('type')}{state}", condition["message"], time)

    if troubled := [said(condition) for condition in conditions if _is_trouble(condition)]:
        return troubled
    # Polarity varies, so for an unknown type nothing is guessed.
    unknown = [said(c) for c in conditions if str(c.get("type")) not in _BAD_WHEN_FALSE]
    return sorted(unknown, key=lambda each: each.time or 0)[-1:]


def _is_trouble(condition: dict[str, Any]) -> bool:
    kind = str(condition.get("type"))
    # Argo CD's conditions have no status.
    state = condition.get("status", "True")
    if kind in _BAD_WHEN_FALSE:
        return bool(state == "False")
    overdue = condition.get("reason") == "ProgressDeadlineExceeded"
    return overdue or (state == "True" and bool(_BAD_WHEN_TRUE.fullmatch(kind)))


def _errors(status: Any) -> list[_Said]:
    found = ((path, dig(status, path)) for path in _STATUS_FIELDS)
    return [_Said(f"status.{path}", text, None) for path, text in found if isinstance(text, str)]


def _kopf_progress(document: Document) -> list[_Said]:
    return [
        _Said(f"kopf handler {name}", dig(state, "message"), None)
        for name, state in kopf_handlers(document).items()
        if isinstance(dig(state, "message"), str) and not dig(state, "success")
    ]
