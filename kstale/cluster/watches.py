"""Metadata-only watches."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import msgspec

from kstale.cluster.connection import Cluster
from kstale.cluster.pages import METADATA
from kstale.connect.client import failure_of
from kstale.connect.transport import MIB, Response
from kstale.model.decoding import decode_json
from kstale.model.failures import RequestError, TransportError
from kstale.model.objects import Metadata, Partial
from kstale.model.resources import Resource

MAX_EVENT_BYTES = 16 * MIB


class _Envelope(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 500


@dataclass(frozen=True)
class WatchEvent:
    type: str
    metadata: Metadata


@dataclass(frozen=True)
class Ending:
    """How a watch that the server closed went."""

    lasted: float
    quiet_for: float


def watch(
    cluster: Cluster,
    resource: Resource,
    after: int,
    seconds: int,
    handle: Callable[[WatchEvent], bool],
) -> Ending | None:
    """Pass each event to `handle` while it returns True. None means that it asked to stop.

    A retry starts over, so `handle` can see an event twice.
    """

    def consume(response: Response) -> Ending | None:
        started = last_event = time.monotonic()
        for event in parse_events(response.chunks):
            last_event = time.monotonic()
            if not handle(event):
                return None
        return Ending(time.monotonic() - started, time.monotonic() - last_event)

    query = {
        "watch": "true",
        "resourceVersion": str(after),
        "timeoutSeconds": str(seconds),
        "allowWatchBookmarks": "true",
    }
    headers = {"Accept": METADATA}
    return cluster.client.exchange(
        "GET", resource.path(), query, headers, consume, extra_time=seconds
    )


def parse_events(chunks: Iterable[bytes]) -> Iterator[WatchEvent]:
    unfinished = bytearray()
    for chunk in chunks:
        unfinished += chunk
        if b"\n" in chunk:
            *lines, rest = bytes(unfinished).split(b"\n")
            unfinished = bytearray(rest)
            yield from (_parse_event(line) for line in lines if line.strip())
        if len(unfinished) > MAX_EVENT_BYTES:
            raise RequestError(
                "TooLarge", f"an event passed the {MAX_EVENT_BYTES // MIB} MiB limit"
            )
    if unfinished.strip():
        raise TransportError("ConnectionLost", "the watch was cut off inside an event")


def _parse_event(line: bytes) -> WatchEvent:
    envelope = decode_json(line, _Envelope)
    # A failure comes as an event, under HTTP 200.
    if envelope.type == "ERROR":
        raise failure_of(decode_json(envelope.object, _Failure).code, bytes(envelope.object))
    return WatchEvent(envelope.type, decode_json(envelope.object, Partial).metadata)
