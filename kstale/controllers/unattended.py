"""The work that waits for an operator on one reading, and the reasons why it may wait.

`progress/` reports what the objects show: new objects, edits, deletions, and changes to children.
What that means depends on the operator's state and pace, and is decided here for every command.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kstale.cluster.view import View
from kstale.controllers import finder, first_answers
from kstale.controllers.candidates import Question
from kstale.controllers.confinement import confinement_of
from kstale.controllers.evidence import is_for_own_controller
from kstale.controllers.identify import identify
from kstale.controllers.progress import activity, missed, specs
from kstale.controllers.progress.history import history_of
from kstale.controllers.progress.missed import Search
from kstale.controllers.progress.work import (
    Verb,
    Work,
    unseen_specs,
    work_on_deletion,
)
from kstale.controllers.workloads import Workloads
from kstale.model import catalogue
from kstale.model.controllers import Controller, ControllerState
from kstale.model.documents import Document
from kstale.model.limits import LONGEST_RETRY, NEW_FOR, ROUNDING
from kstale.model.statuses import Readiness
from kstale.model.summaries import Summary

# An operator that has just started may be waiting for its Lease, or filling its caches.
_TIME_TO_START = 60


class Waiting(NamedTuple):
    work: Work
    controller: Controller

    @property
    def response(self) -> Readiness | None:
        """FAILED or BUSY if the controller is working on it, though the spec is unobserved."""
        if self.controller.is_broken:
            return None
        runs = self.controller.state is ControllerState.RUNNING
        return (self.work.response_if_running if runs else None) or self.work.response


def waiting_for(view: View, work: Work) -> Waiting:
    target = work.object
    return Waiting(work, finder.controller_of_type(view, target.resource, target.namespace))


def all_waiting(view: View, search: Search) -> list[Waiting]:
    """Return all the work on a type's objects that nothing is seen to attend to, however recent.

    Only failures to read the type itself are recorded as gaps in `view`.
    """
    return due_and_unattended(view, work_in(view, search))


def missed_changes(view: View, search: Search) -> list[Waiting]:
    """Return just that part of `all_waiting` which is about the objects' children."""
    return due_and_unattended(view, missed.missed_changes(view, search))


def work_in(view: View, search: Search, first: View | None = None) -> list[Work]:
    """Return all the work on a type's objects. `first` is as in `missed.missed_changes`."""
    resource, namespace, _ = search
    if resource.built_in:
        return unseen_specs(view, resource, namespace)
    return [
        *unseen_specs(view, resource, namespace),
        *_first_objects(view, search),
        *_deletions(view, search),
        *missed.missed_changes(view, search, first),
    ]


def _first_objects(view: View, search: Search) -> list[Work]:
    """Return a type's objects as new work, if its operator has answered none in the API group."""
    resource = search.resource
    listed = view.maybe(resource, Summary, search.namespace)
    # One answered object settles it, and saves the search for the operator.
    if not listed or specs.is_answered(listed[0]):
        return []
    if not first_answers.has_an_operator(view, resource):
        return []
    if not first_answers.awaits_its_first_status(view, resource):
        return []
    return [Work(summary.as_object(resource), Verb.CREATED, summary.created) for summary in listed]


def _deletions(view: View, search: Search) -> Iterator[Work]:
    """Yield the deletions that wait for the type's own operator, with no sign of a clean-up.

    Any other is for `finalizers` to explain.
    """
    optional = view.shared(View.with_own_gaps)
    for summary in view.maybe(search.resource, Summary, search.namespace):
        if not summary.metadata.deletion_timestamp:
            continue
        target = summary.as_object(search.resource)
        keys = catalogue.third_party_keys(target)
        if not any(is_for_own_controller(optional, target, key) for key in keys):
            continue
        work = work_on_deletion(optional, target)
        document = optional.shared(activity.Activity).document(target)
        if work is None or work.actions or not isinstance(document, Document):
            continue
        is_at_work = target.uid in view.shared(missed.with_leaving_children, search)
        if not (is_at_work or specs.kopf_handlers(document)):
            yield work


def due_and_unattended(view: View, works: Sequence[Work]) -> list[Waiting]:
    """Return the part of this work that is due, and that nothing is seen to attend to."""
    optional = view.shared(View.with_own_gaps)
    waiting = (waiting_for(optional, work) for work in works)
    return [
        waiter
        for waiter in waiting
        if waiter.response is None and not is_left_alone(optional, waiter)
    ]


def is_left_alone(view: View, waiting: Waiting) -> bool:
    """Tell whether no answer is due, as the controller has skipped the work on purpose."""
    work, controller = waiting
    if work.verb is Verb.CREATED:
        return _is_passed_over(view, waiting)
    if work.verb is Verb.CHANGED:
        return False
    # Once its operator is turned off, nobody expects an object's status to be kept up to date.
    if controller.state is ControllerState.ABSENT or controller.scaled_to_zero:
        return True
    if work.verb is Verb.CHILD_CHANGED:
        return False
    if controller.is_broken:
        return work.is_overdue(view.now(), NEW_FOR)  # That is for `finalizers` to explain.
    # It has seen the deletion if it has answered a later change, or has listed everything since.
    has_moved_on = history_of(view, work.object.resource).has_answered_since(work.since)
    return has_moved_on or started_at(view, controller) > work.since


def _is_passed_over(view: View, waiting: Waiting) -> bool:
    """Tell whether a controller has skipped a new object on purpose, as with a static one."""
    work, controller = waiting
    resource = work.object.resource
    if work.object.finalizers and controller.state is ControllerState.RUNNING:
        return True  # The controller has most likely seen it, and has no status to write.
    if is_new_and_unserved(view, work):
        return False
    writers = activity.writers_of(view, resource)
    last_write = max((write.time for write in writers.writes_in([None])), default=0)
    later = work.since + ROUNDING
    # If the controller has died since, count the wait only up to its last write.
    waited_until = last_write if controller.is_broken else view.now()
    has_answered_others = writers.newest_answered >= later or (
        last_write >= later and work.is_overdue(waited_until, LONGEST_RETRY)
    )
    if not (
        resource.built_in or controller.is_broken or controller.state is ControllerState.ABSENT
    ):
        history = history_of(view, resource)
        has_answered_others |= history.has_answered_since(work.since)
        # If no object of the type has an observedGeneration, having no status may be normal.
        has_skipped_some = history.has_answered_since(history.oldest_untouched)
        has_answered_others |= has_skipped_some and not specs.reports_generations(view, resource)
    # With an operator in each namespace, the other objects may be another one's.
    operators = view.shared(identify, Question(resource)).namespaces
    return has_answered_others and len(operators) <= 1


def is_new_and_unserved(view: View, work: Work) -> bool:
    """Tell whether an object was made within a day, where no operator has rights to it."""
    return not work.is_overdue(view.now(), NEW_FOR) and bool(confinement_of(view, work.object))


def started_at(view: View, controller: Controller) -> float:
    """Return when an operator last took its Lease, or its Pods were made. 0 if nothing shows."""
    if controller.lease and controller.lease.acquired:
        return controller.lease.acquired
    workload = controller.workload
    pods = view.shared(View.with_own_gaps).shared(Workloads).pods_of(workload) if workload else []
    return min((pod.created for pod in pods if pod.ready), default=0)


class Excuse(NamedTuple):
    reason: str
    seconds_left: float


def excuse_for(view: View, waiting: Waiting) -> Excuse | None:
    """Return why work may wait for longer than the threshold with a healthy operator, or None."""
    work, controller = waiting
    if controller.is_broken or work.object.resource.built_in:
        return None
    now = view.now()
    if work.verb is Verb.DELETED and work.is_overdue(now, NEW_FOR):
        return Excuse("that is over a day ago, so `kstale finalizers` is the one to ask", math.inf)
    if work.child:
        allowance = work.child.allowance
    else:
        allowance = missed.pace_of(view, work.object.resource).allowance(work.verb)
    ends = work.since + allowance.seconds if work.since else math.inf
    if allowance.seconds and now < ends:
        return Excuse(allowance.reason, ends - now)
    if controller.state is ControllerState.RUNNING and work.since:
        started = started_at(view, controller)
        if work.since < started - ROUNDING and now - started <= _TIME_TO_START:
            return Excuse("its operator has only just started", started + _TIME_TO_START - now)
    return None
