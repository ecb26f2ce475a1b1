"""Which Nodes a DaemonSet should run on, as upstream's daemon.NodeShouldRunDaemonPod decides."""

from collections.abc import Sequence

import msgspec

from kstale.model.decoding import Shape
from kstale.model.documents import dig
from kstale.model.pod_shapes import Node, Placement, Taint, Toleration
from kstale.model.selectors import Requirement

# daemon/util.AddOrUpdateDaemonPodTolerations gives every DaemonSet these.
_ALWAYS_TOLERATED = {
    ("node.kubernetes.io/not-ready", "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoExecute"),
    ("node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    ("node.kubernetes.io/unschedulable", "NoSchedule"),
}
_TOLERATED_ON_THE_HOST_NETWORK = ("node.kubernetes.io/network-unavailable", "NoSchedule")
_KNOWN_OPERATORS = {"", "Equal", "In", "NotIn", "Exists", "DoesNotExist"}
_REQUIRED = "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"


class _Term(Shape, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, node: Node) -> bool:
        labels, fields = node.metadata.labels or {}, {"metadata.name": node.metadata.name}
        return (
            bool(self.match_expressions or self.match_fields)
            and all(each.is_met(labels) for each in self.match_expressions)
            and all(each.is_met(fields) for each in self.match_fields)
        )


def nodes_that_suit(
    placement: Placement, nodes: Sequence[Node], *, for_a_running_pod: bool = False
) -> list[Node] | None:
    """Return the Nodes on which a DaemonSet should run a Pod.

    Return None if the placement is malformed or compares numbers, which feature gates and versions
    treat differently.
    """
    effects = ("NoExecute",) if for_a_running_pod else ("NoSchedule", "NoExecute")
    required = dig(placement.affinity, _REQUIRED)
    try:
        terms = msgspec.convert(required or [], list[_Term])
    except msgspec.ValidationError:
        return None
    operators = {each.operator for term in terms for each in term.match_expressions}
    operators |= {each.operator for each in placement.tolerations or ()}
    if not operators <= _KNOWN_OPERATORS:
        return None
    wanted = (placement.node_selector or {}).items()
    return [
        node
        for node in nodes
        if placement.node_name in ("", node.metadata.name)
        and wanted <= (node.metadata.labels or {}).items()
        and (required is None or any(term.matches(node) for term in terms))
        and all(
            taint.effect not in effects or _is_tolerated(taint, placement)
            for taint in node.spec.taints or ()
        )
    ]


def taints_in_the_way(placement: Placement, nodes: Sequence[Node]) -> dict[str, list[str]]:
    """Return the keys of the untolerated taints, for each Node that only taints rule out."""
    tolerant = msgspec.structs.replace(placement, tolerations=(Toleration(operator="Exists"),))
    keys = {
        node.metadata.name: [
            taint.key
            for taint in node.spec.taints or ()
            if taint.effect != "PreferNoSchedule" and not _is_tolerated(taint, placement)
        ]
        for node in nodes_that_suit(tolerant, nodes) or ()
    }
    return {name: own for name, own in keys.items() if own}


def _is_tolerated(taint: Taint, placement: Placement) -> bool:
    kind = (taint.key, taint.effect)
    return (
        kind in _ALWAYS_TOLERATED
        or (placement.host_network and kind == _TOLERATED_ON_THE_HOST_NETWORK)
        or any(_tolerates(each, taint) for each in placement.tolerations or ())
    )


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )
