"""Slow, stalled or dead: each needs another fix, and a restart helps only one."""

import contextlib
import functools
import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.cluster.reports import await_state, findings, root, verdict
from tests.sandbox.faults import (
    ADMISSION,
    MISSING_SERVICE,
    await_refusal,
    dead_conversion,
    webhook_for,
)
from tests.sandbox.operators import Installation, Operator
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.prometheus import Prometheus, job
from tests.sandbox.servers import ApiProxy
from tests.sandbox.shop import Shop, empty, hanging_webhook, reader, report_readiness, throttled
from tests.sandbox.staging import name_of, seconds_pass, template, uid_of, unique
from tests.sandbox.workloads import workload

SOON = "--threshold=2s"
MANAGER = "kube-controller-manager"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as running, running.scheduler():
        yield running


@pytest.fixture(autouse=True)
def leave_no_workload(stage):
    yield
    empty(stage)


@pytest.fixture
def its_metrics(plane):
    url = f"https://127.0.0.1:{plane.manager_port}/metrics"
    return ("--metrics-url", url, "--metrics-insecure", "--metrics-use-kubeconfig")


def answers_a_canary(stage):
    """Whether a new manager is up, for one that runs no garbage collector to show it."""
    made = functools.cache(lambda: stage.workload("ReplicaSet", "canary", replicas=0))
    return lambda: stage.api.get(made())["status"].get("observedGeneration")


def only_finding(result):
    (finding,) = result.report["findings"]
    assert result.code == 1
    return finding


def test_a_dead_manager_shows_in_its_lease_whatever_else_is_asked(
    plane, kstale, api, stage, as_reader, its_metrics
):
    short = {"leader_elect_lease_duration": "10s", "leader_elect_renew_deadline": "8s"}
    with plane.manager_with(**short):
        stage.workload("Deployment", "idle", replicas=0)
        healthy = kstale("lag", *its_metrics)
        plane.stop_manager()
        stage.workload("Deployment", "web", replicas=0)
        early = kstale.json("lag", *as_reader)
        await_state(kstale, "deployments", "down")
        lag, named = kstale.json("lag", SOON, *as_reader), kstale.json("lag", SOON, *its_metrics)
        why = kstale.json("why", "deploy/web", SOON, *as_reader)
        api.delete(stage.config_map("owner"), "Foreground")
        held = kstale.json("finalizers", "cm/owner")
    assert healthy.code == 0 and "Could not" not in healthy.out
    assert "has not renewed its Lease" in only_finding(early)["conclusion"][0]
    assert findings(lag) == findings(named) == [("ControllerDown", MANAGER)]
    assert (named.code, len(named.report["gaps"])) == (1, 1)
    assert verdict(why) == (1, "ignored", "ControllerDown")
    assert root(why.items[0])["message"].startswith(f"{MANAGER} has no leader")
    assert root(held.items[0])["reason"] == "ControllerDown"


def test_a_backlog_has_a_size_a_rate_and_an_end(plane, kstale, api, stage, as_reader, its_metrics):
    deployments = [stage.workload("Deployment", f"app-{n}", replicas=0) for n in range(100)]
    eventually(
        lambda: all(api.get(each)["status"].get("observedGeneration") for each in deployments)
    )
    limited = {"kube_api_qps": 1, "kube_api_burst": 1}
    with plane.manager_with(
        answers_a_canary(stage), controllers="deployment,replicaset", **limited
    ):
        for each in deployments:
            api.patch(each, {"spec": {"replicas": 1}}, "/scale")
        alone, measured = kstale.json("lag", *as_reader), kstale.json("lag", *its_metrics)
        scraped = job("manager", SimpleNamespace(port=plane.manager_port)) | {
            "scheme": "https",
            "tls_config": {"ca_file": str(plane.authority.certificate)},
            "bearer_token": plane.tokens["admin"],
        }
        with Prometheus(plane, scraped) as prometheus:
            recorded = kstale.json("lag", "--prometheus", prometheus.url)
        why = kstale.json("why", "deploy/app-99", SOON, *as_reader)
    assert findings(alone) == [("ControllerBacklog", MANAGER)]
    finding = only_finding(alone)
    assert re.match(
        r"\d+ Deployments have waited at least \d+s for the deployment", finding["message"]
    )
    assert re.search(
        r"answers \d+ a minute, so the \d+ left take about \d", finding["conclusion"][0]
    )
    assert "A restart would only make it begin again" in finding["next"][0]["text"]
    assert findings(measured) == findings(recorded) == [("ControllerRateLimited", MANAGER)]
    assert "raise --kube-api-qps" in only_finding(measured)["next"][0]["text"]
    assert verdict(why) == (1, "ignored", "ControllerBacklog")


def test_a_large_scale_up_is_work_and_no_lag(plane, kstale, api, stage, as_reader, worker):
    with plane.manager_with(
        answers_a_canary(stage), controllers="replicaset", kube_api_qps=5, kube_api_burst=5
    ):
        # On a share of one core, the scheduler would really fall behind these Pods.
        placed = {"nodeName": name_of(worker), "terminationGracePeriodSeconds": 0}
        large = workload(stage, "large", "ReplicaSet", replicas=500, **placed)
        result = kstale.json("lag", *as_reader)
        why, doctor = kstale.json("why", "rs/large"), kstale.json("doctor")
        assert not api.get(large)["status"].get("observedGeneration")
        api.delete(large)
    empty(stage)
    api.delete(worker)
    (row,) = (row for row in result.items if row["evidence"] == "generation")
    assert (result.code, row["status"], row["reason"]) == (0, "behind", "InProgress")
    assert (verdict(why), doctor.code) == ((0, "progressing", "ControllerBusy"), 0), doctor.out


def test_editing_a_job_while_its_pods_are_made_is_no_lag(
    plane, kstale, api, stage, as_reader, worker
):
    pods = template("large", restartPolicy="Never", nodeName=name_of(worker))
    slow = {"controllers": "replicaset,job", "kube_api_qps": 5, "kube_api_burst": 5}

    def edit(exchange):
        if exchange.route.endswith(f"/{stage.name}/jobs"):
            api.patch(large, {"metadata": {"annotations": {"edit": unique("edit")}}})

    with plane.manager_with(answers_a_canary(stage), **slow), ApiProxy(plane, edit) as proxy:
        large = stage.make("batch/v1", "Job", "large", spec={"parallelism": 1, "template": pods})
        eventually(lambda: api.get(large)["status"].get("active"))
        api.patch(large, {"spec": {"parallelism": 500}})
        eventually(lambda: len(Shop(stage).pods()) > 1)
        result = kstale.json("lag", "--threshold=3s", *as_reader, "-s", proxy.url)
        api.delete(large)
    empty(stage)
    api.delete(worker)
    (row,) = (row for row in result.items if row["name"] == "job")
    assert (result.code, row["status"]) == (0, "behind"), result.out


def test_an_operator_that_works_through_a_backlog_is_slow_and_not_silent(kstale, api, stage):
    operator = Installation(api)
    widgets = [stage.custom(operator.definition, f"w{n}", spec={"size": 1}) for n in range(200)]
    for widget in widgets:
        api.set_status(widget, observedGeneration=1)
    seconds_pass(1)
    for widget in widgets:
        api.patch(widget, {"spec": {"size": 2}})
    run = kstale.start("lag", "-ojson")
    for widget in widgets:
        api.set_status(widget, observedGeneration=2)
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(0.3)  # The pace of the operator that this stands in for.
    finding = only_finding(kstale.finish(run))
    api.delete(operator.definition)
    operator.uninstall()
    assert (finding["reason"], finding["component"]) == (
        "ControllerBacklog",
        name_of(operator.deployment),
    )
    assert "left take about" in finding["conclusion"][0]


def test_a_collector_that_leaves_objects_is_linked_to_an_unlistable_type_if_there_is_one(
    plane, kstale, api, stage, as_reader
):
    """It is turned off here, which stands in for the wedge."""
    with plane.manager_with(answers_a_canary(stage), controllers="replicaset"):
        web = stage.workload("ReplicaSet", "web")
        stage.pods(1)
        api.delete(web)
        alone = only_finding(kstale.json("lag", SOON, *as_reader))
        with dead_conversion(stage):
            linked = only_finding(kstale.json("lag", SOON, *as_reader))
    assert (alone["reason"], linked["reason"]) == ("ControllerSilent", "ControllerWedged")
    assert "its owner replicaset/web is gone" in linked["examples"][0]


@pytest.mark.parametrize(
    ("kind", "metrics"), [("Validating", False), ("Mutating", False), ("Validating", True)]
)
def test_a_webhook_that_hangs_is_blamed_and_not_the_manager(plane, kstale, stage, kind, metrics):
    user = ("--as", reader(stage, metrics=metrics))
    with hanging_webhook(plane, stage, kind=kind) as configuration:
        stage.workload("Deployment", "web", replicas=15)
        finding = only_finding(kstale.json("lag", *user))
        why = kstale.json("why", "deploy/web", *user) if metrics else None
    assert (finding["reason"], finding["object"]["uid"]) == ("WebhookSlow", uid_of(configuration))
    assert ("A call to it takes" in finding["conclusion"][0]) == metrics
    assert finding["next"][0]["command"].endswith(f"configuration/{name_of(configuration)}")
    assert why is None or verdict(why) == (1, "ignored", "WebhookSlow")


def test_a_fail_closed_webhook_that_hangs_is_no_backlog(plane, kstale, stage, as_reader):
    with hanging_webhook(plane, stage, seconds=15, policy="Fail") as configuration:
        stage.workload("Deployment", "web")
        finding = only_finding(kstale.json("lag", SOON, *as_reader))
    assert (finding["reason"], finding["object"]["uid"]) == ("WebhookSlow", uid_of(configuration))


def test_a_refused_write_is_no_stuck_watch(kstale, api, stage, as_reader):
    web = stage.workload("Deployment", "web", replicas=0)
    eventually(lambda: api.get(web)["status"].get("observedGeneration"))
    webhook = webhook_for(stage, "UPDATE", {"service": MISSING_SERVICE}, "replicasets")
    webhook["rules"][0]["apiGroups"] = ["apps"]
    guard = stage.cluster_object(
        ADMISSION, "ValidatingWebhookConfiguration", stage.name, webhooks=[webhook]
    )
    canary = stage.workload("ReplicaSet", "canary", replicas=0)
    await_refusal(lambda: api.patch(canary, {"metadata": {"labels": {"a": unique("b")}}}))
    api.patch(web, {"spec": {"replicas": 1}})
    lag, why = (kstale.json(*words, SOON, *as_reader) for words in (["lag"], ["why", "deploy/web"]))
    api.delete(guard)
    assert (only_finding(lag)["reason"], only_finding(lag)["object"]["uid"]) == (
        "WebhookUnavailable",
        uid_of(guard),
    )
    assert verdict(why) == (1, "ignored", "WebhookUnavailable")


def test_one_controller_that_is_off_is_no_stale_cache(plane, kstale, api, stage, as_reader):
    controllers = "*,-node-lifecycle-controller,-taint-eviction-controller,-statefulset-controller"
    with Shop(stage) as shop, plane.manager_with(controllers=controllers):
        report_readiness(api, shop.pods("db")[0], False)
        seconds_pass(2)
        api.delete(shop.pods("web")[0], gracePeriodSeconds=0)
        eventually(lambda: len(shop.pods("web")) == 3)
        (new,) = (pod for pod in shop.pods("web") if pod["status"]["phase"] == "Pending")
        report_readiness(api, new, True)
        finding = only_finding(kstale.json("lag", SOON, *as_reader))
    assert finding["reason"] == "ControllerSilent"
    assert finding["message"].startswith("the statefulset controller has not answered")


def test_a_wedged_quota_is_linked_to_the_type_that_cannot_be_listed(
    plane, kstale, api, stage, as_reader
):
    quota = stage.make("v1", "ResourceQuota", "team", spec={"hard": {"pods": "5"}})
    eventually(lambda: api.get(quota)["status"].get("used"))
    pod = stage.pod("gone")
    with dead_conversion(stage) as definition, plane.manager_with(answers_a_canary(stage)):
        seconds_pass(3)
        api.delete(pod, gracePeriodSeconds=0)
        by_count = only_finding(kstale.json("lag", SOON, *as_reader))
        api.patch(quota, {"spec": {"hard": {"pods": "6"}}})
        why = kstale.json("why", "quota/team", SOON, *as_reader)
    assert (by_count["reason"], by_count["object"]["uid"]) == (
        "ControllerWedged",
        uid_of(definition),
    )
    assert "conversion webhook" in by_count["conclusion"][0]
    assert "A restart will not help" in by_count["next"][0]["text"]
    assert verdict(why) == (1, "ignored", "ControllerWedged")


def test_a_throttled_operator_is_not_told_to_restart(plane, kstale, api, stage, as_reader):
    with Operator(plane, "controller-runtime", stage) as operator:
        widget = operator.settled_widget("w")
        with throttled(plane, stage, operator.account) as level:
            eventually(lambda: kstale("controllers", operator.type).code == 1, timeout=120)
            api.patch(widget, {"spec": {"size": 2}})
            likely, sure = kstale.json("lag", SOON, *as_reader), kstale.json("lag", SOON)
            why = kstale.json("why", f"{operator.type}/w", SOON)
            controllers = kstale.json("controllers", operator.type)
            doctor = kstale.json("doctor", SOON, "--skip=lag")
    api.patch(widget, {"metadata": {"finalizers": None}})
    api.delete(operator.definition)
    operator.uninstall()

    name = name_of(operator.deployment)
    assert only_finding(likely)["message"] == f"the API server probably throttles {name}"
    finding = only_finding(sure)
    assert finding["message"] == f"the API server throttles {name}"
    assert (finding["reason"], finding["object"]["uid"]) == ("ControllerThrottled", uid_of(level))
    assert verdict(why) == (1, "ignored", "ControllerThrottled")
    assert controllers.items[0]["reason"] == "ControllerThrottled"
    assert doctor.items[0]["summary"].startswith(finding["message"])
    assert not any("rollout restart" in each.out for each in (likely, sure, why, controllers))
