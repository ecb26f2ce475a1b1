"""When a CronJob is due. Kubernetes reads a schedule as robfig/cron's ParseStandard does."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from kstale.model.documents import dig
from kstale.model.support.durations import parse_duration
from kstale.model.support.errors import UsageError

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


@dataclass(frozen=True)
class Schedule:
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
        yield from (each.timestamp() for each in times)

    def due_between(self, after: float, until: float) -> list[float]:
        due = itertools.takewhile(lambda each: each <= until, self.times_after(after))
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
