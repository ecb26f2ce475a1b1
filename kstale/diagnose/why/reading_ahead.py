"""Reading side by side what the rules for some workloads are about to ask for.

A rule reads one thing after another, which is slow from far away: a Deployment, its ReplicaSets,
their Pods and their Nodes would take a dozen round trips. This only fills the View's cache, so it
changes no answer.
"""

from collections.abc import Callable, Sequence
from functools import partial

from kstale.cluster.view import View
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.rules import disagreement_on
from kstale.diagnose.why import registry
from kstale.diagnose.why.tracer import WhyTracer
from kstale.graph.ownership import Ownership
from kstale.model.documents import Document
from kstale.model.objects import Object, by_type
from kstale.model.placement import Node
from kstale.model.resources import NODES, PODS
from kstale.model.support.parallel import in_parallel

Read = Callable[[], object]


def read_ahead(tracer: WhyTracer, targets: Sequence[Object]) -> None:
    """Read first the targets and the lists of their parts, and then those parts and their Nodes."""
    staying = [target for target in targets if not target.deleting]
    parts = {part for target in staying for part in registry.rule_for(target.resource).parts}
    namespaces = {target.namespace for target in staying}
    # For several namespaces the cache decides, as the rules ask, whether one wide list is cheaper.
    if not parts or len(namespaces) != 1:
        return
    (namespace,) = namespaces
    view, inventory = tracer.view.with_own_gaps(), tracer.inventory(namespace)
    counted = {*parts, *(target.resource for target in staying)}
    first: list[Read] = [partial(view.load, parts, namespace), *_documents_of(view, staying)]
    first += (partial(disagreement_on, inventory, resource, "") for resource in counted)
    if PODS in parts:
        first.append(lambda: inventory.has_pods)
    in_parallel(lambda read: read(), first)

    below = [obj for obj in Ownership(view).descendants(staying) if obj.resource in parts]
    nodes = partial(view.prefetch_each, NODES, Node, _nodes_of(inventory, below))
    second: list[Read] = [*_documents_of(view, below), nodes]
    in_parallel(lambda read: read(), second)


def _documents_of(view: View, objects: Sequence[Object]) -> list[Read]:
    return [
        partial(
            view.prefetch_each,
            alike[0].resource,
            Document,
            [(obj.namespace, obj.name) for obj in alike],
        )
        for alike in by_type(objects)
    ]


def _nodes_of(inventory: Inventory, objects: Sequence[Object]) -> set[tuple[None, str]]:
    own = (obj for obj in objects if obj.resource == PODS and inventory.has_pods)
    pods = (inventory.pod_named(obj.namespace, obj.name) for obj in own)
    return {(None, pod.spec.node_name) for pod in pods if pod and pod.spec.node_name}
