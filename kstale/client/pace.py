"""How many requests to have in flight: more for a distant server, fewer for one that says 429."""

import contextlib
import math
import threading
from collections import deque
from typing import Any

from kstale.client.transport import MOST_AT_ONCE
from kstale.model.support.clock import clock
from kstale.model.support.parallel import WORKERS

# Requests in flight for a (nearby, distant) server, keyed by whether HTTP/2 lets them share a
# connection. Without HTTP/2, each request in flight costs a handshake.
_AT_ONCE = {True: (48, MOST_AT_ONCE), False: (WORKERS, 48)}
# With a round trip shorter than this many seconds, processing takes longer than waiting.
_DISTANT_FROM = 0.015
_LEAST_STEADY_ANSWERS = 10
_THROTTLED_FOR = 30.0


class Pace:
    """Chooses the number of concurrent requests from the server's response times.

    A distant server and an overloaded one are both slow, but only the first should be sent more.
    The difference shows with many requests in flight: they queue at the overloaded one, while the
    distant one answers each about as quickly as ever.
    """

    def __init__(self) -> None:
        self.requests_at_once = WORKERS
        self._quickest = math.inf
        self._latest: deque[float] = deque(maxlen=WORKERS)
        self._lock = threading.Lock()
        self._throttled_until = 0.0
        self._turns = threading.Semaphore(WORKERS)

    def record_answer(self, seconds: float, is_shared: bool) -> None:
        with self._lock:
            self._quickest = min(self._quickest, seconds)
            self._latest.append(seconds)
            steady = sum(each < 2 * self._quickest for each in self._latest)
            is_distant = self._quickest > _DISTANT_FROM and steady >= _LEAST_STEADY_ANSWERS
            usual, when_distant = _AT_ONCE[is_shared]
            wanted = when_distant if is_distant else usual
            self.requests_at_once = max(self.requests_at_once, wanted)

    def slow_down(self) -> None:
        self._throttled_until = clock.monotonic() + _THROTTLED_FOR

    def turn(self) -> contextlib.AbstractContextManager[Any]:
        """Return a context to hold during a request. After a recent 429, it limits concurrency."""
        is_throttled = clock.monotonic() < self._throttled_until
        return self._turns if is_throttled else contextlib.nullcontext()
