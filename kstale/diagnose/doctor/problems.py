"""Joining what the checks have found into one `Problem` for each root cause.

A dead webhook can fail twenty Deployments, and three checks can each meet it. The user should see
one problem, with all that it affects. The end of the file finds the edit that came before it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kstale.cluster.view import View
from kstale.diagnose.finalizers.rules.controllers import waits_for_manager
from kstale.graph.declarations import POD_TEMPLATES
from kstale.model import resources
from kstale.model.controllers import CONTROLLER_MANAGER, REASONS, Controller, ControllerState
from kstale.model.documents import Document
from kstale.model.findings import NO_OBJECT, Answer, Finding, Key, State, outermost, roots_of
from kstale.model.limits import JUST_BEFORE, ROUNDING
from kstale.model.objects import Object, Ref
from kstale.model.reasons import Reason
from kstale.model.reports.doctor import Impact, Problem
from kstale.model.reports.finalizers import FinalizersReport
from kstale.model.reports.lag import Evidence, LagFinding, LagReport
from kstale.model.reports.owners import AuditReport
from kstale.model.support.clock import format_duration

MayRun = Callable[[str, Ref, str], bool]
"""Whether the user may use a verb on an object, or on one of its subresources."""
# The checks, in order of precedence for when several find the same cause.
_NEAREST_FIRST = (
    *("nodes", "apiservices", "webhooks", "lag"),
    *("controllers", "finalizers", "progress", "owners"),
)
_OF_A_SERVICE = (
    *(Reason.SERVICE_MISSING, Reason.SERVICE_UNREADY),
    *(Reason.REFERENCE_MISSING, Reason.NO_MATCHING_PODS),
)
_OF_A_CONTROLLER = (*REASONS.values(), Reason.CONTROLLER_SILENT)
# For these reasons the root cause's first command is shown too, if the user has this right.
_DIRECT: dict[str, tuple[str, str]] = {
    Reason.CRASHING: ("get", "log"),
    Reason.NO_MATCHING_PODS: ("patch", ""),
}
_MOST_DIRECT = 8
_GATEKEEPERS = (
    resources.QUOTAS,
    resources.BUDGETS,
    resources.API_SERVICES,
    resources.VALIDATING_WEBHOOKS,
    resources.MUTATING_WEBHOOKS,
)


_NO_FAULT = (
    *(Reason.IN_PROGRESS, Reason.JUST_CHANGED, Reason.CONTROLLER_BUSY, Reason.PAUSED),
    *(Reason.NO_STATUS, Reason.STATUS_UNCLEAR, Reason.UNREADABLE),
)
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


_MOST_LOOKED_AT = 8


@dataclass(frozen=True)
class Complaint:
    """One object's trouble from one root cause, as one check has found it."""

    check: str
    root: Finding
    impact: Impact
    command: str
    """The one of kstale's that tells the whole story."""
    victim: Object | None = None
    since: float | None = None
    is_ignored: bool = False
    """The victim, or a part of it, waits for a controller."""
    has_unseen_spec: bool = False
    """The victim itself does."""


def group(
    view: View,
    complaints: Sequence[Complaint],
    lag: LagReport,
    operators: Sequence[Controller],
    may_run: MayRun,
) -> list[Problem]:
    """Return the problems, worst first."""
    same = _same_causes(complaints, operators)
    groups: dict[Key, list[Complaint]] = defaultdict(list)
    for complaint in sorted(
        complaints, key=lambda complaint: _NEAREST_FIRST.index(complaint.check)
    ):
        key, seen = _stale_hop_behind(complaint, lag) or complaint.root.key, set()
        while key in same and key not in seen:
            seen.add(key)
            key = same[key]
        groups[key].append(complaint)
    problems = [_problem(view, key, members) for key, members in groups.items()]
    problems.sort(
        key=lambda problem: (problem.impact.rank, -len(problem.affected), problem.root.message)
    )
    for problem in problems[:_MOST_DIRECT]:
        root = problem.root
        if root.reason in _DIRECT and not view.is_frozen:
            verb, subresource = _DIRECT[root.reason]
            if may_run(verb, root.object, subresource):
                problem.fix = (root.fix[0], *problem.fix)
    return problems


def _same_causes(
    complaints: Sequence[Complaint], operators: Sequence[Controller]
) -> dict[Key, Key]:
    """Map the keys that are only other names for one cause to the key of that cause."""
    same: dict[Key, Key] = {}
    controllers = {operator.object: operator for operator in operators}
    controllers |= {operator.lease.ref: operator for operator in operators if operator.lease}
    # An operator is down because its Pods are, and `why` knows why those are.
    down = {operator.object for operator in operators if operator.state is ControllerState.DOWN}
    behind = {
        complaint.victim.ref: complaint.root.key
        for complaint in reversed(complaints)
        if complaint.victim and complaint.victim.ref in down
    }
    backends = {
        str(complaint.root.object): complaint.root.key
        for complaint in complaints
        if complaint.check in ("apiservices", "webhooks") and _is_about_a_service(complaint)
    }
    for complaint in complaints:
        controller = controllers.get(complaint.root.blamed)
        if controller and controller.object and complaint.root.reason in _OF_A_CONTROLLER:
            own = ("controller", str(controller.object))
            same[complaint.root.key] = behind.get(controller.object, own)
        elif complaint.check == "progress" and _is_about_a_service(complaint):
            same[complaint.root.key] = backends.get(str(complaint.root.object), complaint.root.key)
    return {name: root for name, root in same.items() if name != root}


def _is_about_a_service(complaint: Complaint) -> bool:
    return (
        complaint.root.object.kind == resources.SERVICES.kind
        and complaint.root.reason in _OF_A_SERVICE
    )


def _stale_hop_behind(complaint: Complaint, lag: LagReport) -> Key | None:
    """Return the key of the `lag` finding that explains a complaint, if one does."""
    victim, root = complaint.victim, complaint.root
    is_known = root.key in (finding.key for finding in lag.findings)
    if victim is None or complaint.check == "owners" or is_known:
        return None
    needs_manager = waits_for_manager(root)

    def explains(finding: LagFinding) -> bool:
        if finding.reason == Reason.WATCH_CACHE_STALE:
            waits = complaint.is_ignored or complaint.check == "finalizers"
            return needs_manager or (waits and victim.resource.name in finding.resources)
        if finding.component == CONTROLLER_MANAGER:
            return needs_manager
        if finding.is_about_operator:
            is_unexplained = root.reason == Reason.CONTROLLER_RUNNING and not root.quotes
            return is_unexplained and victim.resource.name in finding.resources
        holders = {manager for _, manager in victim.added_by}
        own = (row for row in finding.rows if row.evidence is not Evidence.WATCH_CACHE)
        return any(row.type_name == victim.resource.name and row.name in holders for row in own)

    return next((finding.key for finding in lag.findings if explains(finding)), None)


def _about_the_root(key: Key, members: Sequence[Complaint]) -> Complaint:
    """Pick the complaint that is about the root cause itself, whose words the problem uses."""
    return next((complaint for complaint in members if complaint.root.key == key), members[0])


def _problem(view: View, key: Key, members: Sequence[Complaint]) -> Problem:
    main, impacts = _about_the_root(key, members), dict[Ref, Impact]()
    for complaint in sorted(members, key=lambda complaint: complaint.impact.rank):
        if complaint.victim is not None and _suffers(complaint.victim, main.root.blamed):
            impacts.setdefault(_topmost(view, complaint.victim).ref, complaint.impact)
    worst = min(members, key=lambda complaint: (complaint.impact.rank, complaint.victim is None))
    is_own = main.check != "progress" or worst.check != "progress"
    times = [
        complaint.since for complaint in members if complaint.since and complaint.root.key == key
    ]
    times = times or [complaint.since for complaint in members if complaint.since]
    since = min(times, default=None)
    edit = edit_before(view, [complaint.victim for complaint in members if complaint.victim], since)
    began = since or (edit.time if edit else None)
    return Problem(
        root=main.root,
        impact=worst.impact,
        since_seconds=None if began is None else max(0, int(view.now() - began)),
        fix=((main if is_own else worst).command,),
        checks=tuple(dict.fromkeys(complaint.check for complaint in (main, *members))),
        change=edit.text if edit else None,
        key=key,
        impacts=impacts,
        is_dated=since is not None,
    )


def _suffers(victim: Object, root: Ref | None) -> bool:
    """Tell whether to list an object as affected.

    A dead Node is not listed as its own victim, nor a quota or a webhook for what it refuses.
    """
    if victim.resource == resources.NODES:
        return victim.ref != root
    return victim.ref == root or victim.resource not in _GATEKEEPERS


def _topmost(view: View, target: Object) -> Object:
    """Return the object's topmost controller. A Node does not count, though it owns static Pods."""
    if target.resource in (resources.SERVICES, resources.INGRESSES):
        return target
    seen = {target.uid}
    while reference := next((owner for owner in target.owners if owner.controller), None):
        owner = view.index.objects.get(reference.uid)
        if owner is None or owner.resource == resources.NODES or owner.uid in seen:
            break
        target = owner
        seen.add(owner.uid)
    return target


# Recording which check met which root cause, and what suffers from it.
#
# The other commands answer about objects, and `doctor` reports causes. So each answer becomes one
# `Complaint` for each of its roots, and `group` joins the complaints that have the same root.


def of_answer(view: View, check: str, answer: Answer, *, is_short: bool = False) -> list[Complaint]:
    """Return the complaints in an answer of `why`. `is_short` means that it lacks ready Pods."""
    if answer.state not in (State.BLOCKED, State.IGNORED):
        return []
    target = answer.object
    command = view.commands.kstale("why", target.label, namespace=target.namespace)
    found = []
    for path in _faults(answer.causes, ()):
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
                since=next((cause.since for cause in reversed(path) if cause.since), None),
                is_ignored=any(cause.reason in _UNANSWERED for cause in path[:-1]),
                has_unseen_spec=path[0].reason == Reason.IGNORED,
            )
        )
    return found


def _faults(causes: Sequence[Finding], above: tuple[Finding, ...]) -> Iterator[tuple[Finding, ...]]:
    """Yield each path from the top of a tree down to a fault.

    A path stops above any cause that only says that work is under way.
    """
    for cause in (cause for cause in causes if cause.reason not in _NO_FAULT):
        path = (*above, cause)
        # What holds a deletion is a fault even if it is a pause, and can be a long chain.
        if cause.reason == Reason.STUCK_DELETING and cause.causes:
            yield from ((*path, root) for root in roots_of(cause.causes).values())
        elif deeper := list(_faults(cause.causes, path)):
            yield from deeper
        elif cause.reason != Reason.WAITING:
            yield path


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


# Finding the rollout or edit that came just before a problem. It need not be the cause.


class Edit(NamedTuple):
    time: float
    what: str
    """Such as "deployment/web was edited by helm"."""
    text: str = ""


def edit_before(view: View, victims: Sequence[Object], began: float | None) -> Edit | None:
    """Return the edit made just before the problem began, or the latest if its start is unknown."""
    own = (
        victim
        for victim in victims
        if victim.resource not in (resources.PODS, resources.NODES) and not victim.deleting
    )
    looked_at = list(dict.fromkeys(own))[:_MOST_LOOKED_AT]
    edits = [edit for obj in looked_at if (edit := _last_edit(view, obj, is_dated=bool(began)))]
    if began:
        edits = [edit for edit in edits if -ROUNDING <= began - edit.time <= JUST_BEFORE]
    if not edits:
        return None
    last = max(edits)
    gap = format_duration(max(1, (began or view.now()) - last.time))
    return last._replace(text=f"{last.what} {gap} {'before' if began else 'ago'}")


def _last_edit(view: View, target: Object, *, is_dated: bool) -> Edit | None:
    found = view.with_own_gaps().body(target.resource, Document, target.namespace, target.name)
    writes = found.writes if isinstance(found, Document) else []
    edits = [
        write for write in writes if write.owns("f:spec") and not write.is_to_status and write.time
    ]
    last = max(edits, key=lambda write: write.written, default=None)
    by = f" by {last.manager}" if last else ""
    revisions = [
        dependent
        for dependent in view.index.dependents(target)
        if dependent.resource == resources.REPLICA_SETS
    ]
    if target.resource == resources.DEPLOYMENTS and len(revisions) > 1:
        newest = max(revision.created or 0 for revision in revisions)
        if last is None or last.written <= newest + ROUNDING:
            return Edit(newest, f"{target.label} was rolled out{by}")
    is_edited = isinstance(found, Document) and found.metadata.generation > 1
    if last and (is_edited or last.written > (target.created or 0)):
        return Edit(last.written, f"{target.label} was edited{by}")
    # Mention the object's creation only if the problem's start is unknown.
    return (
        None
        if is_dated or not target.created
        else Edit(target.created, f"{target.label} was made{by}")
    )
