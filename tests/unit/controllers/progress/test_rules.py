"""What each controller counts, what it may leave wrong, and since when a miss is proven."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.controllers.progress.readings import first_reading
from kstale.model.selectors import Selector, parse_selector
from tests.sandbox.staging import owned_by
from tests.unit.in_memory import NOW, ago, body, view_of

LONG_AGO = 9000
WEB = {"app": "web"}


def publisher(kind, status, spec=None, answered=600, generation=1, name="web", **meta):
    writes = [{"subresource": "status", "time": ago(answered)}] if answered else []
    meta = {
        "generation": generation,
        "managedFields": writes,
        "creationTimestamp": ago(LONG_AGO),
    } | meta
    spec = {"selector": {"matchLabels": WEB}} | (spec or {})
    return body(kind, name, meta=meta, spec=spec, status={"observedGeneration": 1} | status)


def pod(
    name,
    owner=None,
    ready=True,
    since=LONG_AGO,
    phase="Running",
    spec=None,
    born=LONG_AGO,
    **fields,
):
    meta = {"labels": WEB, "creationTimestamp": ago(born)} | fields.pop("meta", {})
    meta["ownerReferences"] = [owned_by(owner, controller=True)] if owner else []
    condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": ago(since)}
    status = {"phase": phase, "conditions": [condition]}
    return body("Pod", name, meta=meta, spec=spec or {"nodeName": "a"}, status=status, **fields)


def node(name, labels=None, taints=(), born=LONG_AGO):
    meta = {"labels": labels, "creationTimestamp": ago(born)}
    return body("Node", name, meta=meta, spec={"taints": list(taints)})


def disagreements(*bodies):
    _, found = first_reading(view_of(*bodies))
    return [each.disagreement for each in found]


def texts(*bodies):
    return [each.text for each in disagreements(*bodies)]


def mixed_pods(owner):
    return [
        pod("ready", owner),
        pod("unready", owner, ready=False),
        pod("leaving", owner, deleted=5),
        pod("failed", owner, ready=False, phase="Failed"),
    ]


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        ("ReplicaSet", {"replicas": 2, "readyReplicas": 1}),
        ("StatefulSet", {"replicas": 4, "readyReplicas": 2}),
        ("Job", {"active": 2, "ready": 1}),
        ("PodDisruptionBudget", {"currentHealthy": 1}),
    ],
)
def test_each_controller_counts_its_own_way(kind, status):
    right = publisher(kind, status)
    pods = mixed_pods(None if kind == "PodDisruptionBudget" else right)
    assert texts(right, *pods) == []
    for field in status:
        (text,) = texts(publisher(kind, status | {field: 7}), *pods)
        assert text.startswith("counts 7 ") and f" {status[field]}" in text


@pytest.mark.parametrize(
    "owner",
    [
        publisher("ReplicaSet", {"replicas": 9}, deletionTimestamp=ago(5)),
        publisher("Job", {"active": 9, "ready": 0}, {"managedBy": "kueue.x-k8s.io/multikueue"}),
        publisher("Job", {"active": 9, "conditions": [{"type": "Failed", "status": "True"}]}),
        publisher(
            "PodDisruptionBudget",
            {
                "currentHealthy": 9,
                "conditions": [{"type": "DisruptionAllowed", "reason": "SyncFailed"}],
            },
            generation=2,
        ),
        publisher("PodDisruptionBudget", {"currentHealthy": 0, "disruptedPods": {"p": ago(5)}}),
        publisher("PodDisruptionBudget", {"currentHealthy": 0}, {"selector": None}),
        publisher("ResourceQuota", {"used": {"pods": "9"}}, {"scopes": ["BestEffort"]}),
        publisher("ResourceQuota", {"used": {"pods": "0"}}),
        publisher("ResourceQuota", {"hard": {"cpu": "1"}}, {"hard": {"cpu": "1000m"}}),
    ],
)
def test_what_its_controller_does_not_keep_up_is_not_compared(owner):
    assert texts(owner, pod("p")) == []


def test_budgets_that_share_a_pod_are_left_alone():
    wrong = publisher("PodDisruptionBudget", {"currentHealthy": 0})
    other = publisher("PodDisruptionBudget", {"currentHealthy": 1}, name="other")
    assert (len(texts(wrong, pod("p"))), texts(wrong, other, pod("p"))) == (1, [])


def test_a_pod_that_was_relabelled_out_of_a_budget_may_be_innocent():
    budget = publisher("PodDisruptionBudget", {"currentHealthy": 1})
    assert disagreements(budget, pod("p", meta={"labels": {}}))[0].may_be_innocent
    assert not disagreements(budget)[0].may_be_innocent


def test_a_job_that_waits_to_replace_a_failed_pod_may_keep_an_old_count():
    job = publisher("Job", {"active": 2, "ready": 2}, {"parallelism": 2})
    assert texts(job, pod("a", job), pod("b", job, ready=False, phase="Failed")) == []
    assert texts(job, pod("a", job), pod("b", job, ready=False, phase="Succeeded")) != []


def test_a_suspension_must_be_answered():
    job = publisher("Job", {"ready": 0}, {"suspend": True})
    assert texts(job) == ["has been suspended, but its status does not say so"]


def test_a_kubelets_word_on_a_static_pod_is_not_the_schedulers():
    def answers(fields):
        static = pod("p", meta={"managedFields": [{"fieldsV1": {"f:spec": fields}}]})
        static["status"]["conditions"].append(
            {"type": "PodScheduled", "lastTransitionTime": ago(4)}
        )
        return first_reading(view_of(static))[0].last_answer_of("kube-scheduler")

    assert (answers({}), answers({"f:nodeName": {}})) == (NOW - 4, None)


@pytest.mark.parametrize(("answered", "innocent"), [(30, True), (3600, False)])
def test_a_quotas_surplus_is_innocent_only_until_its_recount(answered, innocent):
    (found,) = disagreements(publisher("ResourceQuota", {"used": {"pods": "1"}}, answered=answered))
    assert found.may_be_innocent == innocent


def test_a_deployment_adds_up_its_replica_sets():
    web = publisher("Deployment", {"readyReplicas": 2})
    part = publisher(
        "ReplicaSet", {}, answered=40, name="a", ownerReferences=[owned_by(web, controller=True)]
    )
    (found,) = disagreements(web, part)
    assert (found.text, found.since) == (
        "counts 2 ready Pods, but its ReplicaSets count 0",
        NOW - 40,
    )


TWO_READY = publisher("ReplicaSet", {"replicas": 2, "readyReplicas": 2})
UNDATED = publisher("ReplicaSet", {"replicas": 2, "readyReplicas": 2}, answered=None)


@pytest.mark.parametrize(
    ("owner", "pods", "age"),
    [
        (TWO_READY, [{}, {"ready": False, "since": 48}], 48),
        (TWO_READY, [{"ready": False, "since": 90}, {"ready": False, "since": 48}], 90),
        (TWO_READY, [{}, {"deleted": -10, "grace": 30}], 20),
        (TWO_READY, [{}, {}, {"born": 70, "since": 70}], 70),
        # A Pod that is gone leaves no time, and an old change must not stand in for it.
        (TWO_READY, [{"ready": False}], None),
        (TWO_READY, [], None),
        (UNDATED, [{}, {"ready": False, "since": 48}], 48),
        (UNDATED, [{"ready": False, "since": 48}], None),
    ],
)
def test_a_miss_is_dated_only_where_a_timestamp_proves_it(owner, pods, age):
    (found,) = disagreements(owner, *(pod(f"p{n}", owner, **each) for n, each in enumerate(pods)))
    assert found.since == (age and NOW - age)


@pytest.mark.parametrize(
    ("edited", "was_scaled", "age"), [(30, False, 30), (LONG_AGO, False, None), (30, True, None)]
)
def test_a_spec_is_dated_only_by_an_entry_that_must_be_its_own(edited, was_scaled, age):
    writes = [
        {"subresource": "status", "time": ago(600)},
        {"time": ago(edited), "fieldsV1": {"f:spec": {}}},
        *([{"subresource": "scale", "fieldsV1": {"f:spec": {}}}] if was_scaled else []),
    ]
    (found,) = disagreements(publisher("Deployment", {}, generation=2, managedFields=writes))
    assert found.since == (age and NOW - age)


def daemons(desired, ready=0, **placement):
    status = {"desiredNumberScheduled": desired, "numberReady": ready, "numberMisscheduled": 0}
    return publisher("DaemonSet", status, {"template": {"spec": placement}})


def affinity(*terms):
    required = {"nodeSelectorTerms": list(terms)}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def term(key, operator, *values, on="matchExpressions"):
    return {on: [{"key": key, "operator": operator, "values": values}]}


NODES = [
    node("plain"),
    node("gpu", {"gpu": "yes"}, [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]),
    node("cordoned", taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]),
    node("shy", {"zone": "b"}, [{"key": "any", "effect": "PreferNoSchedule"}]),
    node("cut", taints=[{"key": "node.kubernetes.io/network-unavailable", "effect": "NoSchedule"}]),
]


@pytest.mark.parametrize(
    ("placement", "suited"),
    [
        ({}, 3),
        ({"hostNetwork": True}, 4),
        ({"tolerations": [{"operator": "Exists"}]}, 5),
        ({"tolerations": [{"key": "gpu", "value": "yes"}]}, 4),
        ({"tolerations": [{"key": "gpu", "value": "no"}]}, 3),
        ({"tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]}, 3),
        ({"nodeSelector": {"zone": "b"}}, 1),
        ({"nodeName": "plain"}, 1),
        ({"affinity": affinity(term("zone", "NotIn", "b"))}, 2),
        (
            {
                "affinity": affinity(
                    term("zone", "Exists"), term("metadata.name", "In", "plain", on="matchFields")
                )
            },
            2,
        ),
    ],
)
def test_a_daemon_set_should_run_where_selectors_and_taints_allow(placement, suited):
    assert texts(daemons(suited, **placement), *NODES) == []
    assert texts(daemons(0, **placement), *NODES) == [
        f"counts 0 Nodes to run on, but should run on {suited}"
    ]


def test_a_daemon_set_that_leaves_doubt_is_not_judged():
    assert texts(daemons(0, affinity=affinity(term("cores", "Gt", "4"))), *NODES) == []
    # Its second Node has gone, which the controller does not listen for.
    two = daemons(2, ready=2)
    pods = [pod(name, two, spec={"nodeName": name}) for name in "ab"]
    assert texts(two, node("a"), *pods) == []
    # Nor does a taint wake it while the Pod may stay, or its removal.
    for effect, wrong in (("NoSchedule", 0), ("NoExecute", 1)):
        tainted = node("b", taints=[{"key": "k", "effect": effect}])
        assert len(texts(two, node("a"), tainted, *pods)) == wrong
    assert texts(daemons(1, ready=1), node("a"), node("b"), *pods) == []


def test_a_daemon_set_counts_the_oldest_pod_on_each_node():
    owner = daemons(1, ready=1)
    old, new = pod("old", owner, ready=False), pod("new", owner, born=60)
    assert texts(owner, node("a"), old, new) == ["counts 1 ready Pod, but 0 are ready"]


def endpoints(ready, manager="endpointslice-controller.k8s.io", **service):
    labels = {
        "endpointslice.kubernetes.io/managed-by": manager,
        "kubernetes.io/service-name": "web",
    }
    listed = [{"conditions": {"ready": ready}, "targetRef": {"kind": "Pod", "name": "p"}}]
    return (
        body("EndpointSlice", "web-x", meta={"labels": labels}, endpoints=listed),
        body("Service", "web", spec={"selector": WEB} | service),
    )


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([*endpoints(True), pod("p")], []),
        ([*endpoints(True), pod("p", ready=False)], ["lists pod/p as ready, but it is not"]),
        ([*endpoints(True), pod("p", deleted=5)], ["lists pod/p as ready, but it is not"]),
        ([*endpoints(False), pod("p")], ["lists pod/p as not ready, but it is ready"]),
        ([*endpoints(True)], ["lists pod/p, which is gone"]),
        ([*endpoints(True, publishNotReadyAddresses=True), pod("p", ready=False)], []),
        ([*endpoints(True, selector=None)], []),
        ([*endpoints(True, manager="mesh.example.com")], []),
    ],
)
def test_an_endpoint_is_as_ready_as_its_pod(bodies, expected):
    assert texts(*bodies) == expected


@pytest.mark.parametrize(
    ("spec", "waits"),
    [
        ({"schedulerName": "default-scheduler"}, True),
        ({"schedulerName": "volcano"}, False),
        ({"nodeName": "a"}, False),
        ({"schedulingGates": [{"name": "g"}]}, False),
        ({"resourceClaims": [{"name": "gpu"}]}, False),
        ({"schedulingGroup": {"podGroupName": "gang"}}, False),
        ({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}, False),
    ],
)
def test_the_scheduler_owes_an_answer_only_where_nothing_else_is_awaited(spec, waits):
    assert bool(texts(pod("p", phase="Pending", spec=spec))) == waits


def test_the_collector_owes_the_removal_of_what_has_lost_its_owner():
    assert texts(pod("p", TWO_READY)) == ["is still there, though its owner replicaset/web is gone"]
    assert texts(pod("p", TWO_READY, deleted=5)) == []


STATES = st.fixed_dictionaries(
    {
        "ready": st.booleans(),
        "since": st.integers(0, 2000),
        "born": st.integers(2000, 4000),
        "phase": st.sampled_from(["Running", "Pending", "Succeeded"]),
        "deleted": st.none() | st.integers(0, 2000),
    }
)


@given(st.lists(STATES, max_size=6), st.integers(0, 6), st.integers(0, 6))
def test_a_miss_is_found_exactly_and_never_dated_before_a_pod_moved(states, replicas, ready):
    owner = publisher("ReplicaSet", {"replicas": replicas, "readyReplicas": ready})
    active = [each for each in states if each["phase"] != "Succeeded" and each["deleted"] is None]
    is_right = (replicas, ready) == (len(active), sum(each["ready"] for each in active))
    found = disagreements(owner, *(pod(f"p{n}", owner, **each) for n, each in enumerate(states)))
    assert len(found) == (0 if is_right else 1)
    if found and found[0].since:
        last_move = min(
            age for each in states for age in (each["since"], each["deleted"]) if age is not None
        )
        assert NOW - max(last_move, 600) <= found[0].since <= NOW


@given(
    st.dictionaries(st.sampled_from("abc"), st.sampled_from("xy")),
    st.sampled_from(["a in (x,y)", "!b", "c,a notin (x)"]),
)
def test_a_selector_is_written_as_kubectl_reads_it(labels, text):
    selector = Selector({"b": "x"}, parse_selector(text).match_expressions)
    assert parse_selector(str(selector)).matches(labels) == selector.matches(labels)


def addresses(field, **service):
    subsets = [{field: [{"targetRef": {"kind": "Pod", "name": "p"}}]}]
    return body("Endpoints", "web", subsets=subsets), body(
        "Service", "web", spec={"selector": WEB} | service
    )


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([*addresses("addresses"), pod("p")], []),
        ([*addresses("addresses"), pod("p", ready=False)], ["lists pod/p as ready, but it is not"]),
        (
            [*addresses("notReadyAddresses"), pod("p")],
            ["lists pod/p as not ready, but it is ready"],
        ),
        ([*addresses("addresses")], ["lists pod/p, which is gone"]),
        ([*addresses("addresses", publishNotReadyAddresses=True), pod("p", ready=False)], []),
        ([*addresses("addresses", selector=None)], []),
    ],
)
def test_the_older_endpoints_are_as_ready_as_their_pods(bodies, expected):
    assert texts(*bodies) == expected


@pytest.mark.parametrize(
    ("phase", "holders", "expected"),
    [
        ("Bound", [{"uid": "data"}], []),
        ("Bound", [None], []),
        ("Bound", [{"uid": "other"}], ["which is reserved for another claim"]),
        ("Bound", [], ["which is gone"]),
        ("Lost", [], []),
    ],
)
def test_a_bound_claim_has_a_volume_that_names_it(phase, holders, expected):
    claim = body("PersistentVolumeClaim", "data", spec={"volumeName": "v"}, status={"phase": phase})
    volumes = [body("PersistentVolume", "v", spec={"claimRef": holder}) for holder in holders]
    assert [text.partition(", ")[2] for text in texts(claim, *volumes)] == expected


NIGHTLY = publisher("CronJob", {"active": [{"name": "run"}]}, name="nightly")


def run(end, owner=NIGHTLY):
    status = {"startTime": ago(900), "conditions": [{"type": end, "status": "True"}]}
    owners = [owned_by(owner, controller=True)] if owner else []
    return publisher("Job", status, name="run", ownerReferences=owners)


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ([run("SuccessCriteriaMet")], []),
        ([run("Complete")], ["lists job/run as active, but it has ended"]),
        ([run("Failed")], ["lists job/run as active, but it has ended"]),
        ([run("Complete", owner=None)], []),
        ([], ["lists job/run as active, but it is gone"]),
    ],
)
def test_a_cron_job_lists_only_jobs_that_run(jobs, expected):
    assert texts(NIGHTLY, *jobs) == expected
