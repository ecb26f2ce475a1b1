"""What, apart from the garbage collector, will keep a deleted object from going."""

from collections.abc import Callable, Sequence

from kstale.finalizers import catalogue
from kstale.finalizers.evidence import Evidence
from kstale.kube import shapes
from kstale.kube.errors import Gap
from kstale.kube.objects import FOREGROUND, ORPHAN, Object
from kstale.kube.resources import DEFINITIONS, NAMESPACES, NODES, PODS, VOLUMES
from kstale.support.wording import listing

_SELF_CLEARING = (ORPHAN, FOREGROUND, catalogue.JOB_TRACKING, catalogue.DEFINITION_CLEANUP)


def hold_on(evidence: Evidence, target: Object, remains: Callable[[str], bool]) -> str | None:
    """`remains` says whether the object with a UID will still be there."""
    keys = [key for key in target.finalizers if key not in _SELF_CLEARING]
    if catalogue.CLAIM_PROTECTION in keys:
        keys.remove(catalogue.CLAIM_PROTECTION)
        users = [f"pod/{pod.name}" for pod in evidence.users_of(target) or () if remains(pod.uid)]
        if users:
            return f"{catalogue.CLAIM_PROTECTION}, while {listing(users)} mounts it"
    if catalogue.VOLUME_PROTECTION in keys:
        keys.remove(catalogue.VOLUME_PROTECTION)
        volume = evidence.body(VOLUMES, shapes.PersistentVolume, None, target.name)
        claim = volume.spec.claim_ref if volume and volume.status.phase == "Bound" else None
        if claim and remains(claim.uid):
            return f"{catalogue.VOLUME_PROTECTION}, while it is bound to {claim.name}"
    if keys:
        return listing(keys)
    if target.resource == PODS:
        return _dead_node(evidence, target)
    if left := [each for each in content_of(evidence, target) if remains(each.uid)]:
        return f"its content, such as {left[0].label}"
    if target.resource == NAMESPACES and (failed := evidence.cluster.resources.gaps):
        return f"the unavailable API {failed[0].resource}"
    return None


def content_of(evidence: Evidence, container: Object) -> Sequence[Object]:
    """What goes with a Namespace or a CRD, though no reference says so."""
    if container.resource == NAMESPACES:
        content = evidence.inventory.in_namespace(container.name)
        return [each for each in content if "delete" in each.resource.verbs]
    instances = evidence.defined_by(container) if container.resource == DEFINITIONS else None
    return evidence.inventory.of_type(instances) if instances else ()


def _dead_node(evidence: Evidence, target: Object) -> str | None:
    pod = evidence.body(PODS, shapes.Pod, target.namespace, target.name)
    if pod is None or pod.finished or not pod.spec.node_name:
        return None
    if pod.spec.termination_grace_period_seconds == 0:
        return None
    node = evidence.bodies.one(NODES, shapes.Node, None, pod.spec.node_name)
    if node is None or isinstance(node, Gap) or node.ready:
        return None
    return f"node/{pod.spec.node_name}, which is not Ready"
