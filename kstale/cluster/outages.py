"""Telling a dead server from one that fails a few requests."""

from collections.abc import Collection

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

    def __init__(self, limit: int, reasons: Collection[str] = frozenset(_NO_ANSWER)) -> None:
        self._limit = limit
        self._reasons = reasons
        self._in_a_row = 0

    def record(self, failure_reason: str | None) -> None:
        self._in_a_row = self._in_a_row + 1 if failure_reason in self._reasons else 0

    @property
    def is_down(self) -> bool:
        return self._in_a_row >= self._limit
