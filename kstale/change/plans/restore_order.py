"""The order of a restore: each object after those that it needs."""

from collections import defaultdict
from collections.abc import Sequence

from kstale.change.deletion.followers import TOKEN_OF
from kstale.change.deletion.restorability import claim_prefixes
from kstale.change.journal.history import Backup
from kstale.graph.declarations import POD_TEMPLATES
from kstale.model.documents import dig, mappings_in
from kstale.model.objects import Ref
from kstale.model.resources import (
    ACCOUNTS,
    API_SERVICES,
    CLAIMS,
    DEFINITIONS,
    NAMESPACES,
    PODS,
    SECRETS,
    STATEFUL_SETS,
    VALIDATING_WEBHOOKS,
    group_of,
)

# The server refuses a Pod while one of these is missing.
_NAMED_BY_A_POD = {
    "serviceAccountName": ACCOUNTS.kind,
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
}


class Needs:
    """Says which backups of a run another one needs. Each answer is a list of UIDs."""

    def __init__(self, backups: Sequence[Backup]) -> None:
        self._uids = {(b.ref.kind, b.ref.namespace, b.ref.name): str(b.ref.uid) for b in backups}
        self._accounts = [each.ref.uid for each in backups if each.ref.kind == ACCOUNTS.kind]
        self._claims = defaultdict(list)
        for ref in (each.ref for each in backups if each.ref.kind == CLAIMS.kind):
            self._claims[ref.namespace, ref.name.rpartition("-")[0]].append(str(ref.uid))

    def owners_of(self, backup: Backup) -> list[str]:
        references = mappings_in(dig(backup.body, "metadata.ownerReferences"))
        return [
            str(r.get("uid")) for r in references if not adopts_again(r.get("kind"), backup.ref)
        ]

    def used_by(self, backup: Backup) -> list[str]:
        """Return the objects without which it would be refused, or would start on an empty disk."""
        ref, body = backup.ref, backup.body
        # Only who may bind any role can bind one that does not exist.
        named = [(dig(body, "roleRef.kind"), dig(body, "roleRef.name"))]
        if ref.kind == PODS.kind:
            named += ((kind, dig(body, f"spec.{key}")) for key, kind in _NAMED_BY_A_POD.items())
        places = (
            (str(k), place, str(name)) for k, name in named for place in (ref.namespace, None)
        )
        return [
            *(self._uids[each] for each in places if each in self._uids),
            *self.claims_of(backup),
            *self.account_of(backup),
        ]

    def account_of(self, backup: Backup) -> list[str]:
        """Return the ServiceAccount of a token Secret, which Kubernetes deletes if it is absent."""
        annotations = dig(backup.body, "metadata.annotations")
        uid = annotations.get(TOKEN_OF) if isinstance(annotations, dict) else None
        return [str(uid)] if backup.ref.kind == SECRETS.kind and uid in self._accounts else []

    def claims_of(self, backup: Backup) -> list[str]:
        """Return a StatefulSet's claims, which it would otherwise make anew and empty."""
        if backup.ref.kind != STATEFUL_SETS.kind:
            return []
        prefixes = claim_prefixes(backup.ref.name, backup.body.get("spec"))
        return [uid for each in prefixes for uid in self._claims[backup.ref.namespace, each]]


def adopts_again(owner_kind: object, child: Ref) -> bool:
    """Tell whether an owner adopts this child by itself, so that the child can come first."""
    return (owner_kind, child.kind) == (STATEFUL_SETS.kind, CLAIMS.kind)


def wave_of(ref: Ref) -> int:
    """Return when an object is restored.

    Namespaces and CRDs come first, then settings, then workloads, and last whatever can refuse a
    create.
    """
    if ref.kind in (NAMESPACES.kind, DEFINITIONS.kind):
        return 0
    if (
        group_of(ref.api_version) in (VALIDATING_WEBHOOKS.group, API_SERVICES.group)
        or ref.kind == "ResourceQuota"
    ):
        return 3
    return 2 if ref.kind in (PODS.kind, *(each.kind for each in POD_TEMPLATES)) else 1
