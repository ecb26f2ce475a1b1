"""The rule for a bound claim, whose volume must name it in turn. See upstream's syncBoundClaim."""

from collections.abc import Iterator

from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty, Lookup
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.rules import counting
from kstale.model.decoding import Shape
from kstale.model.pod_shapes import Publisher
from kstale.model.resources import CLAIMS, VOLUMES
from kstale.model.shapes import ObjectStatus, PersistentVolume

NAME = "persistentvolume-binder"
# A changed volume does not wake its claim, which waits for the next of these rounds.
_SYNC_PERIOD = 15
CLAIMED_VOLUME = Duty(NAME, CLAIMS, VOLUMES, batching=_SYNC_PERIOD)


class _ClaimSpec(Shape, frozen=True):
    volume_name: str = ""


class _Claim(Publisher, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()
    status: ObjectStatus = ObjectStatus()


def bound_claims(inventory: Inventory) -> Iterator[Comparison]:
    """Compare each bound claim with its volume. One that has lost it must say Lost."""
    bound = [
        claim
        for claim in inventory.all(CLAIMS, _Claim)
        if claim.status.phase == "Bound" and claim.spec.volume_name
    ]
    if not bound or inventory.view.is_partial(VOLUMES):
        return
    volumes = {volume.metadata.name: volume for volume in inventory.all(VOLUMES, PersistentVolume)}
    for claim in bound:
        metadata, label = claim.metadata, f"persistentvolume/{claim.spec.volume_name}"
        disagreement = None
        if fault := _fault_of(volumes.get(claim.spec.volume_name), metadata.uid):
            disagreement = Disagreement(
                f"says that it is bound to {label}, which {fault}",
                published_at=counting.status_field(CLAIMS, metadata, "phase"),
                truth_at=Lookup(("get", label), None),
            )
        yield Comparison(CLAIMED_VOLUME, metadata, "Bound", disagreement, metadata.status_written)


def _fault_of(volume: PersistentVolume | None, claim_uid: str) -> str | None:
    if volume is None:
        return "is gone"
    holder = volume.spec.claim_ref
    is_anothers = holder is not None and holder.uid not in ("", claim_uid)
    return "is reserved for another claim" if is_anothers else None
