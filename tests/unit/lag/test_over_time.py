"""What `lag` concludes from a cluster that changes while it watches, on the fake clock.

A cluster is a function from the seconds that have passed to the objects that it then holds.
"""

import math

import pytest

from kstale.controllers.progress.following import Follower
from kstale.lag.decision import decide
from kstale.lag.evidence.leases import check_control_plane_leases
from kstale.lag.evidence.operators import check_operators
from kstale.lag.evidence.status import status_rows
from kstale.lag.measurements import Measurements
from kstale.model.resources import REPLICA_SETS
from tests.unit.controllers.parts import bound, deployment, lease, widget, wrote
from tests.unit.controllers.progress.test_rules import pod, publisher
from tests.unit.in_memory import NOW, THRESHOLD, WIDGETS, ago, body, view_of

MANAGER = "kube-controller-manager"


@pytest.fixture
def lag(fake_clock):
    def measure(cluster, unreadable=lambda _elapsed: ()):
        def reading():
            elapsed = fake_clock.elapsed
            renewed = lease("node", -elapsed, MANAGER, "kube-system")
            view = view_of(renewed, *cluster(elapsed), unreadable=unreadable(elapsed))
            view.fresh, view.now = reading, lambda: NOW + fake_clock.elapsed
            return view

        progress = Follower(reading(), THRESHOLD).follow()
        outcomes = status_rows(progress, has_unlistable_type=False)
        operators = check_operators(reading(), [WIDGETS], THRESHOLD, lambda _: False)
        view, report = reading(), operators.report
        report.absorb(check_control_plane_leases(view, THRESHOLD))
        report.items += outcomes
        return decide(
            Measurements(
                report,
                view.commands,
                view.now(),
                THRESHOLD,
                progress,
                outcomes,
                operators.rates,
                operators.stalls,
            )
        )

    return measure


def stale(report):
    return {(row.name, row.resource, row.reason) for row in report.items if row.status == "stale"}


def unseen_pod(edits=0, is_ready=False):
    """A ReplicaSet that still counts its Pod as ready. Both have been edited so often."""
    version = {"resourceVersion": str(edits)}
    web = publisher("ReplicaSet", {"replicas": 1, "readyReplicas": 1}, **version)
    return [web, pod("web-0", web, ready=is_ready, since=30, meta=version)]


BUDGET = publisher("PodDisruptionBudget", {"currentHealthy": 1}, name="guard")


def database(answered, counted=1, is_ready=True, since=20):
    status = {"replicas": 1, "readyReplicas": counted}
    db = publisher("StatefulSet", status, answered=answered, name="db")
    return [db, pod("db-0", db, ready=is_ready, since=since, meta={"labels": {"app": "db"}})]


def all_the_time(elapsed):
    return round(elapsed * 100)


@pytest.mark.parametrize(
    "edits", [lambda _: 0, lambda elapsed: min(all_the_time(elapsed), 50), all_the_time]
)
def test_edits_do_not_hide_a_missed_change(lag, edits):
    report = lag(lambda elapsed: unseen_pod(edits(elapsed)))
    assert stale(report) == {("replicaset", "pods", "InformerStale")}


@pytest.mark.parametrize(("mended_at", "is_stale"), [(4, False), (7, True)])
def test_watching_longer_loses_nothing_that_was_proven(lag, mended_at, is_stale):
    def cluster(elapsed):
        return [*unseen_pod(all_the_time(elapsed), is_ready=elapsed > mended_at), BUDGET]

    assert (("disruption", "pods", "InformerStale") in stale(lag(cluster))) == is_stale


def test_no_controller_is_blamed_alone_while_another_stays_wrong(lag):
    """The StatefulSet is right by chance, and has published since the Pod's change."""
    report = lag(lambda elapsed: [*unseen_pod(all_the_time(elapsed)), BUDGET, *database(10)])
    assert stale(report) == {
        (name, "pods", "InformerStale") for name in ("disruption", "replicaset")
    }


def test_one_controller_that_is_off_is_no_stale_cache(lag):
    web = publisher("ReplicaSet", {"replicas": 1, "readyReplicas": 1}, answered=10)
    bodies = [web, pod("web-0", web, since=10), *database(600, is_ready=False)]
    (finding,) = lag(lambda _: bodies).findings
    assert finding.reason == "ControllerSilent"
    assert [row.name for row in finding.rows] == ["statefulset"]


def test_a_wrong_status_that_cannot_be_read_again_is_unknown(lag):
    report = lag(lambda _: unseen_pod(), lambda elapsed: [REPLICA_SETS] if elapsed else [])
    (row,) = (row for row in report.items if row.name == "replicaset")
    assert row.status == "unknown" and "could not be read again" in row.note


@pytest.mark.parametrize(("pods_a_second", "status"), [(5, "behind"), (0, "stale")])
def test_editing_a_job_while_its_pods_are_made_is_no_lag(lag, pods_a_second, status):
    def cluster(elapsed):
        version = {"resourceVersion": str(all_the_time(elapsed))}
        large = publisher("Job", {"active": 1, "ready": 0}, {"parallelism": 500}, **version)
        made = 2 + math.floor(pods_a_second * elapsed)
        return [large, *(pod(f"p{number}", large, ready=False) for number in range(made))]

    assert [row.status for row in lag(cluster).items if row.name == "job"] == [status]


@pytest.mark.parametrize(
    ("answers_a_second", "reason"), [(3, "ControllerBacklog"), (0, "InformerStale")]
)
def test_an_operator_that_works_through_a_backlog_is_slow_and_not_silent(
    lag, answers_a_second, reason
):
    def cluster(elapsed):
        def changed(number):
            seen = 2 if number < answers_a_second * elapsed else 1
            writes = wrote("manager", 600, "status.observedGeneration"), wrote("kubectl", 1, "spec")
            return widget(f"w{number}", *writes, generation=2, status={"observedGeneration": seen})

        return [*bound("a"), deployment("op", "a"), *map(changed, range(40))]

    (finding,) = (finding for finding in lag(cluster).findings if finding.component == "op")
    assert finding.reason == reason
    assert ("left take about" in " ".join(finding.conclusion)) == bool(answers_a_second)


def unplaced(name, age, refused=None):
    """A Pod with no Node. `refused` is how long ago the scheduler said that it fits nowhere."""
    word = {"type": "PodScheduled", "status": "False", "lastTransitionTime": ago(refused or 0)}
    status = {"phase": "Pending", "conditions": [word] if refused else []}
    return body("Pod", name, meta={"creationTimestamp": ago(age)}, spec={}, status=status)


@pytest.mark.parametrize(
    ("pods", "is_watched"),
    [
        ([unplaced("old", 600)], False),
        ([unplaced("old", 600), unplaced("new", 1), unplaced("told", 900, refused=900)], False),
        ([unplaced("recent", 30)], True),
        ([unplaced("old", 600), unplaced("told", 900, refused=10)], True),
    ],
)
def test_only_a_long_silent_scheduler_is_stale_at_one_reading(lag, fake_clock, pods, is_watched):
    assert [row[:2] for row in stale(lag(lambda _: pods))] == [("scheduler", "pods")]
    assert (fake_clock.elapsed > THRESHOLD) == is_watched


def test_a_scheduler_that_has_just_started_gets_the_threshold_to_catch_up(lag):
    taken = lease("node", 0, "kube-scheduler", "kube-system")
    taken["spec"]["acquireTime"] = ago(1)
    report = lag(lambda elapsed: [taken, unplaced("old", 600, refused=1 if elapsed else None)])
    assert stale(report) == set()
