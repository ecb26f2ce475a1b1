"""kro, on controller-runtime: ApplySets, a Lease, and work queues under names of its own."""

import pytest

from tests.operators.holding import alarm, check_named, held
from tests.operators.objects import active_definition, graph_definition, web_app
from tests.operators.published import start_kro
from tests.sandbox.pod_runner import set_phase
from tests.sandbox.processes import eventually
from tests.sandbox.staging import name_of, uid_of, unique
from tests.sandbox.workloads import pods_in


@pytest.fixture(scope="module")
def kro(plane, stage):
    running = start_kro(plane)
    running.definition = active_definition(plane.api, "WebApp")
    web_app(stage, "bystander")
    return running


@pytest.fixture
def app(kro, api, stage):
    made = web_app(stage, unique("app"))
    yield made
    if api.get(made):
        api.delete(made)
    api.wait_gone(made)


def child(app, version, kind):
    return {"apiVersion": version, "kind": kind, "metadata": app["metadata"]}


def test_when_it_is_healthy_no_command_raises_an_alarm(kstale, kro, app):
    url, label = f"http://127.0.0.1:{kro.metrics_port}/metrics", f"webapp/{name_of(app)}"
    for words in (["lag"], ["controllers"], ["doctor"], ["why", label], ["wait", label]):
        result = kstale(*words)
        assert result.code == 0, result.text
    result = kstale.json("lag", "--metrics-url", url)
    queues = {row["name"]: row["status"] for row in result.items if row["evidence"] == "workqueue"}
    assert result.code == 0 and set(queues.values()) == {"fresh"}
    assert "dynamic-controller-queue" in queues


def test_an_edit(kstale, api, kro, app):
    with held(kstale, kro, "webapps"):
        api.patch(app, {"spec": {"replicas": 2}})
        finding = check_named(kstale, kro, "webapps", f"webapp/{name_of(app)}")
    # Nobody has told kstale where the metrics are.
    assert "its work queues are empty" in finding["conclusion"][0]


def test_a_new_object(kstale, stage, kro):
    with held(kstale, kro, "webapps"):
        web_app(stage, "new", settled=False)
        check_named(kstale, kro, "webapps", "webapp/new")


def test_a_deletion(kstale, api, kro, app):
    with held(kstale, kro, "webapps"):
        api.delete(app)
        check_named(kstale, kro, "webapps", f"webapp/{name_of(app)}")


def test_a_child_that_loses_its_pod(kstale, api, stage, kro, app):
    with held(kstale, kro, "deployments"):
        (pod,) = pods_in(api, stage.name, f"app={name_of(app)}")
        set_phase(api, pod, is_ready=False)
        check_named(kstale, kro, "deployments", f"webapp/{name_of(app)}")


@pytest.mark.parametrize(("version", "kind"), [("apps/v1", "Deployment"), ("v1", "ConfigMap")])
def test_a_child_that_is_deleted(kstale, api, kro, app, version, kind):
    with held(kstale, kro, f"{kind.lower()}s"):
        api.delete(child(app, version, kind))
        check_named(kstale, kro, f"{kind.lower()}s", f"webapp/{name_of(app)}")


def test_an_edit_of_a_definition(kstale, api, kro):
    with held(kstale, kro, "resourcegraphdefinitions"):
        api.patch(kro.definition, graph_definition("WebApp", "second"))
        check_named(kstale, kro, "resourcegraphdefinitions", "rgd/webapp")


def test_a_new_revision_of_a_definition(kstale, api, kro):
    with held(kstale, kro, "graphrevisions"):
        api.patch(kro.definition, graph_definition("WebApp", "third"))
        (finding,) = alarm(kstale).report["findings"]
        assert (finding["reason"], finding["component"]) == ("InformerStale", "kro")
        assert finding["resources"] == ["graphrevisions.internal.kro.run"]


def test_a_preview_has_all_that_the_operator_deletes_and_a_delete_saves_it(kstale, api, app):
    label = f"webapp/{name_of(app)}"
    items = kstale.json("delete", label, "--dry-run").items
    kinds = {item["object"]["kind"]: item["certain"] for item in items}
    assert kinds == {"WebApp": True} | dict.fromkeys(
        ["ConfigMap", "Deployment", "ReplicaSet", "Pod"], False
    )
    assert kstale("delete", label, "--yes").code == 0
    api.wait_gone(child(app, "apps/v1", "Deployment"), child(app, "v1", "ConfigMap"))
    saved = {path.name.partition("_")[0] for path in kstale.home.glob("state/kstale/*/*.yaml")}
    assert saved == {"webapps.kro.run", "configmaps", "deployments.apps"}


def test_the_advice_for_removing_it_runs_to_its_end(kstale, api, kro, app):
    words = ("delete", "deployment/kro", "-n", kro.home.name, "--dry-run")
    risks = kstale.json(*words).report["risks"]
    assert uid_of(app) in [risk["object"]["uid"] for risk in risks]
    advice = [
        line.strip() for line in kstale(*words).out.splitlines() if line.startswith("  kstale")
    ]
    for command in advice:
        result = kstale.paste(f"{command} --yes --ignore-not-found --timeout=40s")
        assert result.code == 0, result.text
    eventually(lambda: not kstale.json(*words).report["risks"])
