"""The kinds of write that a plan's step can make."""

from abc import abstractmethod
from typing import Any, ClassVar

from msgspec import Struct

from kstale.change.deletion import collector
from kstale.change.deletion.cascade import Criterion
from kstale.change.engine import requests
from kstale.client.client import Client
from kstale.model import decoding, shapes
from kstale.model.failures import RequestError
from kstale.model.objects import Labelled, Object
from kstale.model.reports.delete import Policy
from kstale.model.support.errors import RefusedError
from kstale.model.support.structs import Internal, compared_without

_REPLACED = "it was replaced after the preview, and the new object was left alone"
_OVERTAKEN = (
    "another delete came first, so the server ignored --cascade=orphan, and its dependents may "
    "not survive"
)


class Stored(Struct, frozen=True):
    """An object as it was read just before a write."""

    object: Object
    body: bytes


class Write(Struct, frozen=True):
    action: ClassVar[str]
    """Its name in the journal."""
    backs_up: ClassVar[bool]
    if_never_still: ClassVar[str] = ""
    """What to add to the failure of a write whose object keeps changing."""

    @abstractmethod
    def is_needed(self, planned: Object, current: Stored) -> bool:
        """Tell whether to send it. Raises RefusedError if the object's change makes it unsafe."""

    @abstractmethod
    def send(self, client: Client, current: Stored, *, dry_run: bool) -> None: ...

    @abstractmethod
    def has_landed(self, before: Stored, after: Stored) -> bool:
        """Tell from two readings of the object whether a write whose reply was lost was made."""

    @abstractmethod
    def covers(self, other: "Write | Create") -> bool:
        """Tell whether a user who has agreed to this write has agreed to the other too."""

    def lost_if_gone(self, planned: Object) -> str | None:
        """Say what is wrong if the object goes before this write is sent. Usually nothing is."""
        return None


class RemoveFinalizers(Write, frozen=True):
    action: ClassVar[str] = "removeFinalizers"
    backs_up: ClassVar[bool] = True

    keys: tuple[str, ...]

    def _held(self, stored: Stored) -> tuple[str, ...]:
        return stored.object.finalizers

    def is_needed(self, planned: Object, current: Stored) -> bool:
        if current.object.uid != planned.uid:
            return False
        if not current.object.deleting:
            raise RefusedError("it is not being deleted")
        return any(key in self.keys for key in self._held(current))

    def send(self, client: Client, current: Stored, *, dry_run: bool) -> None:
        after = requests.remove_finalizers(client, current.object, self.keys, dry_run=dry_run)
        if not dry_run and any(key in self.keys for key in after.finalizers):
            problem = "the server accepted the patch but kept the finalizer"
            raise RequestError("Undone", f"{problem}; a mutating webhook may put it back")

    def has_landed(self, before: Stored, after: Stored) -> bool:
        return not any(key in self.keys for key in self._held(after))

    def covers(self, other: "Write | Create") -> bool:
        return isinstance(other, RemoveFinalizers) and set(other.keys) <= set(self.keys)


class FinalizeNamespace(RemoveFinalizers, frozen=True):
    """Removes finalizers from a Namespace's spec, which takes the subresource `finalize`."""

    action: ClassVar[str] = "finalizeNamespace"

    def _held(self, stored: Stored) -> tuple[str, ...]:
        return decoding.decode_json(stored.body, shapes.Namespace).spec.finalizers

    def send(self, client: Client, current: Stored, *, dry_run: bool) -> None:
        body = decoding.decode_json(current.body, dict[str, Any])
        kept = [key for key in self._held(current) if key not in self.keys]
        requests.finalize_namespace(client, current.object, body, kept, dry_run=dry_run)


@compared_without("is_saved criterion")
class Delete(Write, frozen=True):
    action: ClassVar[str] = "delete"
    backs_up: ClassVar[bool] = False
    if_never_still: ClassVar[str] = (
        ". kstale deletes only the version that it has checked and saved; "
        "to delete any version, name the object and pass --no-backup"
    )

    policy: Policy
    policy_chosen: Internal[bool]
    is_saved: Internal[bool] = False
    criterion: Internal[Criterion | None] = None
    """What the object was chosen by, if not by its name."""

    def is_needed(self, planned: Object, current: Stored) -> bool:
        if current.object.uid != planned.uid:
            raise RefusedError(_REPLACED)
        if self.criterion and (
            change := self.criterion(decoding.decode_json(current.body, Labelled))
        ):
            raise RefusedError(f"it {change}, and was left alone")
        if objection := collector.policy_objection(
            current.object, self.policy, chosen=self.policy_chosen, has_dependents=False
        ):
            raise RefusedError(objection)
        return True

    def send(self, client: Client, current: Stored, *, dry_run: bool) -> None:
        # What goes must be the version that was checked and saved.
        is_pinned = not dry_run and (self.is_saved or self.criterion is not None)
        after = requests.delete(
            client, current.object, self.policy, dry_run=dry_run, only_unchanged=is_pinned
        )
        # Another DELETE can come between the read and this one.
        ignored = (
            collector.ignores_policy(after)
            and collector.policy_in_force(after) is not Policy.ORPHAN
        )
        if self.policy is Policy.ORPHAN and ignored and not current.object.deleting:
            raise RefusedError(_OVERTAKEN)

    def lost_if_gone(self, planned: Object) -> str | None:
        overtaken = (
            self.policy is Policy.ORPHAN and collector.policy_in_force(planned) is not Policy.ORPHAN
        )
        return _OVERTAKEN if overtaken else None

    def has_landed(self, before: Stored, after: Stored) -> bool:
        policy = collector.policy_in_force(after.object) or Policy.BACKGROUND
        return after.object.deleting and (not before.object.deleting or policy is self.policy)

    def covers(self, other: "Write | Create") -> bool:
        return self == other


class FreeVolume(Write, frozen=True):
    """Removes the UID of a retained volume's old claim, so that a new claim can bind to it."""

    action: ClassVar[str] = "freeVolume"
    backs_up: ClassVar[bool] = True

    claim_uid: str

    def _holder(self, stored: Stored) -> str:
        claim = decoding.decode_json(stored.body, shapes.PersistentVolume).spec.claim_ref
        return claim.uid if claim else ""

    def is_needed(self, planned: Object, current: Stored) -> bool:
        if current.object.uid != planned.uid or self._holder(current) not in ("", self.claim_uid):
            raise RefusedError("it has been replaced, or taken by another claim")
        return bool(self._holder(current))

    def send(self, client: Client, current: Stored, *, dry_run: bool) -> None:
        requests.free_volume(client, current.object, self.claim_uid, dry_run=dry_run)

    def lost_if_gone(self, planned: Object) -> str | None:
        return "the volume is gone"

    def has_landed(self, before: Stored, after: Stored) -> bool:
        return not self._holder(after)

    def covers(self, other: "Write | Create") -> bool:
        return self == other


@compared_without("new_uids")
class Create(Struct, frozen=True):
    """Creates an object. It is no `Write`, since there is nothing to read first."""

    action: ClassVar[str] = "create"
    backs_up: ClassVar[bool] = False

    body: Internal[bytes]
    new_uids: Internal[dict[str, str]]
    """By old UID. The steps of a plan share it, and each adds its own object."""

    def send(self, client: Client, target: Object, *, dry_run: bool) -> Object:
        body = decoding.decode_json(self.body, dict[str, Any])
        for reference in body["metadata"].get("ownerReferences", ()):
            reference["uid"] = self.new_uids.get(reference["uid"], reference["uid"])
        return requests.create(client, target.resource, target.namespace, body, dry_run=dry_run)

    def covers(self, other: "Write | Create") -> bool:
        return self == other
