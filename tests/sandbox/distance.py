"""A TCP relay that puts a server far away: it delays every byte, and limits no throughput."""

import asyncio
import contextlib
import threading

_CHUNK = 256 * 1024


class Distance:
    def __init__(self, port, round_trip):
        self._port, self._one_way = port, round_trip / 2
        self._connections = set()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        self._server = self._loop.run_until_complete(listening)
        self.url = f"https://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self):
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections)

    async def _serve(self, from_client, to_client):
        self._connections.add(asyncio.current_task())
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(to_client):
            # TCP's handshake, which loopback has finished at once.
            await asyncio.sleep(2 * self._one_way)
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
            with contextlib.closing(to_server):
                await asyncio.gather(
                    self._carry(from_client, to_server), self._carry(from_server, to_client)
                )
        self._connections.remove(asyncio.current_task())

    async def _carry(self, source, sink):
        def deliver(data):
            if not sink.is_closing():
                sink.write(data)

        while data := await source.read(_CHUNK):
            self._loop.call_later(self._one_way, deliver, data)
        await asyncio.sleep(self._one_way)
        sink.close()
