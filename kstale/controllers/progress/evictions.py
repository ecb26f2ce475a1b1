"""Which PodDisruptionBudgets block a Pod's eviction, following upstream's EvictionREST.Create."""

from collections.abc import Mapping

from kstale.cluster.view import View
from kstale.model.decoding import Shape
from kstale.model.gaps import Gap
from kstale.model.objects import Identity
from kstale.model.resources import BUDGETS
from kstale.model.selectors import Selector


class _Spec(Shape, frozen=True):
    selector: Selector | None = None
    unhealthy_pod_eviction_policy: str = ""


class _Status(Shape, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class _Budget(Shape, frozen=True):
    metadata: Identity
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def lets_unready_pods_go(self) -> bool:
        is_healthy = self.status.current_healthy >= self.status.desired_healthy > 0
        return is_healthy or self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"


def budgets_of(
    view: View, namespace: str | None, labels: Mapping[str, str], phase: str, *, is_ready: bool
) -> list[Identity]:
    """Return the budgets that block the eviction of such a Pod.

    A Pod that matches several budgets cannot be evicted, whatever each allows.
    """
    listed = view.bodies(BUDGETS, _Budget, namespace)
    if isinstance(listed, Gap) or phase in ("Pending", "Succeeded", "Failed"):
        return []
    own = [each for each in listed if each.spec.selector and each.spec.selector.matches(labels)]
    if len(own) == 1:
        allows = own[0].status.disruptions_allowed > 0
        if allows or (not is_ready and own[0].lets_unready_pods_go):
            return []
    return [each.metadata for each in own]
