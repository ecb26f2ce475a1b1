"""`why` from an Ingress or a route down to the Pods, and on several objects at once."""

import pytest
import yaml

from tests.cluster.reports import PATIENT, chains, risks, roots, verdict, why
from tests.sandbox.faults import ADMISSION, await_refusal, webhook_for
from tests.sandbox.processes import eventually
from tests.sandbox.staging import allow, name_of, unique
from tests.sandbox.workloads import (
    has_status,
    ingress,
    later,
    make_crash,
    pods_of,
    running,
    service,
    workload,
)

SOON = "--threshold=200ms"
GATEWAY_API = "gateway.networking.k8s.io"


def test_a_class_is_a_cause_a_link_and_a_warning(plane, kstale, api, stage, worker):
    running(stage, "web", worker)
    service(stage, "web")
    name = unique("nginx")
    ingress(stage, "site", "web", ingressClassName=name, tls=[{"secretName": "cert"}])
    causes = roots(why(kstale, "ing/site", SOON).items[0])
    assert {each["object"]["kind"] for each in causes} == {"IngressClass", "Secret"}
    drawn = kstale.json("owners", "tree", "ing/site", "--links").items[0]["children"]
    missing = {each["object"]["name"] for each in drawn if each["status"] == "Missing"}
    assert missing == {name, "cert"}
    graph = kstale("owners", "tree", "ing/site", "--links", "-o", "dot").out
    assert graph.count("Missing") == 2

    spec = {"controller": "example.com/nginx"}
    stage.cluster_object("networking.k8s.io/v1", "IngressClass", name, spec=spec)
    preview = kstale.json("delete", f"ingressclass/{name}", "--dry-run")
    assert risks(preview) == {("InUse", "Ingress", "site")}
    # Whoever may not read Secrets or classes is told so, and gets no alarm.
    user = stage.user([allow("get list", "ingresses services pods", ",networking.k8s.io")])
    with later(plane, 600) as flags:
        limited = kstale.json("why", "ing/site", "--as", user, *flags)
    assert verdict(limited) == (3, "unknown", "StatusUnclear") and not limited.report["gaps"]
    assert any("secret/cert" in note for note in limited.report["notes"])


@pytest.fixture
def gateway_api(stage):
    approved = {"annotations": {"api-approved.kubernetes.io": "unapproved, a test"}}
    scopes = {"Gateway": "Namespaced", "HTTPRoute": "Namespaced", "GatewayClass": "Cluster"}
    return {
        kind: stage.definition(kind, GATEWAY_API, scope, status=True, meta=approved)
        for kind, scope in scopes.items()
    }


def test_a_route_is_followed_to_its_backend_and_its_gateway(
    kstale, api, stage, worker, gateway_api
):
    def route(name, *backends):
        rules = [{"backendRefs": list(backends)}]
        spec = {"parentRefs": [{"name": "edge"}], "rules": rules}
        made = stage.custom(gateway_api["HTTPRoute"], name, spec=spec)
        api.set_status(made, parents=[{"conditions": [met("Accepted"), met("ResolvedRefs")]}])

    def met(kind):
        return {"type": kind, "status": "True", "observedGeneration": 1}

    def blamed(name):
        return [each["message"] for each in roots(why(kstale, name, SOON).items[0])]

    running(stage, "web", worker)
    service(stage, "web")
    route("good", {"name": "web", "port": 80}, {"name": "retired", "port": 80, "weight": 0})
    route("bad", {"name": "gone", "port": 80}, {"name": "web", "port": 81})
    assert blamed("httproute/good") == ["gateway/edge does not exist"]
    edge = stage.custom(gateway_api["Gateway"], "edge", spec={"gatewayClassName": "envoy"})
    assert blamed("httproute/good") == blamed("gateway/edge")
    assert blamed("gateway/edge") == ["gatewayclass/envoy does not exist"]
    stage.cluster_object(f"{GATEWAY_API}/v1", "GatewayClass", "envoy")
    api.set_status(edge, conditions=[met("Accepted"), met("Programmed")])
    assert kstale("why", "httproute/good", "gateway/edge").code == 0
    # The wrong port is a fault at once, but a Service that a new route names may yet be made.
    eventually(lambda: len(blamed("httproute/bad")) > 1, "the route to outlast the threshold")
    assert blamed("httproute/bad") == [
        "service/gone does not exist",
        "service/web has no port 81, only 80 (web)",
    ]
    preview = kstale.json("delete", "gatewayclass/envoy", "--dry-run")
    assert risks(preview) == {("InUse", "Gateway", "edge")}


def test_a_refusing_webhook_and_crashing_old_pods_are_both_shown(kstale, api, stage, worker):
    web, hook = running(stage, "web", worker), running(stage, "hook", worker)
    service(stage, "hook")
    for name, made in {"web": web, "hook": hook}.items():
        make_crash(api, pods_of(stage, name)[0])
        has_status(api, made, lambda status: not status.get("readyReplicas"))
    client = {"service": {"namespace": stage.name, "name": "hook", "port": 80}}
    webhook = webhook_for(stage, "CREATE", client, "pods") | {"timeoutSeconds": 1}
    guard = stage.cluster_object(
        ADMISSION, "ValidatingWebhookConfiguration", unique("guard"), webhooks=[webhook]
    )
    await_refusal(lambda: stage.pod(unique("canary")))
    api.patch(web, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    has_status(api, web, lambda status: "FailedCreate" in str(status))
    result = kstale.json("why", "deploy/web")
    assert chains(result.items[0]) == [
        ("Waiting", "CreateRefused", "WebhookUnavailable", "ServiceUnready", "Crashing"),
        ("Waiting", "Waiting", "Crashing"),
    ]
    names = [each["object"]["name"].partition("-")[0] for each in roots(result.items[0])]
    assert names == ["hook", "web"]
    own = kstale.json("why", f"validatingwebhookconfiguration/{name_of(guard)}")
    assert verdict(own) == (1, "blocked", "Crashing")
    api.delete(guard)


def test_several_objects_share_one_telling_of_their_cause(kstale, stage, worker, tmp_path):
    needs = {"envFrom": [{"secretRef": {"name": "login"}}]}
    team = {"meta": {"labels": {"team": "a"}}}
    bodies = [running(stage, "fine", worker)]
    for name in ("cart", "orders"):
        bodies.append(workload(stage, name, container=needs, fields=team, nodeName=name_of(worker)))
        has_status(stage.api, bodies[-1], lambda status: status.get("replicas"))
    table = kstale("why", "deploy")
    assert table.code == 1 and "2 blocked, 1 settled" in table.out and "fine" not in table.out
    assert table.out.count("secret/login does not exist") == table.out.count("get secrets") == 1
    assert "For the same reason: deployment/orders" in table.out

    def names(*words):
        return [each["object"]["name"] for each in kstale.json("why", *words).items]

    manifest = tmp_path / "app.yaml"
    listed = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}}
        for name in ("fine", "ordres")
    ]
    manifest.write_text(yaml.safe_dump_all(listed))
    assert (
        names("deploy", "-l", "team=a") == names("deploy", "cart", "orders") == ["cart", "orders"]
    )
    assert {"cart", "fine"} <= set(names("deploy", "-A", PATIENT))
    assert kstale("why", "deploy", "-o", "name").out.split() == [
        "deployment.apps/cart",
        "deployment.apps/orders",
    ]
    applied = kstale.json("why", "-f", manifest)
    assert applied.code == 3 and applied.items[0]["state"] == "settled"
    assert applied.report["gaps"][0]["message"].endswith("did you mean orders?")
    assert "did you mean cart?" in kstale("why", "deploy/crat").err
    assert f"did you mean -n {stage.name}?" in kstale("why", "deploy/cart", "-n", "default").err
    assert [kstale("why", *w).code for w in (["deploy", "-l", "team=b"], ["sts"])] == [3, 0]


def test_doctor_names_what_is_no_problem_and_yet_not_well(plane, kstale, api, stage, worker):
    web = running(stage, "web", worker)
    service(stage, "web")
    site = ingress(stage, "site", "web")
    api.set_status(site, loadBalancer={"ingress": [{"ip": "192.0.2.1"}]})
    health = {"ingress.kubernetes.io/backends": '{"k8s-web-80": "UNHEALTHY"}'}
    api.patch(site, {"metadata": {"annotations": health}})
    api.patch(web, {"spec": {"paused": True, "template": {"metadata": {"labels": {"v": "2"}}}}})
    has_status(api, web, lambda status: not status.get("updatedReplicas"))
    with later(plane, 1800) as flags:
        explained = kstale.json("why", "ing/site", *flags)
        doctor = kstale.json("doctor", "--skip=lag,controllers,nodes,webhooks", *flags)
    assert verdict(explained) == (3, "unknown", "StatusUnclear")
    named = {key: [ref["name"] for ref in doctor.report[key]] for key in ("paused", "inDoubt")}
    assert (doctor.code, named) == (0, {"paused": ["web"], "inDoubt": ["site"]})


def test_a_live_namespace_points_to_doctor(kstale, stage):
    result = kstale.json("why", f"ns/{stage.name}")
    (command,) = result.report["next"]
    assert command.startswith("kstale doctor ") and command.endswith(f"-n {stage.name}")
    assert command in kstale("why", "ns", stage.name).out
