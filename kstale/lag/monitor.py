"""`lag`, round after round: gather the evidence, then decide once."""

import contextlib
import functools
import logging
from collections.abc import Callable, Sequence

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.pods import (
    API_SERVER_METRICS,
    PodSource,
    api_server_source,
    is_one_process,
)
from kstale.cluster.metrics.sources import SourceOptions, Sources, open_sources
from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.controllers.progress import following
from kstale.controllers.stalls import Queues
from kstale.lag import decision
from kstale.lag.diagnosis import held_back
from kstale.lag.evidence import operator_metrics, status, suspects, watch_cache
from kstale.lag.evidence.informers import Memory
from kstale.lag.evidence.leases import check_control_plane_leases
from kstale.lag.evidence.operators import check_operators, types_served_by
from kstale.lag.evidence.sources import SourceReader
from kstale.lag.evidence.strain import StrainMeter
from kstale.lag.measurements import Measurements
from kstale.lag.settings import SIDE_BY_SIDE, Settings
from kstale.model.controllers import (
    CLOUD_MANAGER,
    CONTROLLER_MANAGER,
    SCHEDULER,
    Controller,
    ControllerState,
)
from kstale.model.objects import Object, Ref
from kstale.model.reports.lag import Evidence, Freshness, LagFinding, LagReport
from kstale.model.resources import Resource
from kstale.model.support.errors import Health, UsageError
from kstale.model.support.parallel import in_parallel

_log = logging.getLogger(__name__)
COMPONENTS = (CONTROLLER_MANAGER, SCHEDULER, CLOUD_MANAGER)
Probing = Callable[[Callable[[Sequence[Object]], LagReport]], LagReport]
"""A function that runs the probes, and then a given measurement with the objects they created."""


_NEED_A_CAUSE = (Evidence.STATUS, Evidence.GENERATION, Evidence.PROBE, Evidence.LEASE)


class LagMonitor:
    """Runs the rounds. It remembers what was behind, so that lag adds up across rounds."""

    def __init__(
        self,
        cluster: Cluster,
        options: SourceOptions,
        settings: Settings,
        probe: Probing | None = None,
    ) -> None:
        """Set up the monitor. `probe` is passed in, since this package may not write."""
        if settings.since and not options.prometheus:
            raise UsageError("--since needs the history in Prometheus; pass --prometheus too")
        self._cluster, self._options, self._settings = cluster, options, settings
        self._sources: Sources | None = None
        self._fences: Memory = {}
        self._stalls: watch_cache.Stalls = {}
        self._waits: following.Memory = {}
        self._probe = probe

    def measure(self, shared: View | None = None) -> LagReport:
        """Run one round. Pass a new View as `shared` to reuse the lists of its first reading."""
        cluster, settings = self._cluster, self._settings
        cluster.feedback.progress("Measuring")
        sources = self._sources or open_sources(cluster, self._options, COMPONENTS)
        # Discovery also sets the clock, and fails once here instead of once per source.
        _ = cluster.resources
        with contextlib.closing(
            watch_cache.WatchCaches(cluster, settings.threshold, self._stalls)
        ) as caches:
            reader = SourceReader(cluster, sources, settings, caches, self._fences)
            gatherer = Gatherer(cluster, sources, settings, caches, reader, self._waits, shared)
            # A probe is a write, so it exposes a stalled cache that had not missed one yet.
            rows = self._probe(gatherer.gather) if self._probe else gatherer.gather(())
            measured = gatherer.complete(rows, has_probed=self._probe is not None)
        self._stalls, self._fences = caches.stalls, reader.memory
        report = decision.decide(measured)
        for tried in (note for note in report.notes if note not in report.caveats):
            _log.debug("%s", tried)
        # Pods come and go, so sources that kstale found are looked for again after trouble.
        self._sources = sources if sources.named or report.health is Health.OK else None
        return report


# Which evidence one round of `lag` gathers, and in which order. It judges nothing.


class Gatherer:
    def __init__(
        self,
        cluster: Cluster,
        sources: Sources,
        settings: Settings,
        caches: watch_cache.WatchCaches,
        reader: SourceReader,
        waits: following.Memory,
        shared: View | None,
    ) -> None:
        self._first_reading = shared or cluster.view()
        self._cluster, self._sources, self._settings = cluster, sources, settings
        self._caches, self._reader, self._waits = caches, reader, waits
        self._measured = Measurements(LagReport(), cluster.commands, threshold=settings.threshold)
        self._first = [source for source in sources.members if source.name != API_SERVER_METRICS]
        own = [source for source in sources.members if source not in self._first]
        self._api_server = own[0] if own else api_server_source(cluster)
        self._meter = StrainMeter([*self._first, self._api_server], sources.prometheus)
        self._is_about_manager = not sources.named

    def gather(self, probes: Sequence[Object]) -> LagReport:
        """Gather the evidence that every round needs, even on a healthy cluster."""
        self._caches.probes = {probe.resource: probe for probe in probes}
        report = LagReport(notes=[*self._sources.notes])
        tasks: list[Callable[[], LagReport]] = [
            self._check_caches,
            self._compare_statuses,
            self._check_operators,
        ]
        if self._sources.named:
            report.absorb(self._read_metrics())
            components = {name for process in report.sources for name in process.components}
            self._is_about_manager = CONTROLLER_MANAGER in components
            # Stop here only if the named sources are all operators with informer metrics. Otherwise
            # run the other checks too.
            is_control_plane = not components.isdisjoint((CONTROLLER_MANAGER, SCHEDULER))
            if not (probes or is_control_plane or report.gaps or _lacks_informers(report)):
                return report
            own = None if probes or is_control_plane else self._types_of_named_pods()
            if own is not None:
                in_parallel(self._caches.check, own, SIDE_BY_SIDE)
                tasks = [functools.partial(self._check_operators, own)]
        else:
            tasks.append(self._read_metrics)
        self._caches.with_custom_objects = self._first_reading
        for part in in_parallel(lambda task: task(), tasks):
            report.absorb(part)
        return report

    def complete(self, report: LagReport, *, has_probed: bool) -> Measurements:
        """Add the costly evidence, which is needed only if something is behind or unverified."""
        measured, view = self._measured, self._cluster.view()
        measured.report, measured.offers_probe = report, not has_probed
        unlistable = watch_cache.unlistable_types(self._caches.findings)
        measured.outcomes = status.status_rows(
            measured.progress, has_unlistable_type=bool(unlistable)
        )
        report.items += measured.outcomes

        by_its_work = [
            row for row in report.having(Freshness.STALE) if row.evidence in _NEED_A_CAUSE
        ]
        is_verified = any(row.decided and row.is_about_manager for row in report.items)
        if not self._sources.named and (not is_verified or is_one_process(self._cluster)):
            report.absorb(self._reader.read([self._api_server]))
        if by_its_work:
            self._cluster.feedback.progress("Looking for the cause")
            # Rates take a while to measure, and explain only what was seen to wait.
            needs_rates = has_probed or measured.progress.was_watched or bool(self._first)
            measured.strain = self._meter.finish(only_if_throttling=not needs_rates)
            self._add_queues(measured)
            measured.unlistable = [suspects.why_unlistable(view, gap) for gap in unlistable]
            measured.gatekeepers = suspects.gatekeepers(view, measured.progress)
            for component, routes in suspects.routes_by_component(view, by_its_work).items():
                if throttle := suspects.judge_routes(routes, measured.strain.api_server):
                    measured.throttles[component] = throttle
        report.absorb(watch_cache.watch_cache_rows(self._caches.findings))
        if self._is_about_manager:
            may_list = not any(gap.reason == "Forbidden" for gap in measured.progress.unlisted)
            lack = "it has no workload to compare" if may_list else "you may not list its workloads"
            measured.lacks_manager = f"{lack}, and no metrics of its informers were found"
        return measured

    def _add_queues(self, measured: Measurements) -> None:
        """Add to each running operator in doubt what its metrics show, if any can be had."""
        running = [
            stall
            for stall in dict.fromkeys(measured.stalls.values())
            if stall.controller.state is ControllerState.RUNNING
        ]

        def queues_of(operator: Controller) -> Queues | None:
            lease = operator.lease.ref.name if operator.lease else None
            named = (
                span.last for span in measured.strain.processes if lease in span.last.elections
            )
            if scrape := next(named, None):
                return operator_metrics.queues_in(scrape)
            return operator_metrics.find_queues(self._cluster, operator)

        found = in_parallel(queues_of, (stall.controller for stall in running))
        for stall, queues in zip(running, found, strict=True):
            stall.queues = queues

    def _read_metrics(self) -> LagReport:
        return self._reader.read(self._first)

    def _check_caches(self) -> LagReport:
        """Check the watch caches. Their rows are collected last, as informers add checks too."""
        in_parallel(
            self._caches.check, watch_cache.cached_types(self._cluster.view()), SIDE_BY_SIDE
        )
        return LagReport()

    def _compare_statuses(self) -> LagReport:
        view, threshold = self._cluster.view(), self._settings.threshold
        follower = following.Follower(view, threshold, self._waits, self._meter.start)
        self._measured.progress = follower.follow(self._first_reading)
        report = status.what_was_left_out(self._measured.progress)
        # Last, so that a controller which has just stopped has had time to miss a renewal.
        report.absorb(check_control_plane_leases(view.fresh(), threshold))
        self._measured.now = view.now()
        return report

    def _types_of_named_pods(self) -> list[Resource] | None:
        """Return the types of the operators that --pod names, or None to check all types.

        --pod asks about one operator, so another's fault should not be reported.
        """
        pods = [source.choice for source in self._first if isinstance(source, PodSource)]
        are_all_pods = len(pods) == len(self._first)
        return types_served_by(self._cluster.view(), pods) if are_all_pods else None

    def _check_operators(self, only: Sequence[Resource] | None = None) -> LagReport:
        view, threshold = self._first_reading.for_another_thread(), self._settings.threshold
        types = finder.custom_types(view) if only is None else only
        found = check_operators(view, types, threshold, self._caches.is_empty)
        self._measured.operator_rates, self._measured.stalls = found.rates, found.stalls
        self._measured.now = self._measured.now or view.now()
        return found.report


def _lacks_informers(report: LagReport) -> bool:
    """Tell whether some named source answered, but has no informer metrics."""
    gauged = {row.source for row in report.items if row.evidence is not Evidence.WORKQUEUE}
    others = {row.source for row in report.items}
    others |= {process.source for process in report.sources if process.leader is not False}
    return bool(others - gauged)


# Checking whether operators are throttled, without running a whole round of `lag`.
#
# An operator's state alone does not show that.


def throttled_among(
    cluster: Cluster, operators: Sequence[tuple[Resource, Controller]]
) -> dict[Ref, LagFinding]:
    """Return a finding for each of these troubled operators that is throttled, by workload."""
    view, routes = cluster.view(), dict[Ref, list[suspects.Flow]]()
    for resource, operator in operators:
        if operator.object and (caller := suspects.caller_of(operator, view.now())):
            known = routes.setdefault(operator.object, [])
            known += suspects.routes_of(view, [caller], [resource])
    if not any(routes.values()):
        return {}
    server = StrainMeter([api_server_source(cluster)]).finish(only_if_throttling=True).api_server
    return {
        ref: held_back.throttling_finding(ref.name, throttle, cluster.commands)
        for ref, own in routes.items()
        if (throttle := suspects.judge_routes(own, server))
    }
