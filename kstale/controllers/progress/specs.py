"""The one rule for whether a controller has seen an object's spec."""

import re
from typing import Any

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.controllers.progress import readiness
from kstale.model import decoding, resources
from kstale.model.documents import Document, dig, loosely, mappings_in, whole_number
from kstale.model.failures import RequestError
from kstale.model.findings import Quote
from kstale.model.limits import NEW_FOR
from kstale.model.objects import LAST_HANDLED, ManagedFields, Object
from kstale.model.pod_shapes import Metadata, Write
from kstale.model.statuses import Readiness, Reading, finished_at, observed_generation
from kstale.model.summaries import Summary
from kstale.model.support.clock import format_time, parse_time

WORKLOADS = (
    resources.DEPLOYMENTS,
    resources.REPLICA_SETS,
    resources.STATEFUL_SETS,
    resources.DAEMON_SETS,
)
"""The built-in types that record the generation as soon as their controller sees it."""


# These built-in types have a status, though a dump without discovery does not show that.
_KNOWN_TO_HAVE_ONE = (
    resources.API_SERVICES,
    resources.ATTACHMENTS,
    resources.DEFINITIONS,
    resources.VOLUMES,
)
KOPF = "kopf.zalando.org/"


def records_the_spec(resource: resources.Resource, document: Document) -> bool | None:
    """Tell whether the controller has recorded this spec, by observedGeneration or in kopf's way.

    Return None if it keeps no such record.
    """
    observed = observed_generation(resource, loosely(document.status))
    if observed is not None or resource in (*WORKLOADS, resources.REPLICATION_CONTROLLERS):
        return (observed or 0) >= document.metadata.generation
    return kopf_has_handled(document)


def has_seen_spec(resource: resources.Resource, document: Document) -> bool | None:
    """Tell whether the controller has seen this spec, or return None if nothing shows.

    Only the controller's own record can make this False.
    """
    if (recorded := records_the_spec(resource, document)) is not None:
        return recorded
    status, generation = loosely(document.status), document.metadata.generation
    if is_blank(status):
        return None
    # An observedGeneration that equals the generation is proof, even if it is a string, or if a
    # dump does not show the type's status subresource. Any other string may be a hash.
    if generation and str(dig(status, "observedGeneration")) == str(generation):
        return True
    reading = readiness.read_status(resource, status, generation)
    if reading.readiness is Readiness.SILENT:
        return None
    # If there has been only one spec, the status can be about no other.
    is_first = resource.status_is_apart and generation <= 1
    is_later = _status_came_later(document, reading) or _has_run_since(document, status)
    return True if is_first or is_later else None


def _has_run_since(document: Document, status: Any) -> bool:
    """Tell whether a one-off run, such as a backup, ended after its spec was last edited."""
    ended = finished_at(status)
    edits = (write.written for write in document.writes if write.owns("f:spec"))
    return ended is not None and ended >= max(edits, default=0)


def _status_came_later(document: Document, reading: Reading) -> bool:
    """Tell whether the manager of the deciding field has written since the spec last changed.

    A controller need not write for every change, so False proves nothing.
    """
    writes = document.writes
    to_status = [write for write in writes if write.is_to_status and not write.is_by_a_tool]
    to_spec = [write for write in writes if write.owns("f:spec") and write not in to_status]
    # A write through the `scale` subresource leaves no timestamp.
    if not (to_status and to_spec and all(write.time for write in to_spec)):
        return False
    answers = _managers_of(reading, to_status)
    return max(write.written for write in answers) > max(write.written for write in to_spec)


def _managers_of(reading: Reading, writes: list[ManagedFields]) -> list[ManagedFields]:
    """Return the writes that own the field of a reading, or all if none is known to."""
    if condition := re.match(r"condition ([^= ]+)", reading.source):
        entry = f'f:status.f:conditions.k:{{"type":"{condition[1]}"}}'
        paths = [entry, "f:status.f:conditions"]
    else:
        paths = ["f:status.f:" + re.split(r"[.\[]", reading.source.removeprefix("status."))[0]]
    owners = ([write for write in writes if write.owns(path)] for path in paths)
    return next(filter(None, owners), writes)


def is_unseen(view: View, resource: resources.Resource, document: Document) -> bool:
    """Tell whether an object's spec is known to be waiting for its controller.

    A blank status counts only if other objects of its type have been answered.
    """
    if (seen := has_seen_spec(resource, document)) is not None:
        return not seen
    created = parse_time(document.metadata.creation_timestamp) or 0
    return is_blank(loosely(document.status)) and _expects_an_answer(view, resource, created)


def may_be_unseen(view: View, resource: resources.Resource, summary: Summary) -> bool:
    """Tell from a summary whether `is_unseen` can be true, to save reading most in full."""
    status = summary.status
    if (observed := observed_generation(resource, status)) is not None:
        return observed < summary.metadata.generation
    if resource in WORKLOADS or summary.is_handled_by_kopf:
        return True
    return is_blank(status) and _expects_an_answer(view, resource, summary.created)


def is_answered(summary: Summary) -> bool:
    """Tell whether a controller has ever answered an object, by a status or in kopf's way."""
    return summary.is_handled_by_kopf or not is_blank(summary.status)


def _expects_an_answer(view: View, resource: resources.Resource, created: float) -> bool:
    """Tell whether an object with no status should have one, going by the others of its type.

    Some types get a status only now and then. Where none records a generation, only a new object
    is expected to get one.
    """
    if reports_generations(view, resource):
        return True
    is_new = not resource.built_in and view.now() - created <= NEW_FOR
    return is_new and view.shared(_any_is_answered, resource)


def _any_is_answered(view: View, resource: resources.Resource) -> bool:
    summaries, _ = listing.read_widely(view.with_own_gaps(), resource, Summary)
    # Without a status subresource, an object's author can have written its status.
    return any(
        is_answered(summary) if resource.status_subresource else summary.is_handled_by_kopf
        for summary in summaries
    )


def is_blank(status: Any) -> bool:
    """Tell whether a status holds nothing that a controller has reported.

    A CRD may default observedGeneration to -1, or a condition to one from 1970. kopf keeps notes
    there before it has a result.
    """
    if not isinstance(status, dict):
        return not status
    unset = whole_number(status.get("observedGeneration", 0), default=1) <= 0
    conditions = mappings_in(status.get("conditions"))
    are_defaults = bool(conditions) and all(
        str(condition.get("lastTransitionTime")).startswith("1970-") for condition in conditions
    )
    return unset and status.keys() <= {"observedGeneration", "kopf", *["conditions"] * are_defaults}


def reports_generations(view: View, resource: resources.Resource) -> bool:
    if resource.built_in or not resource.status_subresource:
        return resource in WORKLOADS
    return view.shared(_any_has_a_generation, resource)


def _any_has_a_generation(view: View, resource: resources.Resource) -> bool:
    summaries, _ = listing.read_widely(view.with_own_gaps(), resource, Summary)
    return any(observed_generation(resource, summary.status) for summary in summaries)


def will_have_a_status(view: View, resource: resources.Resource) -> bool:
    """Tell whether an object of this type that has no status should expect to get one."""
    if resource.built_in or resource.status_subresource:
        return not resource.built_in
    return view.shared(_declares_a_status, resource)


def has_none_by_nature(view: View, resource: resources.Resource) -> bool:
    """Tell whether a type is known to have no status, as a ConfigMap has none."""
    if resource.status_subresource or will_have_a_status(view, resource):
        return False
    if resource.built_in or not view.is_frozen:
        return resource not in _KNOWN_TO_HAVE_ONE
    # A dump needs the type's CRD to show that the type has no status subresource.
    definition = view.with_own_gaps().body(resources.DEFINITIONS, Document, None, resource.name)
    return isinstance(definition, Document)


def _declares_a_status(view: View, resource: resources.Resource) -> bool:
    """Tell whether a type with no status subresource has a status, by its schema or objects."""
    optional = view.with_own_gaps()
    definition = optional.body(resources.DEFINITIONS, Document, None, resource.name)
    spec = loosely(definition.spec) if isinstance(definition, Document) else None
    versions = mappings_in(dig(spec, "versions"))
    if any(
        dig(version, "schema.openAPIV3Schema.properties.status.properties") for version in versions
    ):
        return True
    return any(map(is_answered, listing.read_widely(optional, resource, Summary)[0]))


def can_leave_specs_unseen(view: View, resource: resources.Resource) -> bool:
    """Tell whether a custom type may have unobserved specs. It must have been scanned."""
    if resource.status_subresource:
        return view.index.has_any(resource, None)
    return any(obj.is_handled_by_kopf for obj in view.index.of_type(resource))


def spec_written(target: Object, document: Document) -> float:
    """Return when an object's spec was last changed.

    A managedFields entry has the time of its manager's last change to any field, so the result can
    be too late.
    """
    if document.metadata.generation <= 1 and target.created:
        return target.created
    times = (entry.written for entry in document.writes if entry.owns("f:spec"))
    return max([*times, target.created or 0])


def unseen_since(target: Object, document: Document) -> float | None:
    """Return since when an unobserved spec has waited, if a timestamp proves it."""
    try:
        writes = decoding.decode_json(document.metadata.managed_fields, list[Write])
    except RequestError:
        writes = []
    return Metadata(
        generation=document.metadata.generation,
        creation_timestamp=format_time(target.created) if target.created else None,
        managed_fields=tuple(writes),
    ).unseen_spec_written


# What a kopf operator records. It keeps no generation, and often no status.


def kopf_handlers(document: Document) -> dict[str, Any]:
    """Return each handler's progress, which kopf keeps in annotations or in the status."""
    annotations = document.annotations(f"{KOPF}*")
    annotations.pop(LAST_HANDLED, None)
    handlers = {key.partition("/")[2]: loosely(text) for key, text in annotations.items()}
    progress = dig(loosely(document.status), "kopf.progress")
    return handlers | progress if isinstance(progress, dict) else handlers


def handler_errors(document: Document) -> list[Quote]:
    return [
        Quote(f"kopf handler {name}", dig(state, "message"))
        for name, state in kopf_handlers(document).items()
        if isinstance(dig(state, "message"), str) and not dig(state, "success")
    ]


def next_retry(document: Document) -> float:
    """Return the latest time that kopf has set for a retry, or 0. It is silent until then."""
    times = (
        parse_time(str(dig(handler, "delayed"))) for handler in kopf_handlers(document).values()
    )
    return max(filter(None, times), default=0)


def last_handled(document: Document) -> str:
    """Return kopf's copy of the last configuration that it finished handling, or ""."""
    return document.annotations(LAST_HANDLED).get(LAST_HANDLED, "")


def kopf_has_handled(document: Document) -> bool | None:
    """Tell whether kopf has handled the current spec. Return None if it has recorded none."""
    handled = loosely(last_handled(document))
    if not isinstance(handled, dict):
        return None
    return bool((handled.get("spec") or {}) == (loosely(document.spec) or {}))
