"""A Node that is gone or not ready, which holds up every Pod on it."""

from kstale.cluster.view import View
from kstale.model.findings import Finding, Remedy
from kstale.model.gaps import Gap, Missing
from kstale.model.limits import ROUNDING
from kstale.model.objects import Ref
from kstale.model.placement import Node
from kstale.model.reasons import Reason
from kstale.model.resources import NODES
from kstale.model.support.clock import format_duration, parse_time

_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_MANAGER_REMOVES_THEM = (
    "kube-controller-manager removes such Pods within a minute or two. If not, test it:"
)


def node_problem(view: View, name: str) -> Finding | None:
    """Return what is wrong with a Node, or None if it is ready or cannot be read."""
    commands = view.commands
    node = view.body(NODES, Node, None, name)
    if isinstance(node, Missing):
        ref = Ref("v1", "Node", None, name, None)
        return Finding(
            Reason.NODE_GONE,
            ref,
            f"node/{name} no longer exists",
            Remedy(_MANAGER_REMOVES_THEM, (commands.kstale("lag", "--probe"),)),
        )
    if isinstance(node, Gap) or node.ready:
        return None
    ready = node.status.condition("Ready")
    since = parse_time(ready.last_transition_time) if ready else None
    state = "became NotReady" if ready and ready.status == "False" else "stopped reporting"
    when = f" {format_duration(view.now() - since)} ago" if since else ""
    if since and abs(since - node.metadata.created) <= ROUNDING:
        state = "has not been ready since it joined"
    advice = (
        "Removing a finalizer will not fix this. Forcing the delete can leave two copies "
        "running. Only if the Node is powered off:"
    )
    fix = commands.kubectl("taint", "node", name, f"{_OUT_OF_SERVICE}=nodeshutdown:NoExecute")
    if node.has_taint(_OUT_OF_SERVICE):
        advice = f"The Node is already tainted as out of service. {_MANAGER_REMOVES_THEM}"
        fix = commands.kstale("lag", "--probe")
    message = f"node/{name} {state}{when}"
    ref = node.metadata.ref(NODES)
    return Finding(Reason.NODE_NOT_READY, ref, message, Remedy(advice, (fix,)), since=since)
