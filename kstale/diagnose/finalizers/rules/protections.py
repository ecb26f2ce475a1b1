"""Finalizers that wait for as long as something uses the object."""

from collections.abc import Callable

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.diagnose.causes import nodes
from kstale.diagnose.finalizers.rules import Rule, Trace, unverified
from kstale.graph import uses
from kstale.graph.references import Link
from kstale.model import catalogue, shapes
from kstale.model.findings import Finding, Quote, Remedy
from kstale.model.gaps import Gap, Missing, required
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.resources import ATTACHMENTS, VOLUMES


def held_by_users(find_users: Callable[[View, Object], list[Link]]) -> Rule:
    """Make the rule for a finalizer that waits for the users that `find_users` returns."""

    def rule(trace: Trace, target: Object) -> list[Finding]:
        users = (link.source for link in find_users(trace.view, target))
        return [trace.held_by(Reason.IN_USE, user, f"used by {user}") for user in users]

    return rule


def being_snapshotted(trace: Trace, claim: Object) -> list[Finding]:
    links = uses.unfinished_snapshots_of(trace.view, claim)
    causes = []
    for snapshot in (link.source for link in links):
        describe = trace.view.commands.kubectl(
            "describe", snapshot.label, namespace=snapshot.namespace
        )
        cause = Finding(
            Reason.SNAPSHOT_NOT_READY,
            snapshot.ref,
            f"{snapshot.label} is being taken of it, and is not ready",
            Remedy("Let the snapshot finish, or delete it if it never will:", (describe,)),
            guards=True,
        )
        causes.append(cause.quoting(trace.quotes_about(snapshot)))
    return causes


# The finalizers of claims, volumes and volume attachments.


def claim_in_use(trace: Trace, claim: Object) -> list[Finding]:
    mounts = required(trace.storage.mounts_of(claim))
    return [
        trace.held_by(Reason.CLAIM_IN_USE, link.source, f"mounted by {link.source.label}")
        for link in mounts
    ]


def volume_bound(trace: Trace, target: Object) -> list[Finding]:
    volume = trace.view.body(VOLUMES, shapes.PersistentVolume, None, target.name)
    if isinstance(volume, Missing | Gap):
        return [unverified(target, "the volume")]
    bindings = required(trace.storage.bindings_of(target))
    policy = volume.spec.persistent_volume_reclaim_policy
    effect = "the data is kept" if policy == "Retain" else "deleting the claim erases the data"
    note = f"(reclaim policy {policy}: {effect})"
    return [
        trace.held_by(Reason.VOLUME_BOUND, link.source, f"bound to {link.source} {note}")
        for link in bindings
    ]


def still_attached(trace: Trace, target: Object) -> list[Finding]:
    if target.resource == ATTACHMENTS:
        return _detach_failure(trace, target)
    links = required(trace.storage.attachments_of(target))
    return [_attached(trace, link.source) for link in links]


def _attached(trace: Trace, attachment: Object) -> Finding:
    body = trace.view.body(ATTACHMENTS, shapes.VolumeAttachment, None, attachment.name)
    node = "a Node" if isinstance(body, Missing | Gap) else f"node/{body.spec.node_name}"
    return trace.held_by(
        Reason.VOLUME_ATTACHED, attachment, f"attached to {node} by {attachment.label}"
    )


def _detach_failure(trace: Trace, target: Object) -> list[Finding]:
    commands = trace.view.commands
    attachment = required(trace.view.body(ATTACHMENTS, shapes.VolumeAttachment, None, target.name))
    if isinstance(attachment, Missing) or attachment.status.detach_error is None:
        return []
    node = nodes.node_problem(trace.view, attachment.spec.node_name)
    if node and node.reason == Reason.NODE_GONE:
        key = next(key for key in target.finalizers if key.startswith(catalogue.ATTACHER_PREFIX))
        remove = commands.kstale(
            "finalizers", target.label, "--patch", "--force", "--finalizer", key, namespace=None
        )
        advice = (
            "The driver may never detach from a machine that is gone. Make sure in the storage "
            "system that the disk is detached, and only then remove the finalizer:"
        )
        node = replace(
            node,
            remedy=Remedy(advice, (remove,)),
            problem=(Reason.NODE_GONE, "attachment", node.object.name),
        )
    cause = Finding(
        Reason.DETACH_FAILED,
        target.ref,
        "detaching fails",
        Remedy(
            "Fix that error in the storage system; the attacher then tries again:",
            (commands.kubectl("describe", target.label),),
        ),
        causes=(node,) if node else (),
        guards=True,
    )
    return [cause.quoting([Quote("status.detachError", attachment.status.detach_error.message)])]
