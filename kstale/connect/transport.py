"""HTTP with a deadline on the whole exchange and a limit on the size of the answer."""

import base64
import contextlib
import socket
import ssl
import threading
import time
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3 import exceptions

from kstale import __version__
from kstale.connect.deadlines import Deadline
from kstale.model.failures import RequestError, TransportError
from kstale.support.errors import KstaleError
from kstale.support.wording import public_url

MAX_CONNECTIONS = 64
MIB = 1024 * 1024
USER_AGENT = f"kstale/{__version__}"
_CONNECT_TIMEOUT = 10.0
_CHUNK = 256 * 1024

warnings.filterwarnings("ignore", category=exceptions.InsecureRequestWarning)

RequestLog = Callable[[str], None]
Dial = Callable[[], socket.socket]


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    chunks: Iterator[bytes]

    def read(self, limit: int) -> bytes:
        parts, size = [], 0
        for chunk in self.chunks:
            size += len(chunk)
            if size > limit:
                raise RequestError("TooLarge", f"the answer passed the {limit // MIB} MiB limit")
            parts.append(chunk)
        return b"".join(parts)


class Transport:
    """A connection pool with one TLS identity. It follows no redirect and retries nothing."""

    def __init__(
        self,
        tls: ssl.SSLContext,
        *,
        server_name: str | None = None,
        proxy: str | None = None,
        dial: Dial | None = None,
        trace: RequestLog | None = None,
        connections: int = MAX_CONNECTIONS,
        on_answer: Callable[[float], None] = lambda _seconds: None,
    ) -> None:
        """`on_answer` is told how long each success took to begin, once it had been asked for."""
        self.tls = tls
        self._trace = trace
        self._slots = threading.BoundedSemaphore(connections)
        self._pools = _pool_manager(
            proxy,
            maxsize=connections,
            ssl_context=tls,
            cert_reqs=tls.verify_mode,
            server_hostname=server_name,
        )
        self._pools.pool_classes_by_scheme = {
            scheme: _timed(pool, dial, on_answer)
            for scheme, pool in self._pools.pool_classes_by_scheme.items()
        }

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | list[tuple[str, str]],
        timeout: float,
        body: bytes | None = None,
        *,
        shown_as: str | None = None,
    ) -> Iterator[Response]:
        # Not a dict, which would merge repeated headers such as Impersonate-Group.
        sent = urllib3.HTTPHeaderDict(headers)
        sent["User-Agent"] = USER_AGENT
        with self._slots:
            deadline, answer, outcome = Deadline(timeout), None, "failed"
            try:
                answer = self._pools.urlopen(
                    method,
                    url,
                    body=body,
                    headers=sent,
                    timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_TIMEOUT), read=timeout),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                outcome = str(answer.status)
                yield Response(answer.status, answer.headers, _chunks(answer, deadline))
            except (exceptions.HTTPError, HTTPException, OSError) as error:
                raise _explain(error, url, timeout, deadline.passed) from None
            finally:
                deadline.cancel()
                if answer is not None:
                    # A finished body has already given its connection back to the pool.
                    answer.close()
                    answer.release_conn()
                if self._trace:
                    self._trace(f"{method} {shown_as or public_url(url)} {outcome}")

    def close(self) -> None:
        self._pools.clear()


def _chunks(answer: urllib3.BaseHTTPResponse, deadline: Deadline) -> Iterator[bytes]:
    def received() -> Iterator[bytes]:
        yield from answer.stream(_CHUNK, decode_content=False)
        # Without a length, a cut socket looks like the end of the body.
        if deadline.passed:
            raise TimeoutError

    gzipped = answer.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
    return inflate(received()) if gzipped else received()


def inflate(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """urllib3 accepts a gzip stream that stops short of its trailer, which hides a cut."""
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


def _pool_manager(proxy: str | None, **settings: Any) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(**settings)
    try:
        parts = urlsplit(proxy)
        if parts.scheme.startswith("socks5"):
            from urllib3.contrib.socks import SOCKSProxyManager

            # Go leaves name resolution to the proxy.
            return SOCKSProxyManager(parts._replace(scheme="socks5h").geturl(), **settings)
        login = parts.username and f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers = urllib3.make_headers(proxy_basic_auth=login or None)
        return urllib3.ProxyManager(public_url(proxy), proxy_headers=headers, **settings)
    except ValueError:
        raise KstaleError(
            f"the proxy {public_url(proxy)} is not an http(s) or socks5 URL"
        ) from None


def _timed(pool: Any, dial: Dial | None, on_answer: Callable[[float], None]) -> Any:
    class Connection(pool.ConnectionCls):  # type: ignore[misc]
        def _new_conn(self) -> Any:
            return dial() if dial else super()._new_conn()

        def request(self, *args: Any, **settings: Any) -> None:
            self._asked = time.monotonic()
            super().request(*args, **settings)

        def getresponse(self) -> Any:
            deadline = Deadline.of_thread.current
            deadline.sock = self.sock
            if deadline.passed:
                raise TimeoutError
            answer = super().getresponse()
            if answer.status < 300:
                on_answer(time.monotonic() - self._asked)
            return answer

    return type(pool.__name__, (pool,), {"ConnectionCls": Connection})


def _explain(error: Exception, url: str, timeout: float, timed_out: bool) -> TransportError:
    host = urlsplit(public_url(url)).netloc
    if isinstance(error, exceptions.ProxyError):
        cause = _root_cause(error.original_error)
        return TransportError("Unreachable", f"the proxy did not connect to {host}: {cause}")
    if isinstance(error, exceptions.NewConnectionError):
        return TransportError("Unreachable", f"cannot connect to {host}: {_root_cause(error)}")
    if timed_out or isinstance(error, exceptions.TimeoutError | TimeoutError):
        return TransportError("Timeout", f"{host} did not finish answering within {timeout:.3g}s")
    inner = error.args[0] if error.args else None
    if isinstance(inner, ssl.SSLCertVerificationError):
        reason = inner.verify_message
        return TransportError("Untrusted", f"the certificate of {host} is not trusted: {reason}")
    if isinstance(inner, ssl.SSLError) and not isinstance(inner, ssl.SSLEOFError):
        detail = str(inner.reason or "error").lower().replace("_", " ")
        return TransportError("TLSFailed", f"TLS with {host} failed: {detail}")
    if isinstance(error, exceptions.LocationValueError):
        return TransportError("InvalidURL", f"{public_url(url)} is not a valid URL")
    return TransportError("ConnectionLost", f"the answer from {host} was cut off")


def _root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(getattr(error, "strerror", None) or error).lower()


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
