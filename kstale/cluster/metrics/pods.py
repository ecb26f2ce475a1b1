"""Finding the Pod and the port to scrape: one that --pod names, or the control plane's."""

import re

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster import listing
from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.addresses import ApiServerAddress, Authentication, PodAddress, Scraper
from kstale.cluster.metrics.scrapes import Scrape, Source
from kstale.cluster.view import View
from kstale.model import resources, shapes, statuses
from kstale.model.controllers import CLOUD_MANAGER, CONTROLLER_MANAGER, SCHEDULER
from kstale.model.decoding import Shape
from kstale.model.documents import Document, dig, loosely, mappings_in
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Identity
from kstale.model.selectors import Selector
from kstale.model.support.errors import UsageError
from kstale.model.support.parallel import in_parallel

NAME = "[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?"
_TYPES = {
    word: resource
    for resource, short in (
        (resources.PODS, "po"),
        (resources.DEPLOYMENTS, "deploy"),
        (resources.STATEFUL_SETS, "sts"),
        (resources.DAEMON_SETS, "ds"),
    )
    for stem in (short, resource.kind.lower(), resource.plural)
    for word in (stem, resources.qualified(stem, resource.group))
}
_ADDRESS_FLAG = re.compile(
    r"--?(?:metrics[-_.]?(?:bind[-_]?|listen[-_]?)?(?:address|addr|port)"
    r"|diagnostics-address)[= ](\S+)"
)
_LIBRARY_DEFAULT = 8080


API_SERVER_METRICS = "API server /metrics"
PORTS = {CONTROLLER_MANAGER: 10257, SCHEDULER: 10259, CLOUD_MANAGER: 10258}
_EKS_GROUP = "metrics.eks.amazonaws.com"
_EKS_NAMES = {CONTROLLER_MANAGER: "kcm", SCHEDULER: "ksh"}
_ROLES = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_OPENSHIFT = ("openshift-kube-controller-manager", "kube-controller-manager=true")


class PodChoice(Struct, frozen=True):
    namespace: str
    resource: resources.Resource
    name: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "PodChoice":
        match = re.fullmatch(f"({NAME})/(?:([a-z.]+)/)?({NAME})(?::([0-9]{{1,5}}))?", text)
        if not (match and (match[2] or "pod") in _TYPES and 0 < int(match[4] or 1) < 65536):
            raise UsageError(
                f"--pod: {text!r} is not NAMESPACE/NAME[:PORT] or NAMESPACE/deploy/NAME[:PORT]"
            )
        return cls(
            match[1], _TYPES[match[2] or "pod"], match[3], int(match[4]) if match[4] else None
        )


class PodSource:
    """Scrapes the Pod or workload that --pod names.

    The Pod is looked up again after it fails or stops being the leader, as happens in a rollout.
    """

    def __init__(
        self,
        cluster: Cluster,
        name: str,
        authentication: Authentication,
        *,
        tells_the_user: bool = True,
    ) -> None:
        self.name = name
        self._tells_the_user = tells_the_user
        self._cluster = cluster
        self.choice = PodChoice.parse(name)
        self._authentication = authentication
        self._scraper: Scraper | None = None

    def read(self) -> list[Scrape]:
        scraper, self._scraper = self._scraper or self._open(), None
        scrapes = scraper.read()
        if scrapes[0].leader is not False:
            self._scraper = scraper
        return scrapes

    def _open(self) -> Scraper:
        choice, cluster = self.choice, self._cluster
        name, port = choice.name, choice.port
        if choice.resource != resources.PODS or port is None:
            view = cluster.view()
            pod = _find_pod(view, choice)
            name, port = pod.metadata.name, port or metrics_port(view, pod)
            if self._tells_the_user:
                cluster.feedback.notice(f"Reading {self.name} at pod/{name}, port {port}.")
        address = PodAddress(cluster.client, choice.namespace, name, port, self._authentication)
        return Scraper(self.name, cluster.client, address)


def _find_pod(view: View, choice: PodChoice) -> Document:
    named = view.body(choice.resource, Document, choice.namespace, choice.name)
    if isinstance(named, Gap):
        raise RequestError(named.reason, named.message)
    if isinstance(named, Missing):
        raise RequestError("NotFound", f"{choice.resource.name}/{choice.name} does not exist")
    if choice.resource == resources.PODS:
        return named
    listed = view.bodies(resources.PODS, Document, choice.namespace)
    if isinstance(listed, Gap):
        raise RequestError(listed.reason, listed.message)
    selector = msgspec.convert(dig(loosely(named.spec), "selector"), Selector)
    running = [
        pod
        for pod in listed
        if selector.matches(pod.labels) and dig(loosely(pod.status), "phase") == "Running"
    ]
    if not running:
        raise RequestError("NoPod", "it has no running Pod")
    return leader_among(view, running)


def leader_among(view: View, pods: list[Document]) -> Document:
    """Return the Pod that holds the most recently renewed Lease, or else prefer a ready one."""
    leases, _ = (
        listing.read_widely(view, resources.LEASES, shapes.Lease) if len(pods) > 1 else ([], True)
    )

    def rank(pod: Document) -> tuple[str, bool]:
        holder = re.compile(rf"{re.escape(pod.metadata.name)}($|[_.]|-external-)")
        held = (lease.spec for lease in leases if holder.match(lease.spec.holder_identity or ""))
        ready = statuses.condition_named(loosely(pod.status), "Ready").get("status") == "True"
        return max((spec.renew_time or "" for spec in held), default=""), ready

    return max(pods, key=rank)


def metrics_port(view: View, pod: Document) -> int:
    """Work out the port on which a Pod serves metrics.

    Its arguments are checked first, since Pods made with kubebuilder declare no metrics port.
    """
    containers = mappings_in(dig(loosely(pod.spec), "containers"))
    words = (
        word
        for container in containers
        for key in ("command", "args")
        for word in container.get(key) or ()
    )
    if flag := _ADDRESS_FLAG.search(" ".join(words)):
        digits = flag[1].rpartition(":")[2]
        if digits == "0":
            raise RequestError("MetricsOff", "its arguments turn its metrics off")
        if digits.isdecimal():
            return int(digits)
    ports = {
        str(port.get("name")): int(port["containerPort"])
        for container in containers
        for port in mappings_in(container.get("ports"))
    }
    annotated = pod.annotations("prometheus.io/port").get("prometheus.io/port", "")
    candidates = [
        *(number for name, number in ports.items() if re.search("metrics|prom", name)),
        int(annotated) if annotated.isdecimal() else None,
        PORTS.get(pod.labels.get("component", "")),
    ]
    known = next(filter(None, candidates), None)
    return known or _port_of_service(view, pod, ports) or _LIBRARY_DEFAULT


def _port_of_service(view: View, pod: Document, named_ports: dict[str, int]) -> int | None:
    for service in view.maybe(resources.SERVICES, Document, pod.metadata.namespace):
        spec = loosely(service.spec)
        selector = dig(spec, "selector")
        if not (selector and selector.items() <= pod.labels.items()):
            continue
        for port in mappings_in(dig(spec, "ports")):
            if "metrics" in f"{service.metadata.name} {port.get('name')}":
                target = port.get("targetPort")
                return target if isinstance(target, int) else named_ports.get(str(target))
    return None


# Finding the control plane's metrics when no flag says where they are.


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
    pods = cluster.view().select(resources.PODS, _Body, namespace, selector)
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
    node = cluster.view().body(resources.NODES, _Body, None, pod.spec.node_name)
    if isinstance(node, Gap):
        return f"its Node could not be read ({node.reason}; it takes get on nodes)"
    if isinstance(node, Missing) or not _ROLES & node.metadata.labels.keys():
        return "it is not on a control-plane Node"
    return None
