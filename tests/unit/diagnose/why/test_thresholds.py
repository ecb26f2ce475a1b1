"""How long `why` watches before it calls a wait too long."""

import pytest

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.why.explanation import explain
from tests.unit.in_memory import ago, body, find, view_of


def deployment(observed, generation=2, written=0):
    writes = [{"manager": "kubectl", "time": ago(written), "fieldsV1": {"f:spec": {}}}]
    meta = {"generation": generation, "managedFields": writes, "creationTimestamp": ago(written)}
    status = {"observedGeneration": observed}
    return body("Deployment", "web", meta=meta, spec={"replicas": 0}, status=status)


def state_of(view, threshold):
    return explain(view, [find(view, deployment(0))], threshold, LiveQuestions()).items[0].state


@pytest.mark.parametrize(
    ("threshold", "answered_after", "expected"),
    [
        (5, 0, "settled"),
        (5, 4, "settled"),
        (5, 6, "ignored"),
        (600, 599, "settled"),
        (600, 601, "ignored"),
    ],
)
def test_a_change_is_ignored_only_once_the_threshold_has_passed(
    fake_clock, threshold, answered_after, expected
):
    def reading():
        view = view_of(deployment(observed=2 if fake_clock.elapsed >= answered_after else 1))
        view.fresh = reading
        return view

    assert state_of(reading(), threshold) == expected
    assert min(threshold, answered_after) <= fake_clock.elapsed < threshold + 1


@pytest.mark.parametrize(("generation", "is_watched"), [(1, False), (2, True)])
def test_only_the_time_of_a_first_spec_proves_a_long_wait(fake_clock, generation, is_watched):
    unseen = deployment(observed=generation - 1, generation=generation, written=3600)
    assert state_of(view_of(unseen), 5) == "ignored"
    assert (fake_clock.elapsed > 5) == is_watched
