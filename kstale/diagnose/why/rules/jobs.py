"""A Job, as upstream's job.syncJob and manageJob treat it."""

from collections.abc import Sequence

from kstale.controllers.progress.pauses import pause_in_spec
from kstale.controllers.progress.rules.workloads import JOB_CONTROLLER
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace, worst_of
from kstale.diagnose.why.rules.overruns import overrun
from kstale.diagnose.why.rules.statuses import paused
from kstale.diagnose.why.rules.workloads import (
    active,
    figure,
    parts_of,
    refused_creates,
    step_due,
    unfinished,
)
from kstale.model.documents import dig, mappings_in
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import PODS
from kstale.model.statuses import Condition, Readiness, condition_named, reading_of
from kstale.model.support.durations import parse_time

# Upstream's MaxJobPodFailureBackOff, and a minute to make the next Pod.
_LONGEST_BACK_OFF = 11 * 60


def job(trace: WhyTrace, subject: Subject) -> Assessment:
    if _true_condition(subject, "Complete"):
        return SETTLED
    if failure := _failure_of(subject):
        return _failed(trace, subject, failure)
    if dig(subject.spec, "suspend") is True:
        return paused(subject, pause_in_spec(trace.view.commands, subject.object.ref, "suspend"))
    pods = parts_of(trace, subject, PODS)
    if isinstance(pods, Assessment):
        return pods
    running, made = active(pods), [pod.object for pod in pods]
    if not running and (refused := refused_creates(trace, subject, made)):
        return refused
    leaving = [pod.object for pod in unfinished(pods) if pod.object.deleting]
    if leaving and not running and _waits_for_leaving_pods(subject):
        predicate = "makes its next Pod only once the last one has ended"
        return subject.waits_for(worst_of(map(trace.as_part, leaving)), predicate)
    worst = worst_of(map(trace.as_part, running))
    if worst.is_trouble or worst.state is State.UNKNOWN:
        return subject.waits_for(worst, "has not finished")
    logs = Remedy("See what it is doing:", (subject.kubectl(trace.view, "logs", "--tail=50"),))
    if running and (overdue := overrun(trace, subject, logs)):
        return overdue
    if worst.state is State.PROGRESSING:
        return subject.waits_for(worst, "has not finished")
    is_anothers = dig(subject.spec, "managedBy") not in (None, JOB_CONTROLLER)
    if running or is_anothers or dig(subject.spec, "parallelism") == 0:
        return subject.in_progress("is running")
    if _is_backing_off(trace, subject, pods):
        return subject.in_progress(
            "waits up to 10 minutes after a failed Pod, and then tries again"
        )
    return step_due(trace, subject, "has no running Pod", made)


def has_ended(subject: Subject) -> bool:
    return bool(_true_condition(subject, "Complete") or _true_condition(subject, "Failed"))


def _failure_of(subject: Subject) -> Condition:
    """Its fate is sealed by FailureTarget. Failed follows only once every Pod has ended."""
    return _true_condition(subject, "Failed") or _true_condition(subject, "FailureTarget")


def _true_condition(subject: Subject, kind: str) -> Condition:
    found = condition_named(subject.status, kind)
    return found if found.get("status") == "True" else {}


def _failed(trace: WhyTrace, subject: Subject, failure: Condition) -> Assessment:
    trace.optional.objects(PODS, subject.object.namespace)
    owned = [each for each in trace.view.index.dependents(subject.object) if each.resource == PODS]
    newest = max(owned, key=lambda each: each.created or 0, default=None)
    last = trace.as_part(newest) if newest and not newest.deleting else SETTLED
    return subject.assessed(
        State.BLOCKED,
        Reason.JOB_FAILED,
        "has failed, and will not try again",
        Remedy("See its events:", (subject.kubectl(trace.view, "describe"),)),
        quotes=[quote_reading(reading_of(Readiness.FAILED, failure), trace.now)],
        below=last.causes if last.is_trouble else (),
        since=parse_time(failure.get("lastTransitionTime")),
    )


def _waits_for_leaving_pods(subject: Subject) -> bool:
    """As upstream's onlyReplaceFailedPods. It also ends only once its Pods have."""
    return (
        dig(subject.spec, "podReplacementPolicy") == "Failed"
        or dig(subject.spec, "podFailurePolicy") is not None
        or bool(_true_condition(subject, "SuccessCriteriaMet"))
    )


def _is_backing_off(trace: WhyTrace, subject: Subject, pods: Sequence[Subject]) -> bool:
    """A failure that its podFailurePolicy ignores is not counted, and delays it all the same."""
    earliest = trace.now - _LONGEST_BACK_OFF
    failed = [pod for pod in pods if dig(pod.status, "phase") == "Failed" or pod.object.deleting]
    if any(_ended(pod) > earliest for pod in failed):
        return True
    has_a_policy = dig(subject.spec, "podFailurePolicy") is not None
    if not (failed or has_a_policy or figure(subject, "failed")):
        return False
    return bool(trace.activity.answers_since(subject.object, subject.document, earliest))


def _ended(pod: Subject) -> float:
    containers = mappings_in(dig(pod.status, "containerStatuses"))
    times = (parse_time(dig(each, "state.terminated.finishedAt")) for each in containers)
    return max([pod.object.deletion_began, pod.object.created or 0, *filter(None, times)])
