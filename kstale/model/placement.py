"""The shape of a Node, and which Nodes a Pod may run on: selectors, affinity and taints.

The DaemonSet controller and the scheduler both begin with these tests.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from kstale.model.decoding import Shape
from kstale.model.documents import dig
from kstale.model.pod_shapes import Metadata, last_time_of
from kstale.model.selectors import Requirement
from kstale.model.shapes import ObjectStatus
from kstale.model.support.clock import parse_time

_KNOWN_OPERATORS = {"", "Equal", "In", "NotIn", "Exists", "DoesNotExist"}
_REQUIRED = "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
_START_UP_TAINTS = ("/uninitialized", "/unregistered", "/agent-not-ready")
CORDON_TAINT = "node.kubernetes.io/unschedulable"
_REMOVAL_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")


class Taint(Shape, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: str | None = None


class _NodeSpec(Shape, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] | None = None


class Node(Shape, frozen=True):
    metadata: Metadata
    spec: _NodeSpec = _NodeSpec()
    status: ObjectStatus = ObjectStatus()

    @property
    def ready(self) -> bool:
        condition = self.status.condition("Ready")
        return condition is not None and condition.status == "True"

    @property
    def is_cordoned(self) -> bool:
        """Whether a person has cordoned it, or an autoscaler is about to remove it."""
        return self.spec.unschedulable or any(map(self.has_taint, _REMOVAL_TAINTS))

    @property
    def cordoned_at(self) -> float | None:
        """When it was cordoned. If no taint says, the last edit of its spec is the latest time."""
        taints = (taint for taint in self.spec.taints or () if taint.key == CORDON_TAINT)
        edits = (
            one for one in self.metadata.managed_fields or () if one.fields_v1.spec is not None
        )
        return parse_time(next((taint.time_added for taint in taints), None)) or last_time_of(edits)

    @property
    def start_up_taints(self) -> list[str]:
        """The taints that a Node joins with, and that some program must then remove."""
        keys = (taint.key for taint in self.spec.taints or ())
        return [key for key in keys if key.endswith(_START_UP_TAINTS)]

    def has_taint(self, key: str) -> bool:
        return any(taint.key == key for taint in self.spec.taints or ())


class Toleration(Taint, frozen=True):
    operator: str = ""


class Placement(Shape, frozen=True):
    """The part of a Pod's spec that says which Nodes it may run on."""

    node_name: str = ""
    node_selector: dict[str, str] | None = None
    affinity: dict[str, Any] | None = None
    tolerations: tuple[Toleration, ...] | None = None
    host_network: bool = False


class Term(Shape, frozen=True):
    """One of the nodeSelectorTerms of a Pod or a volume. A Node must match any one of them."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, node: Node) -> bool:
        labels, fields = node.metadata.labels or {}, {"metadata.name": node.metadata.name}
        return (
            bool(self.match_expressions or self.match_fields)
            and all(requirement.is_met(labels) for requirement in self.match_expressions)
            and all(requirement.is_met(fields) for requirement in self.match_fields)
        )

    def __str__(self) -> str:
        return ",".join(map(str, (*self.match_expressions, *self.match_fields)))


def terms_in(listed: Any) -> list[Term] | None:
    """Decode nodeSelectorTerms.

    Return None if they are malformed or compare numbers, which versions treat differently.
    """
    try:
        terms = msgspec.convert(listed or [], list[Term])
    except msgspec.ValidationError:
        return None
    operators = {requirement.operator for term in terms for requirement in term.match_expressions}
    return terms if operators <= _KNOWN_OPERATORS else None


def demands_of(placement: Placement) -> str:
    """Return what a Pod's selector and node affinity ask of a Node, as label selectors."""
    selector = ",".join(f"{key}={value}" for key, value in (placement.node_selector or {}).items())
    affinity = " or ".join(map(str, terms_in(dig(placement.affinity, _REQUIRED)) or ()))
    return " and ".join(filter(None, (selector, affinity)))


def selected_nodes(placement: Placement, nodes: Sequence[Node]) -> list[Node] | None:
    """Return the Nodes that a Pod asks for, whatever their taints, or None if that is unclear."""
    required = dig(placement.affinity, _REQUIRED)
    terms = terms_in(required)
    operators = {toleration.operator for toleration in placement.tolerations or ()}
    if terms is None or not operators <= _KNOWN_OPERATORS:
        return None
    wanted = (placement.node_selector or {}).items()
    return [
        node
        for node in nodes
        if placement.node_name in ("", node.metadata.name)
        and wanted <= (node.metadata.labels or {}).items()
        and (required is None or any(term.matches(node) for term in terms))
    ]


def untolerated(placement: Placement, node: Node) -> list[Taint]:
    """Return the taints that keep a new Pod off this Node."""
    return [
        taint
        for taint in node.spec.taints or ()
        if taint.effect != "PreferNoSchedule"
        and not any(_tolerates(toleration, taint) for toleration in placement.tolerations or ())
    ]


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )
