"""`doctor` in a cluster with old clutter: what comes first, and what is set aside."""

import pytest

from kstale.diagnose.doctor.comparing import History
from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.model.findings import NO_OBJECT
from kstale.model.reports.lag import LagFinding, LagReport
from kstale.model.resources import API_SERVICES, NODES, SECRETS
from kstale.output.doctor import show_doctor
from kstale.output.page import Page
from tests.sandbox.staging import owned_by
from tests.unit.diagnose.doctor.test_problems import CRASHING, app
from tests.unit.diagnose.why import kubelet
from tests.unit.diagnose.why.asking import condition
from tests.unit.diagnose.why.kubelet import DAY, HOUR, MONTH
from tests.unit.in_memory import THRESHOLD, ago, body, node, stuck, view_of

IGNORE = {"kstale/ignore": "ticket 7"}


def broken(name, age):
    return app(name, ready=False, container=CRASHING, age=age)


def ignored(bodies):
    metadata = bodies[0]["metadata"]
    metadata["annotations"] = metadata.get("annotations", {}) | IGNORE
    return bodies


def report_on(*bodies, since=None, lag=None, namespace=None, ignores=False, **settings):
    scope = Scope(namespace, 60, THRESHOLD, (), () if lag else ("lag",), ignores, since)
    return examine(view_of(node(), *bodies, **settings), scope, Consultants(lambda _: lag))


def names(problems):
    return [problem.affected[0].name if problem.affected else problem.check for problem in problems]


def screen(report):
    page = Page(80)
    show_doctor(page, report)
    return page.plain()


CLUTTER = [part for number in range(5) for part in broken(f"preview{number}", MONTH + number)]


def test_new_problems_come_first_and_then_the_worst():
    report = report_on(*CLUTTER[:3], stuck("ConfigMap", "held", "a.test/b"), *broken("web", 180))
    assert names(report.problems) == ["web", "held", "preview0"]


def test_a_blind_control_plane_comes_before_any_outage():
    blind = LagFinding(
        "InformerStale",
        headline="it is blind",
        object=NO_OBJECT,
        component="kube-controller-manager",
    )
    report = report_on(*broken("web", 180), lag=LagReport(findings=[blind]))
    assert names(report.problems) == ["lag", "web"]


@pytest.mark.parametrize("number", [1, 3, 8, 30])
def test_old_problems_take_no_room_from_new_ones(number):
    new = [part for index in range(number) for part in broken(f"web{index}", 180 + index)]
    alone, among_clutter = screen(report_on(*new)), screen(report_on(*new, *CLUTTER))
    assert set(alone.splitlines()[1:]) <= set(among_clutter.splitlines())
    assert "and 5 older than a day" in among_clutter and "preview" not in among_clutter
    assert len(among_clutter.splitlines()) <= 23
    assert number > 3 or "Older: 5 problems in shop, the newest from 30d ago" in among_clutter


def test_since_sets_older_problems_aside_and_out_of_the_exit_code():
    held = body("ConfigMap", "held", "a.test/b", deleted=2 * HOUR)
    report = report_on(*CLUTTER, held, since=HOUR)
    assert (report.health.value, report.problems, len(report.set_aside)) == ("ok", [], 6)
    assert {check.status.value for check in report.items} == {"ok"}
    assert screen(report).startswith(
        "Found no new problem in the cluster, setting aside 6 problems"
    )
    assert names(report_on(*CLUTTER, *broken("web", 180), since=HOUR).problems) == ["web"]


def test_a_problem_that_grows_too_old_has_not_ended():
    history = History()
    assert history.add(report_on(*broken("web", 180), since=HOUR), "then").began
    assert not history.add(report_on(*broken("web", 2 * HOUR), since=HOUR), "now").ended


def lonely_service(last_write):
    write = {"manager": "m", "time": ago(MONTH), "fieldsV1": {"f:spec": {}}}
    meta = {"creationTimestamp": ago(MONTH), "managedFields": [write]}
    service = body("Service", "web", meta=meta, spec={"selector": {"app": "gone"}})
    own = {
        "managedFields": [write | {"time": ago(last_write)}],
        "ownerReferences": [owned_by(service)],
    }
    return [service, body("EndpointSlice", "web-x", meta=own)]


def looping(restarts, age):
    """A Pod with no readiness probe, which was ready for a moment at its last restart."""
    state = kubelet.container(kubelet.waits("CrashLoopBackOff"), kubelet.ended(100, 2), restarts)
    return kubelet.deployment(kubelet.pod(state, age=age, since=100))


def failing_hourly(last_success):
    status = {"lastScheduleTime": ago(0), "lastSuccessfulTime": ago(last_success)}
    made = {"creationTimestamp": ago(MONTH)}
    top = body("CronJob", "sync", meta=made, spec={"schedule": "0 * * * *"}, status=status)
    meta = {"creationTimestamp": ago(0), "ownerReferences": [owned_by(top, controller=True)]}
    failed = {"conditions": [condition("Failed", "True", age=0)]}
    return [top, body("Job", "sync-1", meta=meta, spec={}, status=failed)]


def unready(name, since):
    return kubelet.pod(kubelet.container(kubelet.runs(MONTH)), since=since, name=name)


def without_its_secret(since):
    state, last = kubelet.waits("CreateContainerConfigError"), kubelet.ended(since, DAY)
    uses = {"envFrom": [{"secretRef": {"name": "gone"}}]}
    return kubelet.deployment(kubelet.pod(kubelet.container(state, last, 1, **uses), since=since))


def old(kind, written, **fields):
    write = {"manager": "m", "time": ago(written), "fieldsV1": {"f:status": {}}}
    return [
        body(kind, "x", meta={"creationTimestamp": ago(MONTH), "managedFields": [write]}, **fields)
    ]


NO_BALANCER = {"spec": {"type": "LoadBalancer"}, "status": {"loadBalancer": {}}}
AGES = {
    "one Pod long ago, and the other just now": (
        kubelet.deployment(unready("a", 9 * DAY), unready("b", 200)),
        False,
    ),
    "both Pods long ago": (kubelet.deployment(unready("a", 9 * DAY), unready("b", 8 * DAY)), True),
    "one Pod long ago, and the other has just gone": (
        kubelet.deployment(
            unready("a", 9 * DAY), conditions=[condition("Available", "False", age=99)]
        ),
        False,
    ),
    "an old Pod that has just restarted without its Secret": (without_its_secret(200), False),
    "one that did so long ago": (without_its_secret(9 * DAY), True),
    "an old Service that has just lost its load balancer": (
        old("Service", 700, **NO_BALANCER),
        False,
    ),
    "one that never had one": (old("Service", MONTH, **NO_BALANCER), True),
    "an old claim that has just been lost": (
        old("PersistentVolumeClaim", 60, spec={}, status={"phase": "Lost"}),
        False,
    ),
    "a Service whose endpoints went long ago": (lonely_service(9 * DAY), True),
    "an old Service whose endpoints have just gone": (lonely_service(60), False),
    "a Pod that has crashed all its life": (looping(8500, MONTH), True),
    "an old Pod with many restarts, but not enough for that": (looping(400, MONTH), False),
    "a CronJob that has failed for days": (failing_hourly(9 * DAY), True),
    "a CronJob that has failed twice": (failing_hourly(2 * HOUR), False),
}


@pytest.mark.parametrize("case", AGES)
def test_a_problem_is_old_only_if_its_objects_show_that(case):
    bodies, is_old = AGES[case]
    (problem,) = report_on(*bodies).problems
    assert problem.is_old == is_old


KNOWN = {
    "a workload, with its Pods": (ignored(broken("web", 180)), 0, 1),
    "a namespace": ([*ignored([body("Namespace", "shop")]), *broken("web", 180)], 0, 1),
    "one of two problems": ([*ignored(broken("web", 180)), *broken("api", 180)], 1, 1),
    "a stuck deletion": (ignored([stuck("ConfigMap", "held", "a.test/b")]), 0, 1),
    "a dead Node with nothing on it": (ignored([node("old", "Unknown")]), 0, 1),
    "a dead Node that others suffer from": (
        [*ignored([node("old", "Unknown")]), *app("web", on="old")],
        1,
        0,
    ),
    "a Node that only the known suffer from": (
        [node("old", "Unknown"), *ignored(app("web", on="old"))],
        1,
        0,
    ),
}


@pytest.mark.parametrize("case", KNOWN)
def test_the_annotation_sets_a_problem_aside_unless_something_else_suffers(case):
    bodies, kept, aside = KNOWN[case]
    report = report_on(*bodies)
    assert (len(report.problems), len(report.set_aside)) == (kept, aside)
    assert report.health.value == ("problem" if kept else "ok")
    assert all(problem.set_aside_for == "kstale/ignore: ticket 7" for problem in report.set_aside)
    assert ("1 problem marked kstale/ignore" in " ".join(screen(report).split())) == bool(aside)


def test_a_developer_is_told_of_the_flag_and_then_gets_an_answer():
    settings = {"namespace": "shop", "unreadable": [NODES, API_SERVICES, SECRETS]}
    strict = report_on(*app("web"), **settings)
    assert strict.health.value == "unknown" and screen(strict).count("--ignore-forbidden") == 1
    assert "kubectl" not in screen(strict) and "kstale " not in screen(strict)
    lenient = report_on(*app("web"), ignores=True, **settings)
    assert lenient.health.value == "ok" and {"nodes", "apiservices"} <= set(lenient.left_out)
    assert not {check.check for check in lenient.items} & set(lenient.left_out)


@pytest.mark.parametrize(("cordoned", "is_new"), [(600, True), (2 * DAY, False)])
def test_a_drain_that_an_old_budget_holds_is_as_new_as_its_cordon(cordoned, is_new):
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    draining = node("draining") | {
        "spec": {"unschedulable": True, "taints": [taint | {"timeAdded": ago(cordoned)}]}
    }
    status = {"currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1, "observedGeneration": 1}
    status["conditions"] = [condition("DisruptionAllowed", "False", age=MONTH)]
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    budget = body(
        "PodDisruptionBudget", "web-pdb", meta={"generation": 1}, spec=spec, status=status
    )
    report = report_on(draining, budget, *app("web", on="draining", age=MONTH), since=HOUR)
    (problem,) = report.problems if is_new else report.set_aside
    assert (problem.root.reason, problem.since_seconds) == ("BudgetBlocksDrain", cordoned)
