"""Holding a refusal by a quota against what that quota has now."""

import re
from decimal import Decimal

from kstale.controllers.progress.rules.quotas import used_pods
from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.unseen import miscounted
from kstale.model.documents import dig
from kstale.model.quantities import quantity
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State


def amounts_in(refusal: str, part: str) -> dict[str, Decimal]:
    """`part` is requested, used or limited, as upstream's resourcequota.CheckRequest words it."""
    found = re.search(rf"\b{part}: (\S+)", refusal)
    pairs = (each.partition("=") for each in found[1].split(",")) if found else ()
    return {name: quantity(amount) for name, _, amount in pairs if name}


def has_room_for(quota: Subject, refusal: str) -> bool:
    hard, used = (dig(quota.status, side) or {} for side in ("hard", "used"))
    requested = amounts_in(refusal, "requested")
    return bool(requested) and all(
        name not in hard or quantity(str(used.get(name))) + amount <= quantity(str(hard[name]))
        for name, amount in requested.items()
    )


def wrong_count(trace: WhyTrace, quota: Subject) -> Assessment | None:
    """It counts Pods that are gone, or has not taken up its new limits."""
    if sure := miscounted(trace, quota):
        return sure
    found = trace.inventory(quota.object.namespace).results_of(used_pods).get(quota.object.uid)
    if found is None or found.disagreement is None:
        return None
    if not trace.is_overdue(quota.object, found.published):
        return quota.in_progress(found.disagreement.text)
    return quota.assessed(
        State.BLOCKED,
        Reason.QUOTA_MISCOUNTED,
        f"{found.disagreement.text}: its controller is behind",
        Remedy(
            "Do not raise the quota. Its controller counts again within 5 minutes. To test it:",
            (trace.view.commands.kstale("lag", namespace=quota.object.namespace),),
        ),
    )
