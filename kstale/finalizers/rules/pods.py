"""Pods that wait for their kubelet."""

from kstale.finalizers.causes import Cause
from kstale.finalizers.rules import Inquiry, unverified
from kstale.kube import shapes
from kstale.kube.errors import Gap
from kstale.kube.objects import Object, Ref
from kstale.kube.resources import NODES, PODS
from kstale.support.durations import format_duration, parse_time
from kstale.support.wording import excerpt

_OUT_OF_SERVICE = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"


def awaiting_kubelet(inquiry: Inquiry, target: Object) -> list[Cause]:
    evidence = inquiry.evidence
    pod = evidence.body(PODS, shapes.Pod, target.namespace, target.name)
    if pod is None:
        return [unverified(target, "the Pod")]
    name = pod.spec.node_name
    if not name:
        return []
    if problem := node_problem(inquiry, name):
        return [problem]
    node = evidence.body(NODES, shapes.Node, None, name)
    if node is None:
        return [unverified(target, f"node/{name}")]
    return [
        Cause(
            "KubeletNotDone",
            node.metadata.ref(NODES),
            f"node/{name} is Ready, but its kubelet has not confirmed that the Pod "
            f"stopped{warning_about(inquiry, target)}",
            "A container that will not die or a volume that will not unmount does this. Forcing "
            "the delete can leave two copies running. See the Pod's "
            "events, then the kubelet's log:",
            (evidence.commands.kubectl("describe", target.label, namespace=target.namespace),),
        )
    ]


def node_problem(inquiry: Inquiry, name: str) -> Cause | None:
    commands = inquiry.evidence.commands
    node = inquiry.evidence.bodies.one(NODES, shapes.Node, None, name)
    if node is None:
        advice = (
            "kube-controller-manager removes such Pods within a minute or two. If not, test it:"
        )
        ref = Ref("v1", "Node", None, name, None)
        return Cause(
            "NodeGone",
            ref,
            f"node/{name} no longer exists",
            advice,
            (commands.kstale("lag", "--probe"),),
        )
    if isinstance(node, Gap) or node.ready:
        return None
    ready = node.status.condition("Ready")
    since = parse_time(ready.last_transition_time) if ready else None
    state = "became NotReady" if ready and ready.status == "False" else "stopped reporting"
    when = f" {format_duration(inquiry.now - since)} ago" if since else ""
    return Cause(
        "NodeNotReady",
        node.metadata.ref(NODES),
        f"node/{name} {state}{when}",
        "Removing a finalizer will not fix this, and forcing the delete can leave two copies "
        f"running. If {name} is powered off:",
        (commands.kubectl("taint", "node", name, _OUT_OF_SERVICE),),
    )


def warning_about(inquiry: Inquiry, target: Object) -> str:
    event = inquiry.evidence.last_warning(target)
    return f"; last warning: {event.reason}: {excerpt(event.message, 200)}" if event else ""
