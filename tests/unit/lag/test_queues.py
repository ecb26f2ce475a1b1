"""What an operator's work queue shows."""

from collections import Counter

import pytest

from kstale.cluster.metrics.scrapes import Scrape
from kstale.lag.evidence.workqueue import judge_queue
from kstale.lag.replay import MissedWrite


def scrape(at, depth=0, longest=0, busy=0, workers=1, adds=9, started=-1000, **results):
    return Scrape(
        "operator",
        at,
        started=started,
        queue_depths={"w": depth},
        longest_running={"w": longest},
        queue_adds={"w": adds},
        reconciles={"w": Counter({"success": 9} | results)},
        busy_workers={"w": busy},
        workers={"w": workers},
    )


WRITE = MissedWrite(1, "changed", "shop", "w")


@pytest.mark.parametrize(
    ("first", "last", "write", "status"),
    [
        ({}, {}, None, "idle"),
        ({}, {"adds": 10, "success": 10}, WRITE, "fresh"),
        ({}, {}, WRITE, "unknown"),
        ({}, {"adds": 11, "requeue_after": 2}, WRITE, "unknown"),
        ({"depth": 4}, {"depth": 4}, None, "stale"),
        ({"depth": 4, "started": -5}, {"depth": 4, "started": -5}, None, "syncing"),
        ({"depth": 4}, {"depth": 4, "success": 20, "busy": 1}, None, "idle"),
        ({"depth": 4, "busy": 1}, {"depth": 4, "busy": 1, "longest": 90}, None, "unknown"),
        ({"depth": 4, "busy": 1}, {"depth": 4, "busy": 1, "longest": 900}, None, "stale"),
        ({"busy": 1}, {"busy": 1, "longest": 900}, None, "unknown"),
        ({}, {"depth": 1, "busy": 1, "workers": 4, "longest": 900}, None, "unknown"),
        ({}, {"adds": 10, "busy": 1}, WRITE, "unknown"),
        ({}, {"adds": 11, "error": 1}, WRITE, "unknown"),
        ({}, {"adds": 11, "error": 1, "depth": 1}, WRITE, "unknown"),
        ({"depth": 4}, {"adds": 10, "success": 10, "depth": 4}, WRITE, "fresh"),
        ({"depth": 4990}, {"depth": 5089, "adds": 109, "success": 10}, WRITE, "unknown"),
        ({}, {"error": 5}, None, "unknown"),
        ({"success": 0, "error": 50}, {"success": 0, "error": 50}, None, "unknown"),
        ({"depth": 4}, {"depth": 4, "started": 3}, None, "unknown"),
    ],
)
def test_only_a_queue_that_surely_hangs_is_stale(first, last, write, status):
    assert judge_queue("w", [scrape(0, **first), scrape(6, **last)], write, 5).status == status


def test_a_burst_of_conflicts_is_given_the_threshold_to_pass():
    def judge(last):
        verdict = judge_queue("w", [scrape(0), last], WRITE, 5)
        return verdict.status, verdict.settled

    assert judge(scrape(0.3, adds=14, error=5)) == ("unknown", False)
    assert judge(scrape(0.6, adds=19, error=9, success=10)) == ("fresh", True)
    assert judge(scrape(5.1, adds=99, error=90)) == ("unknown", True)


def test_an_operator_that_always_requeues_is_not_said_to_be_blind():
    verdict = judge_queue("w", [scrape(0), scrape(6, adds=10, requeue_after=1)], WRITE, 5)
    assert verdict.status == "unknown" and "its own retries" in verdict.note
