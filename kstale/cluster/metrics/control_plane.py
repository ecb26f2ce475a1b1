"""Finding the control plane's metrics when no flag says where they are."""

from dataclasses import replace

import msgspec

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.addresses import ApiServerAddress, Authentication, PodAddress
from kstale.cluster.metrics.scraper import Scraper
from kstale.cluster.metrics.scrapes import Source
from kstale.model.components import CLOUD_MANAGER, CONTROLLER_MANAGER, SCHEDULER
from kstale.model.decoding import Shape
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Identity
from kstale.model.resources import NODES, PODS
from kstale.model.support.parallel import in_parallel

API_SERVER_METRICS = "API server /metrics"
PORTS = {CONTROLLER_MANAGER: 10257, SCHEDULER: 10259, CLOUD_MANAGER: 10258}
_EKS_GROUP = "metrics.eks.amazonaws.com"
_EKS_NAMES = {CONTROLLER_MANAGER: "kcm", SCHEDULER: "ksh"}
_ROLES = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_OPENSHIFT = ("openshift-kube-controller-manager", "kube-controller-manager=true")


class _Annotations(Shape, frozen=True):
    mirror: str | None = msgspec.field(default=None, name="kubernetes.io/config.mirror")


class _Metadata(Identity, frozen=True):
    labels: dict[str, str] = {}
    annotations: _Annotations = _Annotations()


class _Spec(Shape, frozen=True):
    node_name: str = ""
    host_network: bool = False


class _Body(Shape, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()


def locate(
    cluster: Cluster, authentication: Authentication, components: tuple[str, ...]
) -> tuple[list[Source], list[str]]:
    """Return the sources worth trying, and a note for each place that had none."""
    client = cluster.client
    places = [("kube-system", f"component in ({','.join(components)})")]
    if CONTROLLER_MANAGER in components and any(
        resource.group.endswith(".openshift.io") for resource in cluster.resources.preferred
    ):
        places.append(_OPENSHIFT)
    sources: list[Source] = []
    notes = []
    for found in in_parallel(lambda place: _pods(cluster, authentication, *place), places):
        sources += [source for source in found if not isinstance(source, str)]
        notes += [note for note in found if isinstance(note, str)]
    for component, short in _EKS_NAMES.items():
        if component in components and _EKS_GROUP in cluster.resources.groups:
            path = f"/apis/{_EKS_GROUP}/v1/{short}/container/metrics"
            sources.append(Scraper(f"EKS {component}", client, ApiServerAddress(client, path)))
    if CONTROLLER_MANAGER in components and _EKS_GROUP not in cluster.resources.groups:
        notes.append(f"EKS metrics: the server has no API group {_EKS_GROUP}.")
    return [*sources, api_server_source(cluster)], notes


def api_server_source(cluster: Cluster) -> Source:
    # Behind a load balancer, scrapes on different connections would be of different processes.
    one_server = ApiServerAddress(cluster.client.on_new_connection(), "/metrics")
    return Scraper(API_SERVER_METRICS, cluster.client, one_server)


def is_one_process(cluster: Cluster) -> bool:
    """Tell whether this is k3s, where the API server's metrics include every component's."""
    return "+k3s" in (cluster.reader.version() or "")


def _pods(
    cluster: Cluster, authentication: Authentication, namespace: str, selector: str
) -> list[Source | str]:
    way = f"Control-plane pods in {namespace}"
    pods = cluster.view().select(PODS, _Body, namespace, selector)
    if isinstance(pods, Gap):
        needs = "list on pods, and get and create on pods/portforward"
        return [f"{way}: {pods.message}. That needs {needs}."]
    if not pods:
        return [f"{way}: none is visible, as on a managed cluster."]
    return in_parallel(lambda pod: _pod_source(cluster, authentication, namespace, pod), pods)


def _pod_source(
    cluster: Cluster, authentication: Authentication, namespace: str, pod: _Body
) -> Source | str:
    port = PORTS.get(pod.metadata.labels.get("component", ""), PORTS[CONTROLLER_MANAGER])
    name = f"{namespace}/{pod.metadata.name}:{port}"
    if doubt := _why_not_control_plane(cluster, pod):
        return f"{name} was not contacted, as {doubt}. If you trust it, name it with --pod."
    sent = "the --metrics-token-file token" if authentication.token_file else "your credentials"
    cluster.feedback.notice(f"Sending {sent} to {name}, a static pod on {pod.spec.node_name}.")
    trusted = replace(authentication, use_kubeconfig=True)
    address = PodAddress(cluster.client, namespace, pod.metadata.name, port, trusted, ("https",))
    return Scraper(name, cluster.client, address)


def _why_not_control_plane(cluster: Cluster, pod: _Body) -> str | None:
    """Return why a Pod cannot be trusted as part of the control plane, or None if it can.

    Its label is not enough: anyone who can create a Pod can set that, and would then be sent an
    admin's token.
    """
    if pod.metadata.annotations.mirror is None or not pod.spec.node_name:
        return "it is not a static pod"
    if not pod.spec.host_network:
        return "it does not use host networking"
    node = cluster.view().body(NODES, _Body, None, pod.spec.node_name)
    if isinstance(node, Gap):
        return f"its Node could not be read ({node.reason}; it takes get on nodes)"
    if isinstance(node, Missing) or not _ROLES & node.metadata.labels.keys():
        return "it is not on a control-plane Node"
    return None
