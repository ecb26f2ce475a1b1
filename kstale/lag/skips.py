"""Syncs that controllers skipped while a cache lacked their own last write."""

from collections.abc import Sequence
from itertools import pairwise

from kstale.lag.report import Skip
from kstale.metrics.scrapes import Scrape, SkipKey, counter_increase, restarted_between
from kstale.model.resources import Resources

_BUCKETS = 20


def count_skips(
    resources: Resources, scrapes: Sequence[Scrape], since: float | None = None
) -> list[Skip]:
    """From one process's scrapes, oldest first. A counter exists only from its first skip."""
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


def _cache_of(resources: Resources, key: SkipKey) -> tuple[str, str]:
    if not key.kind:
        return key.group, key.resource
    # Only the kind is given, and other groups have a Cluster or a Machine too.
    matches = [resource for resource in resources.preferred if resource.kind == key.kind]
    matches.sort(key=lambda resource: not resource.group.endswith("cluster.x-k8s.io"))
    return (matches[0].group, matches[0].plural) if matches else ("", key.kind.lower())
