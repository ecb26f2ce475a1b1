"""What a delete takes for good, although it saves a backup. It is named before and after."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from kstale.cluster.view import View
from kstale.deletion.backup_choice import is_remade
from kstale.model import shapes
from kstale.model.documents import Document, DocumentMetadata, dig, loosely
from kstale.model.objects import Object, by_type
from kstale.model.resources import (
    ACCOUNTS,
    ATTACHMENTS,
    CLAIMS,
    JOBS,
    SECRETS,
    SERVICES,
    VOLUMES,
    Resource,
)
from kstale.model.risks import Loss
from kstale.support.parallel import in_parallel

_REVISIONS = ("replicasets.apps", "controllerrevisions.apps")
_EXPOSED = ("LoadBalancer", "NodePort")
_NEVER = {
    SECRETS.name: "the data is never saved, and an empty Secret would pass for the real one",
    ATTACHMENTS.name: "Kubernetes attaches a volume again when a Pod needs it",
    "volumesnapshots.snapshot.storage.k8s.io": "that would take a new snapshot under the old name",
}


def losses_of(view: View, going: Sequence[Object], named: Collection[str]) -> list[Loss]:
    """Whole objects first, then the parts of those that do come back."""
    view = view.with_own_gaps()
    # There can be hundreds of custom types, and each takes a request.
    with_status = (o for o in going if o.resource.status_subresource and not o.resource.built_in)
    in_parallel(lambda alike: [_document(view, each) for each in alike], by_type(with_status))
    whole, parts = [], []
    revisions = Counter(
        owner.uid for each in going if each.resource.name in _REVISIONS for owner in each.owners
    )
    for each in going:
        if reason := _why_lost(view, each, is_named=each.uid in named):
            whole.append(Loss(each.ref, reason))
        elif part := _lost_part(view, each, revisions[each.uid]):
            parts.append(Loss(each.ref, f"only {part}"))
    return whole + parts


def why_never_restored(resource: Resource, spec: Any) -> str | None:
    if resource == VOLUMES and dig(spec, "persistentVolumeReclaimPolicy") != "Retain":
        return "the reclaim policy is not Retain, so the disk may go too"
    return _NEVER.get(resource.name)


def _why_lost(view: View, target: Object, *, is_named: bool) -> str | None:
    if target.resource == JOBS and not is_named and is_remade(view, target):
        return "a CronJob makes new Jobs, and not these again"
    if target.resource == CLAIMS:
        return _why_claim_is_lost(view, target)
    spec = loosely(_document(view, target).spec) if target.resource == VOLUMES else None
    return why_never_restored(target.resource, spec)


def _why_claim_is_lost(view: View, claim: Object) -> str | None:
    name = dig(loosely(_document(view, claim).spec), "volumeName")
    volume = view.body(VOLUMES, shapes.PersistentVolume, None, name) if name else None
    if isinstance(volume, shapes.PersistentVolume):
        if volume.spec.persistent_volume_reclaim_policy == "Retain":
            return None
        return "the volume is not retained"
    return "a claim returns only to a retained volume, and none is seen"


def _lost_part(view: View, target: Object, revisions: int) -> str | None:
    resource = target.resource
    if not resource.built_in:
        # The server drops it from a new object, unless the type has no subresource for it.
        has_status = resource.status_subresource and loosely(_document(view, target).status)
        return "the status" if has_status else None
    if resource == SERVICES:
        is_exposed = dig(loosely(_document(view, target).spec), "type") in _EXPOSED
        return (
            "the outside address and the node ports, unless you chose them" if is_exposed else None
        )
    if resource == ACCOUNTS and target.name == "default":
        has_settings = loosely(_document(view, target).image_pull_secrets)
        return "the pull secrets, if Kubernetes makes a bare one first" if has_settings else None
    return "the rollout history" if revisions > 1 else None


def _document(view: View, target: Object) -> Document:
    found = view.body(target.resource, Document, target.namespace, target.name)
    return found if isinstance(found, Document) else Document(DocumentMetadata())
