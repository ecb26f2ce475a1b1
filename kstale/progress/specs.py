"""The one rule for whether a controller has seen an object's spec, and since when it has not."""

from typing import Any

from kstale.cluster.view import View
from kstale.cluster.wide_reads import read_widely
from kstale.model.decoding import decode_json
from kstale.model.documents import Document, loosely, whole_number
from kstale.model.failures import RequestError
from kstale.model.objects import LAST_HANDLED, Object
from kstale.model.resources import (
    DAEMON_SETS,
    DEPLOYMENTS,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    STATEFUL_SETS,
    Resource,
)
from kstale.model.statuses import Readiness, observed_generation, read_status
from kstale.model.summaries import Summary
from kstale.progress.kopf import kopf_has_handled
from kstale.progress.shapes import Metadata, Write
from kstale.support.durations import format_time

WORKLOADS = (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS)
"""The built-in types that record the generation as soon as their controller sees it."""


def has_seen_spec(resource: Resource, document: Document) -> bool | None:
    """None where the object does not say."""
    status, generation = loosely(document.status), document.metadata.generation
    observed = observed_generation(resource, status)
    if observed is not None or resource in (*WORKLOADS, REPLICATION_CONTROLLERS):
        return (observed or 0) >= generation
    if (handled := kopf_has_handled(document)) is not None:
        return handled
    has_spoken = read_status(status, generation).readiness is not Readiness.SILENT
    # There has been only one spec, so the status can be about no other.
    return True if resource.status_is_apart and has_spoken and generation <= 1 else None


def is_unseen(view: View, resource: Resource, document: Document) -> bool:
    """A blank status means that nobody has acted only if others of its type have one."""
    if (seen := has_seen_spec(resource, document)) is not None:
        return not seen
    return is_blank(loosely(document.status)) and reports_generations(view, resource)


def may_be_unseen(view: View, resource: Resource, summary: Summary) -> bool:
    """Whether `is_unseen` can be true of it. That saves reading most objects in full."""
    if (observed := observed_generation(resource, summary.status)) is not None:
        return observed < summary.metadata.generation
    if resource in WORKLOADS or LAST_HANDLED in (summary.metadata.annotations or ()):
        return True
    return is_blank(summary.status) and reports_generations(view, resource)


def is_blank(status: Any) -> bool:
    """A CRD may default the generation to -1, and kopf keeps its notes there before any result."""
    if not isinstance(status, dict):
        return not status
    unset = whole_number(status.get("observedGeneration", 0), default=1) <= 0
    return unset and status.keys() <= {"observedGeneration", "kopf"}


def reports_generations(view: View, resource: Resource) -> bool:
    if resource.built_in or not resource.status_subresource:
        return resource in WORKLOADS
    return view.shared(_any_has_a_generation, resource)


def _any_has_a_generation(view: View, resource: Resource) -> bool:
    summaries, _ = read_widely(view.with_own_gaps(), resource, Summary)
    return any(observed_generation(resource, each.status) for each in summaries)


def can_leave_specs_unseen(view: View, resource: Resource) -> bool:
    """For a custom type that has been scanned."""
    if resource.status_subresource:
        return view.index.has_any(resource, None)
    return any(each.is_handled_by_kopf for each in view.index.of_type(resource))


def spec_written(target: Object, document: Document) -> float:
    """An entry is dated by its manager's last change to any field, so this can be too late."""
    if document.metadata.generation <= 1 and target.created:
        return target.created
    times = (entry.written for entry in document.writes if entry.owns("f:spec"))
    return max([*times, target.created or 0])


def unseen_since(target: Object, document: Document) -> float | None:
    """For a spec that its status does not show yet: since when, if a timestamp proves it."""
    try:
        writes = decode_json(document.metadata.managed_fields, list[Write])
    except RequestError:
        writes = []
    return Metadata(
        generation=document.metadata.generation,
        creation_timestamp=format_time(target.created) if target.created else None,
        managed_fields=tuple(writes),
    ).unseen_spec_written
