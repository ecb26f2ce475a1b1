"""Work that waits for a controller: a new object, a changed spec or a deletion.

Waiting is no fault by itself. `controllers/` weighs it against the state of the controller.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from kstale.cluster.view import View
from kstale.controllers.progress.activity import Action, Activity
from kstale.controllers.progress.kopf import handler_errors, kopf_handlers, last_handled, next_retry
from kstale.controllers.progress.pauses import find_pause, pause_of_changes
from kstale.controllers.progress.readiness import read_status
from kstale.controllers.progress.specs import has_seen_spec, is_unseen, may_be_unseen, spec_written
from kstale.model.documents import Document, loosely
from kstale.model.gaps import Gap
from kstale.model.limits import ROUNDING, TIME_TO_ANSWER
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.statuses import Readiness, condition_named, observed_generation
from kstale.model.summaries import Summary
from kstale.model.support.durations import format_duration


class Verb(StrEnum):
    CREATED = "created"
    """Nothing has ever written its status."""
    CHANGED = "changed"
    DELETED = "deleted"


@dataclass(frozen=True)
class Work:
    object: Object
    verb: Verb
    since: float
    actions: tuple[Action, ...] = ()
    """What programs have done to the object since the wait began."""
    generation: int = 0
    observed: int = 0
    """The generation that its controller last recorded."""
    handled: str = ""
    """kopf's last handled configuration, which it records instead of a generation."""
    response: Readiness | None = None
    """FAILED or BUSY, if the actions show that its controller is working on it."""
    response_if_running: Readiness | None = None
    """Like `response`, but valid only if the controller runs: a dead one leaves the same status."""
    next_retry: float = 0

    def is_overdue(self, now: float, threshold: float = TIME_TO_ANSWER) -> bool:
        return now - self.since > threshold

    def describe(self, now: float) -> str:
        age = format_duration(max(1, now - self.since))
        return f"{self.object} was {self.verb} {age} ago, and nothing has answered"


def unseen_specs(view: View, resource: Resource, namespace: str | None = None) -> list[Work]:
    """Return the unobserved specs of a type, except paused ones. `view` records the gaps."""
    found = []
    for summary in view.maybe(resource, Summary, namespace):
        if summary.metadata.deletion_timestamp or not may_be_unseen(view, resource, summary):
            continue
        target = summary.as_object(resource)
        document = view.body(resource, Document, target.namespace, target.name)
        if not isinstance(document, Document) or not is_unseen(view, resource, document):
            continue
        if pause_of_changes(view, target, document) is None:
            found.append(work_on_spec(view, target, document))
    return found


def work_on_spec(view: View, target: Object, document: Document) -> Work:
    """Describe the wait of an object whose spec has not been observed."""
    activity, status = view.shared(Activity), loosely(document.status)
    since = spec_written(target, document)
    actions = activity.answers_since(target, document, since)
    observed = observed_generation(target.resource, status) or 0
    if target.resource.built_in:
        response, if_running = _refusal(activity, target, status, since), None
    else:
        readiness = read_status(target.resource, status, observed).readiness
        response = _response(activity, target, readiness, actions, since)
        if_running = _response_if_running(document, readiness)
    is_new = has_seen_spec(target.resource, document) is None
    return Work(
        target,
        Verb.CREATED if is_new else Verb.CHANGED,
        since,
        tuple(actions),
        document.metadata.generation,
        observed,
        last_handled(document),
        response,
        if_running,
    )


def work_on_deletion(view: View, target: Object) -> Work | None:
    """Describe the wait of a deleted object. Return None if it is paused, as none is due."""
    activity = view.shared(Activity)
    document = activity.document(target)
    if isinstance(document, Gap):
        return Work(target, Verb.DELETED, target.deletion_began)
    if find_pause(view, target.resource, document, of_deletion=True) is not None:
        return None
    actions = tuple(activity.since_deletion(target, document))
    return Work(
        target, Verb.DELETED, target.deletion_began, actions, next_retry=next_retry(document)
    )


def _refusal(activity: Activity, target: Object, status: Any, since: float) -> Readiness | None:
    """Return FAILED if a built-in controller could not create a Pod or a ReplicaSet.

    It then fails before it records the generation.
    """
    refused = condition_named(status, "Progressing").get("reason") == "ReplicaSetCreateError"
    return Readiness.FAILED if refused or activity.was_refused_since(target, since) else None


def _response(
    activity: Activity, target: Object, readiness: Readiness, actions: list[Action], since: float
) -> Readiness | None:
    if actions and readiness in (Readiness.FAILED, Readiness.UNREADY):
        return Readiness.FAILED
    later = {action.time for action in actions if action.time >= since + ROUNDING}
    if any(event.type != "Normal" and event.time in later for event in activity.events(target)):
        return Readiness.FAILED
    return Readiness.BUSY if later or (actions and readiness is Readiness.BUSY) else None


def _response_if_running(document: Document, readiness: Readiness) -> Readiness | None:
    if any(isinstance(state, dict) for state in kopf_handlers(document).values()):
        return Readiness.FAILED if handler_errors(document) else Readiness.BUSY
    # A retry that fails like the last one writes nothing, so an old failure may still be current.
    return Readiness.FAILED if readiness is Readiness.FAILED else None
