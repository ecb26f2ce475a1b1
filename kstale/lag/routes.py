"""How often the cloud route controller syncs, and what the watch-based gate would change."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.samples import ROUTE_SYNCS
from kstale.cluster.metrics.scrapes import (
    PARTIAL_ANSWER,
    Scrape,
    Source,
    counter_increase,
    doubts_of,
    restarted_between,
)
from kstale.cluster.metrics.sources import Sources
from kstale.model.decoding import Shape
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import Identity
from kstale.model.reports.lag import RoutesReport, RouteSyncs
from kstale.model.resources import NODES
from kstale.model.support.clock import clock, format_duration, parse_time
from kstale.model.support.errors import UsageError
from kstale.model.support.parallel import in_parallel
from kstale.model.support.wording import count, listing

_MIN_SYNC_GAP = 10
_SYNC_DUE = _MIN_SYNC_GAP + 2
_RESYNCS_PER_HOUR = 1 / 18
_DEFAULT_PERIOD = 3600.0


class Period(Struct, frozen=True):
    window: float | None = None
    since: float | None = None
    compare: float | None = None


class _Metadata(Identity, frozen=True):
    creation_timestamp: str = ""


class _Routing(Shape, frozen=True, rename={"pod_cidrs": "podCIDRs"}):
    pod_cidrs: tuple[str, ...] = ()
    addresses: tuple[dict[str, str], ...] = ()


class _Node(Shape, frozen=True):
    """The parts of a Node that the route controller reacts to, for comparing two readings."""

    metadata: _Metadata
    spec: _Routing = _Routing()
    status: _Routing = _Routing()


def measure_routes(
    cluster: Cluster, sources: Sources, period: Period, advance: Callable[[float], None]
) -> RoutesReport:
    if (period.since or period.compare) and not sources.prometheus:
        raise UsageError("--since and --compare need the history in Prometheus; pass --prometheus")
    if period.window and (period.since or period.compare):
        raise UsageError("--window measures from now on; it does not go with --since or --compare")
    report = RoutesReport(notes=[*sources.notes])
    nodes = _nodes(cluster, report)
    first = _read(sources, report)
    if not first:
        message = "no source has route_controller_route_sync_total (cloud-controller-manager 1.36+)"
        report.gaps.append(Gap("route controller", None, "NoRouteMetrics", message))
    elif period.window:
        _over_window(cluster, sources, report, first, nodes, period.window, advance)
    elif sources.prometheus and (period.since or period.compare):
        _from_history(sources, report, first, nodes, period)
    else:
        for now in first.values():
            birth = Scrape(now.source, now.started or now.at, started=now.started)
            # The first sync comes at start, whether or not a Node has changed.
            report.items.append(_summarize([birth, now], now, _creations(nodes), free_syncs=1))
    return report


def _over_window(
    cluster: Cluster,
    sources: Sources,
    report: RoutesReport,
    first: dict[str, Scrape],
    nodes: dict[str, _Node] | None,
    window: float,
    advance: Callable[[float], None],
) -> None:
    started, changes = clock.monotonic(), list[float]()
    checked = started
    while (left := started + window - clock.monotonic()) > 0:
        advance(1 - left / window)
        clock.sleep(min(left, 0.25))
        if nodes is not None and (
            left <= 0.25 or clock.monotonic() - checked >= min(10, window / 10)
        ):
            before, nodes, checked = nodes, _nodes(cluster, report), clock.monotonic()
            differing = (
                [uid for uid in {*before, *nodes} if before.get(uid) != nodes.get(uid)]
                if nodes is not None
                else []
            )
            changes += [cluster.now()] * len(differing)
    last = _read(sources, report)
    for name in sorted(first.keys() & last.keys()):
        scrapes = [first[name], last[name]]
        report.items.append(_summarize(scrapes, last[name], None if nodes is None else changes))


def _from_history(
    sources: Sources,
    report: RoutesReport,
    current: dict[str, Scrape],
    nodes: dict[str, _Node] | None,
    period: Period,
) -> None:
    assert sources.prometheus
    seconds = period.since or min(_DEFAULT_PERIOD, period.compare or _DEFAULT_PERIOD)
    try:
        recent = sources.prometheus.history(seconds)
        past = sources.prometheus.history(seconds, period.compare) if period.compare else {}
    except RequestError as error:
        report.gaps.append(error.gap(sources.prometheus.name))
        recent, past = {}, {}
    for name, now in current.items():
        # Turning the gate on restarts the pod under a new address, so match the job.
        job = name.rpartition("/")[0]
        earlier = [
            history
            for source, history in past.items()
            if source.rpartition("/")[0] == job and history[-1].route_syncs
        ]
        span = max((history[-1].at for history in earlier), default=0) - min(
            (history[0].at for history in earlier), default=0
        )
        rate = round(sum(map(_syncs_in, earlier)) / span * 3600, 1) if span else None
        if period.compare and rate is None:
            message = f"Prometheus has no samples from {format_duration(period.compare)} ago"
            report.gaps.append(Gap(name, None, "NoHistory", message))
        item = _summarize(recent.get(name, [now]), now, _creations(nodes))
        report.items.append(replace(item, earlier_syncs_per_hour=rate))


def _summarize(
    scrapes: Sequence[Scrape], now: Scrape, changed: list[float] | None, free_syncs: int = 0
) -> RouteSyncs:
    start, end = scrapes[0].at, scrapes[-1].at
    syncs, hours, mode = _syncs_in(scrapes), (end - start) / 3600, _mode(now)
    rate = round(syncs / hours, 1) if hours > 0 else None
    changes = (
        None if changed is None else [at for at in changed if start + free_syncs < at <= end + 1]
    )
    saved = warning = None
    if mode == "periodic" and rate is not None and changes is not None:
        needed = len({at // _MIN_SYNC_GAP for at in changes}) / hours + _RESYNCS_PER_HOUR
        saved = round(max(0, rate - needed), 1)
    overdue = [at for at in changes or () if end - at > _SYNC_DUE]
    total = sum(now.route_syncs.values())
    never = not total and now.started is not None and now.at - now.started > _SYNC_DUE and changed
    if mode == "watch" and ((overdue and syncs <= free_syncs) or never):
        what = (
            f"{count(len(overdue), 'Node change')} got no" if overdue else "The Nodes never got a"
        )
        warning = f"{what} route sync. Check that the controller may list and watch nodes."
    seconds = round(end - start, 1) if hours > 0 else None
    known = None if changes is None else len(changes)
    return RouteSyncs(
        source=now.source,
        mode=mode,
        syncs_total=total,
        syncs_per_hour=rate,
        seconds=seconds,
        node_changes=known,
        saved_per_hour=saved,
        warning=warning,
        syncs=syncs,
        failures=None if now.route_failures is None else _failures_in(scrapes),
        failures_total=now.route_failures,
    )


def _syncs_in(scrapes: Sequence[Scrape]) -> int:
    return sum(
        counter_increase(
            sum(scrape.route_syncs.values()),
            sum(other.route_syncs.values()),
            restarted_between(scrape, other),
        )
        for scrape, other in pairwise(scrapes)
    )


def _failures_in(scrapes: Sequence[Scrape]) -> int:
    return sum(
        counter_increase(
            scrape.route_failures or 0, other.route_failures or 0, restarted_between(scrape, other)
        )
        for scrape, other in pairwise(scrapes)
    )


def _mode(scrape: Scrape) -> str:
    if "Routes" in scrape.queue_depths or "node_change" in scrape.route_syncs:
        return "watch"
    # Prometheus may be dropping the workqueue series that tells the modes apart.
    dropped = scrape.interval and not scrape.queue_depths
    return "unknown" if dropped and "periodic" not in scrape.route_syncs else "periodic"


def _read(sources: Sources, report: RoutesReport) -> dict[str, Scrape]:
    def read(source: Source) -> list[Scrape]:
        try:
            scrapes = source.read()
            for scrape in scrapes:
                if any(ROUTE_SYNCS in doubt for doubt in scrape.doubts):
                    raise RequestError("DoubtfulMetrics", listing(scrape.doubts))
                partial = (gap for gap in doubts_of(scrape) if gap.reason == PARTIAL_ANSWER)
                report.gaps += (gap for gap in partial if gap not in report.gaps)
            found = [
                scrape
                for scrape in scrapes
                if scrape.route_syncs or "Routes" in scrape.queue_depths
            ]
            if found or any(scrape.leader is False for scrape in scrapes):
                return found
            raise RequestError(
                "NoRouteMetrics", "it runs no route controller that counts its syncs"
            )
        except RequestError as error:
            if sources.named and error.gap(source.name) not in report.gaps:
                report.gaps.append(error.gap(source.name))
            elif not sources.named and (note := f"{source.name}: {error}.") not in report.notes:
                report.notes.append(note)
            return []

    return {
        scrape.source: scrape for found in in_parallel(read, sources.members) for scrape in found
    }


def _nodes(cluster: Cluster, report: RoutesReport) -> dict[str, _Node] | None:
    nodes = cluster.view().bodies(NODES, _Node)
    if isinstance(nodes, Gap):
        report.gaps.append(nodes)
        return None
    return {node.metadata.uid: node for node in nodes}


def _creations(nodes: dict[str, _Node] | None) -> list[float] | None:
    """Return when each Node was created, which is the only past change that leaves a time."""
    if nodes is None:
        return None
    return [parse_time(node.metadata.creation_timestamp) or 0 for node in nodes.values()]
