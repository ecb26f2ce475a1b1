"""Watches: of a whole type's metadata, and of one object in full."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct

from kstale.client.client import JSON, failure_of
from kstale.client.transport import MIB, Response
from kstale.cluster.connection import Cluster
from kstale.cluster.pages import METADATA, named
from kstale.model import decoding
from kstale.model.documents import Document
from kstale.model.failures import RequestError, TransportError
from kstale.model.gaps import Gap
from kstale.model.objects import Metadata, Object, Partial
from kstale.model.resources import Resource
from kstale.model.support.clock import clock

MAX_EVENT_BYTES = 16 * MIB
_MOST_VERSIONS = 200


class _Envelope(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 500


class WatchEvent(Struct, frozen=True):
    type: str
    metadata: Metadata


class Ending(Struct, frozen=True):
    """For a watch that the server closed: the seconds since it began, and since its last event."""

    lasted: float
    quiet_for: float


def watch(
    cluster: Cluster,
    resource: Resource,
    after: int,
    seconds: int,
    handle: Callable[[WatchEvent], bool],
) -> Ending | None:
    """Watch a type's metadata, and pass each event to `handle` until that returns False.

    Return None if `handle` stopped the watch. A retry starts over, so it can see an event twice.
    """

    def consume(response: Response) -> Ending | None:
        started = last_event = clock.monotonic()
        for event in parse_events(response.chunks):
            last_event = clock.monotonic()
            if not handle(event):
                return None
        return Ending(clock.monotonic() - started, clock.monotonic() - last_event)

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


def watch_versions(
    cluster: Cluster,
    seconds: float,
    target: Object,
    is_enough: Callable[[Sequence[Document]], bool],
) -> Sequence[Document] | Gap:
    """Watch one object, and return its current version and the version after each later write."""

    def consume(response: Response) -> list[Document]:
        versions: list[Document] = []
        for event in envelopes(response.chunks):
            versions.append(decoding.decode_json(event.object, Document))
            if len(versions) == _MOST_VERSIONS or is_enough(versions):
                break
        return versions

    whole = math.ceil(seconds)
    query = {"watch": "true", "timeoutSeconds": str(whole), **named(target.name)}
    path = target.resource.path(target.namespace)
    try:
        return cluster.client.exchange(
            "GET", path, query, {"Accept": JSON}, consume, extra_time=whole
        )
    except RequestError as error:
        return error.gap(target.resource.name, target.namespace)


def parse_events(chunks: Iterable[bytes]) -> Iterator[WatchEvent]:
    for event in envelopes(chunks):
        yield WatchEvent(event.type, decoding.decode_json(event.object, Partial).metadata)


def envelopes(chunks: Iterable[bytes]) -> Iterator[_Envelope]:
    """Yield the events of a watch, each with its object still as JSON."""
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


def _parse_event(line: bytes) -> _Envelope:
    envelope = decoding.decode_json(line, _Envelope)
    # A failure comes as an event, under HTTP 200.
    if envelope.type == "ERROR":
        raise failure_of(
            decoding.decode_json(envelope.object, _Failure).code, bytes(envelope.object)
        )
    return envelope
