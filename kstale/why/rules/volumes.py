"""A PersistentVolume, and why the claim that names one cannot have it."""

import json

from kstale.links.references import Reference
from kstale.model.causes import Cause, Quote
from kstale.model.documents import dig
from kstale.model.objects import Identity
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.resources import CLAIMS, VOLUMES
from kstale.model.shapes import PersistentVolume
from kstale.why.assessment import Assessment, State, Subject, WhyTrace
from kstale.why.rules.references import absent
from kstale.why.rules.statuses import by_status


def volume(trace: WhyTrace, subject: Subject) -> Assessment:
    is_kept = dig(subject.spec, "persistentVolumeReclaimPolicy") == "Retain"
    if not (is_kept and dig(subject.status, "phase") == "Released"):
        return by_status(trace, subject)
    trace.notes.add(
        f"{subject.label} keeps the data of a deleted claim, and binds to no other by itself."
    )
    return Assessment(State.SETTLED, decided_by=Quote("status.phase", "Released"))


def volume_withheld(trace: WhyTrace, claim: Subject) -> list[Cause]:
    """Upstream's IsVolumeBoundToClaim: a reservation without a UID goes by the name."""
    name = dig(claim.spec, "volumeName")
    if not name:
        return []
    found = trace.optional.body(VOLUMES, PersistentVolume, None, name)
    if not isinstance(found, PersistentVolume):
        return absent(trace.optional, [Reference(VOLUMES, None, name, "binds")])
    holder, own = found.spec.claim_ref, claim.object
    if holder is None or (
        (holder.namespace, holder.name) == (own.namespace, own.name) and holder.uid in ("", own.uid)
    ):
        return []
    ref = found.metadata.ref(VOLUMES)
    if found.status.phase in ("Released", "Failed"):
        predicate = "is still reserved for a claim that was deleted"
        remedy = _handing_over(trace, claim, found, holder)
    else:
        predicate = f"is reserved for {holder.ref(CLAIMS)}"
        remedy = _another_volume(trace, "A volume serves only one claim.")
    return [Cause(Reason.VOLUME_RESERVED, ref, f"{ref.label} {predicate}", remedy)]


def _handing_over(
    trace: WhyTrace, claim: Subject, released: PersistentVolume, former: Identity
) -> Remedy:
    if released.spec.persistent_volume_reclaim_policy != "Retain":
        return _another_volume(trace, "Its reclaim policy is to erase it, which may have begun.")
    # Merely clearing the reservation would let any claim of that size take the data.
    heir = {"namespace": claim.object.namespace, "name": claim.object.name, "uid": claim.object.uid}
    patch = [
        {"op": "test", "path": "/spec/claimRef/uid", "value": former.uid},
        {"op": "replace", "path": "/spec/claimRef", "value": heir},
    ]
    label, text = released.metadata.ref(VOLUMES).label, json.dumps(patch, separators=(",", ":"))
    return Remedy(
        f"It holds the data of the former {former.ref(CLAIMS)}. If the new claim may have that:",
        (trace.view.commands.kubectl("patch", label, "--type=json", "-p", text),),
    )


def _another_volume(trace: WhyTrace, reason: str) -> Remedy:
    return Remedy(
        f"{reason} Make a new claim that names another, or none. To see them all:",
        (trace.view.commands.kubectl("get", "persistentvolumes"),),
    )
