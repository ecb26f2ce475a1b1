"""Backends that are gone, for the faults that need one."""

import contextlib

from tests.sandbox.api import ApiFailure, collection_path, plural_of
from tests.sandbox.processes import eventually
from tests.sandbox.staging import name_of, unique

ADMISSION = "admissionregistration.k8s.io/v1"
MISSING_SERVICE = {"namespace": "default", "name": "gone"}


def await_refusal(attempt):
    def refused():
        try:
            attempt()
        except ApiFailure:
            return True
        return False

    eventually(refused, "the fault to take effect")


def refusing(stage, operation):
    """Wait until admission refuses this operation on the stage's ConfigMaps."""
    canary = stage.config_map(unique("canary"))
    if operation == "DELETE":
        await_refusal(lambda: stage.api.delete(canary, dryRun=["All"]))
    else:
        await_refusal(lambda: stage.api.patch(canary, {"data": {"a": unique("b")}}))


def matching(stage, operation):
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["configmaps"],
        "operations": [operation],
    }
    return rule, {"matchLabels": {"kubernetes.io/metadata.name": stage.name}}


def webhook_for(stage, operation, client, resource="configmaps"):
    rule, selector = matching(stage, operation)
    return {
        "name": f"{unique('guard')}.example.com",
        "clientConfig": client,
        "rules": [rule | {"resources": [resource]}],
        "namespaceSelector": selector,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }


@contextlib.contextmanager
def dead_webhook(stage, operation):
    webhook = webhook_for(stage, operation, {"service": MISSING_SERVICE})
    configuration = stage.cluster_object(
        ADMISSION, "ValidatingWebhookConfiguration", unique("guard"), webhooks=[webhook]
    )
    try:
        refusing(stage, operation)
        yield configuration
    finally:
        _remove(stage, configuration)


@contextlib.contextmanager
def dead_api_service(stage):
    group = f"{unique('dead')}.example.com"
    spec = {
        "group": group,
        "version": "v1",
        "service": MISSING_SERVICE,
        "insecureSkipTLSVerify": True,
    }
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100}
    service = stage.cluster_object(
        "apiregistration.k8s.io/v1", "APIService", f"v1.{group}", spec=spec
    )
    try:
        eventually(lambda: stage.api.get(service)["status"].get("conditions"))
        eventually(lambda: group in str(stage.api.call("GET", "/apis")))
        yield service
    finally:
        _remove(stage, service)


@contextlib.contextmanager
def dead_conversion(stage):
    definition = stage.definition("Gadget")
    instance = stage.custom(definition, "old")
    old = definition["spec"]["versions"][0]
    webhook = {"clientConfig": {"service": MISSING_SERVICE}, "conversionReviewVersions": ["v1"]}
    spec = {
        "versions": [old | {"storage": False}, old | {"name": "v2"}],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    stage.api.patch(definition, {"spec": spec})
    try:
        group = definition["spec"]["group"]
        eventually(lambda: stage.api.call("GET", f"/apis/{group}/v2"), ignoring=ApiFailure)
        await_refusal(lambda: stage.api.get(instance | {"apiVersion": f"{group}/v2"}))
        yield definition
    finally:
        stage.api.patch(definition, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
        _remove(stage, definition)


def _remove(stage, body):
    if stage.api.get(body):
        stage.api.delete(body)
    eventually(lambda: not stage.api.get(body), f"{name_of(body)} to go", 120)


def admission_policy(stage, expression, resources=("configmaps",), operation="UPDATE", **message):
    """A policy for the stage's namespace that allows what the CEL expression accepts."""
    rule, selector = matching(stage, operation)
    constraints = {
        "resourceRules": [rule | {"resources": list(resources)}],
        "namespaceSelector": selector,
    }
    # The canary is refused whatever the expression says, which shows when the policy is in force.
    guarded = f"!oldObject.metadata.name.startsWith('canary') && ({expression})"
    validation = {"expression": guarded, **(message or {"message": "frozen"})}
    spec = {"matchConstraints": constraints, "validations": [validation]}
    policy = stage.cluster_object(ADMISSION, "ValidatingAdmissionPolicy", stage.name, spec=spec)
    binding = {"policyName": stage.name, "validationActions": ["Deny"]}
    stage.cluster_object(ADMISSION, "ValidatingAdmissionPolicyBinding", stage.name, spec=binding)
    refusing(stage, operation)
    return policy


def refusing_creates(stage, canary, message):
    """A policy that refuses new objects of the canary's type, in a CEL expression's words."""
    rule, selector = matching(stage, "CREATE")
    rules = [rule | {"resources": [plural_of(canary["kind"])]}]
    spec = {
        "matchConstraints": {"resourceRules": rules, "namespaceSelector": selector},
        "validations": [{"expression": "false", "messageExpression": message}],
    }
    stage.cluster_object(ADMISSION, "ValidatingAdmissionPolicy", stage.name, spec=spec)
    binding = {"policyName": stage.name, "validationActions": ["Deny"]}
    stage.cluster_object(ADMISSION, "ValidatingAdmissionPolicyBinding", stage.name, spec=binding)
    canary = canary | {"metadata": {"name": "canary", "namespace": stage.name}}
    await_refusal(lambda: stage.api.call("POST", f"{collection_path(canary)}?dryRun=All", canary))
