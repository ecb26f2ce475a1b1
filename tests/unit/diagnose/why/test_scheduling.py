"""What keeps a Pod off every Node is found through the objects, whatever the scheduler says."""

import pytest

from tests.unit.diagnose.doctor.asking import problems_in
from tests.unit.diagnose.why.asking import condition, event, root_of, why
from tests.unit.diagnose.why.kubelet import container, deployment, healthy, pod, waits
from tests.unit.in_memory import ago, body, node

USES_DATA = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}


def pending(reason="Unschedulable", **spec):
    refused = condition("PodScheduled", "False", reason, message="words of another release")
    meta, status = {"creationTimestamp": ago(900)}, {"phase": "Pending", "conditions": [refused]}
    return body("Pod", "p", meta=meta, spec=spec, status=status)


def zoned(name, zone, ready="True", *taints):
    made = node(name, ready)
    made["metadata"]["labels"] = {"zone": zone}
    tainted = [{"key": key, "effect": "NoSchedule"} for key in taints]
    is_cordoned = "node.kubernetes.io/unschedulable" in taints
    return made | {"spec": {"taints": tainted, "unschedulable": is_cordoned}}


def bound(mode="ReadWriteOnce"):
    """A claim whose volume is in the zone b."""
    spec = {"volumeName": "disk", "accessModes": [mode]}
    term = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}
    return [
        body("PersistentVolumeClaim", "data", spec=spec, status={"phase": "Bound"}),
        body(
            "PersistentVolume",
            "disk",
            spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
            status={"phase": "Bound"},
        ),
    ]


WORKER = zoned("worker", "a")
AVOIDS = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
APART = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [AVOIDS]}}
OLD = healthy("old")
OLD["metadata"]["labels"] = {"app": "web"}


@pytest.mark.parametrize(
    ("bodies", "words"),
    [
        ([pending(nodeSelector={"disk": "ssd"})], "no Node matches disk=ssd"),
        ([pending(**USES_DATA), *bound()], "persistentvolume/disk needs a Node with zone in (b)"),
        (
            [pending(**USES_DATA), *bound(), zoned("b1", "b", "True", "gpu")],
            "it does not tolerate the taint gpu, on node/b1",
        ),
        (
            [pending(**USES_DATA), *bound("ReadWriteOncePod"), healthy("holder", **USES_DATA)],
            "pod/holder holds persistentvolumeclaim/data",
        ),
        ([pending(affinity=APART), OLD], "must avoid: pod/old"),
    ],
)
def test_what_stands_in_the_way_is_named(bodies, words):
    root = root_of(*bodies, WORKER)
    assert root.reason == "Unschedulable" and words in root.headline


def test_nothing_is_named_where_a_node_would_do():
    bodies = [pending(affinity=APART, **USES_DATA), OLD, *bound(), WORKER, zoned("b1", "b")]
    assert root_of(*bodies).headline == "pod/p cannot be scheduled"


def test_the_only_node_that_reaches_the_volume_is_blamed_if_it_is_dead():
    dead = zoned("b1", "b", "Unknown", "node.kubernetes.io/unreachable")
    root = root_of(pending(**USES_DATA), *bound(), WORKER, dead)
    assert (root.reason, root.object.name) == ("NodeNotReady", "b1")


def test_the_pod_that_holds_a_volume_on_another_node_is_named():
    new = pod(container(waits()), age=100, nodeName="b1", **USES_DATA)
    bodies = [event(new, "FailedAttachVolume"), healthy("old", **USES_DATA), *bound()]
    root = root_of(new, *bodies, WORKER, zoned("b1", "b"))
    assert "pod/old holds persistentvolumeclaim/data on node/worker" in root.headline


def late_claim(age, **annotations):
    meta = {"creationTimestamp": ago(age), "annotations": annotations}
    spec, status = {"storageClassName": "gp2"}, {"phase": "Pending"}
    return [
        body("PersistentVolumeClaim", "data", meta=meta, spec=spec, status=status),
        body(
            "StorageClass",
            "gp2",
            provisioner="kubernetes.io/aws-ebs",
            volumeBindingMode="WaitForFirstConsumer",
        ),
    ]


PLACED = {"volume.kubernetes.io/selected-node": "worker"}
DRIVER = body("CSIDriver", "ebs.csi.aws.com")


def test_a_pod_is_followed_to_its_claim_and_on_to_a_driver_that_was_never_installed():
    bodies = [pending("SchedulerError", **USES_DATA), *late_claim(60, **PLACED), WORKER]
    assert root_of(*bodies).headline == "the CSI driver ebs.csi.aws.com is not installed"
    assert len(problems_in(*bodies)) == 1


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        (late_claim(9000), ("settled",)),
        ([*late_claim(60, **PLACED), DRIVER], ("progressing", "InProgress")),
        ([*late_claim(900, **PLACED), DRIVER], ("blocked", "ClaimUnbound")),
        ([pending(**USES_DATA), *late_claim(900), DRIVER], ("blocked", "Unschedulable")),
    ],
)
def test_a_claim_that_binds_late_is_due_once_its_pod_has_a_node(bodies, expected):
    assert why(*bodies, WORKER) == expected


def test_a_pod_that_bypasses_the_scheduler_never_gets_a_claim_that_binds_late():
    placed = pod(container(waits()), age=100, **USES_DATA)
    root = root_of(placed, *late_claim(100), DRIVER, WORKER)
    assert root.reason == "ClaimUnbound" and "nodeName" in root.advice


@pytest.mark.parametrize("events", [[], [event(pending(), "FailedAttachVolume", age=2000)]])
def test_a_rollout_that_waits_for_its_own_volume_is_found_after_its_event_has_aged(events):
    new = pod(container(waits()), age=2100, nodeName="b1", **USES_DATA)
    strategy = {"rollingUpdate": {"maxUnavailable": "25%"}}
    top, revision, _ = deployment(new, strategy=strategy)
    _, former, old = deployment(healthy("old", **USES_DATA))
    former["metadata"] |= {"name": "web-0", "uid": "web-0"}
    former["metadata"]["annotations"] = {"deployment.kubernetes.io/revision": "0"}
    old["metadata"]["ownerReferences"][0] |= {"name": "web-0", "uid": "web-0"}
    top["status"] |= {"replicas": 2, "readyReplicas": 1, "availableReplicas": 1}
    bodies = [top, revision, new, former, old, *bound(), *events, WORKER, zoned("b1", "b")]
    assert why(*bodies) == ("blocked", "RolloutDeadlock")


@pytest.mark.parametrize(("age", "reason"), [(60, "Unschedulable"), (9000, "NodeUnhealthy")])
def test_a_taint_that_a_node_joined_with_is_that_nodes_fault(age, reason):
    nodes = [
        zoned(name, "a", "True", "node.cloudprovider.kubernetes.io/uninitialized") for name in "xy"
    ]
    for each in nodes:
        each["metadata"]["creationTimestamp"] = ago(age)
    assert why(pending(), *nodes) == ("blocked", reason)
    assert len(problems_in(pending(), *nodes)) == 1


def test_tolerations_that_a_dump_has_dropped_are_not_taken_to_be_absent():
    target = pending()
    target["status"]["conditions"][0]["message"] = "0/1 nodes are available: 1 Insufficient gpu."
    assert root_of(target, zoned("g", "a", "True", "gpu")).advice.startswith("Add room")


def test_an_error_of_the_schedulers_own_is_not_put_down_to_the_nodes():
    assert root_of(pending("SchedulerError"), WORKER).advice.startswith("The scheduler has met")


@pytest.mark.parametrize(("offered", "words"), [("0", "no Node offers a.test/gpu"), ("1", "")])
def test_a_device_that_no_node_offers_is_named(offered, words):
    worker = zoned("worker", "a")
    worker["status"]["allocatable"] = {"cpu": "4", "a.test/gpu": offered}
    target = pending(containers=[{"resources": {"limits": {"a.test/gpu": "1"}}}])
    assert root_of(target, worker).headline.partition(": ")[2] == words


@pytest.mark.parametrize(
    ("port", "others", "is_named"),
    [
        ({"hostPort": 53}, [], True),
        ({"hostPort": 53, "protocol": "UDP"}, [], False),
        ({"hostPort": 53, "hostIP": "192.0.2.1"}, [], False),
        ({"hostPort": 54}, [], False),
        ({"hostPort": 53}, [zoned("b1", "b")], False),
    ],
)
def test_the_pod_that_holds_a_host_port_is_named_in_any_namespace(port, others, is_named):
    holder = healthy("dns")
    holder["metadata"]["namespace"] = "kube-system"
    holder["spec"]["containers"][0]["ports"] = [port]
    wanting = pending(containers=[{"name": "app", "ports": [{"hostPort": 53}]}])
    headline = root_of(wanting, holder, WORKER, *others).headline
    assert ("hostPort 53 is taken, by pod/dns in kube-system" in headline) == is_named


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([pending()], ("blocked", "Unschedulable")),
        ([], ("settled",)),
        ([pending(nodeSelector={"gpu": "yes"})], ("settled",)),
        ([pending(), zoned("b1", "b")], ("settled",)),
    ],
)
def test_the_last_open_node_is_blamed_if_it_is_cordoned_and_pods_wait(others, expected):
    assert (
        why(zoned("worker", "a", "True", "node.kubernetes.io/unschedulable"), *others) == expected
    )


def test_all_that_waits_for_a_cordoned_node_is_one_problem():
    second = pending()
    second["metadata"] |= {"name": "q", "uid": "q"}
    cordoned = zoned("worker", "a", "True", "node.kubernetes.io/unschedulable")
    (problem,) = problems_in(cordoned, pending(), second)
    assert (problem.root.object.name, {ref.name for ref in problem.affected}) == (
        "worker",
        {"p", "q"},
    )
