"""A new Widget waits in shop, and its operators have rights only in other namespaces."""

import pytest

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.diagnose.why.explanation import explain
from tests.unit.controllers import parts
from tests.unit.in_memory import THRESHOLD, WIDGETS, ago, body, find, view_of
from tests.unit.lag.families import BORN, deleted, deployment, edited, installation, new, parent
from tests.unit.lag.measuring import ask_controllers, measure_lag

pytestmark = pytest.mark.usefixtures("fake_clock")
DAY = 86_400


def moved(original, namespace, **metadata):
    uid = f"{original['metadata']['uid']}-{namespace}"
    metadata = original["metadata"] | {"namespace": namespace, "uid": uid} | metadata
    return original | {"metadata": metadata}


def binding_in(namespace):
    *_, wide, _, _ = installation()
    subjects = [subject | {"namespace": namespace} for subject in wide["subjects"]]
    return moved(body("RoleBinding", "op", roleRef=wide["roleRef"], subjects=subjects), namespace)


def operator_in(namespace, name="acme-operator", answered=BORN, ready=1):
    """With a Widget of its own, which it has answered so long ago."""
    *shared, _, workload, lease = installation()
    workload = moved(workload, namespace, name=name)
    workload["status"]["readyReplicas"] = ready
    own = moved(parent("own", answered, born=answered + 1), namespace)
    leases = [moved(lease, namespace)] if ready else []
    return [*shared, body("Namespace", namespace), binding_in(namespace), workload, own, *leases]


def answers(*bodies):
    """The root cause that `why` gives, and the reasons that the other commands give."""

    def lag(_view=None):
        return measure_lag(view_of(*bodies), THRESHOLD, None)

    view, live = view_of(*bodies), LiveQuestions(measure_lag=lag)
    (answer,) = explain(view, [find(view, bodies[0])], THRESHOLD, live).items
    (root,) = answer.roots.values()
    scope = Scope(None, 60, THRESHOLD, skipped=("owners", "apiservices", "webhooks"))
    problems = examine(view_of(*bodies), scope, Consultants(lag)).problems
    rows = ask_controllers(view_of(*bodies), WIDGETS, THRESHOLD).items
    return root, {
        "lag": [finding.reason for finding in lag().findings],
        "doctor": [problem.root.reason for problem in problems],
        "controllers": [row.reason for row in rows if row.reason],
    }


ONE = "operator, deployment/acme-operator in ops, may write widgets only in ops"
UNSERVED = {
    "an idle operator": (operator_in("ops"), ONE),
    "one that has answered a later object": (operator_in("ops", answered=20), ONE),
    "one whose name says nothing": (operator_in("ops", "op"), "deployment/op in ops, may write"),
    "one in each of two namespaces": (
        [*operator_in("a"), *operator_in("b")],
        "2 operators may write widgets only in a and b",
    ),
}


@pytest.mark.parametrize("case", UNSERVED)
def test_every_command_says_that_nothing_serves_the_namespace(case):
    installed, words = UNSERVED[case]
    root, others = answers(new("w", 150), *installed)
    assert root.reason == "ControllerForbidden" and words in f"{root.message} {root.advice}"
    assert others == {command: ["ControllerForbidden"] for command in others}


NAMES = pytest.mark.parametrize("name", ["op", "acme-operator"])
WAITING = {
    "a very new object": [new("w", 8)],
    "an edit": [edited("w", 150)],
    "an edit soon after its last answer": [edited("w", 30), parent("old", 200, born=201)],
    "a new object beside an answered one": [new("w", 150), parent("old", BORN)],
    "a new object soon after its last answer": [new("w", 30), parent("old", 200, born=201)],
}


@NAMES
@pytest.mark.parametrize("case", WAITING)
def test_the_cause_is_the_same_whatever_waits_and_whatever_the_operators_name(case, name):
    root, others = answers(*WAITING[case], *operator_in("ops", name))
    assert (root.reason, root.object.name) == ("ControllerForbidden", name)
    assert others == {command: ["ControllerForbidden"] for command in others}


@pytest.mark.parametrize(
    ("name", "reason", "of_lag"),
    [
        ("acme-operator", "ControllerForbidden", ["ControllerForbidden"]),
        ("op", "ControllerNotVisible", []),
    ],
)
def test_a_deletion_is_laid_to_it_only_if_the_finalizer_seems_to_be_its_own(name, reason, of_lag):
    root, others = answers(deleted("w", 150), *operator_in("ops", name))
    assert (root.reason, others["doctor"], others["lag"]) == (reason, [reason], of_lag)


def test_a_namespace_that_it_once_served_leaves_room_for_other_credentials():
    once, _ = answers(edited("w", 150), *operator_in("ops"))
    never, _ = answers(new("w", 150), *operator_in("ops"))
    assert "nothing serves shop any more" in once.advice and "credentials" in once.advice
    assert "any more" not in never.advice and "credentials" not in never.advice


def by_another(widget):
    widget["metadata"]["managedFields"][-1]["manager"] = "on-a-laptop"
    return widget


def claimed(widget):
    added = {"f:metadata": {"f:finalizers": {'v:"acme.io/x"': {}}}}
    write = {"manager": "hosted", "time": ago(140), "fieldsV1": added}
    widget["metadata"] |= {"finalizers": ["acme.io/x"]}
    widget["metadata"]["managedFields"] = [*widget["metadata"]["managedFields"], write]
    return widget


def bound_in_shop(role, **subject):
    reference = {"kind": "ClusterRole", "name": role}
    return body("RoleBinding", "other", roleRef=reference, subjects=[subject])


ITS_ROLE = binding_in("ops")["roleRef"]["name"]
SERVED_AFTER_ALL = {
    "another manager wrote there": [by_another(edited("w", 150))],
    "a later object was answered there": [edited("w", 150), parent("later", 20, born=21)],
    "another manager added a finalizer": [claimed(new("w", 150))],
    "a user has its role there": [new("w", 150), bound_in_shop(ITS_ROLE, kind="User", name="me")],
    "all accounts have its role there": [
        edited("w", 150),
        bound_in_shop(ITS_ROLE, kind="Group", name="system:serviceaccounts"),
    ],
    "it is an admin there": [
        edited("w", 150),
        parts.role("admin", verbs="*"),
        bound_in_shop("admin", kind="ServiceAccount", name="a", namespace="ops"),
    ],
}


@NAMES
@pytest.mark.parametrize("case", SERVED_AFTER_ALL)
def test_a_sign_that_the_namespace_is_served_rules_it_out(case, name):
    root, others = answers(*SERVED_AFTER_ALL[case], *operator_in("ops", name))
    assert "ControllerForbidden" not in (root.reason, *others["lag"], *others["doctor"])


@NAMES
def test_the_right_to_read_everywhere_does_not_serve_the_namespace(name):
    reading = parts.bound("a", "reader", verbs="list watch")
    root, others = answers(new("w", 150), *operator_in("ops", name, answered=20), *reading)
    assert (root.reason, others["lag"]) == ("ControllerForbidden", ["ControllerForbidden"])
    assert "only in ops" in root.advice and not any("edit" in command for command in root.fix)


@pytest.mark.parametrize("written", [600, 1500])
def test_a_missed_change_to_a_child_has_that_cause_too(written):
    owner = parent("w", written, born=written + 30, readyReplicas=1)
    child = deployment(owner, 0, 150, born=written + 30)
    root, others = answers(owner, child, *operator_in("ops", answered=20))
    assert (root.reason, others["lag"]) == ("ControllerForbidden", ["ControllerForbidden"])


def test_a_bystander_with_a_like_name_is_not_blamed():
    bystander = parts.deployment("acme-controller", "default")
    root, _ = answers(edited("w", 150), *operator_in("ops", "op"), bystander)
    assert (root.reason, root.object.name) == ("ControllerForbidden", "op")


def test_lag_still_reports_a_deletion_there_once_the_operator_is_down():
    bodies = [deleted("w", 150), *operator_in("ops", ready=0)]
    (finding,) = measure_lag(view_of(*bodies), THRESHOLD).findings
    assert finding.reason == "ControllerDown"


def test_lag_leaves_an_old_object_to_a_controller_out_of_sight():
    _, others = answers(new("w", 30 * DAY), *operator_in("ops", answered=40 * DAY))
    assert others["lag"] == others["controllers"] == []


@pytest.mark.parametrize("fault", ["no ready Pod", "no leader"])
def test_doctor_tells_it_apart_from_an_operator_that_has_stopped(fault):
    installed = operator_in("ops", "op", ready=int(fault == "no leader"))
    if fault == "no leader":
        installed[-1]["spec"]["renewTime"] = ago(2000)
    _, others = answers(new("w", 150), *installed)
    assert len(others["doctor"]) == 2 and "ControllerForbidden" in others["doctor"]


def test_an_operator_that_is_down_elsewhere_is_not_the_cause():
    root, _ = answers(new("w", 150), *operator_in("a", "op", ready=0), *operator_in("b", "op"))
    assert root.reason == "ControllerForbidden" and "2 operators may write" in root.advice


@NAMES
def test_a_binding_that_is_left_in_the_namespace_shows_that_it_was_served(name):
    root, others = answers(new("w", 150), *operator_in("ops", name), binding_in("shop"))
    assert "ControllerForbidden" not in (root.reason, *others["lag"])
