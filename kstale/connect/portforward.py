"""A socket to a pod's port, through the API server."""

import socket
from typing import Any
from urllib.parse import unquote, urlsplit

from kstale.connect.client import Client, failure_of
from kstale.connect.transport import USER_AGENT
from kstale.model.failures import TransportError
from kstale.model.resources import PODS
from kstale.support.wording import excerpt


class Tunnel:
    def __init__(self, client: Client, namespace: str, pod: str, port: int) -> None:
        self._client = client
        self._port = port
        self._url = client.url(f"{PODS.path(namespace, pod)}/portforward", {"ports": port})
        self._forward: Any = None

    def dial(self) -> socket.socket:
        # Half a second to import, so only a run that forwards a port pays for it.
        from kubernetes.stream.ws_client import PortForward

        class QuietPortForward(PortForward):  # type: ignore[misc]
            def _proxy(self) -> None:
                # Its thread would print a traceback and leave the reader waiting.
                try:
                    super()._proxy()
                except Exception:
                    self.websocket.shutdown()
                    for port in self.local_ports.values():
                        port.python.close()

        self._forward = QuietPortForward(self._connect(), [self._port])
        shared = self._forward.socket(self._port)
        own: socket.socket = shared.dup()
        shared.close()
        own.settimeout(self._client.timeout)
        return own

    @property
    def complaint(self) -> str | None:
        """What the kubelet said about the last connection, such as that nothing listens."""
        said = self._forward and self._forward.error(self._port)
        return excerpt(said) if said else None

    def _connect(self) -> Any:
        import websocket

        class DrainingSocket(websocket.WebSocket):
            def recv_data_frame(self, control_frame: bool = False) -> Any:
                # Told of a cut connection, PortForward drops what it has not yet passed on.
                try:
                    return super().recv_data_frame(control_frame)
                except (websocket.WebSocketConnectionClosedException, OSError):
                    self.connected = False
                    return websocket.ABNF.OPCODE_CLOSE, None

        client = self._client
        credential = client.credentials.current()
        headers = [("User-Agent", USER_AGENT), *client.identity_headers(credential)]
        tls: dict[str, Any] = {"context": client.transport(credential).tls}
        if client.context.cluster.tls_server_name:
            tls["server_hostname"] = client.context.cluster.tls_server_name
        if client.trace:
            client.trace(f"GET {self._url} (port-forward)")
        try:
            return websocket.create_connection(
                "ws" + self._url.removeprefix("http"),
                timeout=client.timeout,
                class_=DrainingSocket,
                header=[f"{name}: {value}" for name, value in headers],
                subprotocols=["v4.channel.k8s.io"],
                sslopt=tls,
                redirect_limit=0,
                **_proxy_settings(client.proxy),
            )
        except websocket.WebSocketBadStatusException as error:
            raise failure_of(error.status_code, error.resp_body or b"") from None
        except (websocket.WebSocketException, OSError) as error:
            reason = excerpt(str(error))
            raise TransportError("Unreachable", f"the port-forward failed: {reason}") from None


def _proxy_settings(proxy: str | None) -> dict[str, Any]:
    if not proxy:
        return {"http_no_proxy": ["*"]}
    parts = urlsplit(proxy)
    if parts.scheme != "http":
        raise TransportError("Unreachable", f"cannot port-forward through a {parts.scheme} proxy")
    login = parts.username and (unquote(parts.username), unquote(parts.password or ""))
    return {
        "proxy_type": "http",
        "http_proxy_host": parts.hostname,
        "http_proxy_port": parts.port or 80,
        "http_proxy_auth": login or None,
    }
