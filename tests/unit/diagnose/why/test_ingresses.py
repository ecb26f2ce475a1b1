"""The rule for an Ingress."""

import json

import pytest

from tests.unit.diagnose.doctor.asking import report_on
from tests.unit.diagnose.why.asking import root_of, why
from tests.unit.diagnose.why.test_services import SERVING, pod, service
from tests.unit.in_memory import ago, body, node

BACKEND = [service(), *SERVING]


def ingress(backend="web", port=80, address="site.example.com", age=3600):
    target = {"service": {"name": backend, "port": {"number": port}}}
    spec = {"rules": [{"http": {"paths": [{"path": "/", "backend": target}]}}]}
    status = {"loadBalancer": {"ingress": [{"hostname": address}] if address else []}}
    return body("Ingress", "site", meta={"creationTimestamp": ago(age)}, spec=spec, status=status)


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([ingress(), *BACKEND], ("settled",)),
        ([ingress(address=None, age=10), *BACKEND], ("progressing", "InProgress")),
        ([ingress("wbe"), *BACKEND], ("blocked", "ReferenceMissing")),
        ([ingress(port=81), *BACKEND], ("blocked", "PortMissing")),
        ([ingress(), service(), pod(is_ready=False)], ("blocked", "Crashing")),
    ],
)
def test_an_ingress_is_followed_to_its_service_its_port_and_its_pods(bodies, expected):
    assert why(*bodies, node()) == expected


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (ingress("wbe"), "service/wbe does not exist (the nearest name is web)"),
        (ingress(port=81), "service/web has no port 81, only 80"),
    ],
)
def test_a_wrong_backend_is_shown_beside_what_there_is(wrong, words):
    assert root_of(wrong, *BACKEND, node()).message == words


@pytest.mark.parametrize(
    ("health", "age", "state"),
    [
        ("HEALTHY", 3600, "settled"),
        ("Unknown", 3600, "settled"),
        ("UNHEALTHY", 60, "progressing"),
        ("UNHEALTHY", 3600, "unknown"),
    ],
)
def test_what_its_load_balancer_says_of_its_backends_counts(health, age, state):
    site = ingress(age=age)
    report = json.dumps({"k8s-error-pages-80": "HEALTHY", "k8s-web-80": health})
    site["metadata"]["annotations"] = {"ingress.kubernetes.io/backends": report}
    assert why(site, *BACKEND, node())[0] == state
    report = report_on(site, *BACKEND, node())
    assert [ref.name for ref in report.in_doubt] == (["site"] if state == "unknown" else [])
    assert not any("could not judge" in check.summary for check in report.items)
