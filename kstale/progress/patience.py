"""Timing waits that no timestamp dates, from one reading of the cluster to the next."""

import time
from collections.abc import Hashable


class Patience:
    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self.is_waiting = False
        """Whether the last reading met a wait that was too young to judge."""
        self._first_seen: dict[Hashable, float] = {}
        self._reading_began = time.monotonic()

    def begin_reading(self) -> None:
        self._reading_began, self.is_waiting = time.monotonic(), False

    def has_run_out(self, wait: Hashable) -> bool:
        # From the end of one reading to the start of another, so that slow reads never count.
        first_seen = self._first_seen.setdefault(wait, time.monotonic())
        run_out = self._reading_began - first_seen > self.threshold
        self.is_waiting |= not run_out
        return run_out
