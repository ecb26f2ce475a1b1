"""Whether a Node is well, and whether what it says about its Pods can be believed.

A Pod's status is only what its kubelet last reported. On a silent Node it can still say Ready. A
kubelet that reports its Node as not ready is alive, and is believed about its Pods.
"""

import re

from msgspec.structs import replace

from kstale.diagnose.causes import nodes
from kstale.diagnose.why.case import Case
from kstale.model.findings import Finding, Quote, Remedy
from kstale.model.gaps import Gap, Unreadable
from kstale.model.placement import Node
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.resources import NODES
from kstale.model.shapes import Condition
from kstale.model.support.clock import parse_time

_TIME_TO_JOIN = 600
_CLOCKS_DIFFER = 120


def fault_of(case: Case, name: str) -> Finding | None:
    """Return why this Node is gone or not ready, or None if it is ready or cannot be read."""
    node = case.optional.body(NODES, Node, None, name)
    if isinstance(node, Gap):
        case.note("The Nodes could not be read, so this goes by what the Pods report.")
        return None
    problem = nodes.node_problem(case.optional, name)
    if problem is None or not isinstance(node, Node):
        return problem
    describe = (case.view.commands.kubectl("describe", problem.object.label),)
    ready = node.status.condition("Ready") or Condition()
    age = None if problem.since is None else max(0, int(case.now - problem.since))
    quotes = (
        (Quote(f"condition Ready={ready.status}", ready.message, age),) if ready.message else ()
    )
    if ready.status != "False":
        advice = "Bring the Node back, or drain it. To see what happened to it:"
        return replace(problem, remedy=Remedy(advice, describe), quotes=quotes)
    advice = "Its kubelet runs, and says what it lacks. For more:"
    if "NetworkReady=false" in ready.message:
        advice = "Install the cluster's network plugin (CNI), or mend it. For more:"
    # Nodes whose kubelets say the same have one fault. The numbers in it can differ.
    shared = (Reason.NODE_NOT_READY, re.sub("[0-9]+", "", ready.message)) if ready.message else ()
    return replace(problem, remedy=Remedy(advice, describe), quotes=quotes, problem=shared)


def is_believed(case: Case, node_name: str) -> bool:
    """Tell whether a Node's kubelet still reports, as far as can be read."""
    if not node_name or fault_of(case, node_name) is None:
        return True
    node = case.optional.body(NODES, Node, None, node_name)
    ready = node.status.condition("Ready") if isinstance(node, Node) else None
    return ready is not None and ready.status == "False"


def ready_since(case: Case, node_name: str | None) -> float | None:
    """Return when a Node last became ready, as after a reboot."""
    node = case.optional.body(NODES, Node, None, node_name) if node_name else None
    ready = node.status.condition("Ready") if isinstance(node, Node) and node.ready else None
    return parse_time(ready.last_transition_time) if ready else None


def tenants_of(case: Case, node_name: str) -> list[Pod]:
    """Return the Pods that a drain has to move. Raises Unreadable if Pods cannot be listed."""
    pods = case.tracer.inventory(None).pods_on(node_name)
    return [pod for pod in pods if not (pod.is_finished or pod.stays_on_its_node)]


def transition_of(case: Case, name: str) -> str | None:
    """Say whether a Node that is not ready is just "joining" or "leaving" the cluster.

    Return None if it is neither, or if it has Pods that should be running.
    """
    node = case.optional.body(NODES, Node, None, name)
    if not isinstance(node, Node):
        return "leaving"
    ready, created = (
        node.status.condition("Ready"),
        parse_time(node.metadata.creation_timestamp) or 0,
    )
    since = parse_time(ready.last_transition_time) if ready else created
    was_never_ready = ready is None or (
        ready.status == "False" and abs((since or 0) - created) < _CLOCKS_DIFFER
    )
    is_joining = was_never_ready and case.now - created < _TIME_TO_JOIN
    if not (is_joining or node.is_cordoned):
        return None
    try:
        if tenants_of(case, name):
            return None
    except Unreadable:
        return None
    return "leaving" if node.is_cordoned else "joining"
