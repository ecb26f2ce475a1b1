"""What an operator's work queue shows."""

from collections import Counter

import pytest

from kstale.cluster.metrics.samples import ITEMS_DONE, parse_scrape
from kstale.cluster.metrics.scrapes import Scrape, scrape_of
from kstale.lag.evidence.consistency import consistency_row
from kstale.lag.evidence.workqueue import decided_by_objects, judge_queue
from kstale.lag.replay import MissedWrite
from kstale.model.reports.lag import Evidence, Freshness, Row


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


def plain(at, done, depth=0, longest=0):
    """A scrape of a queue that controller-runtime does not run."""
    figures = {
        "queue_depths": {"q": depth},
        "longest_running": {"q": longest},
        "queue_adds": {"q": 9},
    }
    return Scrape("operator", at, started=-1000, totals={(ITEMS_DONE, "q"): done}, **figures)


@pytest.mark.parametrize(
    ("first", "last", "status"),
    [
        (plain(0, 9), plain(6, 9), "idle"),
        (plain(0, 9, depth=4), plain(6, 20, depth=4), "idle"),
        (plain(0, 9, depth=4), plain(6, 9, depth=4), "stale"),
        (plain(0, 9, depth=4, longest=1), plain(6, 9, depth=4, longest=7), "unknown"),
        (plain(0, 9, depth=4, longest=900), plain(6, 9, depth=4, longest=906), "stale"),
    ],
)
def test_a_queue_is_judged_whatever_runs_it(first, last, status):
    assert first.operator_queues == ["q"]
    assert judge_queue("q", [first, last], None, 5).status == status


def reads(at, served=0, timeouts=0, seconds=0):
    name = "controller_runtime_client_consistency_wait_duration_seconds"
    lines = [
        f'{name}_count{{operation="get",result="success"}} {served}',
        f'{name}_count{{operation="list",result="timeout"}} {timeouts}',
        f'{name}_sum{{operation="get",result="success"}} {seconds}',
    ]
    return scrape_of("operator", at, parse_scrape(["\n".join([*lines, ""]).encode()]))


@pytest.mark.parametrize(
    ("last", "status"),
    [
        (reads(1, 5), None),
        (reads(1, 50, seconds=0.1), "fresh"),
        (reads(1, 7, seconds=16), "stale"),
        (reads(1, 5, timeouts=1, seconds=30), "stale"),
        (reads(1, 50, timeouts=1, seconds=0.1), "unknown"),
    ],
)
def test_the_wait_for_its_own_writes_is_the_lag_of_its_cache(last, status):
    row = consistency_row(reads(0, 5), last, 5)
    assert (row and row.status) == status


def row(evidence, status, resource="widgets", group="acme.io", **fields):
    return Row("op", "op", group, resource, Freshness(status), Evidence(evidence), **fields)


UNTESTED = row("workqueue", "idle", is_untested=True)
NAMELESS = row("workqueue", "idle", "dynamic-queue", "", is_untested=True)


@pytest.mark.parametrize(
    ("queue", "objects", "status"),
    [
        (UNTESTED, [row("status", "fresh", compared=2)], "fresh"),
        (UNTESTED, [row("status", "idle", compared=2)], "fresh"),
        (UNTESTED, [row("status", "stale")], "unknown"),
        (UNTESTED, [], "idle"),
        (NAMELESS, [row("status", "fresh", compared=2)], "fresh"),
        (
            NAMELESS,
            [row("status", "fresh", compared=2), row("status", "stale", "pods", "")],
            "idle",
        ),
        (row("workqueue", "fresh"), [row("status", "stale")], "unknown"),
        (row("workqueue", "unknown"), [row("status", "fresh", compared=2)], "unknown"),
    ],
)
def test_the_objects_decide_what_a_calm_queue_means(queue, objects, status):
    assert decided_by_objects([queue, *objects])[0].status == status
