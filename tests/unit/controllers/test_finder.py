"""Finding a controller and its state, on clusters in memory."""

import json

import pytest

from kstale.controllers.finder import controller_of_finalizer, controller_of_type
from kstale.controllers.survey import survey
from kstale.model import catalogue
from tests.unit.controllers.parts import (
    KEY,
    WIDGET,
    bound,
    deployment,
    event,
    idle,
    lease,
    role,
    written,
)
from tests.unit.in_memory import (
    WIDGETS,
    ago,
    body,
    find,
    stuck,
    view_of,
)


def controller_of(bodies):
    view = view_of(*bodies)
    target = find(view, bodies[0])
    found = controller_of_finalizer(view, target, target.finalizers[0])
    return found.state.value, found.object and found.object.name


UP, DOWN = [*bound("a"), deployment("op", "a")], [*bound("a"), deployment("op", "a", ready=0)]
MINE = {"meta": {"labels": {"app.kubernetes.io/instance": "x"}}}
READY_POD = body(
    "Pod",
    "op-1-2",
    namespace="ops",
    spec={"serviceAccountName": "a"},
    status={"conditions": [{"type": "Ready", "status": "True"}]},
)
TO_THE_GROUP = bound("a", "r")[1] | {
    "subjects": [{"kind": "Group", "name": "system:serviceaccounts:ops"}]
}
CASES = {
    "by rights": (UP, "running", "op"),
    "by rights on the type alone": (
        [*bound("a", resources="widgets"), deployment("op", "a")],
        "running",
        "op",
    ),
    "a bare Pod": (
        [*bound("a"), body("Pod", "op", namespace="ops", spec={"serviceAccountName": "a"})],
        "down",
        "op",
    ),
    "a holder of everything": (
        [*bound("a", group="*", resources="*"), deployment("argo", "a")],
        "absent",
        None,
    ),
    "a holder of edit": ([*bound("a", "edit"), deployment("ci", "a")], "absent", None),
    "a reader": (
        [*bound("a", "kube-state-metrics", verbs="list"), deployment("kube-state-metrics", "a")],
        "absent",
        None,
    ),
    "a binding that outlived it": (bound("a"), "absent", None),
    "a sibling with fewer rights": (
        [*DOWN, *bound("b", resources="widgets"), deployment("sibling", "b")],
        "down",
        "op",
    ),
    "only that sibling is left": (
        [*bound("a"), *bound("b", resources="widgets"), deployment("sibling", "b")],
        "unknown",
        "sibling",
    ),
    "one account, and a Lease": ([*DOWN, deployment("other", "a"), lease("op", 900)], "down", "op"),
    "one account, and a webhook's name": ([*DOWN, deployment("op-webhook", "a")], "down", "op"),
    "one account, and nothing to go by": ([*DOWN, deployment("other", "a")], "unknown", "op"),
    "an expired Lease": ([*UP, lease("op", 900)], "leaderless", "op"),
    "a Lease in kube-system": (
        [*UP, lease("op", 900, namespace="kube-system")],
        "leaderless",
        "op",
    ),
    "an old Lease beside a fresh one": ([*UP, lease("op", 900), lease("op", 2)], "running", "op"),
    "a departed sibling's Lease": ([*UP, lease("op-extra", 900)], "running", "op"),
    "an expired Lease, and work since": ([*UP, lease("op", 900), event(30)], "running", "op"),
    "not ready, but renewing": ([*DOWN, lease("op", 2)], "down", "op"),
    "idle, but renewing": (
        [*bound("a"), idle("op", "a"), lease("op", 2)],
        "running",
        "op",
    ),
    "down since its last Event": ([*DOWN, event(200)], "down", "op"),
    "an Event since it went down": ([*DOWN, event(30)], "running", "op"),
    "unbound, with its name": (
        [role("op-manager-role"), deployment("op-controller-manager", "a")],
        "forbidden",
        "op-controller-manager",
    ),
    "unbound, with its label": (
        [role("r", **MINE), deployment("op", "a", **MINE)],
        "forbidden",
        "op",
    ),
    "unbound, but another may write": (
        [role("r", **MINE), deployment("old", "b", **MINE), *UP],
        "running",
        "op",
    ),
    "may no longer write": (
        [*bound("a", "op", verbs="list"), deployment("op", "a")],
        "forbidden",
        "op",
    ),
    "may write only the status": (
        [*bound("a", resources="widgets/status"), deployment("op", "a")],
        "forbidden",
        "op",
    ),
    "scaled to zero": ([*bound("a"), idle("op", "a")], "down", "op"),
    "an idle tool with narrower rights": (
        [
            *bound("a", resources="*"),
            deployment("op", "a"),
            *bound("b", resources="widgets"),
            idle("tool", "b"),
        ],
        "unknown",
        "tool",
    ),
    "an idle predecessor with a Lease": (
        [*UP, idle("old", "a"), lease("old", 90000)],
        "unknown",
        "old",
    ),
    "an idle tool beside an admin with its name": (
        [
            *bound("a", group="*", resources="*"),
            deployment("acme-operator", "a"),
            *bound("b"),
            idle("tool", "b"),
        ],
        "unknown",
        "tool",
    ),
    "idle, beside a namesake with no rights": (
        [deployment("acme-operator", "a"), *bound("b"), idle("op", "b")],
        "down",
        "op",
    ),
    "a helper's name": ([*bound("a"), deployment("dashboard-controller", "a")], "unknown", None),
    "only its webhook is left": ([*bound("a"), deployment("op-webhook", "a")], "absent", None),
    "idle, while a custom workload runs its Pod": (
        [*bound("a"), idle("op", "a"), READY_POD],
        "unknown",
        "op",
    ),
    "bound through its namespace's group": (
        [role("r"), TO_THE_GROUP, deployment("op", "a")],
        "running",
        "op",
    ),
    "an Event from outside": ([event(30)], "running", None),
    "an Event from before the delete": ([event(700)], "absent", None),
    "an Event in the second of the delete": ([event(600)], "unknown", None),
    "a bystander's Event": ([event(30, "garbage-collector-controller")], "absent", None),
    "a status of its type": ([written("other", 30)], "running", None),
    "a status by kubectl": ([written("other", 30, "kubectl-edit")], "absent", None),
    "a finalizer added to another": ([written("other", 30, subresource="")], "absent", None),
}


@pytest.mark.parametrize(("others", "state", "name"), CASES.values(), ids=CASES)
def test_the_controller_of_an_operator_that_nobody_has_heard_of(others, state, name):
    assert controller_of([WIDGET, *others]) == (state, name)


def test_a_sign_of_life_lasts_as_long_as_the_longest_retry():
    old = stuck("Widget", "w", KEY)
    assert [controller_of([old, event(age)])[0] for age in (1000, 1500)] == ["running", "absent"]


FLUX = {"group": "helm.toolkit.fluxcd.io", "resources": "*"}
RELEASE = stuck("HelmRelease", "r", "finalizers.fluxcd.io")
SOURCE = [*bound("s", "flux", **FLUX), deployment("source-controller", "s")]
PROVISIONED = stuck(
    "PersistentVolume", "v", catalogue.PROVISIONER, spec={"csi": {"driver": "ebs.csi.aws.com"}}
)


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        (
            [RELEASE, *SOURCE, *bound("h", "flux", **FLUX), deployment("helm-controller", "h", 0)],
            ("down", "helm-controller"),
        ),
        ([RELEASE, *SOURCE], ("absent", None)),
        (
            [
                stuck("Bucket", "b", "finalizers.s3.services.k8s.aws/Bucket"),
                deployment("ack-s3-controller"),
                deployment("ack-rds-controller", ready=0),
            ],
            ("running", "ack-s3-controller"),
        ),
        (
            [stuck("Secret", "s", "wrangler.cattle.io/x"), deployment("rancher-webhook")],
            ("absent", None),
        ),
        (
            [
                stuck("Secret", "s", "acme.io/in-use"),
                *bound("a", group="acme.io,", resources="widgets secrets"),
                deployment("op", "a"),
            ],
            ("running", "op"),
        ),
        ([stuck("Widget", "w", "kueue.x-k8s.io/resource-in-use"), *UP], ("absent", None)),
        (
            [
                PROVISIONED,
                deployment("efs", image="csi-provisioner"),
                deployment("ebs", ready=0, image="csi-provisioner"),
                lease("ebs", 900, "ebs-csi-aws-com"),
            ],
            ("down", "ebs"),
        ),
        (
            [
                stuck("PersistentVolume", "v", "external-attacher/d"),
                lease("hosted", 2, "external-attacher-leader-d"),
            ],
            ("running", "external-attacher-leader-d"),
        ),
    ],
)
def test_the_handler_is_chosen_by_the_finalizer_and_the_type(bodies, expected):
    assert controller_of(bodies) == expected


def test_a_crossplane_provider_is_found_by_its_rights():
    instance = stuck("Instance", "db", "finalizer.managedresource.crossplane.io")
    rights = bound("p", group="rds.aws.upbound.io", resources="instances instances/status")
    assert controller_of([instance, *rights, deployment("zq", "p")]) == ("running", "zq")


@pytest.mark.parametrize(("due_in", "state"), [(1800, "unknown"), (-1800, "absent")])
def test_kopf_is_not_absent_before_its_next_try(due_in, state):
    progress = {"kopf.zalando.org/clean_up": json.dumps({"delayed": ago(-due_in)})}
    held = stuck(
        "ConfigMap", "c", "kopf.zalando.org/KopfFinalizerMarker", meta={"annotations": progress}
    )
    assert controller_of([held]) == (state, None)


def test_a_daemon_set_that_wants_no_pod_is_no_problem():
    agent = deployment("agent", "a") | {
        "kind": "DaemonSet",
        "status": {"desiredNumberScheduled": 0},
    }
    (row,) = survey(view_of(*bound("a"), agent), WIDGETS).items
    assert not row.is_problem and "scale" not in str(row.fix)


@pytest.mark.parametrize(
    ("deleted", "state"), [(60, "leaderless"), (2, "running"), (300, "running")]
)
def test_a_deletion_that_goes_unanswered_ends_what_an_earlier_write_showed(deleted, state):
    waiting = body("Widget", "w", KEY, deleted=deleted)
    view = view_of(*UP, lease("op", 3600), written("other", 120), waiting)
    assert controller_of_type(view, WIDGETS).state == state


def test_a_write_by_another_operator_of_the_type_does_not_revive_this_one():
    def only_in(namespace, account):
        role, binding = bound(account)
        subject = {key: binding[key] for key in ("roleRef", "subjects")}
        return [role, body("RoleBinding", account, namespace=namespace, **subject)]

    stopped = [*only_in("shop", "a"), deployment("op", "a", ready=0)]
    working = [*only_in("other", "b"), deployment("neighbour", "b")]
    widget = body("Widget", "w")
    elsewhere = written("elsewhere", 10)
    elsewhere["metadata"]["namespace"] = "other"
    view = view_of(widget, elsewhere, *stopped, *working)
    assert controller_of_type(view, WIDGETS, "shop").state == "down"


def test_a_lost_binding_is_named_even_if_its_role_grants_only_the_status():
    view = view_of(role("op-role", "widgets/status"), deployment("op", "a"))
    found = controller_of_type(view, WIDGETS)
    assert (
        found.state == "forbidden"
        and "no binding gives it clusterrole/op-role" in found.evidence[0]
    )
    assert "create clusterrolebinding" in found.fix[0]
