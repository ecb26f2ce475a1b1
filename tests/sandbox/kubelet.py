"""A stand-in kubelet that serves only logs, and port-forwards to ports on loopback."""

import base64
import contextlib
import hashlib
import socket
import struct
import threading

from websocket import ABNF

from tests.sandbox.servers import Server
from tests.sandbox.staging import name_of, timestamp
from tests.sandbox.workloads import bind

_HANDSHAKE_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Kubelet(Server):
    def __init__(self, plane):
        super().__init__(self._serve, plane.serving)
        self.logs = {}
        """The file that holds each pod's log."""
        self.ports = {}
        """The local port behind each pod's name."""

    def node(self, stage, control_plane=True):
        labels = {"node-role.kubernetes.io/control-plane": ""} if control_plane else None
        return stage.node(labels=labels, daemonEndpoints={"kubeletEndpoint": {"Port": self.port}})

    def place(self, stage, pod, port=None):
        """Bind a Pod to a new Node of this kubelet."""
        bind(stage.api, pod, self.node(stage, control_plane=False))
        self.ports[name_of(pod)] = port

    def _serve(self, exchange):
        if not exchange.route.startswith("/containerLogs/"):
            self._forward(exchange)
            return
        lines = self.logs[exchange.route.split("/")[-2]].read_text().splitlines(keepends=True)
        exchange.reply(200, "".join(f"{timestamp()} {line}" for line in lines))

    def _forward(self, exchange):
        exchange.close_connection = True
        key = exchange.headers["Sec-WebSocket-Key"] + _HANDSHAKE_SALT
        exchange.send_response(101)
        exchange.send_header("Upgrade", "websocket")
        exchange.send_header("Connection", "Upgrade")
        exchange.send_header("Sec-WebSocket-Protocol", "v4.channel.k8s.io")
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        exchange.send_header("Sec-WebSocket-Accept", accept)
        exchange.end_headers()

        def send(channel, data):
            exchange.wfile.write(
                ABNF(1, 0, 0, 0, ABNF.OPCODE_BINARY, 0, bytes([channel]) + data).format()
            )

        for channel in (0, 1):
            send(channel, struct.pack("<H", int(exchange.query["port"])))
        try:
            pod = socket.create_connection(("127.0.0.1", self.ports[exchange.route.split("/")[-1]]))
        except OSError:
            send(1, b"error forwarding port: connection refused")
            return
        with pod, contextlib.suppress(OSError):
            threading.Thread(target=_unframe, args=(exchange.rfile, pod), daemon=True).start()
            while data := pod.recv(32768):
                send(0, data)
        socket.socket.shutdown(exchange.connection, socket.SHUT_WR)


def _unframe(stream, pod):
    with contextlib.suppress(OSError, ValueError, struct.error):
        while True:
            first, second = struct.unpack("BB", stream.read(2))
            if first & 0x0F == ABNF.OPCODE_CLOSE:
                break
            length = second & 0x7F
            if length > 125:
                length = int.from_bytes(stream.read(2 if length == 126 else 8))
            pod.sendall(ABNF.mask(stream.read(4), stream.read(length))[1:])
    with contextlib.suppress(OSError):
        pod.shutdown(socket.SHUT_RDWR)
