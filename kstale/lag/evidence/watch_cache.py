"""Whether the API server's watch cache of a type holds everything that etcd does.

A cache's *position* is its resource version. With an old etcd, it advances only when an object of
that type is written, so a low position proves nothing. If the position is behind, this compares
the objects in the cache with those in etcd.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.cache import GAVE_UP, OutageCounter
from kstale.cluster.connection import Cluster
from kstale.cluster.pages import Listing
from kstale.cluster.view import View
from kstale.cluster.watch_caches import CacheReader, CacheReaders, all_stored
from kstale.controllers.progress.rules import RULES
from kstale.graph import backends
from kstale.lag.replay import Fence, MissedWrite, take_fence, version_number
from kstale.lag.settings import SIDE_BY_SIDE
from kstale.model import resources
from kstale.model.controllers import API_SERVER
from kstale.model.failures import ApiError, RequestError
from kstale.model.gaps import Gap
from kstale.model.limits import ROUNDING
from kstale.model.objects import Object, Stamped
from kstale.model.reports.lag import Evidence, Freshness, LagReport, Row
from kstale.model.summaries import Summary
from kstale.model.support.clock import clock, parse_time
from kstale.model.support.parallel import Once, as_finished
from kstale.model.support.wording import listing, sentence

SOURCE = "API server"
CONNECTIONS = 8
_POLL = 0.25
Stalls = dict[resources.Resource, tuple[int, float]]
"""For each stalled cache: its position, and since when (monotonic) it has lacked a write."""


# These failures are not faults: a user may lack the rights, and an aggregated API may keep no
# cache.
_NOT_TESTABLE = {
    "Forbidden": "you may not list them",
    "Opaque": "their resource versions cannot be compared",
    "BadRequest": "their API cannot list from its cache",
    "MethodNotAllowed": "their API cannot list from its cache",
}


class CacheVerdict(Struct, frozen=True):
    row: Row
    position: int = 0
    """The lowest resource version of the cache, over all the connections."""
    failure: RequestError | None = None


def missed_writes(stored: Listing[Stamped], cached: Listing[Stamped]) -> list[MissedWrite]:
    """Return the writes that etcd had and a later list from the cache lacks, one per object."""
    revision, position = map(version_number, (stored.resource_version, cached.resource_version))
    if position >= revision:
        return []
    in_cache = {item.metadata.uid: item.metadata for item in cached.items}
    writes = []
    for item in stored.items:
        stamp = item.metadata
        version, known = version_number(stamp.resource_version), in_cache.pop(stamp.uid, None)
        if version > position and known is None:
            created = parse_time(stamp.creation_timestamp)
            writes.append(MissedWrite(version, "created", stamp.namespace, stamp.name, created))
        elif version > position:
            writes.append(MissedWrite(version, "changed", stamp.namespace, stamp.name))
    # A delete's version is unknown, but it is no later than the list's.
    writes += [
        MissedWrite(revision, "deleted", stamp.namespace, stamp.name) for stamp in in_cache.values()
    ]
    return sorted(writes, key=lambda write: write.version)


class WatchCaches:
    """Checks the watch caches for one round. Each type is fenced and checked only once."""

    def __init__(self, cluster: Cluster, threshold: float, stalls: Stalls) -> None:
        self._cluster = cluster
        self._threshold = threshold
        self._earlier_stalls = stalls
        self.stalls: Stalls = {}
        self._readers = CacheReaders.open(cluster, CONNECTIONS)
        self._outages = OutageCounter(SIDE_BY_SIDE + 8, ("Timeout", "Unreachable"))
        self._fences = Once[resources.Resource, Fence]()
        self._checks = Once[tuple[resources.Resource, bool], CacheVerdict]()
        self.findings: dict[resources.Resource, CacheVerdict] = {}
        self.probes: dict[resources.Resource, Object] = {}
        """The probe objects. A deleted one is in neither list, so only its version shows a miss."""
        self.with_custom_objects: View | None = None
        """A new View that will list the custom objects anyway. Those lists then serve as fences."""

    def close(self) -> None:
        self._readers.close()

    def fence(self, resource: resources.Resource) -> Fence:
        return self._fences.get(resource, lambda: self._take_fence(resource))

    def is_empty(self, resource: resources.Resource) -> bool:
        try:
            return self.fence(resource).empty
        except RequestError:
            return False

    def check(self, resource: resources.Resource, *, has_informer: bool = False) -> CacheVerdict:
        """Check a type's watch cache.

        There can be hundreds of custom types, so one without an informer is tried on fewer
        connections.
        """
        thorough = has_informer or resource.built_in
        finding = self._checks.get((resource, thorough), lambda: self._check(resource, thorough))
        if thorough or resource not in self.findings:
            self.findings[resource] = finding
        return finding

    def _take_fence(self, resource: resources.Resource) -> Fence:
        if self._outages.is_down:
            raise RequestError("Skipped", GAVE_UP)
        try:
            fence = self._fence_from_its_list(resource) or take_fence(self._cluster, resource)
        except RequestError as error:
            self._outages.record(error.reason)
            raise
        self._outages.record(None)
        return fence

    def _fence_from_its_list(self, resource: resources.Resource) -> Fence | None:
        view = self.with_custom_objects
        if view is None or resource.built_in or not resource.status_subresource:
            return None
        if not (version := view.version_of(resource, Summary)):
            return None
        is_empty = not view.need(resource, Summary)
        return Fence(version_number(version), self._cluster.now(), is_empty)

    def _check(self, resource: resources.Resource, thorough: bool) -> CacheVerdict:
        try:
            fence = self.fence(resource)
            every = thorough and (resource in self.probes or not fence.empty)
            readers = self._readers.pinned if every else self._readers.one_for_each_server
            finding = self._follow(resource, fence, readers)
            if finding.row.status is Freshness.STALE and not every:
                # Count how many connections reach a stale cache. If none of them does, keep the
                # first finding.
                recount = self._follow(resource, fence, self._readers.pinned)
                return recount if recount.row.status is Freshness.STALE else finding
            return finding
        except RequestError as error:
            note = sentence(f"the API server's cache could not be checked: {error}")
            row = _row(resource, Freshness.UNKNOWN, note=note)
            return CacheVerdict(
                replace(row, is_forbidden=error.reason == "Forbidden"), failure=error
            )

    def _follow(
        self, resource: resources.Resource, fence: Fence, readers: list[CacheReader]
    ) -> CacheVerdict:
        heads = _heads(resource, readers)
        positions = _positions_in(heads)
        # Most types have no objects. A cache that has none either cannot lack a write.
        are_all_empty = fence.empty and all(
            reader.takes_limit and not head.items for reader, head in heads.items()
        )
        if min(positions.values()) >= fence.version or (
            are_all_empty and resource not in self.probes
        ):
            return _fresh(resource, fence, positions)
        nothing = Listing[Stamped]([], str(fence.version))
        stored = nothing if fence.empty else all_stored(self._cluster, resource)
        listed, compared, missed = clock.monotonic(), 0, list[MissedWrite]()
        # Date each response by when it was requested, however long it takes to download.
        asked = listed
        while True:
            # A cache's content follows from its position, so only the one furthest behind need be
            # listed.
            last = min(positions, key=positions.__getitem__)
            if positions[last] != compared:
                asked = clock.monotonic()
                cached = last.content(resource)
                compared = positions[last] = version_number(cached.resource_version)
                missed = missed_writes(stored, cached) or self._missed_probe(resource, compared)
            if not missed and min(positions.values()) >= compared:
                return _fresh(resource, fence, positions)
            since = self._lacking_since(resource, compared, listed)
            lag = self._sure_lag(missed, since, asked)
            if missed and lag > self._threshold:
                self.stalls[resource] = (compared, since)
                return _stale(resource, stored, missed, lag, positions, compared)
            if asked - listed > 2 * self._threshold + 1:
                raise RequestError("Unsettled", "its position kept changing")
            if missed:
                self._cluster.feedback.progress(f"Waiting for the watch cache of {resource.name}")
                clock.sleep(_POLL)
            asked = clock.monotonic()
            positions = _positions_in(_heads(resource, list(positions)))

    def _missed_probe(self, resource: resources.Resource, position: int) -> list[MissedWrite]:
        probe = self.probes.get(resource)
        if probe is None or (version := version_number(probe.resource_version)) <= position:
            return []
        return [MissedWrite(version, "created", probe.namespace, probe.name)]

    def _lacking_since(self, resource: resources.Resource, position: int, listed: float) -> float:
        earlier_position, since = (self._earlier_stalls | self.stalls).get(resource, (None, listed))
        return since if earlier_position == position else listed

    def _sure_lag(self, missed: list[MissedWrite], since: float, asked: float) -> float:
        then = self._cluster.now() - (clock.monotonic() - asked)
        ages = [then - write.created - ROUNDING for write in missed if write.created]
        return max([asked - since, *ages])


def _heads(
    resource: resources.Resource, readers: list[CacheReader]
) -> dict[CacheReader, Listing[Stamped]]:
    if len(readers) == 1:
        return {readers[0]: readers[0].head(resource)}
    return dict(as_finished(lambda reader: reader.head(resource), readers))


def _positions_in(heads: dict[CacheReader, Listing[Stamped]]) -> dict[CacheReader, int]:
    return {reader: version_number(head.resource_version) for reader, head in heads.items()}


def _row(resource: resources.Resource, status: Freshness, **figures: Any) -> Row:
    return Row(
        source=SOURCE,
        name=API_SERVER,
        group=resource.group,
        resource=resource.plural,
        status=status,
        evidence=Evidence.WATCH_CACHE,
        **figures,
    )


def _fresh(
    resource: resources.Resource, fence: Fence, positions: dict[CacheReader, int]
) -> CacheVerdict:
    position = min(positions.values())
    row = _row(
        resource,
        Freshness.FRESH,
        store_resource_version=str(position),
        server_resource_version=str(fence.version),
        unseen_events=0,
        lag_seconds=0.0,
        connections=len(positions),
        connections_behind=0,
    )
    return CacheVerdict(row, position)


def _stale(
    resource: resources.Resource,
    stored: Listing[Stamped],
    missed: list[MissedWrite],
    lag: float,
    positions: dict[CacheReader, int],
    position: int,
) -> CacheVerdict:
    # A delete's version is unknown, so only a cache at the very same position is sure to lack it.
    needed = max([position + 1, *(write.version for write in missed if write.verb != "deleted")])
    behind = [reader for reader, at in positions.items() if at < needed]
    note = None
    if len(behind) < len(positions):
        note = f"{len(behind)} of {len(positions)} connections reached a cache that is behind"
        servers = {reader.server for reader in positions} - {""}
        stalled = sorted({reader.server for reader in behind} - {""})
        if len(servers) > len(stalled) > 0:
            note += (
                f": {len(stalled)} of the {len(servers)} API servers seen, at {listing(stalled)}."
            )
        else:
            note += ", so only some of the API servers are."
    row = _row(
        resource,
        Freshness.STALE,
        store_resource_version=str(position),
        server_resource_version=stored.resource_version,
        unseen_events=len(missed),
        lag_seconds=round(lag, 3),
        # A list shows only the last write to each object.
        lower_bound=True,
        note=note,
        oldest_unseen=missed[0].describe(resource),
        connections=len(positions),
        connections_behind=len(behind),
    )
    return CacheVerdict(row, position)


# Which watch caches to check, and which stale rows they explain.
#
# A write passes through the API server's watch cache before any controller can see it.


def cached_types(view: View) -> list[resources.Resource]:
    """Return the types that have a watch cache, which Events and aggregated APIs do not."""
    extensions = backends.extension_groups(view)
    return [
        resource
        for resource in view.resources.preferred
        if resource.stored
        and "watch" in resource.verbs
        and resource != resources.EVENTS
        and resource.group not in extensions
    ]


def watch_cache_rows(findings: Mapping[resources.Resource, CacheVerdict]) -> LagReport:
    report, untested = LagReport(), defaultdict(list)
    for resource, finding in findings.items():
        if finding.failure and finding.failure.reason in _NOT_TESTABLE:
            untested[_NOT_TESTABLE[finding.failure.reason]].append(resource.name)
        else:
            report.items.append(finding.row)
    for reason, names in untested.items():
        report.not_tested(
            f"The API server's caches of {listing(sorted(names))} were not tested, as {reason}."
        )
    return report


def unlistable_types(findings: Mapping[resources.Resource, CacheVerdict]) -> list[Gap]:
    """Return the custom types that the server fails to list, whoever asks."""
    return [
        finding.failure.gap(resource.name)
        for resource, finding in findings.items()
        if isinstance(finding.failure, ApiError)
        and finding.failure.reason not in _NOT_TESTABLE
        and (finding.failure.code >= 500 or finding.failure.code == 429)
        and not resource.built_in
    ]


def stale_cache_before(row: Row, stale: Collection[str]) -> str | None:
    """Return the type whose stale watch cache explains a row, if any.

    An informer's row already has the answer, in `follows_from`.
    """
    if row.evidence not in (Evidence.PROBE, Evidence.GENERATION, Evidence.STATUS):
        return row.follows_from
    watched = [row.type_name]
    # A probe has no Pods, so only its own type can keep its controller from answering.
    if row.evidence is not Evidence.PROBE and not row.is_about_operator:
        duties = (rule.duty for rule in RULES if rule.duty.controller == row.name)
        watched += (duty.watched.name for duty in duties)
    return next((name for name in watched if name in stale), None)
