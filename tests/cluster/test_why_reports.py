"""Kinds of "I applied it and nothing happens" from public reports, with the real scheduler."""

import pytest

from tests.cluster.reports import root, verdict, why
from tests.sandbox.plane import ControlPlane
from tests.sandbox.staging import Stage, name_of, unique
from tests.sandbox.workloads import make_ready, pods_of, workload

PATIENT = "--threshold=1m"
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "8Gi"}}}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(leader_election=False) as running:
        host = {"kubernetes.io/hostname": "only"}
        node = Stage(running.api).node(allocatable={"pods": "50"}, labels=host)
        running.api.patch(node, {"spec": {"taints": None}})
        with running.scheduler():
            yield running


def database(stage, **claim):
    templates = [{"metadata": {"name": "data"}, "spec": CLAIM | claim}]
    workload(stage, "db", "StatefulSet", fields={"spec": {"volumeClaimTemplates": templates}})


def test_more_replicas_than_nodes_under_anti_affinity(kstale, stage):
    """helm/helm#10974"""
    term = {
        "labelSelector": {"matchLabels": {"app": "web"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    workload(stage, "web", replicas=2, affinity=apart)
    result = why(kstale, "deploy/web", PATIENT)
    assert verdict(result) == (1, "blocked", "Unschedulable")
    assert root(result.items[0])["advice"].startswith("Add a Node, or relax")


def test_a_claim_with_no_class_where_none_is_the_default(kstale, stage):
    """bitnami/charts#24628"""
    database(stage)
    result = why(kstale, "sts/db", PATIENT)
    assert verdict(result) == (1, "blocked", "ClaimUnbound")
    assert "no default StorageClass" in root(result.items[0])["advice"]


def test_a_class_that_makes_no_volumes(kstale, stage):
    """BorisPolonsky/dify-helm#37"""
    local = {
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    storage = stage.cluster_object("storage.k8s.io/v1", "StorageClass", unique("local"), **local)
    database(stage, storageClassName=name_of(storage))
    result = why(kstale, "sts/db", PATIENT)
    assert verdict(result) == (1, "blocked", "ClaimUnbound")
    assert "Create a PersistentVolume" in root(result.items[0])["advice"]


def test_a_daemon_set_that_updates_only_on_delete(kstale, api, stage):
    """m-lab/k8s-support#136"""
    by_hand = {"spec": {"updateStrategy": {"type": "OnDelete"}}}
    agent = workload(stage, "agent", "DaemonSet", fields=by_hand)
    make_ready(api, pods_of(stage, "agent")[0])
    api.patch(agent, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    assert verdict(why(kstale, "ds/agent", PATIENT)) == (1, "paused", "Paused")


def test_a_daemon_set_that_leaves_nodes_out(kstale, api, stage):
    """kubernetes/kubernetes#72017"""
    tainted = stage.node()
    api.patch(tainted, {"spec": {"taints": [{"key": "example.com/db", "effect": "NoSchedule"}]}})
    workload(stage, "agent", "DaemonSet")
    make_ready(api, pods_of(stage, "agent")[0])
    workload(stage, "driver", "DaemonSet", nodeSelector={"gpu": "true"})
    some, none = (why(kstale, f"ds/{name}", PATIENT) for name in ("agent", "driver"))
    assert "leaves out 1 of 2 Nodes, as it does not tolerate the taint example.com/db" in some.out
    assert "no Node has the label gpu=true" in none.out
