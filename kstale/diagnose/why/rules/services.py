"""The rule for a Service. The part about its Pods is in `faults/serving.py`."""

from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case, worst_of
from kstale.diagnose.why.faults import backends
from kstale.diagnose.why.faults.serving import serving
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import dig, mappings_in
from kstale.model.objects import Labelled, Object
from kstale.model.reasons import Reason
from kstale.model.support.clock import format_duration

# A cloud's load balancer takes a few minutes.
_TIME_TO_GET_AN_ADDRESS = 600


@registry.rule(
    resources.SERVICES,
    reads={
        resources.SERVICES: """
            spec.type spec.clusterIP spec.selector.*
            spec.ports[].name spec.ports[].port spec.ports[].targetPort
            status.loadBalancer.ingress[].ip status.loadBalancer.ingress[].hostname
        """,
        resources.ENDPOINT_SLICES: """
            addressType endpoints[].conditions.ready endpoints[].targetRef.name
        """,
        resources.PODS: """
            spec.containers[].ports[].name spec.initContainers[].ports[].name status.podIP?
        """,
    },
)
def service(case: Case) -> Assessment:
    """Judge a Service by the Pods that it selects, and by its load balancer if it has one."""
    own, address = (
        serving(case, mappings_in(dig(case.spec, "ports"))),
        _by_its_address(case),
    )
    return worst_of([own, address]) if address else own


def _by_its_address(case: Case) -> Assessment | None:
    balancer = dig(case.status, "loadBalancer")
    if dig(case.spec, "type") != "LoadBalancer" or balancer is None:
        return None
    if dig(balancer, "ingress"):
        return backends.refused_change(case)
    warnings, age = backends.standing_warning(case), case.age
    if (balancer := _balancer_in_the_cluster(case)).is_trouble:
        return case.waits_for(balancer, "has no load balancer")
    if not warnings and age < _TIME_TO_GET_AN_ADDRESS:
        return case.too_early("waits for its load balancer")
    advice = "See its events:"
    if not warnings:
        advice = "Nothing reports on it. See whether the cluster has anything that makes them:"
    return case.assessed(
        State.BLOCKED,
        Reason.NO_ADDRESS,
        f"has no load balancer, {format_duration(age)} after it was made",
        case.describe(advice),
        quotes=warnings,
        since=case.last_written,
    )


def _balancer_in_the_cluster(service: Case) -> Assessment:
    """Assess the DaemonSet that stands in for a cloud's load balancer, if there is one.

    It is named after the Service. It is owned by it, or has its name and namespace in labels.
    """
    view, target, found = service.optional, service.object, []
    for listed in view.maybe(resources.DAEMON_SETS, Labelled):
        metadata = listed.metadata
        if f"-{target.name}-" not in f"{metadata.name}-":
            continue
        balancer = view.object(resources.DAEMON_SETS, metadata.namespace, metadata.name)
        if isinstance(balancer, Object):
            is_owned = any(owner.uid == target.uid for owner in balancer.owners)
            if is_owned or {target.name, target.namespace} <= {*(metadata.labels or {}).values()}:
                found.append(service.tracer.in_passing(balancer))
    return worst_of(found)
