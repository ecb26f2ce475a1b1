"""Pods that wait for their kubelet."""

from kstale.causes.rules import Trace, unverified
from kstale.causes.rules.controllers import gist_of
from kstale.model import shapes
from kstale.model.causes import Cause
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, Ref
from kstale.model.resources import NODES, PODS
from kstale.support.durations import format_duration, parse_time

_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_MANAGER_REMOVES_THEM = (
    "kube-controller-manager removes such Pods within a minute or two. If not, test it:"
)


def awaiting_kubelet(trace: Trace, target: Object) -> list[Cause]:
    view = trace.view
    pod = view.body(PODS, shapes.Pod, target.namespace, target.name)
    if isinstance(pod, Missing | Gap):
        return [unverified(target, "the Pod")]
    name = pod.spec.node_name
    if not name:
        return []
    if problem := node_problem(trace, name):
        return [problem]
    node = view.body(NODES, shapes.Node, None, name)
    if isinstance(node, Missing | Gap):
        return [unverified(target, f"node/{name}")]
    quotes = trace.quotes_about(target)
    return [
        Cause(
            "KubeletNotDone",
            node.metadata.ref(NODES),
            f"node/{name} is Ready, but its kubelet has not confirmed that the Pod stopped",
            "A container may not be stopping, or a volume may still be mounted. Forcing "
            "the delete can leave two copies running. See the Pod's "
            "events, then the kubelet's log:",
            (view.commands.kubectl("describe", target.label, namespace=target.namespace),),
            problem=("KubeletNotDone", name, gist_of(quotes, target)),
        ).quoting(quotes)
    ]


def node_problem(trace: Trace, name: str) -> Cause | None:
    commands = trace.view.commands
    node = trace.view.body(NODES, shapes.Node, None, name)
    if isinstance(node, Missing):
        ref = Ref("v1", "Node", None, name, None)
        return Cause(
            "NodeGone",
            ref,
            f"node/{name} no longer exists",
            _MANAGER_REMOVES_THEM,
            (commands.kstale("lag", "--probe"),),
        )
    if isinstance(node, Gap) or node.ready:
        return None
    ready = node.status.condition("Ready")
    since = parse_time(ready.last_transition_time) if ready else None
    state = "became NotReady" if ready and ready.status == "False" else "stopped reporting"
    when = f" {format_duration(trace.now - since)} ago" if since else ""
    advice = (
        "Removing a finalizer will not fix this. Forcing the delete can leave two copies "
        "running. Only if the Node is powered off:"
    )
    fix = commands.kubectl("taint", "node", name, f"{_OUT_OF_SERVICE}=nodeshutdown:NoExecute")
    if node.has_taint(_OUT_OF_SERVICE):
        advice = f"The Node is already tainted as out of service. {_MANAGER_REMOVES_THEM}"
        fix = commands.kstale("lag", "--probe")
    message = f"node/{name} {state}{when}"
    return Cause("NodeNotReady", node.metadata.ref(NODES), message, advice, (fix,))
