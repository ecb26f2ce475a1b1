"""Pods that wait for their kubelet, and Nodes that wait for their Pods."""

from kstale.cluster.view import View
from kstale.controllers.progress.rules import budgets
from kstale.diagnose.causes import nodes
from kstale.diagnose.finalizers.rules import Trace, controllers, unverified
from kstale.model import statuses
from kstale.model.documents import Document, dig, loosely
from kstale.model.findings import Finding, Remedy
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.placement import Node
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.resources import BUDGETS, NODES, PODS

_DO_NOT_DISRUPT = ("karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict")


def awaiting_kubelet(trace: Trace, target: Object) -> list[Finding]:
    """Explain a Pod that is past its grace period, by the state of its Node."""
    view = trace.view
    pod = view.body(PODS, Pod, target.namespace, target.name)
    if isinstance(pod, Missing | Gap):
        return [unverified(target, "the Pod")]
    name = pod.spec.node_name
    if not name:
        return []
    if problem := nodes.node_problem(trace.view, name):
        return [problem]
    node = view.body(NODES, Node, None, name)
    if isinstance(node, Missing | Gap):
        return [unverified(target, f"node/{name}")]
    quotes = trace.quotes_about(target)
    return [
        Finding(
            Reason.KUBELET_NOT_DONE,
            node.metadata.ref(NODES),
            f"node/{name} is Ready, but its kubelet has not confirmed that the Pod stopped",
            Remedy(
                "A container may not be stopping, or a volume may still be mounted. Forcing "
                "the delete can leave two copies running. See the Pod's "
                "events, then the kubelet's log:",
                (view.commands.kubectl("describe", target.label, namespace=target.namespace),),
            ),
            problem=(Reason.KUBELET_NOT_DONE, name, controllers.gist_of(quotes, target)),
        ).quoting(quotes)
    ]


# A Node whose controller drains it before it lets it go.


def undrained_pods(trace: Trace, node: Object) -> list[Finding]:
    """Return the Pods on a Node that cannot be evicted, by an annotation or by a budget."""
    view = trace.view
    pods = view.bodies(PODS, Pod)
    if isinstance(pods, Gap):
        return []  # The gap says so, and the controller's state still decides.
    causes = []
    for placed in pods:
        if placed.spec.node_name != node.name or placed.is_finished:
            continue
        view.preload(PODS, placed.metadata.namespace)
        pod = view.object(PODS, placed.metadata.namespace, placed.metadata.name)
        # A drain leaves the Pods of DaemonSets, and static ones, where they are.
        if not isinstance(pod, Object) or any(
            owner.kind in ("DaemonSet", "Node") for owner in pod.owners
        ):
            continue
        document = view.body(PODS, Document, pod.namespace, pod.name)
        if isinstance(document, Document) and not pod.deleting:
            causes += _opted_out(view, pod, document) or _over_budget(view, pod, document)
    return causes


def _opted_out(view: View, pod: Object, document: Document) -> list[Finding]:
    for key in _DO_NOT_DISRUPT:
        if document.annotations(key).get(key, "false") != "false":
            lift = view.commands.kubectl("annotate", pod.label, f"{key}-", namespace=pod.namespace)
            message = f"its drain waits for {pod}, which has the annotation {key}"
            return [
                Finding(
                    Reason.POD_BLOCKS_DRAIN,
                    pod.ref,
                    message,
                    Remedy("Wait for the Pod to finish, or let it be evicted:", (lift,)),
                    guards=True,
                )
            ]
    return []


def _over_budget(view: View, pod: Object, document: Document) -> list[Finding]:
    status = loosely(document.status)
    is_ready = statuses.condition_named(status, "Ready").get("status") != "False"
    refusing = budgets.budgets_of(
        view, pod.namespace, document.labels, dig(status, "phase"), is_ready=is_ready
    )
    return [
        Finding(
            Reason.BUDGET_BLOCKS_DRAIN,
            ref,
            f"its drain waits for {pod.label}, as {ref} allows no disruption",
            Remedy(
                "Bring up more healthy Pods elsewhere, or relax the budget:",
                (view.commands.kubectl("describe", ref.label, namespace=ref.namespace),),
            ),
            guards=True,
        )
        for ref in (identity.ref(BUDGETS) for identity in refusing)
    ]
