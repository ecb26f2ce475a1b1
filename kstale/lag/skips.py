"""Syncs that controllers skipped while a cache lacked their own last write."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from kstale.cluster.metrics.scrapes import Scrape, SkipKey, counter_increase, restarted_between
from kstale.model.reports.lag import Freshness, Row, Skip
from kstale.model.resources import Resources

_BUCKETS = 20
RISES_IN_A_ROW = 3
# Skips cast doubt only on these verdicts. A cache that is known to be behind already explains its
# skips.
DOUBTED_BY_SKIPS = (Freshness.FRESH, Freshness.IDLE)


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
