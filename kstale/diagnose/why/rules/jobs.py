"""The rule for a Job. It follows upstream's job.syncJob and manageJob."""

from collections.abc import Sequence

from kstale.controllers.progress import pauses
from kstale.controllers.progress.rules.workloads import JOB_CONTROLLER
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import NO_LIMIT, SETTLED, Assessment, Case, worst_of
from kstale.diagnose.why.faults import runs, unseen, workloads
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import dig, mappings_in, whole_number
from kstale.model.findings import Remedy
from kstale.model.statuses import Condition, condition_named, started_at
from kstale.model.summaries import Summary
from kstale.model.support.clock import parse_time

JOB_FAILED = "JobFailed"
# Upstream's MaxJobPodFailureBackOff, and a minute to make the next Pod.
_LONGEST_BACK_OFF = 11 * 60
_TIME_TO_FAIL_IT = 60


def _has_not_completed(_resource: resources.Resource, summary: Summary) -> bool:
    return condition_named(summary.status, "Complete").get("status") != "True"


@registry.rule(
    resources.JOBS,
    reads={
        resources.JOBS: """
            spec.suspend spec.parallelism spec.managedBy spec.activeDeadlineSeconds
            spec.podFailurePolicy spec.podReplacementPolicy
        """
    },
    suspect=_has_not_completed,
    reasons=[JOB_FAILED],
)
def job(case: Case) -> Assessment:
    """Judge a Job by its conditions, and follow a failure or a wait to its Pods."""
    if _true_condition(case, "Complete"):
        return SETTLED
    if failure := _failure_of(case):
        return _failed(case, failure)
    if dig(case.spec, "suspend") is True:
        return unseen.paused(
            case, pauses.pause_in_spec(case.view.commands, case.object.ref, "suspend")
        )
    pods = workloads.parts_of(case, resources.PODS)
    if isinstance(pods, Assessment):
        return workloads.without_its_pods(case, pods, case.status_count("active"))
    running, made = workloads.active(pods), [pod.object for pod in pods]
    if not running and (refused := workloads.refused_creates(case, made)):
        return refused
    leaving = [pod.object for pod in workloads.unfinished(pods) if pod.object.deleting]
    if leaving and not running and _waits_for_leaving_pods(case):
        predicate = "makes its next Pod only once the last one has ended"
        return case.waits_for(worst_of(map(case.assess, leaving)), predicate)
    worst = worst_of(map(case.assess, running))
    if worst.is_trouble or worst.state is State.UNKNOWN:
        return case.waits_for(worst, "has not finished")
    logs = Remedy("See what it is doing:", (case.kubectl("logs", "--tail=50"),))
    if running and (overdue := runs.overrun(case, logs)):
        return overdue
    if worst.state is State.PROGRESSING:
        return case.waits_for(worst, "has not finished")
    is_anothers = dig(case.spec, "managedBy") not in (None, JOB_CONTROLLER)
    if running or is_anothers or dig(case.spec, "parallelism") == 0:
        deadline = whole_number(dig(case.spec, "activeDeadlineSeconds"))
        limit = deadline + _TIME_TO_FAIL_IT if deadline else NO_LIMIT
        return case.in_progress("is running", since=started_at(case.status), limit=limit)
    if _is_backing_off(case, pods):
        return case.too_early("waits up to 10 minutes after a failed Pod, and then tries again")
    return workloads.step_due(case, "has no running Pod", made)


def has_ended(case: Case) -> bool:
    return bool(_true_condition(case, "Complete") or _true_condition(case, "Failed"))


def _failure_of(case: Case) -> Condition:
    """Return the condition that says that a Job has failed, or an empty one.

    FailureTarget counts too: Failed follows it, but only once every Pod has ended.
    """
    return _true_condition(case, "Failed") or _true_condition(case, "FailureTarget")


def _true_condition(case: Case, kind: str) -> Condition:
    found = case.condition(kind)
    return found if found.get("status") == "True" else {}


def _failed(case: Case, failure: Condition) -> Assessment:
    case.optional.load([resources.PODS], case.object.namespace)
    owned = [
        dependent
        for dependent in case.view.index.dependents(case.object)
        if dependent.resource == resources.PODS
    ]
    newest = max(owned, key=lambda obj: obj.created or 0, default=None)
    last = case.assess(newest) if newest and not newest.deleting else SETTLED
    return case.assessed(
        State.BLOCKED,
        JOB_FAILED,
        "has failed, and will not try again",
        case.describe(),
        quotes=[case.quote(failure)],
        below=last.causes if last.is_trouble else (),
        since=parse_time(failure.get("lastTransitionTime")),
        lasting=True,
    )


def _waits_for_leaving_pods(case: Case) -> bool:
    """Tell whether a Job does nothing until its deleted Pods have ended.

    See upstream's onlyReplaceFailedPods.
    """
    return (
        dig(case.spec, "podReplacementPolicy") == "Failed"
        or dig(case.spec, "podFailurePolicy") is not None
        or bool(_true_condition(case, "SuccessCriteriaMet"))
    )


def _is_backing_off(case: Case, pods: Sequence[Case]) -> bool:
    """Tell whether a Job is waiting after a failed Pod before it makes the next.

    A failure that its podFailurePolicy ignores is not counted, but causes the same wait.
    """
    earliest = case.now - _LONGEST_BACK_OFF
    failed = [pod for pod in pods if dig(pod.status, "phase") == "Failed" or pod.object.deleting]
    if any(_ended(pod) > earliest for pod in failed):
        return True
    has_a_policy = dig(case.spec, "podFailurePolicy") is not None
    if not (failed or has_a_policy or case.status_count("failed")):
        return False
    return bool(case.tracer.activity.answers_since(case.object, case.document, earliest))


def _ended(pod: Case) -> float:
    containers = mappings_in(dig(pod.status, "containerStatuses"))
    times = (parse_time(dig(container, "state.terminated.finishedAt")) for container in containers)
    return max([pod.object.deletion_began, pod.object.created or 0, *filter(None, times)])
