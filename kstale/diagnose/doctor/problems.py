"""Joining what the checks have found into one `Problem` for each root cause.

A dead webhook can fail twenty Deployments, and three checks can each meet it. The user should see
one problem, with all that it affects.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.diagnose.causes.permitted import Permitted
from kstale.diagnose.changes import leads
from kstale.diagnose.doctor.complaints import Complaint
from kstale.diagnose.finalizers.rules.controllers import waits_for_manager
from kstale.model import resources
from kstale.model.controllers import (
    CONTROL_PLANE,
    CONTROLLER_MANAGER,
    REASONS,
    Controller,
    ControllerState,
)
from kstale.model.findings import Finding, Key
from kstale.model.objects import Object, Ref
from kstale.model.reasons import Reason
from kstale.model.reports.doctor import Impact, Problem
from kstale.model.reports.lag import Evidence, LagFinding, LagReport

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
# For these reasons the root cause's first command is shown too, if the user may run it.
_DIRECT = (Reason.CRASHING, Reason.NO_MATCHING_PODS)
_MOST_LOOKED_AT = 8
_GATEKEEPERS = (
    resources.QUOTAS,
    resources.BUDGETS,
    resources.API_SERVICES,
    resources.VALIDATING_WEBHOOKS,
    resources.MUTATING_WEBHOOKS,
)


def group(
    complaints: Sequence[Complaint], lag: LagReport, operators: Sequence[Controller]
) -> dict[Key, list[Complaint]]:
    """Group the complaints by their root cause."""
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
    return groups


def _same_causes(
    complaints: Sequence[Complaint], operators: Sequence[Controller]
) -> dict[Key, Key]:
    """Map the keys that are only other names for one cause to the key of that cause."""
    same: dict[Key, Key] = {}
    controllers = {operator.object: operator for operator in operators}
    controllers |= {operator.lease.ref: operator for operator in operators if operator.lease}
    stopped = {operator.object for operator in operators if operator.has_stopped}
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
    roots = {complaint.root.key for complaint in complaints}
    for complaint in complaints:
        # One answer may have gone on below the point at which another has stopped.
        passed = (cause.key for cause in complaint.path[:-1] if cause.key in roots)
        same |= {key: complaint.root.key for key in passed if key not in same}
        controller = controllers.get(complaint.root.blamed)
        if controller and controller.object and complaint.root.reason in _OF_A_CONTROLLER:
            own: Key = ("controller", str(controller.object))
            # Bringing an operator back will not give it the rights that it lacks.
            lacks_rights = complaint.root.reason == Reason.CONTROLLER_FORBIDDEN
            if lacks_rights and controller.object in stopped:
                same[complaint.root.key] = (*own, Reason.CONTROLLER_FORBIDDEN)
            else:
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


def problem_of(view: View, key: Key, members: Sequence[Complaint], permitted: Permitted) -> Problem:
    """Make one problem of the complaints that have the same root cause."""
    main, impacts = _about_the_root(key, members), dict[Ref, Impact]()
    for complaint in sorted(members, key=lambda complaint: complaint.impact.rank):
        if complaint.victim is not None and _suffers(complaint.victim, main.root.blamed):
            impacts.setdefault(_topmost(view, complaint.victim).ref, complaint.impact)
    worst = min(members, key=lambda complaint: (complaint.impact.rank, complaint.victim is None))
    is_own = main.check != "progress" or worst.check != "progress"
    direct = main.root.fix[:1] if main.root.reason in _DIRECT and not view.is_frozen else ()
    fix = [command for command in direct if not permitted.missing_for(command)]
    age = _age_of(view, key, members)
    changes = leads.changes_before(view, _involved(view, members), age.began, age.last_turn)
    return Problem(
        root=main.root,
        key=key,
        checks=tuple(dict.fromkeys(complaint.check for complaint in (main, *members))),
        impact=worst.impact,
        impacts=impacts,
        fix=(*fix, (main if is_own else worst).command),
        since_seconds=age.since_seconds,
        is_dated=age.began is not None,
        old_seconds=age.old_seconds,
        changes=tuple(replace(change, undo=permitted.remedy(change.undo)) for change in changes),
        harms_everything=_is_in_the_control_plane(main.root),
    )


def _is_in_the_control_plane(root: Finding) -> bool:
    if isinstance(root, LagFinding):
        return root.component in CONTROL_PLANE
    return root.reason in _OF_A_CONTROLLER and root.object.name in CONTROL_PLANE


def _involved(view: View, members: Sequence[Complaint]) -> list[Object]:
    paths = ((one.victim, one.path or (one.root,)) for one in members[:_MOST_LOOKED_AT])
    return [obj for victim, path in paths for obj in leads.objects_on(view, victim, path)]


class _Age(NamedTuple):
    began: float | None
    last_turn: float | None
    since_seconds: int | None
    old_seconds: int


def _age_of(view: View, key: Key, members: Sequence[Complaint]) -> _Age:
    """Work out when a problem began, and for how long nothing about it has been new."""

    def seconds_since(time: float) -> int:
        return max(0, int(view.now() - time))

    dated = [complaint for complaint in members if complaint.since]
    if dated:
        own = [complaint for complaint in dated if complaint.root.key == key] or dated
        began = min(complaint.since or 0 for complaint in own)
        latest = max(complaint.suffers_since or 0 for complaint in dated)
        return _Age(began, latest, seconds_since(began), seconds_since(latest))
    involved = _involved(view, members)
    edited = leads.last_edit_to(view, involved)
    # What is to blame may have been deleted a moment ago, and that leaves no write behind.
    is_all_there = all(complaint.root.object.uid in view.index.objects for complaint in members)
    is_all_seen = is_all_there and len(members) <= _MOST_LOOKED_AT
    written = leads.last_write_to(view, involved) if is_all_seen else None
    return _Age(
        None, None, seconds_since(edited) if edited else None, seconds_since(written or view.now())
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
    above = view.index.controllers_of(target)
    return [target, *takewhile(lambda owner: owner.resource != resources.NODES, above)][-1]
