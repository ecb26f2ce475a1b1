"""A claim that names its volume. No Event says anything, and the claim is new."""

import pytest

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.why.explanation import explain
from kstale.model.findings import roots_of
from kstale.model.resources import VOLUMES
from tests.unit.diagnose.why.asking import answer_about, event, why
from tests.unit.in_memory import THRESHOLD, ago, body, find, view_of

BOTH = {"accessModes": ["ReadWriteOnce"], "storageClassName": "by-hand"}
FORMER = {"namespace": "shop", "name": "data", "uid": "former"}
ITS_VOLUME = body("PersistentVolume", "disk", spec={"claimRef": {"uid": "data"}})
OTHER = body("PersistentVolumeClaim", "other")


OLD_CLASS = "volume.beta.kubernetes.io/storage-class"


def claim(status=None, **spec):
    spec = BOTH | {"volumeName": "disk", "resources": {"requests": {"storage": "2Gi"}}} | spec
    meta, status = {"creationTimestamp": ago(0)}, status or {"phase": "Pending"}
    return body("PersistentVolumeClaim", "data", meta=meta, spec=spec, status=status)


def volume(phase="Released", holder=FORMER, policy="Retain", deleted=None, **spec):
    usual = {"capacity": {"storage": "2048Mi"}, "persistentVolumeReclaimPolicy": policy}
    spec = BOTH | usual | {"claimRef": holder} | spec
    return body("PersistentVolume", "disk", deleted=deleted, spec=spec, status={"phase": phase})


def root_cause(*bodies):
    answer = answer_about(*bodies)
    assert answer.state == "blocked"
    (root,) = roots_of(answer.causes).values()
    return root


@pytest.mark.parametrize(
    ("named", "advice"),
    [
        (volume(), "It holds the data of the former"),
        (volume(policy="Delete"), "Its policy is to erase it"),
        (volume(policy="Delete", volumeMode="Block"), "Its policy is to erase it"),
        (volume("Bound", FORMER | {"name": "other"}, volumeMode="Block"), "A volume serves only"),
        (volume(capacity=None), "The snapshot does not say"),
        (volume("Bound", FORMER | {"name": "other", "uid": "other"}), "A volume serves only"),
        (volume("Available", {"namespace": "shop", "name": "typo"}), "If that is a mistake"),
    ],
)
def test_a_volume_that_is_reserved_for_another(named, advice):
    root = root_cause(claim(), named, OTHER)
    assert root.reason == "VolumeReserved" and root.advice.startswith(advice)
    assert ("claimRef" in root.fix[0]) == advice.startswith("It holds")


@pytest.mark.parametrize("state", [("Released", FORMER), ("Available", None)], ids=str)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"deleted": 5}, "is being deleted"),
        ({"capacity": {"storage": "2G"}}, "has 2G, and the claim asks for 2Gi"),
        ({"volumeMode": "Block"}, "has the mode Block"),
        ({"accessModes": ["ReadOnlyMany"]}, "does not offer ReadWriteOnce"),
        ({"storageClassName": ""}, "has no class, and the claim asks for by-hand"),
        ({"volumeAttributesClassName": "gold"}, "class gold, and the claim asks for none"),
        ({"storageClassName": "fast", "volumeMode": "Block"}, "by-hand; it has the mode Block"),
    ],
)
def test_a_volume_that_does_not_fit_is_never_handed_over(state, change, words):
    root = root_cause(claim(), volume(*state, **change))
    assert root.reason == "VolumeUnfit" and words in root.message
    assert root.fix == ("kubectl get persistentvolumes",)


@pytest.mark.parametrize("holder", [None, FORMER | {"uid": ""}, FORMER | {"uid": "data"}], ids=str)
def test_a_volume_that_is_about_to_be_bound_is_no_fault(holder):
    assert why(claim(), volume("Available", holder)) == ("progressing", "InProgress")


def test_a_volume_is_called_missing_only_by_one_who_may_read_volumes():
    assert why(claim()) == ("blocked", "ReferenceMissing")
    view = view_of(claim(), unreadable=[VOLUMES])
    report = explain(view, [find(view, claim())], THRESHOLD, LiveQuestions())
    assert report.items[0].state == "progressing"


@pytest.mark.parametrize(("policy", "state"), [("Retain", "settled"), ("Delete", "unknown")])
def test_a_released_volume_is_at_rest_only_if_it_is_to_be_kept(policy, state):
    assert why(volume(policy=policy))[0] == state


@pytest.mark.parametrize(
    ("reason", "state"), [("FailedBinding", "progressing"), ("VolumeResizeFailed", "blocked")]
)
def test_an_old_failure_to_bind_is_no_failure_to_resize(reason, state):
    growing = claim({"phase": "Bound", "capacity": {"storage": "1Gi"}})
    said = {"type": "Warning", "reason": reason, "message": "no", "lastTimestamp": ago(10)}
    assert (
        why(growing, ITS_VOLUME, body("Event", "e", involvedObject={"uid": "data"}, **said))[0]
        == state
    )


def test_a_resize_that_fails_before_any_condition_is_set():
    spec = {"volumeName": "disk", "resources": {"requests": {"storage": "2Gi"}}}
    status = {"phase": "Bound", "capacity": {"storage": "1Gi"}}
    growing = body("PersistentVolumeClaim", "data", spec=spec, status=status)
    assert why(growing, ITS_VOLUME) == ("progressing", "InProgress")
    assert why(growing, ITS_VOLUME, event(growing, "ExternalExpanding")) == (
        "blocked",
        "ResizeFailed",
    )


def test_a_claim_that_says_bound_is_not_settled_once_its_volume_is_gone():
    bound = claim({"phase": "Bound", "capacity": {"storage": "2Gi"}})
    assert why(bound, ITS_VOLUME) == ("settled",)
    view = view_of(bound)
    (answer,) = explain(view, [find(view, bound)], THRESHOLD, LiveQuestions()).items
    assert answer.state == "ignored" and "disk, which is gone" in answer.causes[0].message


@pytest.mark.parametrize(
    ("free", "words"),
    [
        (
            volume("Available", None, storageClassName=""),
            "is free, but does not offer ReadWriteMany",
        ),
        (volume("Available", None), "persistentvolumeclaim/data is not bound"),
        (volume("Bound", storageClassName=""), "persistentvolumeclaim/data is not bound"),
    ],
)
def test_a_claim_that_nothing_provisions_is_compared_with_the_free_volumes(free, words):
    shared = claim(volumeName=None, storageClassName="", accessModes=["ReadWriteMany"])
    failed = event(shared, "FailedBinding", kind="Normal")
    assert words in root_cause(shared, failed, free).headline


@pytest.mark.parametrize(
    ("is_default", "own", "is_said"),
    [("false", {}, True), ("true", {}, False), ("false", {OLD_CLASS: "fast"}, False)],
)
def test_no_default_class_is_named_only_if_that_is_what_a_claim_lacks(is_default, own, is_said):
    lone = claim(volumeName=None, storageClassName=None)
    lone["metadata"] |= {"creationTimestamp": ago(3600), "annotations": own}
    marks = {"annotations": {"storageclass.kubernetes.io/is-default-class": is_default}}
    (cause,) = answer_about(lone, body("StorageClass", "fast", meta=marks)).causes
    assert ("no default StorageClass" in cause.headline) == is_said
