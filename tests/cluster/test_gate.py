"""`wait` and `doctor --since` on what a real release has: CronJobs, claims, probes and GitOps."""

import pytest

from tests.cluster.reports import PATIENT, ending
from tests.sandbox.plane import ControlPlane
from tests.sandbox.staging import name_of, seconds_pass, timestamp, uid_of, unique
from tests.sandbox.workloads import (
    container_status,
    cron_job,
    fail_pull,
    has_status,
    kubelet,
    later,
    make_crash,
    make_fail,
    pods_of,
    running,
    workload,
)

YEARLY = "0 0 1 6 *"
AT_ONCE = ("--patience=0s", PATIENT)


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(leader_election=False) as made:
        yield made


def test_a_suspended_cron_job_and_its_unbound_claim_pass(kstale, stage):
    late = {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    made = stage.cluster_object("storage.k8s.io/v1", "StorageClass", unique("late"), **late)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    stage.make(
        "v1", "PersistentVolumeClaim", "data", spec=spec | {"storageClassName": name_of(made)}
    )
    mounts = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    cron_job(stage, "report", YEARLY, mounts, suspend=True)
    assert ending(kstale.json("wait", "cronjob/report", "pvc/data", *AT_ONCE)) == (0, "settled")


def test_a_cron_job_fails_until_its_secret_exists(kstale, stage):
    cron_job(stage, "report", YEARLY, {"volumes": [{"name": "a", "secret": {"secretName": "key"}}]})
    failed = kstale.json("wait", "cronjob/report", *AT_ONCE)
    assert ending(failed) == (1, "failed", "ReferenceMissing")
    stage.make("v1", "Secret", "key")
    assert ending(kstale.json("wait", "cronjob/report", *AT_ONCE)) == (0, "settled")


def test_the_fix_for_a_failed_run_passes(plane, kstale, api, stage, worker):
    report = cron_job(stage, "report", YEARLY, {"nodeName": name_of(worker)})
    api.patch(report, {"spec": {"jobTemplate": {"spec": {"backoffLimit": 0}}}})
    with kubelet(stage, make_fail):
        plane.kubectl("-n", stage.name, "create", "job", "run", "--from=cronjob/report")
        run = report | {"kind": "Job", "metadata": {"name": "run", "namespace": stage.name}}
        has_status(api, run, lambda status: "'Failed'" in str(status.get("conditions")))
    assert ending(kstale.json("wait", "cronjob/report", *AT_ONCE))[:2] == (1, "failed")
    seconds_pass(1)
    plane.kubectl("-n", stage.name, "set", "image", "cronjob/report", "main=registry.test/app:2")
    assert ending(kstale.json("wait", "cronjob/report", *AT_ONCE)) == (0, "settled")


@pytest.mark.parametrize(("status", "result"), [(404, "failed"), (503, "timeout")])
def test_a_probe_that_gets_404_fails_sooner_than_one_that_may_pass(
    plane, kstale, api, stage, worker, status, result
):
    probe = {"readinessProbe": {"httpGet": {"path": "/health", "port": 80}}}
    workload(stage, "web", nodeName=name_of(worker), container=probe)
    (pod,) = pods_of(stage, "web")
    started = container_status(state={"running": {"startedAt": timestamp()}}, started=True)
    unready = [{"type": "Ready", "status": "False", "lastTransitionTime": timestamp()}]
    api.set_status(pod, phase="Running", conditions=unready, containerStatuses=[started])
    about = {"kind": "Pod", "namespace": stage.name, "name": name_of(pod), "uid": uid_of(pod)}
    message = f"Readiness probe failed: HTTP probe failed with statuscode: {status}"
    said = {"type": "Warning", "reason": "Unhealthy", "message": message}
    stage.make("v1", "Event", "probe", involvedObject=about, lastTimestamp=timestamp(), **said)
    with later(plane, 120) as flags:
        waited = kstale.json("wait", "deploy/web", "--timeout=2s", *AT_ONCE, *flags)
    assert ending(waited)[:2] == (1, result)


@pytest.mark.parametrize(
    ("label", "syncer"),
    [("argocd.argoproj.io/instance", "Argo CD"), ("kustomize.toolkit.fluxcd.io/name", "Flux")],
)
def test_no_rollback_is_offered_that_git_would_undo(plane, kstale, stage, worker, label, syncer):
    running(stage, "web", worker, fields={"meta": {"labels": {label: "shop"}}})
    (old,) = pods_of(stage, "web")
    seconds_pass(2)
    plane.kubectl("-n", stage.name, "set", "image", "deploy/web", "main=registry.test/web:2")
    (new,) = (pod for pod in pods_of(stage, "web", 2) if name_of(pod) != name_of(old))
    fail_pull(stage.api, new)
    (change,) = kstale.json("wait", "deploy/web", *AT_ONCE).items[0]["changes"]
    assert change["advice"].startswith(f"{syncer} manages deployment/web") and not change["fix"]


def test_since_sets_a_problem_aside_once_it_is_older(plane, kstale, api, stage, worker):
    running(stage, "web", worker)
    make_crash(api, pods_of(stage, "web")[0])
    words = ("doctor", "--since=1h", "--skip=lag", "--skip=nodes", "--skip=controllers", PATIENT)
    assert len(kstale.json(*words).report["problems"]) == 1
    with later(plane, 7200) as flags:
        result = kstale.json(*words, *flags)
    assert (result.code, result.report["problems"]) == (0, [])
    assert [problem["setAsideFor"] for problem in result.report["setAside"]] == ["older than 60m"]
