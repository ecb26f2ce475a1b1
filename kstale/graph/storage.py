"""The objects that block the deletion of a claim or a volume by using it.

Explanations and delete previews both use this.
"""

from collections import defaultdict

from kstale.cluster.view import View
from kstale.graph.link import Link
from kstale.model import shapes
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.pod_shapes import Pod
from kstale.model.resources import ATTACHMENTS, CLAIMS, PODS, VOLUMES, Resource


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
        return self._links(PODS, claim.namespace, by_claim.get(claim.name, []), "mounts", claim)

    def claims_of(self, pod: Object) -> list[Object]:
        """Return the claims whose deletion this Pod blocks, as far as they could be read."""
        body = self._view.body(PODS, Pod, pod.namespace, pod.name)
        names = _protected_claims(body) if isinstance(body, Pod) else []
        claims = (self._view.object(CLAIMS, pod.namespace, name) for name in names)
        return [claim for claim in claims if isinstance(claim, Object)]

    def bindings_of(self, volume: Object) -> list[Link] | Gap:
        """Return a link from the claim that this volume is bound to, if there is one."""
        body = self._view.body(VOLUMES, shapes.PersistentVolume, None, volume.name)
        if isinstance(body, Gap):
            return body
        if isinstance(body, Missing) or body.status.phase != "Bound":
            return []
        claim = body.spec.claim_ref
        if claim is None:
            return []
        return self._links(CLAIMS, claim.namespace, [claim.name], "binds", volume)

    def attachments_of(self, volume: Object) -> list[Link] | Gap:
        attachments = self._view.bodies(ATTACHMENTS, shapes.VolumeAttachment)
        if isinstance(attachments, Gap):
            return attachments
        names = [
            each.metadata.name
            for each in attachments
            if each.spec.source.persistent_volume_name == volume.name
        ]
        return self._links(ATTACHMENTS, None, names, "attaches", volume)

    def _pod_names_by_claim(self, namespace: str | None) -> dict[str, list[str]] | Gap:
        pods = self._view.bodies(PODS, Pod, namespace)
        if isinstance(pods, Gap):
            return pods
        names = defaultdict(list)
        for pod in pods:
            for claim in _protected_claims(pod):
                names[claim].append(pod.metadata.name)
        return names

    def _links(
        self, resource: Resource, namespace: str | None, names: list[str], verb: str, target: Object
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
