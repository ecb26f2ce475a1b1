"""What `doctor` makes one problem of, and what it keeps quiet about."""

import pytest
from msgspec.structs import replace

from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.model.reports.lag import LagReport
from kstale.model.resources import PODS, Resources
from kstale.output.doctor import show_doctor, verdict_of
from kstale.output.page import Page
from tests.sandbox.staging import owned_by
from tests.unit.diagnose.doctor.asking import problems_in, report_on
from tests.unit.diagnose.why.asking import READY, condition, widget
from tests.unit.in_memory import SERVED, THRESHOLD, ago, body, node, view_of

REVISION = "deployment.kubernetes.io/revision"
CRASHING = {
    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    "lastState": {"terminated": {"exitCode": 1, "finishedAt": ago(5)}},
    "restartCount": 6,
}


def controlled_by(owner):
    return {"ownerReferences": [owned_by(owner, controller=True)]}


def app(name, pods=1, ready=True, on="worker", container=None, age=300, spec=None, **pod_spec):
    """A Deployment with its ReplicaSet and Pods, and statuses that agree with them."""
    meta = {"generation": 1, "annotations": {REVISION: "1"}, "creationTimestamp": ago(9000)}
    labels = {"labels": {"app": name}}
    spec = {"replicas": pods, "template": {"metadata": labels}} | (spec or {})
    up = pods if ready else 0
    status = {"observedGeneration": 1, "replicas": pods, "updatedReplicas": pods}
    status |= {"readyReplicas": up, "availableReplicas": up}
    top = body("Deployment", name, meta=meta, spec=spec, status=status)
    replicas = body(
        "ReplicaSet", f"{name}-1", meta=meta | controlled_by(top), spec=spec, status=status
    )
    state = {
        "phase": "Running" if container or ready else "Pending",
        "conditions": [READY if ready else condition("Ready", "False", age=age)],
        "containerStatuses": [{"name": "main", "ready": ready, **(container or {})}],
    }
    meta = labels | controlled_by(replicas) | {"creationTimestamp": ago(age)}
    placed = {"nodeName": on} | pod_spec
    own = [body("Pod", f"{name}-1-{n}", meta=meta, spec=placed, status=state) for n in range(pods)]
    return [top, replicas, *own]


def service(name, **spec):
    return body(
        "Service", name, meta={"uid": f"service-{name}"}, spec={"selector": {"app": name}} | spec
    )


def test_a_dead_node_under_thirty_pods_is_one_problem():
    apps = [each for n in range(6) for each in app(f"app{n}", pods=5)]
    (problem,) = problems_in(node(ready="Unknown"), *apps)
    assert (problem.check, problem.root.blamed.kind, problem.impact) == ("nodes", "Node", "down")
    assert [each.name for each in problem.affected] == [f"app{n}" for n in range(6)]


def test_a_secret_that_two_workloads_need_is_one_problem_and_a_crash_another():
    needs = {"volumes": [{"secret": {"secretName": "login"}}]}
    waiting = [*app("cart", ready=False, **needs), *app("orders", ready=False, **needs)]
    secret, crash = problems_in(node(), *waiting, *app("web", ready=False, container=CRASHING))
    assert (secret.root.object.name, len(secret.affected)) == ("login", 2)
    assert (crash.root.reason, crash.since_seconds, crash.change) == ("Crashing", 300, None)


@pytest.mark.parametrize(("edited", "is_told"), [(340, True), (4000, False), (100, False)])
def test_an_edit_is_told_only_if_it_came_just_before(edited, is_told):
    top, *rest = app("web", ready=False, container=CRASHING)
    write = {"manager": "helm", "time": ago(edited), "fieldsV1": {"f:spec": {}}}
    top["metadata"]["managedFields"] = [write]
    (problem,) = problems_in(node(), top, *rest)
    assert problem.change == ("40s earlier, helm changed deployment/web" if is_told else None)


@pytest.mark.parametrize(
    "status",
    [
        {"health": {"status": "Degraded"}, "sync": {"status": "Synced"}},
        {"phase": "Failed", "message": "child failed", "finishedAt": ago(60)},
    ],
)
def test_a_failure_counts_though_its_type_has_no_status_subresource(status):
    served = Resources(replace(each, status_subresource=False) for each in SERVED.preferred)
    (problem,) = report_on(widget(status), served=served).problems
    assert (problem.root.reason, problem.impact) == ("ReportsFailure", "stuck")


def job(name, outcome, age, owner):
    status = {"startTime": ago(age), "conditions": [condition(outcome, "True", age=age - 5)]}
    meta = controlled_by(owner) | {"creationTimestamp": ago(age)}
    return body("Job", name, meta=meta, spec={}, status=status)


NIGHTLY = body("CronJob", "nightly", spec={"schedule": "@yearly"})
ONCE = CRASHING | {"restartCount": 1}
REBOOTED = {
    "restartCount": 40,
    "lastState": {"terminated": {"exitCode": 255, "startedAt": ago(10**6), "finishedAt": ago(60)}},
}
LEAVING = node("old", ready="Unknown") | {"spec": {"unschedulable": True}}
CALM = {
    "a rollout under way": [*app("web", ready=False, age=20), service("web")],
    "one restart": app("web", ready=False, container=ONCE, age=20),
    "a Node's reboot": app("web", container=REBOOTED),
    "scaled to zero": [*app("web", pods=0), service("web")],
    "no selector": [service("db", selector=None)],
    "a failure before a success": [
        NIGHTLY,
        job("first", "Failed", 120, NIGHTLY),
        job("second", "Complete", 60, NIGHTLY),
    ],
    "a pause": [body("CronJob", "off", spec={"suspend": True}), widget({}, spec={"paused": True})],
    "a Node that is being replaced": [LEAVING],
    "a Service for an operator's Pods": [service("w", selector={"acme.io/role": "replica"})],
}


@pytest.mark.parametrize("case", CALM)
def test_it_is_quiet_when_nothing_is_wrong(case):
    report = report_on(node(), *CALM[case])
    assert (report.problems, report.health.value) == ([], "ok")


def test_the_table_fits_one_screen_however_much_is_broken():
    apps = [e for n in range(300) for e in app(f"app{n}", ready=False, container=CRASHING)]
    report, page = report_on(node(), *apps), Page(80)
    show_doctor(page, report)
    assert len(report.problems) == 300 and len(page.trimmed().lines) <= 23
    assert "-o wide has them all" in page.plain()


def test_a_workload_that_is_down_for_a_reason_that_may_not_be_read_is_never_ok():
    view = view_of(node(), *app("web", ready=False, container=CRASHING), unreadable=[PODS])
    scope = Scope(None, 60, THRESHOLD, skipped=("lag",), ignores_forbidden=True)
    report = examine(view, scope, Consultants(lambda _: LagReport()))
    assert report.health.value == "unknown" and "deployment/web in shop" in report.items[0].summary


@pytest.mark.parametrize(
    ("answer", "number"), [("lookup r.test: no such host", 1), ("not found", 2)]
)
def test_a_registry_that_is_down_is_one_problem_and_two_typos_are_two(answer, number):
    def pulling(name):
        waiting = {"waiting": {"reason": "ErrImagePull", "message": answer}}
        return app(name, ready=False, container={"image": f"r.test/{name}", "state": waiting})

    assert len(problems_in(node(), *pulling("cart"), *pulling("orders"))) == number


def test_a_change_that_a_pause_holds_back_is_named_and_is_no_problem():
    top, *rest = app("web", spec={"paused": True})
    top["status"]["updatedReplicas"] = 0
    report = report_on(node(), top, *rest)
    page = Page(200)
    show_doctor(page, report)
    lines = ["".join(span.text for span in line) for line in page.lines]
    assert (report.health.value, [ref.name for ref in report.paused]) == ("ok", ["web"])
    assert "deployment/web in shop is paused" in lines[0] and "Nothing is wrong" not in lines[0]
    assert "  kstale why deployment/web -n shop" in lines


@pytest.mark.parametrize(("age", "names"), [(300, []), (1500, ["w"])])
def test_work_that_takes_long_is_named_before_it_is_a_problem(age, names):
    busy = condition("Ready", "False", "Creating", age=age)
    report = report_on(widget({"observedGeneration": 5, "conditions": [busy]}))
    assert (report.problems, [ref.name for ref in report.in_doubt]) == ([], names)
    assert ("may not be well" in verdict_of(report)) == bool(names)
