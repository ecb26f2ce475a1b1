"""The built-in workloads, each down to its Pods."""

from collections.abc import Sequence

from kstale.causes.quotes import quote_reading
from kstale.model.documents import dig, whole_number
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.resources import DAEMON_SETS, JOBS, PODS, REPLICA_SETS, Resource
from kstale.model.statuses import Readiness, condition_named, reading_of
from kstale.progress.pauses import Pause, pause_in_spec
from kstale.progress.rules.workloads import JOB_CONTROLLER
from kstale.progress.specs import is_unseen
from kstale.support.wording import count
from kstale.why.assessment import (
    SETTLED,
    Assessment,
    State,
    Subject,
    WhyTrace,
    unreadable,
    worst_of,
)
from kstale.why.rules.refusals import refusal
from kstale.why.rules.statuses import paused
from kstale.why.rules.unseen import next_step_due, spec_not_seen, warnings_about

_REVISION = "deployment.kubernetes.io/revision"


def deployment(trace: WhyTrace, subject: Subject) -> Assessment:
    wanted, updated = _wanted(subject), _figure(subject, "updatedReplicas")
    rolled_out = updated == _figure(subject, "replicas") == wanted
    # A paused Deployment still scales, so only a new template waits.
    holds_a_rollout = wanted and updated < max(_figure(subject, "replicas"), 1)
    if dig(subject.spec, "paused") is True and holds_a_rollout:
        resume = trace.view.commands.kubectl(
            "rollout", "resume", subject.label, namespace=subject.object.namespace
        )
        return paused(subject, Pause(subject.object.ref, "spec.paused", resume))
    progress = condition_named(subject.status, "Progressing")
    quote = quote_reading(reading_of(Readiness.FAILED, progress), trace.now)
    if progress.get("reason") == "ReplicaSetCreateError":
        return refusal(trace, subject, "cannot create its ReplicaSet", quote)
    if is_unseen(trace.view, subject.object.resource, subject.document):
        return spec_not_seen(trace, subject)

    revisions = _parts(trace, subject, REPLICA_SETS)
    if isinstance(revisions, Assessment):
        return revisions
    own = subject.document.annotations(_REVISION)
    current = [each for each in revisions if each.document.annotations(_REVISION) == own]
    parts = [trace.as_part(each.object) for each in current]
    if dig(subject.spec, "strategy.type") == "Recreate" and not rolled_out:
        parts += _leaving_pods(trace, [each.object for each in revisions if each not in current])
    ready = _figure(subject, "readyReplicas")
    progress_so_far = f"has {ready} of {count(wanted, 'Pod')} ready"
    if not rolled_out and _figure(subject, "replicas") > updated:
        progress_so_far = f"has updated {updated} of {count(wanted, 'Pod')}"
    worst = worst_of(parts)
    if not worst.is_trouble and progress.get("reason") == "ProgressDeadlineExceeded":
        return subject.assessed(
            State.BLOCKED,
            Reason.DEADLINE_EXCEEDED,
            f"{progress_so_far}, and has passed its deadline",
            Remedy("See how far it got:", (subject.kubectl(trace.view, "describe"),)),
            quotes=[quote],
            below=worst.causes,
        )
    if worst.state is not State.SETTLED:
        return subject.waits_for(worst, progress_so_far)
    if rolled_out and _figure(subject, "availableReplicas") >= wanted and (current or not wanted):
        return SETTLED
    return _step_due(trace, subject, progress_so_far, ())


def replica_set(trace: WhyTrace, subject: Subject) -> Assessment:
    if is_unseen(trace.view, subject.object.resource, subject.document):
        return spec_not_seen(trace, subject)
    failure = condition_named(subject.status, "ReplicaFailure")
    if failure.get("status") == "True":
        verb = "delete" if failure.get("reason") == "FailedDelete" else "create"
        quote = quote_reading(reading_of(Readiness.FAILED, failure), trace.now)
        return refusal(trace, subject, f"cannot {verb} Pods", quote)
    pods = _parts(trace, subject, PODS)
    if isinstance(pods, Assessment):
        return pods
    # It replaces a Pod as soon as that begins to go.
    active = [pod.object for pod in _unfinished(pods) if not pod.object.deleting]
    return _by_pods(trace, subject, active, rolled_out=True)


def pod_set(trace: WhyTrace, subject: Subject) -> Assessment:
    """A StatefulSet or a DaemonSet. Either waits for a Pod to go before it makes the next."""
    if is_unseen(trace.view, subject.object.resource, subject.document):
        return spec_not_seen(trace, subject)
    pods = _parts(trace, subject, PODS)
    if isinstance(pods, Assessment):
        return pods
    present, wanted = [pod.object for pod in _unfinished(pods)], _wanted(subject)
    if len(present) < wanted and (refused := _refused_creates(trace, subject, present)):
        return refused
    per_node = subject.object.resource == DAEMON_SETS
    updated = _figure(subject, "updatedNumberScheduled" if per_node else "updatedReplicas")
    held_back = whole_number(dig(subject.spec, "updateStrategy.rollingUpdate.partition"))
    by_hand = dig(subject.spec, "updateStrategy.type") == "OnDelete"
    assessment = _by_pods(
        trace, subject, present, rolled_out=by_hand or updated >= wanted - held_back
    )
    if assessment.state is State.SETTLED and by_hand and updated < wanted:
        return subject.assessed(
            State.PAUSED,
            Reason.PAUSED,
            f"has updated {updated} of {count(wanted, 'Pod')}, as its strategy is OnDelete",
            Remedy(
                "A Pod gets the new spec only once you delete it. To see them:",
                (
                    trace.view.commands.kstale(
                        "owners", "tree", subject.label, namespace=subject.object.namespace
                    ),
                ),
            ),
        )
    return assessment


def job(trace: WhyTrace, subject: Subject) -> Assessment:
    if condition_named(subject.status, "Complete").get("status") == "True":
        return SETTLED
    failure = condition_named(subject.status, "Failed")
    if failure.get("status") == "True":
        return subject.assessed(
            State.BLOCKED,
            Reason.JOB_FAILED,
            "has failed, and will not try again",
            Remedy("See what its Pod said:", (subject.kubectl(trace.view, "logs", "--tail=50"),)),
            quotes=[quote_reading(reading_of(Readiness.FAILED, failure), trace.now)],
        )
    if dig(subject.spec, "suspend") is True:
        return paused(subject, pause_in_spec(trace.view.commands, subject.object.ref, "suspend"))
    pods = _parts(trace, subject, PODS)
    if isinstance(pods, Assessment):
        return pods
    active = [pod.object for pod in _unfinished(pods) if not pod.object.deleting]
    if not active and (refused := _refused_creates(trace, subject, [pod.object for pod in pods])):
        return refused
    worst = worst_of(map(trace.as_part, active))
    if worst.state is not State.SETTLED:
        return subject.waits_for(worst, "has not finished")
    # After a failed Pod it backs off for up to 6 minutes.
    backing_off = _figure(subject, "failed") and _moved_within(trace, subject, 7 * 60)
    if (
        active
        or backing_off
        or dig(subject.spec, "parallelism") == 0
        or dig(subject.spec, "managedBy") not in (None, JOB_CONTROLLER)
    ):
        return subject.assessed(State.PROGRESSING, Reason.IN_PROGRESS, "is running")
    return _step_due(trace, subject, "has no running Pod", [pod.object for pod in pods])


def cron_job(trace: WhyTrace, subject: Subject) -> Assessment:
    if dig(subject.spec, "suspend") is True:
        return paused(subject, pause_in_spec(trace.view.commands, subject.object.ref, "suspend"))
    runs = _parts(trace, subject, JOBS)
    if isinstance(runs, Assessment):
        return runs
    newest = max((run.object for run in runs), key=lambda run: run.created or 0, default=None)
    last = trace.as_part(newest) if newest else SETTLED
    if last.state is not State.SETTLED:
        return subject.waits_for(
            last, "has trouble in its latest Job" if last.is_trouble else "is running a Job"
        )
    so_far = "its last Job succeeded" if newest else "it has no Job"
    return subject.assessed(
        State.UNKNOWN,
        Reason.STATUS_UNCLEAR,
        f"does not say which spec its controller has seen; {so_far}",
        Remedy("Compare its last run with its schedule:", (subject.kubectl(trace.view, "get"),)),
        quotes=warnings_about(trace, subject.object)[:1],
    )


def _by_pods(
    trace: WhyTrace, subject: Subject, pods: Sequence[Object], *, rolled_out: bool
) -> Assessment:
    wanted, assessments = _wanted(subject), [trace.as_part(pod) for pod in pods]
    ready = sum(each.state is State.SETTLED for each in assessments)
    so_far = f"has {ready} of {count(wanted, 'Pod')} ready"
    if ready < len(pods):
        return subject.waits_for(worst_of(assessments), so_far)
    if len(pods) != wanted:
        return _step_due(trace, subject, so_far, pods)
    return SETTLED if rolled_out else _step_due(trace, subject, "has Pods left to update", pods)


def _step_due(
    trace: WhyTrace, subject: Subject, predicate: str, pods: Sequence[Object]
) -> Assessment:
    rest = whole_number(dig(subject.spec, "minReadySeconds"))
    if rest and _moved_within(trace, subject, rest + 1):
        waiting = f"{predicate}, and waits minReadySeconds after each"
        return subject.assessed(State.PROGRESSING, Reason.IN_PROGRESS, waiting)
    mark = (subject.object.resource_version, frozenset(pod.uid for pod in pods))
    return next_step_due(trace, subject, predicate, mark)


def _moved_within(trace: WhyTrace, subject: Subject, seconds: float) -> bool:
    activity = trace.activity
    return bool(activity.answers_since(subject.object, subject.document, trace.now - seconds))


def _refused_creates(
    trace: WhyTrace, subject: Subject, pods: Sequence[Object]
) -> Assessment | None:
    """These workloads have no condition for it. A Pod that was made since shows that it is over."""
    refusals = warnings_about(trace, subject.object, ["FailedCreate"])
    newest_pod = max((pod.created or 0 for pod in pods), default=0)
    if refusals and trace.now - (refusals[0].age_seconds or 0) >= newest_pod:
        return refusal(trace, subject, "cannot create Pods", refusals[0])
    return None


def _leaving_pods(trace: WhyTrace, owners: Sequence[Object]) -> list[Assessment]:
    for owner in owners:
        trace.view.objects(PODS, owner.namespace)
    pods = (pod for owner in owners for pod in trace.view.index.dependents(owner))
    return [trace.as_part(pod) for pod in pods if pod.deleting]


def _parts(trace: WhyTrace, owner: Subject, resource: Resource) -> list[Subject] | Assessment:
    if isinstance(trace.view.objects(resource, owner.object.namespace), Gap):
        return unreadable(owner.object, f"the {resource.plural} of {owner.label}")
    owned = [
        each for each in trace.view.index.dependents(owner.object) if each.resource == resource
    ]
    parts = [trace.subject(each) for each in sorted(owned, key=lambda each: each.order)]
    for part in parts:
        if isinstance(part, Assessment) and part.state is State.UNKNOWN:
            return part
    return [part for part in parts if isinstance(part, Subject)]


def _unfinished(pods: Sequence[Subject]) -> list[Subject]:
    return [pod for pod in pods if dig(pod.status, "phase") not in ("Succeeded", "Failed")]


def _wanted(subject: Subject) -> int:
    if subject.object.resource == DAEMON_SETS:
        return _figure(subject, "desiredNumberScheduled")
    return whole_number(dig(subject.spec, "replicas"), default=1)


def _figure(subject: Subject, name: str) -> int:
    return whole_number(dig(subject.status, name))
