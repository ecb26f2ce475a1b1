"""Whether an object is answered, in agreement and moving, where no rule knows of a fault."""

import pytest
from msgspec.structs import replace

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.why.explanation import explain
from kstale.model.resources import PODS, Resources
from kstale.model.support.errors import Health
from kstale.output.doctor import verdict_of
from tests.sandbox.staging import owned_by
from tests.unit.controllers import parts
from tests.unit.diagnose.doctor.asking import problems_in, report_on
from tests.unit.diagnose.why import kubelet
from tests.unit.diagnose.why.asking import READY, condition, event, root_of, why
from tests.unit.diagnose.why.kubelet import DAY, HOUR
from tests.unit.diagnose.why.test_autoscalers import ABLE, ACTIVE, autoscaler
from tests.unit.diagnose.why.test_ingresses import BACKEND, ingress
from tests.unit.diagnose.why.test_scheduling import pending
from tests.unit.diagnose.why.test_services import balancer, endpoints, pod, service
from tests.unit.in_memory import SERVED, THRESHOLD, WIDGETS, ago, body, find, node, view_of

OPERATOR = [body("Namespace", "ops"), *parts.bound("a"), parts.deployment("op", "a")]
SETTLED, MOVING, STALLED = ("settled",), ("progressing", "InProgress"), ("blocked", "Stalled")


def widget(age, *conditions, name="w", spec=None, **status):
    meta = {"generation": 1, "creationTimestamp": ago(age)}
    status |= {"conditions": conditions} if conditions else {}
    return body("Widget", name, meta=meta, spec=spec or {}, status=status or None)


def working(age, message="", *more, **fields):
    return widget(age, condition("Ready", "Unknown", age=age, message=message), *more, **fields)


def siblings(needed):
    done = condition("Ready", "True", age=DAY - needed)
    return [widget(DAY, done, name=name) for name in "xy"]


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([working(17 * HOUR), *siblings(3)], STALLED),
        ([working(900), *siblings(3)], STALLED),
        ([working(300), *siblings(3)], MOVING),
        ([working(2 * HOUR), *siblings(HOUR)], MOVING),
        ([working(900)], MOVING),
        ([working(2 * HOUR)], STALLED),
        ([working(2 * HOUR, "", condition("DiskCreated", "True", age=60))], MOVING),
        ([working(2 * HOUR, spec={"progressDeadlineSeconds": DAY})], MOVING),
        ([working(120, spec={"progressDeadlineSeconds": 60})], STALLED),
        ([widget(2 * HOUR, phase="Pending")], ("unknown", "StatusUnclear")),
        ([widget(2 * HOUR, phase="Pending"), *siblings(3)], STALLED),
        ([widget(9 * DAY, phase="Updating"), *siblings(3)], ("unknown", "StatusUnclear")),
        ([working(900, "copied 43%, 0 errors")], MOVING),
    ],
)
def test_work_in_progress_ends(bodies, expected):
    assert why(*bodies, *OPERATOR) == expected


@pytest.mark.parametrize(("age", "reason"), [(60, "InProgress"), (2 * HOUR, "Stalled")])
def test_an_error_that_is_called_progress_is_always_shown(age, reason):
    unmet = condition("Ready", "False", "Reconciling", age=age, message='secret "a" not found')
    target = widget(age, unmet, condition("Reconciling", "True", age=age - 1, message="at work"))
    root = root_of(target, *OPERATOR)
    assert root.reason == reason and "not found" in root.message


def test_an_error_that_is_called_progress_gets_less_time():
    view = view_of(target := working(900, 'secret "a" not found'), *OPERATOR)
    assert state_in(view, target) == "blocked"


def state_in(view, target):
    return explain(view, [find(view, target)], THRESHOLD, LiveQuestions()).items[0].state


def test_a_failure_is_followed_to_the_object_that_it_names():
    failing = condition("Ready", "False")
    issuer = widget(DAY, failing, name="issuer")
    user = widget(DAY, failing, spec={"issuerRef": {"kind": "Widget", "name": "issuer"}})
    view = view_of(user, issuer, *OPERATOR)
    (answer,) = explain(view, [find(view, user)], THRESHOLD, LiveQuestions()).items
    assert [root.object.name for root in answer.roots.values()] == ["issuer"]
    assert len(problems_in(user, issuer, *OPERATOR)) == 1


def resizing(age, *conditions):
    spec = {"resources": {"requests": {"storage": "2Gi"}}}
    status = {"phase": "Bound", "capacity": {"storage": "1Gi"}, "conditions": conditions}
    meta = {"creationTimestamp": ago(age)}
    return body("PersistentVolumeClaim", "data", meta=meta, spec=spec, status=status)


def nominated(age):
    meta, status = {"creationTimestamp": ago(age)}, {"nominatedNodeName": "worker"}
    return body("Pod", "p", meta=meta, spec={}, status=status | {"phase": "Pending"})


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (resizing(60), MOVING),
        (resizing(DAY), STALLED),
        (resizing(DAY, condition("Resizing", "True", age=60)), MOVING),
        (resizing(60, condition("NodeResizeError", "True", age=5)), ("blocked", "ResizeFailed")),
        (nominated(60), MOVING),
        (nominated(HOUR), STALLED),
    ],
)
def test_a_built_in_types_wait_ends(target, expected):
    assert why(target, node()) == expected


@pytest.mark.parametrize(
    ("manager", "expected"), [("collector", ("unknown", "StatusUnclear")), ("manager", SETTLED)]
)
def test_only_the_manager_of_the_readiness_field_answers_a_spec(manager, expected):
    writes = [parts.wrote("manager", 900, "status.phase"), parts.wrote("kubectl", 60, "spec")]
    fields = ["status.count", *(["status.phase"] if manager == "manager" else [])]
    writes = [*writes[manager == "manager" :], parts.wrote(manager, 30, *fields)]
    target = parts.widget("w", *writes, generation=2, status={"phase": "Ready", "count": 1})
    assert why(target, *OPERATOR) == expected


def test_an_equal_generation_settles_it_though_discovery_is_unknown():
    plain = [replace(each, status_subresource=False) for each in SERVED.preferred]
    target = parts.widget(
        "w", generation=3, status={"observedGeneration": 3, "conditions": [READY]}
    )
    assert state_in(view_of(target, served=Resources(plain)), target) == "settled"


CONFINED = [
    body("Namespace", "ops"),
    parts.role("op-role"),
    parts.bound("a", "op-role")[1]
    | {"kind": "RoleBinding", "metadata": {"name": "b", "namespace": "ops", "uid": "b"}},
    parts.deployment("op", "a"),
]
ONLY_SETTINGS = body(
    "CustomResourceDefinition",
    WIDGETS.name,
    spec={"versions": [{"name": "v1", "additionalPrinterColumns": [{"jsonPath": ".spec.host"}]}]},
)
NO_STATUS = ("unknown", "NoStatus")


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([widget(90), *OPERATOR], ("ignored", "ControllerSilent")),
        ([widget(90), *CONFINED], ("ignored", "ControllerForbidden")),
        ([widget(90), widget(9 * DAY, name="old"), *OPERATOR], NO_STATUS),
        ([widget(90), widget(60, READY, name="served"), *OPERATOR], NO_STATUS),
        ([widget(90), ONLY_SETTINGS, *OPERATOR], NO_STATUS),
        ([widget(90)], NO_STATUS),
    ],
)
def test_a_new_object_with_no_status_is_ignored_if_its_operator_cannot_answer(bodies, expected):
    assert why(*bodies) == expected


def test_the_statuss_writer_is_down_though_a_sibling_may_write_the_type():
    rights = [*parts.bound("a", resources="widgets"), *parts.bound("b", resources="widgets")]
    workloads = [parts.deployment("acme-syncer", "a", ready=0), parts.deployment("acme-api", "b")]
    writes = [parts.wrote("acme-syncer", 8000, "status.phase"), parts.wrote("kubectl", 60, "spec")]
    target = parts.widget("w", *writes, generation=2, status={"observedGeneration": 1})
    view = view_of(target, body("Namespace", "ops"), *rights, *workloads)
    (answer,) = explain(view, [find(view, target)], THRESHOLD, LiveQuestions()).items
    assert [root.reason for root in answer.roots.values()] == ["ControllerDown"]


def classless(*others, name=None):
    site = ingress(address=None)
    site["spec"] |= {"ingressClassName": name} if name else {}
    return [site, *BACKEND, *others, node()]


NGINX = body("IngressClass", "nginx")
DEFAULT = body(
    "IngressClass",
    "main",
    meta={"annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}},
)
SERVED_SITE = ingress()
SERVED_SITE["metadata"] |= {"name": "other", "uid": "other"}
SERVED_SITE["spec"]["ingressClassName"] = "nginx"


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        (classless(NGINX), ("ignored", "NoAddress")),
        (classless(), ("ignored", "NoAddress")),
        (classless(event(ingress(), "CreateCertificate", kind="Normal")), ("ignored", "NoAddress")),
        (classless(NGINX, SERVED_SITE, name="nginx"), ("ignored", "NoAddress")),
        (classless(NGINX, name="nginx"), ("unknown", "StatusUnclear")),
        (classless(NGINX, DEFAULT), ("unknown", "StatusUnclear")),
        (classless(NGINX, event(ingress(), "Sync", kind="Normal")), ("unknown", "StatusUnclear")),
    ],
)
def test_an_ingress_with_no_address_is_ignored_if_nothing_can_have_taken_it(bodies, expected):
    assert why(*bodies) == expected


def test_the_classes_that_exist_are_named():
    assert "(nginx)" in root_of(*classless(NGINX)).advice


def with_an_address(name):
    made = pod(name)
    made["status"]["podIP"] = "127.0.0.9"
    return made


IPV4 = endpoints() | {"addressType": "IPv4"}
UNHEEDED = ("ignored", "ControllerUnknown")


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([with_an_address("web-0"), IPV4], SETTLED),
        ([with_an_address("web-0"), with_an_address("web-1"), IPV4], UNHEEDED),
        ([with_an_address("web-0"), pod("web-1"), IPV4], SETTLED),
        ([with_an_address("web-0")], UNHEEDED),
    ],
)
def test_a_service_must_list_each_ready_pod_that_has_an_address(bodies, expected):
    assert why(service(), *bodies, node()) == expected


def test_a_service_with_no_selector_is_judged_by_its_slices():
    assert why(service(selector=None), IPV4, pod(), node()) == SETTLED


@pytest.mark.parametrize(("counted", "expected"), [(2, SETTLED), (4, UNHEEDED)])
def test_an_autoscaler_must_count_its_targets_replicas(counted, expected):
    site = kubelet.deployment(kubelet.healthy("a"), kubelet.healthy("b"))
    site[0]["metadata"]["managedFields"] = [parts.wrote("kubectl", HOUR, "spec")]
    scaler = autoscaler(ABLE, ACTIVE, currentReplicas=counted, desiredReplicas=counted)
    assert why(scaler, *site, node()) == expected


@pytest.mark.parametrize(("counted", "state"), [(1, "settled"), (3, "blocked")])
def test_an_operator_must_not_count_more_ready_replicas_than_it_has_pods(counted, state):
    parent = widget(DAY, READY, readyReplicas=counted)
    site = kubelet.deployment(kubelet.healthy())
    site[0]["metadata"]["ownerReferences"] = [owned_by(parent, controller=True)]
    served = Resources(replace(each, status_subresource=True) for each in SERVED.preferred)
    bodies = [parent, *site, *OPERATOR, node()]
    assert state_in(view_of(*bodies, served=served), parent) == state
    assert len(report_on(*bodies, served=served).problems) == (state != "settled")


def test_a_load_balancer_and_the_daemon_set_that_stands_for_it_are_one_problem():
    labels = {"lb.test/name": "web", "lb.test/namespace": "shop"}
    status = {"observedGeneration": 1, "desiredNumberScheduled": 1, "updatedNumberScheduled": 1}
    meta = {"generation": 1, "labels": labels}
    daemons, stuck = body("DaemonSet", "lb-web-1", meta=meta, spec={}, status=status), pending()
    stuck["metadata"]["ownerReferences"] = [owned_by(daemons, controller=True)]
    bodies = [balancer(HOUR), pod(), endpoints(), daemons, stuck, node()]
    assert why(*bodies) == ("blocked", "Unschedulable")
    assert len(problems_in(*bodies)) == 1


def test_the_operator_that_undoes_an_autoscaler_is_named_with_its_object():
    parent, (target, *rest) = widget(DAY, READY), kubelet.deployment(kubelet.healthy())
    target["metadata"] |= {
        "generation": 9,
        "ownerReferences": [owned_by(parent, controller=True)],
        "managedFields": [parts.wrote("manager", 3, "spec.replicas")],
    }
    target["status"]["observedGeneration"] = 9
    scaler = autoscaler(ABLE, ACTIVE)
    undone = event(scaler, "SuccessfulRescale", "New size: 2", count=9, firstTimestamp=ago(130))
    view = view_of(target, *rest, parent, scaler, undone, *OPERATOR, node())
    (answer,) = explain(view, [find(view, target)], THRESHOLD, LiveQuestions()).items
    assert "the operator of widget.acme.io/w (deployment/op in ops)" in answer.causes[0].headline


@pytest.mark.parametrize("kind", ["ConfigMap", "Secret", "ServiceAccount", "KafkaTopic"])
def test_a_type_with_no_status_is_settled(kind):
    assert why(body(kind, "plain")) == SETTLED


def test_doctor_counts_exactly_what_why_could_not_judge():
    widgets = [
        widget(9 * DAY, READY, name="fine"),
        widget(9 * DAY, name="blank"),
        widget(9 * DAY, phase="Wobbly", name="unclear"),
        widget(9 * DAY, phase="Pending", name="queued"),
        widget(9 * DAY, size=3, name="silent"),
        parts.widget("unproven", generation=2, status={"conditions": [READY]}),
    ]
    bodies = [*widgets, service(selector=None), body("ConfigMap", "plain")]
    unknown = {
        each["metadata"]["name"] for each in bodies if state_in(view_of(*bodies), each) == "unknown"
    }
    report = report_on(*bodies)
    assert {ref.name for ref in report.unjudged} == unknown and len(unknown) == 6
    assert report.health is Health.OK and "could not judge 6 objects" in verdict_of(report)


def test_a_warning_that_is_given_only_once_still_explains_a_missing_address():
    refused = event(service(), "AllocationFailed", "the address is taken", age=3500)
    root = root_of(balancer(HOUR), pod(), endpoints(), refused, node())
    assert [quote.text for quote in root.quotes] == ["the address is taken"]


def test_a_missing_certificate_is_followed_to_the_step_that_holds_it_up():
    site = ingress()
    site["spec"]["tls"] = [{"secretName": "tls"}]
    site["metadata"]["annotations"] = {"cert-manager.io/issuer": "ca"}
    request, step = working(2 * HOUR), widget(2 * HOUR, name="step", state="pending")
    request["metadata"]["ownerReferences"] = [owned_by(site, controller=True)]
    step["metadata"]["ownerReferences"] = [owned_by(request, controller=True)]
    bodies = [site, request, step, *BACKEND, *OPERATOR, node()]
    assert root_of(*bodies).object.name == "step"
    assert len(problems_in(*bodies)) == 1


def test_a_class_that_only_an_annotation_names_must_exist_too():
    site, *others = classless(NGINX)
    site["metadata"]["annotations"] = {"kubernetes.io/ingress.class": "public"}
    assert "its class public does not exist" in root_of(site, *others).headline


def test_a_sidecar_that_outlives_a_crash_is_named_beside_it():
    work = kubelet.container(kubelet.ended(DAY, 60))
    proxy = kubelet.container(kubelet.runs(DAY), name="proxy", ready=True)
    run = kubelet.pod(work, proxy, age=DAY + 60, restartPolicy="Never")
    job = body("Job", "nightly", spec={}, status={"active": 1, "ready": 0})
    run["metadata"]["ownerReferences"] = [owned_by(job, controller=True)]
    root = root_of(job, run, node())
    assert (root.reason, root.may_pass) == ("Crashing", False) and "proxy keeps it" in root.headline


def signing_request(age, signer="kubernetes.io/kubelet-serving", **status):
    meta = {"creationTimestamp": ago(age)}
    spec = {"signerName": signer, "username": "system:node:worker"}
    return body("CertificateSigningRequest", f"csr-{age}", meta=meta, spec=spec, status=status)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (signing_request(HOUR, certificate="abc"), SETTLED),
        (signing_request(HOUR, conditions=[condition("Denied", "True")]), SETTLED),
        (signing_request(60), MOVING),
        (signing_request(HOUR), ("ignored", "NotApproved")),
        (signing_request(HOUR, "kubernetes.io/kube-apiserver-client"), ("paused", "Paused")),
        (signing_request(HOUR, conditions=[condition("Approved", "True", age=HOUR)]), STALLED),
    ],
)
def test_a_kubelets_request_for_a_certificate_must_be_answered(target, expected):
    assert why(target, node()) == expected


def test_a_request_that_is_superseded_or_whose_node_is_gone_is_no_problem():
    pending_one, granted = signing_request(HOUR), signing_request(60, certificate="abc")
    assert why(pending_one, granted, node()) == why(pending_one) == SETTLED


@pytest.mark.parametrize(
    ("pods", "counted", "state"),
    [
        ([kubelet.failed("a", 60)], 0, "blocked"),
        ([kubelet.failed("a", 60), kubelet.healthy("b")], 0, "settled"),
        ([kubelet.healthy("b")], 3, "blocked"),
    ],
)
def test_an_operator_answers_for_the_pods_that_it_owns_directly(pods, counted, state):
    parent = widget(DAY, READY, readyReplicas=counted)
    for each in pods:
        each["metadata"]["ownerReferences"] = [owned_by(parent, controller=True)]
    served = Resources(replace(each, status_subresource=True) for each in SERVED.preferred)
    bodies = [parent, *pods, *OPERATOR, node()]
    assert state_in(view_of(*bodies, served=served), parent) == state
    assert len(report_on(*bodies, served=served).problems) == (state != "settled")


def test_the_failed_pod_of_a_run_that_is_history_does_not_bring_it_back():
    run, step = widget(9 * DAY, phase="Failed", finishedAt=ago(DAY)), kubelet.failed("a", DAY)
    step["metadata"]["ownerReferences"] = [owned_by(run, controller=True)]
    assert problems_in(run, step, *OPERATOR, node()) == []


def test_children_count_though_discovery_does_not_say_that_they_have_a_status():
    parent, scaler = widget(DAY, READY), autoscaler(condition("AbleToScale", "False"))
    scaler["metadata"]["ownerReferences"] = [owned_by(parent, controller=True)]
    assert why(parent, scaler, *kubelet.deployment(), *OPERATOR) == ("blocked", "CannotScale")


def test_a_refusal_shows_though_the_pods_cannot_be_read():
    job = body("Job", "j", spec={}, status={})
    view = view_of(job, event(job, "FailedCreate", "no"), unreadable=[PODS])
    assert state_in(view, job) == "blocked"


def test_a_pod_that_has_ended_is_no_endpoint_even_if_unready_ones_are_published():
    over = pod("web-0")
    over["status"] = {"phase": "Succeeded"}
    bodies = [over, pod("web-1"), IPV4, node()]
    assert why(service(publishNotReadyAddresses=True), *bodies) == UNHEEDED


@pytest.mark.parametrize(
    ("app", "expected"), [("web", ("unknown", "StatusUnclear")), ("db", SETTLED)]
)
def test_an_autoscaler_that_also_measures_other_pods_is_not_called_well(app, expected):
    own = kubelet.healthy()
    own["metadata"]["labels"] = {"app": "web"}
    site = kubelet.deployment(own)
    site[0]["spec"]["selector"] = {"matchLabels": {"app": "web"}}
    assert why(autoscaler(ABLE, ACTIVE), *site, pod("canary", app), node()) == expected
