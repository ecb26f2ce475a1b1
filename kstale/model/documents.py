"""Objects of any schema, and helpers for JSON in which any field may have the wrong type."""

from fnmatch import fnmatchcase
from typing import Any

import msgspec

from kstale.model.decoding import Shape
from kstale.model.objects import Identity, ManagedFields, OwnerReference, managed_fields

CONTENT_FIELDS = ("spec", "data", "rules")
"""The parts of a manifest that are compared with the live object."""
_NULL = msgspec.Raw(b"null")


class DocumentMetadata(Identity, frozen=True):
    generation: int = 0
    creation_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, msgspec.Raw] | None = None
    owner_references: tuple[OwnerReference, ...] | None = None
    managed_fields: msgspec.Raw = _NULL


class Document(Shape, frozen=True):
    """An object of any type. Its parts stay undecoded until they are asked for."""

    metadata: DocumentMetadata
    spec: msgspec.Raw = _NULL
    status: msgspec.Raw = _NULL
    # A few built-in kinds refer to other objects from outside a spec.
    webhooks: msgspec.Raw = _NULL
    role_ref: msgspec.Raw = _NULL
    subjects: msgspec.Raw = _NULL
    image_pull_secrets: msgspec.Raw = _NULL

    @property
    def content(self) -> dict[str, Any]:
        """The decoded fields that can refer to another object."""
        return {
            "spec": loosely(self.spec),
            "webhooks": loosely(self.webhooks),
            "roleRef": loosely(self.role_ref),
            "subjects": loosely(self.subjects),
            "imagePullSecrets": loosely(self.image_pull_secrets),
        }

    @property
    def writes(self) -> list[ManagedFields]:
        return managed_fields(self.metadata.managed_fields)

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels or {}

    def annotations(self, pattern: str) -> dict[str, str]:
        """Return the annotations whose keys match a glob pattern.

        No others are decoded, since last-applied-configuration can hold a Secret's plaintext.
        """
        raw = self.metadata.annotations or {}
        return {key: str(loosely(raw[key])) for key in raw if fnmatchcase(key, pattern)}


def loosely(data: msgspec.Raw | bytes | str) -> Any:
    """Decode JSON, or return None if it is invalid or nested too deeply."""
    try:
        return msgspec.json.decode(data)
    except (RecursionError, ValueError, msgspec.DecodeError):
        return None


def dig(value: Any, path: str) -> Any:
    """Return the value at a dotted path, or None."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mappings_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def whole_number(value: Any, default: int = 0) -> int:
    return value if isinstance(value, int) and not isinstance(value, bool) else default
