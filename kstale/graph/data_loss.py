"""Finding the PersistentVolumes whose data would be erased if some objects were deleted."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kstale.cluster.view import View
from kstale.graph.ownership import Ownership
from kstale.graph.storage import StorageLinks
from kstale.model import shapes
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.resources import CLAIMS, DEFINITIONS, NAMESPACES, PODS, VOLUMES
from kstale.model.risks import Risk

_MAY_BE_AT_RISK = "data may be at risk"
_ERASING = ("Delete", "Recycle")
RETAIN = '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'


class DataLoss:
    def __init__(self, view: View, storage: StorageLinks) -> None:
        self._view = view
        self._storage = storage

    @functools.cached_property
    def _volumes(self) -> dict[str, shapes.PersistentVolume] | Gap:
        """The volumes whose reclaim policy erases data, by their own UID and by their claim's."""
        volumes = self._view.bodies(VOLUMES, shapes.PersistentVolume)
        if isinstance(volumes, Gap):
            return volumes
        erasing = [v for v in volumes if v.spec.persistent_volume_reclaim_policy in _ERASING]
        by_claim = {v.spec.claim_ref.uid: v for v in erasing if v.spec.claim_ref}
        return by_claim | {volume.metadata.uid: volume for volume in erasing}

    def if_gone(self, doomed: Sequence[Object]) -> list[Risk]:
        """Return a risk for each volume that is erased once these objects are gone.

        That covers the claims and volumes among them, and any claim that is already being deleted
        and that only their Pods still hold back.
        """
        storage = {each.uid: (each, "") for each in doomed if each.resource in (CLAIMS, VOLUMES)}
        for claim, pod in self._released_claims(doomed):
            storage.setdefault(
                claim.uid, (claim, f", which is being deleted and which only {pod.label} keeps,")
            )
        volumes = self._volumes if storage else {}
        if isinstance(volumes, Gap):
            message = f"{_MAY_BE_AT_RISK}: the reclaim policy of its volume could not be read"
            return [
                Risk("DataLoss", each.ref, message, is_certain=False)
                for each, _ in storage.values()
            ]
        risks: dict[Ref, Risk] = {}
        for uid, (holder, clause) in storage.items():
            if volume := volumes.get(uid):
                ref, policy = (
                    volume.metadata.ref(VOLUMES),
                    volume.spec.persistent_volume_reclaim_policy,
                )
                whose = (
                    f"the data of {holder.label}{clause}"
                    if holder.resource == CLAIMS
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
        if target.resource in (VOLUMES, NAMESPACES, DEFINITIONS):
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
            return any(owner.uid not in index.objects for each in above for owner in each.owners)

        claims = list(filter(has_unread_owner, index.of_type(CLAIMS, target.namespace)))
        message = f"{_MAY_BE_AT_RISK}: an owner of its claim could not be read"
        return [replace(risk, message=message, is_certain=False) for risk in self.if_gone(claims)]

    def _has_claims(self, namespace: str | None) -> bool:
        """Tell whether a namespace has claims. Most have none, which saves a wider scan."""
        self._view.preload(CLAIMS, namespace)
        return self._view.index.has_any(CLAIMS, namespace)

    def _released_claims(self, doomed: Sequence[Object]) -> Iterator[tuple[Object, Object]]:
        going = {each.uid for each in doomed}
        for pod in (each for each in doomed if each.resource == PODS):
            for claim in self._storage.claims_of(pod):
                mounts = self._storage.mounts_of(claim) if self._is_deleted(claim) else []
                pods = [] if isinstance(mounts, Gap) else [mount.source for mount in mounts]
                if pods and all(each.uid in going or each.deleting for each in pods):
                    yield claim, pod

    def _is_deleted(self, claim: Object) -> bool:
        namespace = self._view.index.named(NAMESPACES, None, claim.namespace or "")
        return claim.deleting or (namespace is not None and namespace.deleting)
