"""Measuring every informer of one source.

It scrapes the source, takes a fence for each type, and replays the writes between the informer's
version and the fence. Then it scrapes again for as long as any informer is behind.
"""

from dataclasses import dataclass, field

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.scrapes import InformerKey, Scrape, Source
from kstale.lag.evidence.gauge import InformerTracker, Replays, resource_of
from kstale.lag.evidence.watch_cache import WatchCaches
from kstale.lag.evidence.workqueue import check_queues
from kstale.lag.fences import Fence
from kstale.lag.settings import SIDE_BY_SIDE, Settings
from kstale.lag.skips import DOUBTED_BY_SKIPS, RISES_IN_A_ROW, rising_caches
from kstale.model.failures import RequestError
from kstale.model.reports.lag import Row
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


@dataclass
class Observation:
    first: dict[str, Scrape]
    last: dict[str, Scrape]
    trackers: list[InformerTracker] = field(default_factory=list)
    recent: dict[str, list[Scrape]] = field(default_factory=dict)
    """For each process, scrapes taken at intervals to see whether its skips keep rising."""
    queues: list[Row] = field(default_factory=list)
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
            seen.queues += check_queues(cluster, source, scrape, settings, caches)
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
        clock.monotonic() if any(c.live_write for c in seen.trackers) else fenced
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
            t.resource for t in seen.trackers if t.verdict.status in DOUBTED_BY_SKIPS and t.resource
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
            ahead = [f for f in tracker.fences if f.version >= tracker.verdict.oldest.version]
            memory[tracker.first.source, tracker.key] = ahead[:_REMEMBERED_FENCES]
    return memory


def _read(source: Source) -> dict[str, Scrape]:
    return {scrape.source: scrape for scrape in source.read()}
