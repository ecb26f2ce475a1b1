"""A rollout whose new Pod needs what an old one holds, while no old one may go before it."""

import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.quota_room import amounts_in
from kstale.diagnose.why.rules.workloads import wanted_by
from kstale.graph.references import mappings_at
from kstale.model.causes import Cause, deepened
from kstale.model.documents import dig
from kstale.model.quantities import quantity
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.selectors import Selector

_ANTI_AFFINITY = "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[]"
_OLD_FIRST = '{"spec":{"strategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}'
_RECREATE = '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'


def with_deadlock(
    trace: WhyTrace, deployment: Subject, old: Sequence[Subject], new: Assessment
) -> Assessment:
    """`new` is how its current ReplicaSet stands, and `old` are the others that have Pods."""
    if not new.is_trouble or _may_be_unavailable(deployment):
        return new

    def below(root: Cause) -> list[Cause]:
        held = _held_by_old_pods(deployment, old, root)
        if held is None:
            return []
        patch = _RECREATE if held == "volume" else _OLD_FIRST
        cost = "That stops it meanwhile" if held == "volume" or wanted_by(deployment) == 1 else ""
        cost = cost or "It then runs one Pod short"
        other_way = "Raise the quota, or let" if root.reason == Reason.QUOTA_EXCEEDED else "Let"
        return [
            Cause(
                Reason.ROLLOUT_DEADLOCK,
                deployment.object.ref,
                f"the old Pods of {deployment.label} hold the {held} that a new one needs, and "
                "none may go until a new one is ready",
                Remedy(
                    f"{other_way} an old Pod go first. {cost}:",
                    (deployment.kubectl(trace.view, "patch", "--type=merge", "-p", patch),),
                ),
                since=root.since,
            )
        ]

    return Assessment(new.state, tuple(deepened(each, below) for each in new.causes))


def _may_be_unavailable(deployment: Subject) -> bool:
    """As upstream's ResolveFenceposts, which rounds a percentage down."""
    if dig(deployment.spec, "strategy.type") == "Recreate":
        return True
    allowed = dig(deployment.spec, "strategy.rollingUpdate.maxUnavailable")
    if isinstance(allowed, str) and allowed.endswith("%"):
        allowed = math.floor(quantity(allowed[:-1]) * wanted_by(deployment) / 100)
    return allowed != 0 or dig(deployment.spec, "strategy.rollingUpdate.maxSurge") in (0, "0%")


def _held_by_old_pods(deployment: Subject, old: Sequence[Subject], root: Cause) -> str | None:
    said = " ".join(quote.text for quote in root.quotes).partition("preemption:")[0]
    new = dig(deployment.spec, "template.spec")
    for each in old:
        before, labels = dig(each.spec, "template.spec"), dig(each.spec, "template.metadata.labels")
        if "free ports" in said and _host_ports(new) & _host_ports(before):
            return "hostPort"
        if "anti-affinity" in said and _repels(new, labels or {}):
            return "Node"
        if re.search(f"Multi-Attach.* pod\\(s\\) .*{re.escape(each.object.name)}-", said):
            return "volume"
        if root.reason == Reason.QUOTA_EXCEEDED and _needs(new) == _needs(before):
            used, limits = amounts_in(said, "used"), amounts_in(said, "limited")
            if limits and all(used.get(name, 0) <= limit for name, limit in limits.items()):
                return "quota"
    return None


def _host_ports(pod_spec: Any) -> set[object]:
    key = "containerPort" if dig(pod_spec, "hostNetwork") else "hostPort"
    return {port.get(key) for port in mappings_at(pod_spec, "containers[].ports[]")} - {None}


def _repels(pod_spec: Any, labels: dict[str, str]) -> bool:
    selectors = mappings_at(pod_spec, f"{_ANTI_AFFINITY}.labelSelector")
    return any(msgspec.convert(each, Selector).matches(labels) for each in selectors)


def _needs(pod_spec: Any) -> list[Any]:
    return [each.get("resources") or {} for each in mappings_at(pod_spec, "containers[]")]
