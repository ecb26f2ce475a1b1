"""What shows that a controller is at work on an object that it has not answered yet."""

import pytest

from kstale.controllers.progress.comparison import Disagreement, PodsLeft


@pytest.mark.parametrize(
    ("before", "after", "has_worked"),
    [
        (["a"], ["a", "b"], True),
        (["a", "b"], ["a"], False),
        (["a", PodsLeft(300)], ["a", PodsLeft(280)], True),
        (["a", PodsLeft(4)], ["a", PodsLeft(3)], False),
        (["a"], ["a", PodsLeft(9)], False),
    ],
    ids=["makes a Pod", "loses one", "deletes many", "one is evicted", "is told to scale down"],
)
def test_only_its_own_steps_count(before, after, has_worked):
    earlier, later = (Disagreement("waits", steps=frozenset(each)) for each in (before, after))
    assert later.shows_work_since(earlier) is has_worked
