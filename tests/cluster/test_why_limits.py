"""`why` on Nodes, budgets, autoscalers and quotas, and on writers that undo each other."""

import threading

import pytest

from tests.cluster.reports import PATIENT, chains, root, verdict, why
from tests.sandbox.api import ApiFailure, path_of
from tests.sandbox.faults import MISSING_SERVICE
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import allow, name_of
from tests.sandbox.workloads import (
    autoscaler,
    bind,
    budget,
    has_status,
    job_spec,
    make_crash,
    make_ready,
    pods_of,
    running,
    workload,
)

MERGE = "application/merge-patch+json"


@pytest.fixture(scope="module")
def plane():
    flags = {"horizontal-pod-autoscaler-sync-period": "1s"}
    with ControlPlane(leader_election=False, manager_flags=flags) as running_plane:
        yield running_plane


def is_evictable(api, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    try:
        return bool(api.call("POST", f"{path_of(pod)}/eviction?dryRun=All", eviction))
    except ApiFailure:
        return False


def test_a_drain_is_held_by_a_budget_exactly_when_the_server_refuses(kstale, api, stage, worker):
    web, name = running(stage, "web", worker, replicas=2), f"node/{name_of(worker)}"
    guard, (first, second) = budget(stage, "web", minAvailable=2), pods_of(stage, "web", 2)
    has_status(api, guard, lambda status: status.get("currentHealthy") == 2)
    idle = kstale.json("why", "pdb/web", name)
    assert idle.code == 0 and "a drain would wait" in idle.report["notes"][0]

    api.patch(worker, {"spec": {"unschedulable": True}})
    of_node, of_budget = kstale.json("why", name), kstale.json("why", "pdb/web")
    assert verdict(of_node) == verdict(of_budget) == (1, "blocked", "BudgetBlocksDrain")
    assert "it wants all 2 Pods to stay up" in of_node.out and not is_evictable(api, first)

    api.patch(guard, {"spec": {"minAvailable": 1}})
    has_status(api, guard, lambda status: status.get("disruptionsAllowed"))
    assert kstale("why", name).code == 0 and is_evictable(api, first)

    make_crash(api, second)
    has_status(api, guard, lambda status: not status.get("disruptionsAllowed"))
    has_status(api, web, lambda status: status.get("readyReplicas") == 1)
    assert not is_evictable(api, first)
    assert chains(kstale.json("why", name).items[0]) == [
        ("Waiting", "BudgetBlocksDrain", "Waiting", "Crashing")
    ]


def test_a_budget_that_also_selects_a_jobs_pod_names_it(kstale, api, stage, worker):
    running(stage, "web", worker)
    stage.make("batch/v1", "Job", "migrate", spec=job_spec("web"))
    (odd,) = (pod for pod in pods_of(stage, "web", 2, placed=False) if "migrate" in name_of(pod))
    has_status(api, budget(stage, "web", maxUnavailable=1), lambda s: "SyncFailed" in str(s))
    result = kstale.json("why", "pdb/web")
    message = root(result.items[0])["message"]
    assert verdict(result) == (1, "blocked", "BudgetFailing")
    assert f"pod/{name_of(odd)} of job/migrate" in message and "scale subresource" in message


def test_an_autoscaler_names_the_api_or_the_target_that_it_lacks(kstale, api, stage, worker):
    web, scaler = running(stage, "web", worker), autoscaler(stage, "web")
    has_status(api, scaler, lambda status: "FailedGetResourceMetric" in str(status))
    assert verdict(kstale.json("why", "hpa/web")) == (1, "blocked", "MetricsMissing")

    spec = {"group": "metrics.k8s.io", "version": "v1beta1", "service": MISSING_SERVICE}
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100, "insecureSkipTLSVerify": True}
    name = "v1beta1.metrics.k8s.io"
    metrics = stage.cluster_object("apiregistration.k8s.io/v1", "APIService", name, spec=spec)
    has_status(api, metrics, lambda status: status.get("conditions"))
    assert chains(kstale.json("why", "hpa/web").items[0]) == [
        ("CannotScale", "APIServiceUnavailable", "ServiceMissing")
    ]
    stopped = f"horizontalpodautoscaler/web in {stage.name}"
    assert stopped in kstale("why", f"apiservice/{name}").out
    assert "horizontalpodautoscaler/web" in kstale("doctor", "--skip=lag").out
    api.delete(metrics)

    api.delete(web)
    has_status(api, scaler, lambda status: "FailedGetScale" in str(status))
    gone = kstale.json("why", "hpa/web")
    assert verdict(gone) == (1, "blocked", "ReferenceMissing")
    assert root(gone.items[0])["object"]["kind"] == "Deployment"
    api.delete(scaler)


@pytest.fixture
def rewriting(api):
    """Starts a program that keeps setting an object's replicas."""
    stop, threads = threading.Event(), []

    def start(body, manager, replicas):
        def run():
            patch, path = (
                {"spec": {"replicas": replicas}},
                f"{path_of(body)}?fieldManager={manager}",
            )
            while not stop.wait(0.3):
                api.call("PATCH", path, patch, MERGE)

        threads.append(threading.Thread(target=run, daemon=True))
        threads[-1].start()
        eventually(lambda: api.get(body)["metadata"]["generation"] > 8 or len(threads) == 1)

    yield start
    stop.set()
    for thread in threads:
        thread.join()


def test_an_operator_that_undoes_an_autoscaler_is_named_from_the_events(
    plane, kstale, api, stage, rewriting
):
    web, scaler = workload(stage, "web", replicas=0), autoscaler(stage, "web", least=2)
    rewriting(web, "shop-operator", 1)
    eventually(lambda: api.get(web)["metadata"]["generation"] > 9)

    def names_the_operator():
        result = why(kstale, "deploy/web", "-s", proxy.url, PATIENT)
        cause = root(result.items[0])
        assert (*verdict(result), cause["mayPass"]) == (1, "blocked", "WritersConflict", False)
        return "spec.replicas: horizontalpodautoscaler/web and shop-operator" in cause["message"]

    # While the autoscaler has the operator's only field, managedFields has no trace of it.
    with ApiProxy(plane) as proxy:
        eventually(names_the_operator)
    assert not any("watch" in request.query for request in proxy.requests)
    assert verdict(why(kstale, "hpa/web", PATIENT))[2] == "WritersConflict"
    api.delete(scaler)


def test_two_programs_that_undo_each_other_are_caught_by_a_watch(kstale, api, stage, rewriting):
    definition = stage.definition(status=True)
    widget, name = stage.custom(definition, "w", spec={"replicas": 1}), f"{name_of(definition)}/w"
    rewriting(widget, "gitops", 2)
    for replicas in (3, 4, 5):
        api.call(
            "PATCH",
            f"{path_of(widget)}?fieldManager=gitops",
            {"spec": {"replicas": replicas}},
            MERGE,
        )
    # One program may change its mind.
    assert verdict(kstale.json("why", name, "--threshold=1s"))[2] != "WritersConflict"
    rewriting(widget, "tuner", 7)
    result = kstale.json("why", name, "--threshold=30s")
    assert verdict(result) == (1, "blocked", "WritersConflict")
    assert "gitops" in result.out and "tuner" in result.out
    user = stage.user([allow("get list", "*", "*")], everywhere=True)
    blind = kstale.json("why", name, "--as", user, "--threshold=1s")
    assert "Could not watch who writes" in blind.report["notes"][0]


def test_a_quota_is_blamed_only_while_its_count_is_right_and_it_refuses(
    plane, kstale, api, stage, worker
):
    quota = stage.make("v1", "ResourceQuota", "small", spec={"hard": {"pods": "1"}})
    has_status(api, quota, lambda status: status.get("used"))
    old = stage.pod("old", worker)
    full = kstale.json("why", "quota/small")
    assert full.code == 0 and "has used pods 1 of 1" in full.report["notes"][0]
    web = workload(stage, "web")
    has_status(api, web, lambda status: "FailedCreate" in str(status))
    eventually(lambda: verdict(kstale.json("why", "quota/small"))[2] == "QuotaExceeded")
    assert "Raise the quota" in kstale("why", "deploy/web").out

    # A stalled relay holds only answers, so a retry would still make the Pod once it fits.
    with plane.manager_stopped():
        api.delete(old, gracePeriodSeconds=0)
        behind = why(kstale, "deploy/web", "--threshold=500ms")
        assert behind.code == 1 and "counts 1 Pod, but" in behind.out
        assert "Raise the quota" not in behind.out
        api.set_status(quota, used={"pods": "0"})
        assert "has room under resourcequota/small now" in kstale("why", "deploy/web").out


def test_a_rollout_that_needs_what_its_old_pod_holds_is_a_deadlock(plane, kstale, api, stage):
    node = stage.node(allocatable={"pods": "9"}, labels={"pool": stage.name})
    api.patch(node, {"spec": {"taints": None}})
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    web = workload(stage, "web", container=port, nodeSelector={"pool": stage.name})
    (old,) = pods_of(stage, "web", placed=False)
    bind(api, old, node)
    make_ready(api, old)
    has_status(api, web, lambda status: status.get("availableReplicas"))
    api.patch(web, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    with plane.scheduler():
        result = why(kstale, "deploy/web", PATIENT)
    assert chains(result.items[0]) == [("Waiting", "Waiting", "Unschedulable", "RolloutDeadlock")]
    assert kstale.paste(root(result.items[0])["fix"][0]).code == 0
    api.wait_deleting(old)
