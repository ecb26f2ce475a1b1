"""Turning the answers of the other commands into one form, so that they can be grouped.

An answer becomes one `Complaint` for each of its root causes. `grouping.py` then joins the
complaints that have the same root.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kstale.cluster.view import View
from kstale.graph.declarations import POD_TEMPLATES
from kstale.model.causes import Cause, roots_of
from kstale.model.controllers import REASONS, Controller, ControllerState
from kstale.model.objects import Object, Ref
from kstale.model.reasons import Reason
from kstale.model.reports.doctor import Impact
from kstale.model.reports.finalizers import FinalizersReport, group_problems
from kstale.model.reports.lag import LagReport
from kstale.model.reports.owners import AuditReport
from kstale.model.reports.why import Answer, State
from kstale.model.resources import AUTOSCALERS, CRON_JOBS, JOBS, NODES, PODS

Key = tuple[str, ...]

_NO_FAULT = (
    *(Reason.IN_PROGRESS, Reason.JUST_CHANGED, Reason.CONTROLLER_BUSY, Reason.PAUSED),
    *(Reason.NO_STATUS, Reason.STATUS_UNCLEAR, Reason.UNREADABLE),
)
_OF_A_NODE = (Reason.NODE_NOT_READY, Reason.NODE_GONE, Reason.NODE_UNHEALTHY)
_OF_A_BACKEND = (Reason.WEBHOOK_UNAVAILABLE, Reason.API_SERVICE_UNAVAILABLE)
_SERVING = ("Service", "Ingress", "Gateway", "HTTPRoute", "GRPCRoute", AUTOSCALERS.kind, PODS.kind)


@dataclass(frozen=True)
class Complaint:
    """One object's trouble from one root cause, as one check has found it."""

    check: str
    key: Key
    """Equal for those with the same root cause."""
    reason: str
    object: Ref | None
    message: str
    impact: Impact
    command: str
    """The one of kstale's that tells the whole story."""
    root: Cause | None = None
    victim: Object | None = None
    since: float | None = None
    is_ignored: bool = False
    """The victim, or a part of it, waits for a controller."""
    has_unseen_spec: bool = False
    """The victim itself does."""


def key_of(root: Cause) -> Key:
    return root.problem or (root.reason, str(root.object))


def of_answer(view: View, check: str, answer: Answer, *, is_short: bool = False) -> list[Complaint]:
    """Return the complaints in an answer of `why`. `is_short` means that it lacks ready Pods."""
    if answer.state not in (State.BLOCKED, State.IGNORED):
        return []
    target = answer.object
    command = view.commands.kstale("why", target.label, namespace=target.namespace)
    found = []
    for path in _faults(answer.causes, ()):
        root = path[-1]
        # A Service that is gone does not say whose it was.
        if len(path) > 1 and path[-2].reason in _OF_A_BACKEND:
            root = replace(root, headline=f"{path[-2].headline}: {root.headline}")
        found.append(
            Complaint(
                check,
                key_of(root),
                root.reason,
                root.object,
                root.message,
                _impact(target, path, is_short),
                command,
                root,
                target,
                next((each.since for each in reversed(path) if each.since), None),
                any(each.reason in (Reason.IGNORED, Reason.SCHEDULE_MISSED) for each in path[:-1]),
                path[0].reason == Reason.IGNORED,
            )
        )
    return found


def _faults(causes: Sequence[Cause], above: tuple[Cause, ...]) -> Iterator[tuple[Cause, ...]]:
    """Yield each path from the top of a tree down to a fault.

    A path stops above any cause that only says that work is under way.
    """
    for cause in (each for each in causes if each.reason not in _NO_FAULT):
        path = (*above, cause)
        # What holds a deletion is a fault even if it is a pause, and can be a long chain.
        if cause.reason == Reason.STUCK_DELETING and cause.causes:
            yield from ((*path, root) for root in roots_of(cause.causes).values())
        elif deeper := list(_faults(cause.causes, path)):
            yield from deeper
        elif cause.reason != Reason.WAITING:
            yield path


def _impact(target: Object, path: Sequence[Cause], is_short: bool) -> Impact:
    is_a_lone_pod = target.resource == PODS and path[-1].reason != Reason.RESIZE_FAILED
    if path[0].is_down or (is_a_lone_pod and path[-1].reason != Reason.POD_FAILED):
        return Impact.DOWN
    serves = target.resource in POD_TEMPLATES and target.resource not in (JOBS, CRON_JOBS)
    has_lost_pods = serves and (is_short or path[-1].reason in (*_OF_A_NODE, Reason.CRASHING))
    is_a_node = target.resource == NODES and path[-1].reason in _OF_A_NODE
    is_degraded = has_lost_pods or is_a_node or target.resource.kind in _SERVING
    return Impact.DEGRADED if is_degraded else Impact.STUCK


def of_deletions(view: View, report: FinalizersReport) -> Iterator[Complaint]:
    for item in (each for members in group_problems(report.stuck) for each in members):
        target = item.object
        command = view.commands.kstale("finalizers", target.label, namespace=target.namespace)
        since = target.deletion_began or None
        for root in roots_of(item.causes).values():
            yield Complaint(
                "finalizers",
                key_of(root),
                root.reason,
                root.object,
                root.message,
                Impact.STUCK,
                command,
                root,
                target,
                root.since or since,
            )


def of_references(report: AuditReport, command: str) -> Iterator[Complaint]:
    for each in report.bad:
        impact = Impact.STUCK if each.consequence == "leaked" else Impact.DEGRADED
        message = f"{each.object.label} has a bad reference to {each.owner.label}. {each.message}"
        key = ("owner", each.reason, str(each.owner), str(each.object.namespace))
        yield Complaint(
            "owners", key, each.reason, each.object.ref, message, impact, command, None, each.object
        )


def of_cause(check: str, cause: Cause, command: str) -> Complaint:
    root = next(iter(cause.roots.values()))
    message = cause.message if root is cause else f"{cause.message}, as {root.message}"
    return Complaint(check, key_of(root), root.reason, root.object, message, Impact.DOWN, command)


def of_lag(report: LagReport, command: str, now: float) -> Iterator[Complaint]:
    for each in report.findings:
        waited = max((row.lag_seconds or 0 for row in each.rows), default=0)
        yield Complaint(
            "lag",
            each.key,
            each.reason,
            each.object,
            each.message,
            Impact.STUCK,
            command,
            since=now - waited if waited else None,
        )


def of_operator(controller: Controller, command: str) -> Complaint:
    lease, is_leaderless = controller.lease, controller.state is ControllerState.LEADERLESS
    return Complaint(
        "controllers",
        ("controller", str(controller.object)),
        REASONS[controller.state],
        controller.object,
        controller.evidence[0],
        Impact.DOWN if controller.state is ControllerState.DOWN else Impact.STUCK,
        command,
        since=lease.expires if lease and is_leaderless else None,
    )
