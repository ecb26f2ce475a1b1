"""What the rules for Deployments, ReplicaSets, StatefulSets, DaemonSets and Jobs share."""

from collections.abc import Sequence
from typing import Any

from kstale.diagnose.why.case import SETTLED, Assessment, Case, unreadable, worst_of
from kstale.diagnose.why.faults import node_health, unseen
from kstale.diagnose.why.faults.refusals import is_a_lost_race, refusal
from kstale.model import statuses
from kstale.model.answers import State
from kstale.model.documents import dig, whole_number
from kstale.model.findings import Remedy
from kstale.model.gaps import PartlyRead
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.resources import DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS, Resource
from kstale.model.summaries import Summary
from kstale.model.support.wording import count


def by_pods(
    case: Case,
    pods: Sequence[Object],
    *,
    assessments: Sequence[Assessment] = (),
    rolled_out: bool = True,
    spare: int = 0,
) -> Assessment:
    """Judge a workload by its Pods: are all of them ready, and are there as many as it wants?

    `assessments` replaces the Pods' own. `spare` is how many Pods it may keep beyond its count.
    """
    wanted, assessments = wanted_by(case), assessments or [case.assess(pod) for pod in pods]
    ready, worst = count_ready(case, pods), worst_of(assessments)
    so_far = so_many_ready(ready, wanted, worst)
    if worst.state is not State.SETTLED:
        return case.waits_for(worst, so_far, down=bool(wanted) and not ready)
    if not wanted <= len(pods) <= wanted + spare:
        return step_due(case, so_far, pods)
    return SETTLED if rolled_out else step_due(case, "has Pods left to update", pods)


def count_ready(case: Case, pods: Sequence[Object]) -> int:
    """Count the Pods that are ready as kubectl shows them, less those on a Node that is silent."""
    cases = (case.case_of(pod) for pod in pods if not pod.deleting)
    return sum(
        isinstance(pod, Case)
        and pod.condition("Ready").get("status") == "True"
        and node_health.is_believed(case, dig(pod.spec, "nodeName"))
        for pod in cases
    )


def so_many_ready(ready: int, wanted: int, worst: Assessment) -> str:
    """Say how many Pods are ready. If all are, though one is in trouble, that may not last."""
    for_now = " just now" if ready >= wanted > 0 and worst.is_trouble else ""
    return f"has {ready} of {count(wanted, 'Pod')} ready{for_now}"


def beside_its_pods(case: Case, refused: Assessment, pods: Sequence[Object]) -> Assessment:
    """Combine the refusal of new Pods with any fault of the Pods that exist."""
    ready, worst = count_ready(case, pods), worst_of(map(case.assess, pods))
    old = case.waits_for(worst, so_many_ready(ready, wanted_by(case), worst))
    both = worst_of([refused, old] if old.is_trouble else [refused])
    return both if ready else both.as_outage()


def step_due(case: Case, predicate: str, pods: Sequence[Object]) -> Assessment:
    """Judge a workload whose Pods are well, but whose controller has more to do."""
    rest = whole_number(dig(case.spec, "minReadySeconds"))
    if rest and case.tracer.activity.answers_since(case.object, case.document, case.now - rest - 1):
        return case.too_early(f"{predicate}, and waits minReadySeconds after each")
    mark = (case.object.resource_version, frozenset(pod.uid for pod in pods))
    return unseen.next_step_due(case, predicate, mark)


def refused_creates(case: Case, made: Sequence[Object], what: str = "Pods") -> Assessment | None:
    """Report a refusal from a workload's FailedCreate Events, unless it has made something since.

    This is for the types that have no condition to say so.
    """
    refusals = case.warnings(["FailedCreate"])
    newest = max((obj.created or 0 for obj in made), default=0)
    if not refusals or is_a_lost_race(refusals[0]):
        return None
    if case.now - (refusals[0].age_seconds or 0) < newest:
        return None
    return refusal(case, f"cannot create {what}", refusals[0])


def without_its_pods(case: Case, unread: Assessment, made: int) -> Assessment:
    """Judge a workload whose Pods cannot be read. If it counts none, a refusal still shows."""
    return (None if made else refused_creates(case, [])) or unread


def left_to_the_user(case: Case, updated: int) -> Assessment:
    """Report a rollout with the strategy OnDelete, which waits for the user to delete Pods."""
    words = ("owners", "tree", case.label)
    return case.assessed(
        State.PAUSED,
        Reason.PAUSED,
        f"has updated {updated} of {count(wanted_by(case), 'Pod')}, as its strategy is OnDelete",
        Remedy(
            "A Pod gets the new spec only once you delete it. To see them:",
            (case.view.commands.kstale(*words, namespace=case.object.namespace),),
        ),
    )


def parts_of(owner: Case, resource: Resource) -> list[Case] | Assessment:
    """Return what an object owns of one type, or an Assessment if that cannot be read."""
    gaps = owner.view.load([resource], owner.object.namespace)
    if not all(isinstance(gap, PartlyRead) for gap in gaps):
        return unreadable(owner.object, f"the {resource.plural} of {owner.label}")
    owned = [
        dependent
        for dependent in owner.view.index.dependents(owner.object)
        if dependent.resource == resource
    ]
    parts = [owner.case_of(obj) for obj in sorted(owned, key=lambda obj: obj.order)]
    for part in parts:
        if isinstance(part, Assessment) and part.state is State.UNKNOWN:
            return part
    return [part for part in parts if isinstance(part, Case)]


def unfinished(pods: Sequence[Case]) -> list[Case]:
    return [pod for pod in pods if dig(pod.status, "phase") not in ("Succeeded", "Failed")]


def active(pods: Sequence[Case]) -> list[Object]:
    """Return the Pods that have neither finished nor begun to be deleted."""
    return [pod.object for pod in unfinished(pods) if not pod.object.deleting]


def wanted_by(workload: Case) -> int:
    """Return how many Pods a workload is meant to have."""
    return _wanted(workload.object.resource, workload.spec, workload.status)


def looks_unwell(resource: Resource, summary: Summary) -> bool:
    """Tell `doctor` whether a workload lacks ready Pods, or is in the middle of a rollout."""
    return lacks_ready_pods(resource, summary) or _is_rolling(resource, summary)


def lacks_ready_pods(resource: Resource, summary: Summary) -> bool:
    ready = dig(summary.status, "numberReady" if resource == DAEMON_SETS else "readyReplicas")
    return whole_number(ready) < _wanted(resource, summary.spec, summary.status)


def _is_rolling(resource: Resource, summary: Summary) -> bool:
    if resource not in (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS):
        return False
    status = summary.status
    wanted = _wanted(resource, summary.spec, status)
    updated = "updatedNumberScheduled" if resource == DAEMON_SETS else "updatedReplicas"
    return (
        statuses.condition_named(status, "Progressing").get("status") == "False"
        or whole_number(dig(status, updated)) < wanted
        or whole_number(dig(status, "replicas")) > wanted
    )


def _wanted(resource: Resource, spec: Any, status: Any) -> int:
    if resource == DAEMON_SETS:
        return whole_number(dig(status, "desiredNumberScheduled"))
    return whole_number(dig(spec, "replicas"), default=1)
