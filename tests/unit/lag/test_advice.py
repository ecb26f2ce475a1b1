"""What `lag` concludes from its rows."""

import pytest

from kstale.controllers.controller import Controller, ControllerState
from kstale.controllers.workloads import Lease
from kstale.lag.decision import decide
from kstale.lag.measurements import Measurements
from kstale.lag.report import Evidence, Freshness, LagReport, Row
from kstale.lag.skips import doubt_fresh_rows
from kstale.metrics.scrapes import Scrape, SkipKey
from kstale.model.objects import Ref
from kstale.model.resources import JOBS, LEASES
from kstale.progress.comparison import Disagreement, Duty
from kstale.progress.outcomes import Outcome, Progress, Wait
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


@pytest.mark.parametrize(("answered", "reason"), [(50, "InformerStale"), (98, "ControllerSilent")])
def test_no_watch_is_called_stuck_while_its_controller_answers_other_specs(answered, reason):
    manager, duty = "kube-controller-manager", Duty("job", JOBS, JOBS)
    lease = Lease(
        Ref(LEASES.api_version, LEASES.kind, "kube-system", manager, None), "a", 0, 99, 114
    )
    leading = Controller(ControllerState.RUNNING, (), lease=lease)
    held = Row("Leases", manager, "", "leases", Freshness.FRESH, Evidence.LEASE, controller=leading)
    unseen = Row(manager, "job", "batch", "jobs", Freshness.STALE, Evidence.STATUS, lag_seconds=13)
    wait = Wait(
        Ref("batch/v1", "Job", "shop", "import", None), Disagreement("has no status"), 13, None
    )
    outcome = Outcome(duty, answered=answered, overdue=[wait])
    measured = Measurements(
        LagReport([held, unseen]),
        Commands(),
        now=100,
        progress=Progress({duty: outcome}, now=100),
        outcomes={unseen: outcome},
    )
    assert [each.reason for each in decide(measured).findings] == [reason]
