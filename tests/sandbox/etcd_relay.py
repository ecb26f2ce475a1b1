"""A relay between an API server and etcd that freezes a watch cache, while reads and writes go on.

The traffic is plain HTTP/2. A watch is a stream that has delivered data and is still open.
"""

import contextlib
import socket
import struct
import threading

from tests.sandbox.relay import Relay

_DATA, _HEADERS, _RESET, _WINDOW_UPDATE = 0, 1, 3, 8
_END_STREAM = 1
_PREFACE_LENGTH = 24


def _frames(reader):
    while len(header := reader.read(9)) == 9:
        stream = int.from_bytes(header[5:]) & 0x7FFFFFFF
        yield header[3], header[4], stream, header + reader.read(int.from_bytes(header[:3]))


class _Connection:
    def __init__(self, client, etcd):
        self._client, self._etcd = client, etcd
        self._to_client, self._to_etcd = threading.Lock(), threading.Lock()
        self._open, self._frozen, self._held = set(), set(), []

    def freeze(self):
        with self._to_client:
            self._frozen = set(self._open)

    def thaw(self):
        with self._to_client, contextlib.suppress(OSError):
            held, self._held, self._frozen = self._held, [], set()
            self._client.sendall(b"".join(held))

    def run(self):
        threading.Thread(target=self._until_closed, args=[self._upward], daemon=True).start()
        self._until_closed(self._downward)

    def _until_closed(self, pump):
        with contextlib.suppress(OSError, ValueError):
            pump()
        for end in (self._client, self._etcd):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _send_to_etcd(self, data):
        with self._to_etcd:
            self._etcd.sendall(data)

    def _upward(self):
        with self._client.makefile("rb") as reader:
            self._send_to_etcd(reader.read(_PREFACE_LENGTH))
            for *_, frame in _frames(reader):
                self._send_to_etcd(frame)

    def _downward(self):
        with self._etcd.makefile("rb") as reader:
            for kind, flags, stream, frame in _frames(reader):
                with self._to_client:
                    if kind == _DATA and stream in self._frozen:
                        self._hold(frame)
                        continue
                    if kind == _DATA:
                        self._open.add(stream)
                    if kind == _RESET or (kind in (_DATA, _HEADERS) and flags & _END_STREAM):
                        self._open.discard(stream)
                    self._client.sendall(frame)

    def _hold(self, frame):
        self._held.append(frame)
        # Held bytes would use up the connection's window, and stop the other streams too.
        if size := len(frame) - 9:
            self._send_to_etcd(struct.pack(">IBII", 4 << 8 | _WINDOW_UPDATE, 0, 0, size))


class EtcdRelay(Relay):
    def __init__(self, etcd_port):
        self._connections = []
        super().__init__(etcd_port)
        self.url = self.url.replace("https:", "http:")

    def stall(self):
        for connection in self._connections:
            connection.freeze()

    def release(self):
        for connection in self._connections:
            connection.thaw()

    def _splice(self, client, server):
        connection = _Connection(client, server)
        self._connections.append(connection)
        connection.run()
