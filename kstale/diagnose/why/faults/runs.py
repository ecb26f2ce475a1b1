"""When a run is due, and when one has lasted too long."""

import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from kstale.controllers.progress import readiness
from kstale.diagnose.why.case import Assessment, Case
from kstale.model.answers import State
from kstale.model.documents import Document, dig, loosely
from kstale.model.findings import Remedy
from kstale.model.objects import OwnerReference
from kstale.model.reasons import Reason
from kstale.model.resources import CRON_JOBS
from kstale.model.statuses import Readiness, finished_at, started_at
from kstale.model.support.clock import format_duration, parse_duration
from kstale.model.support.errors import UsageError
from kstale.model.support.wording import count

# Runs vary, and a schedule may be tight on purpose, so only a wide margin is a fault.
_SHORTEST_OVERRUN = 600
_SKIPS_OF_AN_OVERRUN, _TIMES_ITS_HISTORY_IF_SKIPPING = 3, 3
_SHORTEST_BY_HISTORY, _TIMES_ITS_HISTORY = 3600, 10


MOST_COUNTED = 10_000
_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def overrun(run: Case, remedy: Remedy) -> Assessment | None:
    """Report a run that is far overdue. It is a Job, a workflow or the like, with an owner."""
    began = started_at(run.status)
    owner = next((reference for reference in run.object.owners if reference.controller), None)
    if began is None or owner is None or (age := run.now - began) < _SHORTEST_OVERRUN:
        return None
    usual, skipped = _longest_earlier_run(run, owner), _skipped(run, owner, began)
    holds_others = skipped >= _SKIPS_OF_AN_OVERRUN and age > _TIMES_ITS_HISTORY_IF_SKIPPING * usual
    is_far_longer = usual and age > max(_SHORTEST_BY_HISTORY, _TIMES_ITS_HISTORY * usual)
    if not (holds_others or is_far_longer):
        return None
    predicate = f"has run for {format_duration(age)}"
    if usual:
        predicate += f", where earlier runs took up to {format_duration(usual)}"
    if skipped:
        at_least = "at least " if skipped == MOST_COUNTED else ""
        runs = count(skipped, "run was", "runs were")
        predicate += f"; {at_least}{runs} skipped for it, as the concurrencyPolicy is Forbid"
    return run.assessed(
        State.BLOCKED,
        Reason.RUN_OVERDUE,
        predicate,
        remedy,
        since=began,
        problem=(Reason.RUN_OVERDUE, owner.uid),
    )


def _longest_earlier_run(run: Case, owner: OwnerReference) -> float:
    resource, durations = run.object.resource, [0.0]
    for document in run.optional.maybe(resource, Document, run.object.namespace):
        if any(other.uid == owner.uid for other in document.metadata.owner_references or ()):
            status = loosely(document.status)
            began, ended = started_at(status), finished_at(status)
            # A run that failed at once says nothing of how long a good one takes.
            has_failed = readiness.read_status(resource, status, 0).readiness is Readiness.FAILED
            if began and ended and not has_failed:
                durations.append(max(1, ended - began))
    return max(durations)


def _skipped(run: Case, owner: OwnerReference, began: float) -> int:
    if (owner.api_version, owner.kind) != (CRON_JOBS.api_version, CRON_JOBS.kind):
        return 0
    cron_job = run.optional.body(CRON_JOBS, Document, run.object.namespace, owner.name)
    spec = loosely(cron_job.spec) if isinstance(cron_job, Document) else None
    if dig(spec, "concurrencyPolicy") != "Forbid" or dig(spec, "suspend") is True:
        return 0
    schedule = schedule_of(spec)
    return len(schedule.due_between(began, run.now)) if schedule else 0


# When a CronJob is due. Kubernetes reads a schedule as robfig/cron's ParseStandard does.


class Schedule(Struct, frozen=True):
    text: str
    zone: tzinfo | None
    """Without one it is the controller-manager's, which is nearly always UTC."""

    def times_after(self, moment: float) -> Iterator[float]:
        """Yield the times at which it is due. Raises ValueError for a bad schedule."""
        if self.text.startswith("@every "):
            period = max(1, int(_period(self.text.removeprefix("@every "))))
            yield from itertools.count(moment + period, period)
            return
        from cronsim import CronSim, CronSimError

        try:
            times = CronSim(
                _for_cronsim(self.text), datetime.fromtimestamp(moment, self.zone or UTC)
            )
        except CronSimError as error:
            if "day-of-month" in str(error):
                return  # Such as February 31, which people use to mean never.
            raise ValueError(str(error)) from None
        yield from (time.timestamp() for time in times)

    def due_between(self, after: float, until: float) -> list[float]:
        due = itertools.takewhile(lambda due_time: due_time <= until, self.times_after(after))
        return list(itertools.islice(due, MOST_COUNTED))

    def has_time(self, moment: float) -> bool:
        return self.text.startswith("@every") or next(self.times_after(moment - 1), 0) == moment


def schedule_of(spec: Any) -> Schedule | None:
    """Read the schedule in a CronJob's spec, or return None if it cannot be read."""
    text, zone = dig(spec, "schedule"), dig(spec, "timeZone")
    if not isinstance(text, str):
        return None
    if prefix := re.match(r"\s*(?:CRON_)?TZ=(\S+)\s+", text):
        text, zone = text[prefix.end() :], prefix[1]
    try:
        schedule = Schedule(text.strip(), ZoneInfo(zone) if zone else None)
        next(schedule.times_after(0), None)
    except (ValueError, OSError, ZoneInfoNotFoundError):
        return None
    return schedule


def _period(text: str) -> float:
    try:
        return parse_duration(text.strip(), "@every")
    except UsageError as error:
        raise ValueError(str(error)) from None


def _for_cronsim(text: str) -> str:
    minute, hour, day, month, weekday = _MACROS.get(text, text).replace("?", "*").split()
    # For robfig a day with a step is no wildcard, and its week ends on day 6.
    day = re.sub(r"\*/(?!1\b)", "1-31/", day)
    weekday = re.sub(r"(?<![\w-])(\w+)/", r"\1-6/", re.sub(r"\*/(?!1\b)", "0-6/", weekday))
    # With a field for seconds, cronsim leaves out Debian's own rule for daylight saving.
    return f"0 {minute} {hour} {day} {month} {weekday}"
