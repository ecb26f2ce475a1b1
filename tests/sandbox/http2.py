"""An HTTP/2 server that fails a request in the ways that a real one does only by chance."""

import contextlib
import socket
import socketserver
import ssl
import threading
from typing import NamedTuple

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import RequestReceived, StreamEnded
from h2.exceptions import ProtocolError


class Stream(NamedTuple):
    connection: int
    method: str
    path: str


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        self.h2 = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
        self.h2.initiate_connection()
        heads = {}
        with (
            contextlib.suppress(OSError, ProtocolError),
            self.server.tls.wrap_socket(self.request, server_side=True) as self.socket,
        ):
            while data := self.socket.recv(65536):
                for event in self.h2.receive_data(data):
                    if isinstance(event, RequestReceived):
                        heads[event.stream_id] = dict(event.headers)
                    elif isinstance(event, StreamEnded):
                        self._serve(event.stream_id, heads[event.stream_id])
                self.socket.sendall(self.h2.data_to_send())

    def _serve(self, number, head):
        stream = Stream(self.client_address[1], head[":method"], head[":path"])
        self.server.streams.append(stream)
        getattr(self, self.server.choose(stream))(number)

    def answer(self, number):
        self.h2.send_headers(number, [(":status", "200")])
        self.h2.send_data(number, b"{}", end_stream=True)

    def refuse(self, number):
        self.h2.reset_stream(number, ErrorCodes.REFUSED_STREAM)

    def cut(self, number):
        self.h2.send_headers(number, [(":status", "200")])
        self.h2.send_data(number, b"{")
        self.h2.reset_stream(number, ErrorCodes.INTERNAL_ERROR)

    def go_away(self, number):
        self.h2.close_connection(last_stream_id=max(number - 2, 0))

    def die(self, _number):
        self.socket.shutdown(socket.SHUT_RDWR)

    def ignore(self, _number):
        pass


class Http2Server(socketserver.ThreadingTCPServer):
    """`choose` names what to do with each Stream: answer, refuse, cut, go_away, die or ignore."""

    daemon_threads = True

    def __init__(self, certificate, choose):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*certificate)
        self.tls.set_alpn_protocols(["h2"])
        self.choose, self.streams = choose, []
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
