"""Webhooks and aggregated APIs: which requests they get, and whether their backend is there."""

import json
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.model import resources, shapes
from kstale.model.decoding import Shape
from kstale.model.documents import Document
from kstale.model.findings import Finding, Remedy
from kstale.model.gaps import NOT_IN_DUMP, Gap, Missing
from kstale.model.objects import Identity, Object, Ref
from kstale.model.reasons import Reason
from kstale.model.selectors import Selector
from kstale.model.support.clock import parse_time
from kstale.model.support.wording import excerpt

METRICS_GROUPS = {
    "FailedGetResourceMetric": "metrics.k8s.io",
    "FailedGetContainerResourceMetric": "metrics.k8s.io",
    "FailedGetPodsMetric": "custom.metrics.k8s.io",
    "FailedGetObjectMetric": "custom.metrics.k8s.io",
    "FailedGetExternalMetric": "external.metrics.k8s.io",
}
"""The metrics API that an autoscaler needs, keyed by the reason that it gives for failing."""


class _Autoscaler(Shape, frozen=True):
    metadata: Identity
    status: shapes.ObjectStatus = shapes.ObjectStatus()


class _Labelled(Identity, frozen=True):
    labels: dict[str, str] = {}


class _Endpoint(Shape, frozen=True):
    conditions: dict[str, bool | None] = {}


class _Slice(Shape, frozen=True):
    metadata: _Labelled
    endpoints: tuple[_Endpoint, ...] | None = None


def service_problem(view: View, wanted: Identity | None) -> Finding | None:
    """Return a cause if the Service is missing or has no ready endpoint.

    Return None if it is fine, or if it could not be read, which `view` records as a gap.
    """
    if wanted is None:
        return None
    ref = Ref("v1", "Service", wanted.namespace, wanted.name, None)
    service = view.body(resources.SERVICES, shapes.Service, wanted.namespace, wanted.name)
    if isinstance(service, Missing):
        return Finding(Reason.SERVICE_MISSING, ref, f"{ref} does not exist")
    if isinstance(service, Gap):
        return None
    slices = view.bodies(resources.ENDPOINT_SLICES, _Slice, wanted.namespace)
    if isinstance(slices, Gap) or service.spec.type == "ExternalName":
        return None
    own = [
        endpoint_slice
        for endpoint_slice in slices
        if endpoint_slice.metadata.labels.get("kubernetes.io/service-name") == wanted.name
    ]
    if any(
        endpoint.conditions.get("ready") is not False
        for endpoint_slice in own
        for endpoint in endpoint_slice.endpoints or ()
    ):
        return None
    return Finding(
        Reason.SERVICE_UNREADY,
        replace(ref, uid=service.metadata.uid),
        f"{ref} has no ready endpoint",
    )


def _unavailable(
    view: View,
    reason: Reason,
    ref: Ref,
    message: str,
    service: Identity | None,
    last_resort: tuple[str, str],
) -> Finding:
    """Build the cause for an unavailable backend, with its Service's problem below it, if any.

    The remedy goes on that root cause too, since that is where a reader ends up.
    """
    where = service.namespace if service else None
    look = ("get", "pods,services") if service else ("describe", ref.label)
    advice = f"Bring its backend back, or {last_resort[0]}:"
    fix = (view.commands.kubectl(*look, namespace=where), last_resort[1])
    if root := service_problem(view, service):
        root = replace(root, remedy=Remedy(advice, fix), problem=(reason, ref.name))
        return Finding(reason, ref, message, Remedy(advice, fix), causes=(root,))
    return Finding(reason, ref, message, Remedy(advice, fix))


def unavailable_api_services(view: View) -> list[Finding]:
    causes = []
    for api in view.maybe(resources.API_SERVICES, shapes.ApiService):
        condition = api.status.condition("Available")
        if condition and condition.status != "True":
            ref = api.metadata.ref(resources.API_SERVICES)
            message = f"{ref.label} is unavailable ({condition.reason})"
            removal = (
                "delete the APIService if its product is gone for good",
                view.commands.kubectl("delete", ref.label),
            )
            cause = _unavailable(
                view, Reason.API_SERVICE_UNAVAILABLE, ref, message, api.spec.service, removal
            )
            causes.append(replace(cause, since=parse_time(condition.last_transition_time)))
    return causes


def autoscalers_stopped_by(view: View, api_service: Ref) -> list[Ref]:
    """Return the autoscalers that report that they cannot get metrics from this APIService."""
    group = api_service.name.partition(".")[2]
    if group not in METRICS_GROUPS.values():
        return []
    listed, _ = listing.read_widely(view, resources.AUTOSCALERS, _Autoscaler)
    reports = ((autoscaler, autoscaler.status.condition("ScalingActive")) for autoscaler in listed)
    return [
        autoscaler.metadata.ref(resources.AUTOSCALERS)
        for autoscaler, active in reports
        if active is not None and METRICS_GROUPS.get(active.reason) == group
    ]


def failing_webhooks(view: View) -> list[Finding]:
    """Return a cause for each webhook that fails requests because its Service is down.

    Webhooks with the same configuration and Service share one cause.
    """
    causes: dict[tuple[Ref, Identity | None], Finding] = {}
    for ref, hook in webhooks(view):
        service = hook.client_config.service
        if hook.failure_policy != "Ignore" and service_problem(view, service):
            cause = _unanswering(view, ref, hook, "every request that it covers")
            causes.setdefault((ref, service), replace(cause, is_down=True))
    return list(causes.values())


def conversion_webhooks(
    view: View, failed_lists: Iterable[Gap]
) -> Iterator[tuple[Ref, shapes.Webhook]]:
    """Yield the conversion webhooks of the types that could not be listed.

    Other CRDs are not read: they are large, and a conversion webhook that is not called is
    harmless.
    """
    for gap in failed_lists:
        if found := _converter(view, gap):
            yield found


def _converter(view: View, gap: Gap) -> tuple[Ref, shapes.Webhook] | None:
    if gap.reason in ("Forbidden", "DiscoveryFailed", NOT_IN_DUMP) or "." not in gap.resource:
        return None
    definition = view.body(resources.DEFINITIONS, shapes.Definition, None, gap.resource)
    if isinstance(definition, Missing | Gap) or definition.spec.conversion.webhook is None:
        return None
    return definition.metadata.ref(resources.DEFINITIONS), definition.spec.conversion.webhook


class Admission(Struct, frozen=True):
    """A request to match webhooks against. With no target, it is any in the namespace."""

    operation: str
    namespace: str | None
    target: Object | None = None


def webhook_cause(
    view: View, name: str, request: Admission, what: str, denial: str | None = None
) -> Finding:
    """Explain an error that names a webhook, which failed or, with `denial`, said no."""
    unknown = Ref(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", None, name, None
    )
    # Several configurations can have a webhook of this name. Among those that match the request,
    # blame one whose Service is down.
    namesakes = [
        (ref, webhook)
        for ref, webhook in webhooks(view)
        if webhook.name == name and is_called_for(view, webhook, request)
    ]
    namesakes.sort(key=lambda pair: service_problem(view, pair[1].client_config.service) is None)
    ref, webhook = namesakes[0] if namesakes else (unknown, shapes.Webhook())
    owner = f" of {ref.label}" if namesakes else ""
    if denial is not None or not namesakes:
        message = f"webhook {name}{owner} {'fails' if denial is None else 'denies'} {what}"
        look = (
            ("get", ref.label, "-o", "yaml")
            if namesakes
            else (
                "get",
                ",".join(
                    resource.plural
                    for resource in (resources.VALIDATING_WEBHOOKS, resources.MUTATING_WEBHOOKS)
                ),
            )
        )
        reason = Reason.WEBHOOK_UNAVAILABLE if denial is None else Reason.WEBHOOK_DENIED
        return Finding(
            reason,
            ref,
            f"{message}: {excerpt(denial)}" if denial else message,
            Remedy("See what the webhook covers:", (view.commands.kubectl(*look),)),
        )
    return _unanswering(view, ref, webhook, what)


def _unanswering(view: View, ref: Ref, webhook: shapes.Webhook, what: str) -> Finding:
    removal = (
        "delete the configuration if its product is gone for good",
        view.commands.kubectl("delete", ref.label),
    )
    message = f"webhook {webhook.name} of {ref.label} does not answer, which fails {what}"
    return _unavailable(
        view, Reason.WEBHOOK_UNAVAILABLE, ref, message, webhook.client_config.service, removal
    )


def conversion_cause(view: View, gap: Gap) -> Finding | None:
    """Return a cause if a type cannot be listed because its conversion webhook fails."""
    if not (found := _converter(view, gap)):
        return None
    ref, webhook = found
    service = webhook.client_config.service
    if "conversion" not in gap.message and not service_problem(view, service):
        return None
    patch = '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'
    command = view.commands.kubectl("patch", ref.label, "--type=merge", "-p", patch)
    message = f"{gap.resource} cannot be listed: the conversion webhook of its CRD fails"
    last_resort = ("turn conversion off if every instance is to be deleted", command)
    return _unavailable(
        view, Reason.CONVERSION_WEBHOOK_UNAVAILABLE, ref, message, service, last_resort
    )


def dropped_version_cause(view: View, gap: Gap) -> Finding | None:
    """Return a cause if a type cannot be listed because its CRD dropped a stored version."""
    stored = re.search(r"from an invalid group/version: [^/\s]+/([a-z0-9]+)", gap.message)
    definition = (
        view.body(resources.DEFINITIONS, shapes.Definition, None, gap.resource) if stored else None
    )
    if not (stored and isinstance(definition, shapes.Definition)):
        return None
    ref = definition.metadata.ref(resources.DEFINITIONS)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": stored[1], "served": False, "storage": False, "schema": schema}
    patch = json.dumps(
        [{"op": "add", "path": "/spec/versions/-", "value": version}], separators=(",", ":")
    )
    return Finding(
        Reason.STORED_VERSION_DROPPED,
        ref,
        f"{gap.resource} cannot be listed: its objects are stored as {stored[1]}, "
        f"which {ref.label} no longer has",
        Remedy(
            f"Put the version {stored[1]} back:",
            (view.commands.kubectl("patch", ref.label, "--type=json", "-p", patch),),
        ),
    )


# Admission webhooks and aggregated APIs, and which requests they handle.


def webhooks(view: View) -> Iterator[tuple[Ref, shapes.Webhook]]:
    for resource in (resources.VALIDATING_WEBHOOKS, resources.MUTATING_WEBHOOKS):
        for configuration in view.maybe(resource, shapes.WebhookConfiguration):
            for webhook in configuration.webhooks or ():
                yield configuration.metadata.ref(resource), webhook


def extension_groups(view: View) -> set[str]:
    """Return the API groups that aggregated API servers serve."""
    return {
        service.metadata.name.partition(".")[2]
        for service in view.with_own_gaps().maybe(resources.API_SERVICES, shapes.ApiService)
        if service.spec.service is not None
    }


def is_called_for(view: View, webhook: shapes.Webhook, request: Admission) -> bool:
    """Tell whether a webhook's rules and selectors match a request.

    Labels that could not be read are assumed to match.
    """
    target = request.target

    def covers(rule: shapes.WebhookRule) -> bool:
        if {request.operation, "*"}.isdisjoint(rule.operations):
            return False
        if target is None:
            return True
        plural = target.resource.plural
        in_group = not {target.resource.group, "*"}.isdisjoint(rule.api_groups)
        return in_group and not {plural, f"{plural}/*", "*", "*/*"}.isdisjoint(rule.resources)

    def selects(
        selector: Selector, resource: resources.Resource, namespace: str | None, name: str
    ) -> bool:
        found = view.with_own_gaps().body(resource, Document, namespace, name)
        return not isinstance(found, Document) or selector.matches(found.labels)

    namespace = (
        target.name if target and target.resource == resources.NAMESPACES else request.namespace
    )
    return (
        any(map(covers, webhook.rules or ()))
        and (
            not namespace
            or selects(webhook.namespace_selector, resources.NAMESPACES, None, namespace)
        )
        and (
            not target
            or selects(webhook.object_selector, target.resource, target.namespace, target.name)
        )
    )


def webhooks_before(
    view: View, operation: str, resource: resources.Resource, namespace: str | None
) -> list[tuple[Ref, shapes.Webhook]]:
    """Return the webhooks that may be called for such a write. Failed reads are not gaps."""
    view = view.with_own_gaps()
    request = Admission(operation, namespace, Object(resource, namespace, "kstale-any", ""))
    return [(ref, hook) for ref, hook in webhooks(view) if is_called_for(view, hook, request)]
