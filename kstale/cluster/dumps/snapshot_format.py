"""The manifest of a snapshot. docs/methods/files.md describes the format."""

import msgspec

from kstale.model.failures import Rejection
from kstale.model.gaps import Gap
from kstale.model.resources import Resource

FORMAT_VERSION = 1
MANIFEST_NAME = "kstale-snapshot.json"
EVERY_NAMESPACE = "*"


class SnapshotType(msgspec.Struct, rename="camel"):
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool
    verbs: list[str]
    singular: str
    short_names: list[str]
    categories: list[str]
    status_subresource: bool

    @classmethod
    def of(cls, resource: Resource) -> "SnapshotType":
        return msgspec.convert(
            {
                field_info.encode_name: getattr(resource, field_info.name)
                for field_info in msgspec.structs.fields(cls)
            }
            | {"verbs": sorted(resource.verbs)},
            cls,
        )

    def resource(self) -> Resource:
        return msgspec.convert(msgspec.structs.asdict(self), Resource)


class Manifest(msgspec.Struct, rename="camel", kw_only=True):
    format_version: int = FORMAT_VERSION
    kstale_version: str
    time: str
    context: str | None
    server: str
    server_version: str | None
    namespace: str
    """The context's namespace, or the one given with -n."""
    all_namespaces: bool
    types: list[SnapshotType]
    discovery_gaps: list[Gap]
    listed: dict[str, list[str]]
    """For each type, the namespaces whose objects are all in the snapshot."""
    counts: dict[str, int]
    """The number of objects of each type, used to detect a file that was cut off."""
    gaps: list[Gap]
    admission: dict[str, Rejection | None]
    """By UID, the answer to a dry run of removing an object's finalizers."""
    lag: msgspec.Raw
