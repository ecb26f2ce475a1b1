"""One round of `lag`: every source side by side, then whatever evidence remains."""

from collections.abc import Callable

from kstale.cluster.connection import Cluster
from kstale.lag.advice import describe_process, next_steps
from kstale.lag.evidence.generation import check_generations
from kstale.lag.evidence.informers import Memory, Observation, observe, remember
from kstale.lag.report import Evidence, Freshness, LagReport, NextStep, Row
from kstale.lag.settings import Settings
from kstale.lag.skips import count_skips
from kstale.metrics.scrapes import Scrape, Source
from kstale.metrics.sources import SourceOptions, Sources, open_sources
from kstale.model.components import CLOUD_MANAGER, CONTROLLER_MANAGER, SCHEDULER
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.support.errors import Health, UsageError
from kstale.support.parallel import in_parallel

COMPONENTS = (CONTROLLER_MANAGER, SCHEDULER, CLOUD_MANAGER)
_NO_INFORMERS = "it has no informer metrics, which need client-go 1.36 and named informers"


class LagMonitor:
    """Keeps between rounds what dates a write that a cache still lacks."""

    def __init__(
        self,
        cluster: Cluster,
        options: SourceOptions,
        settings: Settings,
        probe: Callable[[], LagReport] | None = None,
    ) -> None:
        """Probing writes, so it is handed in from the code that may."""
        if settings.since and not options.prometheus:
            raise UsageError("--since needs the history in Prometheus; pass --prometheus too")
        self._cluster, self._options, self._settings = cluster, options, settings
        self._sources: Sources | None = None
        self._memory: Memory = {}
        self._probe = probe

    def measure(self) -> LagReport:
        cluster, settings = self._cluster, self._settings
        cluster.feedback.progress("Measuring")
        sources = self._sources or open_sources(cluster, self._options, COMPONENTS)
        # Discovery also sets the clock, and fails once here instead of once per source.
        _ = cluster.resources
        outcomes = in_parallel(self._observe, sources.members)
        seen = [outcome for outcome in outcomes if isinstance(outcome, Observation)]
        self._memory = remember(
            [tracker for observation in seen for tracker in observation.trackers]
        )

        report = LagReport(notes=[*sources.notes])
        for source, outcome in zip(sources.members, outcomes, strict=True):
            self._add(report, sources, source, outcome)
        _check_standbys(report, sources, [s for o in seen for s in o.last.values()])
        manager = [row for row in report.items if row.name == CONTROLLER_MANAGER]
        concerned = not sources.named or any(
            CONTROLLER_MANAGER in p.components for p in report.sources
        )
        if self._probe is not None:
            report.absorb(self._probe())
        elif concerned and not any(row.evidence is Evidence.GAUGE for row in manager):
            report.absorb(check_generations(cluster.view(), settings.threshold))

        report.items.sort(key=_worst_first)
        report.next = next_steps(report, cluster.commands)
        verified = any(row.decided for row in report.items if row.is_about_manager)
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
        report.items += [tracker.row() for tracker in seen.trackers]
        history = {}
        if sources.prometheus and source is sources.prometheus and self._settings.since:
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
        if not seen.trackers and not all(s.leader is False for s in seen.first.values()):
            _record(report, sources, Gap(source.name, None, "NoInformerMetrics", _NO_INFORMERS))

    def _admit_ignorance(self, report: LagReport, sources: Sources) -> None:
        if not sources.named:
            message = "its metrics are not reachable from here"
            report.gaps.append(Gap(CONTROLLER_MANAGER, None, "NoEvidence", message))
        if self._probe is None:
            text = "This times its controllers on any cluster, with a few harmless objects:"
            if not sources.named:
                text = f"If its metrics are elsewhere, pass --prometheus or --metrics-url. {text}"
            report.next.append(NextStep(text, self._cluster.commands.kstale("lag", "--probe")))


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
