"""Judging operators by their work queues, which most export though they have no informer gauge.

A queue is called stale only when that is certain: predicates drop events on purpose, and some
reconciles are slow.
"""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.pods import API_SERVER_METRICS
from kstale.cluster.metrics.samples import ITEMS_DONE
from kstale.cluster.metrics.scrapes import Scrape, Source, restarted_between
from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.lag.evidence.consistency import consistency_row
from kstale.lag.evidence.gauge import Verdict
from kstale.lag.evidence.watch_cache import WatchCaches
from kstale.lag.replay import MissedWrite, replay
from kstale.lag.settings import DEEP_QUEUE, Settings
from kstale.model.failures import RequestError
from kstale.model.reports.lag import Evidence, Freshness, Row
from kstale.model.resources import Resource
from kstale.model.support.clock import clock, format_duration
from kstale.model.support.parallel import in_parallel
from kstale.model.support.wording import count, sentence

STUCK_AFTER_THRESHOLDS = 60
_FEWEST_FAILURES = 3
_POLL = 0.25
# controller-runtime starts its workers only once its caches have synced, and allows two minutes for
# that.
_START_UP = 120


def judge_queue(
    name: str, scrapes: Sequence[Scrape], write: MissedWrite | None, threshold: float
) -> Verdict:
    """Judge one controller's work queue from scrapes of its process, oldest first.

    `write` is a write to its type that came after the first scrape, if there was one.
    """
    first, last = scrapes[0], scrapes[-1]
    if restarted_between(first, last) or name not in last.operator_queues:
        return Verdict(Freshness.UNKNOWN, note="it restarted during the measurement")
    results = _results_of(last, name) - _results_of(first, name)
    span, depth = last.at - first.at, last.queue_depths.get(name, 0)
    longest, busy = last.longest_running.get(name, 0), _busy_workers(last, name)
    waiting = f"{count(depth, 'item waits', 'items wait')} in its queue"
    running = f"a reconcile has run for {format_duration(longest)}"

    if longest > STUCK_AFTER_THRESHOLDS * threshold:
        if depth and not results and busy >= last.workers.get(name, 1):
            note = f"{running} and no worker is free, while {waiting}"
            # Prometheus gives one sample, and there is nothing to wait for.
            sure = span > threshold or bool(last.interval)
            status = Freshness.STALE if sure else Freshness.BEHIND
            return Verdict(status, depth, span or None, True, note=note, settled=sure)
        return Verdict(Freshness.UNKNOWN, note=f"{running}, so its worker may be stuck")
    if span and not results and all(scrape.queue_depths.get(name) for scrape in scrapes):
        if span <= threshold:
            return Verdict(Freshness.BEHIND, depth, span, True, note=waiting, settled=False)
        if any(_busy_workers(scrape, name) for scrape in scrapes):
            return Verdict(Freshness.UNKNOWN, note=f"{waiting}, as {running}; it may just be slow")
        if last.started and last.at - last.started < _START_UP:
            return Verdict(Freshness.SYNCING, note=f"{waiting}, and it has only just started")
        note = f"{waiting}, and no worker takes one"
        return Verdict(Freshness.STALE, depth, span, lower_bound=True, note=note)
    if min(scrape.queue_depths.get(name, 0) for scrape in scrapes) >= DEEP_QUEUE:
        note = f"{waiting}, and {results.total():,} were done meanwhile, so it acts late"
        return Verdict(Freshness.UNKNOWN, note=note)
    if failing := _all_failed(_results_of(last, name), "since it started"):
        return Verdict(Freshness.UNKNOWN, note=failing)
    if failing := _all_failed(results, f"in {format_duration(span)}"):
        # A healthy operator loses a few writes in a row to conflicts, so it gets time to recover.
        return Verdict(Freshness.UNKNOWN, note=failing, settled=span > threshold)

    if write is None:
        return Verdict(Freshness.IDLE, note="no write came to test it with", is_untested=True)
    # A reconcile that does not succeed requeues its own item, so that add does not show that the
    # write arrived. One that is still running or queued may be such a retry too.
    added = last.queue_adds.get(name, 0) - first.queue_adds.get(name, 0)
    not_begun = max(0, depth - first.queue_depths.get(name, 0))
    retries = results.total() - results["success"] + busy + not_begun
    # A scrape reads its counters one after another, so the sums alone can be off by one.
    if results["success"] and added > retries:
        return Verdict(Freshness.FRESH)
    note = "a write to its type added nothing to its queue: it filters such writes, or is blind"
    if added:
        note = "its queue moved after a write to its type, but its own retries could explain that"
    return Verdict(Freshness.UNKNOWN, note=note, settled=span > threshold, is_untested=True)


def _results_of(scrape: Scrape, name: str) -> Counter[str]:
    """Count a queue's finished items by result. Only controller-runtime says how they ended."""
    if name in scrape.reconciles:
        return scrape.reconciles[name]
    return Counter(unknown=int(scrape.totals.get((ITEMS_DONE, name), 0)))


def _busy_workers(scrape: Scrape, name: str) -> int:
    """Return how many workers are busy. Without that metric, whether any is."""
    return scrape.busy_workers.get(name, int(scrape.longest_running.get(name, 0) > 0))


def _all_failed(results: Counter[str], period: str) -> str | None:
    if results["error"] == results.total() >= _FEWEST_FAILURES:
        return f"all {results['error']:,} reconciles {period} failed: it is failing, not stale"
    return None


def check_queues(
    cluster: Cluster, source: Source, first: Scrape, settings: Settings, caches: WatchCaches
) -> list[Row]:
    """Return rows for a process's work queues. Raise RequestError if it stops answering."""
    if first.leader is False or not first.operator_queues or source.name == API_SERVER_METRICS:
        return []
    view = cluster.view()
    types = _types_of(view, first)
    # Test with a write only if needed and possible: informer rows already show whether it sees
    # writes, and Prometheus's samples are too far apart.
    tests_writes = not (first.informers or first.interval)
    tested = [resource for resource in dict.fromkeys(types.values()) if resource and tests_writes]
    found = in_parallel(lambda resource: _next_write(cluster, caches, resource, settings), tested)
    writes = dict(zip(tested, found, strict=True))
    scrapes = [first]
    while True:
        if not first.interval:
            scrapes += source.read()
        verdicts = {
            name: judge_queue(name, scrapes, writes.get(kind) if kind else None, settings.threshold)
            for name, kind in types.items()
        }
        if all(verdict.settled for verdict in verdicts.values()):
            break
        cluster.feedback.progress("Watching its work queues")
        clock.sleep(_POLL)
    rows = [_row(scrapes[-1], name, types[name], verdict) for name, verdict in verdicts.items()]
    rows += filter(None, [consistency_row(first, scrapes[-1], settings.threshold)])
    if first.interval:
        return [row for row in rows if row.status is Freshness.STALE]
    return [row for row in rows if tests_writes or row.status is not Freshness.IDLE]


def _types_of(view: View, scrape: Scrape) -> dict[str, Resource | None]:
    """Guess each controller's type from its name, which by default is the kind it reconciles."""
    optional, types = view.with_own_gaps(), dict[str, Resource | None]()

    def is_its(resource: Resource) -> bool:
        lease = None if resource.built_in else finder.controller_of_type(optional, resource).lease
        return lease is not None and lease.ref.name in scrape.elections

    for name in scrape.operator_queues:
        kind = re.sub("[-_]|controller$", "", name.lower())
        named = [
            resource
            for resource in view.resources.preferred
            if resource.stored and resource.kind.lower() == kind
        ]
        named = list(filter(is_its, named)) if len(named) > 1 else named
        types[name] = named[0] if len(named) == 1 else None
    return types


def _next_write(
    cluster: Cluster, caches: WatchCaches, resource: Resource, settings: Settings
) -> MissedWrite | None:
    until = clock.monotonic() + settings.window
    try:
        fence = caches.fence(resource).version
    except RequestError:
        return None
    if caches.check(resource, has_informer=True).row.status is not Freshness.FRESH:
        return None
    while True:
        live = replay(cluster, resource, fence, fence)
        if live.later or live.shortfall or clock.monotonic() >= until - 0.1:
            return live.later


def _row(scrape: Scrape, name: str, resource: Resource | None, verdict: Verdict) -> Row:
    return Row(
        source=scrape.source,
        name=name,
        group=resource.group if resource else "",
        resource=resource.plural if resource else name,
        status=verdict.status,
        evidence=Evidence.WORKQUEUE,
        unseen_events=verdict.unseen,
        lag_seconds=verdict.lag and round(verdict.lag, 3),
        lower_bound=verdict.lower_bound,
        note=verdict.note and sentence(verdict.note),
        queued_items=scrape.queue_depths.get(name),
        is_untested=verdict.is_untested,
    )


# Weighing the rows of work queues against the rows of the operators' objects.
#
# A queue looks the same when its events come late or never, and when its operator filters them. So
# the objects decide: either some are left waiting, or none is.


def decided_by_objects(rows: Sequence[Row]) -> list[Row]:
    """Return the same rows, with those of calm work queues changed to what the objects show."""
    statuses = [row for row in rows if row.is_about_operator and row.evidence is Evidence.STATUS]
    waiting = {
        row.type_name for row in statuses if row.status in (Freshness.STALE, Freshness.BEHIND)
    }
    stale = {row.type_name for row in statuses if row.status is Freshness.STALE}
    compared = {row.type_name for row in statuses if row.compared}

    def decided(row: Row) -> Row:
        is_calm = row.evidence is Evidence.WORKQUEUE and (
            row.is_untested or row.status is Freshness.FRESH
        )
        if is_calm and row.type_name in stale:
            note = "Its queue shows no fault, but objects of its type wait."
            return replace(row, status=Freshness.UNKNOWN, note=note)
        # A queue that is not named after a type may serve any of them.
        is_vouched = row.type_name in compared - waiting or bool(
            compared and not (row.group or stale)
        )
        if is_calm and row.is_untested and is_vouched:
            return replace(row, status=Freshness.FRESH, note="It is drained, and no object waits.")
        return row

    return list(map(decided, rows))
