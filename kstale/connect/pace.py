"""How many requests to have in flight: more for a distant server, fewer for one that says 429."""

import contextlib
import math
import threading
import time
from typing import Any

from kstale.support.parallel import WORKERS

# Near by, more connections cost more in handshakes than they save in waiting.
_WHEN_DISTANT = 48
# TCP and TLS take two round trips, so this is a server about 20 ms away. A request's time would
# not do: an overloaded server is slow too, and must not be sent more.
_DISTANT_HANDSHAKE = 0.05
_THROTTLED_FOR = 30.0


class Pace:
    def __init__(self) -> None:
        self._quickest_handshake = math.inf
        self._throttled_until = 0.0
        self._turns = threading.Semaphore(WORKERS)

    @property
    def requests_at_once(self) -> int:
        is_distant = _DISTANT_HANDSHAKE < self._quickest_handshake < math.inf
        return _WHEN_DISTANT if is_distant else WORKERS

    def record_handshake(self, seconds: float) -> None:
        self._quickest_handshake = min(self._quickest_handshake, seconds)

    def slow_down(self) -> None:
        self._throttled_until = time.monotonic() + _THROTTLED_FOR

    def turn(self) -> contextlib.AbstractContextManager[Any]:
        """Held for one request."""
        is_throttled = time.monotonic() < self._throttled_until
        return self._turns if is_throttled else contextlib.nullcontext()
