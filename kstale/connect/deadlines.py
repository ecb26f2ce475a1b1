"""Cutting a socket when time is up: a read timeout alone lets a dripping reply run for ever."""

import contextlib
import socket
import threading
import time
from typing import Any

_TICK = 0.05


class Deadline:
    of_thread = threading.local()

    def __init__(self, seconds: float) -> None:
        self.due = time.monotonic() + seconds
        self.passed = False
        self.sock: Any = None
        self.of_thread.current = self
        _watcher.add(self)

    def cancel(self) -> None:
        _watcher.discard(self)

    def cut(self) -> None:
        self.passed = True
        # TLS inside a TLS proxy wraps the socket once more.
        with contextlib.suppress(OSError, TypeError):
            socket.socket.shutdown(getattr(self.sock, "socket", self.sock), socket.SHUT_RDWR)


class _Watcher:
    """One thread for all requests, as starting one for each costs more than a small request."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: set[Deadline] = set()
        self._is_running = False

    def add(self, deadline: Deadline) -> None:
        with self._lock:
            self._open.add(deadline)
            was_running, self._is_running = self._is_running, True
        if not was_running:
            threading.Thread(target=self._watch, daemon=True).start()

    def discard(self, deadline: Deadline) -> None:
        with self._lock:
            self._open.discard(deadline)

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK)
            with self._lock:
                now = time.monotonic()
                for deadline in [each for each in self._open if each.due <= now]:
                    self._open.remove(deadline)
                    deadline.cut()
                if not self._open:
                    self._is_running = False
                    return


_watcher = _Watcher()
