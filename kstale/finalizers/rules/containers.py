"""Namespaces and CRDs, which wait for what is in them."""

from dataclasses import replace

from kstale.finalizers.backends import conversion_cause, unavailable_api_services
from kstale.finalizers.causes import Cause
from kstale.finalizers.refusals import admission_cause
from kstale.finalizers.rules import Inquiry, unverified
from kstale.kube import shapes
from kstale.kube.errors import Gap
from kstale.kube.objects import Object, Ref
from kstale.kube.resources import NAMESPACES, PODS
from kstale.support.wording import excerpt, listing


def remaining_content(inquiry: Inquiry, namespace: Object) -> list[Cause]:
    """From a listing: while Pods remain, the conditions claim that nothing does."""
    evidence, inventory = inquiry.evidence, inquiry.evidence.inventory
    inventory.load_scope(namespace.name)
    content = [
        each
        for each in inventory.in_namespace(namespace.name)
        if each.resource.collected or each.finalizers
    ]
    if any(each.resource == PODS for each in content) and evidence.deletes_pods_first:
        content = [each for each in content if each.resource == PODS or each.deleting]
    causes = [
        inquiry.held_by("ContentRemaining", each, f"contains {each.label}")
        for each in sorted(content, key=lambda o: o.order)
    ]
    failures = (inventory.failure(r, namespace.name) for r in inventory.types if r.namespaced)
    causes += _unreadable(inquiry, namespace, list(filter(None, failures)))
    blocking = unavailable_api_services(evidence)
    if not blocking and (hidden := evidence.cluster.resources.gaps):
        blocking = [unverified(namespace, f"the API {listing(gap.resource for gap in hidden)}")]
    return causes + [replace(cause, guards=True) for cause in blocking]


def content_failure(inquiry: Inquiry, namespace: Object) -> Cause | None:
    """Why the namespace controller's own deletes fail, if it says that they do."""
    evidence = inquiry.evidence
    body = evidence.body(NAMESPACES, shapes.Namespace, None, namespace.name)
    condition = body.status.condition("NamespaceDeletionContentFailure") if body else None
    if not (condition and condition.status == "True"):
        return None
    return admission_cause(
        evidence, condition.message, "the namespace controller's deletes"
    ) or Cause(
        "ContentDeletionFailed",
        namespace.ref,
        f"the namespace controller reports: {excerpt(condition.message)}",
        "See the whole message:",
        (evidence.commands.kubectl("describe", namespace.label),),
    )


def remaining_instances(inquiry: Inquiry, definition: Object) -> list[Cause]:
    inventory = inquiry.evidence.inventory
    resource = inquiry.evidence.defined_by(definition)
    if resource is None:
        return [unverified(definition, "its instances, as no version is served")]
    inventory.load([(resource, None)])
    if failure := inventory.failure(resource, None):
        return _unreadable(inquiry, definition, [failure])
    instances = sorted(inventory.of_type(resource), key=lambda each: each.order)
    return [
        inquiry.held_by("InstanceRemaining", each, f"has the instance {each}") for each in instances
    ]


def vanished_namespace(inquiry: Inquiry, name: str) -> Cause:
    commands = inquiry.evidence.commands
    return Cause(
        "NamespaceGone",
        Ref("v1", "Namespace", None, name, None),
        f"namespace/{name} no longer exists: it was forced away before its content",
        "No patch reaches the object until the namespace is back. Recreate it, clear what is "
        "stuck, then delete it in the normal way:",
        (
            commands.kubectl("create", "namespace", name),
            commands.kstale("finalizers", "--older-than=0s", "--patch", namespace=name),
            commands.kstale("delete", f"namespace/{name}", namespace=name),
        ),
    )


def _unreadable(inquiry: Inquiry, container: Object, gaps: list[Gap]) -> list[Cause]:
    explained = {gap.resource: conversion_cause(inquiry.evidence, gap) for gap in gaps}
    causes = [replace(cause, guards=True) for cause in explained.values() if cause]
    if rest := [resource for resource, cause in explained.items() if not cause]:
        causes.append(unverified(container, listing(rest)))
    return causes
