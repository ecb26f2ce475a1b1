"""One round of `lag`: every source side by side, then whatever evidence remains."""

import contextlib
from collections.abc import Callable, Iterable, Sequence

from kstale.cluster.connection import Cluster
from kstale.controllers.backlog import WORKLOADS, custom_types
from kstale.lag.advice import describe_process, next_steps, steps_for_silent_pod
from kstale.lag.evidence.gauge import Replays
from kstale.lag.evidence.generation import check_generations
from kstale.lag.evidence.informers import Memory, Observation, observe, remember
from kstale.lag.evidence.lease import check_control_plane_leases, check_operator_leases
from kstale.lag.evidence.watch_cache import Stalls, WatchCaches
from kstale.lag.hops import CONTROLLER_MANAGER_TYPES, add_watch_caches, cached_types
from kstale.lag.report import Evidence, Freshness, LagReport, NextStep, Row
from kstale.lag.settings import SIDE_BY_SIDE, Settings
from kstale.lag.skips import RISES_IN_A_ROW, count_skips, doubt_fresh_rows
from kstale.metrics.pods import PodSource
from kstale.metrics.scrapes import Scrape, Source, doubts_of
from kstale.metrics.sources import SourceOptions, Sources, open_sources
from kstale.model.components import CLOUD_MANAGER, CONTROLLER_MANAGER, SCHEDULER
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.support.errors import Health, UsageError
from kstale.support.parallel import in_parallel

COMPONENTS = (CONTROLLER_MANAGER, SCHEDULER, CLOUD_MANAGER)
_NO_METRICS = ("NoInformerMetrics", "NoSeries")
_NO_INFORMERS = "it has no informer metrics, which need client-go 0.36 and named informers"

Probing = Callable[[Callable[[Sequence[Object]], LagReport]], LagReport]
"""Runs the probes, and then the given measurement, which is told what they created."""


class LagMonitor:
    """Keeps between rounds what dates a write that a cache still lacks."""

    def __init__(
        self,
        cluster: Cluster,
        options: SourceOptions,
        settings: Settings,
        probe: Probing | None = None,
    ) -> None:
        """Probing writes, so it is handed in from the code that may."""
        if settings.since and not options.prometheus:
            raise UsageError("--since needs the history in Prometheus; pass --prometheus too")
        self._cluster, self._options, self._settings = cluster, options, settings
        self._sources: Sources | None = None
        self._memory: Memory = {}
        self._stalls: Stalls = {}
        self._probe = probe

    def measure(self) -> LagReport:
        cluster = self._cluster
        cluster.feedback.progress("Measuring")
        sources = self._sources or open_sources(cluster, self._options, COMPONENTS)
        # Discovery also sets the clock, and fails once here instead of once per source.
        _ = cluster.resources
        with contextlib.closing(
            WatchCaches(cluster, self._settings.threshold, self._stalls)
        ) as caches:
            if self._probe is None:
                report = self._gather(sources, caches)
            else:
                # A probe is a write, which shows up a stalled cache that had missed none yet.
                report = self._probe(lambda probes: self._gather(sources, caches, probes))
        self._stalls = caches.stalls
        add_watch_caches(report, caches.findings)
        _drop_leftover_leases(report)
        report.items.sort(key=_worst_first)
        report.next = [*dict.fromkeys([*next_steps(report, cluster.commands), *report.next])]
        verified = any(row.decided for row in report.items if row.is_about_manager)
        if _concerns_manager(report, sources) and not verified:
            self._admit_ignorance(report, sources)
        # Pods come and go, so sources that kstale found are looked for again after trouble.
        self._sources = sources if sources.named or report.health is not Health.UNKNOWN else None
        return report

    def _gather(
        self, sources: Sources, caches: WatchCaches, probes: Sequence[Object] = ()
    ) -> LagReport:
        cluster, report = self._cluster, LagReport(notes=[*sources.notes])
        caches.probes = {each.resource: each for each in probes}

        def check_caches(types: Iterable[Resource]) -> None:
            in_parallel(caches.check, types, SIDE_BY_SIDE)

        tasks = [lambda: self._observe_all(report, sources, caches)]
        if not sources.named:
            tasks.append(lambda: check_caches(cached_types(cluster.view())))
        in_parallel(lambda task: task(), tasks)

        ungauged = {row.source for row in report.items if row.evidence is Evidence.WORKQUEUE}
        ungauged -= {row.source for row in report.items if row.evidence is not Evidence.WORKQUEUE}
        without_metrics = bool(ungauged) or any(gap.reason in _NO_METRICS for gap in report.gaps)
        if without_metrics:
            check_caches(cached_types(cluster.view()))
        gauged = any(
            r.name == CONTROLLER_MANAGER and r.evidence is Evidence.GAUGE for r in report.items
        )
        wanted = without_metrics or _concerns_manager(report, sources)
        by_generation = wanted and not gauged and self._probe is None
        if without_metrics or not sources.named or by_generation:
            self._read_statuses(
                report,
                caches,
                workloads=by_generation,
                operators=without_metrics or not sources.named,
            )
        if by_generation or self._probe is not None:
            check_caches(CONTROLLER_MANAGER_TYPES)
        return report

    def _read_statuses(
        self, report: LagReport, caches: WatchCaches, *, workloads: bool, operators: bool
    ) -> None:
        """The evidence that needs no metrics: generations and Leases."""
        view, threshold = self._cluster.view(), self._settings.threshold
        custom = custom_types(view) if operators and self._settings.operators else []
        types = [each for each in custom if each.status_subresource and not caches.is_empty(each)]
        checks = [
            lambda: check_generations(view, [*(WORKLOADS if workloads else ()), *types], threshold),
            lambda: check_operator_leases(view.fresh(), custom, threshold),
            lambda: check_control_plane_leases(view.fresh(), threshold),
        ]
        for part in in_parallel(lambda check: check(), checks):
            report.absorb(part)

    def _observe_all(self, report: LagReport, sources: Sources, caches: WatchCaches) -> None:
        replays = Replays()

        def observe_one(source: Source) -> Observation | RequestError:
            try:
                return observe(self._cluster, source, self._settings, self._memory, caches, replays)
            except RequestError as error:
                return error

        outcomes = in_parallel(observe_one, sources.members)
        seen = [outcome for outcome in outcomes if isinstance(outcome, Observation)]
        self._memory = remember([each for observation in seen for each in observation.trackers])
        for source, outcome in zip(sources.members, outcomes, strict=True):
            self._add(report, sources, source, outcome)
        _check_standbys(report, sources, [s for o in seen for s in o.last.values()])

    def _add(
        self, report: LagReport, sources: Sources, source: Source, seen: Observation | RequestError
    ) -> None:
        if isinstance(seen, RequestError):
            _record(report, sources, seen.gap(source.name))
            if isinstance(source, PodSource):
                report.next += steps_for_silent_pod(seen.reason, self._cluster.commands)
            return
        if seen.failure:
            report.gaps.append(seen.failure.gap(source.name))
        resources, since = self._cluster.resources, self._settings.since
        rows = [tracker.row() for tracker in seen.trackers]
        history = self._history(report, sources, seen) if source is sources.prometheus else {}
        for name, first in seen.first.items():
            last = seen.last.get(name, first)
            report.gaps += doubts_of(first, last)
            scrapes = history.get(name) or seen.recent.get(name) or [first, last]
            report.skips += count_skips(resources, scrapes, since if name in history else None)
            rows = doubt_fresh_rows(resources, rows, scrapes)
            # Prometheus also knows many processes that have nothing to do with the question.
            relevant = last.informers or last.skips or CONTROLLER_MANAGER in last.components
            if relevant or (sources.named and not last.interval):
                report.sources.append(describe_process(first, last))
        report.items += rows + seen.queues
        if not (seen.trackers or seen.queues) and not all(
            s.leader is False for s in seen.first.values()
        ):
            _record(report, sources, Gap(source.name, None, "NoInformerMetrics", _NO_INFORMERS))

    def _history(
        self, report: LagReport, sources: Sources, seen: Observation
    ) -> dict[str, list[Scrape]]:
        """The skips over --since, or else over the last few scrapes."""
        intervals = [scrape.interval for scrape in seen.last.values() if scrape.skips]
        seconds = self._settings.since or max(intervals, default=0) * (RISES_IN_A_ROW + 1.5)
        if not (sources.prometheus and seconds):
            return {}
        try:
            return sources.prometheus.history(seconds)
        except RequestError as error:
            report.gaps.append(error.gap(sources.prometheus.name))
            return {}

    def _admit_ignorance(self, report: LagReport, sources: Sources) -> None:
        if not sources.named:
            message = "its metrics are not reachable from here"
            report.gaps.append(Gap(CONTROLLER_MANAGER, None, "NoEvidence", message))
        if self._probe is None and not report.first_stale_hops:
            text = "This times its controllers on any cluster, with a few harmless objects:"
            if not sources.named:
                text = f"If its metrics are elsewhere, pass --prometheus or --metrics-url. {text}"
            report.next.append(NextStep(text, self._cluster.commands.kstale("lag", "--probe")))


def _concerns_manager(report: LagReport, sources: Sources) -> bool:
    return not sources.named or any(CONTROLLER_MANAGER in p.components for p in report.sources)


def _drop_leftover_leases(report: LagReport) -> None:
    """A component that keeps up without its Lease has had leader election turned off."""
    working = {
        CONTROLLER_MANAGER if row.evidence is Evidence.PROBE else row.name
        for row in report.having(Freshness.FRESH)
        if row.evidence in (Evidence.PROBE, Evidence.GAUGE, Evidence.ACTIVITY)
    } - {SCHEDULER}  # A standby scheduler runs its informers too.
    report.items = [
        row
        for row in report.items
        if not (row.evidence is Evidence.LEASE and row.next and row.name in working)
    ]


def _record(report: LagReport, sources: Sources, gap: Gap) -> None:
    if sources.named:
        report.gaps.append(gap)
        return
    needs = ""
    if gap.reason == "Forbidden":
        needs = " This way needs get on the URL /metrics"
        needs += ", and get and create on pods/portforward." if ":" in gap.resource else "."
    report.notes.append(f"{gap.resource}: {gap.message}.{needs}")


def _check_standbys(report: LagReport, sources: Sources, scrapes: list[Scrape]) -> None:
    """A standby's silence says nothing of its leader."""
    led = {lease for s in scrapes for lease, leads in s.elections.items() if leads}
    for scrape in scrapes:
        relevant = not scrape.interval or CONTROLLER_MANAGER in scrape.elections
        if (
            scrape.leader is False
            and not scrape.informers
            and relevant
            and not led & {*scrape.elections}
        ):
            message = "it is a standby, and its leader was not among the sources"
            _record(report, sources, Gap(scrape.source, None, "Standby", message))


def _worst_first(row: Row) -> tuple[object, ...]:
    lag = 0 if row.status is Freshness.FRESH else -(row.lag_seconds or 0)
    return (list(Freshness).index(row.status), lag, row.source, row.type_name, row.name)
