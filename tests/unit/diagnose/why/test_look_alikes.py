"""Pairs of objects that look alike, of which only one is at fault."""

import pytest

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.why.explanation import explain
from kstale.model.resources import NODES
from tests.unit.diagnose.doctor.test_problems import CRASHING, app, controlled_by, service
from tests.unit.diagnose.why.asking import READY, condition, why
from tests.unit.diagnose.why.test_schedules import HOUR, cron_job
from tests.unit.in_memory import THRESHOLD, ago, body, find, node, view_of


@pytest.mark.parametrize(
    ("is_new_one_broken", "reason"), [(False, "OldRevision"), (True, "Crashing")]
)
def test_an_old_pod_is_to_be_deleted_only_if_the_new_revision_is_well(is_new_one_broken, reason):
    status = {"observedGeneration": 2, "updateRevision": "new", "replicas": 2}
    status["readyReplicas"] = int(not is_new_one_broken)
    db = body("StatefulSet", "db", meta={"generation": 2}, spec={"replicas": 2}, status=status)

    def pod(name, revision, is_broken):
        meta = controlled_by(db) | {"labels": {"controller-revision-hash": revision}}
        state = {"containerStatuses": [CRASHING]} if is_broken else {"conditions": [READY]}
        return body(
            "Pod", name, meta=meta, spec={"nodeName": "worker"}, status=state | {"phase": "Running"}
        )

    pods = [pod("db-0", "old", True), pod("db-1", "new", is_new_one_broken)]
    assert why(db, node(), *pods) == ("blocked", reason)


@pytest.mark.parametrize(
    ("still_running", "age", "state"),
    [("backup", 700, "progressing"), ("backup", 10**6, "unknown"), ("sql-proxy", 700, "blocked")],
)
def test_a_container_that_runs_on_is_blamed_only_if_it_is_a_sidecar(still_running, age, state):
    done = {"name": "first", "state": {"terminated": {"exitCode": 0, "finishedAt": ago(age)}}}
    containers = [{"name": still_running, "state": {"running": {}}}, done]
    spec = {"nodeName": "worker", "restartPolicy": "Never"}
    status = {"phase": "Running", "containerStatuses": containers}
    pod = body("Pod", "p", owners=[body("Job", "j")], spec=spec, status=status)
    assert why(pod, node())[0] == state


@pytest.mark.parametrize(("succeeded", "state"), [(HOUR - 60, "settled"), (90 * HOUR, "blocked")])
def test_a_cron_job_that_keeps_no_failed_job_is_judged_by_its_last_success(succeeded, state):
    made = cron_job(HOUR, failedJobsHistoryLimit=0)
    made["status"]["lastSuccessfulTime"] = ago(succeeded)
    assert why(made)[0] == state


def ingress():
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    status = {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}
    return body("Ingress", "site", spec={"defaultBackend": backend}, status=status)


def warning(repeats):
    said = {"type": "Warning", "reason": "FailedDeploy", "message": "no certificate"}
    return body(
        "Event", "e", involvedObject={"uid": "site"}, count=repeats, lastTimestamp=ago(5), **said
    )


def in_front(**spec):
    return service("web", **spec)


PORTS = [{"port": 80, "targetPort": 8080}, {"port": 443, "targetPort": "https"}]
MIGRATION = body("Job", "migrate", spec={"template": {"metadata": {"labels": {"app": "web"}}}})


@pytest.mark.parametrize(
    ("others", "state"),
    [
        ([in_front(ports=PORTS), *app("web")], "settled"),
        ([in_front(), *app("web"), warning(1)], "settled"),
        ([in_front(), *app("web"), warning(20)], "blocked"),
        ([in_front(), *app("web", pods=0)], "unknown"),
        ([in_front(selector=None)], "unknown"),
        ([in_front(), MIGRATION], "blocked"),
    ],
)
def test_an_ingress_is_settled_only_with_a_pod_behind_the_port_that_it_uses(others, state):
    assert why(ingress(), node(), *others)[0] == state


def test_a_budget_that_allows_nothing_is_unknown_to_whoever_may_not_see_a_drain():
    spec, status = {"selector": {}}, {"observedGeneration": 1, "currentHealthy": 1}
    budget = body("PodDisruptionBudget", "b", meta={"generation": 1}, spec=spec, status=status)
    view = view_of(budget, *app("web"), unreadable=[NODES])
    report = explain(view, [find(view, budget)], THRESHOLD, LiveQuestions())
    assert (report.items[0].state, report.gaps[0].resource) == ("unknown", "nodes")


@pytest.mark.parametrize(
    ("kind", "status"),
    [("ReadonlyFilesystem", "True"), ("KubeletProblem", "True"), ("NetworkingReady", "False")],
)
def test_a_problem_detectors_condition_counts_only_one_way_round(kind, status):
    def state(value):
        return why(body("Node", "n", status={"conditions": [READY, condition(kind, value)]}))[0]

    assert (state(status), state(str(status != "True"))) == ("blocked", "settled")
