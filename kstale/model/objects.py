"""Objects as kstale keeps them: identity, deletion state and owners, and nothing else."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from sys import intern
from typing import Any

import msgspec
from msgspec import Struct

from kstale.model import apply_sets
from kstale.model.decoding import Shape, decode_json
from kstale.model.failures import RequestError
from kstale.model.resources import ENDPOINTS, Resource, group_of, qualified, short_type
from kstale.model.support.clock import parse_time
from kstale.model.support.structs import Internal, compared_without

ORPHAN = "orphan"
FOREGROUND = "foregroundDeletion"
LAST_HANDLED = "kopf.zalando.org/last-handled-configuration"
IGNORE = "kstale/ignore"
"""The annotation by which `doctor` sets a known problem aside. Its value is the reason."""
_TOOLS = re.compile(r"kubectl.*|helm|kstale|k9s|before-first-apply|ancient-changes")
DEFAULT_OBJECTS = ("configmap/kube-root-ca.crt", "serviceaccount/default")
"""The objects that Kubernetes puts in every namespace, as TYPE/NAME."""


@compared_without("has_unique_kind")
class Ref(Struct, frozen=True):
    api_version: str
    kind: str
    namespace: str | None
    name: str
    uid: str | None
    has_unique_kind: Internal[bool] = False

    @property
    def label(self) -> str:
        """The shortest TYPE/NAME that kubectl accepts for this object, such as deployment/web."""
        group = group_of(self.api_version)
        return f"{short_type(self.kind, group, is_unique=self.has_unique_kind)}/{self.name}"

    @property
    def full_label(self) -> str:
        """What kubectl prints for -o name, such as deployment.apps/web."""
        return f"{qualified(self.kind.lower(), group_of(self.api_version))}/{self.name}"

    def __str__(self) -> str:
        return f"{self.label} in {self.namespace}" if self.namespace else self.label


def _ref(resource: Resource, namespace: str | None, name: str, uid: str) -> Ref:
    return Ref(resource.api_version, resource.kind, namespace, name, uid, resource.has_unique_kind)


class Identity(Shape, frozen=True):
    name: str = ""
    namespace: str | None = None
    uid: str = ""

    def ref(self, resource: Resource) -> Ref:
        return _ref(resource, self.namespace, self.name, self.uid)


class OwnerReference(Shape, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None
    block_owner_deletion: bool | None = None

    def ref(self, namespace: str | None = None) -> Ref:
        return Ref(self.api_version, self.kind, namespace, self.name, self.uid)


class Annotations(Shape, frozen=True):
    """The annotations to keep. Others can hold a Secret's plaintext, as last-applied does."""

    last_handled: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name=LAST_HANDLED)
    set_kinds: str | None = msgspec.field(default=None, name=apply_sets.KINDS)
    set_namespaces: str | None = msgspec.field(default=None, name=apply_sets.NAMESPACES)
    ignore: str | None = msgspec.field(default=None, name=IGNORE)


@functools.lru_cache(maxsize=256)
def is_a_tool(manager: str) -> bool:
    """Tell whether a field manager is a tool such as kubectl or Helm, rather than a controller."""
    return bool(_TOOLS.fullmatch(manager))


class ManagedFields(Shape, frozen=True):
    manager: str = ""
    time: str | None = None
    subresource: str = ""
    fields_v1: dict[str, Any] | None = None

    @property
    def written(self) -> float:
        return parse_time(self.time) or 0

    @property
    def is_by_a_tool(self) -> bool:
        return is_a_tool(self.manager)

    @property
    def is_by_the_author(self) -> bool:
        """Whether the manager owns content, such as the spec or data."""
        return not {*(self.fields_v1 or ())} <= {"f:metadata", "f:status"} and not self.subresource

    @property
    def is_to_status(self) -> bool:
        # Without a status subresource, an author can write the status along with the spec.
        return self.subresource == "status" or (self.owns("f:status") and not self.owns("f:spec"))

    def owns(self, path: str) -> bool:
        fields: Any = self.fields_v1
        for key in path.split("."):
            fields = fields.get(key) if isinstance(fields, dict) else None
        return fields is not None


def managed_fields(raw: msgspec.Raw) -> list[ManagedFields]:
    """Decode managedFields. Return no entries if they cannot be decoded."""
    try:
        return decode_json(raw, list[ManagedFields]) if bytes(raw) != b"null" else []
    except RequestError:
        return []


class Metadata(Identity, frozen=True):
    labels: apply_sets.Labels | None = None
    annotations: Annotations | None = None
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    finalizers: tuple[str, ...] | None = None
    owner_references: tuple[OwnerReference, ...] | None = None
    managed_fields: msgspec.Raw = msgspec.Raw(b"null")


class Partial(Shape, frozen=True):
    metadata: Metadata = Metadata()


class Stamp(Identity, frozen=True):
    resource_version: str = ""
    creation_timestamp: str | None = None


class Stamped(Shape, frozen=True):
    """The least metadata that is needed to compare two lists of a type."""

    metadata: Stamp = Stamp()


class _DeployerAnnotations(Shape, frozen=True):
    release_name: str | None = msgspec.field(default=None, name="meta.helm.sh/release-name")
    release_namespace: str | None = msgspec.field(
        default=None, name="meta.helm.sh/release-namespace"
    )
    argo_id: str | None = msgspec.field(default=None, name="argocd.argoproj.io/tracking-id")


class _LabelledMetadata(Stamp, frozen=True):
    labels: dict[str, str] | None = None
    annotations: _DeployerAnnotations | None = None
    managed_fields: msgspec.Raw = msgspec.Raw(b"null")


class Labelled(Shape, frozen=True):
    """An object's labels, its field managers and what deployed it. This reads only its metadata."""

    metadata: _LabelledMetadata = _LabelledMetadata()


class Object(msgspec.Struct, frozen=True, gc=False, eq=False):
    resource: Resource
    namespace: str | None
    name: str
    uid: str
    resource_version: str = ""
    created: float | None = None
    deleted: float | None = None
    """The deletionTimestamp. For a Pod, that is the end of its grace period."""
    grace: int = 0
    finalizers: tuple[str, ...] = ()
    owners: tuple[OwnerReference, ...] = ()
    added_by: tuple[tuple[str, str], ...] = ()
    """Pairs of a finalizer and a field manager that owns it."""
    authors: tuple[str, ...] = ()
    """The managers that wrote its content, and so may have added a finalizer for another."""
    is_handled_by_kopf: bool = False
    apply_set: apply_sets.ApplySet | None = None
    """The ApplySet of which it is the parent."""
    part_of: str = ""
    """The ID of the ApplySet of which its label says that it is a member."""
    ignored_for: str | None = None
    """The value of its annotation kstale/ignore."""

    @property
    def deletion_began(self) -> float:
        return (self.deleted or 0) - self.grace

    @property
    def deleting(self) -> bool:
        return self.deleted is not None

    @property
    def ref(self) -> Ref:
        return _ref(self.resource, self.namespace, self.name, self.uid)

    @property
    def label(self) -> str:
        return self.ref.label

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.name)

    def managers_of(self, finalizer: str) -> tuple[str, ...]:
        return tuple(manager for key, manager in self.added_by if key == finalizer)

    @property
    def order(self) -> tuple[str, str, str, str]:
        return (self.namespace or "", self.resource.kind, self.resource.group, self.name)

    def __str__(self) -> str:
        return f"{self.label} in {self.namespace}" if self.namespace else self.label


def by_type(objects: Iterable[Object]) -> list[list[Object]]:
    groups: dict[Resource, list[Object]] = {}
    for obj in objects:
        groups.setdefault(obj.resource, []).append(obj)
    return list(groups.values())


def to_object(resource: Resource, metadata: Metadata) -> Object:
    entries = managed_fields(metadata.managed_fields) if metadata.finalizers else ()
    return Object(
        resource,
        intern(metadata.namespace) if metadata.namespace else None,
        metadata.name,
        metadata.uid,
        metadata.resource_version,
        parse_time(metadata.creation_timestamp),
        parse_time(metadata.deletion_timestamp),
        metadata.deletion_grace_period_seconds or 0,
        metadata.finalizers or (),
        _one_copy_of(metadata.owner_references) if metadata.owner_references else (),
        _finalizer_managers(metadata, entries) if entries else (),
        tuple(intern(write.manager) for write in entries if write.is_by_the_author)
        if entries
        else (),
        metadata.annotations is not None and len(metadata.annotations.last_handled) > 0,
        _apply_set_of(resource, metadata) if metadata.labels and metadata.labels.id else None,
        metadata.labels.part_of if metadata.labels else "",
        metadata.annotations.ignore if metadata.annotations else None,
    )


def _apply_set_of(resource: Resource, metadata: Metadata) -> apply_sets.ApplySet | None:
    """Return a parent's ApplySet. Operators copy labels, so the ID must be this very object's."""
    own_id = apply_sets.id_of(resource, metadata.namespace, metadata.name)
    if metadata.labels is None or metadata.labels.id != own_id:
        return None
    annotations = metadata.annotations or Annotations()
    return apply_sets.described(own_id, annotations.set_kinds, annotations.set_namespaces)


@functools.lru_cache(maxsize=4096)
def _one_copy_of(owners: tuple[OwnerReference, ...]) -> tuple[OwnerReference, ...]:
    """Return one shared copy of equal owner references.

    Siblings name the same owners, and a copy each would double the memory that they take.
    """
    return owners


def _finalizer_managers(
    metadata: Metadata, entries: Iterable[ManagedFields]
) -> tuple[tuple[str, str], ...]:
    pairs = []
    for entry in entries:
        owned = (entry.fields_v1 or {}).get("f:metadata", {}).get("f:finalizers", ())
        for key in metadata.finalizers or ():
            if f"v:{json.dumps(key, ensure_ascii=False)}" in owned:
                pairs.append((key, entry.manager))
    return tuple(pairs)


# An index of objects by UID, by owner, by ApplySet, and by namespace, type and name.


class Index:
    def __init__(self, objects: Iterable[Object] = ()) -> None:
        self.objects: dict[str, Object] = {}
        self._dependents: dict[str, list[Object]] = defaultdict(list)
        self._set_parents: dict[str, Object] = {}
        self._labelled_members: dict[str, list[Object]] = defaultdict(list)
        self._places: dict[str | None, dict[Resource, dict[str, Object]]] = {}
        self.add(objects)

    def add(self, objects: Iterable[Object]) -> None:
        for new in objects:
            # Some types are served under two groups. Keep the object that was listed first.
            if new.uid and new.uid not in self.objects:
                self.objects[new.uid] = new
                place = self._places.setdefault(new.namespace, {})
                place.setdefault(new.resource, {})[new.name] = new
                if new.apply_set:
                    self._set_parents[new.apply_set.id] = new
                if new.part_of:
                    self._labelled_members[new.part_of].append(new)
                for reference in new.owners:
                    dependents = self._dependents[reference.uid]
                    # An object can name one owner twice.
                    if not dependents or dependents[-1] is not new:
                        dependents.append(new)

    def dependents(self, owner: Object) -> list[Object]:
        """Return the objects whose owner references have this object's UID, valid or not."""
        return self._dependents.get(owner.uid, [])

    def controllers_of(self, child: Object) -> Iterator[Object]:
        """Yield an object's controller, then that one's, and so on, as far as they are indexed."""
        seen = {child.uid}
        while uid := next((owner.uid for owner in child.owners if owner.controller), None):
            if uid in seen or uid not in self.objects:
                return
            seen.add(uid)
            child = self.objects[uid]
            yield child

    def members(self, parent: Object) -> list[Object]:
        """Return the members of a parent's ApplySet, except those that are its dependents too."""
        labelled = self._labelled_members.get(parent.apply_set.id, []) if parent.apply_set else []
        return [member for member in labelled if _is_member(member, parent)]

    def children(self, parent: Object) -> list[Object]:
        """Return an object's dependents, and the members of its ApplySet."""
        return [*self.dependents(parent), *self.members(parent)]

    def set_parent_of(self, member: Object) -> Object | None:
        """Return the parent among whose `members` an object is, if that has been read."""
        parent = self._set_parents.get(member.part_of)
        return parent if parent and _is_member(member, parent) else None

    def named(self, resource: Resource, namespace: str | None, name: str) -> Object | None:
        return self._places.get(namespace, {}).get(resource, {}).get(name)

    def in_namespace(self, namespace: str | None) -> list[Object]:
        return [obj for named in self._places.get(namespace, {}).values() for obj in named.values()]

    def has_any(self, resource: Resource, namespace: str | None) -> bool:
        places = [self._places.get(namespace, {})] if namespace else self._places.values()
        return any(resource in place for place in places)

    def of_type(self, resource: Resource, namespace: str | None = None) -> list[Object]:
        places = [self._places.get(namespace, {})] if namespace else self._places.values()
        return [obj for place in places for obj in place.get(resource, {}).values()]


def _is_member(labelled: Object, parent: Object) -> bool:
    """Tell whether an object with a parent's label is its member, and has not just inherited that.

    Kubernetes copies a Service's labels to its endpoints, and operators copy theirs to children.
    """
    assert parent.apply_set is not None
    if any(owner.controller or owner.uid == parent.uid for owner in labelled.owners):
        return False
    if parent.apply_set.kinds is None:
        return labelled.resource != ENDPOINTS
    return parent.apply_set.declares(labelled.resource)
