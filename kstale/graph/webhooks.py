"""Admission webhooks and aggregated APIs, and which requests they handle."""

from collections.abc import Iterator
from dataclasses import dataclass

from kstale.cluster.view import View
from kstale.model import shapes
from kstale.model.documents import Document
from kstale.model.objects import Object, Ref
from kstale.model.resources import (
    API_SERVICES,
    MUTATING_WEBHOOKS,
    NAMESPACES,
    VALIDATING_WEBHOOKS,
    Resource,
)
from kstale.model.selectors import Selector


def webhooks(view: View) -> Iterator[tuple[Ref, shapes.Webhook]]:
    for resource in (VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS):
        for configuration in view.maybe(resource, shapes.WebhookConfiguration):
            for webhook in configuration.webhooks or ():
                yield configuration.metadata.ref(resource), webhook


def extension_groups(view: View) -> set[str]:
    """Return the API groups that aggregated API servers serve."""
    return {
        service.metadata.name.partition(".")[2]
        for service in view.with_own_gaps().maybe(API_SERVICES, shapes.ApiService)
        if service.spec.service is not None
    }


@dataclass(frozen=True)
class Admission:
    """A request to match webhooks against. With no target, it is any in the namespace."""

    operation: str
    namespace: str | None
    target: Object | None = None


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

    def selects(selector: Selector, resource: Resource, namespace: str | None, name: str) -> bool:
        found = view.with_own_gaps().body(resource, Document, namespace, name)
        return not isinstance(found, Document) or selector.matches(found.labels)

    namespace = target.name if target and target.resource == NAMESPACES else request.namespace
    return (
        any(map(covers, webhook.rules or ()))
        and (not namespace or selects(webhook.namespace_selector, NAMESPACES, None, namespace))
        and (
            not target
            or selects(webhook.object_selector, target.resource, target.namespace, target.name)
        )
    )


def webhooks_before(
    view: View, operation: str, resource: Resource, namespace: str | None
) -> list[tuple[Ref, shapes.Webhook]]:
    """Return the webhooks that may be called for such a write. Failed reads are not gaps."""
    view = view.with_own_gaps()
    request = Admission(operation, namespace, Object(resource, namespace, "kstale-any", ""))
    return [(ref, hook) for ref, hook in webhooks(view) if is_called_for(view, hook, request)]
