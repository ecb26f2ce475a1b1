"""Work that waits for a controller: a new object, a changed spec, a deletion or a child's change.

Waiting is no fault by itself. `controllers/` weighs it against the state of the controller.
"""

from collections.abc import Hashable, Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct

from kstale.cluster.view import View
from kstale.controllers.progress import pauses
from kstale.controllers.progress.activity import Action, Activity
from kstale.controllers.progress.children import Children
from kstale.controllers.progress.readiness import read_status
from kstale.controllers.progress.specs import (
    handler_errors,
    has_seen_spec,
    is_unseen,
    kopf_handlers,
    last_handled,
    may_be_unseen,
    next_retry,
    spec_written,
)
from kstale.model.documents import Document, loosely
from kstale.model.gaps import Gap
from kstale.model.limits import LONGEST_RETRY, ROUNDING, TIME_TO_ANSWER
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.statuses import Readiness, condition_named, observed_generation
from kstale.model.summaries import Summary
from kstale.model.support.clock import clock, format_duration

_LEAST_PAUSE = 0.25


class Verb(StrEnum):
    CREATED = "created"
    """Nothing has ever written its status."""
    CHANGED = "changed"
    DELETED = "deleted"
    CHILD_CHANGED = "child changed"


class Allowance(NamedTuple):
    """How long work may wait with a healthy operator, whatever the threshold, and why."""

    seconds: float = 0
    reason: str = "its operator usually takes that long"


class ChildChange(Struct, frozen=True):
    """A change to an object's children that its status does not reflect."""

    resource: Resource
    """The type that its operator must watch to see the change."""
    text: str
    """Such as "has readyReplicas: 2, but its deployment/a has 0 ready Pods"."""
    since: float | None
    """None for a child that is gone, which leaves no timestamp."""
    mark: Hashable
    """It changes when the operator answers."""
    usual_delay: float | None = None
    """How long the operator usually takes to follow such a child, if that is known."""
    allowance: Allowance = Allowance()
    last_followed: float = 0
    """The time of the newest change to such a child that the operator did follow."""


class Work(Struct, frozen=True):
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
    child: ChildChange | None = None

    @property
    def watched(self) -> Resource:
        """The type that its controller must watch to learn of this work."""
        return self.child.resource if self.child else self.object.resource

    def is_overdue(self, now: float, threshold: float = TIME_TO_ANSWER) -> bool:
        return now - self.since > threshold

    def describe(self, now: float) -> str:
        age = format_duration(max(1, now - self.since))
        if self.child:
            when = f". That changed {age} ago" if self.child.since else ""
            return f"{self.object} {self.child.text}{when}"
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
        if pauses.pause_of_changes(view, target, document) is None:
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
    if not (response or target.resource.built_in) and (
        made := _child_made(view, target, since, is_new)
    ):
        response, actions = Readiness.BUSY, [*actions, made]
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


def _child_made(view: View, target: Object, since: float, is_new: bool) -> Action | None:
    """Return the making of a child, by which an operator shows that it is at work on a spec.

    After an edit that counts only for a while, since it may just have replaced a lost child.
    """
    child = view.shared(Children, target.namespace, frozenset[Resource]()).newest_of(target.uid)
    if child and (is_new or child.created > max(since, view.now() - LONGEST_RETRY)):
        return Action(child.created, f"{child.label} was made for {target.label}")
    return None


def work_on_deletion(view: View, target: Object) -> Work | None:
    """Describe the wait of a deleted object. Return None if it is paused, as none is due."""
    activity = view.shared(Activity)
    document = activity.document(target)
    if isinstance(document, Gap):
        return Work(target, Verb.DELETED, target.deletion_began)
    if pauses.find_pause(view, target.resource, document, of_deletion=True) is not None:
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


# Reading again until each wait has ended, or has lasted for the threshold.
#
# Few waits are dated by a timestamp that can be trusted, so they are timed from one reading of the
# cluster to another. `why`, `wait`, `doctor` and `lag` all wait for a spec in this way.


class Patience:
    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self.waited = 0.0
        """The seconds from the end of the first reading to the start of the current one."""
        self._is_waiting = False
        self._first_seen: dict[Hashable, float] = {}
        self._awaited: dict[str, int] = {}
        self._reading_began = clock.monotonic()

    def readings(self, view: View, message: str) -> Iterator[View]:
        """Yield this View, and then fresh ones while some wait is too young to judge."""
        yield view
        began = clock.monotonic()
        while self._is_waiting and self.waited <= self.threshold:
            view.progress(message)
            left = began + self.threshold - clock.monotonic() + 0.01
            clock.sleep(min(_LEAST_PAUSE + self.waited, left))
            self._reading_began, self._is_waiting = clock.monotonic(), False
            self.waited, view = self._reading_began - began, view.fresh()
            yield view

    def begin_reading(self) -> None:
        """Mark the start of a reading, for a caller that does not use `readings`."""
        self._reading_began = clock.monotonic()

    def has_run_out(self, wait: Hashable) -> bool:
        """Tell whether a wait has lasted for the threshold. If not, ask for another reading."""
        # Time from the end of one reading to the start of another, so that slow reads never count
        # as waiting.
        first_seen = self._first_seen.setdefault(wait, clock.monotonic())
        run_out = self._reading_began - first_seen > self.threshold
        self._is_waiting |= not run_out
        return run_out

    def wait_of(self, work: Work) -> Hashable:
        """Return the key of this wait, for `has_run_out`.

        It stays the same until the generation that was first found waiting has been observed. So a
        busy object does not look stuck, and further changes do not restart the clock.
        """
        uid = work.object.uid
        if work.child:
            return uid, work.child.resource, work.child.mark
        if work.observed >= self._awaited.get(uid, 0):
            self._awaited[uid] = work.generation
        return uid, self._awaited[uid], work.handled
