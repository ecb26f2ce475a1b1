"""`--patch` goes ahead only if nothing that could own the finalizer runs, and nothing has moved."""

import pytest

from tests.unit.change.consent import needs
from tests.unit.controllers.parts import KEY, bound, deployment, event, idle, lease, widget, wrote
from tests.unit.in_memory import ago


def held(*writes, **fields):
    return widget("w", *writes, finalizers=[KEY], deleted=3600, **fields)


def condition_changed(age):
    return {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": ago(age)}]}


DOWN = [*bound("a"), deployment("op", "a", ready=0)]
CASES = {
    "no controller": ([held()], "nothing"),
    "its controller is down": ([held(), *DOWN], "nothing"),
    "its controller runs": ([held(), *bound("a"), deployment("op", "a")], "force"),
    "it is unready, but renews its Lease": ([held(), *DOWN, lease("op", 2)], "force"),
    "a ready one ranks lower": (
        [held(), *DOWN, *bound("b", resources="widgets"), deployment("other", "b")],
        "force",
    ),
    "a ready one shares its account": (
        [held(), *DOWN, lease("op", 900), deployment("other", "a")],
        "force",
    ),
    "an idle one ranks lower": (
        [held(), *DOWN, *bound("b", resources="widgets"), idle("other", "b")],
        "nothing",
    ),
    "a ready one may only read": (
        [held(), *DOWN, *bound("b", verbs="list"), deployment("other", "b")],
        "nothing",
    ),
    "a bystander is down, and the controller is an admin": (
        [
            held(),
            *bound("b", resources="widgets/finalizers"),
            deployment("bystander", "b", ready=0),
            *bound("a", group="*", resources="*"),
            deployment("acme", "a"),
        ],
        "force",
    ),
    "a condition has just changed": ([held(status=condition_changed(5))], "force"),
    "a condition changed long ago": ([held(status=condition_changed(3000))], "its name"),
    "a condition changed before the delete": ([held(status=condition_changed(4000))], "nothing"),
    "an Event came before it went down": ([held(), *DOWN, event(200)], "its name"),
    "a program has edited it": ([held(wrote("tidy", 3000, "metadata.labels"))], "its name"),
    "a person has edited it": ([held(wrote("kubectl-label", 30, "metadata.labels"))], "nothing"),
    "its status is about the delete": (
        [held(generation=2, status={"observedGeneration": 2})],
        "its name",
    ),
}


@pytest.mark.parametrize(("bodies", "expected"), CASES.values(), ids=CASES)
def test_what_a_removal_needs(bodies, expected):
    assert needs(*bodies) == expected
