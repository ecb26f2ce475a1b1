"""A new Widget waits in shop, and its operators have rights only in other namespaces."""

import pytest

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.diagnose.why.explanation import explain
from tests.unit.in_memory import THRESHOLD, WIDGETS, body, find, view_of
from tests.unit.lag.families import BORN, installation, new, parent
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


@pytest.mark.parametrize("age", [8, 30 * DAY])
def test_lag_leaves_a_very_new_or_an_old_object_to_a_controller_out_of_sight(age):
    _, others = answers(new("w", age), *operator_in("ops", answered=40 * DAY))
    assert others["lag"] == others["controllers"] == []


def test_an_operator_that_is_down_elsewhere_is_not_the_cause():
    root, _ = answers(new("w", 150), *operator_in("a", "op", ready=0), *operator_in("b", "op"))
    assert root.reason == "ControllerForbidden" and "2 operators may write" in root.advice


@pytest.mark.parametrize("name", ["op", "acme-operator"])
def test_a_binding_that_is_left_in_the_namespace_shows_that_it_was_served(name):
    root, others = answers(new("w", 150), *operator_in("ops", name), binding_in("shop"))
    assert "ControllerForbidden" not in (root.reason, *others["lag"])
