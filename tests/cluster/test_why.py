"""`why` on the built-in workloads, with Pods that the real scheduler places."""

import pytest

from tests.cluster.reports import PATIENT, chains, root, verdict, why
from tests.sandbox.faults import ADMISSION, MISSING_SERVICE, webhook_for
from tests.sandbox.kubelet import Kubelet
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import (
    HOLD,
    allow,
    name_of,
    owned_by,
    unique,
)
from tests.sandbox.workloads import make_ready, pods_of, report_container, workload

SOON = "--threshold=1s"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(leader_election=False, stallable=["/pods", "apps/deployments"]) as running:
        yield running


@pytest.fixture
def node(plane, api, stage):
    """The only one, with the scheduler running."""
    made = stage.node(allocatable={"pods": "50", "cpu": "2", "memory": "4Gi"})
    api.patch(made, {"spec": {"taints": None}})
    with plane.scheduler():
        yield made
    api.patch(made, {"spec": {"unschedulable": True}})


def test_a_rollout_progresses_and_settles_reading_only_its_chain(plane, kstale, api, stage, node):
    workload(stage, "web", replicas=2)
    pods = pods_of(stage, "web", 2)
    for pod in pods:
        report_container(api, pod, state={"waiting": {"reason": "ContainerCreating"}})
    assert verdict(kstale.json("why", "deploy/web", PATIENT))[:2] == (0, "progressing")
    for pod in pods:
        make_ready(api, pod)
    api.set_status(pods[0], phase="Failed", reason="Evicted")
    for pod in pods_of(stage, "web", 3):
        if pod["status"]["phase"] != "Failed":
            make_ready(api, pod)
    assert verdict(why(kstale, "deploy/web", PATIENT)) == (0, "settled", None)
    with ApiProxy(plane) as proxy:
        assert "is settled" in kstale("why", "deployment", "web", "-s", proxy.url).out
    types = {r.route.partition(f"/{stage.name}/")[2].partition("/")[0] for r in proxy.requests}
    assert types == {"", "deployments", "replicasets", "pods"} and len(proxy.requests) < 15


def test_a_quota_is_the_cause_in_why_and_one_problem_in_doctor(kstale, api, stage):
    quota = stage.make("v1", "ResourceQuota", "small", spec={"hard": {"pods": "0"}})
    eventually(lambda: api.get(quota)["status"].get("used"))
    web, db = workload(stage, "web"), workload(stage, "db", "StatefulSet")
    eventually(lambda: "ReplicaFailure" in str(api.get(web)))
    eventually(lambda: api.get(db)["status"].get("observedGeneration"))
    result = why(kstale, "deploy/web")
    cause = root(result.items[0])
    assert (result.code, chains(result.items[0])) == (1, [("Waiting", "QuotaExceeded")])
    assert cause["object"]["kind"] == "ReplicaSet" and "exceeded quota: small" in cause["message"]
    assert "small" in kstale.paste(cause["fix"][0]).out
    assert verdict(why(kstale, "sts/db", PATIENT)) == (1, "blocked", "QuotaExceeded")
    (progress,) = (i for i in kstale.json("doctor", "--skip=lag").items if i["status"] != "ok")
    assert progress["check"] == "progress" and "exceeded quota" in progress["summary"]
    (problem,) = kstale.json("doctor", "--skip=lag").report["problems"]
    assert {each["name"] for each in problem["affected"]} == {"web", "db"}


def test_pod_security_and_a_dead_webhook_are_named(kstale, api, stage):
    api.patch(
        stage.namespace,
        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}},
    )
    workload(stage, "root", hostNetwork=True)
    assert verdict(why(kstale, "deploy/root", PATIENT)) == (
        1,
        "blocked",
        "PodSecurityRefused",
    )
    webhook = webhook_for(stage, "CREATE", {"service": MISSING_SERVICE}, "pods")
    guard = stage.cluster_object(
        ADMISSION, "ValidatingWebhookConfiguration", unique("guard"), webhooks=[webhook]
    )
    eventually(lambda: kstale.paste("kubectl run x --image=x --dry-run=server").code)
    workload(stage, "web")
    result = why(kstale, "deploy/web", PATIENT)
    assert chains(result.items[0]) == [
        ("Waiting", "CreateRefused", "WebhookUnavailable", "ServiceMissing")
    ]
    api.delete(guard)


def test_what_the_scheduler_refuses_is_quoted_or_followed(kstale, stage, node):
    def mounting(name):
        return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]

    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    stage.make("v1", "PersistentVolumeClaim", "data", spec=claim | {"storageClassName": "fast"})
    workload(stage, "big", replicas=3, container={"resources": {"requests": {"cpu": "64"}}})
    workload(stage, "unbound", volumes=mounting("data"))
    workload(stage, "typo", volumes=mounting("dta"))
    workload(stage, "gated", schedulingGates=[{"name": "example.com/gate"}])
    workload(stage, "picky", nodeSelector={"disk": "fast"})
    roots = {
        name: root(why(kstale, f"deploy/{name}", PATIENT).items[0])
        for name in ("big", "unbound", "typo", "gated", "picky")
    }
    assert {name: (r["reason"], r["object"]["kind"]) for name, r in roots.items()} == {
        "big": ("Unschedulable", "Pod"),
        "unbound": ("ReferenceMissing", "StorageClass"),
        "typo": ("ReferenceMissing", "PersistentVolumeClaim"),
        "gated": ("SchedulingGated", "Pod"),
        "picky": ("Unschedulable", "Pod"),
    }
    assert "Insufficient cpu" in roots["big"]["message"]
    assert roots["big"]["advice"].startswith("Add room")
    assert roots["picky"]["advice"].startswith("Label a Node")
    eventually(lambda: "(and 2 more like it)" in kstale("why", "deploy/big").out)


def test_a_tainted_node_is_not_blamed_for_what_keeps_a_pod_off_another(kstale, api, stage, node):
    def advice_on_another():
        name = name_of(workload(stage, unique("web"), container=port))
        cause = root(why(kstale, f"deploy/{name}", PATIENT).items[0])
        return cause["advice"] if "untolerated taint" in cause["message"] else ""

    tainted = stage.node(allocatable={"pods": "50"})
    api.patch(tainted, {"spec": {"taints": [{"key": "example.com/gpu", "effect": "NoSchedule"}]}})
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    workload(stage, "first", container=port)
    pods_of(stage, "first")
    # The scheduler may judge a Pod before it hears of a Node, and does not always try again.
    assert eventually(advice_on_another).startswith("Free its hostPort")
    api.patch(node, {"spec": {"unschedulable": True}})
    eventually(lambda: advice_on_another().startswith("Uncordon a Node"))
    # Its waiting Pods would otherwise take the next test's Node.
    api.delete(stage.namespace, gracePeriodSeconds=0)
    pods = f"/api/v1/namespaces/{stage.name}/pods?fieldSelector=spec.nodeName="
    eventually(lambda: not api.call("GET", pods)["items"])
    api.delete(tainted)


def test_a_pod_that_does_not_start_says_why_and_no_secret_is_fetched(
    plane, kstale, api, stage, node
):
    stage.make("v1", "Secret", "there", stringData={"password": "hunter2"})
    sources = [{"secretRef": {"name": "there"}}, {"secretRef": {"name": "maybe", "optional": True}}]
    workload(stage, "image", container={"envFrom": sources})
    workload(stage, "secret", container={"envFrom": [*sources, {"secretRef": {"name": "lost"}}]})
    workload(stage, "map", volumes=[{"name": "a", "configMap": {"name": "lost"}}])
    waiting = {
        "image": "ImagePullBackOff",
        "secret": "CreateContainerConfigError",
        "map": "ContainerCreating",
    }
    for name, reason in waiting.items():
        report_container(api, pods_of(stage, name)[0], state={"waiting": {"reason": reason}})
    with ApiProxy(plane) as proxy:
        roots = [
            root(why(kstale, f"deploy/{name}", "-s", proxy.url, PATIENT).items[0])
            for name in waiting
        ]
    assert [(each["reason"], each["object"]["kind"]) for each in roots] == [
        ("ImagePullFailed", "Pod"),
        ("ReferenceMissing", "Secret"),
        ("ReferenceMissing", "ConfigMap"),
    ]
    assert roots[1]["object"]["name"] == "lost"
    asked = [request for request in proxy.requests if "/secrets" in request.route]
    assert asked and all("PartialObject" in request.headers["Accept"] for request in asked)


def test_only_the_current_revision_is_a_cause_and_its_log_is_read_on_request(
    plane, kstale, api, stage, tmp_path
):
    web = workload(stage, "web")
    with Kubelet(plane) as kubelet:
        (old,) = pods_of(stage, "web", placed=False)
        kubelet.place(stage, old)
        report_container(api, old, state={"waiting": {"reason": "ImagePullBackOff"}})
        api.patch(web, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
        (new,) = (p for p in pods_of(stage, "web", 2, placed=False) if name_of(p) != name_of(old))
        kubelet.place(stage, new)
        died = {"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "hunter2"}}
        backing_off = {"waiting": {"reason": "CrashLoopBackOff"}}
        report_container(api, new, "Running", state=backing_off, lastState=died, restartCount=4)
        kubelet.logs[name_of(new)] = tmp_path / "log"
        kubelet.logs[name_of(new)].write_text("[bold]out of \x1b[31mmemory\n")
        result = why(kstale, "deploy/web", PATIENT)
        assert not kubelet.requests
        table = kstale("why", "deploy/web", "--logs").out
        assert kubelet.requests[0].query["previous"] == "true"
    cause = root(result.items[0])
    assert (cause["reason"], cause["object"]["name"]) == ("Crashing", name_of(new))
    assert "OOMKilled" in cause["message"] and "hunter2" not in result.text + table
    assert "[bold]out of \\x1b[31mmemory" in table and "--previous" in table


def test_a_paused_deployment_is_paused_only_once_a_change_waits(kstale, api, stage, node):
    web = workload(stage, "web")
    make_ready(api, pods_of(stage, "web")[0])
    api.patch(web, {"spec": {"paused": True}})
    result = why(kstale, "deploy/web", PATIENT)
    assert verdict(result) == (0, "settled", None) and "paused" in result.report["notes"][0]
    api.patch(web, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    result = why(kstale, "deploy/web", PATIENT)
    assert verdict(result) == (1, "paused", "Paused")
    assert kstale.paste(root(result.items[0])["fix"][0]).code == 0
    pods_of(stage, "web", 2)


@pytest.mark.parametrize("stalled", ["/pods", "apps/deployments"])
def test_a_stalled_watch_cache_is_the_hop_at_fault(plane, kstale, stage, stalled):
    with plane.watch_caches[stalled].stalled():
        workload(stage, "web", replicas=2)
        result = why(kstale, "deploy/web", SOON)
    assert verdict(result) == (1, "ignored", "WatchCacheStale")
    assert f"cache of {stalled.partition('/')[2]}" in root(result.items[0])["message"]


def test_a_manager_that_is_cut_off_and_a_missing_scheduler_are_told_apart(plane, kstale, stage):
    with plane.manager_relay.stalled():
        workload(stage, "web")
        cut_off = why(kstale, "deploy/web", SOON)
    pods_of(stage, "web", placed=False)
    unscheduled = why(kstale, "deploy/web", "--threshold=5s")
    assert verdict(cut_off)[:2] == verdict(unscheduled)[:2] == (1, "ignored")
    assert "kube-controller-manager" in root(cut_off.items[0])["message"]
    assert "kube-scheduler" in root(unscheduled.items[0])["message"]


def test_a_custom_object_that_says_ready_is_followed_to_what_it_owns(kstale, api, stage):
    definition = stage.definition(status=True)
    widget = stage.custom(definition, "w", spec={})
    api.set_status(widget, observedGeneration=1, conditions=[{"type": "Ready", "status": "True"}])
    stage.config_map("settings", owners=[owned_by(widget)])
    name = f"{name_of(definition)}/w"
    assert verdict(kstale.json("why", name)) == (0, "settled", None)
    user = stage.user([allow("get list", "widgets", definition["spec"]["group"])])
    assert verdict(kstale.json("why", name, "--as", user))[:2] == (3, "unknown")
    gate = [{"name": "example.com/gate"}]
    workload(stage, "web", fields={"owners": [owned_by(widget)]}, schedulingGates=gate)
    result = why(kstale, name, PATIENT)
    assert chains(result.items[0]) == [("Waiting", "Waiting", "Waiting", "SchedulingGated")]


def test_a_deletion_has_the_causes_of_finalizers_and_a_config_map_is_settled(kstale, stage):
    stage.stuck("held")
    result, same = kstale.json("why", "cm/held"), kstale.json("finalizers", "cm/held")
    assert verdict(result) == (1, "deleting", "ControllerNotVisible")
    assert result.items[0]["causes"] == same.items[0]["causes"] and HOLD in result.out
    stage.config_map("plain")
    assert verdict(kstale.json("why", "cm/plain")) == (0, "settled", None)
    assert [kstale("why", *words).code for words in ([], ["cm/absent"])] == [2, 3]


def test_a_taint_that_was_applied_is_not_advised_again(plane, kstale, api, stage):
    dead = stage.node(ready=False)
    api.delete(stage.pod("db", dead))
    eventually(lambda: kstale("why", "pod/db").code == 1)
    before = root(kstale.json("why", "pod/db").items[0])
    # A controller-manager that saw the taint would remove the Pod.
    with plane.manager_relay.stalled():
        assert kstale.paste(before["fix"][0]).code == 0
        after = root(kstale.json("why", "pod/db").items[0])
    assert "already tainted" in after["advice"] and "lag --probe" in after["fix"][0]
    api.delete(dead)


def test_what_cannot_be_read_is_never_settled(kstale, api, stage, node):
    workload(stage, "web")
    make_ready(api, pods_of(stage, "web")[0])
    assert why(kstale, "deploy/web", PATIENT).code == 0
    user = stage.user([allow("get list", "deployments replicasets", "apps")])
    result = kstale.json("why", "deploy/web", "--as", user)
    assert verdict(result) == (3, "unknown", "Unreadable")
    assert [gap["resource"] for gap in result.report["gaps"]] == ["pods"]
