"""One round of `lag`: gather every kind of evidence that applies, then decide once."""

import contextlib
from collections.abc import Callable, Iterable, Sequence

from kstale.cluster.connection import Cluster
from kstale.controllers.backlog import custom_types
from kstale.lag.decision import decide
from kstale.lag.evidence.generation import check_generations
from kstale.lag.evidence.informers import Memory
from kstale.lag.evidence.lease import check_control_plane_leases, check_operator_leases
from kstale.lag.evidence.sources import SourceReader
from kstale.lag.evidence.status import status_rows, what_was_left_out
from kstale.lag.evidence.strain import StrainMeter
from kstale.lag.evidence.suspects import routes_by_component, webhooks_before_pods, why_unlistable
from kstale.lag.evidence.throttling import judge_routes
from kstale.lag.evidence.watch_cache import Stalls, WatchCaches
from kstale.lag.hops import (
    CONTROLLER_MANAGER_TYPES,
    cached_types,
    unlistable_types,
    watch_cache_rows,
)
from kstale.lag.measurements import Measurements
from kstale.lag.report import Evidence, Freshness, LagReport
from kstale.lag.settings import SIDE_BY_SIDE, Settings
from kstale.metrics.control_plane import API_SERVER_METRICS, api_server_source, is_one_process
from kstale.metrics.sources import SourceOptions, Sources, open_sources
from kstale.model.components import CLOUD_MANAGER, CONTROLLER_MANAGER, SCHEDULER
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.progress import following
from kstale.progress.rules import collector, quotas
from kstale.support.errors import Health, UsageError
from kstale.support.parallel import in_parallel

COMPONENTS = (CONTROLLER_MANAGER, SCHEDULER, CLOUD_MANAGER)
_NO_METRICS = ("NoInformerMetrics", "NoSeries")
_WATCH_EVERY_TYPE = (quotas.NAME, collector.NAME)
_NEED_A_CAUSE = (Evidence.STATUS, Evidence.GENERATION, Evidence.PROBE, Evidence.LEASE)

Probing = Callable[[Callable[[Sequence[Object]], LagReport]], LagReport]
"""Runs the probes, and then the given measurement, which is told what they created."""


class LagMonitor:
    """Keeps between rounds what dates a write that a cache or a status still lacks."""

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
        self._fences: Memory = {}
        self._stalls: Stalls = {}
        self._waits: following.Memory = {}
        self._probe = probe

    def measure(self) -> LagReport:
        cluster, settings = self._cluster, self._settings
        cluster.feedback.progress("Measuring")
        sources = self._sources or open_sources(cluster, self._options, COMPONENTS)
        # Discovery also sets the clock, and fails once here instead of once per source.
        _ = cluster.resources
        with contextlib.closing(WatchCaches(cluster, settings.threshold, self._stalls)) as caches:
            reader = SourceReader(cluster, sources, settings, caches, self._fences)
            this = _Round(cluster, sources, settings, caches, reader, self._waits)
            # A probe is a write, which shows up a stalled cache that had missed none yet.
            rows = self._probe(this.gather) if self._probe else this.gather(())
            measured = this.complete(rows, has_probed=self._probe is not None)
        self._stalls, self._fences = caches.stalls, reader.memory
        report = decide(measured)
        # Pods come and go, so sources that kstale found are looked for again after trouble.
        self._sources = sources if sources.named or report.health is Health.OK else None
        return report


class _Round:
    def __init__(
        self,
        cluster: Cluster,
        sources: Sources,
        settings: Settings,
        caches: WatchCaches,
        reader: SourceReader,
        waits: following.Memory,
    ) -> None:
        self._cluster, self._sources, self._settings = cluster, sources, settings
        self._caches, self._reader, self._waits = caches, reader, waits
        self._measured = Measurements(LagReport(), cluster.commands, threshold=settings.threshold)
        self._first = [each for each in sources.members if each.name != API_SERVER_METRICS]
        own = [each for each in sources.members if each not in self._first]
        self._api_server = own[0] if own else api_server_source(cluster)
        self._meter = StrainMeter([*self._first, self._api_server], sources.prometheus)
        self._is_about_manager = not sources.named

    def gather(self, probes: Sequence[Object]) -> LagReport:
        """The evidence that a healthy cluster needs too."""
        self._caches.probes = {each.resource: each for each in probes}
        report = LagReport(notes=[*self._sources.notes])
        tasks: list[Callable[[], LagReport]] = [self._read_metrics, self._every_cache]
        with_statuses = with_operators = True
        if self._sources.named:
            # Which other evidence bears on the question shows only in what the sources gave.
            report.absorb(self._read_metrics())
            components = {name for process in report.sources for name in process.components}
            self._is_about_manager = CONTROLLER_MANAGER in components
            lacks_metrics = _lacks_informers(report)
            with_operators = lacks_metrics or bool(report.gaps)
            with_statuses = with_operators or not components.isdisjoint(COMPONENTS[:2])
            tasks = [self._every_cache] if lacks_metrics else []
            if probes or (with_statuses and not report.gaps):
                tasks.append(lambda: self._check_caches(CONTROLLER_MANAGER_TYPES))
        if with_statuses:
            tasks.append(self._compare_statuses)
        if with_operators and self._settings.operators:
            tasks.append(self._check_operators)
        for part in in_parallel(lambda task: task(), tasks):
            report.absorb(part)
        return report

    def complete(self, report: LagReport, *, has_probed: bool) -> Measurements:
        """Adds what is worth its cost only when something is behind, or nothing has answered."""
        measured, view = self._measured, self._cluster.view()
        measured.report, measured.offers_probe = report, not has_probed
        outcomes = measured.progress.outcomes.values()
        if any(each.overdue or each.doubtful for each in outcomes) or report.having(
            Freshness.STALE
        ):
            # Of these a named source's round has checked only some so far.
            watched = {each.duty.watched for each in outcomes if each.overdue}
            self._check_caches(watched | {each.duty.subject for each in outcomes if each.overdue})
            if any(
                each.duty.controller in _WATCH_EVERY_TYPE and (each.overdue or each.doubtful)
                for each in outcomes
            ):
                self._every_cache()
        unlistable = unlistable_types(self._caches.findings)
        measured.outcomes = status_rows(measured.progress, has_unlistable_type=bool(unlistable))
        report.items += measured.outcomes

        by_its_work = [
            row for row in report.having(Freshness.STALE) if row.evidence in _NEED_A_CAUSE
        ]
        is_verified = any(row.decided and row.is_about_manager for row in report.items)
        if not self._sources.named and (not is_verified or is_one_process(self._cluster)):
            report.absorb(self._reader.read([self._api_server]))
        if by_its_work:
            self._cluster.feedback.progress("Looking for the cause")
            measured.strain = self._meter.finish()
            measured.unlistable = [why_unlistable(view, gap) for gap in unlistable]
            measured.pod_webhooks = webhooks_before_pods(view, measured.progress)
            for component, routes in routes_by_component(view, by_its_work).items():
                if throttle := judge_routes(routes, measured.strain.api_server):
                    measured.throttles[component] = throttle
        report.absorb(watch_cache_rows(self._caches.findings))
        if self._is_about_manager:
            may_list = not any(gap.reason == "Forbidden" for gap in measured.progress.unlisted)
            lack = "it has no workload to compare" if may_list else "you may not list its workloads"
            measured.lacks_manager = f"{lack}, and no metrics of its informers were found"
        return measured

    def _read_metrics(self) -> LagReport:
        return self._reader.read(self._first)

    def _every_cache(self) -> LagReport:
        return self._check_caches(cached_types(self._cluster.view()))

    def _check_caches(self, types: Iterable[Resource]) -> LagReport:
        """Their rows are collected at the end, as informers ask for caches too."""
        in_parallel(self._caches.check, types, SIDE_BY_SIDE)
        return LagReport()

    def _compare_statuses(self) -> LagReport:
        view, threshold = self._cluster.view(), self._settings.threshold
        follower = following.Follower(view, threshold, self._waits, self._meter.start)
        self._measured.progress = follower.follow()
        report = what_was_left_out(self._measured.progress)
        # Last, so that a controller which has just stopped has had time to miss a renewal.
        report.absorb(check_control_plane_leases(view.fresh(), threshold))
        self._measured.now = view.now()
        return report

    def _check_operators(self) -> LagReport:
        view, threshold = self._cluster.view(), self._settings.threshold
        custom = custom_types(view)
        reporting = [each for each in custom if each.status_subresource]
        empty = in_parallel(self._caches.is_empty, reporting, SIDE_BY_SIDE)
        types = [each for each, is_empty in zip(reporting, empty, strict=True) if not is_empty]

        def generations() -> LagReport:
            found = check_generations(view, types, threshold)
            self._measured.operator_rates = found.rates
            return found.report

        def leases() -> LagReport:
            return check_operator_leases(view.fresh(), custom, threshold)

        report = LagReport()
        for part in in_parallel(lambda check: check(), [generations, leases]):
            report.absorb(part)
        return report


def _lacks_informers(report: LagReport) -> bool:
    """Whether some named source answered, but shows no informer."""
    gauged = {row.source for row in report.items if row.evidence is not Evidence.WORKQUEUE}
    others = {row.source for row in report.items}
    others |= {each.source for each in report.sources if each.leader is not False}
    return bool(others - gauged) or any(gap.reason in _NO_METRICS for gap in report.gaps)
