"""The time limits that more than one package judges by, in seconds."""

ROUNDING = 1.0
"""Timestamps are rounded down, so a write may have come this much later than it says."""

CLOCK_SKEW = 15
"""A Lease is dated by its holder's clock, which can be this far behind the server's."""

LATE = 0.7
"""A healthy controller answers in milliseconds, so a slower answer has waited in a queue."""

TIME_TO_ANSWER = 5
"""How long work may wait before it counts against its controller. `--threshold` defaults to it."""

TIME_TO_SHOW_UP = 15
"""How long `--patch` waits for an unseen controller to act, as a patch cannot be undone."""

TIME_TO_GO = 60
"""A younger deletion is not stuck, as a Pod alone may take 30 s. The default of `--older-than`."""

LONGEST_DUMP = 300.0
"""A dump reads one list after another, so two of its objects can be this far apart in time."""

LONGEST_RETRY = 20 * 60
"""controller-runtime retries a failing object up to 17 minutes apart.

So a shorter silence does not show that a controller has died, and a fault that lasts has repeated
its Event within this time.
"""

LONGEST_START = 600
"""The default deadline of a rollout. Until then, a Pod that was never ready is still starting."""

NEW_FOR = 24 * 3600
"""An older problem is no longer news, and an older object with no status is taken to need none."""

JUST_BEFORE = 15 * 60
"""An edit that came this soon before a fault is worth naming."""

HISTORY_AFTER = 3600
"""A run that failed longer ago than this counts as history, and no longer as a problem."""

AT_ONCE = 3
"""An answer that took no longer than this came at once, as far as rounded timestamps show."""
