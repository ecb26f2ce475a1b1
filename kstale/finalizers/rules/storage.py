"""Claims, volumes and attachments."""

from kstale.finalizers.causes import Cause
from kstale.finalizers.rules import Inquiry, unverified
from kstale.finalizers.rules.pods import node_problem
from kstale.kube import shapes
from kstale.kube.objects import Object
from kstale.kube.resources import CLAIMS, VOLUMES, Resource
from kstale.support.wording import excerpt

ATTACHMENTS = Resource("storage.k8s.io", "v1", "volumeattachments", "VolumeAttachment", False)


def claim_in_use(inquiry: Inquiry, claim: Object) -> list[Cause]:
    pods = inquiry.evidence.users_of(claim)
    if pods is None:
        return [unverified(claim, "the Pods that may mount it")]
    return [inquiry.held_by("ClaimInUse", pod, f"mounted by {pod.label}") for pod in pods]


def volume_bound(inquiry: Inquiry, target: Object) -> list[Cause]:
    volume = inquiry.evidence.body(VOLUMES, shapes.PersistentVolume, None, target.name)
    if volume is None:
        return [unverified(target, "the volume")]
    bound = volume.spec.claim_ref
    if not (bound and volume.status.phase == "Bound"):
        return []
    claim = inquiry.evidence.named(CLAIMS, bound.namespace, bound.name)
    if claim is None:
        known = inquiry.evidence.inventory.covers(CLAIMS, bound.namespace)
        return [] if known else [unverified(target, f"its claim {bound.name}")]
    policy = volume.spec.persistent_volume_reclaim_policy
    effect = "the data is kept" if policy == "Retain" else "deleting the claim erases the data"
    return [
        inquiry.held_by(
            "VolumeBound", claim, f"bound to {claim} (reclaim policy {policy}: {effect})"
        )
    ]


def still_attached(inquiry: Inquiry, target: Object) -> list[Cause]:
    evidence = inquiry.evidence
    if target.resource == ATTACHMENTS:
        return _detach_failure(inquiry, target)
    attachments = evidence.listed(ATTACHMENTS, shapes.VolumeAttachment)
    if attachments is None:
        return [unverified(target, "the volume attachments")]
    return [
        inquiry.held_by(
            "VolumeAttached", found, f"attached to node/{each.spec.node_name} by {found.label}"
        )
        for each in attachments
        if each.spec.source.persistent_volume_name == target.name
        and (found := evidence.named(ATTACHMENTS, None, each.metadata.name))
    ]


def _detach_failure(inquiry: Inquiry, target: Object) -> list[Cause]:
    attachment = inquiry.evidence.body(ATTACHMENTS, shapes.VolumeAttachment, None, target.name)
    if not (attachment and attachment.status.detach_error):
        return []
    message = f"detaching fails: {excerpt(attachment.status.detach_error.message)}"
    node = node_problem(inquiry, attachment.spec.node_name)
    command = inquiry.evidence.commands.kubectl("describe", target.label)
    advice = "Clear the error in the storage system; the attacher then tries again:"
    below = (node,) if node and node.reason == "NodeNotReady" else ()
    return [Cause("DetachFailed", target.ref, message, advice, (command,), below, guards=True)]
