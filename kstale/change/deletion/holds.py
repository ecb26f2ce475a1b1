"""What will keep a deleted object from going, apart from the garbage collector."""

from collections.abc import Callable, Collection

from kstale.change.deletion.followers import content_of
from kstale.cluster.view import View
from kstale.graph.link import Link
from kstale.graph.storage import StorageLinks
from kstale.model import catalogue
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import FOREGROUND, ORPHAN, Object
from kstale.model.pod_shapes import Node, Pod
from kstale.model.resources import NAMESPACES, NODES, PODS
from kstale.model.support.wording import listing

_SELF_CLEARING = (ORPHAN, FOREGROUND, catalogue.JOB_TRACKING, catalogue.DEFINITION_CLEANUP)


def hold_on(
    view: View,
    storage: StorageLinks,
    target: Object,
    remains: Callable[[str], bool],
    cleared: Collection[str] = (),
) -> str | None:
    """Describe what will hold an object, or return None if nothing will.

    `remains` tells whether the object with a given UID will still be there. `cleared` are the
    finalizers that their controller is counted on to remove.
    """
    keys = [key for key in target.finalizers if key not in (*_SELF_CLEARING, *cleared)]
    if catalogue.CLAIM_PROTECTION in keys:
        keys.remove(catalogue.CLAIM_PROTECTION)
        mounts = storage.mounts_of(target)
        if not isinstance(mounts, Gap) and (pods := _remaining(mounts, remains)):
            return f"{catalogue.CLAIM_PROTECTION}, while {pods} mounts it"
    if catalogue.VOLUME_PROTECTION in keys:
        keys.remove(catalogue.VOLUME_PROTECTION)
        bindings = storage.bindings_of(target)
        if isinstance(bindings, Gap):
            return f"{catalogue.VOLUME_PROTECTION}, if it has a claim, which could not be read"
        if claim := _remaining(bindings, remains):
            return f"{catalogue.VOLUME_PROTECTION}, while it is bound to {claim}"
    if keys:
        return f"the finalizer{'s' if len(keys) > 1 else ''} {listing(keys)}"
    if target.resource == PODS:
        return dead_node_under(view, target, remains)
    if left := [each for each in content_of(view, target) if remains(each.uid)]:
        return f"its content, such as {min(left, key=lambda each: each.order).label}"
    if target.resource == NAMESPACES and (failed := view.resources.unavailable):
        return f"the unavailable API {failed[0].resource}"
    return None


def _remaining(links: list[Link], remains: Callable[[str], bool]) -> str:
    return listing(link.source.label for link in links if remains(link.source.uid))


def dead_node_under(view: View, target: Object, remains: Callable[[str], bool]) -> str | None:
    pod = view.body(PODS, Pod, target.namespace, target.name)
    if isinstance(pod, Missing | Gap) or pod.is_finished or not pod.spec.node_name:
        return None
    if pod.spec.termination_grace_period_seconds == 0:
        return None
    node = view.body(NODES, Node, None, pod.spec.node_name)
    if isinstance(node, Missing | Gap) or node.ready:
        return None
    if not remains(node.metadata.uid):
        return None  # The Pods of a Node that is gone are deleted by force.
    return f"node/{pod.spec.node_name}, which is not Ready"
