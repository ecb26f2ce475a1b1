"""A source that --pod names: which Pod that is, and on which port it serves its metrics."""

import re
from dataclasses import dataclass

import msgspec

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.addresses import Authentication, PodAddress
from kstale.cluster.metrics.control_plane import PORTS
from kstale.cluster.metrics.scraper import Scraper
from kstale.cluster.metrics.scrapes import Scrape
from kstale.cluster.view import View
from kstale.cluster.wide_reads import read_widely
from kstale.model import shapes
from kstale.model.documents import Document, dig, loosely, mappings_in
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap, Missing
from kstale.model.resources import (
    DAEMON_SETS,
    DEPLOYMENTS,
    LEASES,
    PODS,
    SERVICES,
    STATEFUL_SETS,
    Resource,
    qualified,
)
from kstale.model.selectors import Selector
from kstale.model.statuses import condition_named
from kstale.model.support.errors import UsageError

NAME = "[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?"
_TYPES = {
    word: resource
    for resource, short in (
        (PODS, "po"),
        (DEPLOYMENTS, "deploy"),
        (STATEFUL_SETS, "sts"),
        (DAEMON_SETS, "ds"),
    )
    for stem in (short, resource.kind.lower(), resource.plural)
    for word in (stem, qualified(stem, resource.group))
}
_ADDRESS_FLAG = re.compile(
    r"--?(?:metrics[-_.]?(?:bind[-_]?|listen[-_]?)?(?:address|addr|port)"
    r"|diagnostics-address)[= ](\S+)"
)
_LIBRARY_DEFAULT = 8080


@dataclass(frozen=True)
class PodChoice:
    namespace: str
    resource: Resource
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

    def __init__(self, cluster: Cluster, name: str, authentication: Authentication) -> None:
        self.name = name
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
        if choice.resource != PODS or port is None:
            view = cluster.view()
            pod = _find_pod(view, choice)
            name, port = pod.metadata.name, port or metrics_port(view, pod)
            cluster.feedback.notice(f"Reading {self.name} at pod/{name}, port {port}.")
        address = PodAddress(cluster.client, choice.namespace, name, port, self._authentication)
        return Scraper(self.name, cluster.client, address)


def _find_pod(view: View, choice: PodChoice) -> Document:
    named = view.body(choice.resource, Document, choice.namespace, choice.name)
    if isinstance(named, Gap):
        raise RequestError(named.reason, named.message)
    if isinstance(named, Missing):
        raise RequestError("NotFound", f"{choice.resource.name}/{choice.name} does not exist")
    if choice.resource == PODS:
        return named
    listed = view.bodies(PODS, Document, choice.namespace)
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
    leases, _ = read_widely(view, LEASES, shapes.Lease) if len(pods) > 1 else ([], True)

    def rank(pod: Document) -> tuple[str, bool]:
        holder = re.compile(rf"{re.escape(pod.metadata.name)}($|[_.]|-external-)")
        held = (each.spec for each in leases if holder.match(each.spec.holder_identity or ""))
        ready = condition_named(loosely(pod.status), "Ready").get("status") == "True"
        return max((spec.renew_time or "" for spec in held), default=""), ready

    return max(pods, key=rank)


def metrics_port(view: View, pod: Document) -> int:
    """Work out the port on which a Pod serves metrics.

    Its arguments are checked first, since Pods made with kubebuilder declare no metrics port.
    """
    containers = mappings_in(dig(loosely(pod.spec), "containers"))
    words = (
        word for each in containers for key in ("command", "args") for word in each.get(key) or ()
    )
    if flag := _ADDRESS_FLAG.search(" ".join(words)):
        digits = flag[1].rpartition(":")[2]
        if digits == "0":
            raise RequestError("MetricsOff", "its arguments turn its metrics off")
        if digits.isdecimal():
            return int(digits)
    ports = {
        str(port.get("name")): int(port["containerPort"])
        for each in containers
        for port in mappings_in(each.get("ports"))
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
    for service in view.maybe(SERVICES, Document, pod.metadata.namespace):
        spec = loosely(service.spec)
        selector = dig(spec, "selector")
        if not (selector and selector.items() <= pod.labels.items()):
            continue
        for port in mappings_in(dig(spec, "ports")):
            if "metrics" in f"{service.metadata.name} {port.get('name')}":
                target = port.get("targetPort")
                return target if isinstance(target, int) else named_ports.get(str(target))
    return None
