"""Whether a Pod serves: what has been ready gets no grace, and a start gets its own budget."""

import pytest

from tests.unit.diagnose.doctor.asking import problems_in
from tests.unit.diagnose.why.asking import answer_about, condition, event, root_of, why
from tests.unit.diagnose.why.kubelet import (
    HOUR,
    MONTH,
    container,
    deployment,
    ended,
    healthy,
    pod,
    runs,
    waits,
)
from tests.unit.in_memory import body, node

STARTING, UNREADY = ("progressing", "InProgress"), ("blocked", "NotReady")
SLOW_PROBE = {"startupProbe": {"periodSeconds": 10, "failureThreshold": 180}}
SANDBOX = condition("PodReadyToStartContainers", "True", age=90)


def starting(age, **spec):
    return pod(container(runs(age - 2), **spec), age=age)


FINISHED = container(ended(900, 60, 0), name="fetch")
PROBED = pod(container(runs(MONTH), readinessProbe={"periodSeconds": 30}), since=10)


def pull_began(age):
    return event(PROBED, "Pulling", kind="Normal", age=age)


def initialising(age, since_the_last_step, **spec):
    steps = [
        container(ended(since_the_last_step, age - since_the_last_step, 0), name="fetch"),
        container(runs(since_the_last_step), name="migrate"),
    ]
    return pod(container(waits("PodInitializing")), init=steps, age=age, **spec)


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([pod(container(runs(MONTH)), since=1)], UNREADY),
        ([pod(container(runs(MONTH)), since=60)], UNREADY),
        ([starting(300)], STARTING),
        ([starting(700)], UNREADY),
        ([starting(1500, **SLOW_PROBE)], STARTING),
        ([starting(2000, **SLOW_PROBE)], UNREADY),
        ([starting(700, readinessProbe={"initialDelaySeconds": 900})], STARTING),
        (deployment(starting(1500), progressDeadlineSeconds=1800), STARTING),
        (deployment(starting(1900), progressDeadlineSeconds=1800), UNREADY),
        ([initialising(900, since_the_last_step=300)], STARTING),
        ([initialising(900, since_the_last_step=700)], UNREADY),
        # A restart makes it start again, and the kubelet can report that a moment late.
        ([pod(container(runs(20), ended(21, MONTH), restarts=1), since=19)], STARTING),
        ([pod(container(runs(MONTH)), since=HOUR, restartPolicy="Never")], UNREADY),
        ([pod(container(runs(HOUR)), FINISHED, since=900, restartPolicy="Never")], STARTING),
        ([initialising(2 * HOUR, HOUR, restartPolicy="Never")], STARTING),
        ([initialising(9 * HOUR, 8 * HOUR, restartPolicy="Never")], UNREADY),
        # A kubelet that has restarted has not probed it yet.
        ([PROBED], STARTING),
        ([PROBED, event(PROBED, "Unhealthy", age=1)], UNREADY),
        ([pod(container(waits()), age=900), pull_began(890)], STARTING),
        ([pod(container(waits()), age=HOUR), pull_began(HOUR)], ("blocked", "Stalled")),
    ],
)
def test_only_what_has_never_been_ready_gets_time_to_start(bodies, expected):
    assert why(*bodies, node()) == expected


def test_pods_that_stop_being_ready_are_an_outage_at_once():
    site = deployment(*(pod(container(runs(MONTH)), since=30, name=name) for name in "ab"))
    assert answer_about(*site, node()).causes[0].headline == "deployment/web has 0 of 2 Pods ready"
    (problem,) = problems_in(*site, node())
    assert (problem.root.reason, problem.impact) == ("NotReady", "down")


def test_a_fault_that_no_rule_knows_gets_its_most_specific_warning():
    unready = pod(container(runs(MONTH), envFrom=[{"configMapRef": {"name": "app"}}]), since=60)
    settings = body("ConfigMap", "app")
    said = [event(unready, "Unhealthy", "503", age=9), event(unready, "Late", "Back-off x", age=1)]
    quotes = root_of(unready, settings, *said, node()).quotes
    assert [(quote.source, quote.text) for quote in quotes] == [
        ("event Unhealthy", "503"),
    ]


@pytest.mark.parametrize(
    ("kind", "reason", "expected"),
    [
        ("DiskPressure", "KubeletHasDiskPressure", "NodeUnhealthy"),
        ("XfsShutdown", "XfsHasShutdown", "NodeUnhealthy"),
        ("Gpu", "DriverCrashed", "NodeUnhealthy"),
        ("EtcdIsVoter", "MemberNotLearner", "NotReady"),
    ],
)
def test_a_fault_that_no_rule_knows_is_followed_to_what_else_is_unwell(kind, reason, expected):
    worker = node()
    worker["status"]["conditions"].append(condition(kind, "True", reason))
    assert why(pod(container(runs(MONTH)), since=60), worker) == ("blocked", expected)


def creating(name="p", **details):
    return pod(container(waits()), age=100, name=name, **details)


NO_PATH = 'MountVolume.SetUp failed for volume "{}" : hostPath type check failed: /a is not a file'
TIMED_OUT = "Unable to attach or mount volumes: timed out waiting for the condition"
FAILED_MOUNT = event(creating(), "FailedMount", NO_PATH.format("v"), age=95)


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([creating(), FAILED_MOUNT], ("blocked", "SetupFailed")),
        ([creating(more=[SANDBOX]), FAILED_MOUNT], STARTING),
        ([creating(), FAILED_MOUNT, event(creating(), "Pulling", kind="Normal", age=90)], STARTING),
        ([creating(), event(creating(), "NetworkNotReady")], ("blocked", "SetupFailed")),
        (
            [
                creating(),
                event(creating(), "FailedAttachVolume", age=95),
                event(creating(), "SuccessfulAttachVolume", kind="Normal", age=50),
            ],
            STARTING,
        ),
    ],
)
def test_a_failed_set_up_counts_until_the_kubelet_gets_past_it(bodies, expected):
    assert why(*bodies, node()) == expected


def test_the_warning_that_says_why_is_quoted_and_joins_pods_into_one_problem():
    late = event(creating(), "FailedAttachVolume", TIMED_OUT, age=3)
    (quote,) = root_of(creating(), FAILED_MOUNT, late, node()).quotes
    assert "hostPath type check" in quote.text
    other = [creating("q"), event(creating("q"), "FailedMount", NO_PATH.format("w"), age=95)]
    (problem,) = problems_in(creating(), FAILED_MOUNT, *other, node())
    assert {ref.name for ref in problem.affected} == {"p", "q"}


def test_a_static_pods_events_go_by_its_hash():
    mirror = creating()
    mirror["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "hash"}
    said = FAILED_MOUNT | {"involvedObject": {"uid": "hash"}}
    assert why(mirror, said, node()) == ("blocked", "SetupFailed")


@pytest.mark.parametrize(
    ("mount", "more", "expected"),
    [
        ("tls", [], ("blocked", "ReferenceMissing")),
        ("token", [], STARTING),
        ("tls", [SANDBOX], STARTING),
    ],
)
def test_a_volume_is_needed_only_if_it_is_mounted_and_until_it_is(mount, more, expected):
    volumes = [{"name": "tls", "secret": {"secretName": "gone"}}, {"name": "token"}]
    app = container(waits(), volumeMounts=[{"name": mount}])
    assert why(pod(app, age=100, more=more, volumes=volumes), node()) == expected


def test_a_failing_hook_is_quoted_though_it_has_ended_the_container_only_once():
    app = container(waits("PostStartHookError", "exit status 7"), ended(2, 1, 137), restarts=1)
    root = root_of(pod(app, age=10), node())
    assert (root.reason, root.quotes[0].text) == ("ContainerFailed", "exit status 7")


def pulling(name, answer, age):
    said = event(creating(), "Failed", f"Failed to pull image: {answer}", age=age)
    said["metadata"]["name"] = name
    said["involvedObject"]["fieldPath"] = f"spec.containers{{{name}}}"
    return container(waits("ImagePullBackOff"), name=name), said


@pytest.mark.parametrize(
    ("answers", "state", "may_pass"),
    [
        (["i/o timeout", "not found"], "blocked", False),
        (["(Mirrors also failed: [m: manifest unknown]): i/o timeout"], "progressing", True),
        (["(Mirrors also failed: [m: i/o timeout]): manifest unknown"], "blocked", False),
        (["failed to extract layer: content digest sha256:ab: not found"], "progressing", True),
    ],
)
def test_each_pull_is_judged_by_its_own_registrys_answer(answers, state, may_pass):
    failures = [pulling(f"c{n}", answer, age=10 + n) for n, answer in enumerate(answers)]
    containers, events = zip(*failures, strict=True)
    answer = answer_about(pod(*containers, age=100), *events, node())
    assert (answer.state, answer.causes[0].may_pass) == (state, may_pass)


def test_a_cluster_with_no_network_plugin_has_one_problem_and_its_kubelets_are_believed():
    said = "container runtime network not ready: NetworkReady=false"
    unready = {"conditions": [condition("Ready", "False", "KubeletNotReady", message=said)]}
    nodes = [body("Node", name, status=unready) for name in ("worker", "other")]
    etcd, dns = healthy("etcd"), creating("dns")
    assert why(etcd, *nodes) == ("settled",)
    (problem,) = problems_in(etcd, dns, *nodes)
    assert "network plugin" in problem.root.advice
    assert {ref.name for ref in problem.affected if ref.kind == "Pod"} == {"dns"}
