"""The thread on which libcurl runs all of a Transport's requests.

libcurl shares a connection only among the requests of one multi handle, and only one thread may
touch that handle. So other threads queue functions for this thread to run, and read the responses
from a queue. See https://curl.se/libcurl/c/libcurl-multi.html.

curl_cffi wraps the multi handle only for asyncio, so this file calls libcurl's functions (`lib`).
"""

import contextlib
import functools
import io
import queue
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

from kstale.client.libcurl import (
    CURL_READFUNC_PAUSE,
    CURL_WRITEFUNC_PAUSE,
    CURLPAUSE_CONT,
    Curl,
    CurlECode,
    CurlError,
    CurlHttpVersion,
    CurlInfo,
    CurlMOpt,
    CurlOpt,
    ffi,
    lib,
)
from kstale.model.support.parallel import BETWEEN_SIGNALS

# When this much of a response is unread, libcurl pauses it until the reader catches up.
_MOST_UNREAD_BYTES = 4 * 1024 * 1024
_ERROR_BYTES = 256
_LONGEST_POLL_MILLISECONDS = 60_000
SWITCHING_PROTOCOLS = 101
Options = Mapping[CurlOpt, Any]
"""libcurl's options. One that takes a list of texts is given as a tuple."""


class Ending(NamedTuple):
    """How libcurl finished a request. The code is 0 if it went well.

    It has all that the reader needs, since only libcurl's thread may touch the request's handle.
    """

    seconds_to_first_byte: float
    is_http_2: bool
    code: int = 0
    message: str = ""
    system_error: int = 0
    proxy_status: int = 0
    """The proxy's answer to CONNECT, or 0."""


class Template:
    """The options that a Transport's requests share. Copying is quicker than setting them."""

    def __init__(self, options: Options) -> None:
        self._handle, self._lock = lib.curl_easy_init(), threading.Lock()
        self._curl = Curl(handle=self._handle)
        for option, value in options.items():
            self._curl.setopt(option, value)

    def new_handle(self) -> Any:
        with self._lock:
            return lib.curl_easy_duphandle(self._handle)


class Transfer:
    """A request's handle, and the queue through which its response reaches the reader.

    The queue gets b"" when the headers have arrived, then chunks of the body, and last an Ending.

    One that `has_succeeded` can be prepared for another request. That saves half of the calls into
    libcurl, and each call hands Python's global lock to another thread.
    """

    def __init__(self, template: Template) -> None:
        self.handle = template.new_handle()
        self.curl = Curl(handle=self.handle)
        self.status = 0
        self.headers: dict[str, str] = {}
        """The response headers, with names in lower case."""
        self.has_succeeded = False
        """Whether the reader has had the whole response."""
        self.is_paused = False
        self.unsent = b""
        """For a WebSocket, the bytes that libcurl has yet to take."""
        self._news: queue.SimpleQueue[bytes | Ending] = queue.SimpleQueue()
        self._head = io.BytesIO()
        self._untold: list[bytes] = []
        self._bytes_received = self._bytes_read = 0
        # libcurl copies texts, but keeps pointers to lists and buffers. So these must stay alive.
        self._error = ffi.new("char[]", _ERROR_BYTES)
        self._lists: dict[CurlOpt, Any] = {}
        self.curl.setopt(CurlOpt.ERRORBUFFER, self._error)
        self.curl.setopt(CurlOpt.READFUNCTION, self._give_unsent)
        self.curl.setopt(CurlOpt.HEADERDATA, self._head)
        self.curl.setopt(CurlOpt.WRITEFUNCTION, self._take_body)

    def prepare(self, options: Options) -> None:
        """Forget the last response, and set the next request's options.

        libcurl keeps every earlier option, so each request on one Transfer must set the same ones.
        """
        self.status, self.headers, self.has_succeeded = 0, {}, False
        self._head.seek(0)
        self._head.truncate()
        for option, value in options.items():
            if isinstance(value, tuple):
                # curl_cffi would add these to the last request's list.
                self._lists[option] = _text_list(value)
                lib._curl_easy_setopt(self.handle, option, self._lists[option])
            else:
                self.curl.setopt(option, value)

    def _number(self, info: CurlInfo) -> float:
        return cast(float, self.curl.getinfo(info))

    def next_news(self, timeout: float) -> bytes | Ending:
        news = self._news.get(timeout=timeout)
        if isinstance(news, bytes):
            self._bytes_read += len(news)
        else:
            self.has_succeeded = not news.code
        return news

    def tell(self) -> None:
        """Pass what has arrived so far to the reader.

        libcurl's callbacks only collect data, so that the reader is not woken for every small
        piece.
        """
        if not self.status and self._head.tell():
            self._read_head()
        if self._untold:
            self._news.put(b"".join(self._untold))
            self._untold.clear()

    def end(self, code: int) -> None:
        asked = self._number(CurlInfo.PRETRANSFER_TIME)
        ending = Ending(
            seconds_to_first_byte=self._number(CurlInfo.STARTTRANSFER_TIME) - asked,
            is_http_2=self._number(CurlInfo.HTTP_VERSION) == CurlHttpVersion.V2_0,
        )
        if code:
            message = ffi.string(self._error) or ffi.string(lib.curl_easy_strerror(code))
            ending = ending._replace(
                code=code,
                message=message.decode(errors="replace"),
                system_error=int(self._number(CurlInfo.OS_ERRNO)),
                proxy_status=int(self._number(CurlInfo.HTTP_CONNECTCODE)),
            )
        self.tell()
        self._news.put(ending)

    def _read_head(self) -> None:
        """Set the status and headers, once those of the final response are complete.

        A proxy's response to CONNECT, or a 100 Continue, has headers too, and comes first.
        """
        headers: dict[str, str] = {}
        is_whole = False
        for line in self._head.getvalue().splitlines():
            name, _, value = line.decode("latin-1").partition(":")
            if name.startswith("HTTP/"):
                headers, is_whole = {}, False
            headers[name.lower()] = value.strip()
            is_whole = is_whole or not line
        status = int(self._number(CurlInfo.RESPONSE_CODE)) if is_whole else 0
        if status >= 200 or status == SWITCHING_PROTOCOLS:
            self.status, self.headers = status, headers
            self._news.put(b"")

    def _give_unsent(self, most: int) -> bytes | int:
        data, self.unsent = self.unsent[:most], self.unsent[most:]
        return data or CURL_READFUNC_PAUSE

    def _take_body(self, data: bytes) -> int:
        if self._bytes_received - self._bytes_read > _MOST_UNREAD_BYTES:
            self.is_paused = True
            return CURL_WRITEFUNC_PAUSE
        self._bytes_received += len(data)
        self._untold.append(data)
        return len(data)


@functools.lru_cache(maxsize=64)
def _text_list(texts: tuple[str, ...]) -> Any:
    """Return these texts as a list of libcurl's. It only reads one, so requests can share it."""
    linked = ffi.NULL
    for text in texts:
        linked = lib.curl_slist_append(linked, text.encode())
    return ffi.gc(linked, lib.curl_slist_free_all)


class Multiplexer:
    def __init__(self, connections: int) -> None:
        self._orders: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._running: dict[Any, Transfer] = {}
        self._is_closing = False
        # It is freed with this object, so that no thread can wake a handle that is gone.
        self._multi = ffi.gc(lib.curl_multi_init(), lib.curl_multi_cleanup)
        lib._curl_multi_setopt(self._multi, CurlMOpt.MAXCONNECTS, ffi.new("long*", connections))
        threading.Thread(target=self._run, daemon=True).start()

    def start(self, transfer: Transfer) -> None:
        def add() -> None:
            self._running[transfer.handle] = transfer
            lib.curl_multi_add_handle(self._multi, transfer.handle)

        self._order(add)

    def read(self, transfer: Transfer) -> bytes | Ending:
        """Wait for a transfer's next chunk or its Ending, resuming it if it was paused."""
        while True:
            if transfer.is_paused:
                transfer.is_paused = False
                self._order(lambda: transfer.curl.pause(CURLPAUSE_CONT))
            with contextlib.suppress(queue.Empty):
                return transfer.next_news(timeout=BETWEEN_SIGNALS)

    def send(self, transfer: Transfer, data: bytes) -> None:
        """Send raw bytes on a connection that has become a WebSocket."""

        def queue_and_resume() -> None:
            transfer.unsent += data
            transfer.curl.pause(CURLPAUSE_CONT)

        self._order(queue_and_resume)

    def cancel(self, transfer: Transfer) -> None:
        def remove() -> None:
            if transfer.handle in self._running:
                self._end(transfer.handle, CurlECode.ABORTED_BY_CALLBACK)
            transfer.curl.close()

        self._order(remove)

    def close(self) -> None:
        """Stop the thread and close its connections, once the running requests have ended."""
        self._order(lambda: setattr(self, "_is_closing", True))

    def _order(self, order: Callable[[], Any]) -> None:
        self._orders.put(order)
        lib.curl_multi_wakeup(self._multi)

    def _run(self) -> None:
        try:
            while self._running or not self._is_closing:
                self._turn()
        finally:
            for handle in list(self._running):
                self._end(handle, CurlECode.FAILED_INIT)

    def _turn(self) -> None:
        lib.curl_multi_poll(self._multi, ffi.NULL, 0, _LONGEST_POLL_MILLISECONDS, ffi.NULL)
        while not self._orders.empty():
            # An order fails if its request has failed meanwhile, and then the Ending says why.
            with contextlib.suppress(CurlError):
                self._orders.get()()
        unused_count = ffi.new("int*")
        lib.curl_multi_perform(self._multi, unused_count)
        while finished := lib.curl_multi_info_read(self._multi, unused_count):
            self._end(finished.easy_handle, finished.data.result)
        for transfer in self._running.values():
            transfer.tell()

    def _end(self, handle: Any, code: int) -> None:
        lib.curl_multi_remove_handle(self._multi, handle)
        self._running.pop(handle).end(code)
