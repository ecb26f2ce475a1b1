"""Deletions that a controller holds, staged with stand-in operators."""

import base64
import json
import re

import pytest

from tests.cluster.reports import chains, results, root
from tests.manual.generate import ROOT
from tests.sandbox.api import ApiFailure
from tests.sandbox.faults import (
    ADMISSION,
    admission_policy,
    dead_webhook,
    matching,
    refusing,
    webhook_for,
)
from tests.sandbox.operators import Installation, nonsense
from tests.sandbox.processes import eventually
from tests.sandbox.running import BIN, read_until
from tests.sandbox.servers import ApiProxy, Server
from tests.sandbox.staging import (
    HOLD,
    allow,
    name_of,
    owned_by,
    seconds_pass,
    timestamp,
    uid_of,
    unique,
)
from tests.sandbox.terminal import PseudoTerminal


@pytest.fixture
def installed(api):
    return Installation(api)


@pytest.fixture
def explain(kstale):
    def run(*words):
        result = kstale.json("finalizers", *words)
        assert result.code == 1, result.text
        return result.items[0]

    return run


def patched(kstale, *words):
    return results(kstale.json("finalizers", *words, "--patch", "--yes"))


def event_about(stage, body, message, **fields):
    about = {"uid": uid_of(body), "namespace": stage.name}
    fields = {"type": "Warning", "reason": "Failed", "lastTimestamp": timestamp()} | fields
    return stage.make("v1", "Event", unique("e"), involvedObject=about, message=message, **fields)


def test_a_condition_is_quoted_when_the_events_went_with_the_namespace(
    kstale, explain, api, stage, installed
):
    widget = stage.custom(installed.definition, "w", finalizers=[installed.key])
    api.delete(stage.namespace)
    api.wait_deleting(widget)
    condition = {
        "type": "Ready",
        "status": "False",
        "message": 'secret "login" not found',
        "lastTransitionTime": timestamp(90),
    }
    api.set_status(widget, conditions=[condition])
    (quote,) = root(explain("ns", stage.name))["quotes"]
    assert quote["text"] == condition["message"] and 90 <= quote["ageSeconds"] < 150
    assert set(patched(kstale, "ns", stage.name).values()) == {"refused"}


def test_a_removal_that_erases_data_says_so_and_needs_the_finalizer_named(
    kstale, explain, api, stage, installed
):
    installed.scale_to_zero()
    widget = installed.stuck(stage, "w")
    volume, claim = stage.bound_volume(reclaim="Delete")
    api.patch(claim, {"metadata": {"ownerReferences": [owned_by(widget)]}})
    stage.workload("Deployment", "db", replicas=0, owners=[owned_by(widget)])
    name = f"{installed.type}/w"
    cause = root(explain(name))
    assert "erases data" in cause["advice"] and "Retain" in cause["fix"][0]
    refused = kstale.json("finalizers", name, "--patch", "--yes")
    losses = [r["object"]["uid"] for r in refused.report["risks"] if r["reason"] == "DataLoss"]
    assert (results(refused), losses) == ({"w": "refused"}, [uid_of(volume)])
    plan = kstale("finalizers", name, "--patch", "--dry-run", "--finalizer", installed.key).out
    assert "deployment/db" in plan and "will be erased" in plan
    assert kstale.paste(cause["fix"][0]).code == 0
    assert patched(kstale, name) == {"w": "gone"}


def test_a_pod_that_alone_keeps_data_alive_is_warned_of_twice(kstale, explain, api, stage):
    volume, claim = stage.bound_volume(reclaim="Delete")
    stage.pod("db", stage.node(), claim)
    assert not kstale.json("delete", "pod/db", "--dry-run").report["risks"]
    api.delete(claim)
    cause = root(explain("pvc/data"))
    assert "erases data" in cause["advice"] and "Retain" in cause["fix"][0]
    warning, retain, _, offer, delete = kstale("finalizers", "pvc/data").out.splitlines()[-5:]
    assert "first set Retain" in warning and retain.strip() == cause["fix"][0]
    assert offer.startswith("The protection is doing its job. If pod/db is no longer needed")
    assert delete.startswith("  kstale delete pod/db")
    (risk,) = kstale.json("delete", "pod/db", "--dry-run").report["risks"]
    assert (risk["reason"], risk["object"]["uid"]) == ("DataLoss", uid_of(volume))
    assert cause["fix"][0] in kstale("delete", "pod/db", "--dry-run").out


def test_the_provisioners_finalizer_on_a_bound_volume_only_waits(kstale, explain, api, stage):
    volume, _ = stage.bound_volume()
    key = "external-provisioner.volume.kubernetes.io/finalizer"
    api.patch(volume, {"metadata": {"finalizers": ["kubernetes.io/pv-protection", key]}})
    api.delete(volume)
    assert set(chains(explain("pv", name_of(volume)))) == {("VolumeBound",)}
    assert "--patch" not in kstale("finalizers", "pv", name_of(volume)).out
    assert set(patched(kstale, "pv", name_of(volume), "--finalizer", key).values()) == {"refused"}


def test_ready_but_no_leader(kstale, explain, stage, installed):
    lease = installed.lease(age=3 * 3600)
    installed.stuck(stage, "w")
    cause = root(explain(installed.type, "w"))
    assert (cause["reason"], cause["object"]["uid"]) == ("ControllerLeaderless", uid_of(lease))
    assert "3h ago" in cause["message"] and "rollout restart" in cause["fix"][0]
    assert patched(kstale, installed.type, "w") == {"w": "refused"}
    assert kstale("controllers", installed.type).code == 1


def test_a_write_outweighs_a_lapsed_lease_until_a_change_goes_unanswered(
    kstale, api, stage, installed
):
    def state():
        (row,) = kstale.json("controllers", installed.type).items
        return row["state"], row["waiting"], row["evidence"][0]

    installed.lease(age=3 * 3600)
    widget, paused = (stage.custom(installed.definition, name, spec={"size": 1}) for name in "wp")
    for each in (widget, paused):
        api.set_status(each, observedGeneration=1)
    pause = {"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}
    api.patch(paused, pause | {"spec": {"size": 2}})
    seconds_pass(6)
    running, _, evidence = state()
    assert running == "running" and "3h ago, but" in evidence and "wrote the status" in evidence

    api.patch(widget, {"spec": {"size": 2}})
    eventually(lambda: state()[:2] == ("leaderless", 1))
    why = kstale.json("why", f"{installed.type}/w")
    assert root(why.items[0])["reason"] == "ControllerLeaderless"

    api.set_status(widget, observedGeneration=2)
    assert state()[:2] == ("running", 0)


@pytest.fixture
def outlived_lease(api, stage, installed):
    """Two Widgets whose status the operator wrote after its Lease had lapsed."""
    installed.lease(age=3 * 3600)
    widgets = [
        stage.custom(installed.definition, name, spec={"size": 1}, finalizers=[installed.key])
        for name in "wv"
    ]
    for each in widgets:
        api.set_status(each, observedGeneration=1)
    seconds_pass(1)
    return widgets


def state_of(kstale, installed):
    result = kstale.json("controllers", installed.type)
    return result.code, result.items[0]["state"]


def test_one_that_stops_partway_through_its_work_is_not_called_running(
    kstale, api, installed, outlived_lease
):
    for each in outlived_lease:
        api.patch(each, {"spec": {"size": 2}})
    seconds_pass(0)
    api.set_status(outlived_lease[1], observedGeneration=2)
    seconds_pass(6)
    assert state_of(kstale, installed) == (3, "unknown")
    evidence = kstale.json("controllers", installed.type).items[0]["evidence"][0]
    assert re.search(r"yet it leaves widget\S*/w in", evidence)
    why = kstale.json("why", f"{installed.type}/w", "--threshold=1s")
    assert (why.code, root(why.items[0])["reason"]) == (1, "ControllerUnknown")


def test_a_spec_that_keeps_changing_does_not_keep_it_running(
    kstale, api, installed, outlived_lease
):
    seconds_pass(5)
    for size in (2, 3):
        api.patch(outlived_lease[0], {"spec": {"size": size}})
    # On a slow machine the last change is overdue too, and decides.
    assert state_of(kstale, installed) in ((3, "unknown"), (1, "leaderless"))


def test_a_deletion_that_goes_unanswered_ends_what_an_earlier_write_showed(
    kstale, api, installed, outlived_lease
):
    assert state_of(kstale, installed) == (0, "running")
    api.delete(outlived_lease[0])
    eventually(lambda: state_of(kstale, installed) == (1, "leaderless"))


def test_another_programs_status_write_does_not_outweigh_a_lapsed_lease(
    kstale, api, stage, installed
):
    def collect(number):
        api.patch(widget, {"status": {"count": number}}, "/status?fieldManager=collector")

    widget = stage.custom(installed.definition, "w", spec={"size": 1})
    api.set_status(widget, observedGeneration=1)
    seconds_pass(2)
    installed.lease(age=315)  # It expires now, with the allowance for clock skew.
    seconds_pass(2)
    collect(1)
    assert state_of(kstale, installed) == (1, "leaderless")
    api.patch(widget, {"spec": {"size": 2}})
    seconds_pass(1)
    collect(2)
    why = kstale.json("why", f"{installed.type}/w", "--threshold=1s")
    assert root(why.items[0])["reason"] == "ControllerLeaderless"

    # The operator's own write counts, though it is not the newest.
    api.set_status(widget, observedGeneration=2)
    seconds_pass(1)
    collect(3)
    assert state_of(kstale, installed) == (0, "running")


def test_an_object_that_it_never_touched_does_not_prove_it_dead(
    kstale, stage, installed, outlived_lease
):
    stage.custom(installed.definition, "for-another", spec={"size": 1})
    seconds_pass(6)
    assert state_of(kstale, installed) == (0, "running")
    assert "Leaderless" not in kstale.json("why", f"{installed.type}/for-another").out


def test_a_change_that_waits_for_a_running_controller_is_counted(kstale, api, stage, installed):
    widget = stage.custom(installed.definition, "w", spec={"size": 1})
    api.set_status(widget, observedGeneration=1)
    api.patch(widget, {"spec": {"size": 2}})
    eventually(lambda: kstale.json("controllers", installed.type).items[0]["waiting"] == 1)
    table = kstale("controllers", installed.type)
    assert table.code == 0 and table.out.startswith("1 object waits for a controller that is")
    assert "kstale why " in table.out


def test_neither_a_sibling_nor_a_webhook_nor_a_holder_of_everything_stands_in(
    kstale, explain, api, stage, installed
):
    home = installed.home
    installed.set_ready(installed.deployment, installed.pod, False)
    for rule in (allow("*", "*", "*"), allow("*", "gadgets gadgets/status", installed.group)):
        account = home.make("v1", "ServiceAccount", nonsense())
        installed.grant([rule], account)
        installed.deploy(nonsense(), account)
    hook, _ = installed.deploy(nonsense())
    home.make(
        "v1", "Service", "hook", spec={"selector": {"app": name_of(hook)}, "ports": [{"port": 443}]}
    )
    webhook = webhook_for(home, "CREATE", {"service": {"namespace": home.name, "name": "hook"}})
    home.cluster_object(
        ADMISSION,
        "ValidatingWebhookConfiguration",
        home.name,
        webhooks=[webhook | {"failurePolicy": "Ignore"}],
    )
    installed.stuck(stage, "w")
    cause = root(explain(installed.type, "w"))
    assert (cause["reason"], cause["object"]["uid"]) == (
        "ControllerDown",
        uid_of(installed.deployment),
    )


def test_an_operator_outside_the_cluster_that_answers_during_the_wait_keeps_its_finalizer(
    kstale, api, stage, installed
):
    installed.uninstall()
    widget = installed.stuck(stage, "w")
    repairing = kstale.start("finalizers", installed.type, "w", "--patch", "--yes", "-ojson")
    read_until(repairing.stderr, lambda line: "sign of life" in line)
    began = api.get(widget)["metadata"]["deletionTimestamp"]
    eventually(lambda: timestamp() > began)
    api.patch(widget, {"status": {"message": "cleaning up"}}, "/status?fieldManager=manager")
    assert results(kstale.finish(repairing)) == {"w": "refused"} and api.get(widget)


def test_limited_rights_use_what_can_be_read_and_say_what_could_not(kstale, api, stage, installed):
    installed.stuck(stage, "w")
    result = kstale.json(
        "controllers", installed.type, "--as", stage.user([allow("list", "*", installed.group)])
    )
    assert (result.code, result.items[0]["state"], result.items[0]["waiting"]) == (3, "unknown", 1)
    assert "deployments.apps" in {gap["resource"] for gap in result.report["gaps"]}


def test_the_survey_folds_the_healthy(kstale, api, stage, installed):
    broken = Installation(api)
    broken.set_ready(broken.deployment, broken.pod, False)
    table = kstale("controllers")
    assert table.code == 1 and name_of(broken.deployment) in table.out
    assert name_of(installed.deployment) not in table.out
    rows = {row["name"]: row for row in kstale.json("controllers").items}
    assert rows[name_of(installed.deployment)]["serves"] == [installed.type]
    assert kstale.json("controllers", "deployments").items[0]["state"] == "running"


def test_nothing_is_looked_for_while_nothing_waits(plane, kstale, stage):
    with ApiProxy(plane) as proxy:
        assert kstale("finalizers", "-s", proxy.url).code == 0
    lists = [request for request in proxy.requests if "limit" in request.query]
    assert any(request.route.endswith("/configmaps") for request in lists)
    assert all(
        "PartialObjectMetadata" in r.headers["Accept"] and stage.name in r.route for r in lists
    )
    assert len({request.path for request in lists}) == len(lists)


def test_a_mutating_webhook_that_edits_an_immutable_field_is_blamed(plane, explain, api, stage):
    pod = stage.pod("held", finalizers=[HOLD])
    api.delete(pod)

    def mutate(exchange):
        edit = json.dumps([{"op": "add", "path": "/spec/priorityClassName", "value": "high"}])
        response = {
            "uid": json.loads(exchange.body)["request"]["uid"],
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(edit.encode()).decode(),
        }
        review = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": response,
        }
        exchange.reply(200, json.dumps(review), {"Content-Type": "application/json"})

    with Server(mutate, plane.serving) as server:
        authority = base64.b64encode(plane.authority.certificate.read_bytes()).decode()
        webhook = webhook_for(stage, "UPDATE", {"url": server.url, "caBundle": authority}, "pods")
        configuration = stage.cluster_object(
            ADMISSION, "MutatingWebhookConfiguration", stage.name, webhooks=[webhook]
        )
        cause = eventually(
            lambda: [c for c in explain("pod/held")["causes"] if not c["finalizer"]]
        )[0]
        api.delete(configuration)
    assert (cause["reason"], cause["object"]["uid"]) == ("WebhookMutates", uid_of(configuration))
    assert "edit " not in str(cause["fix"])


def test_of_two_webhooks_with_one_name_only_the_one_that_matches_is_blamed(
    kstale, explain, api, stage
):
    stage.stuck("held")
    with dead_webhook(stage, "UPDATE") as guilty:
        other = guilty["webhooks"][0] | {"objectSelector": {"matchLabels": {"a": "b"}}}
        innocent = stage.cluster_object(
            ADMISSION, "ValidatingWebhookConfiguration", unique("aaa"), webhooks=[other]
        )
        assert explain("cm/held")["causes"][0]["object"]["uid"] == uid_of(guilty)
        assert name_of(innocent) not in kstale("finalizers", "cm/held").out
        api.delete(innocent)


def test_a_policy_whose_parameter_went_first_names_its_binding(explain, stage):
    stage.stuck("held")
    rule, selector = matching(stage, "UPDATE")
    spec = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "validations": [{"expression": "true"}],
    }
    stage.cluster_object(ADMISSION, "ValidatingAdmissionPolicy", stage.name, spec=spec)
    parameter = {"name": "gone", "namespace": stage.name, "parameterNotFoundAction": "Deny"}
    spec = {"policyName": stage.name, "validationActions": ["Deny"], "paramRef": parameter}
    binding = stage.cluster_object(
        ADMISSION, "ValidatingAdmissionPolicyBinding", unique("b"), spec=spec
    )
    refusing(stage, "UPDATE")
    item = explain("cm/held")
    assert chains(item)[0] == ("PolicyDenied", "PolicyParameterMissing")
    assert root(item)["object"]["uid"] == uid_of(binding)


def test_a_node_that_will_not_drain_names_the_pod_and_the_budget(kstale, explain, api, stage):
    node = stage.node()
    api.patch(node, {"metadata": {"finalizers": [HOLD]}})
    pod = stage.pod("batch", node, meta={"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
    stage.pod("web", node, meta={"labels": {"app": "web"}})
    stage.pod("free", node)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    budget = stage.make("policy/v1", "PodDisruptionBudget", "web", spec=spec)
    api.delete(node)
    causes = explain("node", name_of(node))["causes"]
    assert [c["object"]["uid"] for c in causes if "Drain" in c["reason"]] == [
        uid_of(pod),
        uid_of(budget),
    ]
    assert set(patched(kstale, "node", name_of(node)).values()) == {"refused"}


def test_a_snapshot_that_holds_its_source_is_named_with_its_error(explain, api, stage):
    approved = {"annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}}
    definition = stage.definition("VolumeSnapshot", "snapshot.storage.k8s.io", meta=approved)
    _, claim = stage.bound_volume()
    api.patch(
        claim,
        {"metadata": {"finalizers": ["snapshot.storage.kubernetes.io/pvc-as-source-protection"]}},
    )
    spec = {"source": {"persistentVolumeClaimName": "data"}}
    stage.custom(definition, "done", spec=spec, status={"readyToUse": True})
    snapshot = stage.custom(
        definition, "nightly", spec=spec, status={"error": {"message": "quota exceeded"}}
    )
    api.delete(claim)
    (cause,) = explain("pvc/data")["causes"]
    assert cause["object"]["uid"] == uid_of(snapshot) and "quota exceeded" in cause["message"]


def test_an_attachment_to_a_node_that_is_gone_says_so(explain, api, stage):
    spec = {
        "attacher": "disk.example.com",
        "nodeName": "gone",
        "source": {"persistentVolumeName": "disk"},
    }
    attachment = stage.cluster_object(
        "storage.k8s.io/v1",
        "VolumeAttachment",
        unique("a"),
        finalizers=["external-attacher/disk-example-com"],
        spec=spec,
    )
    api.set_status(attachment, attached=True, detachError={"message": "instance not found"})
    api.delete(attachment)
    item = explain("volumeattachment", name_of(attachment))
    assert chains(item) == [("DetachFailed", "NodeGone")] and "--probe" not in str(
        root(item)["fix"]
    )


def test_in_use_protections_name_the_user(explain, api, stage):
    attributes = stage.cluster_object(
        "storage.k8s.io/v1",
        "VolumeAttributesClass",
        unique("fast"),
        driverName="disk.example.com",
        parameters={"iops": "1"},
    )
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = stage.make(
        "v1",
        "PersistentVolumeClaim",
        "data",
        spec=spec | {"volumeAttributesClassName": name_of(attributes)},
    )

    addresses = stage.cluster_object(
        "networking.k8s.io/v1", "ServiceCIDR", unique("more"), spec={"cidrs": ["127.78.0.0/24"]}
    )
    spec = {"clusterIP": "127.78.0.9", "ports": [{"port": 80}]}
    service = eventually(lambda: stage.make("v1", "Service", "web", spec=spec), ignoring=ApiFailure)

    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    device = stage.make(
        "resource.k8s.io/v1",
        "ResourceClaim",
        "gpu",
        finalizers=["resource.kubernetes.io/delete-protection"],
        spec={"devices": {"requests": [request]}},
    )
    pod = stage.pod("trainer", stage.node())
    reserved = [{"resource": "pods", "name": "trainer", "uid": uid_of(pod)}]
    api.set_status(device, allocation={"devices": {}}, reservedFor=reserved)

    for protected, user in ((attributes, claim), (addresses, service), (device, pod)):
        eventually(lambda protected=protected: api.get(protected)["metadata"].get("finalizers"))
        api.delete(protected)
        (cause,) = explain(protected["kind"], name_of(protected))["causes"]
        assert (cause["reason"], cause["object"]["uid"]) == ("InUse", uid_of(user))


def test_a_long_reason_keeps_its_end_in_the_table_and_is_whole_in_json(kstale, explain, api, stage):
    pod = stage.pod("db", stage.node())
    api.delete(pod)
    message = "error killing pod: " + "failed to wrap: " * 25 + "device or resource busy"
    event_about(stage, pod, message, reason="FailedKillPod")
    eventually(lambda: kstale("finalizers", "pod/db").code == 1)
    table = kstale("finalizers", "pod/db").out
    assert "device or resource busy" in table and message not in table
    assert message in root(explain("pod/db"))["message"]


def test_one_finalizer_with_two_reasons_is_two_problems(kstale, stage, installed):
    for name, reason in (
        ("a", "bucket a holds 12 files"),
        ("b", "bucket b holds 7 files"),
        ("c", "access denied"),
    ):
        event_about(stage, installed.stuck(stage, name), reason)
    table = kstale("finalizers", "--older-than=0s").out
    assert "from 2 root causes" in table and "access denied" in table
    assert table.count("holds") == table.count("Stuck for the same reason") == 1


def test_a_denied_built_in_finalizer_has_one_root_cause(explain, api, stage):
    owner = stage.config_map("owner")
    admission_policy(stage, "false")
    api.delete(owner, "Foreground")
    assert chains(explain("cm/owner")) == [("PolicyDenied",)]


def test_one_command_repairs_a_whole_problem_and_its_plan_fits_a_screen(
    kstale, api, stage, installed
):
    installed.scale_to_zero()
    widgets = [
        installed.stuck(stage, f"w-{n}", meta={"labels": {"half": str(n % 2)}}) for n in range(40)
    ]
    other = stage.stuck("other")
    assert (
        len(kstale.json("finalizers", installed.type, "--older-than=0s", "-l", "half=1").items)
        == 20
    )
    assert len(kstale.json("finalizers", installed.type, "w-1", "w-2").items) == 2
    assert len(kstale.json("finalizers", f"{installed.type}/w-1", "cm/other").items) == 2
    table = kstale("finalizers", "--older-than=0s").out
    (command,) = (
        line for line in table.splitlines() if "--patch" in line and installed.key in line
    )
    repaired = kstale.paste(f"{command} --yes")
    assert repaired.code == 0 and len(repaired.text.splitlines()) < 24
    assert not any(map(api.get, widgets)) and api.get(other)


def test_watch_prints_changes_until_nothing_is_left(kstale, api, stage):
    first, second = (stage.config_map(name, finalizers=[HOLD]) for name in "ab")
    api.delete(stage.namespace)
    api.wait_deleting(first, second)
    watching = kstale.start("finalizers", "-w")
    read_until(watching.stdout, lambda line: "configmap/b" in line and "waits" in line)
    api.patch(first, {"metadata": {"finalizers": None}})
    read_until(watching.stdout, lambda line: "configmap/a" in line and "is gone" in line)
    api.patch(second, {"metadata": {"finalizers": None}})
    rest = watching.stdout.read()
    assert (
        watching.wait() == 0
        and f"namespace/{stage.name} is gone" in rest
        and "configmap/a" not in rest
    )


def test_watch_draws_live_in_a_terminal(kstale, api, stage):
    held = stage.stuck("held")
    with PseudoTerminal([BIN / "kstale", "finalizers", "cm/held", "-w"], kstale.env) as terminal:
        terminal.read(until="has been deleting")
        api.patch(held, {"metadata": {"finalizers": None}})
        assert "Nothing" in terminal.read() and terminal.child.wait() == 0


def test_a_users_catalogue_guards_and_a_mistake_in_it_stops_the_run(kstale, api, stage):
    held = stage.stuck("held")
    path = kstale.home / ".config" / "kstale" / "catalogue.toml"
    path.parent.mkdir(parents=True)
    text = (ROOT / "tests/release/catalogue-1.toml").read_text()
    path.write_text(text, encoding="utf-16", newline="\r\n")
    refused = kstale("finalizers", "cm/held", "--patch", "--yes")
    assert refused.code == 1 and "the bucket leaks" in refused.out
    path.write_text(text.replace("guards_data", "guard_data"))
    broken = kstale("finalizers", "cm/held", "--patch", "--yes")
    assert broken.code == 3 and f"{path}, line 11" in broken.err and api.get(held)
