"""The objects that their controller reports as failed or stalled, a whole type at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kstale.causes.quotes import recent_events
from kstale.cluster.view import View
from kstale.model.causes import Quote
from kstale.model.documents import Document, dig, whole_number
from kstale.model.gaps import Gap
from kstale.model.limits import HISTORY_AFTER
from kstale.model.objects import LAST_HANDLED, Object
from kstale.model.resources import DAEMON_SETS, JOBS, STATEFUL_SETS, Resource
from kstale.model.statuses import Readiness, finished_at, observed_generation
from kstale.model.summaries import Summary
from kstale.progress.activity import Activity
from kstale.progress.kopf import KOPF, handler_errors
from kstale.progress.pauses import pause_of_changes
from kstale.progress.readiness import read_status
from kstale.support.parallel import in_parallel


@dataclass(frozen=True)
class Failure:
    object: Object
    text: str


def find_failures(view: View, types: Sequence[Resource], namespace: str | None) -> list[Failure]:
    """One for each fault: what a failed object owns, and an old revision or run, are left out."""
    in_parallel(lambda each: view.bodies(each, Summary, each.scope(namespace)), types)
    activity = view.shared(Activity)
    failures = [each for resource in types for each in _failed(view, activity, resource, namespace)]
    failed = {each.object.uid for each in failures}

    def is_covered(target: Object) -> bool:
        # A Deployment repeats the failure of the ReplicaSet that matters.
        return any(owner.uid in failed or owner.kind == "Deployment" for owner in target.owners)

    uncovered = [each for each in failures if not is_covered(each.object)]
    return sorted(uncovered, key=lambda each: each.object.order)


def _failed(
    view: View, activity: Activity, resource: Resource, namespace: str | None
) -> Iterator[Failure]:
    listed = view.bodies(resource, Summary, resource.scope(namespace))
    summaries = [] if isinstance(listed, Gap) else listed
    newest_run: dict[str, str] = {}
    for summary in summaries if resource == JOBS else ():
        for owner in summary.metadata.owner_references or ():
            created = summary.metadata.creation_timestamp or ""
            newest_run[owner.uid] = max(created, newest_run.get(owner.uid, ""))
    for summary in summaries:
        metadata, ended = summary.metadata, finished_at(summary.status)
        superseded = any(
            newest_run.get(owner.uid, "") > (metadata.creation_timestamp or "")
            for owner in metadata.owner_references or ()
        )
        old = superseded or (ended is not None and view.now() - ended > HISTORY_AFTER)
        if old or metadata.deletion_timestamp or dig(summary.spec, "paused") is True:
            continue
        target = summary.as_object(resource)
        text = _complaint(view, activity, target, summary)
        if text is not None and not _is_paused(view, target):
            yield Failure(target, text)


def _complaint(view: View, activity: Activity, target: Object, summary: Summary) -> str | None:
    # Until its controller records a newer spec, the failure of the last one stands.
    status = summary.status
    observed = observed_generation(target.resource, status)
    reading = read_status(target.resource, status, observed or summary.metadata.generation)
    if reading.readiness is Readiness.FAILED:
        return reading.text or reading.source
    if errors := _handler_errors(view, target, summary):
        return errors[0].text
    if not _lacks_pods(target.resource, summary):
        return None
    # These have no condition for it. A later Event of success shows that it is over.
    events = recent_events(activity, target, view.now())
    last = next((e for e in events if e.reason in ("FailedCreate", "SuccessfulCreate")), None)
    return last.message if last and last.reason == "FailedCreate" else None


def _handler_errors(view: View, target: Object, summary: Summary) -> list[Quote]:
    """kopf keeps them in annotations, which are read only where it has a handler under way."""
    keys = {key for key in summary.metadata.annotations or () if key.startswith(KOPF)}
    if not (keys - {LAST_HANDLED} or dig(summary.status, "kopf.progress")):
        return []
    document = view.body(target.resource, Document, target.namespace, target.name)
    return handler_errors(document) if isinstance(document, Document) else []


def _lacks_pods(resource: Resource, summary: Summary) -> bool:
    status = summary.status

    def figure(name: str) -> int:
        return whole_number(dig(status, name))

    if resource == STATEFUL_SETS:
        return figure("replicas") < whole_number(dig(summary.spec, "replicas"))
    if resource == DAEMON_SETS:
        return figure("currentNumberScheduled") < figure("desiredNumberScheduled")
    return resource == JOBS and not figure("active") and finished_at(status) is None


def _is_paused(view: View, target: Object) -> bool:
    if target.resource.built_in:
        return False
    document = view.body(target.resource, Document, target.namespace, target.name)
    return (
        not isinstance(document, Document) or pause_of_changes(view, target, document) is not None
    )
