"""The smallest case of each mistake that real products invite. No name here is a product's."""

import logging

import pytest
from msgspec.structs import replace

from kstale.controllers.finder import controller_of_finalizer, controller_of_type
from kstale.controllers.progress.missed import Search
from kstale.controllers.survey import survey
from kstale.controllers.unattended import all_waiting
from kstale.model.resources import Resources
from tests.unit.controllers.parts import answered, bound, deployment, idle, lease, widget
from tests.unit.in_memory import SERVED, WIDGETS, ago, body, find, stuck, view_of


def by_name_only(account):
    made, binding = bound(account)
    return [made | {"rules": [made["rules"][0] | {"resourceNames": ["w"]}]}, binding]


def agent(name, account, ready):
    status = {"numberReady": ready, "desiredNumberScheduled": 1}
    return deployment(name, account) | {"kind": "DaemonSet", "status": status}


def admin(account):
    return bound(account, group="*", resources="*", verbs="*")


CASES = {
    "a right to TYPE/finalizers is no right to write": (
        [*bound("a", resources="widgets/finalizers"), deployment("bystander", "a", ready=0)],
        ("absent", None),
    ),
    "a type that its operator only reads": (
        [*bound("a", verbs="get list watch"), deployment("acme-controller", "a")],
        ("running", "acme-controller"),
    ),
    "a rule that names objects is no claim on the type": (
        [*bound("a"), idle("op", "a"), *by_name_only("b"), deployment("operand", "b")],
        ("down", "op"),
    ),
    "a sidecar does not win by its Lease": (
        [
            *bound("a"),
            agent("disks", "a", ready=0),
            deployment("attacher", "a"),
            lease("attacher", 2),
            answered("w", 8000, "disks"),
        ],
        ("down", "disks"),
    ),
    "an admin that is named like the group": (
        [*admin("a"), deployment("acme", "a"), *admin("b"), deployment("ci", "b", ready=0)],
        ("running", "acme"),
    ),
    "an admin that is named like the writer of the status": (
        [*admin("a"), deployment("keeper", "a", ready=0), answered("w", 8000, "keeper-server")],
        ("down", "keeper"),
    ),
    "the writer of the status beats a sibling that makes the objects": (
        [
            *admin("a"),
            deployment("syncer", "a"),
            *bound("b", resources="widgets", verbs="create update"),
            deployment("generator", "b", ready=0),
            answered("w", 8000, "syncer"),
        ],
        ("running", "syncer"),
    ),
}


@pytest.mark.parametrize(("bodies", "expected"), CASES.values(), ids=CASES)
def test_what_a_program_did_outweighs_what_it_may_do(bodies, expected):
    found = controller_of_type(view_of(*bodies), WIDGETS)
    assert (found.state, found.object and found.object.name) == expected


def test_a_vendors_domain_does_not_join_two_products():
    first = replace(WIDGETS, group="a.acme.test")
    second = replace(WIDGETS, group="b.acme.test")
    held = stuck("Widget", "w", "a.acme.test/clean-up") | {"apiVersion": first.api_version}
    view = view_of(
        held,
        *bound("b", group=second.group),
        deployment("other-product", "b"),
        served=Resources([*SERVED.preferred, first, second]),
    )
    found = controller_of_finalizer(view, view.object(first, "shop", "w"), "a.acme.test/clean-up")
    assert (found.state, found.object) == ("absent", None)
    assert controller_of_type(view, second).state == "running"


@pytest.mark.parametrize(("changed", "state"), [(5, "running"), (700, "absent")])
def test_a_condition_is_a_sign_of_life_where_there_are_no_managed_fields(changed, state):
    condition = {"type": "Ready", "status": "False", "lastTransitionTime": ago(changed)}
    held = body("Widget", "w", "q7.test/x", deleted=600, status={"conditions": [condition]})
    view = view_of(held)
    assert controller_of_finalizer(view, find(view, held), "q7.test/x").state == state


@pytest.mark.parametrize(("created", "waiting"), [(3 * 86400, []), (60, ["static"])])
def test_an_object_that_its_controller_passed_over_is_static(created, waiting):
    static = widget("static", creationTimestamp=ago(created))
    view = view_of(*bound("a"), deployment("op", "a"), answered("w", 8000), static)
    assert [each.work.object.name for each in all_waiting(view, Search(WIDGETS, None))] == waiting
    assert survey(view, WIDGETS).health.value == "ok"


def test_a_tie_lists_the_candidates_and_is_unknown():
    view = view_of(*bound("a"), deployment("one", "a", ready=0), deployment("two", "a"))
    found = controller_of_type(view, WIDGETS)
    assert found.state == "unknown"
    assert all(f"deployment/{name}" in found.evidence[0] for name in ("one", "two"))


def test_the_log_has_each_candidate_and_why_one_won(caplog):
    bodies, _ = CASES["a sidecar does not win by its Lease"]
    with caplog.at_level(logging.DEBUG, "kstale"):
        controller_of_type(view_of(*bodies), WIDGETS)
    assert "candidate deployment/attacher in ops: it runs as serviceaccount/a" in caplog.text
    assert "kept daemonset/disks, as its name is that of the status's writer" in caplog.text
    assert "widgets.acme.io: down, as daemonset/disks in ops has no ready Pod" in caplog.text
