"""One round of `lag`: every source side by side, then whatever evidence remains."""

import secrets

from kstale.kube.cluster import Cluster
from kstale.kube.errors import Gap, RequestError
from kstale.lag.advice import describe_process, next_steps
from kstale.lag.generations import check_generations
from kstale.lag.observing import Memory, Observation, observe, remember
from kstale.lag.probing import run_probes
from kstale.lag.report import Evidence, LagReport, Row, Status, Step
from kstale.lag.settings import Settings
from kstale.lag.skips import count_skips
from kstale.metrics.locating import CLOUD_MANAGER, SCHEDULER
from kstale.metrics.snapshots import CONTROLLER_MANAGER, Snapshot, Source
from kstale.metrics.sources import SourceOptions, Sources, open_sources
from kstale.support.errors import Health, UsageError
from kstale.support.parallel import in_parallel

COMPONENTS = (CONTROLLER_MANAGER, SCHEDULER, CLOUD_MANAGER)
_NO_INFORMERS = "it has no informer metrics, which need client-go 1.36 and named informers"


class Meter:
    """Keeps between rounds what dates a write that a cache still lacks."""

    def __init__(self, cluster: Cluster, options: SourceOptions, settings: Settings) -> None:
        if settings.since and not options.prometheus:
            raise UsageError("--since needs the history in Prometheus; pass --prometheus too")
        self._cluster, self._options, self._settings = cluster, options, settings
        self._sources: Sources | None = None
        self._memory: Memory = {}
        self._run = secrets.token_hex(5)

    def measure(self) -> LagReport:
        cluster, settings = self._cluster, self._settings
        cluster.feedback.progress("Measuring")
        sources = self._sources or open_sources(cluster, self._options, COMPONENTS)
        # Discovery also sets the clock, and fails once here instead of once per source.
        _ = cluster.resources
        outcomes = in_parallel(self._observe, sources.members)
        seen = [outcome for outcome in outcomes if isinstance(outcome, Observation)]
        self._memory = remember([check for observation in seen for check in observation.checks])

        report = LagReport(notes=[*sources.notes])
        for source, outcome in zip(sources.members, outcomes, strict=True):
            self._add(report, sources, source, outcome)
        _check_standbys(report, sources, [s for o in seen for s in o.last.values()])
        manager = [row for row in report.items if row.name == CONTROLLER_MANAGER]
        concerned = not sources.named or any(
            CONTROLLER_MANAGER in p.components for p in report.sources
        )
        if settings.probe:
            report.absorb(run_probes(cluster, settings.threshold, self._run))
        elif concerned and not any(row.evidence is Evidence.GAUGE for row in manager):
            report.absorb(check_generations(cluster, settings.threshold))

        report.items.sort(key=_worst_first)
        report.next = next_steps(report, cluster.commands)
        verified = any(row.decided for row in report.items if is_about_manager(row))
        if concerned and not verified:
            self._admit_ignorance(report, sources)
        # Pods come and go, so sources that kstale found are looked for again after trouble.
        self._sources = sources if sources.named or report.health is not Health.UNKNOWN else None
        return report

    def _observe(self, source: Source) -> Observation | RequestError:
        try:
            return observe(self._cluster, source, self._settings, self._memory)
        except RequestError as error:
            return error

    def _add(
        self, report: LagReport, sources: Sources, source: Source, seen: Observation | RequestError
    ) -> None:
        if isinstance(seen, RequestError):
            _record(report, sources, seen.gap(source.name))
            return
        if seen.failure:
            report.gaps.append(seen.failure.gap(source.name))
        report.items += [check.row() for check in seen.checks]
        history = {}
        if source is sources.prometheus and sources.prometheus and self._settings.since:
            try:
                history = sources.prometheus.history(self._settings.since)
            except RequestError as error:
                report.gaps.append(error.gap(source.name))
        for name, first in seen.first.items():
            last = seen.last.get(name, first)
            since = self._settings.since if name in history else None
            report.skips += count_skips(
                self._cluster.resources, history.get(name, [first, last]), since
            )
            # Prometheus also knows many processes that have nothing to do with the question.
            if (
                last.informers
                or last.skips
                or CONTROLLER_MANAGER in last.components
                or (sources.named and not last.interval)
            ):
                report.sources.append(describe_process(first, last))
        if not seen.checks and not all(s.leader is False for s in seen.first.values()):
            _record(report, sources, Gap(source.name, None, "NoInformerMetrics", _NO_INFORMERS))

    def _admit_ignorance(self, report: LagReport, sources: Sources) -> None:
        if not sources.named:
            message = "no way gave evidence about its caches"
            report.gaps.append(Gap(CONTROLLER_MANAGER, None, "NoEvidence", message))
        if not self._settings.probe:
            text = "This times its controllers on any cluster, with a few harmless objects:"
            if not sources.named:
                text = f"If its metrics are elsewhere, pass --prometheus or --metrics-url. {text}"
            report.next.append(Step(text, self._cluster.commands.kstale("lag", "--probe")))


def _record(report: LagReport, sources: Sources, gap: Gap) -> None:
    if sources.named:
        report.gaps.append(gap)
        return
    needs = ""
    if gap.reason == "Forbidden":
        needs = " This way needs get on the URL /metrics"
        needs += ", and get and create on pods/portforward." if ":" in gap.resource else "."
    report.notes.append(f"{gap.resource}: {gap.message}.{needs}")


def _check_standbys(report: LagReport, sources: Sources, snapshots: list[Snapshot]) -> None:
    """A standby's silence says nothing of its leader."""
    led = {lease for s in snapshots for lease, leads in s.elections.items() if leads}
    for snapshot in snapshots:
        relevant = not snapshot.interval or CONTROLLER_MANAGER in snapshot.elections
        if (
            snapshot.leader is False
            and not snapshot.informers
            and relevant
            and not led & {*snapshot.elections}
        ):
            message = "it is a standby, and its leader was not among the sources"
            _record(report, sources, Gap(snapshot.source, None, "Standby", message))


def is_about_manager(row: Row) -> bool:
    return row.name == CONTROLLER_MANAGER or row.evidence in (Evidence.PROBE, Evidence.GENERATION)


def _worst_first(row: Row) -> tuple[object, ...]:
    lag = 0 if row.status is Status.FRESH else -(row.lag_seconds or 0)
    return (list(Status).index(row.status), lag, row.source, row.type_name, row.name)
