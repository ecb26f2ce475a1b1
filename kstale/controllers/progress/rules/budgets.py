"""The rules for PodDisruptionBudgets, following upstream's disruption controller."""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers.progress.comparison import Comparison, Duty
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.rules.counting import Figure, compare_generation, compare_pods
from kstale.model.decoding import Shape
from kstale.model.objects import Identity
from kstale.model.pod_shapes import Pod, Publisher, Status
from kstale.model.resources import BUDGETS, PODS
from kstale.model.selectors import Selector

HEALTHY_PODS = Duty("disruption", BUDGETS, PODS)
SPEC = Duty("disruption", BUDGETS, BUDGETS)


class _Spec(Shape, frozen=True):
    selector: Selector | None = None
    unhealthy_pod_eviction_policy: str = ""


class _Status(Status, frozen=True):
    observed_generation: int = 0
    current_healthy: int | None = None
    desired_healthy: int = 0
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] | None = None


class _Budget(Publisher, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def is_failing(self) -> bool:
        """Whether its sync fails, in which case it updates neither counts nor generation."""
        allowed = self.status.condition("DisruptionAllowed")
        return allowed is not None and allowed.reason == "SyncFailed"

    @property
    def lets_unready_pods_go(self) -> bool:
        is_healthy = (self.status.current_healthy or 0) >= self.status.desired_healthy > 0
        return is_healthy or self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"


def healthy_pods(inventory: Inventory) -> Iterator[Comparison]:
    budgets = [(budget, _selected(inventory, budget)) for budget in inventory.all(BUDGETS, _Budget)]
    covering = Counter(pod.metadata.uid for _, pods in budgets for pod in pods)
    for budget, pods in budgets:
        is_current = budget.status.observed_generation >= budget.metadata.generation
        # A change to a Pod wakes only one of its budgets (getPdbForPod).
        is_shared = any(covering[pod.metadata.uid] > 1 for pod in pods)
        published = budget.status.current_healthy
        if is_current and published is not None and not (is_shared or budget.is_failing):
            yield _compare(inventory, budget, published, pods)


def specs(inventory: Inventory) -> Iterator[Comparison]:
    for budget in inventory.all(BUDGETS, _Budget):
        if not budget.is_failing:
            yield compare_generation(SPEC, budget.metadata, budget.status.observed_generation)


def _compare(inventory: Inventory, budget: _Budget, published: int, pods: list[Pod]) -> Comparison:
    evicted = budget.status.disrupted_pods or {}

    def is_healthy(pod: Pod) -> bool:
        return pod.is_ready and not pod.is_deleting and pod.metadata.name not in evicted

    figure = Figure("currentHealthy", published, is_healthy, "healthy")
    found = compare_pods(HEALTHY_PODS, budget.metadata, budget.spec.selector, pods, [figure])
    if found.disagreement is None:
        return found
    # The controller is not woken when a Pod stops matching, and removing a label leaves no
    # timestamp. So a ready Pod outside the selector may explain a surplus.
    own = {pod.metadata.uid for pod in pods}
    neighbours = inventory.pods_in(budget.metadata.namespace)
    is_innocent = (
        found.disagreement.since is None
        and published > sum(map(is_healthy, pods))
        and any(pod.is_ready and pod.metadata.uid not in own for pod in neighbours)
    )
    # The budget controller creates no Pods, so a new Pod is not a step that it took.
    disagreement = replace(found.disagreement, may_be_innocent=is_innocent, steps=frozenset())
    return replace(found, disagreement=disagreement)


def _selected(inventory: Inventory, budget: _Budget) -> list[Pod]:
    selector = budget.spec.selector
    return [] if selector is None else inventory.pods_matching(budget.metadata.namespace, selector)


# Which PodDisruptionBudgets block a Pod's eviction, following upstream's EvictionREST.Create.


def budgets_of(
    view: View, namespace: str | None, labels: Mapping[str, str], phase: str, *, is_ready: bool
) -> list[Identity]:
    """Return the budgets that block the eviction of such a Pod.

    A Pod that matches several budgets cannot be evicted, whatever each allows.
    """
    listed = view.maybe(BUDGETS, _Budget, namespace)
    if phase in ("Pending", "Succeeded", "Failed"):
        return []
    own = [
        budget for budget in listed if budget.spec.selector and budget.spec.selector.matches(labels)
    ]
    if len(own) == 1:
        allows = own[0].status.disruptions_allowed > 0
        if allows or (not is_ready and own[0].lets_unready_pods_go):
            return []
    return [budget.metadata for budget in own]
