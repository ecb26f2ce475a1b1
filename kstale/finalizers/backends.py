"""APIServices and webhooks whose backend is gone."""

from collections.abc import Iterator
from dataclasses import replace

from kstale.finalizers.causes import Cause
from kstale.finalizers.evidence import Evidence
from kstale.kube import shapes
from kstale.kube.bodies import Identity
from kstale.kube.errors import Gap
from kstale.kube.objects import Ref, Shape
from kstale.kube.resources import DEFINITIONS, Resource
from kstale.support.wording import excerpt

_SERVICES = Resource("", "v1", "services", "Service", namespaced=True)
_SLICES = Resource("discovery.k8s.io", "v1", "endpointslices", "EndpointSlice", namespaced=True)
API_SERVICES = Resource("apiregistration.k8s.io", "v1", "apiservices", "APIService", False)
_CONFIGURATIONS = [
    Resource("admissionregistration.k8s.io", "v1", f"{kind.lower()}s", kind, namespaced=False)
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
]


class _ServiceSpec(Shape, frozen=True):
    type: str = ""


class _Service(Shape, frozen=True):
    metadata: Identity
    spec: _ServiceSpec = _ServiceSpec()


class _Labelled(Identity, frozen=True):
    labels: dict[str, str] = {}


class _Endpoint(Shape, frozen=True):
    conditions: dict[str, bool | None] = {}


class _Slice(Shape, frozen=True):
    metadata: _Labelled
    endpoints: tuple[_Endpoint, ...] | None = None


def service_problem(evidence: Evidence, wanted: Identity | None) -> Cause | None:
    """None if it has a ready endpoint, or if that could not be read, which is then a gap."""
    if wanted is None:
        return None
    ref = Ref("v1", "Service", wanted.namespace, wanted.name, None)
    service = evidence.bodies.one(_SERVICES, _Service, wanted.namespace, wanted.name)
    if service is None:
        return Cause("ServiceMissing", ref, f"{ref} does not exist")
    if isinstance(service, Gap):
        evidence.record(service)
        return None
    slices = evidence.listed(_SLICES, _Slice, wanted.namespace)
    if slices is None or service.spec.type == "ExternalName":
        return None
    own = [s for s in slices if s.metadata.labels.get("kubernetes.io/service-name") == wanted.name]
    if any(e.conditions.get("ready") is not False for s in own for e in s.endpoints or ()):
        return None
    return Cause(
        "ServiceUnready", replace(ref, uid=service.metadata.uid), f"{ref} has no ready endpoint"
    )


def _unavailable(
    evidence: Evidence,
    reason: str,
    ref: Ref,
    message: str,
    service: Identity | None,
    last_resort: tuple[str, str],
) -> Cause:
    """The fix goes on the root, where a reader ends up."""
    where = service.namespace if service else None
    look = ("get", "pods,services") if service else ("describe", ref.label)
    advice = f"Bring its backend back, or {last_resort[0]}:"
    fix = (evidence.commands.kubectl(*look, namespace=where), last_resort[1])
    if root := service_problem(evidence, service):
        root = replace(root, advice=advice, fix=fix, problem=(reason, ref.name))
        return Cause(reason, ref, message, advice, fix, (root,))
    return Cause(reason, ref, message, advice, fix)


def unavailable_api_services(evidence: Evidence) -> list[Cause]:
    causes = []
    for api in evidence.listed(API_SERVICES, shapes.ApiService) or ():
        condition = api.status.condition("Available")
        if condition and condition.status != "True":
            ref = api.metadata.ref(API_SERVICES)
            message = f"{ref.label} is unavailable ({condition.reason})"
            removal = (
                "delete the APIService if its product is gone for good",
                evidence.commands.kubectl("delete", ref.label),
            )
            causes.append(
                _unavailable(
                    evidence, "APIServiceUnavailable", ref, message, api.spec.service, removal
                )
            )
    return causes


def webhooks(evidence: Evidence) -> Iterator[tuple[Ref, shapes.Webhook]]:
    for resource in _CONFIGURATIONS:
        for configuration in evidence.listed(resource, shapes.WebhookConfiguration) or ():
            yield from (
                (configuration.metadata.ref(resource), w) for w in configuration.webhooks or ()
            )


def conversion_webhooks(evidence: Evidence) -> Iterator[tuple[Ref, shapes.Webhook]]:
    """Only of types that failed to list: CRDs are large, and an unused converter harms nothing."""
    for gap in evidence.inventory.gaps:
        if found := _converter(evidence, gap):
            yield found


def _converter(evidence: Evidence, gap: Gap) -> tuple[Ref, shapes.Webhook] | None:
    if gap.reason in ("Forbidden", "DiscoveryFailed") or "." not in gap.resource:
        return None
    definition = evidence.body(DEFINITIONS, shapes.Definition, None, gap.resource)
    webhook = definition.spec.conversion.webhook if definition else None
    return (definition.metadata.ref(DEFINITIONS), webhook) if definition and webhook else None


def webhook_cause(evidence: Evidence, name: str, what: str, denial: str | None = None) -> Cause:
    """For a webhook that the server named in an error: it failed, or with `denial` it said no."""
    unknown = Ref(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", None, name, None
    )
    namesakes = [pair for pair in webhooks(evidence) if pair[1].name == name]
    # Names repeat across configurations; the one without a backend is the one that failed.
    namesakes.sort(
        key=lambda pair: service_problem(evidence, pair[1].client_config.service) is None
    )
    ref, webhook = namesakes[0] if namesakes else (unknown, shapes.Webhook())
    owner = f" of {ref.label}" if namesakes else ""
    if denial is not None or not namesakes:
        message = f"webhook {name}{owner} {'fails' if denial is None else 'denies'} {what}"
        look = (
            ("get", ref.label, "-o", "yaml")
            if namesakes
            else ("get", ",".join(r.plural for r in _CONFIGURATIONS))
        )
        reason = "WebhookUnavailable" if denial is None else "WebhookDenied"
        return Cause(
            reason,
            ref,
            f"{message}: {excerpt(denial)}" if denial else message,
            "See what the webhook covers:",
            (evidence.commands.kubectl(*look),),
        )
    removal = (
        "delete the configuration if its product is gone for good",
        evidence.commands.kubectl("delete", ref.label),
    )
    message = f"webhook {name}{owner} does not answer, which fails {what}"
    return _unavailable(
        evidence, "WebhookUnavailable", ref, message, webhook.client_config.service, removal
    )


def conversion_cause(evidence: Evidence, gap: Gap) -> Cause | None:
    """For a type that cannot be listed, if its conversion webhook is why."""
    if not (found := _converter(evidence, gap)):
        return None
    ref, webhook = found
    service = webhook.client_config.service
    if "conversion" not in gap.message and not service_problem(evidence, service):
        return None
    patch = '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'
    command = evidence.commands.kubectl("patch", ref.label, "--type=merge", "-p", patch)
    message = f"{gap.resource} is unreadable, not empty: the conversion webhook of its CRD fails"
    last_resort = ("turn conversion off if every instance is to be deleted", command)
    return _unavailable(
        evidence, "ConversionWebhookUnavailable", ref, message, service, last_resort
    )
