"""Finding an operator's metrics from its Pods."""

import pytest

from kstale.cluster.metrics.pods import PodChoice, leader_among, metrics_port
from kstale.model.documents import Document
from kstale.model.failures import RequestError
from kstale.model.resources import PODS
from kstale.model.support.errors import UsageError
from tests.unit.in_memory import ago, body, view_of


def lease(name, holder, age, namespace="shop"):
    spec = {"holderIdentity": holder, "renewTime": ago(age), "leaseDurationSeconds": 15}
    return body("Lease", name, namespace=namespace, spec=spec)


def pod_document(*others, meta=None, **container):
    view = view_of(body("Pod", "p", meta=meta, spec={"containers": [container]}), *others)
    return view, view.body(PODS, Document, "shop", "p")


def test_the_metrics_port_is_found_in_arguments_ports_annotations_and_services():
    spec = {"selector": {"a": "b"}, "ports": [{"name": "https", "targetPort": 8443}]}
    service = body("Service", "x-controller-manager-metrics-service", spec=spec)
    health = [{"name": "health", "containerPort": 8081}]
    found = [
        pod_document(args=["--metrics-bind-address=:8443"], ports=health),
        pod_document(command=["/manager", "--metrics-addr", "127.0.0.1:9090"]),
        pod_document(ports=[*health, {"name": "http-prom", "containerPort": 9402}]),
        pod_document(meta={"annotations": {"prometheus.io/port": "9000"}}),
        pod_document(service, meta={"labels": {"a": "b"}}, ports=health),
        pod_document(service, ports=health),
    ]
    assert [metrics_port(*each) for each in found] == [8443, 9090, 9402, 9000, 8443, 8080]
    with pytest.raises(RequestError, match="turn its metrics off"):
        metrics_port(*pod_document(args=["--metrics-bind-address=0"]))


def test_the_leader_is_the_pod_with_the_freshest_lease():
    pods = [body("Pod", name) for name in ("op-1", "op-10", "op-2")]
    view = view_of(*pods, lease("old", "op-2_a", 900), lease("new", "op-10_b", 1))
    assert leader_among(view, view.bodies(PODS, Document)).metadata.name == "op-10"


@pytest.mark.parametrize("text", ["pod", "ns/svc/name", "ns/name:0", "ns/name:99999", "ns/a/b/c"])
def test_a_pod_source_that_names_nothing_is_a_usage_error(text):
    with pytest.raises(UsageError, match="NAMESPACE/deploy/NAME"):
        PodChoice.parse(text)
