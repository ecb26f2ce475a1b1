"""The one source of the time, the one way to sleep, and how times are written.

All code asks `clock`, so that a test can put a fake in its place and run minutes of waiting at
once. `make lint` refuses any other use of the `time` module's clocks.

This is the clock of the machine that kstale runs on. To compare with a timestamp in an object, ask
`view.now()`, which is the API server's.
"""

import functools
import re
import threading
import time
from datetime import datetime

from kstale.model.support.errors import UsageError

_RFC_3339 = "%Y-%m-%dT%H:%M:%SZ"
_SECONDS_PER = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_SECONDS_PER |= {"d": 24 * 3600}  # Go lacks it, but ages are printed so.
_TERM = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h|d)")
# Longer waits overflow the timers of some platforms.
_LONGEST = 365 * 24 * 3600


class Clock:
    def now(self) -> float:
        """Return the seconds since the epoch."""
        return time.time()

    def monotonic(self) -> float:
        """Return a time that never jumps, for measuring how long something takes."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        """Sleep for this many seconds. A negative number counts as 0."""
        time.sleep(max(0, seconds))

    def wait_for(self, event: threading.Event, seconds: float) -> bool:
        """Wait until the event is set, at most for so long. Return whether it is set."""
        return event.wait(seconds)


clock = Clock()


# Durations and timestamps, as Kubernetes writes them.


def parse_duration(text: str, flag: str) -> float:
    """Parse a Go duration, such as 90s or 1h30m, into seconds."""
    if text == "0":
        return 0.0
    if not text or len(text) > 64 or _TERM.sub("", text):
        raise UsageError(f"{flag}: {text!r} is not a duration; write it as 90s, 5m or 1h30m")
    seconds = sum(float(number) * _SECONDS_PER[unit] for number, unit in _TERM.findall(text))
    if seconds > _LONGEST:
        raise UsageError(f"{flag}: {text} is longer than a year")
    return seconds


def format_duration(seconds: float) -> str:
    """Format a duration like kubectl's AGE column, rounded down."""
    if seconds < 1:
        return f"{int(seconds * 1000)}ms" if seconds >= 0.001 else "0s"
    whole = int(seconds)
    minutes, hours = whole // 60, whole // 3600
    if whole < 120:
        return f"{whole}s"
    if minutes < 10 and whole % 60:
        return f"{minutes}m{whole % 60}s"
    if minutes < 180:
        return f"{minutes}m"
    return f"{hours}h" if hours < 48 else f"{hours // 24}d"


@functools.lru_cache(maxsize=4096)
def parse_time(text: str | None) -> float | None:
    """Parse an RFC 3339 time into seconds since the epoch, or None if missing or invalid."""
    try:
        return datetime.fromisoformat(text).timestamp() if text else None
    except (ValueError, OverflowError, OSError):
        return None


def format_time(moment: float) -> str:
    return time.strftime(_RFC_3339, time.gmtime(moment))


def utc_now(layout: str = _RFC_3339) -> str:
    return time.strftime(layout, time.gmtime(clock.now()))
