"""Fences: resource versions that mark a point in time.

Every earlier write has a version at or below the fence. So a cache that has reached the fence has
seen them all.
"""

from dataclasses import dataclass, field, replace

from kstale.cluster.connection import Cluster
from kstale.cluster.watch_caches import first_stored
from kstale.model.failures import RequestError
from kstale.model.resources import Resource
from kstale.model.support.clock import clock


@dataclass(frozen=True)
class Fence:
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
    page = first_stored(cluster, resource)
    empty = not (page.items or page.next_page)
    return Fence(version_number(page.resource_version), cluster.now(), empty)


def version_number(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 100):
        raise RequestError("Opaque", "this API's resource versions cannot be compared")
    return int(text)
