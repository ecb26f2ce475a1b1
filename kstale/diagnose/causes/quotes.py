"""Quoting what a controller has said about an object: in its status, in Events and in its log."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from kstale.cluster.view import View
from kstale.controllers.progress import specs
from kstale.controllers.progress.activity import Activity
from kstale.controllers.workloads import Workloads
from kstale.diagnose.causes.live import ReadLog
from kstale.model import shapes, statuses
from kstale.model.controllers import Controller, Workload
from kstale.model.documents import Document, dig, loosely
from kstale.model.findings import Quote
from kstale.model.gaps import Gap
from kstale.model.limits import LONGEST_RETRY
from kstale.model.objects import Object
from kstale.model.reports.finalizers import LiveAnswers
from kstale.model.resources import SECRETS
from kstale.model.secrecy import WITHHELD
from kstale.model.support.clock import parse_time
from kstale.model.support.parallel import in_parallel
from kstale.model.support.wording import sentence

_MOST_QUOTES = 3
_VAGUE = re.compile(
    r"(timed out waiting for the condition|context deadline exceeded|context canceled)\W*$"
    r"|^Back-off |^Error: \w+$"
)
_STATUS_FIELDS = (*statuses.ERROR_FIELDS, "message", "reason")


_MOST_LINES = 3
# client-go tries a failed list again within a minute, so an older failure is over.
_LONGEST_RELIST = 120
_CACHE_FAILS = re.compile(
    r"failed to (list|watch)|cannot (list|watch) resource|caches? to sync", re.I
)


class _Said(NamedTuple):
    source: str
    text: str
    time: float | None


def quotes_about(activity: Activity, target: Object, now: float) -> list[Quote]:
    """Return a few quotes, newest first. A field with no time is current, so it comes first."""
    said = _events(activity, target)
    document = activity.document(target)
    if isinstance(document, Document) and target.resource != SECRETS:
        status = loosely(document.status)
        said += (_Said(quote.source, quote.text, None) for quote in specs.handler_errors(document))
        # The status of a built-in kind is Kubernetes' own, whoever holds the finalizer.
        if not target.resource.built_in:
            said += _conditions(status) + _errors(status)
    said.sort(key=lambda remark: now if remark.time is None else remark.time, reverse=True)
    quotes: list[Quote] = []
    for source, text, time in said:
        if text and not any(text in quote.text for quote in quotes):
            age = None if time is None else max(0, int(now - time))
            quotes.append(Quote(source, WITHHELD if target.resource == SECRETS else text, age))
    return quotes[:_MOST_QUOTES]


def quote_reading(reading: statuses.Reading, now: float) -> Quote:
    since = parse_time(reading.since)
    return Quote(reading.source, reading.text, None if since is None else max(0, int(now - since)))


def recent_events(activity: Activity, target: Object, now: float) -> list[shapes.Event]:
    """Return an object's recent Events, newest first."""
    recent = (event for event in activity.events(target) if now - event.time < LONGEST_RETRY)
    return sorted(recent, key=lambda event: -event.time)


def is_vague(quote: Quote) -> bool:
    """Tell whether a warning says only that something is late, or will be tried again."""
    return bool(_VAGUE.search(quote.text))


def quote_event(event: shapes.Event, now: float) -> Quote:
    return Quote(f"event {event.reason}".strip(), event.message, max(0, int(now - event.time)))


def _events(activity: Activity, target: Object) -> list[_Said]:
    return [
        _Said(f"event {event.reason}".strip(), event.message, event.time)
        for event in activity.events(target)
        if event.type != "Normal" or event.time >= target.deletion_began
    ]


def _conditions(status: Any) -> list[_Said]:
    """Pick the conditions that report trouble, or else the newest one of an unknown type."""
    conditions = [
        condition
        for condition in statuses.conditions_of(status)
        if isinstance(condition.get("message"), str) and condition["message"]
    ]

    def said(condition: dict[str, Any]) -> _Said:
        reading = statuses.reading_of(statuses.Readiness.UNCLEAR, condition)
        return _Said(reading.source, reading.text, parse_time(reading.since))

    if troubled := [said(condition) for condition in conditions if statuses.is_trouble(condition)]:
        return troubled
    # Polarity varies, so for an unknown type nothing is guessed.
    unknown = [
        said(condition)
        for condition in conditions
        if str(condition.get("type")) not in statuses.GOOD_WHEN_TRUE
    ]
    return sorted(unknown, key=lambda remark: remark.time or 0)[-1:]


def _errors(status: Any) -> list[_Said]:
    found = ((path, dig(status, path)) for path in _STATUS_FIELDS)
    return [_Said(f"status.{path}", text, None) for path, text in found if isinstance(text, str)]


class Quoter:
    """Finds the quotes for one reading. The tracers of `why` and `finalizers` build on it."""

    def __init__(self, view: View, live: LiveAnswers | None = None) -> None:
        """`live` has the answers to earlier live questions."""
        self.view = view
        self.activity = view.shared(Activity)
        self.now = view.now()
        self.waits: list[tuple[Object, Controller]] = []
        """The objects whose controller's log may say more."""
        self._live = live or LiveAnswers()

    def quotes_about(self, target: Object) -> list[Quote]:
        return quotes_about(self.activity, target, self.now) + self.log_of(target)

    def log_of(self, target: Object) -> list[Quote]:
        return self._live.logs.get(target.uid, [])


# Quoting the lines of a controller's log that name the objects which wait for it.


def quote_logs(tracer: Quoter, read_log: ReadLog) -> tuple[dict[str, list[Quote]], list[str]]:
    """Return the quotes for each waiting object, by UID, and a note on each log that had none."""
    waiting: dict[Workload, list[Object]] = defaultdict(list)
    leaders: dict[Workload, str] = {}
    for target, controller in tracer.waits:
        # A log can hold anything about a Secret, and its name alone would find the line.
        if controller.workload and target.resource != SECRETS:
            waiting[controller.workload].append(target)
            leaders[controller.workload] = controller.lease.holder if controller.lease else ""
    quotes, notes = {}, []
    for workload, targets in waiting.items():
        pods = tracer.view.shared(Workloads).pods_of(workload)
        pods.sort(key=lambda pod: (not leaders[workload].startswith(pod.ref.name), not pod.ready))
        if not pods:
            notes.append(f"{workload.ref} has no Pod, and so no log.")
            continue
        lines: list[tuple[float | None, str]] = []
        for log in in_parallel(functools.partial(read_log, pods[0].ref), pods[0].images):
            if isinstance(log, Gap):
                notes.append(sentence(f"could not read the log of {pods[0].ref}: {log.message}"))
            else:
                lines += log
        lines.sort(key=lambda line: line[0] or 0)
        # A cache that cannot be filled holds up every object, and its error names none of them.
        recent = (line for line in lines if tracer.now - (line[0] or tracer.now) < _LONGEST_RELIST)
        failures = _quoted(
            [line for line in recent if _CACHE_FAILS.search(line[1])][-1:], tracer.now
        )
        for target in targets:
            quotes[target.uid] = [*failures, *_naming(target, lines, tracer.now)]
        if lines and not any(quotes[target.uid] for target in targets):
            notes.append(f"The last lines in the log of {pods[0].ref} name no waiting object.")
    return quotes, notes


def quote_last_words(
    read_log: ReadLog, pod: Object, container: str, *, previous: bool, now: float
) -> list[Quote] | Gap:
    """Quote the end of a container's log, or of its previous run's."""
    lines = read_log(pod.ref, container, previous=previous)
    return lines if isinstance(lines, Gap) else _quoted(lines, now)


def _naming(target: Object, lines: Sequence[tuple[float | None, str]], now: float) -> list[Quote]:
    """Quote the last lines that have this object's name in them."""
    name = re.compile(rf"(?<![\w.-]){re.escape(target.name)}(?![\w-]|\.\w)")
    named = [line for line in lines if target.name in line[1] and name.search(line[1])]
    # Another namespace can have an object of the same name.
    here = [line for line in named if (target.namespace or "") in line[1]]
    return _quoted(here or named, now)


def _quoted(lines: Sequence[tuple[float | None, str]], now: float) -> list[Quote]:
    return [
        Quote("log", text, None if time is None else max(0, int(now - time)))
        for time, text in reversed(lines[-_MOST_LINES:])
    ]
