"""One table of scenarios, put to every command. No two may disagree.

tests/cluster/test_why_operators.py stages some of them for the real commands.
"""

import json

import pytest

from kstale.controllers.survey import survey
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.diagnose.finalizers.diagnosis import diagnose_named
from kstale.diagnose.owners.trees import StatusBody, is_out_of_date, readiness
from kstale.diagnose.why.explanation import explain
from kstale.model.controllers import REASONS
from kstale.model.findings import roots_of
from kstale.model.objects import LAST_HANDLED
from kstale.model.reports.lag import Evidence
from kstale.model.resources import DEPLOYMENTS
from tests.unit.controllers.parts import (
    KEY,
    answered,
    bound,
    deployment,
    idle,
    lease,
    role,
    widget,
    wrote,
)
from tests.unit.in_memory import WIDGETS, body, find, stuck, view_of
from tests.unit.lag.measuring import ask_controllers, measure_lag

AT_ONCE = 0.001
STATES = {reason: state.value for state, reason in REASONS.items()} | {
    "InformerStale": "running",
    "ControllerSilent": "running",
}
BROKEN = ("down", "leaderless", "forbidden")
HOMES = [body("Namespace", name) for name in ("ops", "kube-system")]
MANAGER = "kube-controller-manager"


def changed(name, age, *writes):
    status = wrote("manager", 8000, "status.observedGeneration")
    edit = wrote("kubectl", age, "spec")
    return widget(name, status, edit, *writes, generation=2, status={"observedGeneration": 1})


def unhandled_by_kopf(name, age):
    handled = {LAST_HANDLED: json.dumps({"spec": {"size": 1}})}
    return widget(name, wrote("kubectl", age, "spec"), generation=2, annotations=handled)


def deleted(name, age):
    return answered(name, 8000, finalizers=[KEY], deleted=age, generation=2)


CHANGE, KOPF, DELETION = changed("a", 60), unhandled_by_kopf("b", 60), deleted("c", 70)
WORK = {
    "a change": [CHANGE],
    "kopf's unhandled spec": [KOPF],
    "a deletion": [DELETION],
    "all of them": [CHANGE, KOPF, DELETION],
}
UP, UNREADY = deployment("op", "a"), deployment("op", "a", ready=0)
COLLECTED = widget("other", wrote("collector", 2, "status.count"), status={"count": 1})
IN_CHARGE = answered("settled", 8000)
OPERATORS = {
    "ready": ([*bound("a"), UP], "running"),
    "ready and leading": ([*bound("a"), UP, lease("op", 2)], "running"),
    "no ready Pod": ([*bound("a"), UNREADY], "down"),
    "no ready Pod, and a write from before the wait": (
        [*bound("a"), UNREADY, answered("earlier", 80)],
        "down",
    ),
    "scaled to zero": ([*bound("a"), idle("op", "a")], "down"),
    "scaled to zero, while another program writes statuses": (
        [*bound("a"), idle("op", "a"), IN_CHARGE, COLLECTED],
        "down",
    ),
    "a lapsed Lease": ([*bound("a"), UP, lease("op", 900)], "leaderless"),
    "a lapsed Lease, and a write from before the wait": (
        [*bound("a"), UP, lease("op", 900), answered("earlier", 80)],
        "leaderless",
    ),
    "a lapsed Lease, while another program writes statuses": (
        [*bound("a"), UP, lease("op", 900), IN_CHARGE, COLLECTED],
        "leaderless",
    ),
    "its binding is gone": ([role("op-role"), UP], "forbidden"),
    "uninstalled": (bound("a"), "absent"),
    "uninstalled since its last write": ([*bound("a"), answered("earlier", 80)], "absent"),
    "outside the cluster": ([answered("later", 10)], "running"),
    "one of two, and nothing to go by": ([*bound("a"), UNREADY, deployment("x", "a")], "unknown"),
}


def ask_why(view, target):
    live = LiveQuestions(measure_lag=lambda: measure_lag(view.fresh(), AT_ONCE))
    (answer,) = explain(view, [find(view, target)], AT_ONCE, live).items
    return answer


def doctors_report(view):
    scope = Scope(None, 60, AT_ONCE, skipped=("owners", "apiservices", "webhooks"))
    return examine(view, scope, Consultants(lambda _: measure_lag(view.fresh(), AT_ONCE)))


def ask_doctor(view):
    return {each.check: each for each in doctors_report(view).items}


def states_in(causes):
    return {STATES[root.reason] for root in roots_of(causes).values()}


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("operator", OPERATORS)
def test_every_command_gives_one_state_and_one_list_of_what_waits(operator, work):
    (installation, state), waiting = OPERATORS[operator], WORK[work]
    deletions = [each for each in waiting if each is DELETION]
    changes = [each for each in waiting if each is not DELETION]

    def view():
        return view_of(*HOMES, *installation, *waiting)

    # The other commands say so by their verdict: the change is ignored, and the row is stale.
    surveyed = "stale" if state == "running" else state
    for only in (WIDGETS, None):
        (row,) = (
            row
            for row in ask_controllers(view(), only, AT_ONCE).items
            if WIDGETS.name in row.serves
        )
        assert row.state == surveyed
        assert row.waiting_objects.keys() == {each["metadata"]["uid"] for each in waiting}

    for each in waiting:
        answer = ask_why(view(), each)
        assert answer.state == ("deleting" if each is DELETION else "ignored")
        assert states_in(answer.causes) == {state}

    for each in deletions:
        reading = view()
        (item,) = diagnose_named(reading, [find(reading, each)]).items
        assert states_in(item.causes) == {state}

    lag = measure_lag(view(), AT_ONCE)
    rows = [row for row in lag.items if row.evidence is Evidence.GENERATION]
    assert sum(row.unseen_events for row in rows) == len(changes)
    # A deletion that waits for an operator which is gone, or turned off, is for `finalizers`.
    has_finding = bool(changes) or not (state == "absent" or "scaled to zero" in operator)
    assert {STATES[each.reason] for each in lag.findings} == ({state} if has_finding else set())

    checks = ask_doctor(view())
    verdict = {"running": "ok", "unknown": "unknown"}.get(surveyed, "problem")
    assert checks["controllers"].status.value == verdict
    assert (checks["controllers"].status.value == "problem") == row.is_problem
    assert (checks["finalizers"].status.value == "problem") == bool(deletions)
    if changes and state in BROKEN:
        assert f"; {len(changes)} change" in checks["controllers"].summary
    assert (checks["lag"].status.value == "problem") == (state == "running")
    has_one_cause = state in (*BROKEN, "running")
    assert (checks["progress"].status.value == "problem") == bool(changes and not has_one_cause)
    if has_one_cause:
        (problem,) = doctors_report(view()).problems
        assert {each["metadata"]["uid"] for each in waiting} <= {r.uid for r in problem.affected}


@pytest.mark.parametrize("operator", ["ready", "scaled to zero", "uninstalled"])
def test_where_nothing_waits_no_command_raises_an_alarm(operator):
    def view():
        return view_of(*HOMES, *OPERATORS[operator][0], IN_CHARGE)

    assert survey(view(), None).health.value == "ok"
    assert ask_why(view(), IN_CHARGE).state == "settled"
    assert not measure_lag(view(), AT_ONCE).findings
    assert [
        name for name, check in ask_doctor(view()).items() if check.status.value == "problem"
    ] == []


@pytest.mark.parametrize(
    ("age", "state"), [(2, "running"), (900, "down"), (None, "unknown")], ids=str
)
def test_the_managers_lease_gives_it_one_state(age, state):
    spec, status = {"replicas": 0}, {"observedGeneration": 1}
    meta = {"generation": 2, "managedFields": [wrote("kubectl", 60, "spec")]}
    web = body("Deployment", "web", meta=meta, spec=spec, status=status)
    owner = stuck("ConfigMap", "owner", "foregroundDeletion")
    leases = [] if age is None else [lease("node", age, MANAGER, "kube-system")]

    def view():
        return view_of(*HOMES, web, owner, *leases)

    reading = view()
    (item,) = diagnose_named(reading, [find(reading, owner)]).items
    assert states_in(item.causes) == states_in(ask_why(view(), web).causes) == {state}
    assert [row.state for row in survey(view(), DEPLOYMENTS).items] == [state]
    found = [STATES[each.reason] for each in measure_lag(view(), AT_ONCE).findings]
    assert found == ["down"] * (state == "down")
    assert (ask_doctor(view())["lag"].status.value == "problem") == (state == "down")


def conditions(**values):
    listed = [{"type": kind, "status": status} for kind, status in values.items()]
    return widget("w", status={"observedGeneration": 1, "conditions": listed})


@pytest.mark.parametrize(
    ("target", "state", "is_ready", "is_behind"),
    [
        (conditions(Ready="True"), "settled", True, False),
        (conditions(Ready="True", Synced="False"), "blocked", False, False),
        (conditions(Ready="True", Stalled="True"), "blocked", False, False),
        (conditions(Ready="False"), "blocked", False, False),
        (CHANGE, "ignored", None, True),
        (KOPF, "ignored", None, True),
    ],
)
def test_a_tree_reads_a_status_as_why_does(target, state, is_ready, is_behind):
    view = view_of(*bound("a"), UP, target)
    status = view.body(WIDGETS, StatusBody, "shop", target["metadata"]["name"])
    assert ask_why(view, target).state == state
    assert (readiness(WIDGETS, status)[1], is_out_of_date(WIDGETS, status)) == (is_ready, is_behind)
