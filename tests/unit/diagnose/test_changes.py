"""What changed before a fault, and how to undo it. `why` and `doctor` must say the same."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.causes.permitted import Permitted, right_for
from kstale.diagnose.changes.leads import add_changes
from kstale.diagnose.why.explanation import explain
from kstale.model.resources import SECRETS
from kstale.model.support.commands import Commands
from kstale.output import findings
from kstale.output.page import Page
from tests.sandbox.staging import owned_by
from tests.unit.diagnose.doctor.asking import report_on
from tests.unit.diagnose.why import kubelet
from tests.unit.diagnose.why.asking import as_in_a_snapshot
from tests.unit.diagnose.why.kubelet import MONTH, container, runs
from tests.unit.in_memory import THRESHOLD, ago, body, find, node, view_of

BEGAN = 180
REVISION = "deployment.kubernetes.io/revision"
USES = {"envFrom": [{"configMapRef": {"name": "app"}}, {"secretRef": {"name": "db"}}]}


def wrote(manager, before, fields, **more):
    return {"manager": manager, "time": ago(BEGAN + before), "fieldsV1": fields, **more}


def written(kind, name, *writes, made=MONTH, meta=None, **fields):
    meta = {"creationTimestamp": ago(made), "managedFields": writes} | (meta or {})
    return body(kind, name, meta=meta, **fields)


def outage():
    unready = kubelet.pod(container(runs(MONTH), **USES), since=BEGAN)
    unready["metadata"]["labels"] = {"app": "web"}
    return kubelet.deployment(unready)


def answer_on(bodies, **settings):
    view = view_of(node(), *bodies, **settings)
    report = explain(view, [find(view, bodies[0])], THRESHOLD, LiveQuestions())
    add_changes(view, report.items)
    assert not view.gaps
    return report.items[0]


def changes_in(*bodies):
    changes = answer_on(bodies).changes
    (problem,) = report_on(node(), *bodies, skipped=("lag", "owners")).problems
    assert problem.changes == changes
    return changes


KEY = {"f:data": {"f:URL": {}}}
SPEC = {"f:spec": {"f:selector": {}}}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
LEADS = {
    "a ConfigMap": (
        written("ConfigMap", "app", wrote("kubectl-edit", 5, KEY)),
        "5s earlier, kubectl-edit changed configmap/app (data.URL), which it reads",
    ),
    "a Secret, without its keys": (
        written("Secret", "db", wrote("vault", 60, KEY)),
        "60s earlier, vault changed secret/db, which it reads",
    ),
    "a ConfigMap that was made again": (
        written("ConfigMap", "app", wrote("kubectl-create", 9, KEY), made=BEGAN + 9),
        "9s earlier, kubectl-create created configmap/app, which it reads",
    ),
    "a new policy": (
        written(
            "NetworkPolicy", "deny", wrote("ops", 9, SPEC), made=BEGAN + 9, spec={"podSelector": {}}
        ),
        "9s earlier, ops created networkpolicy/deny, which covers its Pods",
    ),
    "its Node's labels": (
        written(
            "Node",
            "worker",
            wrote("kubectl-label", 9, {"f:metadata": {"f:labels": {"f:a": {}}}}),
            status=READY,
        ),
        "9s earlier, kubectl-label changed node/worker (metadata.labels.a), where it runs",
    ),
    "too long before": (written("ConfigMap", "app", wrote("kubectl-edit", 4000, KEY)), None),
    "afterwards": (written("ConfigMap", "app", wrote("kubectl-edit", -60, KEY)), None),
    "a ConfigMap of another's": (
        written("ConfigMap", "other", wrote("kubectl-edit", 5, KEY)),
        None,
    ),
    "only an annotation": (
        written("ConfigMap", "app", wrote("leader", 5, {"f:metadata": {"f:annotations": {}}})),
        None,
    ),
    "a policy for other Pods": (
        written(
            "NetworkPolicy",
            "deny",
            wrote("ops", 9, SPEC),
            spec={"podSelector": {"matchLabels": {"app": "db"}}},
        ),
        None,
    ),
    "a taint that Kubernetes set": (
        written("Node", "worker", wrote("kube-controller-manager", 9, SPEC), status=READY),
        None,
    ),
}


@pytest.mark.parametrize("case", LEADS)
def test_an_edit_to_what_is_linked_is_a_lead(case):
    other, message = LEADS[case]
    assert [change.message for change in changes_in(*outage(), other)] == [message] * bool(message)


def test_a_service_that_selects_its_pods_is_looked_at():
    service = written("Service", "front", wrote("ops", 9, SPEC), spec={"selector": {"app": "web"}})
    (change,) = answer_on([*outage(), service]).changes
    assert change.message.endswith("service/front (spec.selector), which selects its Pods")


def test_changes_come_nearest_first_and_a_snapshot_keeps_them():
    bodies = [*outage(), LEADS["a Secret, without its keys"][0], LEADS["a ConfigMap"][0]]
    for cluster in (bodies, list(as_in_a_snapshot(*bodies))):
        assert [(one.manager, one.object.name) for one in changes_in(*cluster)] == [
            ("kubectl-edit", "app"),
            ("vault", "db"),
        ]


def test_what_may_not_be_read_is_no_gap():
    assert (
        answer_on([*outage(), LEADS["a Secret, without its keys"][0]], unreadable=[SECRETS]).changes
        == ()
    )


def template(annotations=None, **fields):
    containers = [{"name": "app", "image": "r.test/app:1", **fields}]
    return {"metadata": {"annotations": annotations}, "spec": {"containers": containers}}


def rollout(before, after, manager="kubectl-set", **meta):
    top, current, unready = outage()
    top["metadata"] |= {"managedFields": [wrote(manager, 20, SPEC)], "annotations": {}} | meta
    top["metadata"]["annotations"] = top["metadata"]["annotations"] | {REVISION: "2"}
    current["metadata"] |= {"creationTimestamp": ago(BEGAN + 20), "annotations": {REVISION: "2"}}
    current["spec"]["template"] = after
    own = {"annotations": {REVISION: "1"}, "ownerReferences": [owned_by(top, controller=True)]}
    old = written(
        "ReplicaSet", "web-0", meta=own, spec={"replicas": 0, "template": before}, status={}
    )
    return [top, current, unready, old]


NEW_IMAGE = (template(), template(image="r.test/app:2"))
HELM = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "shop"}


def record(number, status, age):
    name = f"sh.helm.release.v1.shop.v{number}"
    return written("Secret", name, made=age, meta={"labels": {"status": status}})


def test_a_rollout_says_what_differs_and_how_to_undo_it():
    (change,) = changes_in(*rollout(*NEW_IMAGE))
    assert change.message == (
        "20s earlier, kubectl-set rolled out deployment/web, "
        "changing app's image (from r.test/app:1 to r.test/app:2)"
    )
    assert change.fields == ("spec.template.spec.containers[app].image",)
    assert change.undo.commands == ("kubectl -n shop rollout undo deployment/web --to-revision=1",)


def test_the_way_back_is_to_the_revision_that_still_serves():
    top, current, unready, bad = rollout(*NEW_IMAGE)
    good = json.loads(json.dumps(bad).replace("web-0", "web-good"))
    good["metadata"]["annotations"], good["status"] = {REVISION: "0"}, {"readyReplicas": 1}
    (change,) = answer_on([top, current, unready, bad, good]).changes
    assert change.undo.commands[0].endswith("--to-revision=0")


def test_a_rollback_is_not_undone():
    top, current, unready, bad = rollout(*NEW_IMAGE, generation=1)
    current["metadata"]["creationTimestamp"] = ago(2 * MONTH)
    top["metadata"]["generation"] = top["status"]["observedGeneration"] = 3
    (change,) = changes_in(top, current, unready, bad)
    assert "rolled back deployment/web" in change.message and not change.undo.advice


def test_helm_is_rolled_back_to_before_the_revision_that_is_blamed():
    records = [
        record(1, "superseded", MONTH),
        record(2, "superseded", BEGAN + 21),
        record(3, "deployed", 9),
    ]
    rolled, _ = changes_in(*rollout(*NEW_IMAGE, "helm", annotations=HELM), *records)
    assert rolled.undo.commands == ("helm rollback shop 1 -n shop",)


def test_a_restart_has_nothing_to_undo():
    restarted = template({"kubectl.kubernetes.io/restartedAt": "now"})
    (change,) = changes_in(*rollout(template(), restarted))
    assert change.message.endswith("restarted deployment/web") and not change.undo.advice


def test_helm_is_rolled_back_to_a_revision_that_was_deployed():
    records = [
        record(1, "superseded", MONTH),
        record(2, "failed", 9000),
        record(3, "deployed", BEGAN + 21),
    ]
    rolled, upgraded = changes_in(*rollout(*NEW_IMAGE, "helm", annotations=HELM), *records)
    assert rolled.undo.commands == ("helm rollback shop 1 -n shop",)
    assert upgraded.message == "21s earlier, helm made revision 3 of release shop"


@pytest.mark.parametrize(
    ("marks", "syncer"),
    [
        ({"annotations": HELM | {"argocd.argoproj.io/tracking-id": "shop:apps/web"}}, "Argo CD"),
        ({"labels": {"helm.toolkit.fluxcd.io/name": "shop"}}, "Flux"),
        ({"manager": "kustomize-controller"}, "Flux"),
    ],
)
def test_no_rollback_is_offered_where_git_would_put_it_back(marks, syncer):
    (change,) = changes_in(*rollout(*NEW_IMAGE, **marks))
    assert change.undo.advice.startswith(syncer) and not change.undo.commands


def places_for(secret):
    probe = {"httpGet": {"path": secret, "httpHeaders": [{"name": "Key", "value": secret}]}}
    return [
        template({"note": secret}),
        template(env=[{"name": "TOKEN", "value": secret}]),
        template(args=[secret], command=[secret]),
        template(readinessProbe=probe, livenessProbe={"exec": {"command": [secret]}}),
        template(lifecycle={"preStop": {"exec": {"command": [secret]}}}, workingDir=secret),
    ]


@given(st.sampled_from(places_for("hunter1")), st.sampled_from(places_for("hunter2")))
def test_no_value_that_could_be_secret_is_shown(before, after):
    (change,) = answer_on(rollout(before, after)).changes
    assert change.fields and "hunter" not in json.dumps([change.message, change.fields])


# Advice that the user may not follow


@pytest.mark.parametrize(
    ("words", "right"),
    [
        (("logs", "pod/p", "-c", "app"), "get pods/log in shop"),
        (("get", "secrets"), "list secrets in shop"),
        (("describe", "node/worker"), "get nodes"),
        (("rollout", "undo", "deployment/web"), "patch deployments in shop"),
        (("taint", "node", "worker", "a=b:NoExecute"), "patch nodes"),
        (("create", "serviceaccount", "app"), "create serviceaccounts in shop"),
        (("get", "--raw", "/metrics"), "None"),
        (("get", "unheard-of"), "None"),
    ],
)
def test_the_right_that_a_command_takes(words, right):
    view = view_of()
    view.commands = Commands(
        "kubectl kstale", ("--context", "delete", "--insecure-skip-tls-verify")
    )
    assert str(right_for(view, view.commands.kubectl(*words, namespace="shop"))) == right
    assert (
        str(right_for(view, view.commands.kstale("why", "nodes", namespace=None))) == "list nodes"
    )


@pytest.mark.parametrize("wide", [False, True])
def test_a_reader_is_told_which_right_is_missing_in_place_of_the_command(wide):
    answer, page = answer_on(rollout(*NEW_IMAGE)), Page(wide=wide)
    Permitted(view_of(), lambda right: right.verb not in ("get", "list")).apply_to([answer])
    findings.show_answer(page, answer)
    assert "You may not patch deployments in shop" in page.plain() and "describe" in page.plain()
    assert ("rollout undo" in page.plain()) == wide
