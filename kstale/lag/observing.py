"""Measuring every informer of one source: fence, scrape, replay, and scrape again while behind."""

import time
from dataclasses import dataclass, field

from kstale.kube.cluster import Cluster
from kstale.kube.errors import RequestError
from kstale.kube.transport import MAX_CONNECTIONS
from kstale.lag.checks import Check, resource_of
from kstale.lag.replaying import Fence
from kstale.lag.settings import Settings
from kstale.metrics.snapshots import InformerKey, Snapshot, Source
from kstale.support.parallel import in_parallel
from kstale.support.wording import count

_POLL = 0.25
_LONGEST_SAMPLE_WAIT = 90
_REMEMBERED_FENCES = 32
FOREIGN = "these metrics are ahead of this API server, so they come from another cluster"

Memory = dict[tuple[str, InformerKey], list[Fence]]
"""Fences that a cache had not passed in earlier rounds. They date the writes that it lacks."""


@dataclass
class Observation:
    first: dict[str, Snapshot]
    last: dict[str, Snapshot]
    checks: list[Check] = field(default_factory=list)
    failure: RequestError | None = None
    """A read that failed after the first had worked."""


def observe(cluster: Cluster, source: Source, settings: Settings, memory: Memory) -> Observation:
    client, started = cluster.client, time.monotonic()
    first = _read(source)
    seen = Observation(first, first)
    seen.checks = checks = [
        Check(
            key,
            resource_of(cluster.resources, key),
            snapshot,
            settings,
            [*memory.get((name, key), ())],
        )
        for name, snapshot in first.items()
        for key in snapshot.informers
    ]
    if not checks:
        return seen
    try:
        in_parallel(lambda check: check.fence(client), checks)
        fenced = time.monotonic()
        seen.last = _read(source)
        # A quiet watch costs its full second, so they all run side by side.
        in_parallel(
            lambda check: check.replay(client, seen.last.get(check.first.source, check.first)),
            checks,
            MAX_CONNECTIONS,
        )
        for name in {check.first.source for check in checks if check.foreign}:
            for check in checks:
                check.failure = FOREIGN if check.first.source == name else check.failure
        time.sleep(max(0, started + settings.window - time.monotonic()))
        _follow(cluster, source, seen, fenced, settings)
    except RequestError as error:
        seen.failure = error
        for check in checks:
            check.give_up("its source stopped answering during the measurement")
    return seen


def _follow(
    cluster: Cluster, source: Source, seen: Observation, fenced: float, settings: Settings
) -> None:
    interval = max(snapshot.interval for snapshot in seen.first.values())
    # Prometheus can settle a doubt only with a sample taken after the threshold.
    patience = settings.threshold + min(2 * interval, _LONGEST_SAMPLE_WAIT) + 2 * _POLL
    deadline = (time.monotonic() if any(c.live_write for c in seen.checks) else fenced) + patience
    waiting = seen.checks
    while True:
        expired = time.monotonic() >= deadline
        seen.last = _read(source)
        for check in seen.checks:
            # Stale rows are judged again too, so that all figures come from the last snapshot.
            if check in waiting or check.verdict.unseen:
                check.fences = [fence.realigned(cluster.client.now()) for fence in check.fences]
                check.judge(seen.last.get(check.first.source))
        waiting = [check for check in seen.checks if not check.verdict.settled]
        if expired or not waiting:
            return
        cluster.feedback.progress(f"Waiting for {count(len(waiting), 'cache')} to catch up")
        time.sleep(min(max(_POLL, interval / 10), 2))


def remember(checks: list[Check]) -> Memory:
    memory = {}
    for check in checks:
        if check.verdict.unseen and check.verdict.oldest:
            ahead = [f for f in check.fences if f.version >= check.verdict.oldest.version]
            memory[check.first.source, check.key] = ahead[:_REMEMBERED_FENCES]
    return memory


def _read(source: Source) -> dict[str, Snapshot]:
    return {snapshot.source: snapshot for snapshot in source.read()}
