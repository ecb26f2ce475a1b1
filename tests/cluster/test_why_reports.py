"""Kinds of "I applied it and nothing happens" from public reports, with the real scheduler."""

import pytest

from tests.cluster.reports import PATIENT, root, verdict, why
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.staging import Stage, name_of, unique
from tests.sandbox.workloads import has_status, make_ready, pods_of, report_container, workload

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
    assert "no default StorageClass" in root(result.items[0])["message"]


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


def claim_of(stage, name, volume_name, size="1Gi"):
    spec = CLAIM | {"volumeName": volume_name, "storageClassName": ""}
    spec["resources"] = {"requests": {"storage": size}}
    return stage.make("v1", "PersistentVolumeClaim", name, spec=spec)


def release(api, volume, claim):
    api.delete(claim)
    has_status(api, volume, lambda status: status["phase"] == "Released")


def test_a_new_claim_for_the_retained_volume_of_a_deleted_one(kstale, api, stage):
    """kubernetes-csi/csi-driver-smb#821"""
    volume, former = stage.bound_volume()
    release(api, volume, former)
    kept = kstale("why", f"pv/{name_of(volume)}")
    assert kept.code == 0 and "keeps the data of a deleted claim" in kept.out

    claim = claim_of(stage, "data", name_of(volume))
    result = why(kstale, "pvc/data", PATIENT)
    assert verdict(result) == (1, "blocked", "VolumeReserved")
    claim_of(stage, "large", name_of(volume), size="10Gi")
    kstale("snapshot", "saved.tar.gz")
    for source in ((), ("--from", "saved.tar.gz")):
        large = kstale.json("why", "pvc/large", *source)
        assert verdict(large) == (1, "blocked", "VolumeUnfit")
        assert "has 1Gi, and the claim asks for 10Gi" in root(large.items[0])["message"]

    assert kstale.paste(root(result.items[0])["fix"][0]).code == 0
    has_status(api, claim, lambda status: status["phase"] == "Bound")
    assert kstale("why", "pvc/data").code == 0


def test_a_claim_that_loses_its_volume_to_another(kstale, api, stage):
    """kubernetes/kubernetes#128568"""
    volume, claim = stage.bound_volume()
    api.patch(volume, {"spec": {"claimRef": {"name": "other", "uid": None}}})
    has_status(api, claim, lambda status: status["phase"] == "Lost")
    result = kstale.json("why", "pvc/data")
    assert verdict(result) == (1, "blocked", "VolumeReserved")
    assert f"persistentvolumeclaim/other in {stage.name}" in root(result.items[0])["message"]


def test_a_key_that_the_secret_lacks_is_one_problem_for_all_who_need_it(kstale, api, stage):
    """kubernetes/kubernetes#50313"""
    stage.make("v1", "Secret", "login", stringData={"user": "shop"})
    variable = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "login", "key": "pass"}}}
    words = f"couldn't find key pass in Secret {stage.name}/login"
    waiting = {"waiting": {"reason": "CreateContainerConfigError", "message": words}}
    for name in ("cart", "checkout"):
        workload(stage, name, container={"env": [variable]})
        report_container(api, pods_of(stage, name)[0], state=waiting)
        assert verdict(why(kstale, f"deploy/{name}", PATIENT)) == (1, "blocked", "KeyMissing")
    (problem,) = kstale.json("doctor", "--skip=lag").report["problems"]
    assert problem["message"] == "secret/login had no key pass when the kubelet last looked"
    assert {each["name"] for each in problem["affected"]} == {"cart", "checkout"}


def test_a_priority_class_that_is_not_there_yet(kstale, stage):
    """alphagov/gsp#843"""
    workload(stage, "web", priorityClassName="shop-critical")
    result = why(kstale, "deploy/web", PATIENT)
    assert verdict(result) == (1, "blocked", "ReferenceMissing")
    assert root(result.items[0])["object"]["name"] == "shop-critical"


def test_a_definition_whose_short_name_is_taken(kstale, stage):
    """kubernetes/kubernetes#59812"""
    group = stage.definition("Policy", shortNames=["dp"])["spec"]["group"]
    second = stage.definition("Rule", group, wait=False, shortNames=["dp"])
    eventually(lambda: '"dp" is already in use' in kstale("why", f"crd/{name_of(second)}").out)
    assert kstale("why", f"crd/{name_of(second)}").code == 1
