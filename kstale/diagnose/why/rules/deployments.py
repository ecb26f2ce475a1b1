"""A Deployment, by its current ReplicaSet."""

from collections.abc import Sequence

from kstale.controllers.progress.pauses import Pause
from kstale.controllers.progress.specs import is_unseen
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace, worst_of
from kstale.diagnose.why.rules.deadlocks import with_deadlock
from kstale.diagnose.why.rules.refusals import refusal
from kstale.diagnose.why.rules.statuses import paused
from kstale.diagnose.why.rules.unseen import spec_not_seen
from kstale.diagnose.why.rules.workloads import figure, parts_of, step_due, wanted_by
from kstale.model.documents import dig
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import PODS, REPLICA_SETS
from kstale.model.statuses import Readiness, condition_named, reading_of
from kstale.model.support.durations import parse_time
from kstale.model.support.wording import count

REVISION = "deployment.kubernetes.io/revision"


def deployment(trace: WhyTrace, subject: Subject) -> Assessment:
    progress = condition_named(subject.status, "Progressing")
    quote = quote_reading(reading_of(Readiness.FAILED, progress), trace.now)
    pause = _pause(trace, subject)
    if progress.get("reason") == "ReplicaSetCreateError" and not pause:
        return refusal(trace, subject, "cannot create its ReplicaSet", quote)
    if is_unseen(trace.view, subject.object.resource, subject.document):
        return pause or spec_not_seen(trace, subject)
    revisions = parts_of(trace, subject, REPLICA_SETS)
    if isinstance(revisions, Assessment):
        return pause or revisions

    own = subject.document.annotations(REVISION)
    current = [each for each in revisions if each.document.annotations(REVISION) == own]
    old = [each for each in revisions if each not in current]
    worst = _by_revisions(trace, subject, current, old)
    wanted, updated = wanted_by(subject), figure(subject, "updatedReplicas")
    so_far, down = _so_far(trace, subject, revisions) if worst.causes else (_counts(subject), False)
    if pause:
        # A pause does not excuse the Pods that run.
        return worst_of([pause, subject.waits_for(worst, so_far, down=down)])
    if not worst.is_trouble and progress.get("reason") == "ProgressDeadlineExceeded":
        return subject.assessed(
            State.BLOCKED,
            Reason.DEADLINE_EXCEEDED,
            f"{so_far}, and has passed its deadline",
            Remedy("See how far it got:", (subject.kubectl(trace.view, "describe"),)),
            quotes=[quote],
            below=worst.causes,
            since=parse_time(progress.get("lastTransitionTime")),
            down=down,
        )
    if worst.state is not State.SETTLED:
        return subject.waits_for(worst, so_far, down=down)
    rolled_out = updated == figure(subject, "replicas") == wanted
    if rolled_out and figure(subject, "availableReplicas") >= wanted and (current or not wanted):
        return SETTLED
    return step_due(trace, subject, so_far, ())


def _pause(trace: WhyTrace, subject: Subject) -> Assessment | None:
    """A paused Deployment still scales, so only a new template waits."""
    is_behind = figure(subject, "updatedReplicas") < max(figure(subject, "replicas"), 1)
    if not (dig(subject.spec, "paused") is True and wanted_by(subject) and is_behind):
        return None
    resume = trace.view.commands.kubectl(
        "rollout", "resume", subject.label, namespace=subject.object.namespace
    )
    return paused(subject, Pause(subject.object.ref, "spec.paused", resume))


def _by_revisions(
    trace: WhyTrace, subject: Subject, current: Sequence[Subject], old: Sequence[Subject]
) -> Assessment:
    parts = [trace.as_part(each.object) for each in current]
    serving = [each for each in old if wanted_by(each)]
    if serving and current:
        parts = [with_deadlock(trace, subject, serving, each) for each in parts]
    # A fault of the old Pods is on its way out, unless no new Pod can be made at all.
    if any(each.is_trouble for each in parts) and not figure(subject, "updatedReplicas"):
        parts += (each for each in (trace.as_part(rs.object) for rs in serving) if each.is_trouble)
    is_rolling = figure(subject, "updatedReplicas") != wanted_by(subject)
    if dig(subject.spec, "strategy.type") == "Recreate" and is_rolling:
        parts += (trace.as_part(pod) for pod in _pods_of(trace, old) if pod.deleting)
    return worst_of(parts)


def _counts(subject: Subject, ready: int | None = None) -> str:
    wanted, updated = count(wanted_by(subject), "Pod"), figure(subject, "updatedReplicas")
    ready = figure(subject, "readyReplicas") if ready is None else ready
    if ready and figure(subject, "replicas") > updated:
        return f"has updated {updated} of {wanted}"
    return f"has {ready} of {wanted} ready"


def _so_far(trace: WhyTrace, subject: Subject, revisions: Sequence[Subject]) -> tuple[str, bool]:
    """And whether it is down. Its own count may include Pods on a Node that has died."""
    ready = figure(subject, "readyReplicas")
    if ready:
        staying = (pod for pod in _pods_of(trace, revisions) if not pod.deleting)
        ready = min(ready, sum(_is_serving(trace, pod) for pod in staying))
    return _counts(subject, ready), not ready and bool(wanted_by(subject))


def _is_serving(trace: WhyTrace, pod: Object) -> bool:
    found = trace.subject(pod)
    is_running = isinstance(found, Subject) and dig(found.status, "phase") == "Running"
    return is_running and trace.as_part(pod).state in (State.SETTLED, State.UNKNOWN)


def _pods_of(trace: WhyTrace, revisions: Sequence[Subject]) -> list[Object]:
    for each in revisions[:1]:
        trace.view.objects(PODS, each.object.namespace)
    owned = (pod for each in revisions for pod in trace.view.index.dependents(each.object))
    return [each for each in owned if each.resource == PODS]
