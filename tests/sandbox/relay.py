"""A TCP relay that can hold back the server's bytes, which stalls a client's watches for real."""

import contextlib
import itertools
import socket
import threading


def pump(source, sink, flowing=None):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            if flowing:
                flowing.wait()
            sink.sendall(data)
    for end in (source, sink):
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def splice(client, server, flowing=None):
    forward = threading.Thread(target=pump, args=(client, server), daemon=True)
    forward.start()
    pump(server, client, flowing)
    forward.join()


class Relay:
    """With several ports, it is a round-robin load balancer."""

    def __init__(self, *upstream_ports):
        self._upstreams = itertools.cycle(("127.0.0.1", port) for port in upstream_ports)
        self.connections = 0
        self._flowing = threading.Event()
        self._flowing.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def stall(self):
        self._flowing.clear()

    def release(self):
        self._flowing.set()

    @contextlib.contextmanager
    def stalled(self):
        self.stall()
        try:
            yield
        finally:
            self.release()

    def close(self):
        self.release()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(
                    target=self._serve, args=(client, next(self._upstreams)), daemon=True
                ).start()

    def _serve(self, client, upstream):
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(upstream) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._splice(client, server)

    def _splice(self, client, server):
        splice(client, server, self._flowing)
