"""Recording which check met which root cause, and what suffers from it.

The other commands answer about objects, and `doctor` reports causes. So each answer becomes one
`Complaint` for each of its roots, and `problems.py` joins the complaints that have the same root.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.graph.declarations import POD_TEMPLATES
from kstale.model import resources
from kstale.model.answers import Answer, State, outermost
from kstale.model.controllers import REASONS, Controller, ControllerState
from kstale.model.findings import NO_OBJECT, Finding, Path, last_turn_of, paths_to_faults, start_of
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.doctor import Impact
from kstale.model.reports.finalizers import FinalizersReport
from kstale.model.reports.lag import LagReport
from kstale.model.reports.owners import AuditReport

_UNANSWERED = (Reason.IGNORED, Reason.SCHEDULE_MISSED)
_OF_A_NODE = (Reason.NODE_NOT_READY, Reason.NODE_GONE, Reason.NODE_UNHEALTHY)
_OF_A_BACKEND = (Reason.WEBHOOK_UNAVAILABLE, Reason.API_SERVICE_UNAVAILABLE)
_SERVING = (
    "Service",
    "Ingress",
    "Gateway",
    "HTTPRoute",
    "GRPCRoute",
    resources.AUTOSCALERS.kind,
    resources.PODS.kind,
)


class Complaint(Struct, frozen=True, eq=False):
    """One object's trouble from one root cause, as one check has found it."""

    check: str
    root: Finding
    impact: Impact
    command: str
    """The one of kstale's that tells the whole story."""
    victim: Object | None = None
    since: float | None = None
    path: Path = ()
    """The findings from the victim down to the root."""
    is_ignored: bool = False
    """The victim, or a part of it, waits for a controller."""
    has_unseen_spec: bool = False
    """The victim itself does."""

    @property
    def suffers_since(self) -> float | None:
        """When the victim began to suffer. An old fault can have a new victim."""
        return last_turn_of(self.path) or self.since


def of_answer(view: View, check: str, answer: Answer, *, is_short: bool = False) -> list[Complaint]:
    """Return the complaints in an answer of `why`. `is_short` means that it lacks ready Pods."""
    if answer.state not in (State.BLOCKED, State.IGNORED):
        return []
    target = answer.object
    command = view.commands.kstale("why", target.label, namespace=target.namespace)
    found = []
    for path in paths_to_faults(answer.causes):
        root = path[-1]
        # Name the webhook or API too, since the Service's finding does not say what needs it.
        if len(path) > 1 and path[-2].reason in _OF_A_BACKEND:
            root = replace(root, headline=f"{path[-2].headline}: {root.headline}")
        found.append(
            Complaint(
                check,
                root,
                _impact(target, path, is_short),
                command,
                victim=target,
                since=start_of(path),
                path=path,
                is_ignored=any(cause.reason in _UNANSWERED for cause in path[:-1]),
                has_unseen_spec=path[0].reason == Reason.IGNORED,
            )
        )
    return found


def _impact(target: Object, path: Sequence[Finding], is_short: bool) -> Impact:
    is_a_lone_pod = target.resource == resources.PODS and path[-1].reason != Reason.RESIZE_FAILED
    if path[0].is_down or (is_a_lone_pod and path[-1].reason != Reason.POD_FAILED):
        return Impact.DOWN
    serves = target.resource in POD_TEMPLATES and target.resource not in (
        resources.JOBS,
        resources.CRON_JOBS,
    )
    has_lost_pods = serves and (is_short or path[-1].reason in (*_OF_A_NODE, Reason.CRASHING))
    is_a_node = target.resource == resources.NODES and path[-1].reason in _OF_A_NODE
    is_degraded = has_lost_pods or is_a_node or target.resource.kind in _SERVING
    return Impact.DEGRADED if is_degraded else Impact.STUCK


def of_deletions(view: View, report: FinalizersReport) -> Iterator[Complaint]:
    for stuck in outermost(report.stuck):
        target = stuck.object
        command = view.commands.kstale("finalizers", target.label, namespace=target.namespace)
        for root in stuck.roots.values():
            since = root.since or target.deletion_began or None
            yield Complaint("finalizers", root, Impact.STUCK, command, target, since)


def of_references(report: AuditReport, command: str) -> Iterator[Complaint]:
    for bad in report.bad:
        impact = Impact.STUCK if bad.consequence == "leaked" else Impact.DEGRADED
        headline = f"{bad.object.label} has a bad reference to {bad.owner.label}. {bad.headline}"
        key = ("owner", bad.reason, str(bad.owner), str(bad.object.namespace))
        root = replace(bad, headline=headline, problem=key)
        yield Complaint("owners", root, impact, command, bad.found)


def of_cause(check: str, cause: Finding, command: str) -> Complaint:
    root = next(iter(cause.roots.values()))
    if root is not cause:
        root = replace(root, headline=f"{cause.message}, as {root.headline}")
    return Complaint(check, root, Impact.DOWN, command)


def of_lag(report: LagReport, command: str, now: float) -> Iterator[Complaint]:
    for finding in report.findings:
        waited = max((row.lag_seconds or 0 for row in finding.rows), default=0)
        since = now - waited if waited else None
        yield Complaint("lag", finding, Impact.STUCK, command, since=since)


def of_operator(controller: Controller, command: str, throttling: Finding | None) -> Complaint:
    """Report an operator that does no work. If it is throttled, that is given as the reason."""
    root = Finding(
        throttling.reason if throttling else REASONS[controller.state],
        controller.object or NO_OBJECT,
        throttling.headline if throttling else controller.evidence[0],
        problem=("controller", str(controller.object)),
    )
    impact = Impact.DOWN if controller.state is ControllerState.DOWN else Impact.STUCK
    lease, is_leaderless = controller.lease, controller.state is ControllerState.LEADERLESS
    since = lease.expires if lease and is_leaderless else None
    return Complaint("controllers", root, impact, command, since=since)
