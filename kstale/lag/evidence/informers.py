"""Measuring every informer of one source.

It scrapes the source, takes a fence for each type, and replays the writes between the informer's
version and the fence. Then it scrapes again for as long as any informer is behind.
"""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.scrapes import (
    InformerKey,
    Scrape,
    SkipKey,
    Source,
    counter_increase,
    restarted_between,
)
from kstale.lag.evidence import workqueue
from kstale.lag.evidence.gauge import InformerTracker, Replays, resource_of
from kstale.lag.evidence.watch_cache import WatchCaches
from kstale.lag.replay import Fence
from kstale.lag.settings import SIDE_BY_SIDE, Settings
from kstale.model.failures import RequestError
from kstale.model.reports.lag import Freshness, Row, Skip
from kstale.model.resources import Resources
from kstale.model.support.clock import clock
from kstale.model.support.parallel import in_parallel
from kstale.model.support.wording import count

_LONGEST_SKIP_PAUSE = 5.0
_POLL = 0.25
_LONGEST_SAMPLE_WAIT = 90
_REMEMBERED_FENCES = 32
FOREIGN = "these metrics are ahead of this API server, so they come from another cluster"
Memory = dict[tuple[str, InformerKey], list[Fence]]
"""The fences that a cache had not passed in earlier rounds. They date its missing writes."""


_BUCKETS = 20
RISES_IN_A_ROW = 3
# Skips cast doubt only on these verdicts. A cache that is known to be behind already explains its
# skips.
DOUBTED_BY_SKIPS = (Freshness.FRESH, Freshness.IDLE)


class Observation(Struct):
    first: dict[str, Scrape]
    last: dict[str, Scrape]
    trackers: list[InformerTracker] = []
    recent: dict[str, list[Scrape]] = {}
    """For each process, scrapes taken at intervals to see whether its skips keep rising."""
    queues: list[Row] = []
    failure: RequestError | None = None
    """The error, if a scrape failed after the first had worked."""


def observe(
    cluster: Cluster,
    source: Source,
    settings: Settings,
    memory: Memory,
    caches: WatchCaches,
    replays: Replays,
) -> Observation:
    """Scrape a source until each of its informers and work queues has a verdict."""
    started = clock.monotonic()
    first = _read(source)
    seen = Observation(first, first)
    seen.trackers = trackers = [
        InformerTracker(
            key,
            resource_of(cluster.resources, key),
            scrape,
            settings,
            [*memory.get((name, key), ())],
        )
        for name, scrape in first.items()
        for key in scrape.informers
    ]
    try:
        if trackers or any(scrape.skips for scrape in first.values()):
            fenced = _replay_all(cluster, trackers, caches, replays)
            clock.sleep(max(0, started + settings.window - clock.monotonic()))
            _follow(cluster, source, seen, fenced, settings)
            _follow_skips(cluster, source, seen, settings)
        for scrape in first.values():
            seen.queues += workqueue.check_queues(cluster, source, scrape, settings, caches)
    except RequestError as error:
        seen.failure = error
        for tracker in trackers:
            tracker.give_up("its source stopped answering during the measurement")
    return seen


def _replay_all(
    cluster: Cluster, trackers: list[InformerTracker], caches: WatchCaches, replays: Replays
) -> float:
    """Fence and replay every informer. Return the monotonic time of the last fence."""
    in_parallel(lambda tracker: tracker.fence(caches), trackers, SIDE_BY_SIDE)
    fenced = clock.monotonic()
    # A watch of a quiet type takes a full second, so run them all in parallel.
    in_parallel(lambda tracker: tracker.replay(cluster, caches, replays), trackers, SIDE_BY_SIDE)
    for name in {tracker.first.source for tracker in trackers if tracker.foreign}:
        for tracker in trackers:
            tracker.failure = FOREIGN if tracker.first.source == name else tracker.failure
    return fenced


def _follow(
    cluster: Cluster, source: Source, seen: Observation, fenced: float, settings: Settings
) -> None:
    interval = max(scrape.interval for scrape in seen.first.values())
    # With Prometheus, allow time for a sample that was taken after the threshold.
    patience = settings.threshold + min(2 * interval, _LONGEST_SAMPLE_WAIT) + 2 * _POLL
    deadline = (
        clock.monotonic() if any(tracker.live_write for tracker in seen.trackers) else fenced
    ) + patience
    waiting = seen.trackers
    while True:
        expired = clock.monotonic() >= deadline
        seen.last = _read(source)
        for tracker in seen.trackers:
            # Stale rows are judged again too, so that all figures come from the last scrape.
            if tracker in waiting or tracker.verdict.unseen:
                tracker.fences = [fence.realigned(cluster.now()) for fence in tracker.fences]
                tracker.judge(seen.last.get(tracker.first.source))
        waiting = [tracker for tracker in seen.trackers if not tracker.verdict.settled]
        if expired or not waiting:
            return
        cluster.feedback.progress(f"Waiting for {count(len(waiting), 'cache')} to catch up")
        clock.sleep(min(max(_POLL, interval / 10), 2))


def _follow_skips(cluster: Cluster, source: Source, seen: Observation, settings: Settings) -> None:
    """Scrape a few more times while a skip counter keeps rising, as one burst is normal."""
    direct = [name for name, last in seen.last.items() if name in seen.first and not last.interval]
    seen.recent = {name: [seen.first[name], seen.last[name]] for name in direct}
    for _ in range(RISES_IN_A_ROW - 1):
        calm = {
            tracker.resource
            for tracker in seen.trackers
            if tracker.verdict.status in DOUBTED_BY_SKIPS and tracker.resource
        }
        rising = {
            cache
            for scrapes in seen.recent.values()
            for cache in rising_caches(cluster.resources, scrapes)
        }
        if not rising & {(resource.group, resource.plural) for resource in calm}:
            return
        cluster.feedback.progress("Watching skipped syncs")
        clock.sleep(min(settings.threshold / 2, _LONGEST_SKIP_PAUSE))
        seen.last = _read(source)
        for name in seen.recent.keys() & seen.last.keys():
            seen.recent[name].append(seen.last[name])


def remember(trackers: list[InformerTracker]) -> Memory:
    """Return the fences to keep for the next round, for the informers that are behind."""
    memory = {}
    for tracker in trackers:
        if tracker.verdict.unseen and tracker.verdict.oldest:
            ahead = [
                fence for fence in tracker.fences if fence.version >= tracker.verdict.oldest.version
            ]
            memory[tracker.first.source, tracker.key] = ahead[:_REMEMBERED_FENCES]
    return memory


def _read(source: Source) -> dict[str, Scrape]:
    return {scrape.source: scrape for scrape in source.read()}


# Syncs that controllers skipped while a cache lacked their own last write.


def count_skips(
    resources: Resources, scrapes: Sequence[Scrape], since: float | None = None
) -> list[Skip]:
    """Count the skipped syncs in one process's scrapes, which are oldest first.

    A counter exists only from its first skip, so a missing one counts as 0.
    """
    first, last = scrapes[0], scrapes[-1]
    seconds = since or max(last.at - first.at, 0)
    start = last.at - seconds
    if since and first.started and first.started >= start:
        # It started inside the period, so what its first sample counts belongs to the period.
        scrapes = [Scrape(first.source, first.started, started=first.started), *scrapes]
    skips = []
    for key in sorted({key for scrape in scrapes for key in scrape.skips}):
        buckets = [0] * _BUCKETS
        for earlier, later in pairwise(scrapes):
            step = counter_increase(
                earlier.skips.get(key, 0),
                later.skips.get(key, 0),
                restarted_between(earlier, later),
            )
            position = int((later.at - start) / seconds * _BUCKETS) if seconds else 0
            buckets[max(0, min(position, _BUCKETS - 1))] += step
        group, resource = _cache_of(resources, key)
        total, history = last.skips.get(key, 0), tuple(buckets) if since else ()
        skips.append(
            Skip(
                last.source,
                key.controller,
                group,
                resource,
                total,
                sum(buckets),
                round(seconds, 3),
                history,
            )
        )
    return skips


def rising_caches(resources: Resources, scrapes: Sequence[Scrape]) -> dict[tuple[str, str], str]:
    """Return the caches whose skips rose in every scrape, each with its controller."""
    return {
        _cache_of(resources, key): key.controller
        for key in scrapes[-1].skips
        if _keeps_rising([scrape.skips.get(key, 0) for scrape in scrapes])
    }


def _keeps_moving(cache: tuple[str, str], scrapes: Sequence[Scrape]) -> bool:
    informers = [key for key in scrapes[-1].informers if (key.group, key.resource) == cache]
    return bool(informers) and all(
        _keeps_rising([scrape.store_versions.get(key, 0) for scrape in scrapes])
        for key in informers
    )


def _keeps_rising(values: Sequence[int]) -> bool:
    return all(later > earlier for earlier, later in pairwise(values))


def doubt_fresh_rows(resources: Resources, rows: list[Row], scrapes: Sequence[Scrape]) -> list[Row]:
    """Turn fresh or idle rows to UNKNOWN where a controller keeps skipping syncs.

    A controller that keeps finding its cache behind knows something that the gauge does not.
    """
    if len(scrapes) <= RISES_IN_A_ROW:
        return rows
    recent = scrapes[-RISES_IN_A_ROW - 1 :]
    # A busy controller skips briefly after each write. That is harmless if its cache keeps moving.
    rising = {
        cache: controller
        for cache, controller in rising_caches(resources, recent).items()
        if not _keeps_moving(cache, recent)
    }

    def doubted(row: Row) -> Row:
        controller = rising.get((row.group, row.resource))
        if row.source != scrapes[-1].source or row.status not in DOUBTED_BY_SKIPS or not controller:
            return row
        note = f"It reads {row.status}, but the {controller} controller keeps finding it behind."
        return replace(
            row, status=Freshness.UNKNOWN, unseen_events=None, lag_seconds=None, note=note
        )

    return list(map(doubted, rows))


def _cache_of(resources: Resources, key: SkipKey) -> tuple[str, str]:
    if not key.kind:
        return key.group, key.resource
    # Only the kind is given, and other groups have a Cluster or a Machine too.
    matches = [resource for resource in resources.preferred if resource.kind == key.kind]
    matches.sort(key=lambda resource: not resource.group.endswith("cluster.x-k8s.io"))
    return (matches[0].group, matches[0].plural) if matches else ("", key.kind.lower())
