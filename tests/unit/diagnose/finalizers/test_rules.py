"""Each rule, on a cluster in memory. The first object of a case is the one explained."""

import pytest

from kstale.controllers.rights import RBAC_TYPES
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.finalizers.diagnosis import diagnose_named, diagnose_scope
from kstale.diagnose.finalizers.tracer import DeletionTracer
from kstale.model import catalogue
from kstale.model.failures import Rejection
from kstale.model.resources import CLAIMS, DEPLOYMENTS, EVENTS, LEASES, NODES, PODS, SECRETS
from kstale.output.finalizers import show_stuck
from kstale.output.page import Page
from tests.bench.filling import NAMESPACES
from tests.unit.in_memory import (
    WIDGETS,
    ago,
    body,
    find,
    node,
    operator,
    pod,
    stuck,
    terminating_namespace,
    view_of,
    volume,
)

KEY = "acme.io/cleanup"
CLAIM = stuck("PersistentVolumeClaim", "data", catalogue.CLAIM_PROTECTION)
WIDGET = stuck("Widget", "w", KEY)
OWNER = stuck("ConfigMap", "owner", "foregroundDeletion")
ORPHANING = stuck("ConfigMap", "owner", "orphan")
BOUND = volume(catalogue.VOLUME_PROTECTION, deleted=60)
DEFINITION = stuck("CustomResourceDefinition", "widgets.acme.io", catalogue.DEFINITION_CLEANUP)
OVERDUE = pod("db", "data", deleted=60, grace=30)
EPHEMERAL_CLAIM = stuck("PersistentVolumeClaim", "db-scratch", catalogue.CLAIM_PROTECTION)
GROUP = stuck("PodGroup", "gang", "scheduling.k8s.io/podgroup-protection")
IN_GROUP = {"schedulingGroup": {"podGroupName": "gang"}}
SOURCE = stuck(
    "PersistentVolumeClaim", "data", "provisioner.storage.kubernetes.io/cloning-protection"
)
CLONE = {"dataSource": {"kind": "PersistentVolumeClaim", "name": "data"}}


def with_ephemeral_volume(grace):
    spec = {"nodeName": "worker", "volumes": [{"name": "scratch", "ephemeral": {}}]}
    return body("Pod", "db", deleted=60, grace=grace, spec=spec)


def lease(age):
    spec = {"holderIdentity": "x", "renewTime": ago(age), "leaseDurationSeconds": 15}
    return body("Lease", "1234.acme.io", spec=spec)


def chains(causes):
    return [
        " > ".join(filter(None, [cause.reason, below]))
        for cause in causes
        for below in chains(cause.causes) or [""]
    ]


def explain(bodies, **settings):
    view = view_of(*bodies, **settings)
    return chains(DeletionTracer(view).explain(find(view, bodies[0])).causes), view.gaps


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([body("Widget", "w", KEY)], []),
        ([WIDGET], ["ControllerNotVisible"]),
        ([WIDGET, operator(ready=1)], ["ControllerRunning"]),
        ([WIDGET, operator(ready=0)], ["ControllerDown"]),
        ([WIDGET, lease(age=2)], ["ControllerRunning"]),
        ([WIDGET, lease(age=3600)], ["ControllerNotVisible"]),
        ([stuck("Widget", "w")], ["DeleteUnfinished"]),
        ([stuck("Widget", "w", KEY, namespace="gone")], ["NamespaceGone"]),
        ([pod("db", deleted=-20, grace=30), node()], []),
        ([OVERDUE, node()], ["KubeletNotDone"]),
        ([OVERDUE, node(ready="Unknown")], ["NodeNotReady"]),
        ([OVERDUE], ["NodeGone"]),
        ([CLAIM, pod("db", "data")], ["ClaimInUse"]),
        (
            [CLAIM, pod("db", "other"), pod("unscheduled", "data", node="")],
            ["ControllerUnknown"],
        ),
        ([BOUND, CLAIM, OVERDUE, node(ready="False")], ["VolumeBound > ClaimInUse > NodeNotReady"]),
        ([BOUND], ["ControllerUnknown"]),
        ([EPHEMERAL_CLAIM, with_ephemeral_volume(grace=30)], ["ClaimInUse > NodeGone"]),
        ([EPHEMERAL_CLAIM, with_ephemeral_volume(grace=0)], ["ControllerUnknown"]),
        (
            [
                GROUP,
                body("Pod", "a", spec=IN_GROUP),
                body("Pod", "b", spec=IN_GROUP, status={"phase": "Failed"}),
            ],
            ["InUse"],
        ),
        (
            [
                SOURCE,
                body("PersistentVolumeClaim", "copy", spec=CLONE, status={"phase": "Pending"}),
            ],
            ["InUse"],
        ),
        (
            [SOURCE, body("PersistentVolumeClaim", "copy", spec=CLONE, status={"phase": "Bound"})],
            ["ControllerNotVisible"],
        ),
        (
            [OWNER, stuck("Widget", "w", KEY, owners=[OWNER])],
            ["BlockingDependent > ControllerNotVisible"],
        ),
        ([ORPHANING, body("Widget", "w", owners=[ORPHANING])], ["DependentNotReleased"]),
        ([DEFINITION, WIDGET], ["InstanceRemaining > ControllerNotVisible"]),
        ([terminating_namespace(), WIDGET], ["ContentRemaining > ControllerNotVisible"]),
    ],
)
def test_the_chain_of_causes(bodies, expected):
    assert explain(bodies) == (expected, [])


@pytest.mark.parametrize(
    ("bodies", "unreadable", "expected"),
    [
        ([WIDGET], DEPLOYMENTS, "ControllerUnknown"),
        ([WIDGET, operator(ready=0)], LEASES, "ControllerUnknown"),
        ([WIDGET], EVENTS, "ControllerUnknown"),
        ([WIDGET], RBAC_TYPES[0], "ControllerUnknown"),
        ([GROUP], PODS, "Unreadable"),
        ([CLAIM], PODS, "Unreadable"),
        ([BOUND], CLAIMS, "Unreadable"),
        ([OVERDUE], NODES, "Unreadable"),
        ([OWNER], WIDGETS, "Unreadable"),
        ([ORPHANING], WIDGETS, "Unreadable"),
        ([DEFINITION], WIDGETS, "Unreadable"),
        ([terminating_namespace()], SECRETS, "Unreadable"),
    ],
)
def test_what_could_not_be_read_is_never_taken_for_absent(bodies, unreadable, expected):
    found, gaps = explain(bodies, unreadable=[unreadable])
    assert (found, [gap.resource for gap in gaps]) == ([expected], [unreadable.name])


@pytest.mark.parametrize("unreadable", [EVENTS, NAMESPACES])
def test_what_only_adds_detail_is_no_gap(unreadable):
    found = explain([WIDGET, operator(ready=0)], unreadable=[unreadable])
    assert found == (["ControllerDown"], [])


@pytest.mark.parametrize(("minor_version", "branches"), [(32, 2), (33, 1)])
def test_from_1_33_a_namespace_waits_for_its_pods_alone(minor_version, branches):
    bodies = [terminating_namespace(), OVERDUE, body("ConfigMap", "untouched")]
    assert len(explain(bodies, minor_version=minor_version)[0]) == branches


@pytest.mark.parametrize(
    ("denied", "expected"),
    [("abc", {"a": False, "b": False, "c": False, "d": True}), ("ab", {"a": False, "b": False})],
)
def test_only_a_unanimous_sample_speaks_for_the_rest(denied, expected):
    view = view_of(*(stuck("Widget", name, KEY) for name in "abcd"))
    denial = Rejection("Forbidden", "ValidatingAdmissionPolicy 'p' denied request: no")
    asked = []

    def dry_run(objects):
        asked.extend(each.name for each in objects)
        return [denial if each.name in denied else None for each in objects]

    refusals = diagnose_scope(view, "shop", 60, live=LiveQuestions(dry_run)).live.refusals
    assert asked == ["a", "b", "c"]
    assert {uid: cause.inferred for uid, cause in refusals.items()} == expected


@pytest.mark.parametrize(
    ("key", "command"),
    [("node.kubernetes.io/unreachable", "taint"), ("node.kubernetes.io/out-of-service", "--probe")],
)
def test_a_taint_that_is_there_is_not_advised_again(key, command):
    view = view_of(OVERDUE, node(ready="Unknown") | {"spec": {"taints": [{"key": key}]}})
    (cause,) = DeletionTracer(view).explain(find(view, OVERDUE)).causes
    assert cause.reason == "NodeNotReady" and command in cause.fix[0]


def test_removing_the_finalizer_stands_apart_from_the_cure():
    held = stuck("Widget", "w", "acme.io/cleanup")
    view = view_of(held, operator(ready=0))
    report = diagnose_named(view, [find(view, held)])
    show_stuck(page := Page(), report, view.commands)
    *_, cure, last_resort = page.plain().split("\n\n")
    assert "Bring the controller back" in cure and "kubectl" in cure and "--patch" not in cure
    assert last_resort.startswith("Last resort") and "left behind" in last_resort
    assert [line.strip() for line in (cure.splitlines()[-1], last_resort.splitlines()[-1])] == list(
        report.items[0].causes[0].fix
    )
