"""The rules for EndpointSlices and the older Endpoints. See upstream's podToEndpoint.

A listed endpoint must say the truth about its Pod, and a ready Pod must be listed. A Pod is left
out for good reason if it has no address of the Service's family, or if its Node is gone.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kstale.cluster.view import View
from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty, Lookup
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.rules import counting
from kstale.model import shapes
from kstale.model.decoding import Shape
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Identity, Object
from kstale.model.placement import Node
from kstale.model.pod_shapes import Metadata, Pod, Publisher
from kstale.model.resources import ENDPOINT_SLICES, ENDPOINTS, NODES, PODS, SERVICES
from kstale.model.selectors import Selector

READY_ENDPOINTS = Duty("endpointslice", ENDPOINT_SLICES, PODS)
READY_ADDRESSES = Duty("endpoint", ENDPOINTS, PODS)
_SERVICE_NAME = "kubernetes.io/service-name"
_MANAGED_BY = ("endpointslice.kubernetes.io/managed-by", "endpointslice-controller.k8s.io")


class _Conditions(Shape, frozen=True):
    ready: bool | None = None


class _Endpoint(Shape, frozen=True):
    conditions: _Conditions = _Conditions()
    target_ref: Identity | None = None


class _Slice(Publisher, frozen=True):
    endpoints: tuple[_Endpoint, ...] | None = None
    address_type: str | None = None


class _Address(Shape, frozen=True):
    target_ref: Identity | None = None


class _Subset(Shape, frozen=True):
    addresses: tuple[_Address, ...] | None = None
    not_ready_addresses: tuple[_Address, ...] | None = None


class _Endpoints(Publisher, frozen=True):
    subsets: tuple[_Subset, ...] | None = None


def ready_endpoints(inventory: Inventory) -> Iterator[Comparison]:
    slices = [
        (endpoint_slice, _listed(endpoint_slice))
        for endpoint_slice in inventory.all(ENDPOINT_SLICES, _Slice)
        if _MANAGED_BY in (endpoint_slice.metadata.labels or {}).items()
        and not endpoint_slice.metadata.deletion_timestamp
    ]
    if not slices:
        return
    services = _services_with_a_selector(inventory)
    in_some_slice = defaultdict[object, set[str]](set)
    for endpoint_slice, listed in slices:
        in_some_slice[_service_of(endpoint_slice), endpoint_slice.address_type].update(listed)
    for endpoint_slice, listed in slices:
        if (service := services.get(_service_of(endpoint_slice))) is None:
            continue
        # Only the first slice of a family answers for the Pods that none of them lists.
        known = in_some_slice.pop((_service_of(endpoint_slice), endpoint_slice.address_type), None)
        absent = [] if known is None else _left_out(inventory, endpoint_slice, service, known)
        if listed or absent:
            owner = endpoint_slice.metadata
            yield _compare(inventory, READY_ENDPOINTS, owner, service, listed, absent)


def ready_addresses(inventory: Inventory) -> Iterator[Comparison]:
    """Compare the Pods that each Endpoints object lists. It may leave some out, past 1,000."""
    every = [(found, _addresses_in(found)) for found in inventory.all(ENDPOINTS, _Endpoints)]
    if not any(listed for _, listed in every):
        return
    services = _services_with_a_selector(inventory)
    for endpoints, listed in every:
        owner = endpoints.metadata
        if listed and (service := services.get((owner.namespace, owner.name))):
            yield _compare(inventory, READY_ADDRESSES, owner, service, listed)


def _services_with_a_selector(
    inventory: Inventory,
) -> dict[tuple[str | None, str], shapes.ServiceSpec]:
    """Return the Services whose endpoints are kept up to date. The others' stay as they are."""
    return {
        (service.metadata.namespace, service.metadata.name): service.spec
        for service in inventory.all(SERVICES, shapes.Service)
        if service.spec.selector and service.spec.type != "ExternalName"
    }


def _compare(
    inventory: Inventory,
    duty: Duty,
    owner: Metadata,
    service: shapes.ServiceSpec,
    listed: dict[str, bool],
    absent: Sequence[Pod] = (),
) -> Comparison:
    """Compare a published list with the Pods. `absent` are the ready ones that it leaves out."""
    found = {name: inventory.pod_named(owner.namespace, name) for name in listed}
    wrong = [_misstated(name, listed[name], pod, service) for name, pod in found.items()]
    for pod in absent:
        name = pod.metadata.name
        wrong.append((name, f"leaves out pod/{name}, which is ready", pod.changed))
    disagreement = None
    if first := min(
        filter(None, wrong), key=lambda mismatch: mismatch[2] or math.inf, default=None
    ):
        pod_name, text, since = first
        disagreement = Disagreement(
            text,
            since,
            Lookup(("describe", owner.ref(duty.subject).label), owner.namespace),
            Lookup(("get", f"pod/{pod_name}"), owner.namespace),
            inputs=counting.versions(pod.metadata for pod in found.values() if pod),
        )
    published = hash(frozenset(listed.items()))
    return Comparison(duty, owner, published, disagreement, owner.last_edited)


def _addresses_in(endpoints: _Endpoints) -> dict[str, bool]:
    """Return the name of each Pod in an Endpoints object, with whether it is listed as ready."""
    return {
        address.target_ref.name: is_ready
        for subset in endpoints.subsets or ()
        for is_ready, addresses in ((False, subset.not_ready_addresses), (True, subset.addresses))
        for address in addresses or ()
        if address.target_ref is not None
    }


def _service_of(endpoint_slice: _Slice) -> tuple[str | None, str]:
    metadata = endpoint_slice.metadata
    return metadata.namespace, (metadata.labels or {}).get(_SERVICE_NAME, "")


def _left_out(
    inventory: Inventory, endpoint_slice: _Slice, service: shapes.ServiceSpec, listed: set[str]
) -> list[Pod]:
    """Return the ready Pods that a Service selects, and that none of its slices lists."""
    namespace = endpoint_slice.metadata.namespace
    if inventory.view.is_partial(ENDPOINT_SLICES, namespace):
        return []
    absent = [
        pod
        for pod in inventory.pods_matching(namespace, Selector(service.selector))
        if pod.is_ready
        and pod.is_active
        and pod.metadata.name not in listed
        and pod.status.address_type == endpoint_slice.address_type
    ]
    nodes = ((pod, inventory.view.body(NODES, Node, None, pod.spec.node_name)) for pod in absent)
    return [pod for pod, node in nodes if not isinstance(node, Missing)]


def slices_of(inventory: Inventory, service: Object) -> list[_Slice] | None:
    """Return a Service's slices, whoever manages them, or None if that cannot be known."""
    by_service = inventory.view.shared(_by_service, service.namespace)
    return None if by_service is None else by_service.get(service.name, [])


def _by_service(view: View, namespace: str | None) -> dict[str, list[_Slice]] | None:
    listed = view.with_own_gaps().bodies(ENDPOINT_SLICES, _Slice, namespace)
    if isinstance(listed, Gap) or view.is_partial(ENDPOINT_SLICES, namespace):
        return None
    by_service = defaultdict(list)
    for endpoint_slice in listed:
        by_service[_service_of(endpoint_slice)[1]].append(endpoint_slice)
    return by_service


def count_ready(inventory: Inventory, service: Object) -> int:
    """Count the endpoints that a Service's slices call ready."""
    return sum(
        endpoint.conditions.ready is not False
        for endpoint_slice in slices_of(inventory, service) or ()
        for endpoint in endpoint_slice.endpoints or ()
    )


def wrong_slices(inventory: Inventory, service: Object) -> list[Comparison]:
    return [
        comparison
        for comparison in inventory.disagreements_of(ready_endpoints)
        if comparison.metadata.namespace == service.namespace
        and (comparison.metadata.labels or {}).get(_SERVICE_NAME) == service.name
    ]


def _listed(endpoint_slice: _Slice) -> dict[str, bool]:
    """Return the name of each Pod in a slice, with whether the slice marks it ready."""
    return {
        endpoint.target_ref.name: endpoint.conditions.ready is not False
        for endpoint in endpoint_slice.endpoints or ()
        if endpoint.target_ref is not None
    }


def _misstated(
    name: str, called_ready: bool, pod: Pod | None, service: shapes.ServiceSpec
) -> tuple[str, str, float | None] | None:
    """If an endpoint is wrong, return the Pod's name, what is wrong and since when."""
    if pod is None:
        return name, f"lists pod/{name}, which is gone", None
    # A Pod that has ended is dropped, even where those that are not ready are published.
    if pod.is_finished and called_ready:
        return name, f"lists pod/{name} as ready, but it has ended", pod.changed
    is_ready = service.publish_not_ready_addresses or (pod.is_ready and not pod.is_deleting)
    if called_ready == is_ready or pod.is_finished:
        return None
    said, truth = ("ready", "it is not") if called_ready else ("not ready", "it is ready")
    # A Pod that has never reported its readiness has no timestamp for it.
    since = pod.changed if pod.readiness_changed or pod.is_deleting else None
    return name, f"lists pod/{name} as {said}, but {truth}", since
