"""The rules for ResourceQuotas.

They follow upstream's resourcequota.syncResourceQuota and core.QuotaV1Pod.
"""

from collections.abc import Iterator
from typing import Any

from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.rules import counting
from kstale.model import quantities
from kstale.model.decoding import Shape
from kstale.model.pod_shapes import Publisher
from kstale.model.resources import PODS, QUOTAS

NAME = "resourcequota"
USED_PODS = Duty(NAME, QUOTAS, PODS, counts_own_writes=True)
SPEC = Duty(NAME, QUOTAS, QUOTAS)
# The default of --resource-quota-sync-period, and a minute for the count itself.
_RECOUNTED_WITHIN = 6 * 60

_Amounts = dict[str, str | float]


class _Spec(Shape, frozen=True):
    hard: _Amounts | None = None
    scopes: tuple[str, ...] | None = None
    scope_selector: dict[str, Any] | None = None


class _Status(Shape, frozen=True):
    hard: _Amounts | None = None
    used: _Amounts | None = None


class _Quota(Publisher, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def used_pods(inventory: Inventory) -> Iterator[Comparison]:
    """Compare each quota's count of used Pods with the Pods that exist.

    The API server raises the count and the controller lowers it, so only too high a count is wrong.
    """
    for quota in inventory.all(QUOTAS, _Quota):
        used, owner = quota.status.used or {}, quota.metadata
        if "pods" not in used or quota.spec.scopes or quota.spec.scope_selector:
            continue
        pods = inventory.pods_in(owner.namespace)
        published = int(quantities.quantity(str(used["pods"])))
        actual, answered = sum(not pod.is_finished for pod in pods), owner.status_written
        disagreement = None
        if published > actual:
            since = counting.missed_since(
                pods, lambda pod: not pod.is_finished, published - actual, answered
            )
            is_overdue = inventory.view.now() - (answered or float("inf")) > _RECOUNTED_WITHIN
            disagreement = Disagreement(
                counting.miscount(published, actual),
                since,
                counting.status_field(QUOTAS, owner, "used.pods"),
                counting.selected("pods", owner, None),
                inputs=counting.versions(pod.metadata for pod in pods),
                # A create that was counted and then failed stays counted until the next recount.
                may_be_innocent=since is None and not is_overdue,
            )
        yield Comparison(USED_PODS, owner, published, disagreement, answered)


def limits(inventory: Inventory) -> Iterator[Comparison]:
    for quota in inventory.all(QUOTAS, _Quota):
        owner, published = quota.metadata, quota.status.hard or {}
        wanted, disagreement = quota.spec.hard or {}, None
        if changed := sorted(
            key for key in wanted | published if _differ(wanted.get(key), published.get(key))
        ):
            name = changed[0]
            spec, status = (
                (side.hard or {}).get(name, "none") for side in (quota.spec, quota.status)
            )
            disagreement = Disagreement(
                f"sets the limit on {name} to {spec}, but its status has {status}",
                owner.unseen_spec_written,
                counting.status_field(QUOTAS, owner, "hard"),
                inputs=frozenset(published.items()),
            )
        figures = frozenset(published.items())
        yield Comparison(SPEC, owner, figures, disagreement, owner.status_written)


def _differ(one: object, other: object) -> bool:
    if one == other or None in (one, other):
        return one != other
    return quantities.quantity(str(one)) != quantities.quantity(str(other))
