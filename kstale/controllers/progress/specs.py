"""The one rule for whether a controller has seen an object's spec, and since when it has not."""

from typing import Any

from kstale.cluster.view import View
from kstale.cluster.wide_reads import read_widely
from kstale.controllers.progress.kopf import kopf_has_handled
from kstale.controllers.progress.readiness import read_status
from kstale.model.decoding import decode_json
from kstale.model.documents import Document, dig, loosely, mappings_in, whole_number
from kstale.model.failures import RequestError
from kstale.model.objects import LAST_HANDLED, Object
from kstale.model.pod_shapes import Metadata, Write
from kstale.model.resources import (
    DAEMON_SETS,
    DEFINITIONS,
    DEPLOYMENTS,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    STATEFUL_SETS,
    Resource,
)
from kstale.model.statuses import Readiness, finished_at, observed_generation
from kstale.model.summaries import Summary
from kstale.model.support.durations import format_time

WORKLOADS = (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS)
"""The built-in types that record the generation as soon as their controller sees it."""


def records_the_spec(resource: Resource, document: Document) -> bool | None:
    """Whether the spec that its controller has noted down is this one. None if it notes none."""
    observed = observed_generation(resource, loosely(document.status))
    if observed is not None or resource in (*WORKLOADS, REPLICATION_CONTROLLERS):
        return (observed or 0) >= document.metadata.generation
    return kopf_has_handled(document)


def has_seen_spec(resource: Resource, document: Document) -> bool | None:
    """None where the object does not say. Only its controller's own record can make it False."""
    if (recorded := records_the_spec(resource, document)) is not None:
        return recorded
    status, generation = loosely(document.status), document.metadata.generation
    if is_blank(status):
        return None
    # Some products write the number as text. Any other text may be a hash, and proves nothing.
    if resource.status_is_apart and dig(status, "observedGeneration") == str(generation):
        return True
    if read_status(resource, status, generation).readiness is Readiness.SILENT:
        return None
    # If there has been only one spec, the status can be about no other.
    is_first = resource.status_is_apart and generation <= 1
    is_later = _status_came_later(document) or _has_run_since(document, status)
    return True if is_first or is_later else None


def _has_run_since(document: Document, status: Any) -> bool:
    """A run that has ended, such as a backup, is over unless its spec was edited afterwards."""
    ended = finished_at(status)
    edits = (each.written for each in document.writes if each.owns("f:spec"))
    return ended is not None and ended >= max(edits, default=0)


def _status_came_later(document: Document) -> bool:
    """By the times of the field managers. A controller need not answer, so False proves nothing."""
    writes = document.writes
    to_status = [each for each in writes if each.is_to_status and not each.is_by_a_tool]
    to_spec = [each for each in writes if each.owns("f:spec") and each not in to_status]
    # A write through `scale` leaves no time.
    if not (to_status and to_spec and all(each.time for each in to_spec)):
        return False
    return max(each.written for each in to_status) > max(each.written for each in to_spec)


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


def will_have_a_status(view: View, resource: Resource) -> bool:
    """Whether a controller is meant to write one, for a type with an object that has none."""
    if resource.built_in or resource.status_subresource:
        return not resource.built_in
    return view.shared(_declares_a_status, resource)


def _declares_a_status(view: View, resource: Resource) -> bool:
    """Without a status subresource, only its schema or another object of it can tell."""
    optional = view.with_own_gaps()
    definition = optional.body(DEFINITIONS, Document, None, resource.name)
    spec = loosely(definition.spec) if isinstance(definition, Document) else None
    versions = mappings_in(dig(spec, "versions"))
    if any(dig(each, "schema.openAPIV3Schema.properties.status.properties") for each in versions):
        return True
    return any(not is_blank(each.status) for each in read_widely(optional, resource, Summary)[0])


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
