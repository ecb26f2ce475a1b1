"""When an operator's own writes outweigh a Lease that has lapsed, and when they no longer do."""

import pytest

from tests.unit.controllers.parts import KEY, answered, bound, deployment, lease, widget, wrote
from tests.unit.diagnose.why.asking import why
from tests.unit.in_memory import THRESHOLD, WIDGETS, ago, body, view_of
from tests.unit.lag.measuring import ask_controllers

pytestmark = pytest.mark.usefixtures("fake_clock")
INSTALLED = [body("Namespace", "ops"), *bound("a"), deployment("op", "a")]
LAPSED = lease("op", 3 * 3600)
PAUSE = {"cluster.x-k8s.io/paused": ""}


def changed(name, age, *writes, seen=1, answer_age=100, generation=2, **meta):
    """A Widget whose spec was changed this long ago."""
    status = wrote("manager", answer_age, "status.observedGeneration")
    edit = wrote("kubectl", age, "spec")
    observed = {"observedGeneration": seen}
    return widget(name, status, edit, *writes, generation=generation, status=observed, **meta)


def collected(age):
    """Another program's write to the status."""
    return wrote("collector", age, "status.count")


def row_of(*bodies):
    (row,) = ask_controllers(view_of(*INSTALLED, *bodies), WIDGETS, THRESHOLD).items
    return row


WRITTEN_BEFORE = wrote("manager", 600, "status.observedGeneration")
JUST_LAPSED = lease("op", 300)
CASES = {
    "a later status write": ([LAPSED, answered("w", 100)], "running", 0),
    "a change that is paused": ([LAPSED, changed("p", 30, annotations=PAUSE)], "running", 0),
    "a change that goes unanswered": ([LAPSED, changed("w", 30)], "leaderless", 1),
    "that change, once answered": ([LAPSED, changed("w", 30, seen=2, answer_age=1)], "running", 0),
    "work that stopped partway": (
        [LAPSED, changed("w", 30), changed("v", 30, seen=2, answer_age=29)],
        "unknown",
        1,
    ),
    "a spec that keeps changing": ([LAPSED, changed("w", 0, generation=3)], "unknown", 0),
    "a deletion that goes unanswered": (
        [LAPSED, answered("w", 100, finalizers=[KEY], deleted=30, generation=2)],
        "leaderless",
        1,
    ),
    "another program's status write": (
        [JUST_LAPSED, widget("w", WRITTEN_BEFORE, collected(2), status={"observedGeneration": 1})],
        "leaderless",
        0,
    ),
    "that write, after a change": (
        [JUST_LAPSED, changed("w", 30, collected(2), answer_age=600)],
        "leaderless",
        1,
    ),
    "its own write, though not the newest": (
        [JUST_LAPSED, changed("w", 30, collected(2), seen=2, answer_age=10)],
        "running",
        0,
    ),
    "a new object that goes unanswered": (
        [LAPSED, answered("w", 100), widget("new", creationTimestamp=ago(30))],
        "stale",
        1,
    ),
    "no Lease, and a change that goes unanswered": ([changed("w", 30)], "stale", 1),
}


@pytest.mark.parametrize("case", CASES)
def test_the_state_and_what_waits(case):
    bodies, state, waiting = CASES[case]
    row = row_of(*bodies)
    assert (row.state, row.waiting) == (state, waiting)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("a change that goes unanswered", "ControllerLeaderless"),
        ("work that stopped partway", "ControllerUnknown"),
        ("that write, after a change", "ControllerLeaderless"),
    ],
)
def test_why_gives_the_same_state(case, reason):
    (held, target, *others), *_ = CASES[case]
    assert why(target, held, *others, *INSTALLED) == ("ignored", reason)


def test_why_does_not_call_it_dead_for_an_object_that_it_never_touched():
    (*others, new), *_ = CASES["a new object that goes unanswered"]
    assert "ControllerLeaderless" not in why(new, *others, *INSTALLED)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("a later status write", ["3h ago, but", "wrote the status"]),
        ("work that stopped partway", ["yet it leaves widget/w in shop"]),
    ],
)
def test_the_evidence_gives_both_sides(case, words):
    evidence = row_of(*CASES[case][0]).evidence[0]
    assert all(phrase in evidence for phrase in words), evidence
