"""The plan of a restore, and its result.

Each object comes after those that it needs. An object that would only look like the old one, such
as a claim without its volume, is refused.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from kstale.change.deletion.losses import WOULD_START_EMPTY, is_lifted_by_naming
from kstale.change.engine.outcome import Outcome
from kstale.change.engine.plan import Plan, Rejections, Result, Step, StepId
from kstale.change.engine.writes import Create, FreeVolume
from kstale.change.journal import Backup
from kstale.change.plans import revival
from kstale.cluster.view import View
from kstale.model import api_lists, resources, shapes
from kstale.model.documents import Document, dig, loosely, mappings_in
from kstale.model.gaps import MISSING, Gap, Missing
from kstale.model.objects import Object, Ref
from kstale.model.reports.records import RestoreReport, Restoring
from kstale.model.risks import Extent, Loss
from kstale.model.support.errors import Health
from kstale.model.support.wording import listing


class RestorePlanner(Struct, frozen=True):
    run: str
    began: float | None
    """When that run did."""
    backups: Sequence[Backup]
    named: Collection[Ref]
    """With none, every backup is meant."""
    file_gaps: Sequence[Gap]
    losses: Sequence[Loss] = ()
    """What that run said would not come back."""
    earlier_runs: Sequence[str] = ()

    def __call__(self, view: View, rejections: Rejections) -> Plan[RestoreReport]:
        planning = _Planning(view, self.backups, rejections, self.began)
        for backup in planning.in_order(self.named):
            planning.add(backup, named=backup.ref in self.named)
        # A StatefulSet that is named says itself which of its claims cannot come along.
        items = [
            item
            for item in planning.items.values()
            if not (
                self.named
                and item.result == "refused"
                and item.object.kind == resources.CLAIMS.kind
            )
            or item.object in self.named
        ]
        gaps = [*self.file_gaps, *view.gaps]
        meant = [loss for loss in self.losses if not self.named or loss.object in self.named]
        losses = [
            loss for loss in meant if _adds_to(planning.items.get(str(loss.object.uid)), loss)
        ]
        freed = [step.target for step in planning.steps if isinstance(step.write, FreeVolume)]
        report = RestoreReport(
            self.run,
            items,
            gaps=gaps,
            losses=losses,
            earlier_runs=self.earlier_runs,
            freed_volumes=[volume.ref for volume in freed],
            is_rehearsed=all(step.rehearsable for step in planning.steps),
        )
        return Plan(
            report,
            steps=tuple(planning.steps),
            staying=tuple(freed),
            refusals={
                uid: str(item.detail)
                for uid, item in planning.items.items()
                if item.result != "planned"
            },
            gaps=tuple(gaps),
        )


def _adds_to(item: Restoring | None, loss: Loss) -> bool:
    """Tell whether a loss that the delete recorded says anything that the plan's item does not."""
    if is_lifted_by_naming(loss):
        return False
    if item is None or loss.extent is Extent.UNLISTED:
        return True
    # Whether the whole object comes back has just been decided, on newer evidence.
    return item.result == "planned" and loss.extent is Extent.PART


class _Refused(Exception):
    pass


class _Planning:
    def __init__(
        self, view: View, backups: Sequence[Backup], rejections: Rejections, began: float | None
    ) -> None:
        self._view = view
        self._began = began
        self._rejections = rejections
        self._backups = {str(backup.ref.uid): backup for backup in backups}
        self._by_name = {
            (backup.ref.kind, backup.ref.namespace, backup.ref.name): backup for backup in backups
        }
        defined = (
            resource
            for backup in backups
            if backup.ref.kind == resources.DEFINITIONS.kind
            for resource in api_lists.defined_in(backup.body)
        )
        # A backup must go back under the version that it was saved in.
        self._types = {
            (resource.api_version, resource.kind): resource
            for resource in (*defined, *view.resources.served)
        }
        self._needs = revival.Needs(backups)
        self._new_uids: dict[str, str] = {}
        self._planned: dict[str, Step] = {}
        self.items: dict[str, Restoring] = {}
        self.steps: list[Step] = []

    def in_order(self, named: Collection[Ref]) -> list[Backup]:
        """Order the backups, each after its namespace, CRD, owners and volume. A cycle is cut."""
        chosen = {uid for uid, backup in self._backups.items() if not named or backup.ref in named}
        ordered, seen = [], set[str]()
        ranked = sorted(
            chosen,
            key=lambda uid: (revival.wave_of(self._backups[uid].ref), str(self._backups[uid].ref)),
        )
        pending = [(uid, False) for uid in reversed(ranked)]
        while pending:
            uid, is_due = pending.pop()
            if is_due:
                ordered.append(self._backups[uid])
            elif uid not in seen:
                seen.add(uid)
                backup = self._backups[uid]
                used = self._needs.used_by(backup)
                helpful = (uid for uid in (*used, *self._needs.owners_of(backup)) if uid in chosen)
                first = [*self._prerequisites(backup), *self._needs.claims_of(backup), *helpful]
                pending += [(uid, True), *((str(needed), False) for needed in first)]
        self._look_up(ordered)
        return ordered

    def add(self, backup: Backup, *, named: bool) -> None:
        uid = str(backup.ref.uid)
        try:
            self.items[uid] = self._decide(backup, named)
        except _Refused as refusal:
            self.items[uid] = Restoring(backup.ref, "refused", str(refusal))

    def _decide(self, backup: Backup, named: bool) -> Restoring:
        ref, uid = backup.ref, str(backup.ref.uid)
        resource = self._types.get((ref.api_version, ref.kind))
        if resource is None:
            raise _Refused(f"the server has no kind {ref.kind} in {ref.api_version}")
        if isinstance(present := self._present(ref), Object):
            if present.deleting:
                raise _Refused("it is still being deleted; restore it once it has gone")
            if present.uid != uid and self._has_other_storage(present, backup):
                raise _Refused("another of its name exists, and is not on the same disk")
            return Restoring(present.ref, "exists", "it exists")
        if reason := revival.why_refused(resource, backup.body, named=named):
            raise _Refused(reason)
        lost = self._lost_claims(backup)
        if lost and not named:
            raise _Refused(f"without {listing(lost)} {WOULD_START_EMPTY}")
        if rejection := self._rejections.get(StepId(uid, Create.action)):
            raise _Refused(f"the dry run failed: {rejection.message}")
        for first in self._prerequisites(backup):
            if self.items[first].result == "refused":
                raise _Refused(f"it needs {self.items[first].object}, which cannot be restored")

        body, wave = revival.revived(resource, backup.body), revival.wave_of(ref)
        needed = [*self._prerequisites(backup), *self._needs.used_by(backup)]
        before = [self._planned[needed_uid] for needed_uid in needed if needed_uid in self._planned]
        # A dry run would fail for the lack of what it needs.
        rehearsable = not before
        dropped = self._point_at_owners(ref, body, before)
        if any(self._is_made_anew(account) for account in self._needs.account_of(backup)):
            revival.drop_token(body)
        if resource == resources.CLAIMS:
            before += self._return_to_volume(ref, body)
        step = Step(
            Object(resource, ref.namespace, ref.name, uid),
            Create(json.dumps(body).encode(), self._new_uids),
            needs=frozenset(step.id for step in before),
            rehearsable=rehearsable,
            wave=max([wave, *(step.wave for step in before)]),
        )
        self._planned[uid] = step
        self.steps.append(step)
        changes = [f"without its owner {listing(dropped)}"] if dropped else []
        changes += [f"with {listing(lost)} made anew, and empty"] if lost else []
        changes += revival.what_changes(resource, backup.body, body)
        detail = ", ".join(changes) or None
        return Restoring(
            ref, "planned", detail, str(backup.path), revival.has_settings(resource, body)
        )

    def _is_made_anew(self, uid: str) -> bool:
        present = self._present(self._backups[uid].ref)
        return isinstance(present, Missing) or present.uid != uid

    def _has_other_storage(self, present: Object, backup: Backup) -> bool:
        if present.resource not in (resources.CLAIMS, resources.VOLUMES):
            return False
        now = self._view.body(present.resource, Document, present.namespace, present.name)
        if not isinstance(now, Document):
            raise _Refused(f"{present.label} could not be read")
        return revival.storage_in(loosely(now.spec)) != revival.storage_in(backup.body.get("spec"))

    def _lost_claims(self, stateful_set: Backup) -> list[str]:
        claims = (self.items.get(uid) for uid in self._needs.claims_of(stateful_set))
        return [item.object.label for item in claims if item and item.result == "refused"]

    def _point_at_owners(self, child: Ref, body: dict[str, Any], before: list[Step]) -> list[str]:
        """Point a backup's owner references at the owners that will exist.

        Return the labels of those that are dropped. With a reference to an owner that is gone, the
        collector would delete the object again.
        """
        kept, dropped = [], []
        for reference in mappings_in(body["metadata"].get("ownerReferences")):
            uid = str(reference.get("uid"))
            owner = Ref(
                str(reference.get("apiVersion")),
                str(reference.get("kind")),
                child.namespace,
                str(reference.get("name")),
                uid,
            )
            if uid in self._planned:
                before.append(self._planned[uid])
                kept.append(reference)
                continue
            present = self._present(owner)
            # A namesake is the owner only if this run had removed that, so that it is its return.
            if (
                isinstance(present, Object)
                and not present.deleting
                and (present.uid == uid or uid in self._backups)
            ):
                kept.append(reference | {"uid": present.uid})
            elif not revival.adopts_again(owner.kind, child):
                dropped.append(owner.label)
        body["metadata"]["ownerReferences"] = kept
        return dropped

    def _return_to_volume(self, claim: Ref, body: dict[str, Any]) -> list[Step]:
        """Check that a claim can have its old volume, and return the step that frees that, if any.

        A claim that got a new, empty volume would pass for the old one.
        """
        name = str(dig(body, "spec.volumeName") or "")
        saved = self._by_name.get((resources.VOLUMES.kind, None, name))
        if saved and saved.ref.uid in self._planned:
            return []
        volume = (
            self._view.body(resources.VOLUMES, shapes.PersistentVolume, None, name)
            if name
            else MISSING
        )
        if isinstance(volume, Gap):
            raise _Refused(f"its volume could not be read: {volume.message}")
        found = self._view.object(resources.VOLUMES, None, name) if name else MISSING
        if isinstance(volume, Missing) or not isinstance(found, Object) or found.deleting:
            raise _Refused(f"its volume {name} is gone" if name else "it had no volume")
        if volume.spec.persistent_volume_reclaim_policy != "Retain":
            raise _Refused(f"its volume {name} is not retained, so its data may be gone")
        holder = volume.spec.claim_ref
        if holder and (
            (holder.namespace, holder.name) != (claim.namespace, claim.name)
            or holder.uid not in ("", claim.uid)
        ):
            raise _Refused(f"its volume {name} has gone to another claim")
        if not (holder and holder.uid):
            # A saved volume has been compared with its backup.
            if not saved and self._began and (found.created or 0) >= self._began:
                raise _Refused(f"its volume {name} is newer than that run, and may be another disk")
            return []
        if rejection := self._rejections.get(StepId(found.uid, FreeVolume.action)):
            raise _Refused(f"its volume cannot be freed for it: {rejection.message}")
        self.steps.append(Step(found, FreeVolume(holder.uid)))
        return self.steps[-1:]

    def _prerequisites(self, backup: Backup) -> list[str]:
        """Return the UIDs of the backups of an object's namespace, CRD and volume."""
        ref = backup.ref
        resource = self._types.get((ref.api_version, ref.kind))
        places = [
            (resources.NAMESPACES.kind, None, ref.namespace or ""),
            (resources.DEFINITIONS.kind, None, resource.name if resource else ""),
            (
                resources.VOLUMES.kind,
                None,
                str(dig(backup.body, "spec.volumeName")) if resource == resources.CLAIMS else "",
            ),
        ]
        return [str(self._by_name[place].ref.uid) for place in places if place in self._by_name]

    def _look_up(self, backups: Sequence[Backup]) -> None:
        """Get all these objects at once, before each would be asked for in turn."""
        served = self._view.resources
        types = (
            (served.of_kind(backup.ref.api_version, backup.ref.kind), backup.ref)
            for backup in backups
        )
        self._view.confirm((kind, (ref.namespace, ref.name)) for kind, ref in types if kind)

    def _present(self, ref: Ref) -> Object | Missing:
        served = self._view.resources
        resource = served.of_kind(ref.api_version, ref.kind)
        found = (
            self._view.object(resource, ref.namespace, ref.name)
            if resource
            else served.gap_for(resources.group_of(ref.api_version)) or MISSING
        )
        if isinstance(found, Gap):
            raise _Refused(f"{ref.label} could not be read: {found.message}")
        return found


# What became of each object in a restore.


def conclude_restore(outcome: Outcome[RestoreReport]) -> tuple[RestoreReport, Health]:
    report, remains = outcome.plan.details, outcome.remains
    report.journal = str(outcome.journal) if outcome.journal else None
    unverified = 0
    for item in report.items:
        result = outcome.results.get(StepId(str(item.object.uid), Create.action))
        if result is None or remains is None:
            continue
        created = result.created
        if (
            created is not None
            and created.uid in remains.present
            and not remains.present[created.uid].deleting
        ):
            item.object, item.result = created.ref, "restored"
        elif created is not None:
            unread = created.uid in remains.unreadable
            item.result = "failed"
            item.detail = (
                "it was created, but could not be read back"
                if unread
                else "it was created, and deleted again at once"
            )
            unverified += unread
        elif result.result is Result.DONE and item.has_settings:
            item.result = "failed"
            item.detail = f"a new one was made first, without the settings in {item.backup}"
        elif result.result is Result.DONE:
            item.result, item.detail = "exists", result.detail
        else:
            item.result = "refused" if result.result is Result.WITHDRAWN else "failed"
            item.detail = result.detail
            unverified += result.result is Result.UNKNOWN
    undone = sum(item.result in ("refused", "failed") for item in report.items)
    return report, Health.of(problem=undone > unverified, unknown=bool(unverified or report.gaps))
