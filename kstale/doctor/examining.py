"""The checks, each boiled down to one line and the command that digs deeper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kstale.finalizers.backends import (
    conversion_webhooks,
    service_problem,
    unavailable_api_services,
    webhooks,
)
from kstale.finalizers.causes import Cause, FinalizersReport, roots_of
from kstale.finalizers.diagnosing import diagnose_scope
from kstale.finalizers.evidence import Evidence
from kstale.finalizers.explaining import Explainer
from kstale.finalizers.rules.controllers import waits_for_manager
from kstale.kube import shapes
from kstale.kube.cluster import Cluster
from kstale.kube.errors import Gap, RequestError
from kstale.kube.inventory import Inventory
from kstale.kube.objects import Ref
from kstale.lag.measuring import Meter, is_about_manager
from kstale.lag.report import LagReport, Row, Status
from kstale.owners.audit import AuditReport, audit
from kstale.owners.references import Graph
from kstale.support.commands import Commands
from kstale.support.durations import format_duration
from kstale.support.errors import Health
from kstale.support.parallel import in_parallel
from kstale.support.wording import count, listing

_WORST_FIRST = [Health.PROBLEM, Health.UNKNOWN, Health.OK]


@dataclass(frozen=True)
class Check:
    check: str
    status: Health
    summary: str
    next: str


@dataclass
class DoctorReport:
    namespace: str | None
    items: list[Check] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def health(self) -> Health:
        return self.items[0].status


def examine(
    cluster: Cluster,
    meter: Meter,
    namespace: str | None,
    older_than: float,
    source_words: Sequence[str],
) -> DoctorReport:
    inventory, commands = Inventory(cluster), cluster.commands
    scope = () if namespace else ("-A",)
    _ = cluster.resources
    lag = LagReport()

    def measure() -> None:
        try:
            lag.absorb(meter.measure())
        except RequestError as error:
            lag.gaps.append(error.gap("metrics"))

    tasks: list[Callable[[], None]] = [measure, lambda: inventory.load_scope(namespace)]
    in_parallel(lambda task: task(), tasks)
    # The audit first, so that it is not charged with the gaps of the finalizers' wider questions.
    references = audit(Graph(inventory), namespace)
    stuck = diagnose_scope(Explainer(Evidence(inventory)), namespace, older_than)
    age = () if older_than == 60 else (f"--older-than={older_than:.0f}s",)
    api_evidence, webhook_evidence = Evidence(inventory), Evidence(inventory)
    checks = [
        _api_services(api_evidence),
        _webhooks(webhook_evidence),
        _lag(lag, commands, source_words),
        _stuck(stuck, lag.having(Status.STALE), commands.kstale("finalizers", *scope, *age)),
        _references(references, commands.kstale("owners", "check", *scope)),
    ]
    gaps = [*lag.gaps, *stuck.gaps, *references.gaps, *api_evidence.gaps, *webhook_evidence.gaps]
    checks.sort(key=lambda check: _WORST_FIRST.index(check.status))
    return DoctorReport(namespace, checks, list(dict.fromkeys(gaps)))


def _lag(report: LagReport, commands: Commands, source_words: Sequence[str]) -> Check:
    words = list(source_words)
    if stale := report.having(Status.STALE):
        worst = format_duration(max(row.lag_seconds or 0 for row in stale))
        summary = (
            f"{listing(dict.fromkeys(row.name for row in stale))}: stale on "
            f"{listing(dict.fromkeys(row.resource for row in stale))}, by {worst}"
        )
    elif report.health is Health.OK:
        summary = f"none of {count(len(report.items), 'cache')} is stale"
    elif report.undecided:
        summary = f"{len(report.undecided)} of {count(len(report.items), 'cache')} undecided"
    elif words:
        summary = "a metrics source gave no answer"
    else:
        summary, words = "no metrics show the controller-manager's caches", ["--probe"]
    return Check("lag", report.health, summary, commands.kstale("lag", *words))


def _stuck(report: FinalizersReport, stale: list[Row], command: str) -> Check:
    if not report.stuck:
        summary = "nothing that could be read is stuck" if report.gaps else "nothing is stuck"
        return Check("finalizers", report.health, summary, command)
    first, *others = roots_of(tuple(c for item in report.stuck for c in item.causes)).values()
    summary = f"{count(len(report.stuck), 'object is', 'objects are')} stuck: {first.message}"
    summary += f"; and {count(len(others), 'more cause')}" if others else ""
    blamed = [
        name
        for item in report.stuck
        if (
            name := _stale_culprit(
                item.object.added_by,
                item.object.resource.name,
                [*roots_of(item.causes).values()],
                stale,
            )
        )
    ]
    if blamed:
        summary += (
            f". The stale {listing(dict.fromkeys(blamed))} may explain "
            f"{len(blamed):,} of them: fix that first"
        )
    return Check("finalizers", report.health, summary, command)


def _stale_culprit(
    added_by: Sequence[tuple[str, str]], type_name: str, roots: list[Cause], stale: list[Row]
) -> str | None:
    if any(map(is_about_manager, stale)) and any(map(waits_for_manager, roots)):
        return "kube-controller-manager"
    managers = {manager for _, manager in added_by}
    return next(
        (row.name for row in stale if row.type_name == type_name and row.name in managers), None
    )


def _references(report: AuditReport, command: str) -> Check:
    summary = (
        f"none of the {count(report.references, 'owner reference')} that could be read is bad"
        if report.gaps
        else f"none of {count(report.references, 'owner reference')} is bad"
    )
    if report.bad:
        doomed = {f.object.uid for f in report.bad if f.consequence == "deleted"}
        leaked = {f.object.uid for f in report.bad if f.consequence == "leaked"}
        summary = (
            f"{count(len(report.bad), 'bad owner reference')}: the collector will delete "
            f"{count(len(doomed), 'object')} and leak {len(leaked):,}"
        )
    return Check("owners", report.health, summary, command)


def _api_services(evidence: Evidence) -> Check:
    broken = unavailable_api_services(evidence)
    unknown = evidence.gaps or evidence.cluster.resources.gaps
    summary = "not all could be read" if unknown else "all are available"
    if broken:
        summary = (
            f"{listing(c.object.name for c in broken)} unavailable, so no "
            "namespace can finish deleting"
        )
    words = ("describe", broken[0].object.label) if broken else ("get", "apiservices")
    return Check(
        "apiservices",
        Health.of(problem=bool(broken), unknown=bool(unknown)),
        summary,
        evidence.commands.kubectl(*words),
    )


def _webhooks(evidence: Evidence) -> Check:
    hooks: list[tuple[Ref, shapes.Webhook]] = [*webhooks(evidence), *conversion_webhooks(evidence)]
    dead = [
        (ref, hook, cause)
        for ref, hook in hooks
        if (cause := service_problem(evidence, hook.client_config.service))
    ]
    failing = [(ref, cause) for ref, hook, cause in dead if hook.failure_policy != "Ignore"]
    by_url = sum(hook.client_config.service is None for _, hook in hooks)
    parts = [
        f"{ref.name} fails requests, as {cause.message}" for ref, cause in dict(failing).items()
    ]
    summary = listing(parts, 2) or (
        "not all could be read" if evidence.gaps else "none that fails closed lacks a ready Service"
    )
    if ignored := len(dead) - len(failing):
        summary += f"; {ignored} without a backend, but set to be ignored"
    summary += f"; {by_url} called by URL, not checked" if by_url else ""
    every = "validatingwebhookconfigurations,mutatingwebhookconfigurations"
    words = ("describe", failing[0][0].label) if failing else ("get", every)
    return Check(
        "webhooks",
        Health.of(problem=bool(failing), unknown=bool(evidence.gaps)),
        summary,
        evidence.commands.kubectl(*words),
    )
