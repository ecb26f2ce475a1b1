"""Deletions that a webhook or an admission policy holds."""

import base64
import json

from tests.cluster.reports import chains, root
from tests.sandbox.faults import (
    ADMISSION,
    admission_policy,
    dead_webhook,
    matching,
    refusing,
    webhook_for,
)
from tests.sandbox.processes import eventually
from tests.sandbox.servers import Server
from tests.sandbox.staging import (
    HOLD,
    name_of,
    uid_of,
    unique,
)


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


def test_a_denied_built_in_finalizer_has_one_root_cause(explain, api, stage):
    owner = stage.config_map("owner")
    admission_policy(stage, "false")
    api.delete(owner, "Foreground")
    assert chains(explain("cm/owner")) == [("PolicyDenied",)]
