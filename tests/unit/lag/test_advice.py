"""What `lag` concludes from its rows."""

import pytest

from kstale.lag.decision import decide
from kstale.lag.measurements import Measurements
from kstale.lag.report import Evidence, Freshness, LagReport, Row
from kstale.lag.skips import doubt_fresh_rows
from kstale.metrics.scrapes import Scrape, SkipKey
from kstale.support.commands import Commands
from tests.unit.in_memory import SERVED


def informer(status, **figures):
    return Row("metrics", "kube-scheduler", "", "pods", status, Evidence.GAUGE, **figures)


@pytest.mark.parametrize(
    ("queued", "advice"),
    [
        (0, "so events are not arriving. Check its connection to the API server."),
        (9, "too slowly. Check the process for CPU throttling or a blocked handler."),
        (None, "Check the process's CPU and its connection to the API server."),
    ],
)
def test_the_queue_decides_the_advice(queued, advice):
    report = LagReport([informer(Freshness.STALE, queued_items=queued)])
    (step,) = decide(Measurements(report, Commands())).next
    assert advice in step.text


@pytest.mark.parametrize(
    ("before", "after"), [("fresh", "unknown"), ("idle", "unknown"), ("behind", "behind")]
)
def test_rising_skips_doubt_a_cache_that_does_not_account_for_them(before, after):
    key = SkipKey(controller="job", group="", resource="pods", kind="")
    scrapes = [Scrape("metrics", at, skips={key: at}) for at in range(4)]
    (row,) = doubt_fresh_rows(SERVED, [informer(Freshness(before))], scrapes)
    assert row.status == after
