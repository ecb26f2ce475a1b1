"""What a delete destroys beyond the objects that it names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kstale.cluster.view import View
from kstale.controllers import catalogue
from kstale.model import shapes
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import CLAIMS, NAMESPACES, VOLUMES
from kstale.model.risks import Risk
from kstale.support.wording import listing


def risks_of(view: View, doomed: Sequence[Object]) -> list[Risk]:
    risks = _erased_volumes(view, doomed)
    for each in doomed:
        for entry in filter(None, map(catalogue.look_up, each.finalizers)):
            if entry.also_deletes:
                message = (
                    f"{entry.handler} also deletes {entry.also_deletes}. "
                    "No reference shows that, so it is not listed here"
                )
                risks.append(Risk("ExternalDelete", each.ref, message))
    return list(dict.fromkeys(risks))


def in_terminating_namespace(view: View, survivors: Sequence[Object]) -> list[Risk]:
    message = "surviving this delete is no help: the namespace is being deleted, and takes it along"
    risks = []
    for each in survivors:
        namespace = view.index.named(NAMESPACES, None, each.namespace or "")
        if namespace is not None and namespace.deleting:
            risks.append(Risk("NamespaceDeleting", each.ref, message))
    return risks


def _erased_volumes(view: View, doomed: Sequence[Object]) -> list[Risk]:
    storage = {each.uid: each for each in doomed if each.resource in (CLAIMS, VOLUMES)}
    volumes = view.bodies(VOLUMES, shapes.PersistentVolume) if storage else []
    if isinstance(volumes, Gap):
        message = "data may be at risk: the volume's reclaim policy could not be read"
        return [Risk("DataLoss", each.ref, message) for each in storage.values()]
    risks = []
    for volume in volumes:
        claim, policy = volume.spec.claim_ref, volume.spec.persistent_volume_reclaim_policy
        holder = storage.get(claim.uid if claim else "") or storage.get(volume.metadata.uid)
        if holder and policy in ("Delete", "Recycle"):
            message = f"data is at risk: the volume will be erased (reclaim policy {policy})"
            risks.append(Risk("DataLoss", holder.ref, message))
    return risks


def warnings_of(risks: Iterable[Risk]) -> list[str]:
    """One sentence for each kind of harm."""
    labels = defaultdict(list)
    for risk in risks:
        labels[risk.message].append(risk.object.label)
    return [f"With {listing(names)}, {message}." for message, names in labels.items()]
