"""HTTP through libcurl: reads share one HTTP/2 connection if the server allows it.

Each exchange has a deadline, and each answer a limit on its size.
"""

import base64
import contextlib
import io
import itertools
import math
import string
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from msgspec import Struct

from kstale import __version__
from kstale.client import curl_errors, host_names, proxies
from kstale.client.libcurl import CurlECode, CurlHttpVersion, CurlOpt, CurlWsOption
from kstale.client.multiplexer import Ending, Multiplexer, Options, Template, Transfer
from kstale.client.tls import Tls
from kstale.model.failures import RequestError, TransportError
from kstale.model.support.wording import public_url

# This is also the number of HTTP/2 streams that an API server allows on one connection.
MOST_AT_ONCE = 100
MIB = 1024 * 1024
_CHUNK = 256 * 1024
_CONNECT_TIMEOUT = 10
_ALWAYS: dict[CurlOpt, Any] = {
    CurlOpt.USERAGENT: f"kstale/{__version__}",
    CurlOpt.CONNECTTIMEOUT: _CONNECT_TIMEOUT,
    CurlOpt.NOSIGNAL: True,
    CurlOpt.TCP_KEEPALIVE: True,
    CurlOpt.PATH_AS_IS: True,
    # Learn whether the first connection can be shared before opening another.
    CurlOpt.PIPEWAIT: True,
    # This libcurl has a browser's flow control, in which three unread watches would use up the
    # connection's window. These are: no server push, 1 MiB for a stream, and enough for them all.
    CurlOpt.HTTP2_SETTINGS: f"2:0;4:{MIB}",
    CurlOpt.HTTP2_WINDOW_UPDATE: 10 * MOST_AT_ONCE * MIB,
}
RequestLog = Callable[[str], None]
Headers = Iterable[tuple[str, str]]


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    """The response headers, with names in lower case."""
    chunks: Iterator[bytes]
    send: Callable[[bytes], None]
    """Sends raw bytes, if the connection has become a WebSocket."""

    def read(self, limit: int) -> bytes:
        body = io.BytesIO()
        for chunk in self.chunks:
            body.write(chunk)
            if body.tell() > limit:
                raise RequestError("TooLarge", f"the answer passed the {limit // MIB} MiB limit")
        return body.getvalue()


class Transport:
    """The connections that share one set of TLS settings.

    It follows no redirects, and never sends a write twice.
    """

    def __init__(
        self,
        tls: Tls,
        *,
        proxy: str | None = None,
        trace: RequestLog | None = None,
        at_once: int = MOST_AT_ONCE,
        on_answer: Callable[[float, bool], None] = lambda _seconds, _is_shared: None,
    ) -> None:
        """Set up a transport, without connecting yet.

        After each successful request, `on_answer` gets the time to its first byte, and whether it
        used HTTP/2.
        """
        self._lock = threading.Lock()
        self._multiplexer: Multiplexer | None = None
        self._server_name, self._proxy = tls.server_name, proxy
        self._template = Template(_ALWAYS | tls.options() | proxies.proxy_options(proxy, tls))
        self._trace, self._on_answer = trace, on_answer
        self._slots = threading.BoundedSemaphore(at_once)
        self._spares: dict[frozenset[CurlOpt], list[Transfer]] = defaultdict(list)
        """The transfers that can be used again, by the options that each request must set anew."""

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        url: str,
        headers: Headers,
        timeout: float,
        body: bytes | None = None,
        *,
        shown_as: str | None = None,
        as_websocket: bool = False,
        local_port: int | None = None,
    ) -> Iterator[Response]:
        """Send a request, and yield the response, whose body is streamed.

        With `as_websocket` it asks for an upgrade, and the body is the raw frames. With
        `local_port` it connects to that port on loopback. `shown_as` is the URL for the trace.
        """
        # libcurl also speaks FTP and reads local files, and a redirect must not lead it to either.
        if urlsplit(url).scheme not in ("http", "https"):
            raise TransportError("InvalidURL", f"{public_url(url)} is not an http(s) URL")
        options = {
            **self._address_options(url, headers, timeout, local_port),
            **_write_options(method, body),
            CurlOpt.TIMEOUT_MS: math.ceil(timeout * 1000),
        }
        if as_websocket:
            options[CurlOpt.URL] = options[CurlOpt.URL].replace("http", "ws", 1)
            options[CurlOpt.WS_OPTIONS] = CurlWsOption.RAW_MODE
            options[CurlOpt.UPLOAD] = True
        with self._slots:
            transfer, outcome = self._transfer_for(options), "failed"
            multiplexer = self._start(transfer)
            try:
                received = self._receive(multiplexer, transfer, url, timeout)
                chunks = itertools.chain([next(received, b"")], received)
                outcome = str(transfer.status)
                gzipped = transfer.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip")
                yield Response(
                    transfer.status,
                    transfer.headers,
                    inflate(chunks) if gzipped else chunks,
                    lambda data: multiplexer.send(transfer, data),
                )
            finally:
                if transfer.has_succeeded and method == "GET" and not as_websocket:
                    self._spares[frozenset(options)].append(transfer)
                else:
                    multiplexer.cancel(transfer)
                if self._trace:
                    self._trace(f"{method} {shown_as or public_url(url)} {outcome}")

    def _transfer_for(self, options: Options) -> Transfer:
        try:
            transfer = self._spares[frozenset(options)].pop()
        except IndexError:
            transfer = Transfer(self._template)
        transfer.prepare(options)
        return transfer

    def _address_options(
        self, url: str, headers: Headers, timeout: float, local_port: int | None
    ) -> Options:
        """Return the options that say where to connect, which name to expect, and what to ask."""
        lines = [f"{name}: {value}" if value.strip() else f"{name};" for name, value in headers]
        options: dict[CurlOpt, Any] = {}
        parts = urlsplit(url)
        if local_port:
            options[CurlOpt.CONNECT_TO] = (f"::127.0.0.1:{local_port}",)
        else:
            options[CurlOpt.RESOLVE] = (self._resolved(url, timeout),)
        if self._server_name and parts.scheme == "https":
            # libcurl verifies the host name in the URL. So put the expected name there, and still
            # connect to the original address.
            address = f"{_host(parts.hostname)}:{proxies.port_of(url)}"
            options[CurlOpt.CONNECT_TO] = (f"::{address}",)
            lines.append(f"Host: {parts.netloc}")
            url = parts._replace(netloc=_host(self._server_name)).geturl()
        options[CurlOpt.URL] = quote(url, safe=string.punctuation, errors="surrogateescape")
        options[CurlOpt.HTTPHEADER] = (*lines, "Expect:")
        return options

    def _resolved(self, url: str, timeout: float) -> str:
        """Return the addresses of the proxy, or else of the server, in libcurl's form."""
        first_hop = self._proxy or url
        host = unquote(urlsplit(first_hop).hostname or "")
        addresses = host_names.addresses_of(host, min(timeout, _CONNECT_TIMEOUT))
        if not addresses:
            hop = ("the proxy " if self._proxy else "") + urlsplit(public_url(first_hop)).netloc
            raise TransportError("Unreachable", f"cannot connect to {hop}: no such host")
        host = host.partition("%")[0]  # libcurl keeps an IPv6 address's zone apart.
        return f"{_host(host)}:{proxies.port_of(first_hop)}:{','.join(map(_host, addresses))}"

    def close(self) -> None:
        """Close the connections once the running requests finish. Later requests open new ones."""
        with self._lock:
            if self._multiplexer:
                self._multiplexer.close()
            self._multiplexer = None

    __del__ = close

    def _start(self, transfer: Transfer) -> Multiplexer:
        with self._lock:
            self._multiplexer = self._multiplexer or Multiplexer(MOST_AT_ONCE)
            self._multiplexer.start(transfer)
            return self._multiplexer

    def _receive(
        self, multiplexer: Multiplexer, transfer: Transfer, url: str, timeout: float
    ) -> Iterator[bytes]:
        while not isinstance(news := multiplexer.read(transfer), Ending):
            yield news
        # After a timeout, drop the connections: one may have died silently, and libcurl would go on
        # reusing it.
        if news.code == CurlECode.OPERATION_TIMEDOUT and multiplexer is self._multiplexer:
            self.close()
        # Over plain HTTP, libcurl sees no fault in an answer that ends amid its headers.
        if news.code or not transfer.status:
            raise curl_errors.explain(news, url, timeout, has_proxy=bool(self._proxy))
        if 200 <= transfer.status < 300:
            self._on_answer(news.seconds_to_first_byte, news.is_http_2)


def _host(name: str | None) -> str:
    return f"[{name}]" if name and ":" in name else name or ""


def _write_options(method: str, body: bytes | None) -> Options:
    if method == "GET":
        return {}
    # When a reused connection dies with no response, libcurl resends the request, whatever its
    # method (Curl_retry_request). The server may have applied a write by then. So the body is a
    # stream that libcurl cannot rewind, and a write without one gets a new connection.
    return {
        CurlOpt.CUSTOMREQUEST: method,
        CurlOpt.UPLOAD: True,
        CurlOpt.READFUNCTION: io.BytesIO(body or b"").read,
        CurlOpt.INFILESIZE_LARGE: len(body or b""),
        CurlOpt.FRESH_CONNECT: not body,
        # Use HTTP/1.1: API servers send HTTP/2 GOAWAYs to spread their load, and each would fail
        # the writes in flight.
        CurlOpt.HTTP_VERSION: CurlHttpVersion.V1_1,
    }


def inflate(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Decompress a gzip stream, and raise an error if it was cut off.

    libcurl can decompress too, but it accepts a stream that ends before its trailer.
    """
    member = None
    for chunk in chunks:
        data = chunk
        while data:
            if member is None or member.eof:
                member = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
            try:
                # A piece at a time, so that the size limits hold however well it compresses.
                yield member.decompress(data, _CHUNK)
            except zlib.error:
                raise TransportError("Malformed", "the answer is not valid gzip") from None
            data = member.unused_data if member.eof else member.unconsumed_tail
    if member is not None and not member.eof:
        raise TransportError("ConnectionLost", "the answer was cut off: its gzip has no trailer")


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
