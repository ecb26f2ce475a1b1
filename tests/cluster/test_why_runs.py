"""`why` on Jobs, schedules, and what a Pod's status can mislead about."""

import time
from datetime import datetime

from tests.cluster.reports import chains, root, verdict, why
from tests.sandbox.api import path_of
from tests.sandbox.processes import eventually
from tests.sandbox.staging import CONTAINERS, name_of, owned_by, timestamp, unique
from tests.sandbox.workloads import (
    RUNNING,
    bind,
    container_status,
    cron_job,
    ended,
    fail_pull,
    has_status,
    job_spec,
    later,
    make_crash,
    make_ready,
    pods_of,
    report_container,
    workload,
)

HOUR, DAY = 3600, 86400
SIDECAR = CONTAINERS[0] | {"name": "proxy"}
NATIVE_SIDECAR = SIDECAR | {"restartPolicy": "Always"}


def job(stage, name, node, spec=None, fields=None, **pod):
    """A Job and its Pod, once it has counted that."""
    spec = job_spec(name, spec, nodeName=name_of(node), **pod)
    made = stage.make("batch/v1", "Job", name, spec=spec, **(fields or {}))
    has_status(stage.api, made, lambda status: status.get("active"))
    return made, pods_of(stage, name)[0]


def test_a_job_that_hangs_under_forbid_is_named_with_the_runs_that_it_cost(
    plane, kstale, api, stage, worker
):
    # The yearly schedule keeps the controller from starting a run of its own meanwhile.
    hourly = cron_job(stage, "hourly", "@yearly", concurrencyPolicy="Forbid")
    run, pod = job(stage, "run", worker, fields={"owners": [owned_by(hourly, controller=True)]})
    report_container(api, pod, "Running", state=RUNNING)
    api.set_status(hourly, active=[owned_by(run) | {"namespace": stage.name}])
    api.patch(hourly, {"spec": {"schedule": "@every 1h"}})
    assert verdict(kstale.json("why", "cj/hourly"))[:2] == (0, "progressing")
    with later(plane, 3 * DAY + 60) as flags:
        result, own = (kstale.json("why", name, *flags) for name in ("cj/hourly", "job/run"))
    assert verdict(result) == verdict(own) == (1, "blocked", "RunOverdue")
    assert "job/run has run for 3d; 72 runs were skipped" in root(result.items[0])["message"]


def test_a_cron_job_is_held_against_its_schedule(plane, kstale, stage):
    with plane.manager_relay.stalled():
        made = cron_job(stage, "often", "* * * * *")["metadata"]["creationTimestamp"]
        cron_job(stage, "hasty", "* * * * *", startingDeadlineSeconds=0)
        cron_job(stage, "never", "0 0 31 2 *", timeZone="Asia/Tokyo")
        new = kstale.json("why", "cj")
        # Five runs are overdue from 30 s after the fifth full minute, and six a minute later.
        minute = datetime.fromisoformat(made).replace(second=0).timestamp()
        with later(plane, minute + 5 * 60 + 32 - time.time()) as flags:
            often, hasty, never = (
                kstale.json("why", f"cj/{name}", "--threshold=200ms", *flags)
                for name in ("often", "hasty", "never")
            )
    assert new.code == never.code == 0 and "is never due" in never.out
    assert verdict(often)[:2] == (1, "ignored") and chains(often.items[0])[0][0] == "ScheduleMissed"
    assert "has missed 5 runs of its schedule" in often.out
    assert verdict(hasty) == (1, "blocked", "ScheduleMissed") and "is only 0" in hasty.out
    stage.api.call("DELETE", f"/apis/batch/v1/namespaces/{stage.name}/cronjobs")


def test_a_sidecar_hides_no_fault_of_the_main_container(plane, kstale, api, stage, worker):
    def report(pod, main, proxy=RUNNING, phase="Running"):
        statuses = [container_status(state=main), container_status("proxy", state=proxy)]
        if "initContainers" in pod["spec"]:
            api.set_status(
                pod, phase=phase, containerStatuses=statuses[:1], initContainerStatuses=statuses[1:]
            )
        else:
            api.set_status(pod, phase=phase, containerStatuses=statuses)

    both, native = {"containers": [*CONTAINERS, SIDECAR]}, {"initContainers": [NATIVE_SIDECAR]}
    report(job(stage, "failed", worker, **both)[1], ended(1, ago=2 * HOUR))
    report(job(stage, "done", worker, **both)[1], ended(0, ago=2 * HOUR))
    waiting = {"waiting": {"reason": "PodInitializing"}}
    report(job(stage, "waits", worker, **native)[1], waiting, phase="Pending")
    killed, pod = job(stage, "killed", worker, {"backoffLimit": 0}, **native)
    report(pod, ended(137, reason="OOMKilled"), ended(143), phase="Failed")
    has_status(api, killed, lambda status: status.get("conditions"))
    with later(plane, 3 * DAY) as flags:
        answers = kstale.json("why", "jobs", *flags).items
    said = {each["object"]["name"]: root(each)["message"] for each in answers}
    assert {each["state"] for each in answers} == {"blocked"}
    assert "crashed in container main (exit code 1" in said["failed"]
    assert "but container proxy keeps it running" in said["done"]
    assert "has waited 3d to start container main" in said["waits"]
    assert "crashed in container main (exit code 137, OOMKilled" in said["killed"]


def test_a_job_whose_fate_is_sealed_has_failed_though_its_pod_lingers(kstale, api, stage, worker):
    late, _ = job(stage, "late", worker, terminationGracePeriodSeconds=600)
    api.patch(late, {"spec": {"activeDeadlineSeconds": 1}})
    has_status(api, late, lambda status: status.get("terminating") and not status.get("active"))
    assert [each["type"] for each in api.get(late)["status"]["conditions"]] == ["FailureTarget"]
    assert verdict(kstale.json("why", "job/late")) == (1, "blocked", "JobFailed")


def test_a_job_that_waits_on_purpose_blames_no_controller(plane, kstale, api, stage, worker):
    rule = {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [42]}}
    ignoring, pod = job(stage, "ignoring", worker, {"podFailurePolicy": {"rules": [rule]}})
    grace = {"terminationGracePeriodSeconds": 3600}
    patient, leaving = job(stage, "patient", worker, {"podReplacementPolicy": "Failed"}, **grace)
    api.delete(leaving)
    has_status(api, patient, lambda status: status.get("terminating") and not status.get("active"))
    # Its back-off runs from the time at which the container ended.
    report_container(api, pod, "Failed", state=ended(42, ago=-HOUR))
    has_status(api, ignoring, lambda status: not status.get("active"))
    with later(plane, 540) as flags:
        result = kstale.json("why", "jobs", "--threshold=200ms", *flags)
    assert [each["state"] for each in result.items] == ["progressing"] * 2
    assert "after a failed Pod" in result.out and "only once the last one has ended" in result.out


def test_a_stateful_sets_broken_old_pod_is_to_be_deleted(kstale, api, stage, worker):
    db = workload(stage, "db", "StatefulSet", container={"image": "typo"}, nodeName=name_of(worker))
    fail_pull(api, pods_of(stage, "db")[0])
    assert verdict(why(kstale, "sts/db")) == (1, "blocked", "ImagePullFailed")
    api.patch(db, {"spec": {"template": {"spec": {"containers": CONTAINERS}}}})
    has_status(api, db, lambda status: status.get("observedGeneration") == 2)
    result = why(kstale, "sts/db")
    assert verdict(result) == (1, "blocked", "OldRevision")
    assert root(result.items[0])["fix"][0].startswith("kstale delete pod/db-0")


def test_a_partition_that_holds_back_every_pod_is_a_pause(kstale, api, stage, worker):
    held = {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}
    db = workload(stage, "db", "StatefulSet", nodeName=name_of(worker))
    (pod,) = pods_of(stage, "db")
    make_ready(api, pod)
    api.patch(db, held)
    assert why(kstale, "sts/db").code == 0
    api.patch(db, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    result = why(kstale, "sts/db")
    assert verdict(result) == (1, "paused", "Paused")
    assert kstale.paste(root(result.items[0])["fix"][0]).code == 0
    api.wait_deleting(pod)


def test_a_taint_on_a_daemon_sets_node_is_no_fault(kstale, api, stage):
    nodes = [stage.node(labels={"pool": stage.name}) for _ in range(2)]
    for node in nodes:
        api.patch(node, {"spec": {"taints": None}})
    agent = workload(stage, "agent", "DaemonSet", nodeSelector={"pool": stage.name})
    for pod in pods_of(stage, "agent", 2, placed=False):
        required = pod["spec"]["affinity"]["nodeAffinity"]
        bind(api, pod, next(node for node in nodes if name_of(node) in str(required)))
        make_ready(api, pod)
    has_status(api, agent, lambda status: status.get("numberAvailable") == 2)
    api.patch(nodes[0], {"spec": {"taints": [{"key": "example.com/a", "effect": "NoSchedule"}]}})

    def has_counted_it():
        # A taint that evicts nothing does not wake the controller, but any edit does.
        edited = api.patch(agent, {"metadata": {"labels": {"edit": unique("e")}}})
        return edited["status"].get("numberMisscheduled")

    eventually(has_counted_it)
    assert verdict(why(kstale, "ds/agent")) == (0, "settled", None)


def test_a_ready_pod_whose_resize_waits_is_not_settled(plane, kstale, api, stage, worker):
    def state(*conditions, seen=2, flags=()):
        ready = {"type": "Ready", "status": "True"}
        api.set_status(
            pod, phase="Running", observedGeneration=seen, conditions=[ready, *conditions]
        )
        return kstale.json("why", "pod/db", *flags)

    def resize(kind, reason):
        dated = {"lastTransitionTime": timestamp(), "message": "the kubelet's words"}
        return {"type": kind, "status": "True", "reason": reason} | dated

    def asking(cpu):
        return {"containers": [CONTAINERS[0] | {"resources": {"requests": {"cpu": cpu}}}]}

    pod = stage.pod("db", worker, spec=asking("1"))
    api.patch(pod, {"spec": asking("2")}, "/resize")
    eventually(lambda: api.call("GET", path_of(pod))["metadata"]["generation"] == 2)
    with later(plane, 120) as flags:
        assert verdict(state(seen=1, flags=flags)) == (1, "ignored", "KubeletSilent")
    for waits in (resize("PodResizePending", "Deferred"), resize("PodResizeInProgress", "Error")):
        result = state(waits)
        assert verdict(result) == (1, "blocked", "ResizeFailed") and "kubelet's words" in result.out
    assert verdict(state()) == (0, "settled", None)


def test_what_may_pass_by_itself_is_told_from_what_cannot(kstale, api, stage, worker):
    answers = {"busy": "pull QPS exceeded", "typo": "manifest unknown", "odd": "something new"}
    for name, answer in answers.items():
        fail_pull(api, stage.pod(name, worker), answer)
    make_crash(api, stage.pod("once", worker), restarts=1)
    make_crash(api, stage.pod("loop", worker))
    items = {each["object"]["name"]: each for each in kstale.json("why", "pods").items}
    assert {name: (each["state"], root(each)["mayPass"]) for name, each in items.items()} == {
        "busy": ("progressing", True),
        "once": ("progressing", True),
        "loop": ("blocked", True),
        "odd": ("blocked", True),
        "typo": ("blocked", False),
    }
    assert all("being retried" in root(items[name])["message"] for name in ("busy", "once"))
    assert "will not pass by itself" in kstale("why", "pod/typo").out


def test_a_secret_that_cannot_be_decrypted_is_what_holds_its_namespace(plane, kstale, api, stage):
    """Last in its file, as it leaves the API server unable to list Secrets."""
    plane.encrypt_secrets()
    stage.make("v1", "Secret", "login", stringData={"password": "hunter2"})
    plane.encrypt_secrets()
    api.delete(stage.namespace)
    has_status(api, stage.namespace, lambda status: "unable to transform" in str(status))
    result = kstale.json("why", f"ns/{stage.name}")
    cause = root(result.items[0])
    assert verdict(result) == (1, "deleting", "Undecryptable"), result.out
    assert (cause["object"]["kind"], cause["object"]["name"]) == ("Secret", "login")
    refused = kstale.json("finalizers", f"ns/{stage.name}", "--patch", "--yes")
    assert refused.items[0]["result"] == "refused" and "--force" not in str(cause["fix"])
