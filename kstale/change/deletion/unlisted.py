"""What a delete may take unseen, because a type cannot be listed.

Such objects get no backup. If the failure may pass, as a 503 does, the delete waits for it. If it
will last, waiting is no use, so the preview names the types as a loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kstale.change.deletion.followers import NOT_SERVED, why_not_served
from kstale.cluster.view import View
from kstale.graph.backends import conversion_cause, dropped_version_cause
from kstale.model.gaps import EVERY_GROUP, NOT_IN_DUMP, Gap
from kstale.model.objects import Object
from kstale.model.resources import CONTAINERS, DEFINITIONS, EVENTS, NAMESPACES
from kstale.model.risks import Extent, Loss
from kstale.model.support.wording import listing


@dataclass
class Unlisted:
    losses: list[Loss] = field(default_factory=list)
    obstacle: str | None = None
    """The first failure that may pass."""


def unlisted_under(view: View, holders: Sequence[Object]) -> Unlisted:
    """Find the types that hide some of what these objects contain or own."""
    view, unlisted = view.with_own_gaps(), Unlisted()
    for holder in holders:
        lasting = []
        for gap in view.shared(_failures_in, *_place_under(holder)):
            if _will_last(view, gap):
                lasting.append(gap.resource)
            elif unlisted.obstacle is None:
                types = "the custom types" if gap.resource == EVERY_GROUP else gap.resource
                unlisted.obstacle = f"cannot list {types} for {holder.label}: {gap.message}"
        if lasting:
            verb = "holds" if holder.resource in CONTAINERS else "owns"
            types = listing(sorted(set(lasting)))
            message = f"any {types} that it {verb}, as those cannot be listed"
            unlisted.losses.append(Loss(holder.ref, message, Extent.UNLISTED))
    return unlisted


def _place_under(holder: Object) -> tuple[str | None, Object | None]:
    """Return where to look: a namespace, or None for all, and a CRD if only its type counts."""
    if holder.resource == DEFINITIONS:
        return None, holder
    return holder.name if holder.resource == NAMESPACES else holder.namespace, None


def _failures_in(view: View, namespace: str | None, definition: Object | None) -> list[Gap]:
    if definition is None:
        # An aggregated API that is down, most often the one for metrics, is only a gap.
        gaps = [gap for gap in view.scan(namespace) if gap.reason != "DiscoveryFailed"]
    elif kind := view.resources.defined_by(definition.name):
        gaps = view.load([kind], None)
    else:
        gaps = list(filter(None, [why_not_served(view, definition)]))
    return [gap for gap in gaps if gap.reason != NOT_IN_DUMP and gap.resource != EVENTS.name]


def _will_last(view: View, gap: Gap) -> bool:
    if gap.reason in ("Forbidden", NOT_SERVED):
        return True
    return bool(view.shared(conversion_cause, gap) or view.shared(dropped_version_cause, gap))
