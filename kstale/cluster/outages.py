"""Telling a dead server from one that fails a few requests."""

import threading
from collections.abc import Callable, Collection

_NO_ANSWER = {
    "Timeout",
    "Unreachable",
    "ConnectionLost",
    "TooManyRequests",
    "BadGateway",
    "ServiceUnavailable",
    "GatewayTimeout",
}
GAVE_UP = "the server had stopped answering"


class OutageCounter:
    """Counts the requests in a row that got no answer. Threads share one."""

    def __init__(
        self,
        limit: int,
        reasons: Collection[str] = frozenset(_NO_ANSWER),
        second_opinion: Callable[[], str | None] | None = None,
    ) -> None:
        """Count the server as down after `limit` failures in a row.

        `second_opinion`, if given, makes one more request before that, and returns why it failed.
        """
        self.limit = limit
        self._reasons = reasons
        self._second_opinion = second_opinion
        self._in_a_row = 0
        self._confirmed = False
        self._lock = threading.Lock()

    def record(self, failure_reason: str | None) -> None:
        self._in_a_row = self._in_a_row + 1 if failure_reason in self._reasons else 0

    @property
    def is_down(self) -> bool:
        with self._lock:
            if self._in_a_row < self.limit:
                self._confirmed = False
            elif self._second_opinion is None:
                self._confirmed = True
            elif not self._confirmed:
                self._confirmed = self._second_opinion() in self._reasons
                if not self._confirmed:
                    self._in_a_row = 0
            return self._confirmed
