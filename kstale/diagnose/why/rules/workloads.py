"""What the rules for the built-in workloads share."""

from collections.abc import Sequence

from kstale.diagnose.why.assessment import (
    SETTLED,
    Assessment,
    Subject,
    WhyTrace,
    unreadable,
    worst_of,
)
from kstale.diagnose.why.rules.refusals import is_a_lost_race, refusal
from kstale.diagnose.why.rules.unseen import next_step_due, warnings_about
from kstale.model.documents import dig, whole_number
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import DAEMON_SETS, Resource
from kstale.model.support.wording import count


def by_pods(
    trace: WhyTrace,
    subject: Subject,
    pods: Sequence[Object],
    *,
    assessments: Sequence[Assessment] = (),
    rolled_out: bool = True,
    spare: int = 0,
) -> Assessment:
    """`spare` is how many Pods it may keep beyond those that it wants."""
    wanted, assessments = wanted_by(subject), assessments or [trace.as_part(pod) for pod in pods]
    ready = sum(each.state is State.SETTLED for each in assessments)
    so_far = f"has {ready} of {count(wanted, 'Pod')} ready"
    if ready < len(pods):
        return subject.waits_for(worst_of(assessments), so_far, down=bool(wanted) and not ready)
    if not wanted <= len(pods) <= wanted + spare:
        return step_due(trace, subject, so_far, pods)
    return SETTLED if rolled_out else step_due(trace, subject, "has Pods left to update", pods)


def beside_its_pods(
    trace: WhyTrace, subject: Subject, refused: Assessment, pods: Sequence[Object]
) -> Assessment:
    """New Pods are refused, and the old ones may have a fault of their own."""
    assessments = [trace.as_part(pod) for pod in pods]
    ready = sum(each.state is State.SETTLED for each in assessments)
    so_far = f"has {ready} of {count(wanted_by(subject), 'Pod')} ready"
    old = subject.waits_for(worst_of(assessments), so_far)
    both = worst_of([refused, old] if old.is_trouble else [refused])
    return both if ready else both.as_outage()


def step_due(
    trace: WhyTrace, subject: Subject, predicate: str, pods: Sequence[Object]
) -> Assessment:
    rest = whole_number(dig(subject.spec, "minReadySeconds"))
    if rest and trace.activity.answers_since(
        subject.object, subject.document, trace.now - rest - 1
    ):
        return subject.in_progress(f"{predicate}, and waits minReadySeconds after each")
    mark = (subject.object.resource_version, frozenset(pod.uid for pod in pods))
    return next_step_due(trace, subject, predicate, mark)


def refused_creates(
    trace: WhyTrace, subject: Subject, made: Sequence[Object], what: str = "Pods"
) -> Assessment | None:
    """For a workload with no condition for it. Anything made since shows that it is over."""
    refusals = warnings_about(trace, subject.object, ["FailedCreate"])
    newest = max((each.created or 0 for each in made), default=0)
    if not refusals or is_a_lost_race(refusals[0]):
        return None
    if trace.now - (refusals[0].age_seconds or 0) < newest:
        return None
    return refusal(trace, subject, f"cannot create {what}", refusals[0])


def left_to_the_user(trace: WhyTrace, subject: Subject, updated: int) -> Assessment:
    words = ("owners", "tree", subject.label)
    return subject.assessed(
        State.PAUSED,
        Reason.PAUSED,
        f"has updated {updated} of {count(wanted_by(subject), 'Pod')}, as its strategy is OnDelete",
        Remedy(
            "A Pod gets the new spec only once you delete it. To see them:",
            (trace.view.commands.kstale(*words, namespace=subject.object.namespace),),
        ),
    )


def parts_of(trace: WhyTrace, owner: Subject, resource: Resource) -> list[Subject] | Assessment:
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


def unfinished(pods: Sequence[Subject]) -> list[Subject]:
    return [pod for pod in pods if dig(pod.status, "phase") not in ("Succeeded", "Failed")]


def active(pods: Sequence[Subject]) -> list[Object]:
    return [pod.object for pod in unfinished(pods) if not pod.object.deleting]


def wanted_by(subject: Subject) -> int:
    if subject.object.resource == DAEMON_SETS:
        return figure(subject, "desiredNumberScheduled")
    return whole_number(dig(subject.spec, "replicas"), default=1)


def figure(subject: Subject, name: str) -> int:
    return whole_number(dig(subject.status, name))
