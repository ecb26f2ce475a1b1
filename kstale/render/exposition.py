"""`lag`'s verdicts as Prometheus metrics, for a textfile collector."""

from kstale.lag.report import Freshness, LagReport
from kstale.metrics.exposition import Gauge, expose
from kstale.support.errors import Health


def lag_metrics(report: LagReport, context: str | None, now: float) -> str:
    base = {"context": context or ""}
    status = Gauge("kstale_cache_status", "1 for the cache's status, 0 for the others.")
    lag = Gauge("kstale_cache_lag_seconds", "Age of the oldest unseen write; absent if unknown.")
    unseen = Gauge("kstale_cache_unseen_events", "Writes not yet seen; absent if unknown.")
    for row in report.items:
        labels = base | {"source": row.source, "name": row.name, "group": row.group}
        labels |= {"resource": row.resource, "evidence": row.evidence}
        for each in Freshness:
            status.set(labels | {"status": each}, row.status is each)
        lag.set(labels, row.lag_seconds)
        unseen.set(labels, row.unseen_events)
    skips = Gauge("kstale_controller_skipped_syncs", "Syncs skipped since the process started.")
    for skip in report.skips:
        labels = base | {"source": skip.source, "controller": skip.controller}
        skips.set(labels | {"group": skip.group, "resource": skip.resource}, skip.total)
    verdict = Gauge("kstale_lag_verdict", "1 for the run's verdict, 0 for the others.")
    for health in Health:
        verdict.set(base | {"verdict": health.value}, report.health is health)
    gaps = Gauge("kstale_lag_gaps", "Things that could not be read.")
    gaps.set(base, len(report.gaps))
    measured = Gauge("kstale_lag_measured_timestamp_seconds", "When these figures were taken.")
    measured.set(base, round(now))
    causes = Gauge("kstale_lag_finding", "For each cause, how many objects are seen to wait.")
    for finding in report.findings:
        causes.set(
            base | {"reason": finding.reason, "component": finding.component}, finding.waiting
        )
    return expose([causes, status, lag, unseen, skips, verdict, gaps, measured])
