"""Claims and volumes: what blocks their deletion, and whose data it would erase.

Explanations and delete previews both use this.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.graph.ownership import Ownership
from kstale.graph.references import Link
from kstale.model import resources, shapes
from kstale.model.documents import Document
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, Ref
from kstale.model.pod_shapes import Pod
from kstale.model.risks import Risk

_MAY_BE_AT_RISK = "data may be at risk"
_ERASING = ("Delete", "Recycle")
RETAIN = '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'
_IS_THE_DEFAULT = "storageclass.kubernetes.io/is-default-class"


def is_default_class(storage_class: Document) -> bool:
    return "true" in storage_class.annotations(_IS_THE_DEFAULT).values()


class StorageLinks:
    def __init__(self, view: View) -> None:
        self._view = view
        self._mounts: dict[str | None, dict[str, list[str]] | Gap] = {}

    def mounts_of(self, claim: Object) -> list[Link] | Gap:
        """Return links from the Pods that block this claim's deletion."""
        if claim.namespace not in self._mounts:
            self._mounts[claim.namespace] = self._pod_names_by_claim(claim.namespace)
        by_claim = self._mounts[claim.namespace]
        if isinstance(by_claim, Gap):
            return by_claim
        return self._links(
            resources.PODS, claim.namespace, by_claim.get(claim.name, []), "mounts", claim
        )

    def claims_of(self, pod: Object) -> list[Object]:
        """Return the claims whose deletion this Pod blocks, as far as they could be read."""
        body = self._view.body(resources.PODS, Pod, pod.namespace, pod.name)
        names = _protected_claims(body) if isinstance(body, Pod) else []
        claims = (self._view.object(resources.CLAIMS, pod.namespace, name) for name in names)
        return [claim for claim in claims if isinstance(claim, Object)]

    def bindings_of(self, volume: Object) -> list[Link] | Gap:
        """Return a link from the claim that this volume is bound to, if there is one."""
        body = self._view.body(resources.VOLUMES, shapes.PersistentVolume, None, volume.name)
        if isinstance(body, Gap):
            return body
        if isinstance(body, Missing) or body.status.phase != "Bound":
            return []
        claim = body.spec.claim_ref
        if claim is None:
            return []
        return self._links(resources.CLAIMS, claim.namespace, [claim.name], "binds", volume)

    def attachments_of(self, volume: Object) -> list[Link] | Gap:
        attachments = self._view.bodies(resources.ATTACHMENTS, shapes.VolumeAttachment)
        if isinstance(attachments, Gap):
            return attachments
        names = [
            attachment.metadata.name
            for attachment in attachments
            if attachment.spec.source.persistent_volume_name == volume.name
        ]
        return self._links(resources.ATTACHMENTS, None, names, "attaches", volume)

    def _pod_names_by_claim(self, namespace: str | None) -> dict[str, list[str]] | Gap:
        pods = self._view.bodies(resources.PODS, Pod, namespace)
        if isinstance(pods, Gap):
            return pods
        names = defaultdict(list)
        for pod in pods:
            for claim in _protected_claims(pod):
                names[claim].append(pod.metadata.name)
        return names

    def _links(
        self,
        resource: resources.Resource,
        namespace: str | None,
        names: list[str],
        verb: str,
        target: Object,
    ) -> list[Link] | Gap:
        if names:
            # One list answers for every name. If it fails, each is fetched singly below.
            self._view.preload(resource, namespace)
        links = []
        for name in names:
            source = self._view.object(resource, namespace, name)
            if isinstance(source, Gap):
                return source
            if isinstance(source, Object):
                links.append(Link(source, verb, target))
        return links


def _protected_claims(pod: Pod) -> list[str]:
    """Return the claims that a Pod keeps from being deleted. It does so once it is scheduled."""
    has_stopped = pod.metadata.deletion_grace_period_seconds == 0
    names = []
    for volume in (pod.spec.volumes or ()) if pod.spec.node_name else ():
        if volume.persistent_volume_claim:
            names.append(volume.persistent_volume_claim.claim_name)
        elif not has_stopped:
            names.append(f"{pod.metadata.name}-{volume.name}")  # An ephemeral volume's claim.
    return list(dict.fromkeys(names))


# Finding the PersistentVolumes whose data would be erased if some objects were deleted.


class DataLoss:
    def __init__(self, view: View, storage: StorageLinks) -> None:
        self._view = view
        self._storage = storage

    @functools.cached_property
    def _volumes(self) -> dict[str, shapes.PersistentVolume] | Gap:
        """The volumes whose reclaim policy erases data, by their own UID and by their claim's."""
        volumes = self._view.bodies(resources.VOLUMES, shapes.PersistentVolume)
        if isinstance(volumes, Gap):
            return volumes
        erasing = [
            volume for volume in volumes if volume.spec.persistent_volume_reclaim_policy in _ERASING
        ]
        by_claim = {
            volume.spec.claim_ref.uid: volume for volume in erasing if volume.spec.claim_ref
        }
        return by_claim | {volume.metadata.uid: volume for volume in erasing}

    def if_gone(self, doomed: Sequence[Object]) -> list[Risk]:
        """Return a risk for each volume that is erased once these objects are gone.

        That covers the claims and volumes among them, and any claim that is already being deleted
        and that only their Pods still hold back.
        """
        storage = {
            obj.uid: (obj, "")
            for obj in doomed
            if obj.resource in (resources.CLAIMS, resources.VOLUMES)
        }
        for claim, pod in self._released_claims(doomed):
            storage.setdefault(
                claim.uid, (claim, f", which is being deleted and which only {pod.label} keeps,")
            )
        volumes = self._volumes if storage else {}
        if isinstance(volumes, Gap):
            message = f"{_MAY_BE_AT_RISK}: the reclaim policy of its volume could not be read"
            return [
                Risk("DataLoss", obj.ref, message, is_certain=False) for obj, _ in storage.values()
            ]
        risks: dict[Ref, Risk] = {}
        for uid, (holder, clause) in storage.items():
            if volume := volumes.get(uid):
                ref, policy = (
                    volume.metadata.ref(resources.VOLUMES),
                    volume.spec.persistent_volume_reclaim_policy,
                )
                whose = (
                    f"the data of {holder.label}{clause}"
                    if holder.resource == resources.CLAIMS
                    else "its data"
                )
                retain = self._view.commands.kubectl("patch", ref.label, "-p", RETAIN)
                message = f"{whose} will be erased (reclaim policy {policy})"
                risks.setdefault(ref, Risk("DataLoss", ref, message, fix=(retain,)))
        return list(risks.values())

    def all_under(self, target: Object, *, thorough: bool) -> list[Object]:
        """Return an object and all its dependents, which may be deleted with it.

        Unless `thorough`, return nothing if its namespace has no claims.
        """
        if target.resource in (resources.VOLUMES, resources.NAMESPACES, resources.DEFINITIONS):
            return []  # Their contents are explained one by one.
        if not (thorough or self._has_claims(target.namespace)):
            return []
        ownership = Ownership(self._view)
        ownership.load_around(target)
        return ownership.descendants([target])

    def out_of_sight(self, target: Object) -> list[Risk]:
        """Return risks for claims that may belong to the target through an unreadable owner."""
        ownership, index = Ownership(self._view), self._view.index
        if not ownership.load_around(target):
            return []

        def has_unread_owner(claim: Object) -> bool:
            above = ownership.ancestors([claim])
            return any(owner.uid not in index.objects for obj in above for owner in obj.owners)

        claims = list(filter(has_unread_owner, index.of_type(resources.CLAIMS, target.namespace)))
        message = f"{_MAY_BE_AT_RISK}: an owner of its claim could not be read"
        return [replace(risk, message=message, is_certain=False) for risk in self.if_gone(claims)]

    def _has_claims(self, namespace: str | None) -> bool:
        """Tell whether a namespace has claims. Most have none, which saves a wider scan."""
        self._view.preload(resources.CLAIMS, namespace)
        return self._view.index.has_any(resources.CLAIMS, namespace)

    def _released_claims(self, doomed: Sequence[Object]) -> Iterator[tuple[Object, Object]]:
        going = {obj.uid for obj in doomed}
        for pod in (obj for obj in doomed if obj.resource == resources.PODS):
            for claim in self._storage.claims_of(pod):
                mounts = self._storage.mounts_of(claim) if self._is_deleted(claim) else []
                pods = [] if isinstance(mounts, Gap) else [mount.source for mount in mounts]
                if pods and all(pod.uid in going or pod.deleting for pod in pods):
                    yield claim, pod

    def _is_deleted(self, claim: Object) -> bool:
        namespace = self._view.index.named(resources.NAMESPACES, None, claim.namespace or "")
        return claim.deleting or (namespace is not None and namespace.deleting)
