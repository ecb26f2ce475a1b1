"""A port on loopback that leads to a Pod's port, through a WebSocket to the API server.

The `kubernetes` package speaks the port-forward protocol. libcurl opens the connection and carries
its bytes, so that credentials, proxies and TLS work as they do for any other request:

    the scrape <-> a local port <-> PortForward <-> libcurl <-> the API server
"""

import contextlib
import functools
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import websocket
from kubernetes.stream.ws_client import PortForward

from kstale.client.client import Client, failure_of
from kstale.client.multiplexer import SWITCHING_PROTOCOLS
from kstale.client.transport import Response
from kstale.model.failures import ApiError, RequestError
from kstale.model.resources import PODS
from kstale.model.support.wording import excerpt

_CHUNK = 64 * 1024
_PROTOCOL = ("Sec-WebSocket-Protocol", "v4.channel.k8s.io")


class Tunnel:
    def __init__(self, client: Client, namespace: str, pod: str, port: int) -> None:
        self._client, self._port = client, port
        self._path, self._query = f"{PODS.path(namespace, pod)}/portforward", {"ports": port}
        self._forward: _PortForward | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[int]:
        """Open a port-forward, and yield a port on 127.0.0.1 that takes one connection to it."""
        with self._upgraded() as response, socket.create_server(("127.0.0.1", 0)) as listener:
            near, far = socket.socketpair()
            _in_thread(_pour, response.chunks, far)
            _in_thread(_drain, far, response.send)
            self._forward = _PortForward(_WebSocket(near), [self._port])
            listener.settimeout(self._client.timeout)
            _in_thread(_serve_once, listener, self._forward.socket(self._port))
            yield listener.getsockname()[1]

    @property
    def complaint(self) -> str | None:
        """The kubelet's error for the last connection, such as that nothing is listening."""
        said = self._forward.error(self._port) if self._forward is not None else None
        return excerpt(said) if said else None

    @contextlib.contextmanager
    def _upgraded(self) -> Iterator[Response]:
        client = self._client
        url, credential = client.url(self._path, self._query), client.credentials.current()
        headers = [*client.identity_headers(credential), _PROTOCOL]
        # The tunnel outlasts the request inside it, so that a timeout is reported as one.
        with client.transport(credential).open(
            "GET", url, headers, client.timeout + 1, shown_as=url, as_websocket=True
        ) as response:
            if response.status == SWITCHING_PROTOCOLS:
                yield response
                return
        raise self._refusal(response.status)

    def _refusal(self, status: int) -> ApiError:
        """Find out why the server refused the WebSocket upgrade.

        libcurl drops the body of that response, so this sends a plain request to get the same
        error.
        """
        try:
            self._client.request("GET", self._path, self._query)
        except ApiError as error:
            if error.code == status:
                return error
        return failure_of(status, b"")


class _WebSocket(websocket.WebSocket):
    """A WebSocket whose handshake libcurl has already made."""

    def __init__(self, upgraded: socket.socket) -> None:
        super().__init__()
        self.sock, self.connected = upgraded, True

    def recv_data_frame(self, control_frame: bool = False) -> Any:
        """Report a cut connection as a close, or PortForward drops what it has not passed on."""
        try:
            return super().recv_data_frame(control_frame)
        except (websocket.WebSocketException, OSError):
            self.connected = False
            return websocket.ABNF.OPCODE_CLOSE, None


class _PortForward(PortForward):  # type: ignore[misc]
    def _proxy(self) -> None:
        """Close the sockets on any failure. Its thread would print a traceback and leave them."""
        with contextlib.suppress(Exception):
            super()._proxy()
        self.websocket.shutdown()
        for port in self.local_ports.values():
            port.python.close()


# Copying bytes between the parts. On any failure, the scrape just sees its connection close.


def _in_thread(work: Callable[..., None], *arguments: Any) -> None:
    def run() -> None:
        with contextlib.suppress(OSError, RequestError):
            work(*arguments)

    threading.Thread(target=run, daemon=True).start()


def _serve_once(listener: socket.socket, pod: socket.socket) -> None:
    with contextlib.closing(pod):
        with listener:
            scrape, _ = listener.accept()
        with scrape:
            _in_thread(_pour, _chunks_from(scrape), pod)
            _pour(_chunks_from(pod), scrape)


def _chunks_from(source: socket.socket) -> Iterator[bytes]:
    return iter(functools.partial(source.recv, _CHUNK), b"")


def _pour(chunks: Iterable[bytes], sink: socket.socket) -> None:
    """Send the chunks, and then tell the other end that no more will come."""
    try:
        for chunk in chunks:
            sink.sendall(chunk)
    finally:
        sink.shutdown(socket.SHUT_WR)


def _drain(source: socket.socket, send: Callable[[bytes], None]) -> None:
    with source:
        for chunk in _chunks_from(source):
            send(chunk)
