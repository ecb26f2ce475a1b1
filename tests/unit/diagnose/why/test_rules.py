"""The rules for Jobs, Pods, StatefulSets and claims."""

import pytest
from msgspec.structs import replace

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.why.explanation import explain
from kstale.model.resources import NODES, Resources
from tests.sandbox.staging import owned_by
from tests.unit.diagnose.doctor.asking import problems_in
from tests.unit.diagnose.why.asking import (
    READY,
    condition,
    event,
    root_of,
    why,
    widget,
)
from tests.unit.in_memory import SERVED, THRESHOLD, ago, body, find, node, view_of


def job(name, *conditions, age=60, owners=(), **spec):
    status = {"startTime": ago(age), "conditions": conditions}
    meta = {"creationTimestamp": ago(age)}
    return body("Job", name, meta=meta, owners=owners, spec=spec, status=status)


def test_a_failed_job_counts_until_it_is_old_or_a_later_one_has_run():
    nightly, failed = body("CronJob", "nightly"), condition("Failed", "True", age=30)
    jobs = [
        job("fresh", failed),
        job("old", condition("Failed", "True")),
        job("superseded", failed, age=120, owners=[nightly]),
        job("latest", condition("Complete", "True"), owners=[nightly]),
    ]
    assert [each.root.object.name for each in problems_in(nightly, *jobs)] == ["fresh"]
    assert why(jobs[0]) == ("blocked", "JobFailed")
    assert why(nightly, *jobs)[0] == "unknown"
    assert why(job("held", suspend=True)) == ("paused", "Paused")


def test_an_owner_answers_for_its_latest_run_but_not_for_what_it_has_suspended():
    owner, failed = (
        widget({"observedGeneration": 5, "conditions": [READY]}),
        condition("Failed", "True", age=5),
    )
    served = [replace(each, status_subresource=True) for each in SERVED.preferred]

    def state(*parts):
        view = view_of(owner, *parts, served=Resources(served))
        return explain(view, [find(view, owner)], THRESHOLD, LiveQuestions()).items[0].state

    broken = job("migrate", failed, owners=[owner])
    retried = job("again", condition("Complete", "True"), age=3, owners=[owner])
    idle = body("CronJob", "backup", owners=[owner], spec={"suspend": True})
    assert [state(broken), state(broken, retried), state(idle)] == ["blocked", "settled", "settled"]


def test_a_wait_that_a_controller_is_allowed_does_not_last_for_ever():
    retrying = body("Job", "j", status={"failed": 5})
    spec, status = {"replicas": 1, "minReadySeconds": 10}, {"observedGeneration": 1}
    empty = body("StatefulSet", "db", meta={"generation": 1}, spec=spec, status=status)
    assert why(retrying)[0] == why(empty)[0] == "ignored"


def test_nodes_that_may_not_be_read_are_a_note():
    view = view_of(pod(READY), unreadable=[NODES])
    report = explain(view, [find(view, pod())], 5, LiveQuestions())
    assert (report.items[0].state, len(report.notes), report.gaps) == ("settled", 1, [])


def pod(*conditions, age=30, name="p", owners=(), deleted=None, **container):
    status = {"phase": "Running", "conditions": conditions}
    status["containerStatuses"] = [{"name": "main", **container}] if container else []
    meta = {"creationTimestamp": ago(age)}
    spec = {"nodeName": "worker"}
    return body(
        "Pod", name, meta=meta, owners=owners, deleted=deleted, grace=30, spec=spec, status=status
    )


DIED = {"terminated": {"exitCode": 137, "finishedAt": ago(3)}}
RUNNING = {"running": {}}


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([pod(READY), node()], ("settled",)),
        ([pod(READY), node(ready="Unknown")], ("blocked", "NodeNotReady")),
        ([node(ready="Unknown")], ("blocked", "NodeNotReady")),
        (
            [pod(READY, ready=True, restartCount=212, lastState=DIED), node()],
            ("blocked", "Crashing"),
        ),
        ([pod(READY, ready=True, restartCount=1, lastState=DIED), node()], ("settled",)),
        ([pod(READY)], ("blocked", "NodeGone")),
        ([pod(), node()], ("progressing", "InProgress")),
        ([pod(age=300), node()], ("ignored", "KubeletSilent")),
        (
            [pod(condition("Ready", "False", age=20), state=RUNNING), node()],
            ("progressing", "InProgress"),
        ),
        ([pod(condition("Ready", "False"), state=RUNNING), node()], ("blocked", "NotReady")),
        ([pod(state=DIED), node()], ("progressing", "InProgress")),
        ([pod(state=DIED, restartCount=2), node()], ("blocked", "Crashing")),
        ([pod(age=3000, state={"terminated": {"exitCode": 1}}), node()], ("blocked", "Crashing")),
        ([pod(state={"terminated": {"exitCode": 0}}), node()], ("progressing", "InProgress")),
        (
            [pod(state={"waiting": {"reason": "RunContainerError"}}), node()],
            ("blocked", "ContainerFailed"),
        ),
    ],
)
def test_a_pod_is_judged_by_its_node_and_its_containers(bodies, expected):
    assert why(*bodies) == expected


@pytest.mark.parametrize(
    ("strategy", "deleted", "expected"),
    [
        ({"rollingUpdate": {"partition": 1}}, None, ("paused", "Paused")),
        ({"type": "OnDelete"}, None, ("paused", "Paused")),
        ({}, None, ("ignored", "ControllerUnknown")),
        ({}, 5, ("progressing", "InProgress")),
        ({}, 600, ("blocked", "KubeletNotDone")),
    ],
)
def test_a_stateful_set_with_an_old_pod(strategy, deleted, expected):
    spec, status = {"replicas": 1, "updateStrategy": strategy}, {"observedGeneration": 2}
    db = body("StatefulSet", "db", meta={"generation": 2}, spec=spec, status=status)
    assert why(db, pod(READY, owners=[db], deleted=deleted), node()) == expected


TAINTED = "2 node(s) had untolerated taint(s)"


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ("1 Insufficient cpu, 1 node(s) had untolerated taint(s)", "Add room"),
        ("2 node(s) had untolerated taint(s)", "Every Node has a taint"),
        ("2 node(s) didn't match Pod's node affinity/selector", "Label a Node"),
        ("1 node(s) had untolerated taint {a: 1}, 1 node(s) had untolerated taint {b: }", "Every"),
        (f"1 node(s) didn't have free ports for the requested pod ports, {TAINTED}", "Free its"),
        (f"1 node(s) didn't match pod anti-affinity rules, {TAINTED}", "Add a Node, or relax"),
        (f"1 node(s) had volume node affinity conflict, {TAINTED}", "Add a Node that can attach"),
        (f"1 node(s) were unschedulable, {TAINTED}", "Uncordon"),
        (f"1 node(s) displeased a plugin, {TAINTED}", "Add a Node that suits"),
        ("1 Insufficient cpu, 1 node(s) were unschedulable", "Add room, or ask for less. A cordon"),
        (f"{TAINTED}. preemption: 0/2 nodes are available: 2 Preemption is not helpful", "Every"),
    ],
)
def test_the_advice_fits_the_schedulers_reason(refusal, advice):
    message = f"0/2 nodes are available: {refusal}."
    refused = condition("PodScheduled", "False", "Unschedulable", message=message)
    pending = body("Pod", "p", spec={}, status={"phase": "Pending", "conditions": [refused]})
    assert root_of(pending).advice.startswith(advice)


@pytest.mark.parametrize(
    ("kind", "reason", "advice"),
    [
        ("Normal", "ExternalProvisioning", "Its provisioner has said nothing"),
        ("Warning", "ProvisioningFailed", "See its events"),
    ],
)
def test_a_silent_provisioner_is_told_from_a_failing_one(kind, reason, advice):
    meta = {"creationTimestamp": ago(600)}
    claim = body("PersistentVolumeClaim", "data", meta=meta, spec={}, status={"phase": "Pending"})
    said = {"type": kind, "reason": reason, "message": "waiting", "lastTimestamp": ago(10)}
    warning = body("Event", "e", involvedObject={"uid": "data"}, **said)
    assert root_of(claim, warning).advice.startswith(advice)


@pytest.mark.parametrize(
    ("age", "reasons", "expected"),
    [
        (10, ["ExternalProvisioning"], ("progressing", "InProgress")),
        (600, ["ExternalProvisioning"], ("blocked", "ClaimUnbound")),
        (600, ["ExternalProvisioning", "Provisioning"], ("blocked", "ClaimUnbound")),
    ],
)
def test_a_provisioner_that_stays_silent_is_suspected_only_after_minutes(age, reasons, expected):
    meta = {"creationTimestamp": ago(age)}
    claim = body("PersistentVolumeClaim", "data", meta=meta, spec={}, status={"phase": "Pending"})
    events = [event(claim, reason, "waiting", kind="Normal") for reason in reasons]
    assert why(claim, *events) == expected
    is_suspected = root_of(claim, *events).advice.startswith("Its provisioner has said nothing")
    assert is_suspected == (age == 600 and "Provisioning" not in reasons)


def test_a_stateful_sets_broken_old_pod_is_to_be_deleted():
    def database(image):
        spec = {"replicas": 1, "template": {"spec": {"containers": [{"image": image}]}}}
        status = {"observedGeneration": 1, "replicas": 1, "updateRevision": image}
        return body("StatefulSet", "db", meta={"generation": 1}, spec=spec, status=status)

    pulling = {"waiting": {"reason": "ErrImagePull", "message": "not found"}}
    old = pod(name="db-0", state=pulling, image="typo")
    old["spec"]["containers"] = [{"name": "main", "image": "typo"}]
    old["metadata"]["labels"] = {"controller-revision-hash": "typo"}
    old["metadata"]["ownerReferences"] = [owned_by(database("typo"), controller=True)]
    assert why(database("typo"), old, node()) == ("blocked", "ImagePullFailed")
    root = root_of(database("mended"), old, node())
    assert root.reason == "OldRevision" and root.fix[0].startswith("kstale delete pod/db-0")
