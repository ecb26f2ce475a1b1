"""ApplySets, in which a parent and its members are tied by labels and not by owner references.

kro and `kubectl apply --applyset` use them. KEP-3659 defines the labels and annotations.
"""

import base64
import hashlib
from typing import NamedTuple

import msgspec

from kstale.model.decoding import Shape
from kstale.model.resources import Resource, qualified

ID = "applyset.kubernetes.io/id"
PART_OF = "applyset.kubernetes.io/part-of"
KINDS = "applyset.kubernetes.io/contains-group-kinds"
NAMESPACES = "applyset.kubernetes.io/additional-namespaces"


class Labels(Shape, frozen=True):
    id: str = msgspec.field(default="", name=ID)
    part_of: str = msgspec.field(default="", name=PART_OF)


class ApplySet(NamedTuple):
    id: str
    kinds: tuple[str, ...] | None
    """The kinds of its members, such as "Deployment.apps". None if the parent does not say."""
    other_namespaces: tuple[str, ...]

    def declares(self, resource: Resource) -> bool:
        return self.kinds is not None and qualified(resource.kind, resource.group) in self.kinds


def id_of(resource: Resource, namespace: str | None, name: str) -> str:
    """Return the ID that an ApplySet has if this object is its parent."""
    identity = ".".join([name, namespace or "", resource.kind, resource.group])
    digest = base64.urlsafe_b64encode(hashlib.sha256(identity.encode()).digest())
    return f"applyset-{digest.decode().rstrip('=')}-v1"


def described(set_id: str, kinds: str | None, namespaces: str | None) -> ApplySet:
    """Return the ApplySet that a parent's label and annotations describe."""

    def split(text: str) -> tuple[str, ...]:
        return tuple(word.strip() for word in text.split(",") if word.strip())

    return ApplySet(set_id, None if kinds is None else split(kinds), split(namespaces or ""))
