"""The budgets that refuse an eviction, and why they do."""

from collections import defaultdict
from collections.abc import Sequence

from kstale.controllers.progress.evictions import budgets_of
from kstale.controllers.progress.shapes import Pod
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace, worst_of
from kstale.diagnose.why.rules.unseen import miscounted
from kstale.diagnose.why.rules.workloads import figure
from kstale.graph.references import Reference, look_up
from kstale.model.documents import dig
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import BUDGETS, PODS
from kstale.model.selectors import selector_in
from kstale.model.statuses import Readiness, condition_named, reading_of
from kstale.model.support.durations import parse_time
from kstale.model.support.wording import count, listing

# The disruption controller has to know how many Pods an owner wants, and these do not say.
_WITHOUT_A_SCALE = ("Job", "DaemonSet", "Node")


def budgets_in_the_way(trace: WhyTrace, pods: Sequence[Pod]) -> list[Assessment]:
    held: dict[tuple[Object, ...], list[Pod]] = defaultdict(list)
    for pod in (each for each in pods if each.is_active):
        place, labels = pod.metadata.namespace, pod.metadata.labels or {}
        refusing = budgets_of(trace.view, place, labels, pod.status.phase, is_ready=pod.is_ready)
        found = (trace.view.object(BUDGETS, place, each.name) for each in refusing)
        held[tuple(each for each in found if isinstance(each, Object))].append(pod)
    return [_refusal(trace, budgets, own) for budgets, own in held.items() if budgets]


def _refusal(trace: WhyTrace, budgets: Sequence[Object], pods: Sequence[Pod]) -> Assessment:
    budget = trace.subject(budgets[0])
    if isinstance(budget, Assessment):
        return budget
    names = listing((f"pod/{pod.metadata.name}" for pod in pods), 1)
    edit = (budget.kubectl(trace.view, "edit"),)
    allowed = condition_named(budget.status, "DisruptionAllowed")
    predicate = f"in {budget.object.namespace} allows no disruption of {names}"
    remedy = Remedy("Add a replica, or relax the budget:", edit)
    below = miscounted(trace, budget) or failing_budget(trace, budget) or SETTLED
    healthy, needed = figure(budget, "currentHealthy"), figure(budget, "desiredHealthy")
    if len(budgets) > 1:
        others, below = listing(each.label for each in budgets[1:]), SETTLED
        predicate += f", as {others} selects it too, and no Pod with two budgets can be evicted"
        remedy = Remedy("Let only one of them select it:", edit)
    elif not below.causes and needed >= figure(budget, "expectedPods"):
        predicate += (
            ": it wants " + ("its one Pod" if needed == 1 else f"all {needed} Pods") + " to stay up"
        )
        if not isinstance(dig(budget.spec, "minAvailable"), int):
            remedy = Remedy("Relax the budget. More replicas would not help:", edit)
    elif not below.causes:
        predicate += f": it wants {needed} to stay up, and {count(healthy, 'is', 'are')} healthy"
        below = _unhealthy(trace, budget)
    return budget.assessed(
        State.BLOCKED if below.state is State.SETTLED else below.state,
        Reason.BUDGET_BLOCKS_DRAIN,
        predicate,
        remedy,
        below=below.causes,
        since=parse_time(allowed.get("lastTransitionTime")),
    )


def selected_by(trace: WhyTrace, budget: Subject) -> list[Pod]:
    """Raises Unlisted."""
    selector = selector_in(budget.spec)
    namespace = budget.object.namespace
    return [] if selector is None else trace.inventory(namespace).pods_matching(namespace, selector)


def failing_budget(trace: WhyTrace, budget: Subject) -> Assessment | None:
    """Its controller cannot count, and then allows nothing."""
    allowed = condition_named(budget.status, "DisruptionAllowed")
    if allowed.get("reason") != "SyncFailed":
        return None
    can_list = trace.inventory(budget.object.namespace).has_pods
    owned = [(pod, pod.metadata.owner) for pod in selected_by(trace, budget)] if can_list else []
    said = str(allowed.get("message"))
    odd = [
        f"pod/{pod.metadata.name} of {owner.kind.lower()}/{owner.name}"
        for pod, owner in owned
        if owner
        and (
            owner.kind in _WITHOUT_A_SCALE
            or pod.metadata.name in said
            or f"{owner.kind.lower()}s." in said
        )
    ]
    return budget.assessed(
        State.BLOCKED,
        Reason.BUDGET_FAILING,
        "cannot count its Pods" + (f", as it also selects {listing(odd, 1)}" if odd else ""),
        Remedy(
            "Narrow its selector, or give minAvailable as a number:",
            (budget.kubectl(trace.view, "edit"),),
        ),
        quotes=[quote_reading(reading_of(Readiness.FAILED, allowed), trace.now)],
        since=parse_time(allowed.get("lastTransitionTime")),
    )


def _unhealthy(trace: WhyTrace, budget: Subject) -> Assessment:
    """By their owners, which also answer for a Pod that was never made."""
    references = []
    for pod in (
        selected_by(trace, budget) if trace.inventory(budget.object.namespace).has_pods else ()
    ):
        owner = pod.metadata.owner
        kind = trace.view.resources.of_kind(owner.api_version, owner.kind) if owner else None
        name = owner.name if owner and kind and kind.built_in else pod.metadata.name
        resource = kind if kind and kind.built_in else PODS
        references.append(Reference(resource, pod.metadata.namespace, name, "selects"))
    found = (look_up(trace.view, each) for each in dict.fromkeys(references))
    worst = worst_of(trace.as_part(each) for each in found if isinstance(each, Object))
    # An eviction that was just granted counts against it before its Pod begins to go.
    if worst.state is State.SETTLED and dig(budget.status, "disruptedPods"):
        return budget.in_progress("has just granted an eviction")
    return worst
