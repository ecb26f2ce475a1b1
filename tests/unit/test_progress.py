"""Generations, conditions and work queues: what is ignored, has failed, or is neither."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.causes.live import LiveQuestions
from kstale.controllers.backlog import waiting_specs
from kstale.lag.evidence.lease import check_control_plane_leases
from kstale.lag.evidence.workqueue import judge_queue
from kstale.lag.replay import MissedWrite
from kstale.metrics.pods import PodChoice, leader_among, metrics_port
from kstale.metrics.scrapes import Scrape
from kstale.model.causes import roots_of
from kstale.model.documents import Document
from kstale.model.failures import RequestError
from kstale.model.quantities import quantity
from kstale.model.resources import JOBS, NAMESPACES, NODES, PODS, Resource, Resources
from kstale.model.statuses import observed_generation, read_status
from kstale.support.errors import UsageError
from kstale.why.explanation import explain
from kstale.why.failures import find_failures
from tests.sandbox.staging import owned_by
from tests.unit.in_memory import SERVED, WIDGETS, ago, body, find, node, operator, view_of

MACHINES = Resource("kubevirt.io", "v1", "virtualmachines", "VirtualMachine", True)


def condition(kind, status, reason="", generation=None, age=7200, **fields):
    fields |= {"observedGeneration": generation, "lastTransitionTime": ago(age)}
    return {"type": kind, "status": status, "reason": reason, **fields}


def widget(status, generation=5, spec=None, name="w", **meta):
    written = [{"manager": "kubectl", "time": ago(3650), "fieldsV1": {"f:spec": {}}}]
    meta = {
        "generation": generation,
        "managedFields": written,
        "creationTimestamp": ago(9000),
    } | meta
    return body("Widget", name, meta=meta, spec=spec or {}, status=status)


def unseen_in(view, resource=WIDGETS):
    waiting = waiting_specs(view, resource)
    return [each.work.object.name for each in waiting if not each.may_be_for_another]


def answer_about(target, *others):
    view = view_of(target, *others)
    (answer,) = explain(view, find(view, target), 0.001, LiveQuestions()).items
    return answer


def why(target, *others):
    answer = answer_about(target, *others)
    return answer.state, *(root.reason for root in roots_of(answer.causes).values())


READY = condition("Ready", "True")
MISLEADING = {
    "Argo Rollout": widget({"observedGeneration": "4"}),
    "Argo Rollout, early": widget({"observedGeneration": "5b9c7d"}),
    "Flux Kustomization, waiting": widget(
        {"observedGeneration": 3, "conditions": [condition("Ready", "False", "NotReady", 5)]}
    ),
    "Flux HelmRelease, retrying": widget(
        {"observedGeneration": 4, "conditions": [condition("Reconciling", "True", "", 5)]}
    ),
    "Flux, suspended": widget({"observedGeneration": 4}, spec={"suspend": True}),
    "Strimzi": widget(
        {"observedGeneration": 4}, annotations={"strimzi.io/pause-reconciliation": "true"}
    ),
    "Cluster API": widget({"observedGeneration": 4}, annotations={"cluster.x-k8s.io/paused": ""}),
    "Crossplane, paused": widget(
        {"observedGeneration": 4}, annotations={"crossplane.io/paused": "true"}
    ),
    "Crossplane, without one": widget({"conditions": [READY]}),
    "cert-manager, Prometheus": widget({"conditions": [condition("Ready", "True", "", 5)]}),
    "Gateway API route": widget(
        {
            "parents": [
                {"conditions": [condition("Accepted", "True", "", generation)]}
                for generation in (2, 5)
            ]
        }
    ),
    "Karpenter": widget(
        {"nodeClassObservedGeneration": 1, "conditions": [condition("Ready", "True", "", 5)]}
    ),
    "ExternalSecret": widget({"syncedResourceVersion": "4-abc", "conditions": [READY]}),
    "KEDA, ACK": widget({"ackResourceMetadata": {}, "conditions": [READY]}),
    "Rook": widget({"observedGeneration": -1, "phase": "Ready"}),
    "a boolean": widget({"observedGeneration": True}),
    "a status that is text": widget("fine"),
    "being deleted": widget({"observedGeneration": 4}, deletionTimestamp=ago(5)),
}


@pytest.mark.parametrize("kind", MISLEADING)
def test_a_misleading_generation_raises_no_alarm(kind):
    view = view_of(MISLEADING[kind], widget({"observedGeneration": 4}, name="late"), operator(0))
    assert unseen_in(view) == ["late"]


@pytest.mark.parametrize(
    "resource",
    [replace(MACHINES, status_subresource=True), replace(WIDGETS, status_subresource=False)],
)
def test_a_virtual_machine_and_a_type_without_the_subresource_are_not_judged(resource):
    late = widget({"observedGeneration": 4}) | {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
    }
    assert unseen_in(view_of(late, served=Resources([resource, NAMESPACES])), resource) == []


def event(kind, age, reporter="acme"):
    fields = {"type": kind, "reason": "Retry", "message": "m", "reportingComponent": reporter}
    return body("Event", "e", involvedObject={"uid": "w"}, lastTimestamp=ago(age), **fields)


def trailing(*conditions):
    return widget({"observedGeneration": 4, "conditions": conditions})


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([trailing(READY), operator(1)], ("ignored", "ControllerSilent")),
        ([trailing(READY), operator(0)], ("ignored", "ControllerDown")),
        ([trailing(READY)], ("ignored", "ControllerNotVisible")),
        ([trailing(READY), operator(1), event("Normal", 60)], ("progressing", "ControllerBusy")),
        ([trailing(READY), operator(1), event("Warning", 60)], ("blocked", "ControllerFailing")),
        (
            [trailing(READY), operator(1), event("Warning", 60, "kyverno")],
            ("ignored", "ControllerSilent"),
        ),
        ([trailing(READY), operator(1), event("Normal", 3700)], ("ignored", "ControllerSilent")),
        (
            [trailing(condition("Ready", "False", "SyncFailed")), operator(1)],
            ("blocked", "ControllerFailing"),
        ),
        (
            [trailing(condition("Ready", "False", "SyncFailed")), operator(0)],
            ("ignored", "ControllerDown"),
        ),
        ([trailing(condition("Ready", "Unknown", age=30))], ("progressing", "ControllerBusy")),
        (
            [widget(None, 1), widget({"observedGeneration": 5}, name="x")],
            ("ignored", "ControllerNotVisible"),
        ),
    ],
)
def test_a_status_that_trails_is_ignored_unless_its_controller_is_at_work(bodies, expected):
    assert why(*bodies) == expected
    assert unseen_in(view_of(*bodies)) == ["w"] * (expected[0] == "ignored")


def seen(*conditions, **status):
    return widget({"observedGeneration": 5, "conditions": conditions, **status})


@pytest.mark.parametrize(
    ("target", "state", "has_failed"),
    [
        (seen(), "settled", False),
        (seen(READY, condition("Progressing", "True", "NewReplicaSetAvailable")), "settled", False),
        (seen(READY, condition("Stalled", "True", generation=4)), "settled", False),
        (seen(condition("Degraded", "False")), "settled", False),
        (seen(READY, condition("Synced", "False")), "blocked", True),
        (seen(condition("Stalled", "True")), "blocked", True),
        (seen({"type": "ComparisonError", "message": "m"}), "blocked", True),
        (seen(phase="Failed"), "blocked", True),
        (seen(phase="Failed", finishedAt=ago(7200)), "blocked", False),
        (seen(condition("Ready", "False", "DependencyNotReady")), "blocked", False),
        (seen(condition("Ready", "False", "Creating", age=60)), "progressing", False),
        (
            seen(condition("Ready", "False"), condition("Issuing", "True", age=2)),
            "progressing",
            False,
        ),
        (seen(condition("Ready", "Unknown", age=30 * 86400)), "unknown", False),
        (seen(state="Error", message="cannot connect"), "blocked", True),
        (seen(error="cannot connect"), "blocked", True),
        (seen(ready=False), "blocked", False),
        (seen(replicas=3, readyReplicas=0), "blocked", False),
        (seen(phase="Ready", health="red"), "blocked", True),
        (seen(condition("Synced", "True"), phase="CreateFailed"), "blocked", True),
        (seen(READY, condition("ReconcileFailed", "True")), "blocked", True),
        (seen(READY, condition("NoError", "True")), "settled", False),
        (seen(condition("NotReady", "True")), "blocked", False),
        (seen(condition("Succeeded", "False", "TaskRunCancelled")), "blocked", False),
        (trailing(condition("Ready", "False", "ReconcileFailed", 4)), "blocked", True),
        (seen(condition("Frobnicated", "False", message="m")), "unknown", False),
        (seen(phase="Wobbly"), "unknown", False),
        (widget({"conditions": [READY]}), "unknown", False),
        (widget({"conditions": [READY]}, generation=1), "settled", False),
        (widget(None), "unknown", False),
        (widget({"phase": "Failed"}, spec={"suspend": True}), "paused", False),
    ],
)
def test_a_status_is_read_by_convention_and_never_guessed(target, state, has_failed):
    assert why(target, operator(1))[0] == state
    assert bool(find_failures(view_of(target), [WIDGETS], None)) == has_failed


def test_work_that_a_dead_controller_left_half_done_is_not_progress():
    assert why(seen(phase="Provisioning"), operator(0)) == ("ignored", "ControllerDown")


def test_an_owners_pause_holds_what_it_owns_and_ownership_cycles_end():
    parent = widget({}, name="parent", spec={"paused": True})
    child = widget({"observedGeneration": 4}, ownerReferences=[owned_by(parent, controller=True)])
    assert why(child, parent) == ("paused", "Paused")
    loop = seen(READY)
    loop["metadata"]["ownerReferences"] = [owned_by(loop, controller=True)]
    assert why(loop) == ("settled",)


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
    assert [each.object.name for each in find_failures(view_of(*jobs), [JOBS], None)] == ["fresh"]
    assert why(jobs[0]) == ("blocked", "JobFailed")
    assert why(nightly, *jobs)[0] == "unknown"
    assert why(job("held", suspend=True)) == ("paused", "Paused")


def test_an_owner_answers_for_its_latest_run_but_not_for_what_it_has_suspended():
    owner, failed = seen(READY), condition("Failed", "True", age=5)
    served = [replace(each, status_subresource=True) for each in SERVED.preferred]

    def state(*parts):
        view = view_of(owner, *parts, served=Resources(served))
        return explain(view, find(view, owner), 0.001, LiveQuestions()).items[0].state

    broken = job("migrate", failed, owners=[owner])
    retried = job("again", condition("Complete", "True"), age=3, owners=[owner])
    idle = body("CronJob", "backup", owners=[owner], spec={"suspend": True})
    assert [state(broken), state(broken, retried), state(idle)] == ["blocked", "settled", "settled"]


def test_a_wait_that_a_controller_is_allowed_does_not_last_for_ever():
    retrying = body("Job", "j", status={"failed": 5})
    spec, status = {"replicas": 1, "minReadySeconds": 10}, {"observedGeneration": 1}
    empty = body("StatefulSet", "db", meta={"generation": 1}, spec=spec, status=status)
    assert why(retrying)[0] == why(empty)[0] == "ignored"


@pytest.mark.parametrize(("ready", "unseen"), [(0, ["new"]), (1, [])])
@pytest.mark.parametrize("status", [None, {"observedGeneration": -1}], ids=["none", "Flux"])
def test_an_object_with_no_status_is_unseen_only_if_its_controller_is_broken(status, ready, unseen):
    assert unseen_in(view_of(seen(), widget(status, 1, name="new"), operator(ready))) == unseen


def test_nodes_that_may_not_be_read_are_a_note():
    view = view_of(pod(READY), unreadable=[NODES])
    report = explain(view, find(view, pod()), 5, LiveQuestions())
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
        ([pod(state={"terminated": {"exitCode": 1}}), node()], ("blocked", "Crashing")),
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
        ({"rollingUpdate": {"partition": 1}}, None, ("settled",)),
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


def lease(name, holder, age, namespace="shop"):
    spec = {"holderIdentity": holder, "renewTime": ago(age), "leaseDurationSeconds": 15}
    return body("Lease", name, namespace=namespace, spec=spec)


@pytest.mark.parametrize(
    ("holder", "age", "status"),
    [("a", 2, "fresh"), ("a", 600, "stale"), ("", 2, "behind"), ("", 600, "stale")],
)
def test_the_schedulers_lease_is_stale_once_no_handover_can_explain_it(holder, age, status):
    view = view_of(lease("kube-scheduler", holder, age, "kube-system"))
    assert [(r.name, r.status) for r in check_control_plane_leases(view, 5).items] == [
        ("kube-scheduler", status)
    ]


def scrape(at, depth=0, longest=0, busy=0, workers=1, adds=9, started=-1000, **results):
    return Scrape(
        "operator",
        at,
        started=started,
        queue_depths={"w": depth},
        longest_running={"w": longest},
        queue_adds={"w": adds},
        reconciles={"w": Counter({"success": 9} | results)},
        busy_workers={"w": busy},
        workers={"w": workers},
    )


WRITE = MissedWrite(1, "changed", "shop", "w")


@pytest.mark.parametrize(
    ("first", "last", "write", "status"),
    [
        ({}, {}, None, "idle"),
        ({}, {"adds": 10, "success": 10}, WRITE, "fresh"),
        ({}, {}, WRITE, "unknown"),
        ({}, {"adds": 11, "requeue_after": 2}, WRITE, "unknown"),
        ({"depth": 4}, {"depth": 4}, None, "stale"),
        ({"depth": 4, "started": -5}, {"depth": 4, "started": -5}, None, "syncing"),
        ({"depth": 4}, {"depth": 4, "success": 20, "busy": 1}, None, "idle"),
        ({"depth": 4, "busy": 1}, {"depth": 4, "busy": 1, "longest": 90}, None, "unknown"),
        ({"depth": 4, "busy": 1}, {"depth": 4, "busy": 1, "longest": 900}, None, "stale"),
        ({"busy": 1}, {"busy": 1, "longest": 900}, None, "unknown"),
        ({}, {"depth": 1, "busy": 1, "workers": 4, "longest": 900}, None, "unknown"),
        ({}, {"adds": 10, "busy": 1}, WRITE, "unknown"),
        ({}, {"adds": 11, "error": 1}, WRITE, "unknown"),
        ({}, {"adds": 11, "error": 1, "depth": 1}, WRITE, "unknown"),
        ({"depth": 4}, {"adds": 10, "success": 10, "depth": 4}, WRITE, "fresh"),
        ({"depth": 4990}, {"depth": 5089, "adds": 109, "success": 10}, WRITE, "unknown"),
        ({}, {"error": 5}, None, "unknown"),
        ({"success": 0, "error": 50}, {"success": 0, "error": 50}, None, "unknown"),
        ({"depth": 4}, {"depth": 4, "started": 3}, None, "unknown"),
    ],
)
def test_only_a_queue_that_surely_hangs_is_stale(first, last, write, status):
    assert judge_queue("w", [scrape(0, **first), scrape(6, **last)], write, 5).status == status


def test_a_burst_of_conflicts_is_given_the_threshold_to_pass():
    def judge(last):
        verdict = judge_queue("w", [scrape(0), last], WRITE, 5)
        return verdict.status, verdict.settled

    assert judge(scrape(0.3, adds=14, error=5)) == ("unknown", False)
    assert judge(scrape(0.6, adds=19, error=9, success=10)) == ("fresh", True)
    assert judge(scrape(5.1, adds=99, error=90)) == ("unknown", True)


def test_an_operator_that_always_requeues_is_not_said_to_be_blind():
    verdict = judge_queue("w", [scrape(0), scrape(6, adds=10, requeue_after=1)], WRITE, 5)
    assert verdict.status == "unknown" and "its own retries" in verdict.note


def pod_document(*others, meta=None, **container):
    view = view_of(body("Pod", "p", meta=meta, spec={"containers": [container]}), *others)
    return view, view.body(PODS, Document, "shop", "p")


def test_the_metrics_port_is_found_in_arguments_ports_annotations_and_services():
    spec = {"selector": {"a": "b"}, "ports": [{"name": "https", "targetPort": 8443}]}
    service = body("Service", "x-controller-manager-metrics-service", spec=spec)
    health = [{"name": "health", "containerPort": 8081}]
    found = [
        pod_document(args=["--metrics-bind-address=:8443"], ports=health),
        pod_document(command=["/manager", "--metrics-addr", "127.0.0.1:9090"]),
        pod_document(ports=[*health, {"name": "http-prom", "containerPort": 9402}]),
        pod_document(meta={"annotations": {"prometheus.io/port": "9000"}}),
        pod_document(service, meta={"labels": {"a": "b"}}, ports=health),
        pod_document(service, ports=health),
    ]
    assert [metrics_port(*each) for each in found] == [8443, 9090, 9402, 9000, 8443, 8080]
    with pytest.raises(RequestError, match="turn its metrics off"):
        metrics_port(*pod_document(args=["--metrics-bind-address=0"]))


def test_the_leader_is_the_pod_with_the_freshest_lease():
    pods = [body("Pod", name) for name in ("op-1", "op-10", "op-2")]
    view = view_of(*pods, lease("old", "op-2_a", 900), lease("new", "op-10_b", 1))
    assert leader_among(view, view.bodies(PODS, Document)).metadata.name == "op-10"


@pytest.mark.parametrize("text", ["pod", "ns/svc/name", "ns/name:0", "ns/name:99999", "ns/a/b/c"])
def test_a_pod_source_that_names_nothing_is_a_usage_error(text):
    with pytest.raises(UsageError, match="NAMESPACE/deploy/NAME"):
        PodChoice.parse(text)


def test_sizes_compare_across_units():
    assert quantity("1Gi") == quantity("1024Mi") > quantity("1G") == quantity("1e9") > quantity("x")


KEYS = st.sampled_from(
    ["observedGeneration", "conditions", "parents", "phase", "type", "status", "reason", "error"]
)
ANY_STATUS = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | st.sampled_from(["Ready", "False", "3"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(ANY_STATUS)
def test_no_status_is_too_odd_to_read(status):
    observed = observed_generation(WIDGETS, status)
    assert observed is None or (type(observed) is int and observed > 0)
    assert isinstance(read_status(status, 5).text, str)
    assert why(widget(status), operator(1))[0] != "settled" or observed >= 5


TAINTED = "2 node(s) had untolerated taint(s)"


def advice_on(target, *others):
    (root,) = roots_of(answer_about(target, *others).causes).values()
    return root.advice


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ("1 Insufficient cpu, 1 node(s) had untolerated taint(s)", "Add room"),
        ("2 node(s) had untolerated taint(s)", "Clear what the taint stands for"),
        ("2 node(s) didn't match Pod's node affinity/selector", "Label a Node"),
        ("1 node(s) had untolerated taint {a: 1}, 1 node(s) had untolerated taint {b: }", "Clear"),
        (f"1 node(s) didn't have free ports for the requested pod ports, {TAINTED}", "Free its"),
        (f"1 node(s) didn't match pod anti-affinity rules, {TAINTED}", "Add a Node, or relax"),
        (f"1 node(s) had volume node affinity conflict, {TAINTED}", "Add a Node that can attach"),
        (f"1 node(s) were unschedulable, {TAINTED}", "Uncordon"),
        (f"1 node(s) displeased a plugin, {TAINTED}", "Add a Node that suits"),
        ("1 Insufficient cpu, 1 node(s) were unschedulable", "Add room, or ask for less. A cordon"),
        (f"{TAINTED}. preemption: 0/2 nodes are available: 2 Preemption is not helpful", "Clear"),
    ],
)
def test_the_advice_fits_the_schedulers_reason(refusal, advice):
    message = f"0/2 nodes are available: {refusal}."
    refused = condition("PodScheduled", "False", "Unschedulable", message=message)
    pending = body("Pod", "p", spec={}, status={"phase": "Pending", "conditions": [refused]})
    assert advice_on(pending).startswith(advice)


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
    event = body("Event", "e", involvedObject={"uid": "data"}, **said)
    assert advice_on(claim, event).startswith(advice)
