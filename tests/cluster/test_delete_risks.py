"""What a delete breaks, what it takes along without an owner reference, and how it is aimed."""

import json

import pytest
import yaml

from tests.cluster.reports import risks, waves
from tests.sandbox.faults import ADMISSION, webhook_for
from tests.sandbox.processes import eventually
from tests.sandbox.running import BIN
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import CONTAINERS, HOLD, name_of, template, unique
from tests.sandbox.terminal import PseudoTerminal


def preview(kstale, *words):
    result = kstale.json("delete", *words, "--dry-run")
    assert result.code == 0, result.text
    return result


def links_in(node):
    return {(c["link"], c["object"]["kind"], c["refersToParent"]) for c in node["children"]}


@pytest.fixture
def web(stage):
    """A Deployment behind a Service and an Ingress, which uses one of everything."""
    stage.make("v1", "Secret", "login", stringData={"password": "hunter2"})
    stage.make("v1", "ServiceAccount", "web")
    for name in ("settings", "extras"):
        stage.config_map(name)
    sources = [
        {"configMap": {"name": "settings"}},
        {"configMap": {"name": "extras", "optional": True}},
    ]
    pod = template(
        "web",
        serviceAccountName="web",
        containers=[CONTAINERS[0] | {"envFrom": [{"secretRef": {"name": "login"}}]}],
        volumes=[{"name": "all", "projected": {"sources": sources}}],
    )
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": pod}
    deployment = stage.make("apps/v1", "Deployment", "web", spec=spec)
    stage.make("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 443}]})
    backend = {"service": {"name": "web", "port": {"number": 443}}}
    stage.make("networking.k8s.io/v1", "Ingress", "web", spec={"defaultBackend": backend})
    stage.pods(3)
    return deployment


def test_a_risk_names_the_workload_and_no_secret_data_is_fetched(plane, kstale, stage, web):
    with ApiProxy(plane) as proxy:
        for target in ("secret/login", "cm/settings", "sa/web"):
            assert risks(preview(kstale, target, "-s", proxy.url)) == {
                ("InUse", "Deployment", "web")
            }
        kstale("owners", "tree", "secret/login", "--links", "-s", proxy.url)
    asked = [request for request in proxy.requests if "/secrets" in request.route]
    assert asked and all("PartialObject" in request.headers["Accept"] for request in asked)
    assert risks(preview(kstale, "cm/extras", "--strict")) == set()
    assert risks(preview(kstale, "svc/web")) == {("InUse", "Ingress", "web")}
    assert risks(preview(kstale, "deploy/web")) == {("InUse", "Service", "web")}
    assert risks(preview(kstale, "deploy/web", "--cascade=orphan")) == set()
    assert risks(preview(kstale, "deploy,svc,ing,sa", "web")) == set()
    table = kstale("delete", "secret/login", "--dry-run").out
    assert table.index("deployment/web needs secret/login") < table.index("Will be deleted")


def test_links_are_drawn_both_ways_and_only_on_request(kstale, web):
    plain = kstale("owners", "tree", "secret/login").out
    assert "ownership only" in plain and "--links" in plain and "deployment" not in plain
    (secret,) = kstale.json("owners", "tree", "secret/login", "--links").items
    assert links_in(secret) == {("uses", "Deployment", True)}
    (deployment,) = kstale.json("owners", "tree", "deploy/web", "--links").items
    assert links_in(deployment) == {
        ("owns", "ReplicaSet", False),
        ("uses", "Secret", False),
        ("mounts", "ConfigMap", False),
        ("runs-as", "ServiceAccount", False),
    }
    pod = deployment["children"][0]["children"][0]
    assert links_in(pod) == {("selects", "Service", True)}
    assert links_in(pod["children"][0]) == {("routes-to", "Ingress", True)}
    dot = kstale("owners", "tree", "secret/login", "--links", "-o", "dot").out
    assert 'n1 -> n0 [label="uses"]' in dot
    assert '-->|"routes-to"|' in kstale("owners", "tree", "--links", "-o", "mermaid").out


def test_a_webhooks_backend_is_a_risk_unless_its_configuration_goes_first(kstale, api, stage, web):
    backend = {"service": {"namespace": stage.name, "name": "web"}}
    hooks = [webhook_for(stage, "CONNECT", backend, "pods/exec")]
    kind = "ValidatingWebhookConfiguration"
    guard = stage.cluster_object(ADMISSION, kind, unique("guard"), webhooks=hooks)
    lost = ("BackendLost", kind, name_of(guard))
    for target in ("svc/web", "deploy/web", f"ns/{stage.name}"):
        assert lost in risks(preview(kstale, target)), target
    api.patch(guard, {"webhooks": [hooks[0] | {"failurePolicy": "Ignore"}]})
    assert lost not in risks(preview(kstale, "svc/web"))
    result = kstale.json("delete", "svc/web", f"{kind}/{name_of(guard)}", "--yes")
    assert (result.code, waves(result)) == (0, [[kind], ["Service"]])


def test_the_default_class_is_a_risk_with_or_without_claims(kstale, api, stage):
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    name = unique("class")
    made = stage.cluster_object(
        "storage.k8s.io/v1", "StorageClass", name, meta=default, provisioner="a.test/b"
    )
    try:
        # Kubernetes gives a new default class to the pending claims of other tests.
        found = {r for r in risks(preview(kstale, f"sc/{name}")) if r[1] != "PersistentVolumeClaim"}
        assert found == {("InUse", "StorageClass", name)}
    finally:
        api.delete(made)


def test_a_longhorn_volume_erases_the_disk_that_names_it(kstale, api, stage):
    definition = stage.definition("Volume", "longhorn.io")
    stage.custom(definition, "pvc-1")
    source = {"driver": "driver.longhorn.io", "volumeHandle": "pvc-1"}
    spec = {"csi": source, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    volume = stage.cluster_object("v1", "PersistentVolume", unique("disk"), spec=spec)
    result = preview(kstale, "crd/volumes.longhorn.io")
    api.delete(definition)
    assert risks(result) == {("DataLoss", "PersistentVolume", name_of(volume))}


def test_the_pods_of_a_node_and_the_tokens_of_an_account_really_go(kstale, api, stage):
    node, account = stage.node(ready=False), stage.make("v1", "ServiceAccount", "robot")
    pod, elsewhere = stage.pod("placed", node, grace=3600), stage.pod("unplaced")
    meta = {"annotations": {"kubernetes.io/service-account.name": "robot"}}
    token = stage.make(
        "v1", "Secret", "token", meta=meta, type="kubernetes.io/service-account-token"
    )
    opaque = stage.make("v1", "Secret", "opaque", meta=meta)
    eventually(lambda: api.get(token).get("data"))
    words = ("delete", f"node/{name_of(node)}", "sa/robot", "--cascade=orphan", "--timeout=170s")
    result = kstale.json(*words, "--yes")
    assert (result.code, risks(result)) == (0, set())
    fates = {item["object"]["name"]: item["outcome"] for item in result.items}
    assert fates == dict.fromkeys([name_of(node), "robot", "placed", "token"], "deleted")
    assert (
        not any(map(api.get, [node, account, pod, token]))
        and api.get(elsewhere)
        and api.get(opaque)
    )


def test_a_finalizer_without_a_controller_will_hang(kstale, stage):
    stage.config_map("held", finalizers=[HOLD])
    result = kstale.json("delete", "cm/held", "--dry-run", "--strict")
    assert (result.code, risks(result)) == (1, {("WillHang", "ConfigMap", "held")})
    assert (result.items[0]["outcome"], result.items[0]["clears"]) == ("blocked", False)


def test_selectors_types_and_missing_objects_work_as_in_kubectl(kstale, api, stage):
    def named(*words):
        return kstale("delete", *words, "--dry-run", "-o", "name").out.split()

    stage.config_map("a", meta={"labels": {"team": "x"}})
    stage.make("v1", "Secret", "a", meta={"labels": {"team": "x"}})
    other = stage.make("v1", "Secret", "b")
    assert (
        named("cm,secret", "a")
        == named("cm,secrets", "-l", "team=x")
        == ["configmap/a", "secret/a"]
    )
    assert named("secrets", "--all") == ["secret/a", "secret/b"]
    assert named("secret/b", "secret/c", "--ignore-not-found") == ["secret/b"]
    assert kstale("delete", "secret/b", "secret/c", "--yes").code == 3 and api.get(other)
    nothing = kstale.json("delete", "all", "-l", "team=y", "--yes")
    assert (nothing.code, nothing.items, nothing.report["result"]) == (0, [], "empty")
    assert "looked for all jobs in" in kstale("delete", "jobs", "--all", "--yes").out
    for wrong in (
        ["secrets"],
        ["secrets", "-l", ""],
        ["secret/b", "--all"],
        ["--all"],
        ["cm", "-l", "a b c"],
    ):
        assert kstale("delete", *wrong, "--yes").code == 2, wrong


def test_a_mistake_in_any_file_deletes_nothing(kstale, api, stage, tmp_path):
    first, second = stage.config_map("first"), stage.config_map("second")
    (tmp_path / "app/below").mkdir(parents=True)
    (tmp_path / "app/a.json").write_text(json.dumps(first), encoding="utf-16")
    (tmp_path / "app/notes.txt").write_text("{{")
    (tmp_path / "app/below/b.yml").write_text(yaml.safe_dump(second), newline="\r\n")
    mistakes = {
        "no kind Secrt": "---\napiVersion: v1\nkind: Secrt\nmetadata: {name: a}\n",
        "-n says": "---\napiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: other}\n",
    }
    for complaint, text in mistakes.items():
        (tmp_path / "app/z.yaml").write_text(text)
        result = kstale("delete", "-f", "app", "-n", stage.name, "--yes")
        assert result.code == 2 and "app/z.yaml, line 2" in result.err and complaint in result.err
    assert api.get(first)
    (tmp_path / "app/z.yaml").write_text("# nothing\n---\n")
    assert kstale("delete", "-f", "app", "--yes", "-o", "name").out == "configmap/first\n"
    assert kstale("delete", "-Rf", "app", "--yes").code == 3 and api.get(second)
    assert kstale("delete", "-Rf", "app", "--yes", "--ignore-not-found").code == 0
    assert not api.get(second)


def test_with_a_manifest_on_stdin_the_prompt_uses_the_terminal(kstale, api, stage, tmp_path):
    settings = stage.config_map("settings")
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(settings))
    assert kstale.in_shell('cat a.yaml | "$@"', "delete", "-f", "-").code == 2
    with PseudoTerminal(
        ["sh", "-c", f"cat a.yaml | {BIN}/kstale delete -f -"], kstale.env
    ) as terminal:
        terminal.read("[y/N]")
        assert api.get(settings)
        terminal.type("y\n")
        terminal.read("saw the cascade finish")
    assert not api.get(settings)
