"""What a delete takes that a restore does not bring back. The preview and `restore` name it."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from kstale.change.deletion.backup_choice import is_remade
from kstale.change.deletion.followers import account_of_token
from kstale.change.deletion.restorability import (
    WOULD_START_EMPTY,
    claim_prefixes,
    why_never_restored,
    why_only_by_name,
)
from kstale.cluster.view import View
from kstale.model import shapes
from kstale.model.documents import Document, dig, loosely
from kstale.model.gaps import Gap
from kstale.model.objects import Object, by_type
from kstale.model.resources import (
    ACCOUNTS,
    API_SERVICES,
    ATTACHMENTS,
    CLAIMS,
    JOBS,
    MUTATING_WEBHOOKS,
    PODS,
    SECRETS,
    SERVICES,
    STATEFUL_SETS,
    VALIDATING_WEBHOOKS,
    VOLUMES,
)
from kstale.model.risks import Extent, Loss
from kstale.model.support.parallel import in_parallel

_REVISIONS = ("replicasets.apps", "controllerrevisions.apps")
_EXPOSED = ("LoadBalancer", "NodePort")
# For any other built-in type, the metadata alone says what a restore does.
_JUDGED_BY_CONTENT = (
    *(ACCOUNTS, API_SERVICES, CLAIMS, JOBS, PODS, SERVICES, STATEFUL_SETS, VOLUMES),
    *(MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS),
)


def losses_of(
    view: View, going: Sequence[Object], named: Collection[str], *, saves_secrets: bool = False
) -> list[Loss]:
    """List what a restore would not bring back of these objects, what is lost for good first."""
    view = view.with_own_gaps()
    remade = {each.uid for each in going if each.uid not in named and is_remade(view, each)}
    saved = [target for target in going if target.uid not in remade]
    # There can be hundreds of custom types, and each takes a request.
    in_parallel(lambda alike: [_body(view, target) for target in alike], by_type(saved))
    whole = {
        target.uid: Loss(target.ref, reason, _extent_of(target))
        for target in saved
        if (reason := _why_lost(view, target, saves_secrets))
    }
    lost_claims = {
        (loss.object.namespace, loss.object.name.rpartition("-")[0])
        for loss in whole.values()
        if loss.object.kind == CLAIMS.kind
    }
    losses = list(whole.values())
    for target in going:
        if target.resource == JOBS and target.uid in remade:
            losses.append(Loss(target.ref, "a CronJob makes new Jobs, and not these again"))
    revisions = Counter(
        owner.uid for each in going if each.resource.name in _REVISIONS for owner in each.owners
    )
    accounts = {target.uid for target in going if target.resource == ACCOUNTS}
    for target in (each for each in saved if each.uid not in whole):
        body = _body(view, target)
        if reason := why_only_by_name(target.resource, body):
            losses.append(Loss(target.ref, reason))
        elif _has_a_claim_among(lost_claims, target, body):
            losses.append(Loss(target.ref, WOULD_START_EMPTY))
        elif target.resource == SECRETS and _is_token_of(accounts, view, target):
            losses.append(Loss(target.ref, "only the token, as its ServiceAccount is made anew"))
        elif part := _lost_part(target, body, revisions[target.uid]):
            losses.append(Loss(target.ref, f"only {part}"))
    return losses


def _extent_of(lost: Object) -> Extent:
    """Kubernetes makes a VolumeAttachment again, so that is no loss for good."""
    return Extent.PART if lost.resource == ATTACHMENTS else Extent.WHOLE


def _why_lost(view: View, target: Object, saves_secrets: bool) -> str | None:
    body = _body(view, target)
    if target.resource != CLAIMS:
        return why_never_restored(target.resource, body, has_data=saves_secrets)
    name = dig(body, "spec.volumeName")
    volume = view.body(VOLUMES, shapes.PersistentVolume, None, name) if name else None
    if isinstance(volume, Gap):
        return "unless its volume is retained, which could not be checked"
    if not isinstance(volume, shapes.PersistentVolume):
        return "a claim returns only to a retained volume, and it has none"
    is_retained = volume.spec.persistent_volume_reclaim_policy == "Retain"
    return None if is_retained else "the volume is not retained"


def _has_a_claim_among(
    claims: Collection[tuple[str | None, str]], target: Object, body: dict[str, Any]
) -> bool:
    prefixes = claim_prefixes(target.name, body.get("spec"))
    is_lost = any((target.namespace, prefix) in claims for prefix in prefixes)
    return target.resource == STATEFUL_SETS and is_lost


def _is_token_of(accounts: Collection[str], view: View, secret: Object) -> bool:
    found = view.body(SECRETS, Document, secret.namespace, secret.name) if accounts else None
    return isinstance(found, Document) and account_of_token(found) in accounts


def _lost_part(target: Object, body: dict[str, Any], revisions: int) -> str | None:
    resource = target.resource
    if not resource.built_in:
        # The server drops it from a new object, unless the type has no subresource for it.
        return "the status" if resource.status_subresource and body.get("status") else None
    if resource == SERVICES and dig(body, "spec.type") in _EXPOSED:
        return "the outside address and the node ports, unless you chose them"
    if target.label == "serviceaccount/default" and body.get("imagePullSecrets"):
        return "the pull secrets, if Kubernetes makes a bare one first"
    return "the rollout history" if revisions > 1 else None


def _body(view: View, target: Object) -> dict[str, Any]:
    """Return the fields that decide what a restore does. Only the name if they cannot be read."""
    body: dict[str, Any] = {"metadata": {"name": target.name}}
    if target.resource.built_in and target.resource not in _JUDGED_BY_CONTENT:
        return body
    found = view.body(target.resource, Document, target.namespace, target.name)
    if isinstance(found, Document):
        body |= found.content | {"status": loosely(found.status)}
    return body
