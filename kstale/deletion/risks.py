"""What a delete destroys beyond the objects that it names."""

from collections.abc import Sequence

from kstale.finalizers import catalogue
from kstale.finalizers.evidence import Evidence
from kstale.kube.objects import Object
from kstale.kube.resources import CLAIMS, VOLUMES
from kstale.kube.shapes import PersistentVolume
from kstale.support.wording import listing


def risks_of(evidence: Evidence, doomed: Sequence[Object]) -> list[str]:
    warnings = []
    storage = {each.uid: each for each in doomed if each.resource in (CLAIMS, VOLUMES)}
    volumes = evidence.listed(VOLUMES, PersistentVolume) if storage else []
    if volumes is None:
        names = listing(each.label for each in storage.values())
        warnings.append(
            f"Data may be at risk: the reclaim policy behind {names} could not be read."
        )
    destroyed = []
    for volume in volumes or ():
        claim = volume.spec.claim_ref
        holder = storage.get(claim.uid if claim else "") or storage.get(volume.metadata.uid)
        if holder and volume.spec.persistent_volume_reclaim_policy in ("Delete", "Recycle"):
            destroyed.append(
                f"{holder.label} (reclaim policy {volume.spec.persistent_volume_reclaim_policy})"
            )
    if destroyed:
        warnings.append(f"Data at risk: the volume behind {listing(destroyed)} will be erased.")

    by_handler: dict[str, list[str]] = {}
    for each in doomed:
        for entry in filter(None, map(catalogue.look_up, each.finalizers)):
            if entry.also_deletes:
                what = f"{entry.handler} also deletes {entry.also_deletes}"
                by_handler.setdefault(what, []).append(each.label)
    for what, labels in by_handler.items():
        warnings.append(
            f"With {listing(labels)}, {what}. No reference shows that, so it is not listed here."
        )
    return warnings
