"""The rule for a Deployment.

The second half of the file finds a rollout that waits for itself: a new Pod needs something that an
old one holds, and no old one may go until a new one is ready.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from kstale.controllers.progress import specs
from kstale.controllers.progress.pauses import Pause
from kstale.diagnose.changes.rollouts import REVISION
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import SETTLED, Assessment, Case, worst_of
from kstale.diagnose.why.faults import refusals, starting, unseen, workloads
from kstale.diagnose.why.faults.references import exclusive_holders
from kstale.diagnose.why.rules import scheduling
from kstale.graph import references
from kstale.model import quantities, resources
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Finding, Remedy, deepened
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.selectors import Selector
from kstale.model.support.clock import parse_time
from kstale.model.support.wording import count

DEADLINE_EXCEEDED = "DeadlineExceeded"
ROLLOUT_DEADLOCK = "RolloutDeadlock"
_OLD_FIRST = '{"spec":{"strategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}'
_RECREATE = '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'


@registry.rule(
    resources.DEPLOYMENTS,
    reads={
        resources.DEPLOYMENTS: """
            spec.replicas spec.paused spec.minReadySeconds spec.strategy.type
            spec.strategy.rollingUpdate.maxSurge spec.strategy.rollingUpdate.maxUnavailable
            status.conditions[].lastUpdateTime
        """
    },
    parts=[resources.REPLICA_SETS, resources.PODS],
    suspect=workloads.looks_unwell,
    reasons=[DEADLINE_EXCEEDED, ROLLOUT_DEADLOCK],
)
def deployment(case: Case) -> Assessment:
    """Judge a Deployment by its current ReplicaSet, and by whether its rollout has finished."""
    progress = case.condition("Progressing")
    quote = case.quote(progress)
    pause = _pause(case)
    if progress.get("reason") == "ReplicaSetCreateError" and not pause:
        return refusals.refusal(case, "cannot create its ReplicaSet", quote)
    if specs.is_unseen(case.view, case.object.resource, case.document):
        return pause or unseen.spec_not_seen(case)
    revisions = workloads.parts_of(case, resources.REPLICA_SETS)
    if isinstance(revisions, Assessment):
        return pause or revisions

    own = case.document.annotations(REVISION)
    current = [revision for revision in revisions if revision.document.annotations(REVISION) == own]
    old = [revision for revision in revisions if revision not in current]
    worst = _by_revisions(case, current, old)
    wanted, updated = workloads.wanted_by(case), case.status_count("updatedReplicas")
    so_far, down = (
        _so_far(case, revisions, worst)
        if worst.causes
        else (_counts(case, case.status_count("readyReplicas"), worst), False)
    )
    if pause:
        # A pause does not excuse the Pods that run.
        return worst_of([pause, case.waits_for(worst, so_far, down=down)])
    if not worst.is_trouble and progress.get("reason") == "ProgressDeadlineExceeded":
        return case.assessed(
            State.BLOCKED,
            DEADLINE_EXCEEDED,
            f"{so_far}, and has passed its deadline",
            case.describe("See how far it got:"),
            quotes=[quote],
            below=worst.causes,
            since=parse_time(progress.get("lastTransitionTime")),
            down=down,
        )
    if worst.state is not State.SETTLED:
        return _with_its_fall(case, case.waits_for(worst, so_far, down=down))
    rolled_out = updated == case.status_count("replicas") == wanted
    if rolled_out and case.status_count("availableReplicas") >= wanted and (current or not wanted):
        return SETTLED
    return workloads.step_due(case, so_far, ())


def _with_its_fall(case: Case, found: Assessment) -> Assessment:
    """Note when a Deployment that is down stopped being available, which can be after its fault.

    A crash loop is left out, since it makes a Deployment available for a moment at each restart.
    """
    (cause,), available = found.causes, case.condition("Available")
    if (
        not cause.is_down
        or available.get("status") != "False"
        or Reason.CRASHING in cause.root_reasons
    ):
        return found
    fell = parse_time(available.get("lastTransitionTime"))
    return replace(found, causes=(replace(cause, worse_since=fell),))


def _pause(case: Case) -> Assessment | None:
    """Report a pause that holds back a new template. A paused Deployment still scales."""
    is_behind = case.status_count("updatedReplicas") < max(case.status_count("replicas"), 1)
    if not (dig(case.spec, "paused") is True and workloads.wanted_by(case) and is_behind):
        return None
    resume = case.view.commands.kubectl(
        "rollout", "resume", case.label, namespace=case.object.namespace
    )
    return unseen.paused(case, Pause(case.object.ref, "spec.paused", resume))


def _by_revisions(case: Case, current: Sequence[Case], old: Sequence[Case]) -> Assessment:
    parts = [case.assess(revision.object) for revision in current]
    serving = [revision for revision in old if workloads.wanted_by(revision)]
    if serving and current:
        parts = [with_deadlock(case, serving, assessment) for assessment in parts]
    # A fault of the old Pods is on its way out, unless no new Pod can be made at all.
    if any(part.is_trouble for part in parts) and not case.status_count("updatedReplicas"):
        of_old_pods = (case.assess(revision.object) for revision in serving)
        parts += (part for part in of_old_pods if part.is_trouble)
    is_rolling = case.status_count("updatedReplicas") != workloads.wanted_by(case)
    if dig(case.spec, "strategy.type") == "Recreate" and is_rolling:
        parts += (case.assess(pod) for pod in _pods_of(case, old) if pod.deleting)
    return worst_of(parts)


def _counts(case: Case, ready: int, worst: Assessment) -> str:
    wanted, updated = workloads.wanted_by(case), case.status_count("updatedReplicas")
    if ready and (old := case.status_count("replicas") - updated) > 0:
        still = f", but still runs {count(old, 'old one')}" if updated >= wanted else ""
        return f"has updated {updated} of {count(wanted, 'Pod')}{still}"
    return workloads.so_many_ready(ready, wanted, worst)


def _so_far(case: Case, revisions: Sequence[Case], worst: Assessment) -> tuple[str, bool]:
    """Describe how far a Deployment has got, and say whether it has no ready Pod at all.

    The Pods themselves are counted, since the status may be late, or count some on a dead Node.
    """
    ready = workloads.count_ready(case, _pods_of(case, revisions))
    if case.view.cannot_list(resources.PODS, case.object.namespace):
        ready = case.status_count("readyReplicas")
    return _counts(case, ready, worst), not ready and bool(workloads.wanted_by(case))


def _pods_of(case: Case, revisions: Sequence[Case]) -> list[Object]:
    for revision in revisions[:1]:
        case.view.load([resources.PODS], revision.object.namespace)
    owned = (pod for revision in revisions for pod in case.view.index.dependents(revision.object))
    return [obj for obj in owned if obj.resource == resources.PODS]


def with_deadlock(deployment: Case, old: Sequence[Case], new: Assessment) -> Assessment:
    """Add the deadlock below the causes of the current ReplicaSet, if there is one.

    `new` is the assessment of that ReplicaSet, and `old` are the others that still have Pods.
    """
    if not new.is_trouble or _may_be_unavailable(deployment):
        return new

    def below(root: Finding) -> list[Finding]:
        held = _held_by_old_pods(deployment, old, root)
        if held is None:
            return []
        patch = _RECREATE if held == "volume" else _OLD_FIRST
        cost = (
            "That stops it meanwhile"
            if held == "volume" or workloads.wanted_by(deployment) == 1
            else ""
        )
        cost = cost or "It then runs one Pod short"
        other_way = "Raise the quota, or let" if root.reason == Reason.QUOTA_EXCEEDED else "Let"
        return [
            Finding(
                ROLLOUT_DEADLOCK,
                deployment.object.ref,
                f"the old Pods of {deployment.label} hold the {held} that a new one needs, and "
                "none may go until a new one is ready",
                Remedy(
                    f"{other_way} an old Pod go first. {cost}:",
                    (deployment.kubectl("patch", "--type=merge", "-p", patch),),
                ),
                since=root.since,
                is_lasting=True,
            )
        ]

    return Assessment(new.state, tuple(deepened(cause, below) for cause in new.causes))


def _may_be_unavailable(deployment: Case) -> bool:
    """Tell whether the strategy lets an old Pod go first, as upstream's ResolveFenceposts does."""
    if dig(deployment.spec, "strategy.type") == "Recreate":
        return True
    allowed = dig(deployment.spec, "strategy.rollingUpdate.maxUnavailable")
    if isinstance(allowed, str) and allowed.endswith("%"):
        allowed = math.floor(
            quantities.quantity(allowed[:-1]) * workloads.wanted_by(deployment) / 100
        )
    return allowed != 0 or dig(deployment.spec, "strategy.rollingUpdate.maxSurge") in (0, "0%")


def _held_by_old_pods(deployment: Case, old: Sequence[Case], root: Finding) -> str | None:
    """Name what the old Pods hold that the new one lacks, or return None."""
    said = " ".join(quote.text for quote in root.quotes).partition("preemption:")[0]
    new = dig(deployment.spec, "template.spec")
    for case in old:
        before, labels = dig(case.spec, "template.spec"), dig(case.spec, "template.metadata.labels")
        if "free ports" in said and _host_ports(new) & _host_ports(before):
            return "hostPort"
        if "anti-affinity" in said and _repels(new, labels or {}):
            return "Node"
        is_named = re.search(f"Multi-Attach.* pod\\(s\\) .*{re.escape(case.object.name)}-", said)
        if is_named or case.object.uid in _owners_of_its_volumes_holders(deployment, root):
            return "volume"
        if root.reason == Reason.QUOTA_EXCEEDED and _needs(new) == _needs(before):
            used, limits = refusals.amounts_in(said, "used"), refusals.amounts_in(said, "limited")
            if limits and all(used.get(name, 0) <= limit for name, limit in limits.items()):
                return "quota"
    return None


def _owners_of_its_volumes_holders(deployment: Case, root: Finding) -> set[str]:
    """Return the owners, by UID, of the Pods that stay and hold a volume that a new one needs."""
    can_be = root.found and root.reason in (starting.SETUP_FAILED, Reason.UNSCHEDULABLE)
    pod = deployment.case_of(root.found) if root.found and can_be else None
    if not isinstance(pod, Case):
        return set()
    holders = exclusive_holders(pod, "ReadWriteOncePod")
    holders += starting.holders_elsewhere(pod) if root.reason == starting.SETUP_FAILED else []
    staying = (holder.object for _, holder in holders if not holder.object.deleting)
    return {owner.uid for holder in staying for owner in holder.owners}


def _host_ports(pod_spec: Any) -> set[object]:
    key = "containerPort" if dig(pod_spec, "hostNetwork") else "hostPort"
    return {port.get(key) for port in references.mappings_at(pod_spec, "containers[].ports[]")} - {
        None
    }


def _repels(pod_spec: Any, labels: dict[str, str]) -> bool:
    selectors = references.mappings_at(pod_spec, f"{scheduling.ANTI_AFFINITY}.labelSelector")
    return any(msgspec.convert(selector, Selector).matches(labels) for selector in selectors)


def _needs(pod_spec: Any) -> list[Any]:
    return [
        container.get("resources") or {}
        for container in references.mappings_at(pod_spec, "containers[]")
    ]
