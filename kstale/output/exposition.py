"""`lag` and `doctor` as Prometheus metrics, for a textfile collector or a Pushgateway."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from kstale.model.gaps import THE_SERVER
from kstale.model.reports import doctor
from kstale.model.reports.lag import Freshness, LagReport
from kstale.model.support.clock import parse_time
from kstale.model.support.errors import Health
from kstale.model.support.wording import printable

_MOST_PROBLEMS = 100
_IN_FRONT = ("Service", "Ingress", "HTTPRoute", "HorizontalPodAutoscaler")


class Gauge(Collector):
    def __init__(self, name: str, description: str) -> None:
        self._name, self._description = name, description
        self._values: dict[tuple[tuple[str, str], ...], float] = {}

    def set(self, labels: Mapping[str, str], value: float | None) -> None:
        """Set a series. If it is set twice the higher value stays, as a repeat is not allowed."""
        if value is not None:
            key = tuple((name, printable(str(text))) for name, text in labels.items())
            self._values[key] = max(value, self._values.get(key, value))

    def collect(self) -> Iterator[Metric]:
        metric = Metric(self._name, self._description, "gauge")
        for labels, value in self._values.items():
            metric.add_sample(self._name, dict(labels), float(value))
        yield metric


def _up(command: str, reached: Mapping[str | None, bool]) -> Gauge:
    """Return kstale_up. It has the command as a label, since two files cannot share a series."""
    up = Gauge("kstale_up", "1 if kstale could reach the cluster.")
    for context, is_up in reached.items():
        up.set({"context": context or "", "command": command}, is_up)
    return up


def doctor_metrics(report: doctor.DoctorReport | doctor.FleetReport, context: str | None) -> str:
    members: Sequence[doctor.Member | doctor.DoctorReport] = (
        report.contexts if isinstance(report, doctor.FleetReport) else [report]
    )
    names = [member.context if isinstance(member, doctor.Member) else context for member in members]
    status = Gauge("kstale_check_status", "1 for the check's status, 0 for the others.")
    for item in report.items:
        for health in Health:
            labels = {"context": item.context or "", "check": item.check, "status": health.value}
            status.set(labels, item.status is health)
    lost = {item.context for item in report.items if item.check == doctor.CONNECTION}
    measured = Gauge("kstale_doctor_timestamp_seconds", "When this run began.")
    totals = Gauge("kstale_problems", "How many problems there are.")
    each_one = Gauge(
        "kstale_problem", f"1 for each of a context's {_MOST_PROBLEMS} worst problems."
    )
    starts = Gauge(
        "kstale_problem_start_timestamp_seconds", "When it was last new; absent if nothing shows."
    )
    set_aside = Gauge("kstale_problems_set_aside", "How many problems were set aside.")
    for name, member in zip(names, members, strict=True):
        base, own = (
            {"context": name or ""},
            [problem for problem in report.problems if problem.context == name],
        )
        now = parse_time(member.time) or 0
        measured.set(base, now)
        if name not in lost:
            set_aside.set(base, sum(problem.context == name for problem in report.set_aside))
        for impact in doctor.Impact if name not in lost else ():
            totals.set(base | {"impact": impact}, sum(problem.impact is impact for problem in own))
        for problem in own[:_MOST_PROBLEMS]:
            each_one.set(base | _labels_of(problem), 1)
            if problem.is_dated or problem.old_seconds:
                starts.set(base | _labels_of(problem), now - problem.old_seconds)
    up = _up("doctor", {name: name not in lost for name in names})
    return expose([up, status, totals, each_one, starts, set_aside, measured])


def _labels_of(problem: doctor.Problem) -> dict[str, str]:
    """Return a problem's labels. They name its workload in place of a Pod, ReplicaSet or Job.

    Those get a new name with every retry, which would start an alert's clock again.
    """
    about = problem.root.blamed
    if (about is None or about.kind in ("Pod", "ReplicaSet", "Job")) and problem.affected:
        about = min(problem.affected, key=lambda ref: (ref.kind in _IN_FRONT, str(ref)))
    labels = {"check": problem.check, "reason": problem.root.reason, "impact": problem.impact}
    if problem.check == "lag":
        return labels | {"kind": "", "namespace": "", "name": problem.key[1]}
    kind, namespace, name = (about.kind, about.namespace, about.name) if about else ("", "", "")
    return labels | {"kind": kind, "namespace": namespace or "", "name": name}


def lag_metrics(report: LagReport, context: str | None, now: float) -> str:
    base = {"context": context or ""}
    status = Gauge("kstale_cache_status", "1 for the cache's status, 0 for the others.")
    lag = Gauge("kstale_cache_lag_seconds", "Age of the oldest unseen write; absent if unknown.")
    unseen = Gauge("kstale_cache_unseen_events", "Writes not yet seen; absent if unknown.")
    evidence_age = Gauge(
        "kstale_cache_last_answer_seconds", "How long ago a compared status was last written."
    )
    for row in report.items:
        labels = base | {"source": row.source, "name": row.name, "group": row.group}
        labels |= {"resource": row.resource, "evidence": row.evidence}
        for freshness in Freshness:
            status.set(labels | {"status": freshness}, row.status is freshness)
        lag.set(labels, row.lag_seconds)
        unseen.set(labels, row.unseen_events)
        evidence_age.set(labels, row.last_answer_seconds)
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
    up = _up("lag", {context: not any(gap.resource == THE_SERVER for gap in report.gaps)})
    return expose([up, causes, status, lag, unseen, evidence_age, skips, verdict, gaps, measured])


# Writing the Prometheus text format.


def expose(gauges: Iterable[Gauge]) -> str:
    registry = CollectorRegistry()
    for gauge in gauges:
        registry.register(gauge)
    return generate_latest(registry).decode()
