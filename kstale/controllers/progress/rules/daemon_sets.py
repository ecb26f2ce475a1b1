"""The rules for DaemonSets, following upstream's daemon.updateDaemonSetStatus.

They test two of the controller's caches: Pods and Nodes.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty, Lookup
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.rules import counting
from kstale.model import placement
from kstale.model.decoding import Shape
from kstale.model.placement import Node, Placement, Taint
from kstale.model.pod_shapes import Pod, Publisher
from kstale.model.resources import DAEMON_SETS, NODES, PODS
from kstale.model.selectors import Selector
from kstale.model.support.wording import count

READY_PODS = Duty("daemonset", DAEMON_SETS, PODS)
SUITED_NODES = Duty("daemonset", DAEMON_SETS, NODES)
SPEC = Duty("daemonset", DAEMON_SETS, DAEMON_SETS)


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


class _Template(Shape, frozen=True):
    spec: Placement = Placement()


class _Spec(Shape, frozen=True):
    selector: Selector | None = None
    template: _Template = _Template()


class _Status(Shape, frozen=True):
    observed_generation: int = 0
    desired_number_scheduled: int = 0
    number_ready: int = 0
    number_misscheduled: int | None = None
    """An API server always sends this. A snapshot that lacks it also lacks the tolerations."""


class DaemonSet(Publisher, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def ready_pods(inventory: Inventory) -> Iterator[Comparison]:
    for daemons, suited in _with_their_nodes(inventory):
        # If the controller counts other Nodes it also counts other Pods. `suited_nodes` reports
        # that.
        if daemons.status.desired_number_scheduled != len(suited):
            continue
        names, oldest = {node.metadata.name for node in suited}, dict[str, Pod]()
        pods = inventory.owned_by(daemons.metadata.uid, PODS, Pod)
        for pod in sorted(pods, key=lambda pod: (pod.metadata.created, pod.metadata.name)):
            if pod.spec.node_name in names and not (pod.is_deleting and pod.is_finished):
                oldest.setdefault(pod.spec.node_name, pod)
        ready = counting.Figure(
            "numberReady", daemons.status.number_ready, lambda pod: pod.is_ready, "ready"
        )
        yield counting.compare_pods(
            READY_PODS,
            daemons.metadata,
            daemons.spec.selector,
            list(oldest.values()),
            [ready],
            wants_pods=len(oldest) < len(suited),
            other_pods=pods,
        )


def suited_nodes(inventory: Inventory) -> Iterator[Comparison]:
    for daemons, suited in _with_their_nodes(inventory):
        owner, published = daemons.metadata, daemons.status.desired_number_scheduled
        agreed = Comparison(SUITED_NODES, owner, published, None, owner.status_written)
        if published == len(suited):
            yield agreed
            continue
        pods = inventory.owned_by(owner.uid, PODS, Pod)
        if not _owes_a_step(daemons, suited, inventory.all(NODES, Node), pods):
            continue
        # OpenShift's controller also heeds a node selector on the namespace.
        if any(group.endswith(".openshift.io") for group in inventory.view.resources.groups):
            continue
        created = (node.metadata.created for node in suited)
        joined = sorted(at for at in created if agreed.answered and at > agreed.answered)
        lacking = len(suited) - published
        disagreement = Disagreement(
            f"counts {count(published, 'Node')} to run on, but should run on {len(suited):,}",
            joined[-lacking:][0] if joined and lacking > 0 else None,
            counting.status_field(DAEMON_SETS, owner, "desiredNumberScheduled"),
            Lookup(("get", "nodes", "--show-labels"), None),
            inputs=frozenset(node.metadata.uid for node in suited),
            steps=frozenset(pod.metadata.uid for pod in pods),
            wants_pods=lacking > 0,
        )
        yield replace(agreed, disagreement=disagreement)


def specs(inventory: Inventory) -> Iterator[Comparison]:
    for daemon_set in inventory.all(DAEMON_SETS, DaemonSet):
        pods = inventory.owned_if_listed(daemon_set.metadata.uid, PODS, Pod)
        observed = daemon_set.status.observed_generation
        yield counting.compare_generation(
            SPEC, daemon_set.metadata, observed, pods=pods, wants_pods=True
        )


def _owes_a_step(
    daemons: DaemonSet, suited: list[Node], nodes: list[Node], pods: list[Pod]
) -> bool:
    """Tell whether the controller has a Pod to create or delete.

    Only then does a change to a Node wake it (syncNodeUpdate). So a NoSchedule taint, or a deleted
    Node, leaves the count wrong for a while.
    """
    occupied = {pod.spec.node_name for pod in pods}
    if daemons.status.desired_number_scheduled < len(suited):
        return any(node.metadata.name not in occupied for node in suited)
    may_stay = nodes_that_suit(daemons.spec.template.spec, nodes, for_a_running_pod=True) or []
    unsuited = {node.metadata.name for node in nodes} - {node.metadata.name for node in may_stay}
    return any(pod.spec.node_name in unsuited and not pod.is_deleting for pod in pods)


def _with_their_nodes(inventory: Inventory) -> Iterator[tuple[DaemonSet, list[Node]]]:
    for daemon_set in inventory.all(DAEMON_SETS, DaemonSet):
        is_current = daemon_set.status.observed_generation >= daemon_set.metadata.generation
        is_whole = daemon_set.status.number_misscheduled is not None
        if is_current and is_whole and not daemon_set.metadata.deletion_timestamp:
            suited = nodes_that_suit(daemon_set.spec.template.spec, inventory.all(NODES, Node))
            if suited is not None:
                yield daemon_set, suited


# Which Nodes a DaemonSet should run on, as upstream's daemon.NodeShouldRunDaemonPod decides.


def nodes_that_suit(
    wishes: Placement, nodes: Sequence[Node], *, for_a_running_pod: bool = False
) -> list[Node] | None:
    """Return the Nodes on which a DaemonSet should run a Pod.

    Return None if the placement is malformed or compares numbers, which feature gates and versions
    treat differently.
    """
    selected = placement.selected_nodes(wishes, nodes)
    if selected is None:
        return None
    effects = ("NoExecute",) if for_a_running_pod else ("NoSchedule", "NoExecute")
    return [
        node
        for node in selected
        if not any(taint.effect in effects for taint in _untolerated(wishes, node))
    ]


def taints_in_the_way(wishes: Placement, nodes: Sequence[Node]) -> dict[str, list[str]]:
    """Return the keys of the untolerated taints, for each Node that only taints rule out."""
    keys = {
        node.metadata.name: [taint.key for taint in _untolerated(wishes, node)]
        for node in placement.selected_nodes(wishes, nodes) or ()
    }
    return {name: own for name, own in keys.items() if own}


def _untolerated(wishes: Placement, node: Node) -> list[Taint]:
    own = {_TOLERATED_ON_THE_HOST_NETWORK} if wishes.host_network else set()
    return [
        taint
        for taint in placement.untolerated(wishes, node)
        if (taint.key, taint.effect) not in _ALWAYS_TOLERATED | own
    ]
