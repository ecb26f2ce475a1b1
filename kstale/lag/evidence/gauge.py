"""Measuring how far one informer is behind, from its resource version gauge."""

from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.scrapes import InformerKey, Scrape, restarted_between
from kstale.lag.evidence.watch_cache import CacheVerdict, WatchCaches
from kstale.lag.replay import Fence, MissedWrite, Replay, replay, restore_digits, take_fence
from kstale.lag.settings import FILTERED_ALLOWANCE, Settings
from kstale.model.failures import RequestError
from kstale.model.limits import ROUNDING
from kstale.model.reports.lag import Evidence, Freshness, Row
from kstale.model.resources import Resource, Resources
from kstale.model.support.clock import format_duration
from kstale.model.support.parallel import Once
from kstale.model.support.wording import sentence

Replays = Once[tuple[Resource, int], Replay]
"""Replays by type and version, shared since informers at one version lack the same writes."""


def resource_of(resources: Resources, key: InformerKey) -> Resource | None:
    def guessed(resource: Resource) -> bool:
        # Cluster API derives the plural from the kind.
        kind = resource.kind.lower()
        plurals = (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies")
        return resource.group == key.group and key.resource in plurals

    return resources.find(key.group, key.resource) or next(
        filter(guessed, resources.preferred), None
    )


class Verdict(Struct, frozen=True):
    status: Freshness
    unseen: int | None = None
    lag: float | None = None
    lower_bound: bool = False
    oldest: MissedWrite | None = None
    note: str | None = None
    settled: bool = True
    """False while a later reading could change it."""
    is_untested: bool = False
    """True for a work queue that shows no fault, but that no write was seen to reach."""


class InformerTracker(Struct, eq=False):
    """The state of one informer's measurement.

    Call `fence` and `replay` first, and then `judge` for each later scrape.
    """

    key: InformerKey
    resource: Resource | None
    first: Scrape
    settings: Settings
    fences: list[Fence] = []
    """The fences of earlier rounds that the cache has not passed yet, and then this round's."""
    failure: str | None = None
    is_forbidden: bool = False
    upstream: CacheVerdict | None = None
    """The check of the API server's watch cache of the same type."""
    foreign: bool = False
    history: Replay | None = None
    live_write: MissedWrite | None = None
    live_write_at: float = 0
    store: int | None = None
    queued: int | None = None
    verdict: Verdict = field(default_factory=lambda: Verdict(Freshness.UNKNOWN, settled=False))

    @property
    def has_gauge(self) -> bool:
        return self.key in self.first.store_versions

    @property
    def unordered(self) -> bool:
        """Whether AtomicFIFO is off, so that the gauge is unreliable.

        A list then leaves the gauge at an arbitrary object's version, or at 0 if it was empty.
        """
        return self.first.gates.get("AtomicFIFO") is False

    def fence(self, caches: WatchCaches) -> None:
        if self.resource is None:
            self.failure = "the API server does not serve this resource, or hid it from discovery"
            return
        try:
            self.fences.append(caches.fence(self.resource))
        except RequestError as error:
            self.failure, self.is_forbidden = str(error), error.reason == "Forbidden"

    def replay(self, cluster: Cluster, caches: WatchCaches, replays: Replays) -> None:
        resource = self.resource
        if resource is None:
            return
        # A replay is served from the watch cache, so an empty one means something only if that is
        # fresh.
        self.upstream = caches.check(resource, has_informer=True)
        if self.failure or self.upstream.row.status is not Freshness.FRESH:
            return
        fence = self.fences[-1].version
        store = restore_digits(self.first.store_versions.get(self.key, 0), fence)
        try:
            self.foreign = store > fence and store > take_fence(cluster, resource).version
        except RequestError as error:
            self.failure, self.is_forbidden = str(error), error.reason == "Forbidden"
        if store >= fence:
            self.history = Replay()
        elif store > 0:  # Never from 0, which would replay every existing object as created.
            self.history = replays.get(
                (resource, store), lambda: replay(cluster, resource, store, fence)
            )
        missed = self.history is None or bool(self.history.writes)
        if not self.has_gauge or (self.unordered and missed):
            self._await_write(cluster, resource, fence)

    def _await_write(self, cluster: Cluster, resource: Resource, fence: int) -> None:
        until = cluster.now() + self.settings.window
        while True:
            live = replay(cluster, resource, fence, fence)
            self.live_write, self.live_write_at = live.later, cluster.now()
            if live.shortfall and not live.later:
                self.failure = live.shortfall
            if live.later or live.shortfall or cluster.now() >= until - 0.1:
                return

    def judge(self, scrape: Scrape | None) -> None:
        if self.failure:
            self.verdict = Verdict(Freshness.UNKNOWN, note=self.failure)
        elif scrape is None or self.key not in scrape.informers:
            self.verdict = Verdict(
                Freshness.UNKNOWN, note="its series vanished during the measurement"
            )
        elif self.key in self.first.doubtful | scrape.doubtful:
            self.verdict = Verdict(Freshness.UNKNOWN, note="its metrics cannot be trusted")
        elif self.upstream and self.upstream.row.status is not Freshness.FRESH:
            self.verdict = self._by_upstream(self.upstream, scrape)
        elif restarted_between(self.first, scrape):
            self.verdict = Verdict(Freshness.UNKNOWN, note="it restarted during the measurement")
        else:
            self.queued = scrape.queued.get(self.key)
            self.verdict = self._by_gauge(scrape) if self.has_gauge else self._by_activity(scrape)

    def _by_upstream(self, upstream: CacheVerdict, scrape: Scrape) -> Verdict:
        cache = upstream.row
        if cache.status is not Freshness.STALE:
            return Verdict(
                Freshness.UNKNOWN, note="the API server's cache that feeds it could not be checked"
            )
        if self.has_gauge:
            self.store = restore_digits(scrape.store_versions.get(self.key, 0), upstream.position)
            lacks = self.store <= upstream.position
        else:
            lacks = cache.connections_behind == cache.connections
        if not lacks:
            note = "it may be reading another API server, until its watch is next renewed"
            return Verdict(Freshness.UNKNOWN, note=note)
        note = "the API server's cache has not passed the writes on"
        return Verdict(
            Freshness.STALE, cache.unseen_events, cache.lag_seconds, lower_bound=True, note=note
        )

    def _by_gauge(self, scrape: Scrape) -> Verdict:
        gauge = restore_digits(scrape.store_versions.get(self.key, 0), self.fences[-1].version)
        self.store = max(self.store or 0, gauge)
        if self.history is None and self.unordered and scrape.batches.get(self.key, 1) == 0:
            return self._by_activity(scrape)
        if self.history is None and self.store < self.fences[-1].version:
            return Verdict(Freshness.SYNCING, note="its first list had not finished")
        allowance = self.settings.allowance(self.key)
        verdict = judge_gauge(
            self.store, scrape.at, self.history or Replay(), self.fences, allowance
        )
        if not (self.unordered and verdict.unseen):
            return verdict
        if self.live_write:
            return self._by_activity(scrape)
        note = "its gauge trails, but with AtomicFIFO off the cache may still be fresh"
        return Verdict(Freshness.UNKNOWN, note=note)

    def _by_activity(self, scrape: Scrape) -> Verdict:
        moved = scrape.batches.get(self.key, 0) > self.first.batches.get(self.key, 0)
        waited = scrape.at - self.live_write_at
        allowance = self.settings.allowance(self.key)
        if not self.live_write and self.queued and not moved:
            note = f"{self.queued} events are queued, and none was processed"
            return Verdict(Freshness.UNKNOWN, note=note, settled=False)
        # Movement in a scrape from before the write says nothing about that write.
        moved = moved and (waited >= 0 or not self.live_write)
        return judge_activity(self.live_write, waited, moved, self.queued or 0, allowance)

    def row(self) -> Row:
        verdict, key, resource = self.verdict, self.key, self.resource
        blind = self.upstream is not None and self.upstream.row.status is Freshness.STALE
        notes = [verdict.note]
        if verdict.status is Freshness.BEHIND and self.settings.is_filtered(key):
            allowed = format_duration(FILTERED_ALLOWANCE)
            notes.append(f"it is filtered, so it may trail for {allowed}, until its next bookmark")
        return Row(
            source=self.first.source,
            name=key.name,
            group=key.group,
            resource=self.resource.plural if self.resource else key.resource,
            status=verdict.status,
            evidence=Evidence.GAUGE if self.has_gauge else Evidence.ACTIVITY,
            store_resource_version=None if self.store is None else str(self.store),
            server_resource_version=str(self.fences[-1].version) if self.fences else None,
            unseen_events=verdict.unseen,
            lag_seconds=None if verdict.lag is None else round(verdict.lag, 3),
            lower_bound=verdict.lower_bound,
            is_forbidden=self.is_forbidden,
            note=" ".join(sentence(note) for note in notes if note) or None,
            oldest_unseen=verdict.oldest.describe(resource)
            if verdict.oldest and resource
            else None,
            queued_items=self.queued,
            follows_from=resource.name if resource and blind else None,
        )

    def give_up(self, reason: str) -> None:
        if not self.verdict.settled:
            self.verdict = replace(
                self.verdict, status=Freshness.UNKNOWN, note=reason, settled=True
            )


# Deciding a cache's status from the writes it has missed. No I/O.


FRESH = Verdict(Freshness.FRESH, 0, 0.0)


def judge_gauge(
    store: int, at: float, replay: Replay, fences: Sequence[Fence], allowance: float
) -> Verdict:
    """Judge a cache that was at version `store` at time `at`.

    The last of `fences` is the one that the replay ran up to.
    """
    fence = fences[-1]
    if store >= fence.version:
        return FRESH
    unseen = [write for write in replay.writes if write.version > store]
    if not unseen:
        return Verdict(Freshness.UNKNOWN, note=replay.shortfall) if replay.shortfall else FRESH

    oldest, inexact = unseen[0], bool(replay.shortfall)
    # Every write below a fence was made before it, so earlier rounds' fences give a minimum age.
    fenced = min(fence.at for fence in fences if fence.version >= oldest.version)
    if at < fence.at:
        # The sample is older than the fence, so count only the writes that came before it.
        if oldest.not_before is not None and oldest.not_before + ROUNDING > at and fenced > at:
            return Verdict(Freshness.UNKNOWN, note=replay.shortfall) if inexact else FRESH
        known = [fence.version for fence in fences if fence.at <= at]
        known += [
            write.version for write in unseen if write.created and write.created + ROUNDING <= at
        ]
        limit = max(known, default=0)
        preceding = [write for write in unseen if write.version <= limit]
        if not preceding:
            return _undated(oldest, at, allowance)
        following = unseen[len(preceding) : len(preceding) + 1]
        inexact = inexact or any((write.not_before or 0) < at for write in following)
        unseen = preceding

    dated = next((write.created for write in unseen if write.created), None)
    sure_lag = max(at - fenced, at - dated - ROUNDING if dated else 0, 0)
    exact_lag = oldest.created is not None
    lag = max(sure_lag, at - oldest.created - ROUNDING / 2) if oldest.created else sure_lag
    note = replay.shortfall
    if not exact_lag and oldest.not_before:
        estimate = f"that write may be up to {format_duration(at - oldest.not_before + 1)} old"
        note = f"{note}; {estimate}" if note else estimate
    stale = sure_lag > allowance
    status = Freshness.STALE if stale else Freshness.BEHIND
    return Verdict(status, len(unseen), lag, inexact or not exact_lag, oldest, note, stale)


def _undated(oldest: MissedWrite, at: float, allowance: float) -> Verdict:
    if oldest.not_before is not None and at - oldest.not_before <= allowance:
        note = "at most a few seconds behind when it was last scraped"
        return Verdict(Freshness.BEHIND, note=note)
    note = "it lacks a write of unknown age, and Prometheus has no later sample yet"
    return Verdict(Freshness.UNKNOWN, oldest=oldest, note=note, settled=False)


def judge_activity(
    write: MissedWrite | None, waited: float, moved: bool, queued: int, allowance: float
) -> Verdict:
    """Judge an informer with no gauge, by whether it processed anything after a write.

    `waited` is the seconds from the write to the scrape.
    """
    if write is None:
        return Verdict(Freshness.IDLE, note="no write came to test it with")
    if moved and not queued:
        return Verdict(Freshness.FRESH)
    if moved:
        note = f"it is processing events, but {queued} are queued and their age is not known"
        return Verdict(Freshness.UNKNOWN, note=note, settled=False)
    if waited < 0:
        return Verdict(Freshness.UNKNOWN, note="no sample has come since the write", settled=False)
    stale = waited > allowance
    return Verdict(
        Freshness.STALE if stale else Freshness.BEHIND, 1, waited, True, write, None, stale
    )
