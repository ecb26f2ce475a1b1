"""Asking the API server for the writes that came after a resource version.

The end of the file finds *fences*: resource versions that mark a point in time.
"""

from msgspec import Struct, field
from msgspec.structs import replace

from kstale.cluster import watch_caches
from kstale.cluster.connection import Cluster
from kstale.cluster.watches import WatchEvent, watch
from kstale.model.failures import ApiError, RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import managed_fields
from kstale.model.resources import Resource
from kstale.model.support.clock import clock, parse_time

MAX_EVENTS = 100_000
# A busy proxy can delay the start of a watch, so later tries ask for a longer one.
_WATCH_SECONDS = (1, 2, 2, 3, 3)
_GAUGE_MODULUS = 10**15
_VERBS = {"ADDED": "created", "MODIFIED": "changed", "DELETED": "deleted"}


class MissedWrite(Struct, frozen=True):
    version: int
    verb: str
    namespace: str | None
    name: str
    created: float | None = None
    """For a create, its time, rounded down to the second."""
    not_before: float | None = None
    """The earliest time of the write. It may be much later, as a delete leaves no timestamp."""

    def describe(self, resource: Resource) -> str:
        place = f" in {self.namespace}" if self.namespace else ""
        return f"{self.verb} {resource.kind.lower()}/{self.name}{place}"


class Replay(Struct):
    writes: list[MissedWrite] = []
    """The writes up to the fence."""
    later: MissedWrite | None = None
    """The first write past the fence."""
    shortfall: str | None = None
    """Why `writes` may be incomplete."""


def restore_digits(gauge: int, near: int) -> int:
    """Recover a full resource version from the gauge, which keeps only its last 15 digits.

    Return the version closest to `near` that ends in those digits.
    """
    if gauge <= 0 or near < _GAUGE_MODULUS // 2:
        return gauge
    laps = max(0, (near - gauge + _GAUGE_MODULUS // 2) // _GAUGE_MODULUS)
    return gauge + laps * _GAUGE_MODULUS


def replay(cluster: Cluster, resource: Resource, after: int, fence: int) -> Replay:
    """Watch a type from version `after`, and collect the writes up to `fence`.

    If the two are equal, wait briefly for the next write instead.
    """
    found = Replay()
    position = after

    def handle(event: WatchEvent) -> bool:
        nonlocal position
        version = version_number(event.metadata.resource_version)
        if event.type in _VERBS and version > fence:
            found.later = _to_write(event, version)
        elif event.type in _VERBS and version > position:
            found.writes.append(_to_write(event, version))
        position = max(position, version)
        if len(found.writes) >= MAX_EVENTS:
            found.shortfall = f"the replay stopped at its limit of {MAX_EVENTS:,} writes"
        return not found.shortfall and (position < fence or (after == fence and not found.later))

    try:
        for seconds in _WATCH_SECONDS:
            ending = watch(cluster, resource, position, seconds, handle)
            # A watch has no end marker, so count it as complete only if it ran for most of a second
            # and ended in silence.
            if ending is None or (ending.lasted > 0.7 and ending.quiet_for > 0.25):
                return found
        found.shortfall = "the server kept ending the replay early"
    except RequestError as error:
        if isinstance(error, ApiError) and error.code == 410 and not found.writes:
            return _from_list(cluster, resource, after, fence)
        found.shortfall = f"the replay failed: {error}"
    return found


def _from_list(cluster: Cluster, resource: Resource, after: int, fence: int) -> Replay:
    """Find missed writes with a list, when the server no longer has the history to replay.

    Any object that is newer than the cache is a write that the cache has missed.
    """
    shortfall = "the server no longer has the history since this cache's version"
    listed = cluster.view().objects(resource)
    if isinstance(listed, Gap):
        return Replay(shortfall=f"{shortfall}, and a list failed: {listed.message}")
    objects = [obj for obj in listed if obj.resource_version.isdecimal()]
    writes = [
        MissedWrite(
            int(obj.resource_version), "wrote", obj.namespace, obj.name, not_before=obj.created
        )
        for obj in objects
        if after < int(obj.resource_version) <= fence
    ]
    return Replay(sorted(writes, key=lambda write: write.version), shortfall=shortfall)


def _to_write(event: WatchEvent, version: int) -> MissedWrite:
    metadata = event.metadata
    born = parse_time(metadata.creation_timestamp)
    created = born if event.type == "ADDED" else None
    edits = (
        []
        if created
        else [parse_time(entry.time) for entry in managed_fields(metadata.managed_fields)]
    )
    not_before = max(filter(None, [born, *edits]), default=None)
    return MissedWrite(
        version, _VERBS[event.type], metadata.namespace, metadata.name, created, not_before
    )


# Fences: resource versions that mark a point in time.
#
# Every earlier write has a version at or below the fence. So a cache that has reached the fence has
# seen them all.


class Fence(Struct, frozen=True):
    version: int
    at: float
    """Every write up to the version was made by this time."""
    empty: bool = False
    """Whether the type had no objects."""
    taken: float = field(default_factory=clock.monotonic)

    def realigned(self, now: float) -> "Fence":
        """Return the fence with its time recomputed from the current server time.

        The estimate of the server's clock improves during a run, and that must not count as lag.
        """
        return replace(self, at=now - (clock.monotonic() - self.taken))


def take_fence(cluster: Cluster, resource: Resource) -> Fence:
    page = watch_caches.first_stored(cluster, resource)
    empty = not (page.items or page.next_page)
    return Fence(version_number(page.resource_version), cluster.now(), empty)


def version_number(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 100):
        raise RequestError("Opaque", "this API's resource versions cannot be compared")
    return int(text)
