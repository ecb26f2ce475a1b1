"""The rule for a PersistentVolume, and the reasons why a claim cannot have the one it names."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case
from kstale.diagnose.why.faults import references
from kstale.diagnose.why.rules import any_type
from kstale.graph.references import Reference, is_missing
from kstale.graph.storage import RETAIN
from kstale.model import quantities
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Finding, Quote, Remedy
from kstale.model.objects import Identity, Object
from kstale.model.reasons import Reason
from kstale.model.resources import CLAIMS, VOLUMES
from kstale.model.shapes import PersistentVolume, VolumeSpec
from kstale.model.support.commands import Commands
from kstale.model.support.wording import listing

VOLUME_RESERVED = "VolumeReserved"
VOLUME_UNFIT = "VolumeUnfit"
_ANOTHER = "names another volume or no volume. To list the volumes:"


@registry.rule(
    VOLUMES,
    reads={VOLUMES: "spec.persistentVolumeReclaimPolicy"},
    suspect=any_type.looks_unwell,
    reasons=[VOLUME_RESERVED, VOLUME_UNFIT],
)
def volume(case: Case) -> Assessment:
    """Judge a volume by its status. One that is released and retained is as it should be."""
    if dig(case.status, "phase") != "Released":
        return any_type.by_status(case)
    if dig(case.spec, "persistentVolumeReclaimPolicy") == "Retain":
        case.note(
            f"{case.label} keeps the data of a deleted claim, and binds to no other by itself."
        )
        return Assessment(State.SETTLED, decided_by=Quote("status.phase", "Released"))
    return case.assessed(
        State.UNKNOWN,
        Reason.STATUS_UNCLEAR,
        "has lost its claim, and waits for its provisioner to erase it",
        case.describe(),
        quotes=case.warnings()[:1],
    )


def volume_withheld(claim: Case, name: str) -> list[Finding]:
    """Return why a claim cannot bind to the volume of this name."""
    view, commands = claim.optional, claim.view.commands
    see_all = (commands.kubectl("get", "persistentvolumes"),)
    found, body = view.object(VOLUMES, None, name), view.body(VOLUMES, PersistentVolume, None, name)
    if not (isinstance(found, Object) and isinstance(body, PersistentVolume)):
        remedy = Remedy(f"Create it, or replace the claim with one that {_ANOTHER}", see_all)
        missing = references.absent(view, [Reference(VOLUMES, None, name, "binds")])
        return [replace(cause, remedy=remedy) for cause in missing]

    def because(reason: str, predicate: str, remedy: Remedy) -> list[Finding]:
        return [Finding(reason, found.ref, f"{found.label} {predicate}", remedy)]

    holder = body.spec.claim_ref
    if holder and _is_reserved_for(holder, claim.object):
        return []
    if found.deleted is not None:
        remedy = Remedy(
            f"That cannot be undone. Replace the claim with one that {_ANOTHER}", see_all
        )
        return because(VOLUME_UNFIT, "is being deleted", remedy)
    is_released = body.status.phase in ("Released", "Failed")
    # A claim that fits would gain nothing if the volume is another's, or is about to be erased.
    is_on_offer = holder is None or (is_released and _is_retained(body))
    if is_on_offer and (misfits := list(_misfits(body.spec, claim))):
        remedy = Remedy(f"Replace the claim with one that fits, or that {_ANOTHER}", see_all)
        return because(VOLUME_UNFIT, "; it ".join(misfits), remedy)
    if holder is None:
        return []
    if is_released:
        remedy = _handing_over(commands, claim.object, body, holder)
        return because(VOLUME_RESERVED, "is still reserved for a claim that was deleted", remedy)
    predicate = f"is reserved for {holder.ref(CLAIMS)}"
    remedy = Remedy(
        f"A volume serves only one claim. Replace this with one that {_ANOTHER}", see_all
    )
    if is_missing(view, Reference(CLAIMS, holder.namespace, holder.name, "reserves")):
        predicate += ", which does not exist"
        edit = commands.kubectl("edit", found.label)
        remedy = Remedy("If that is a mistake, correct its claimRef:", (edit,))
    return because(VOLUME_RESERVED, predicate, remedy)


def nearest_free_volume(claim: Case) -> list[Finding]:
    """Explain why the closest free volume of a claim's class does not suit it."""
    if dig(claim.spec, "selector") is not None:
        return []  # That may rule out any of them.
    own_class = dig(claim.spec, "storageClassName") or ""
    free = [
        (list(_misfits(volume.spec, claim)), volume.metadata.ref(VOLUMES))
        for volume in claim.optional.maybe(VOLUMES, PersistentVolume)
        if volume.status.phase == "Available" and volume.spec.claim_ref is None
        if volume.spec.storage_class_name == own_class
    ]
    misfits, ref = min(free, key=lambda one: len(one[0]), default=([], None))
    if not (misfits and ref):
        return []
    remedy = Remedy(
        "Add a volume that fits, or replace the claim with one that this volume fits:",
        (claim.view.commands.kubectl("get", "persistentvolumes"),),
    )
    return [Finding(VOLUME_UNFIT, ref, f"{ref.label} is free, but {'; it '.join(misfits)}", remedy)]


def _is_reserved_for(holder: Identity, claim: Object) -> bool:
    """Tell whether a claimRef means this claim, as upstream's IsVolumeBoundToClaim does."""
    has_its_name = (holder.namespace, holder.name) == (claim.namespace, claim.name)
    return has_its_name and holder.uid in ("", claim.uid)


def _is_retained(volume: PersistentVolume) -> bool:
    return volume.spec.persistent_volume_reclaim_policy == "Retain"


def _misfits(volume: VolumeSpec, claim: Case) -> Iterator[str]:
    """Yield each way in which a volume is not what a claim asks for.

    This follows upstream's checkVolumeSatisfyClaim, which is skipped for a reserved volume.
    """
    classes = {
        "class": (volume.storage_class_name, "storageClassName"),
        "attributes class": (volume.volume_attributes_class_name, "volumeAttributesClassName"),
    }
    for what, (own, field) in classes.items():
        if own != (wanted := dig(claim.spec, field) or ""):
            has = f"the {what} {own}" if own else f"no {what}"
            yield f"has {has}, and the claim asks for {wanted or 'none'}"
    if volume.capacity is None:
        return
    size, asked = volume.capacity.get("storage", "0"), dig(claim.spec, "resources.requests.storage")
    if quantities.quantity(size) < quantities.quantity(str(asked)):
        yield f"has {size}, and the claim asks for {asked}"
    if volume.volume_mode != (mode := dig(claim.spec, "volumeMode") or "Filesystem"):
        yield f"has the mode {volume.volume_mode}, and the claim asks for {mode}"
    if lacking := [
        mode for mode in dig(claim.spec, "accessModes") or () if mode not in volume.access_modes
    ]:
        yield f"does not offer {listing(lacking)}, which the claim asks for"


def _handing_over(
    commands: Commands, claim: Object, released: PersistentVolume, former: Identity
) -> Remedy:
    """Advise how to give a released volume, and its data, to a new claim."""
    label = released.metadata.ref(VOLUMES).label
    if not _is_retained(released):
        advice = "Its policy is to erase it, which may have begun. To keep what is left:"
        return Remedy(advice, (commands.kubectl("patch", label, "-p", RETAIN),))
    if released.spec.capacity is None:
        live = commands.kstale("why", claim.label, namespace=claim.namespace, live=True)
        return Remedy("The snapshot does not say whether it fits. Ask the cluster:", (live,))
    # Merely clearing the reservation would let any claim of that size take the data.
    heir = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
    patch = [
        {"op": "test", "path": "/spec/claimRef/uid", "value": former.uid},
        {"op": "replace", "path": "/spec/claimRef", "value": heir},
    ]
    text = json.dumps(patch, separators=(",", ":"))
    return Remedy(
        f"It holds the data of the former {former.ref(CLAIMS)}. If the new claim may have that:",
        (commands.kubectl("patch", label, "--type=json", "-p", text),),
    )
