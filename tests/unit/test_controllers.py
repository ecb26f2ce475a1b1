"""Finding a controller, quoting it and seeing a pause, on clusters in memory."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale import catalogue
from kstale.causes.quotes import quotes_about
from kstale.controllers.finder import controller_of_finalizer, controller_of_type
from kstale.controllers.survey import survey
from kstale.finalizers.tracer import DeletionTracer
from kstale.progress.activity import Activity
from tests.sandbox.staging import allow
from tests.unit.in_memory import (
    NOW,
    WIDGETS,
    ago,
    body,
    find,
    stuck,
    view_of,
)

KEY = "q7.test/x"
WIDGET = body("Widget", "w", KEY, deleted=600)
WRITES = "widgets widgets/status"


def role(name, resources=WRITES, verbs="patch", group="acme.io", **fields):
    return body("ClusterRole", name, rules=[allow(verbs, resources, group)], **fields)


def bound(account, role_name=None, **settings):
    """A role and its binding."""
    name = role_name or f"role-of-{account}"
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": "ops"}]
    binding = body(
        "ClusterRoleBinding",
        f"{name}-{account}",
        roleRef={"kind": "ClusterRole", "name": name},
        subjects=subjects,
    )
    return [role(name, **settings), binding]


def deployment(name, account="default", ready=1, image="img", **fields):
    pod_spec = {
        "serviceAccountName": account,
        "containers": [{"name": "c", "image": f"r.test/{image}:1"}],
    }
    written = {"managedFields": [{"manager": "kube-controller-manager", "time": ago(100)}]}
    meta = written | fields.pop("meta", {})
    return body(
        "Deployment",
        name,
        namespace="ops",
        meta=meta,
        spec={"template": {"spec": pod_spec}},
        status={"readyReplicas": ready},
        **fields,
    )


def idle(name, account):
    made = deployment(name, account, ready=0)
    return made | {"spec": made["spec"] | {"replicas": 0}}


def lease(holder, age, name=None, namespace="ops"):
    spec = {
        "holderIdentity": f"{holder}-7d9c-x2x_1f0c",
        "renewTime": ago(age),
        "leaseDurationSeconds": 15,
    }
    return body("Lease", name or f"{holder}-{age}", namespace=namespace, spec=spec)


def event(age, reporter="manager", kind="Warning", message="it failed"):
    return body(
        "Event",
        f"e-{age}",
        involvedObject={"uid": "w"},
        type=kind,
        reason="Failed",
        message=message,
        lastTimestamp=ago(age),
        source={"component": reporter},
    )


def written(name, age, manager="manager", **entry):
    entry = {"manager": manager, "time": ago(age), "subresource": "status"} | entry
    return body("Widget", name, meta={"managedFields": [entry]})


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


def quotes_of(*others, **fields):
    view = view_of(stuck("Widget", "w", KEY, **fields), *others)
    return [
        (q.source, q.text, q.age_seconds)
        for q in quotes_about(Activity(view), find(view, WIDGET), NOW)
    ]


def condition(kind, status, message, age=10):
    return {"type": kind, "status": status, "message": message, "lastTransitionTime": ago(age)}


def test_quotes_come_newest_first_from_every_place():
    progress = {"annotations": {"kopf.zalando.org/clean_up": '{"message": "retrying"}'}}
    status = {
        "conditions": [
            condition("Ready", "False", "no", age=50),
            condition("Synced", "True", "fine"),
        ]
    }
    assert quotes_of(event(20, kind="Error"), meta=progress, status=status) == [
        ("kopf handler clean_up", "retrying", None),
        ("event Failed", "it failed", 20),
        ("condition Ready=False", "no", 50),
    ]


def test_an_unknown_condition_is_quoted_without_a_guess_at_its_polarity():
    status = {
        "conditions": [condition("Frobbed", "True", "new"), condition("Odd", "False", "old", 99)]
    }
    assert [text for _, text, _ in quotes_of(status=status)] == ["new"]


junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(0, 9)
    | st.sampled_from(["", "True", "Ready", "Paused"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["conditions", "type", "status", "message", "error", "kopf", "progress", "paused"]
            ),
            inner,
        )
    ),
)


@given(junk, junk)
def test_any_spec_and_status_can_be_explained(spec, status):
    view = view_of(stuck("Widget", "w", KEY, spec=spec, status=status))
    causes = DeletionTracer(view).explain(find(view, WIDGET)).causes
    assert causes[-1].reason == "ControllerNotVisible"
    assert all(isinstance(quote.text, str) for cause in causes for quote in cause.quotes)


@pytest.mark.parametrize(
    ("bodies", "lift"),
    [
        (
            [stuck("Widget", "w", KEY, meta={"annotations": {"crossplane.io/paused": "true"}})],
            "annotate widget/w crossplane.io/paused-",
        ),
        (
            [stuck("Widget", "w", KEY, meta={"annotations": {"crossplane.io/paused": "false"}})],
            None,
        ),
        (
            [stuck("Widget", "w", KEY, meta={"labels": {"do_not_reconcile": "true"}})],
            "label widget/w do_not_reconcile-",
        ),
        ([stuck("Widget", "w", KEY, spec={"paused": True})], '{"spec":{"paused":false}}'),
        ([stuck("Deployment", "w", KEY, spec={"paused": True})], None),
        ([stuck("HelmRelease", "w", KEY, spec={"suspend": True})], None),
        (
            [
                stuck("Machine", "m", KEY, meta={"labels": {"cluster.x-k8s.io/cluster-name": "c"}}),
                body("Cluster", "c", spec={"paused": True}),
            ],
            "patch cluster/c",
        ),
    ],
)
def test_a_pause_is_named_with_what_lifts_it_and_no_removal_is_offered(bodies, lift):
    view = view_of(*bodies)
    causes = DeletionTracer(view).explain(find(view, bodies[0])).causes
    fixes = [command for cause in causes for command in cause.fix]
    assert [cause.reason == "Paused" for cause in causes] == ([True, False] if lift else [False])
    assert len(fixes) == 1 and (lift or "--patch") in fixes[0]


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
