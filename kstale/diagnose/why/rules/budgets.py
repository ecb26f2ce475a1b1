"""The rule for a PodDisruptionBudget.

A budget that allows no disruption is only doing its job, until a drain waits for it. The rule for
Nodes asks `budgets_in_the_way` too, so that both give the same answer.
"""

from collections import defaultdict
from collections.abc import Sequence

from kstale.controllers.progress.rules.budgets import budgets_of
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import SETTLED, Assessment, Case, unreadable, worst_of
from kstale.diagnose.why.faults import unseen
from kstale.graph.references import Reference, look_up
from kstale.model import selectors
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Quote, Remedy
from kstale.model.gaps import Unreadable
from kstale.model.objects import Object
from kstale.model.placement import Node
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.resources import BUDGETS, NODES, PODS
from kstale.model.support.clock import parse_time
from kstale.model.support.wording import count, listing

BUDGET_FAILING = "BudgetFailing"
# The disruption controller has to know how many Pods an owner wants, and these do not say.
_WITHOUT_A_SCALE = ("Job", "DaemonSet", "Node")


@registry.rule(
    BUDGETS,
    reads={
        BUDGETS: """
            spec.minAvailable status.disruptionsAllowed status.disruptedPods.*
            status.currentHealthy status.desiredHealthy status.expectedPods
        """,
        NODES: "spec.unschedulable",
    },
    reasons=[BUDGET_FAILING],
)
def budget(case: Case) -> Assessment:
    """Judge a budget by whether it can count its Pods, and whether it holds up a drain."""
    if failing := failing_budget(case):
        return failing
    try:
        pods = selected_by(case)
    except Unreadable as error:
        case.view.note(error.gap)
        return unreadable(case.object, f"the Pods of {case.label}")
    names = {pod.spec.node_name for pod in pods} - {""}
    allowed = case.status_count("disruptionsAllowed")
    # While it allows none, all depends on whether a Node is being drained.
    view = case.optional if allowed else case.view
    nodes = [view.body(NODES, Node, None, name) for name in sorted(names)]
    cordoned = {node.metadata.name for node in nodes if isinstance(node, Node) and node.is_cordoned}
    leaving = [pod for pod in pods if pod.spec.node_name in cordoned and not pod.stays_on_its_node]
    refusal = worst_of(budgets_in_the_way(case, leaving))
    if refusal.state is not State.SETTLED:
        predicate = f"holds up the drain of node/{min(pod.spec.node_name for pod in leaving)}"
        return case.assessed(refusal.state, Reason.WAITING, predicate, below=refusal.causes)
    if not pods:
        case.note(f"{case.label} selects no Pod, and so protects none.")
    elif not allowed:
        case.note(f"{case.label} allows no disruption now, so a drain would wait for it.")
    return Assessment(State.SETTLED, decided_by=Quote("status.disruptionsAllowed", str(allowed)))


def budgets_in_the_way(case: Case, pods: Sequence[Pod]) -> list[Assessment]:
    """Report each budget that would refuse to let one of these Pods be evicted."""
    held: dict[tuple[Object, ...], list[Pod]] = defaultdict(list)
    for pod in (pod for pod in pods if pod.is_active):
        place, labels = pod.metadata.namespace, pod.metadata.labels or {}
        refusing = budgets_of(case.view, place, labels, pod.status.phase, is_ready=pod.is_ready)
        found = (case.view.object(BUDGETS, place, identity.name) for identity in refusing)
        held[tuple(obj for obj in found if isinstance(obj, Object))].append(pod)
    return [_refusal(case, budgets, own) for budgets, own in held.items() if budgets]


def _refusal(case: Case, budgets: Sequence[Object], pods: Sequence[Pod]) -> Assessment:
    budget = case.case_of(budgets[0])
    if isinstance(budget, Assessment):
        return budget
    names = listing((f"pod/{pod.metadata.name}" for pod in pods), 1)
    edit = (budget.kubectl("edit"),)
    predicate = f"in {budget.object.namespace} allows no disruption of {names}"
    remedy = Remedy("Add a replica, or relax the budget:", edit)
    below = unseen.miscounted(budget) or failing_budget(budget) or SETTLED
    healthy, needed = budget.status_count("currentHealthy"), budget.status_count("desiredHealthy")
    if len(budgets) > 1:
        others, below = listing(obj.label for obj in budgets[1:]), SETTLED
        predicate = f"in {budget.object.namespace} and {others} both select {names}"
        predicate += ", and no Pod with two budgets can be evicted"
        remedy = Remedy("Let only one of them select it:", edit)
    elif not below.causes and needed >= budget.status_count("expectedPods"):
        predicate += (
            ": it wants " + ("its one Pod" if needed == 1 else f"all {needed} Pods") + " to stay up"
        )
        if not isinstance(dig(budget.spec, "minAvailable"), int):
            remedy = Remedy("Relax the budget. More replicas would not help:", edit)
    elif not below.causes:
        predicate += f": it wants {needed} to stay up, and {count(healthy, 'is', 'are')} healthy"
        below = _unhealthy(budget)
    return budget.assessed(
        State.BLOCKED if below.state is State.SETTLED else below.state,
        Reason.BUDGET_BLOCKS_DRAIN,
        predicate,
        remedy,
        below=below.causes,
        since=_held_since(budget, pods),
    )


def _held_since(budget: Case, pods: Sequence[Pod]) -> float | None:
    """Return since when a budget has held up a drain. However old, it did no harm before that."""
    nodes = (budget.optional.body(NODES, Node, None, pod.spec.node_name) for pod in pods)
    cordons = [node.cordoned_at for node in nodes if isinstance(node, Node) and node.cordoned_at]
    refusing = parse_time(budget.condition("DisruptionAllowed").get("lastTransitionTime"))
    return max(min(cordons), refusing or 0) if cordons else None


def selected_by(budget: Case) -> list[Pod]:
    """Return the Pods that a budget selects. Raises Unreadable if Pods cannot be listed."""
    selector = selectors.selector_in(budget.spec)
    namespace = budget.object.namespace
    return [] if selector is None else budget.inventory.pods_matching(namespace, selector)


def failing_budget(budget: Case) -> Assessment | None:
    """Report a budget whose controller cannot count its Pods. It then allows no eviction."""
    allowed = budget.condition("DisruptionAllowed")
    if allowed.get("reason") != "SyncFailed":
        return None
    can_list = budget.inventory.has_pods
    owned = [(pod, pod.metadata.owner) for pod in selected_by(budget)] if can_list else []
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
        BUDGET_FAILING,
        "cannot count its Pods" + (f", as it also selects {listing(odd, 1)}" if odd else ""),
        Remedy(
            "Narrow its selector, or give minAvailable as a number:",
            (budget.kubectl("edit"),),
        ),
        quotes=[budget.quote(allowed)],
        since=parse_time(allowed.get("lastTransitionTime")),
    )


def _unhealthy(budget: Case) -> Assessment:
    """Explain why a budget has too few healthy Pods.

    This asks about the Pods' owners, which can also say why a Pod was never made.
    """
    references = []
    for pod in selected_by(budget) if budget.inventory.has_pods else ():
        owner = pod.metadata.owner
        kind = budget.view.resources.of_kind(owner.api_version, owner.kind) if owner else None
        name = owner.name if owner and kind and kind.built_in else pod.metadata.name
        resource = kind if kind and kind.built_in else PODS
        references.append(Reference(resource, pod.metadata.namespace, name, "selects"))
    found = (look_up(budget.view, reference) for reference in dict.fromkeys(references))
    worst = worst_of(budget.assess(obj) for obj in found if isinstance(obj, Object))
    # An eviction that was just granted counts against it before its Pod begins to go.
    if worst.state is State.SETTLED and dig(budget.status, "disruptedPods"):
        return budget.too_early("has just granted an eviction")
    return worst
