"""Which operator has missed which type's changes, and why. Every command must say the same."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.controllers.stalls import Queues
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.diagnose.why.explanation import explain
from kstale.model.findings import walk
from kstale.model.reports.lag import Evidence
from kstale.model.resources import DEPLOYMENTS, SECRETS
from tests.unit.controllers.parts import wrote
from tests.unit.diagnose.why.asking import as_in_a_snapshot, event
from tests.unit.in_memory import NOW, THRESHOLD, WIDGETS, ago, body, find, view_of
from tests.unit.lag.families import (
    BORN,
    by_kopf,
    config_map,
    deleted,
    deployment,
    edited,
    family,
    installation,
    new,
    parent,
    pod,
    rolled_out,
    with_apply_set,
)
from tests.unit.lag.measuring import ask_controllers, measure_lag

pytestmark = pytest.mark.usefixtures("fake_clock")
OPERATOR = installation()
SETTLED = parent("other", BORN)
# Its Deployment came back long after it was made, and its status followed a second later.
FOLLOWED = family("other", written=499, changed=500, ready=1)
COUNTED = family("other", written=BORN - 21, changed=BORN - 20, ready=1, readyReplicas=1)
WATCHED = [
    one for age in (300, 400, 500) for one in family(f"at-{age}", age, age, 1, readyReplicas=1)
]
READY_ONCE = parent("w", BORN - 21)


def with_pod(made, *arguments, **settings):
    return [made, pod(made, *arguments, **settings)]


def run(**status):
    return parent("w", BORN - 2, is_ready="Unknown", startTime=ago(BORN - 2), **status)


def in_a_set(kinds, *makers):
    made = with_apply_set(parent("w", BORN - 21), kinds)
    return [made, *(make(made) for make in makers)]


def two_roles(name, written, server, extra):
    """`server` and `extra` are the ready replicas and the last change of two Deployments."""
    made = parent(name, written)
    return [
        made,
        deployment(made, *server, suffix="-server"),
        deployment(made, *extra, suffix="-extra"),
    ]


def with_workers(name, written, workers, **status):
    """A head Pod, and a worker Pod for each pair of readiness and last change."""
    made = parent(name, written, **status)
    pods = [
        pod(made, "Running", changed, is_ready, suffix=f"-worker-{number}")
        for number, (is_ready, changed) in enumerate(workers)
    ]
    return [made, pod(made, "Running", BORN, suffix="-head-x"), *pods]


def told(bodies, annotations=None, **spec):
    bodies[0]["metadata"]["annotations"], bodies[0]["spec"] = annotations, spec
    return bodies


def lost_pod(**status):
    return family("w", BORN - 21, 30, 0, **(status or {"readyReplicas": 1}))


def suspended():
    made, *rest = family("w", 900, 30, 2, is_ready=False, readyReplicas=1)
    made["status"]["conditions"][0]["reason"] = "ReconciliationSuspended"
    return [made, *rest, *COUNTED]


def paused(bodies):
    bodies[0]["metadata"]["annotations"] = {"cluster.x-k8s.io/paused": ""}
    return bodies


MISSED_CHILDREN = {
    "a count that was right": (family("w", BORN - 21, 30, 0, readyReplicas=1), "deployments"),
    "a recent change, where it is shown to watch": (
        [*family("w", 900, 7, 0, readyReplicas=1), *WATCHED],
        "deployments",
    ),
    "a sibling's child that was followed only in the course of an edit": (
        [
            *family("w", 900, 29, 0, readyReplicas=1),
            *family("other", 25, 27, 1, edited=31, readyReplicas=1),
        ],
        "deployments",
    ),
    "another product's setting": (
        told(lost_pod(), {"flux.io/reconcile": "disabled"}),
        "deployments",
    ),
    "a policy's warning": (
        [*lost_pod(), event(READY_ONCE, "PolicyViolation", reportingComponent="kyverno")],
        "deployments",
    ),
    "a count in text": (family("w", BORN - 21, 30, 0, readyMembers="1/1"), "deployments"),
    "a nested count": (family("w", BORN - 21, 30, 0, server={"ready": 1}), "deployments"),
    "a recovery, where a sibling counts": (
        [*family("w", 100, 30, 1, is_ready=False, readyReplicas=0), *COUNTED],
        "deployments",
    ),
    "a recovery with the count left out": (
        [*family("w", 100, 30, 1, is_ready=False), *COUNTED],
        "deployments",
    ),
    "a count of a child that is gone": (
        [parent("w", 100, readyReplicas=1) | {"spec": {"replicas": 1}}, *COUNTED],
        "deployments",
    ),
    "a wrong count that it has written again": (
        [*family("w", 10, 30, 0, readyReplicas=1), *COUNTED],
        "deployments",
    ),
    "readiness, where a sibling's was followed": (
        [*family("w", BORN - 21, 30, 0), *FOLLOWED],
        "deployments",
    ),
    "a recovery that it says it waits for": (
        [*family("w", 100, 30, 1, is_ready=False, says="the Deployment is down"), *FOLLOWED],
        "deployments",
    ),
    "the role that is followed": (
        [*two_roles("w", 900, (0, 30), (1, BORN)), *two_roles("other", 499, (1, 500), (1, BORN))],
        "deployments",
    ),
    "a count of Pods": (with_pod(parent("w", 900, readyReplicas=1), "Running", 30, False), "pods"),
    "a count of some of its Pods, which the total happens to equal": (
        with_workers("w", 900, [(True, BORN), (False, 30)], readyWorkers=2),
        "pods",
    ),
    "such a Pod that is gone": (
        [
            *with_workers("w", 900, [(True, BORN)], readyWorkers=2, desiredWorkers=2),
            *with_workers("other", BORN, [(True, BORN)], readyWorkers=1),
        ],
        "pods",
    ),
    "a run whose Pod has ended": (with_pod(run(), "Succeeded", 30), "pods"),
    "kopf's record of a Pod": (
        with_pod(by_kopf(parent("w", 900)), "Succeeded", 30, recorded="Running"),
        "pods",
    ),
    "a Pod that kopf has never handled": (
        [
            *with_pod(by_kopf(parent("w", 40, born=41)), "Running", 30, born=40),
            *with_pod(by_kopf(parent("other", 900)), "Running", 900, recorded="Running"),
        ],
        "pods",
    ),
    "a member that is gone": (in_a_set("ConfigMap,Deployment.apps", config_map), "deployments"),
}
NOT_MISSED = {
    "in order": [*family("w", 29, 30, 0, is_ready=False, readyReplicas=0), *COUNTED],
    "it has never followed a child": family("w", BORN, 30, 0),
    "it wrote only as its children started": [
        *family("w", BORN - 2, 30, 0),
        *family("other", BORN - 2, BORN - 1, 1),
    ],
    "its count has stayed at 0 from the start": family("w", BORN, 30, 1, readyReplicas=0),
    "its count is copied from its spec": [
        *family("w", BORN, 30, 0, readyReplicas=1),
        *family("other", BORN, BORN - 20, 1, readyReplicas=1),
    ],
    "it counts only some of its Pods": [
        *with_workers("w", 30, [(True, 30), (True, 30)], readyMembers=2),
        *with_workers("other", 30, [(True, 30), (False, 30)], readyMembers=1),
        *with_workers("third", 30, [], readyMembers=1),
    ],
    "it calls a running Pod available": with_workers(
        "w", 30, [(True, BORN), (False, 30)], readyWorkers=1, availableWorkers=2
    ),
    "it counts something else": family("w", 900, 30, 1, readyShards=4),
    "it counts what is not ready": family("w", 900, 30, 0, notReadyReplicas=1, minReadySeconds=1),
    "it polls, and its turn has not come": [
        *family("w", 900, 30, 0, readyReplicas=1),
        *family("other", 460, 500, 1, readyReplicas=1),
    ],
    "it polls, and was twice prompt by chance": [
        *family("w", 900, 20, 0, readyReplicas=1),
        *family("other", 495, 500, 1, readyReplicas=1),
        *family("third", 499, 500, 1, readyReplicas=1),
        *family("fourth", 499, 500, 1, readyReplicas=1),
    ],
    "nothing shows how quickly it follows": family("w", BORN - 21, 20, 0, readyReplicas=1),
    "it polls, and a Pod is gone": [
        *with_workers("w", 900, [(True, BORN)], readyWorkers=2, desiredWorkers=2),
        *with_workers("other", 455, [(True, 500)], readyWorkers=1),
    ],
    "it was once fairly prompt, as a poll can be": [
        *family("w", 900, 18, 0, readyReplicas=1),
        *family("other", 497, 500, 1, readyReplicas=1),
    ],
    "it was prompt once": [*family("w", BORN - 21, 4, 0, readyReplicas=1), *WATCHED[:2]],
    "it has written two statuses in one second": [
        *family("w", 300, 20, 0, readyReplicas=1),
        *WATCHED,
    ],
    "it has a timer for each object": [
        *family("w", 900, 20, 0, readyReplicas=1),
        *family("other", 10, 10, 1, readyReplicas=1),
        *WATCHED,
    ],
    "it writes at regular times, whatever happens": [
        *family("w", 40, 30, 0),
        *family("other", 39, 41, 1),
        *family("third", 38, 2000, 1),
        *family("fourth", 37, 2500, 1),
    ],
    "it has followed a later change": [*family("w", 900, 30, 0), *family("other", 9, 10, 1)],
    "a role that is not followed": [
        *two_roles("w", 900, (1, BORN), (0, 30)),
        *two_roles("other", 499, (1, 500), (1, BORN)),
    ],
    "it is held up by something else": [
        *family("w", 100, 30, 0, is_ready=False, says="no licence", readyReplicas=1),
        *COUNTED,
    ],
    "it is paused": paused(family("w", BORN - 21, 30, 0, readyReplicas=1)),
    "it is told not to reconcile": told(lost_pod(), {"acme.io/reconciliationLoop": "disabled"}),
    "it is unmanaged": told(lost_pod(), managementState="Unmanaged"),
    "it says that it is suspended": suspended(),
    "something else is available": lost_pod(availableUpdates=1),
    "what lasts has a start time": with_pod(
        parent("w", BORN - 2, startTime=ago(BORN - 2)), "Succeeded", 30
    ),
    "it replaces Pods after an edit": with_pod(edited("w", 90), "Running", 3, born=3),
    "it has made a new object's Pod": [*with_pod(new("w", 30), "Running", 29, born=29), SETTLED],
    "it never writes a status": with_pod(new("w", 7200), "Running", 7100, born=7199),
    "it warns that it fails": [
        *family("w", 900, 30, 0, readyReplicas=1),
        event(READY_ONCE, "Failed"),
    ],
    "a step of a lasting object has ended": with_pod(parent("w", 900), "Succeeded", 30),
    "a run whose Pod has only just ended": with_pod(run(), "Succeeded", 8),
    "a run that has ended": with_pod(run(completionTime=ago(40)), "Succeeded", 30),
    "kopf has handled it": with_pod(
        by_kopf(parent("w", 900)), "Succeeded", 30, recorded="Succeeded"
    ),
    "a whole ApplySet": in_a_set("ConfigMap", config_map),
    "an ApplySet with a Secret": in_a_set("ConfigMap,Secret", config_map),
    "an edit at its usual pace": [edited("w", 12), parent("other", 491, edited=500)],
    "an edit at its usual pace, though it was once prompt": [
        edited("w", 12),
        *(parent(f"p{delay}", 500 - delay, edited=500) for delay in (1, 8, 9)),
    ],
    "a new object at its usual pace": [new("w", 12), parent("other", BORN - 9)],
    "a new object of another class": [new("w", 30, spec={"className": "b"}), SETTLED],
    "a new object where it has answered none": [new("w", 30, meta={"namespace": "ops"}), SETTLED],
    "a new object, where it has skipped another": [new("w", 30), new("skipped", 9000), SETTLED],
    "a new object before one that was answered": [new("w", 30), parent("other", 10, born=10)],
    "a deletion that has only just begun": [deleted("w", 7)],
    "a deletion before an edit that was answered": [
        deleted("w", 90),
        parent("other", 10, edited=10),
    ],
}


def stale_types(report):
    stale = (row for row in report.having("stale") if row.evidence is Evidence.STATUS)
    return [(row.source, row.resource) for row in stale]


def reasons_everywhere(bodies, queues=None):
    """The causes that `lag` finds. All commands must agree, `why` about the first body."""

    def lag(_view=None):
        return measure_lag(view_of(*bodies), THRESHOLD, queues)

    found = [finding.reason for finding in lag().findings]
    view = view_of(*bodies)
    (answer,) = explain(
        view, [find(view, bodies[0])], THRESHOLD, LiveQuestions(measure_lag=lag)
    ).items
    blamed = [cause.reason for cause in walk(answer.causes) if cause.reason in found]
    assert blamed == found
    scope = Scope(None, 60, THRESHOLD, skipped=("owners", "apiservices", "webhooks"))
    problems = examine(view_of(*bodies), scope, Consultants(lag)).problems
    of_lag = [problem for problem in problems if problem.check == "lag"]
    assert [problem.root.reason for problem in of_lag] == found
    assert all(answer.object.ref in problem.affected for problem in of_lag)
    if queues is None:
        (row,) = ask_controllers(view_of(*bodies), WIDGETS, THRESHOLD).items
        assert [row.reason] == (found or [None]) and row.is_problem == bool(found)
    return found


@pytest.mark.parametrize("case", MISSED_CHILDREN)
def test_a_missed_change_to_a_child(case):
    bodies, watched = MISSED_CHILDREN[case]
    bodies = [*bodies, *OPERATOR]
    assert stale_types(measure_lag(view_of(*bodies), THRESHOLD)) == [("op", watched)]
    assert reasons_everywhere(bodies) == ["InformerStale"]
    trimmed = view_of(*as_in_a_snapshot(*bodies))
    assert stale_types(measure_lag(trimmed, THRESHOLD)) == [("op", watched)]


@pytest.mark.parametrize("case", NOT_MISSED)
def test_what_a_healthy_operator_leaves_is_no_alarm(case):
    assert reasons_everywhere([*NOT_MISSED[case], *OPERATOR]) == []


def confined_to_its_namespace():
    *others, binding, workload, lease = installation()
    local = body("RoleBinding", "op", namespace="ops")
    local |= {key: binding[key] for key in ("roleRef", "subjects")}
    workload["metadata"]["name"] = "acme-operator"
    return [*others, local, workload, lease]


LOST_POD = family("w", BORN - 21, 30, 0, readyReplicas=1)
LATER_EDIT = parent("other", 10, edited=10)
CAUSES = {
    "an edit": (
        [edited("w", 30), SETTLED, *OPERATOR],
        None,
        "InformerStale",
        "cannot decode widget/w",
    ),
    "a new object": (
        [new("w", 30), SETTLED, *OPERATOR],
        None,
        "InformerStale",
        "only worker hangs",
    ),
    "an edit, after one earlier stall": (
        [edited("w", 8), parent("late", 480, edited=500), SETTLED, parent("too", BORN), *OPERATOR],
        None,
        "InformerStale",
        "cannot decode widget/w",
    ),
    "an edit, after one child that was made late": (
        [
            edited("w", 200),
            *(parent(f"p{age}", age, edited=age) for age in (500, 600, 700)),
            deployment(parent("p500", 500), 1, 500, born=BORN - 110),
            *OPERATOR,
        ],
        None,
        "InformerStale",
        "cannot decode widget/w",
    ),
    "it has answered where it now has no rights": (
        [edited("w", 30), SETTLED, *confined_to_its_namespace()],
        None,
        "ControllerForbidden",
        "nothing serves shop any more",
    ),
    "a new object with a storage class": (
        [new("w", 30, spec={"storageClassName": "fast"}), SETTLED, *OPERATOR],
        None,
        "InformerStale",
        "only worker hangs",
    ),
    "a new object with a default condition": (
        [
            new(
                "w",
                30,
                status={
                    "conditions": [
                        {
                            "type": "Ready",
                            "status": "Unknown",
                            "lastTransitionTime": "1970-01-01T00:00:00Z",
                        }
                    ]
                },
            ),
            SETTLED,
            *OPERATOR,
        ],
        None,
        "InformerStale",
        "only worker hangs",
    ),
    "a deletion": ([deleted("w", 90), *OPERATOR], None, "InformerStale", "its clean-up is slow"),
    "idle workers": (
        [edited("w", 30), *OPERATOR],
        Queues(0, 0),
        "InformerStale",
        "queues are empty",
    ),
    "a long reconcile": ([edited("w", 30), *OPERATOR], Queues(3, 40), "WorkerStuck", "run for 40s"),
    "a read that waits": (
        [edited("w", 30), *OPERATOR],
        Queues(0, 40, True),
        "WorkerStuck",
        "stale cache",
    ),
    "a later edit was answered": (
        [edited("w", 30), LATER_EDIT, *OPERATOR],
        None,
        "WorkerStuck",
        "watch works",
    ),
    "and no worker is busy": (
        [edited("w", 30), LATER_EDIT, *OPERATOR],
        Queues(0, 0),
        "ControllerSilent",
        "skips",
    ),
    "it has never answered": (
        [new("w", 90), *installation("create")],
        None,
        "CacheNotSynced",
        "list pods",
    ),
    "a restart did not help": (
        [edited("w", 300), *installation(started=100)],
        None,
        "CacheNotSynced",
        "cannot decode an object, such as widget/w",
    ),
    "it works since a restart": (
        [edited("w", 300), LATER_EDIT, *installation(started=100)],
        None,
        "ControllerSilent",
        "skips widget/w",
    ),
    "no right to watch a child": (
        [*LOST_POD, *installation("get list")],
        None,
        "ControllerForbidden",
        "watch deployments",
    ),
    "no right to watch its own type": (
        [edited("w", 30), *installation(own="list patch")],
        None,
        "ControllerForbidden",
        "watch widgets",
    ),
    "it serves only its own namespace": (
        [new("w", 90), *confined_to_its_namespace()],
        None,
        "ControllerForbidden",
        "only in ops",
    ),
    "no right to the status": (
        [edited("w", 30), *installation(types="widgets")],
        None,
        "ControllerForbidden",
        "the status of widgets",
    ),
}


@pytest.mark.parametrize("case", CAUSES)
def test_each_cause_is_told_from_the_others_and_its_advice_ends(case):
    bodies, queues, reason, words = CAUSES[case]
    assert reasons_everywhere(bodies, queues) == [reason]
    (finding,) = measure_lag(view_of(*bodies), THRESHOLD, queues).findings
    assert words in " ".join(finding.conclusion)
    commands = finding.whole_remedy.commands
    assert commands and all(command.startswith("kubectl") for command in commands)
    can_help = reason in ("InformerStale", "WorkerStuck")
    assert ("rollout restart" in commands[-1]) == can_help


def test_an_operator_that_has_just_restarted_gets_time_to_start():
    report = measure_lag(view_of(edited("w", 300), *installation(started=20)), THRESHOLD)
    assert [row.status for row in report.items if row.evidence is Evidence.STATUS] == ["behind"]


@pytest.mark.parametrize(("age", "status"), [(30, "unknown"), (2 * 86400, "behind")])
def test_a_new_object_that_may_be_anothers_is_not_called_fresh(age, status):
    bodies = [new("w", age, spec={"className": "b"}), parent("other", 10**6, born=10**6), *OPERATOR]
    rows = measure_lag(view_of(*bodies), THRESHOLD).items
    assert [row.status for row in rows if row.resource == "widgets"] == [status]


def test_a_deletion_that_has_waited_for_days_is_neither_an_alarm_nor_fresh():
    old = deleted("w", 2 * 86400)
    old["metadata"]["creationTimestamp"] = ago(10**6)
    old["metadata"]["managedFields"] = [wrote("op", 10**6, "status.conditions")]
    report = measure_lag(view_of(old, *installation(started=10**6)), THRESHOLD)
    (row,) = (row for row in report.items if row.resource == "widgets")
    assert (row.status, report.findings) == ("behind", []) and "finalizers" in row.note


def test_what_is_in_doubt_alone_counts_beside_an_edit():
    bodies = [edited("w", 30), new("x", 20, spec={"className": "b"}), deleted("y", 7), *OPERATOR]
    (finding,) = measure_lag(view_of(*bodies), THRESHOLD).findings
    assert finding.waiting == 3


@pytest.mark.parametrize("others", [0, 1])
def test_one_run_names_a_fresh_miss_among_objects_that_were_made_together(fake_clock, others):
    def made(name, ready, changed):
        owner, child = family(name, BORN - 5, changed, ready, readyReplicas=1)
        rolled_out(child, BORN - 5)
        return [owner, child]

    def reading():
        view = view_of(*made("a", 0, 1), *made("b", others, BORN - 5 if others else 1), *OPERATOR)
        view.fresh, view.now = reading, lambda: NOW + fake_clock.elapsed
        return view

    assert stale_types(measure_lag(reading(), THRESHOLD)) == [("op", "deployments")]
    assert THRESHOLD < fake_clock.elapsed < 2 * THRESHOLD


def test_a_change_that_is_followed_within_the_threshold_is_no_alarm(fake_clock):
    def reading():
        count = 1 if fake_clock.elapsed < THRESHOLD - 1 else 0
        view = view_of(*family("w", BORN - 21, 1, 0, readyReplicas=count), *WATCHED, *OPERATOR)
        view.fresh = reading
        return view

    assert not measure_lag(reading(), THRESHOLD).findings and fake_clock.elapsed > 1


@pytest.mark.parametrize(
    ("bodies", "status", "age"),
    [
        ([parent("w", 700)], "fresh", 700),
        ([parent("w", 4000, born=4000)], "idle", 4000),
        ([], "idle", None),
    ],
)
def test_a_row_says_how_old_its_evidence_is_and_no_old_one_changes_the_exit_code(
    bodies, status, age
):
    report = measure_lag(view_of(*bodies, *OPERATOR), THRESHOLD)
    (row,) = (row for row in report.items if row.evidence is Evidence.STATUS)
    assert (row.source, row.status, row.last_answer_seconds) == ("op", status, age)
    assert report.health.value == "ok"
    assert report.unmeasured_operators == ([row] if status == "idle" else [])


def test_an_edit_that_no_generation_can_confirm_is_not_called_fresh():
    made = parent("w", 700, edited=30)
    del made["status"]["observedGeneration"]
    (row,) = measure_lag(view_of(made, *OPERATOR), THRESHOLD).unmeasured_operators
    assert "does not say which spec" in row.note


def test_children_that_cannot_be_read_are_a_note_and_are_not_taken_for_gone():
    bodies, _ = MISSED_CHILDREN["a member that is gone"]
    report = measure_lag(view_of(*bodies, *OPERATOR, unreadable=[DEPLOYMENTS, SECRETS]), THRESHOLD)
    assert not report.findings and "deployments.apps" in report.caveats[-1]
    assert "secrets" not in str(report.notes)


def test_a_label_that_was_copied_from_a_parent_makes_no_apply_set():
    original, member = in_a_set("ConfigMap,Deployment.apps", config_map)
    copy = parent("copy", 900)
    copy["metadata"] |= {key: original["metadata"][key] for key in ("labels", "annotations")}
    slice_of = body("EndpointSlice", "e", meta={"labels": member["metadata"]["labels"]})
    view = view_of(original, copy, member, slice_of)
    view.scan(None)
    assert [child.resource.kind for child in view.index.children(find(view, original))] == [
        "ConfigMap"
    ]
    assert view.index.children(find(view, copy)) == []


HISTORIES = st.lists(
    st.tuples(st.integers(10, BORN - 1), st.integers(0, 3), st.integers(0, 3)),
    min_size=1,
    max_size=4,
)


@given(HISTORIES)
def test_an_operator_that_has_followed_every_change_is_never_stale(histories):
    bodies = []
    for number, (changed, delay, ready) in enumerate(histories):
        made = parent(f"w{number}", changed - delay, is_ready=ready == 3, readyReplicas=ready)
        bodies += [made, deployment(made, ready, changed, wanted=3)]
    assert not measure_lag(view_of(*bodies, *OPERATOR), THRESHOLD).findings


@given(HISTORIES)
def test_an_operator_that_writes_only_at_the_start_is_never_stale(histories):
    bodies = []
    for number, (changed, delay, ready) in enumerate(histories):
        made = parent(f"w{number}", BORN - delay, replicas=3)
        bodies += [made, deployment(made, ready, changed, wanted=3)]
    assert not measure_lag(view_of(*bodies, *OPERATOR), THRESHOLD).findings
