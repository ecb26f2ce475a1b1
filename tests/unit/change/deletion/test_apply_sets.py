"""What goes with the parent of an ApplySet, and with an object that has made a type."""

import pytest

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.finalizers.diagnosis import diagnose_named
from kstale.diagnose.owners.trees import build_trees
from kstale.model import apply_sets
from kstale.model.reports.owners import Roots
from kstale.model.resources import CONFIG_MAPS, Resource
from tests.unit.change.deletion.test_waves import KEY, operator, planned, risks, waves
from tests.unit.diagnose.why.asking import as_in_a_snapshot
from tests.unit.in_memory import WIDGETS, ago, body, find, view_of

KINDS = "ConfigMap,Deployment.apps"


def parent_of_a_set(*finalizers, resource=WIDGETS, elsewhere=""):
    labels = {apply_sets.ID: apply_sets.id_of(resource, "shop", "w")}
    annotations = {apply_sets.KINDS: KINDS, apply_sets.NAMESPACES: elsewhere}
    return body(
        resource.kind, "w", *finalizers, meta={"labels": labels, "annotations": annotations}
    )


def member(parent, kind, name, **fields):
    labels = {apply_sets.PART_OF: parent["metadata"]["labels"][apply_sets.ID]}
    return body(kind, name, meta={"labels": labels}, **fields)


def fates(parent, *others):
    web = member(parent, "Deployment", "web")
    below = [
        web,
        body("ReplicaSet", "web-1", owners=[web]),
        member(parent, "Service", "undeclared"),
    ]
    items = planned([parent], *below, *others).details.items
    return {item.object.name: (item.eventually, item.certain) for item in items}


def test_the_id_is_the_one_that_kro_computes():
    web_apps = Resource("kro.run", "v1alpha1", "webapps", "WebApp", namespaced=True)
    expected = "applyset-M4-K3awt-4ssNuhjU_cj3l4ofBP-KIWolnZGUEV9r7M-v1"
    assert apply_sets.id_of(web_apps, "apps", "five") == expected


@pytest.mark.parametrize("ready", [1, 0])
def test_an_operator_may_take_the_members_and_what_they_own(ready):
    maybe = ("deleted", False)
    expected = {"w": ("deleted", True), "web": maybe, "web-1": maybe}
    assert fates(parent_of_a_set(KEY), operator(ready=ready)) == expected


@pytest.mark.parametrize(
    "bodies",
    [
        [parent_of_a_set(), operator()],
        [parent_of_a_set(KEY)],
        [parent_of_a_set(resource=CONFIG_MAPS), operator()],
    ],
    ids=["no finalizer", "no operator", "kubectl's parent"],
)
def test_with_nobody_to_prune_them_the_members_stay(bodies):
    assert fates(*bodies) == {"w": ("deleted", True)}


def test_members_that_go_with_their_namespace_go_for_certain():
    parent = parent_of_a_set(KEY)
    others = [parent, member(parent, "ConfigMap", "settings"), operator(namespace="ops")]
    items = planned([body("Namespace", "shop")], *others).details.items
    assert all(item.certain for item in items) and len(items) == 3


def test_a_member_is_told_that_it_may_be_made_again():
    parent = parent_of_a_set(KEY)
    (item,) = planned([member(parent, "ConfigMap", "c")], parent, operator()).details.items
    assert "widget/w may make it again" in item.why


def test_the_advice_deletes_a_members_parent_since_the_member_would_come_back():
    parent = parent_of_a_set(KEY)
    parent["metadata"]["annotations"][apply_sets.KINDS] = "Widget.acme.io"
    inner = member(parent, "Widget", "inner")
    inner["metadata"]["finalizers"] = [KEY]
    found = planned([operator()], parent, inner).details.risks
    assert {command.split()[3] for risk in found for command in risk.fix} == {"w"}


def test_a_parent_that_is_stuck_leads_to_the_member_that_holds_it():
    parent = parent_of_a_set(KEY)
    parent["metadata"]["deletionTimestamp"] = ago(600)
    held = member(parent, "ConfigMap", "c", deleted=600)
    held["metadata"]["finalizers"] = ["example.com/hold"]
    view = view_of(parent, held, operator())
    (stuck,) = diagnose_named(view, [find(view, parent)], LiveQuestions()).items
    assert [root.object.name for root in stuck.roots.values()] == ["c"]


def drawn(view, root, *, up=False):
    report = build_trees(view, root and Roots([find(view, root)]), "shop", up=up, depth=None)
    return [(node.object.name, node.apply_set) for _, node in report.walk()]


@pytest.mark.parametrize("trim", [lambda *bodies: bodies, as_in_a_snapshot])
def test_a_tree_follows_an_apply_set_both_ways_and_into_other_namespaces(trim):
    parent = parent_of_a_set(elsewhere="ops")
    web, far = (
        member(parent, "Deployment", "web"),
        member(parent, "ConfigMap", "far", namespace="ops"),
    )
    bodies = list(trim(parent, web, far, body("ReplicaSet", "web-1", owners=[web])))
    down = [("w", False), ("far", True), ("web", True), ("web-1", False)]
    assert drawn(view_of(*bodies), parent) == down
    assert drawn(view_of(*bodies), None) == [node for node in down if node[0] != "far"]
    assert drawn(view_of(*bodies), bodies[3], up=True) == [
        ("web-1", False),
        ("web", False),
        ("w", True),
    ]


MAKER = body("Instance", "maker", KEY)
WIDGET = body("Widget", "w", KEY)
DEFINITIONS = {
    "a label": body(
        "CustomResourceDefinition", WIDGETS.name, meta={"labels": {"made-by": "maker"}}
    ),
    "an owner reference": body("CustomResourceDefinition", WIDGETS.name, owners=[MAKER]),
}


@pytest.mark.parametrize("tie", DEFINITIONS)
def test_an_object_that_made_a_type_goes_after_that_types_objects(tie):
    assert waves([MAKER, WIDGET], DEFINITIONS[tie], operator()) == [["w"], ["maker"]]


def test_the_objects_that_outlive_their_types_maker_are_a_risk():
    assert risks([MAKER], WIDGET, DEFINITIONS["a label"], operator()) == [("ControllerLost", "w")]


def test_the_advice_deletes_a_types_objects_before_its_maker():
    found = planned([operator()], MAKER, WIDGET, DEFINITIONS["a label"]).details.risks
    commands = dict.fromkeys(command for risk in found for command in risk.fix)
    assert [command.split()[3] for command in commands] == ["w", "maker"]
