"""The rule for a Service."""

import pytest

from tests.sandbox.staging import owned_by
from tests.unit.diagnose.why.asking import (
    READY,
    answer_about,
    condition,
    event,
    report_about,
    root_of,
    why,
)
from tests.unit.in_memory import NOW, ago, body, node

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
        ([service(type="ExternalName")], ("settled",)),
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


def test_a_selector_with_a_typo_gets_the_nearest_labels():
    pods = [pod(f"web-{number}") for number in range(3)]
    root = root_of(service(app="wbe"), *pods, node())
    assert "app=wbe, which no Pod has (nearest: app=web, on 3 Pods)" in root.message


def test_a_target_port_that_no_container_declares_names_the_pod_and_its_ports():
    root = root_of(service(port="htp"), *SERVING, node())
    assert "pod/web-0 declares only http" in root.message and not root.may_pass


def test_a_settled_service_says_what_settles_it():
    assert answer_about(service(), *SERVING, node()).decided_by.text == "1 of 1 ready"
    assert "deployment/idle wants none now" in report_about(service(), IDLE).notes[0]


def running(name, image, port=None):
    made = pod(name)
    ports = [{"containerPort": port}] if port else []
    made["spec"]["containers"] = [{"name": "app", "image": image, "ports": ports}]
    return made


@pytest.mark.parametrize(
    ("other", "spec", "expected"),
    [
        (running("other", "acme/worker:1"), {}, ("blocked", "PortMissing")),
        (running("other", "acme/worker:1", 9090), {}, ("blocked", "PortMissing")),
        (running("other", "acme/worker:1", 80), {}, ("settled",)),
        (running("other", "mirror.test:5000/web:2"), {}, ("settled",)),
        (running("other", "acme/worker:1"), {"clusterIP": "None"}, ("settled",)),
        (running("other", "acme/worker:1"), {"port": 81}, ("settled",)),
    ],
)
def test_a_selector_that_also_takes_another_programs_pods_is_a_fault(other, spec, expected):
    assert why(service(**spec), running("web-0", "acme/web:1", 80), other, node()) == expected


def test_the_old_pods_of_a_rollout_that_adds_a_port_are_no_strangers():
    pods = [running("web-0", "acme/distroless:1", 80), running("web-1", "acme/web:1")]
    for revision, one in zip("ab", pods, strict=True):
        owner = owned_by(body("ReplicaSet", f"web-{revision}"), controller=True)
        one["metadata"]["ownerReferences"] = [owner]
        one["metadata"]["labels"]["pod-template-hash"] = revision
    assert why(service(), *pods, node()) == ("settled",)


def test_a_stranger_dates_from_when_it_came():
    other = running("other", "acme/worker:1")
    other["metadata"]["creationTimestamp"] = ago(60)
    assert root_of(service(), running("web-0", "acme/web:1", 80), other, node()).since == NOW - 60
