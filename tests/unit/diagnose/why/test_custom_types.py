"""Generations and conditions: what is ignored, has failed, or is neither."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from kstale.controllers.progress.missed import Search
from kstale.controllers.progress.readiness import read_status
from kstale.controllers.unattended import all_waiting
from kstale.model.resources import NAMESPACES, Resource, Resources
from kstale.model.statuses import observed_generation
from tests.sandbox.staging import owned_by
from tests.unit.diagnose.doctor.asking import problems_in
from tests.unit.diagnose.why.asking import READY, condition, why, widget
from tests.unit.in_memory import WIDGETS, ago, body, operator, view_of

MACHINES = Resource("kubevirt.io", "v1", "virtualmachines", "VirtualMachine", True)


def unseen_in(view, resource=WIDGETS):
    return [waiter.work.object.name for waiter in all_waiting(view, Search(resource, None))]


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
    ("target", "state"),
    [
        (seen(), "settled"),
        (seen(READY, condition("Progressing", "True", "NewReplicaSetAvailable")), "settled"),
        (seen(READY, condition("Stalled", "True", generation=4)), "settled"),
        (seen(condition("Degraded", "False")), "settled"),
        (seen(READY, condition("Synced", "False")), "blocked"),
        (seen(condition("Stalled", "True")), "blocked"),
        (seen({"type": "ComparisonError", "message": "m"}), "blocked"),
        (seen(phase="Failed"), "blocked"),
        (seen(phase="Failed", finishedAt=ago(7200)), "blocked"),
        (seen(condition("Ready", "False", "DependencyNotReady")), "blocked"),
        (seen(condition("Ready", "False", "Creating", age=60)), "progressing"),
        (seen(condition("Ready", "False"), condition("Issuing", "True", age=2)), "progressing"),
        (seen(condition("Ready", "Unknown", age=30 * 86400)), "blocked"),
        (seen(state="Error", message="cannot connect"), "blocked"),
        (seen(error="cannot connect"), "blocked"),
        (seen(ready=False), "blocked"),
        (seen(replicas=3, readyReplicas=0), "blocked"),
        (seen(phase="Ready", health="red"), "blocked"),
        (seen(condition("Synced", "True"), phase="CreateFailed"), "blocked"),
        (seen(READY, condition("ReconcileFailed", "True")), "blocked"),
        (seen(READY, condition("NoError", "True")), "settled"),
        (seen(condition("NotReady", "True")), "blocked"),
        (seen(condition("Succeeded", "False", "TaskRunCancelled")), "blocked"),
        (trailing(condition("Ready", "False", "ReconcileFailed", 4)), "blocked"),
        (seen(condition("Frobnicated", "False", message="m")), "unknown"),
        (seen(phase="Wobbly"), "unknown"),
        (widget({"conditions": [READY]}), "unknown"),
        (widget({"conditions": [READY]}, generation=1), "settled"),
        (widget(None, creationTimestamp=ago(2 * 86400)), "unknown"),
        (widget({"phase": "Failed"}, spec={"suspend": True}), "paused"),
    ],
)
def test_a_status_is_read_by_convention_and_never_guessed(target, state):
    assert why(target, operator(1))[0] == state
    is_history = "finishedAt" in (target["status"] or {})
    assert bool(problems_in(target)) == (state in ("blocked", "ignored") and not is_history)


def test_work_that_a_dead_controller_left_half_done_is_not_progress():
    assert why(seen(phase="Provisioning"), operator(0)) == ("ignored", "ControllerDown")


def test_an_owners_pause_holds_what_it_owns_and_ownership_cycles_end():
    parent = widget({}, name="parent", spec={"paused": True})
    child = widget({"observedGeneration": 4}, ownerReferences=[owned_by(parent, controller=True)])
    assert why(child, parent) == ("paused", "Paused")
    loop = seen(READY)
    loop["metadata"]["ownerReferences"] = [owned_by(loop, controller=True)]
    assert why(loop) == ("settled",)


@pytest.mark.parametrize(("ready", "unseen"), [(0, ["new"]), (1, [])])
@pytest.mark.parametrize("status", [None, {"observedGeneration": -1}], ids=["none", "Flux"])
def test_an_object_with_no_status_is_unseen_only_if_its_controller_is_broken(status, ready, unseen):
    assert unseen_in(view_of(seen(), widget(status, 1, name="new"), operator(ready))) == unseen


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
    assert isinstance(read_status(WIDGETS, status, 5).text, str)
    assert why(widget(status), operator(1))[0] != "settled" or observed >= 5


@pytest.mark.parametrize(
    ("others", "reason"),
    [
        ([body("ClusterIssuer", "prod")], "ReferenceMissing"),
        ([body("ClusterIssuer", "prod"), body("Issuer", "prod", meta={"uid": "1"})], "NotReady"),
        ([body("ClusterIssuer", "staging")], "NotReady"),
    ],
)
def test_what_was_not_found_is_looked_for_among_the_cluster_wide_twins(others, reason):
    unready = condition("Ready", "False", "", 5, message='issuer.acme.io "prod" not found')
    assert why(widget({"conditions": [unready]}), *others) == ("blocked", reason)


def test_words_that_only_look_like_a_type_are_not_looked_for():
    unready = condition("Ready", "False", "", 5, message='database role "admin" not found')
    bodies = [widget({"conditions": [unready]}), body("ClusterRole", "admin")]
    assert why(*bodies) == ("blocked", "NotReady")
