"""The thread on which libcurl runs all of a Transport's requests.

libcurl shares a connection only among the requests of one multi handle, and only one thread may
touch that handle. So other threads queue functions for this thread to run, and read the responses
from a queue. A socket pair (`_bell`) wakes the thread when there is work. See
https://curl.se/libcurl/c/libcurl-multi.html.
"""

import contextlib
import queue
import selectors
import socket
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import pycurl

from kstale.model.support.parallel import BETWEEN_SIGNALS

# When this much of a response is unread, libcurl pauses it until the reader catches up.
_MOST_UNREAD_BYTES = 4 * 1024 * 1024
_SELECTOR_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}


class Ending(NamedTuple):
    """How libcurl finished a request. The code is 0 if it went well."""

    code: int
    message: str


class Transfer:
    """One request, and the queue through which its response reaches the reader.

    The queue gets b"" when the headers have arrived, then chunks of the body, and last an Ending.
    """

    def __init__(self, curl: pycurl.Curl) -> None:
        self.curl = curl
        self.status = 0
        self.headers: dict[str, str] = {}
        """The response headers, with names in lower case."""
        self.is_paused = False
        self._news: queue.SimpleQueue[bytes | Ending] = queue.SimpleQueue()
        self._header_lines: list[bytes] = []
        self._untold: list[bytes] = []
        self._bytes_received = self._bytes_read = 0
        curl.setopt(pycurl.HEADERFUNCTION, self._header_lines.append)
        curl.setopt(pycurl.WRITEFUNCTION, self._take_body)

    def next_news(self, timeout: float) -> bytes | Ending:
        news = self._news.get(timeout=timeout)
        if isinstance(news, bytes):
            self._bytes_read += len(news)
        return news

    def tell(self, ending: Ending | None = None) -> None:
        """Pass what has arrived so far to the reader.

        libcurl's callbacks only collect data, so that the reader is not woken for every small
        piece.
        """
        if not self.status and any(line.isspace() for line in self._header_lines):
            self._read_head()
        if self._untold:
            self._news.put(b"".join(self._untold))
            self._untold.clear()
        if ending is not None:
            self._news.put(ending)

    def _read_head(self) -> None:
        """Set the status and headers, once those of the final response are complete.

        A proxy's response to CONNECT, or a 1xx, has headers too, and comes before the real one.
        """
        headers: dict[str, str] = {}
        is_whole = False
        for line in self._header_lines:
            name, _, value = line.decode("latin-1").partition(":")
            if name.startswith("HTTP/"):
                headers, is_whole = {}, False
            headers[name.lower()] = value.strip()
            is_whole = is_whole or line.isspace()
        if is_whole and (status := self.curl.getinfo(pycurl.RESPONSE_CODE)) >= 200:
            self.status, self.headers = status, headers
            self._news.put(b"")

    def _take_body(self, data: bytes) -> int:
        if self._bytes_received - self._bytes_read > _MOST_UNREAD_BYTES:
            self.is_paused = True
            return pycurl.WRITEFUNC_PAUSE
        self._bytes_received += len(data)
        self._untold.append(data)
        return len(data)


class Multiplexer:
    def __init__(self, connections: int) -> None:
        self._orders: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._running: dict[pycurl.Curl, Transfer] = {}
        self._is_closing = False
        self._bell, self._bell_push = socket.socketpair()
        self._bell_push.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch_socket)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, lambda _milliseconds: None)
        self._multi.setopt(pycurl.M_MAXCONNECTS, connections)
        threading.Thread(target=self._run, daemon=True).start()

    def start(self, transfer: Transfer) -> None:
        def add() -> None:
            self._running[transfer.curl] = transfer
            self._multi.add_handle(transfer.curl)

        self._order(add)

    def read(self, transfer: Transfer) -> bytes | Ending:
        """Wait for a transfer's next chunk or its Ending, resuming it if it was paused."""

        def resume() -> None:
            # If the request has failed meanwhile, its Ending says so.
            with contextlib.suppress(pycurl.error):
                transfer.curl.unpause()

        while True:
            if transfer.is_paused:
                transfer.is_paused = False
                self._order(resume)
            with contextlib.suppress(queue.Empty):
                return transfer.next_news(timeout=BETWEEN_SIGNALS)

    def cancel(self, transfer: Transfer) -> None:
        def remove() -> None:
            if self._running.pop(transfer.curl, None):
                self._multi.remove_handle(transfer.curl)
            transfer.curl.close()

        self._order(remove)

    def close(self) -> None:
        """Stop the thread and close its connections, once the running requests have ended."""
        self._order(lambda: setattr(self, "_is_closing", True))

    def _order(self, order: Callable[[], None]) -> None:
        self._orders.put(order)
        # Ignore errors on the wake-up socket: if it is full, the thread is about to wake, and if it
        # is closed, the thread has exited.
        with contextlib.suppress(OSError):
            self._bell_push.send(b"!")

    def _run(self) -> None:
        try:
            while self._running or not self._is_closing:
                self._turn()
        finally:
            for transfer in self._running.values():
                transfer.tell(Ending(pycurl.E_FAILED_INIT, "libcurl has stopped"))
            for resource in (self._multi, self._selector, self._bell, self._bell_push):
                resource.close()

    def _turn(self) -> None:
        milliseconds = self._multi.timeout()
        for key, _ in self._selector.select(None if milliseconds < 0 else milliseconds / 1000):
            if key.fileobj is self._bell:
                self._bell.recv(4096)
            else:
                self._multi.socket_action(key.fd, 0)
        while not self._orders.empty():
            self._orders.get()()
        if self._multi.timeout() == 0:
            self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, succeeded, failed = self._multi.info_read()
        for curl, code, message in [*((curl, 0, "") for curl in succeeded), *failed]:
            self._multi.remove_handle(curl)
            self._running.pop(curl).tell(Ending(code, message))
        for transfer in self._running.values():
            transfer.tell()

    def _watch_socket(self, what: int, descriptor: int, _multi: Any, _data: Any) -> None:
        if descriptor in self._selector.get_map():
            self._selector.unregister(descriptor)
        if what in _SELECTOR_EVENTS:
            self._selector.register(descriptor, _SELECTOR_EVENTS[what])
