"""A workload that only resembles the controller must neither hide it, nor stand in for it."""

import pytest

from kstale.controllers.finder import controller_of_finalizer, controller_of_type
from kstale.controllers.rights import RBAC_TYPES
from tests.unit.change.consent import needs
from tests.unit.controllers.parts import (
    KEY,
    answered,
    bound,
    deployment,
    event,
    idle,
    lease,
    role,
    widget,
    wrote,
)
from tests.unit.in_memory import WIDGETS, ago, body, find, view_of

UP, DOWN = [*bound("a"), deployment("op", "a")], [*bound("a"), deployment("op", "a", ready=0)]
MAPS = bound("m", group="", resources="configmaps")
ADMIN = bound("root", group="*", resources="*")
USER = bound("u", resources="widgets")


def added_by(manager, *more, key=KEY):
    entry = wrote(manager, 5000, *more)
    entry["fieldsV1"]["f:metadata"] = {"f:finalizers": {f'v:"{key}"': {}}}
    return entry


def held_map(*writes):
    return body("ConfigMap", "c", KEY, deleted=3600, meta={"managedFields": writes})


def held_widget(*writes):
    return widget("w", *writes, finalizers=[KEY], deleted=3600)


def held_by(holder, age):
    made = lease("x", age, "1a2b.acme.io")
    return made | {"spec": made["spec"] | {"holderIdentity": holder}}


def with_pod_spec(workload, **fields):
    workload["spec"]["template"]["spec"].update(fields)
    return workload


def living_in(namespace, workload, account):
    role, binding = bound(account)
    binding["subjects"][0]["namespace"] = workload["metadata"]["namespace"] = namespace
    workload["metadata"]["uid"] = namespace
    return [role, binding, workload]


REMOVALS = {
    "its author runs": ([held_map(added_by("sync", "data")), *MAPS, deployment("sync", "m")], True),
    "its author may not write it": (
        [held_map(added_by("sync", "data")), deployment("sync")],
        False,
    ),
    "a helper added it": ([held_map(added_by("x-ui")), *MAPS, deployment("x-ui", "m")], True),
    "a successor has the account": (
        [held_map(added_by("zones")), *MAPS, idle("zones", "m"), deployment("next", "m")],
        True,
    ),
    "an admin is the manager, and a user is down": (
        [
            held_widget(added_by("manager")),
            *[*ADMIN, deployment("topics", "root", image="manager")],
            *[*USER, deployment("portal", "u", ready=0)],
        ],
        True,
    ),
    "that admin serves another product": (
        [
            held_widget(added_by("manager")),
            *[*ADMIN, deployment("topics", "root", image="manager")],
            *bound("root", "own", group="kafka.strimzi.io", resources="*"),
        ],
        False,
    ),
    "a host renews its Lease": (
        [held_widget(), *bound("a"), idle("op", "a"), held_by("host_1", 2)],
        True,
    ),
}


@pytest.mark.parametrize(("bodies", "may_run"), REMOVALS.values(), ids=REMOVALS)
def test_a_finalizer_stays_while_anything_that_could_own_it_runs(bodies, may_run):
    assert needs(*bodies) == ("force" if may_run else "nothing")


WAITING = body("Widget", "w", "acme.io/x", deleted=600)
UNDATED = deployment("op", "a", ready=0, meta={"managedFields": []})
TURNED = {"status": {"conditions": [{"lastTransitionTime": ago(10)}]}}
LABEL = {"meta": {"labels": {"app.kubernetes.io/instance": "x"}}}
STATES = {
    "a stranger's Event": ([*DOWN, WAITING, event(30, "backup-agent")], "down"),
    "an Event in the kind's name": ([*DOWN, WAITING, event(30, "widget-reconciler")], "running"),
    "only a user is left": ([*USER, deployment("portal", "u"), answered("w", 9, "op")], "unknown"),
    "only a sibling is left": (
        [*bound("main-op"), *bound("b"), deployment("sets", "b"), answered("w", 9, "main-op")],
        "unknown",
    ),
    "only a reader with its image is left": (
        [
            *[*bound("acme"), *bound("b", verbs="list"), answered("w", 9, "acme")],
            deployment("acme-rbac", "b", image="acme"),
        ],
        "unknown",
    ),
    "one of two copies is down": (
        [
            *living_in("one", deployment("op", "a", ready=0), "a"),
            *living_in("two", deployment("op", "b"), "b"),
            answered("w", 9, "op"),
        ],
        "unknown",
    ),
    "nothing dates its going down": ([*bound("a"), UNDATED, answered("w", 30)], "unknown"),
    "a condition dates it": ([*bound("a"), UNDATED | TURNED, answered("w", 30)], "down"),
    "a host's Lease has lapsed": (
        [*bound("a"), with_pod_spec(deployment("op", "a"), hostNetwork=True), held_by("n_1", 900)],
        "leaderless",
    ),
    "its Lease was released": ([*UP, held_by("", 900)], "leaderless"),
    "a Job's Lease has lapsed": ([*UP, held_by("op-migrate-x2x4z_1", 900)], "running"),
    "a sibling has only its label": (
        [role("r", **LABEL), bound("gone", "r")[1], deployment("sibling", "b", **LABEL)],
        "absent",
    ),
}


@pytest.mark.parametrize(("bodies", "state"), STATES.values(), ids=STATES)
def test_the_state_of_a_types_controller(bodies, state):
    assert controller_of_type(view_of(*bodies), WIDGETS).state == state


def test_a_namesake_is_not_called_down_while_roles_cannot_be_read():
    view = view_of(idle("acme-operator", "b"), *UP, unreadable=RBAC_TYPES)
    assert controller_of_type(view, WIDGETS).state == "unknown"


@pytest.mark.parametrize(("adder", "state"), [("snapper", "unknown"), ("engine", "running")])
def test_another_products_finalizer_is_not_credited_to_the_types_operator(adder, state):
    held = held_widget(added_by(adder), wrote("engine", 5000, "status.conditions"))
    view = view_of(held, *UP)
    assert controller_of_finalizer(view, find(view, held), KEY).state == state


def test_an_operator_that_is_confined_elsewhere_is_no_sign_of_one_here():
    role, binding = bound("a")
    subject = {key: binding[key] for key in ("roleRef", "subjects")}
    confined = body("RoleBinding", "a", namespace="ops", **subject)
    view = view_of(role, confined, deployment("op", "a"), answered("w", 9))
    assert controller_of_type(view, WIDGETS, "other").state == "absent"
