"""The workloads that a controller can run as, and the Leases that they hold."""

import functools
import re
from collections import defaultdict

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.graph import backends
from kstale.model import resources, shapes
from kstale.model.controllers import Account, Lease, Transition, Workload
from kstale.model.decoding import Shape
from kstale.model.documents import DocumentMetadata
from kstale.model.gaps import Gap
from kstale.model.limits import CLOCK_SKEW
from kstale.model.objects import Ref
from kstale.model.support.clock import parse_time
from kstale.model.support.parallel import in_parallel

WORKLOAD_TYPES = (resources.DEPLOYMENTS, resources.STATEFUL_SETS, resources.DAEMON_SETS)
ANY_ACCOUNT = "*"
# A Lease's holderIdentity is a workload's name, its Pod's suffix, and then a suffix that leader
# election adds. This matches what follows the name. A Pod's random suffix has no vowels, so it is
# not confused with the rest of a longer workload name.
_POD_SUFFIX = re.compile(r"(-[bcdfghj-np-tv-xz0-9]+){0,2}($|[_.]|-external-)")


class _Container(Shape, frozen=True):
    name: str = ""
    image: str = ""


class _PodSpec(Shape, frozen=True):
    service_account_name: str = "default"
    containers: tuple[_Container, ...] = ()
    host_network: bool = False


class _Pod(Shape, frozen=True):
    metadata: DocumentMetadata = DocumentMetadata()
    spec: _PodSpec = _PodSpec()
    status: shapes.ObjectStatus = shapes.ObjectStatus()


class _Spec(Shape, frozen=True):
    replicas: int = 1
    template: _Pod = _Pod()


class _Readiness(Shape, frozen=True):
    conditions: tuple[Transition, ...] | None = None
    ready_replicas: int = 0
    number_ready: int = 0
    desired_number_scheduled: int = 1


class _WorkloadBody(Shape, frozen=True):
    metadata: DocumentMetadata
    spec: _Spec = _Spec()
    status: _Readiness = _Readiness()


class Workloads:
    def __init__(self, view: View) -> None:
        self._view = view
        parts = in_parallel(
            lambda kind: listing.read_widely(view, kind, _WorkloadBody), WORKLOAD_TYPES
        )
        leases, self.saw_all_leases = listing.read_widely(view, resources.LEASES, shapes.Lease)
        self.saw_all = all(complete for _, complete in parts)
        self.all = [
            _workload(
                body.metadata.ref(kind),
                body.metadata,
                body.spec.template,
                body.status.ready_replicas or body.status.number_ready,
                body.status.desired_number_scheduled
                if kind == resources.DAEMON_SETS
                else body.spec.replicas,
                body.status.conditions or (),
            )
            for kind, (bodies, _) in zip(WORKLOAD_TYPES, parts, strict=True)
            for body in bodies
        ]
        self._by_name: dict[str, list[Workload]] = defaultdict(list)
        self._by_account: dict[Account, list[Workload]] = defaultdict(list)
        for workload in self.all:
            self._by_name[workload.ref.name].append(workload)
            self._by_account[workload.account].append(workload)
        self.holders = {
            lease: self._holder_of(lease)
            for lease in map(lease_of, leases)
            if lease.ref.namespace != "kube-node-lease"
        }
        self._held: dict[Ref, list[Lease]] = defaultdict(list)
        for lease, holder in self.holders.items():
            if holder is not None:
                self._held[holder.ref].append(lease)

    def running_as(self, account: Account, *, with_pods: bool = True) -> list[Workload]:
        """Return the workloads that run as an account.

        If none is ready, Pods are searched too, as they can be bare or belong to a custom workload.
        """
        if account.name == ANY_ACCOUNT:
            return [
                workload for workload in self.all if workload.account.namespace == account.namespace
            ]
        workloads = self._by_account[account]
        if not with_pods or any(workload.ready for workload in workloads):
            return workloads
        pods = self._pods_in(account.namespace, needed=not workloads)
        own = [pod for pod in pods if pod.account == account]
        return workloads + [pod for pod in own if pod.ready or not workloads]

    def pods_of(self, workload: Workload) -> list[Workload]:
        pods = self._pods_in(workload.account.namespace)
        if workload.ref.kind == "Pod":
            return [workload]
        return [pod for pod in pods if workload.pod_labels.items() <= pod.pod_labels.items()]

    def leases_of(self, workload: Workload) -> list[Lease]:
        if workload.ref.kind == "Pod":
            return [lease for lease in self.holders if lease.holder.startswith(workload.ref.name)]
        return [*self._held.get(workload.ref, ())]

    def unheld_in(self, namespace: str | None) -> list[Lease]:
        """Return the Leases in a namespace whose holder matches no workload's name."""
        unheld = (lease for lease, holder in self.holders.items() if holder is None)
        return [lease for lease in unheld if lease.ref.namespace == namespace]

    def is_only_a_webhook(self, workload: Workload) -> bool:
        if self.leases_of(workload):
            return False
        return "webhook" in workload.ref.name or self.serves_webhook(workload)

    def serves_webhook(self, workload: Workload) -> bool:
        return any(
            namespace == workload.ref.namespace and selector.items() <= workload.pod_labels.items()
            for namespace, selector in self._webhook_selectors
        )

    @functools.cached_property
    def _webhook_selectors(self) -> list[tuple[str | None, dict[str, str]]]:
        view, selectors = self._view.with_own_gaps(), []
        for _, webhook in backends.webhooks(view):
            if wanted := webhook.client_config.service:
                service = view.body(
                    resources.SERVICES, shapes.Service, wanted.namespace, wanted.name
                )
                if isinstance(service, shapes.Service) and service.spec.selector:
                    selectors.append((wanted.namespace, service.spec.selector))
        return selectors

    def _pods_in(self, namespace: str, *, needed: bool = True) -> list[Workload]:
        view = self._view if needed else self._view.with_own_gaps()
        pods = view.bodies(resources.PODS, _Pod, namespace)
        if isinstance(pods, Gap):
            self.saw_all = self.saw_all and not needed
            return []
        return [
            _workload(pod.metadata.ref(resources.PODS), pod.metadata, pod, _is_ready(pod), wanted=1)
            for pod in pods
            if pod.status.phase not in ("Succeeded", "Failed")
        ]

    def _holder_of(self, lease: Lease) -> Workload | None:
        """Return the workload whose name is the longest prefix of the Lease's holder.

        It goes by name because the Pod of an expired Lease may be long gone.
        """
        for end in reversed(range(1, len(lease.holder) + 1)):
            named = self._by_name.get(lease.holder[:end], ())
            if named and _POD_SUFFIX.match(lease.holder, end):
                # Most controllers keep their Lease in their own namespace, and some in kube-system.
                beside = [
                    workload for workload in named if workload.ref.namespace == lease.ref.namespace
                ]
                if beside or (len(named) == 1 and lease.ref.namespace == "kube-system"):
                    return (beside or named)[0]
        return None


def _workload(
    ref: Ref,
    metadata: DocumentMetadata,
    pod: _Pod,
    ready: int,
    wanted: int,
    transitions: tuple[Transition, ...] = (),
) -> Workload:
    return Workload(
        ref=ref,
        account=Account(ref.namespace or "", pod.spec.service_account_name or "default"),
        ready=ready,
        wanted=wanted,
        metadata=metadata,
        pod_labels=pod.metadata.labels or {},
        images={
            container.name: re.split("[:@]", container.image.rpartition("/")[2])[0]
            for container in pod.spec.containers
        },
        has_host_network=pod.spec.host_network,
        transitions=transitions,
    )


def _is_ready(pod: _Pod) -> int:
    condition = pod.status.condition("Ready")
    return int(condition is not None and condition.status == "True")


def lease_of(body: shapes.Lease) -> Lease:
    holder, renewed = body.spec.holder_identity or "", parse_time(body.spec.renew_time) or 0
    duration = (body.spec.lease_duration_seconds or 0) + CLOCK_SKEW if holder else 0
    created = parse_time(body.metadata.creation_timestamp) or 0
    acquired = parse_time(body.spec.acquire_time) or 0
    return Lease(
        body.metadata.ref(resources.LEASES), holder, created, renewed, renewed + duration, acquired
    )
