"""The rule for a Service."""

import pytest

from tests.unit.diagnose.why.asking import READY, condition, event, why
from tests.unit.in_memory import ago, body, node

CRASHING = {"name": "app", "restartCount": 9, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}


def service(name="web", app="web", age=3600, port=80, status=None, **spec):
    spec = {"selector": {"app": app}, "ports": [{"port": 80, "targetPort": port}]} | spec
    meta = {"creationTimestamp": ago(age)}
    return body("Service", name, meta=meta, spec=spec, status=status or {})


def pod(name="web-0", app="web", is_ready=True, port_name="http"):
    spec = {"nodeName": "worker", "containers": [{"name": "app", "ports": [{"name": port_name}]}]}
    status = {"phase": "Running", "conditions": [READY]}
    if not is_ready:
        status |= {"conditions": [condition("Ready", "False")], "containerStatuses": [CRASHING]}
    return body("Pod", name, meta={"labels": {"app": app}}, spec=spec, status=status)


def endpoints(name="web", is_ready=True):
    labels = {
        "kubernetes.io/service-name": name,
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    }
    listed = {"conditions": {"ready": is_ready}, "targetRef": {"kind": "Pod", "name": "web-0"}}
    return body("EndpointSlice", f"{name}-a", meta={"labels": labels}, endpoints=[listed])


def balancer(age, *addresses):
    status = {"loadBalancer": {"ingress": list(addresses)}}
    return service(type="LoadBalancer", age=age, status=status)


IDLE = body(
    "Deployment",
    "idle",
    spec={"replicas": 0, "template": {"metadata": {"labels": {"app": "web"}}}},
)
SERVING = [pod(), endpoints()]
FAILING = event(service(), "SyncLoadBalancerFailed", "no subnet", count=4)


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([service(), *SERVING], ("settled",)),
        ([service(), pod(is_ready=False)], ("blocked", "Crashing")),
        ([service(), pod(), endpoints(is_ready=False)], ("ignored", "ControllerUnknown")),
        ([service(app="wbe"), pod()], ("blocked", "NoMatchingPods")),
        ([service(), IDLE], ("settled",)),
        ([service(clusterIP="None")], ("unknown", "StatusUnclear")),
        ([service(selector=None)], ("unknown", "NoStatus")),
        ([service(type="ExternalName")], ("unknown", "NoStatus")),
        ([service(port="http"), *SERVING], ("settled",)),
        ([service(port="https"), *SERVING], ("blocked", "PortMissing")),
        ([balancer(3600, {"ip": "192.0.2.1"}), *SERVING], ("settled",)),
        ([balancer(60), *SERVING], ("progressing", "InProgress")),
        ([balancer(3600), *SERVING], ("blocked", "NoAddress")),
        ([balancer(60), FAILING, *SERVING], ("blocked", "NoAddress")),
        ([balancer(3600, {"hostname": "a"}), FAILING, *SERVING], ("blocked", "ControllerFailing")),
    ],
)
def test_a_service_is_judged_by_its_pods_and_its_load_balancer(bodies, expected):
    assert why(*bodies, node()) == expected


def test_a_ready_pod_on_a_dead_node_does_not_serve():
    assert why(service(), *SERVING, node(ready="Unknown")) == ("blocked", "NodeNotReady")
