"""The objects in a dump and their types, gathered file by file.

This also records which lists are *whole*: not narrowed by a name or a selector. Only a whole list
can show that an object does not exist.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import PurePosixPath

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.dumps.files import DumpFile, DumpFiles, unreadable
from kstale.cluster.dumps.parsing import Batch, Head, batches_in
from kstale.cluster.dumps.snapshot_format import FORMAT_VERSION, MANIFEST_NAME, Manifest
from kstale.model import resources
from kstale.model.api_lists import GroupVersion, resources_in
from kstale.model.documents import dig, loosely, whole_number
from kstale.model.gaps import Gap
from kstale.model.support.clock import parse_time
from kstale.model.support.errors import KstaleError
from kstale.model.support.text_documents import TextError
from kstale.model.support.wording import count

Kind = tuple[str, str]
"""An API group and a kind."""
# Timestamps that are never in the future. deletionTimestamp is left out, since a Pod's can be.
_PAST_TIME = re.compile(
    rb'"(?:creationTimestamp|time|lastTimestamp|eventTime|renewTime|last\w+Time)"'
    rb':"(\d{4}-[\d:T.-]{14,25}Z)"'
)
_LONGEST_COLLECTION = 900
# The folders in which a support bundle and must-gather keep unfiltered lists.
_BUNDLE_FOLDER = "cluster-resources"
_WHOLE_LISTS = {_BUNDLE_FOLDER, "cluster-scoped-resources"}
# What `kubectl cluster-info dump` lists, with no selector.
_CLUSTER_INFO = {
    *(("", kind) for kind in ("Node", "Event", "ReplicationController", "Service", "Pod")),
    *(("apps", kind) for kind in ("DaemonSet", "Deployment", "ReplicaSet")),
}
_RENEWAL = re.compile(rb'"renewTime": ?"([^"]+)"')


_SHORT_NAMES = {
    "Pod": "po",
    "Node": "no",
    "Namespace": "ns",
    "ConfigMap": "cm",
    "Event": "ev",
    "Service": "svc",
    "ServiceAccount": "sa",
    "PersistentVolumeClaim": "pvc",
    "PersistentVolume": "pv",
    "StorageClass": "sc",
    "Deployment": "deploy",
    "ReplicaSet": "rs",
    "StatefulSet": "sts",
    "DaemonSet": "ds",
    "CronJob": "cj",
    "Ingress": "ing",
    "HorizontalPodAutoscaler": "hpa",
    "ResourceQuota": "quota",
    "PodDisruptionBudget": "pdb",
    "CustomResourceDefinition": "crd",
}
WELL_KNOWN = [
    replace(resource, short_names=tuple(_SHORT_NAMES.get(resource.kind, "").split()))
    for resource in vars(resources).values()
    if isinstance(resource, resources.Resource)
]


class Horizon(Struct, frozen=True):
    """When a list was taken: its resourceVersion, and the newest timestamp in its file."""

    resource_version: int | None
    time: float


class Contents:
    def __init__(self, path: str, advance: Callable[[float], None]) -> None:
        self.objects: dict[Kind, dict[str | None, dict[str, bytes]]] = defaultdict(dict)
        """The JSON by kind, namespace and name. A namespace with no entries was listed as empty."""
        self.versions: dict[Kind, dict[str, None]] = defaultdict(dict)
        self.horizons: dict[tuple[Kind, str | None], Horizon] = {}
        self.whole: set[tuple[Kind, str | None]] = set()
        """The lists that show no sign of having been narrowed by a name or a selector."""
        self._of_unknown_origin: set[Kind] = set()
        """The kinds with a whole list that is not where a support bundle or must-gather puts it."""
        self.spanning: set[Kind] = set()
        """The kinds with one whole list that spans several namespaces, and so covers them all."""
        self.discovered: list[resources.Resource] = []
        self.server_version: str | None = None
        self.manifest: Manifest | None = None
        self.newest = 0.0
        self.gaps: list[Gap] = []
        bundles: set[PurePosixPath] = set()
        for file in DumpFiles(path, advance):
            name = PurePosixPath(file.resource if isinstance(file, Gap) else file.path)
            bundles.update(
                parent.parent for parent in name.parents if parent.name == _BUNDLE_FOLDER
            )
            if isinstance(file, Gap):
                self.gaps.append(file)
                continue
            try:
                self._add_file(file)
            except (TextError, msgspec.DecodeError) as error:
                self.gaps.append(unreadable(file.path, str(error)))
            except (UnicodeError, RecursionError, OverflowError):
                self.gaps.append(unreadable(file.path, "it is not YAML or JSON that can be read"))
        self.gaps = [gap for gap in self.gaps if not _is_collected(gap.resource, bundles)]

    @property
    def may_be_filtered(self) -> bool:
        """Whether a list counts as whole only because it is typed, as a PodList is.

        `kubectl get --raw` prints such a list too, and nothing in it shows whether a selector was
        used.
        """
        return bool(self._of_unknown_origin) and self._of_unknown_origin != _CLUSTER_INFO

    def _add_file(self, file: DumpFile) -> None:
        name = PurePosixPath(file.name).name
        if name == MANIFEST_NAME:
            self._add_manifest(file)
            return
        if name == "cluster_version.json":
            self.server_version = str(dig(loosely(file.data), "info.gitVersion") or "") or None
            return
        places: dict[tuple[Kind, str | None], int | None] = {}
        newest = 0.0
        for number, batch in enumerate(batches_in(file)):
            version = batch.head.metadata.resource_version
            for place in self._add_batch(file.name, batch, is_first=number == 0):
                places[place] = int(version) if version.isdecimal() and len(version) < 30 else None
            if self.manifest is None:
                newest = max(
                    [
                        newest,
                        *(_newest_time(data) for head, data in batch.items if head.metadata.name),
                    ]
                )
            if batch.malformed:
                self.gaps.append(
                    unreadable(
                        file.name, f"{count(batch.malformed, 'item is', 'items are')} malformed"
                    )
                )
        self.newest = max(self.newest, newest)
        self.horizons |= {place: Horizon(version, newest) for place, version in places.items()}

    def _add_manifest(self, file: DumpFile) -> None:
        if self.manifest is not None:
            raise KstaleError("there are several snapshots in it; name one")
        version = dig(loosely(file.data), "formatVersion")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise KstaleError(f"this snapshot has format {version}; it takes a newer kstale")
        self.manifest = msgspec.json.decode(file.data, type=Manifest)

    def _add_batch(
        self, file_name: str, batch: Batch, *, is_first: bool
    ) -> set[tuple[Kind, str | None]]:
        """Add a batch's objects, and return the (kind, namespace) pairs that they belong to."""
        api_version, item_kind = batch.head.api_version, batch.head.kind.removesuffix("List")
        if not item_kind and (by_name := named_by_file(file_name)):
            api_version, item_kind = by_name.api_version, by_name.kind
        places, unnamed = set(), 0
        for head, data in batch.items:
            if head.kind == "APIResourceList" or (head.group_version and not head.kind):
                self._add_discovery(data)
            elif (
                head.metadata.name
                and (head.kind or item_kind)
                and (head.api_version or api_version)
            ):
                places.add(
                    self._add_object(
                        head.api_version or api_version, head.kind or item_kind, head, data
                    )
                )
            else:
                unnamed += bool(head.metadata.uid)
        if unnamed:
            self.gaps.append(
                unreadable(
                    file_name, f"{count(unnamed, 'object has', 'objects have')} no type or name"
                )
            )
        if item_kind and api_version and batch.head.kind != "APIResourceList" and not batch.items:
            kind = (resources.group_of(api_version), item_kind)
            self.versions[kind].setdefault(api_version)
            # The file's name gives the namespace of its first list only.
            namespace = _namespace_of(file_name, item_kind) if is_first else None
            self.objects[kind].setdefault(namespace, {})
            self._add_whole(file_name, {(kind, namespace)})
        if _is_whole(file_name, batch, places):
            self._add_whole(file_name, places)
            kinds = {kind for kind, _ in places}
            self.spanning |= kinds if len(kinds) == 1 < len(places) else set()
        return places

    def _add_whole(self, file_name: str, places: set[tuple[Kind, str | None]]) -> None:
        self.whole |= places
        if not _is_where_a_collector_puts_it(file_name, places):
            self._of_unknown_origin.update(kind for kind, _ in places)

    def _add_object(
        self, api_version: str, item_kind: str, head: Head, data: bytes
    ) -> tuple[Kind, str | None]:
        kind, metadata = (resources.group_of(api_version), item_kind), head.metadata
        namespace = metadata.namespace or None
        if kind == ("", "Secret") or not metadata.uid:
            body = msgspec.json.decode(data)
            # A manifest that was never applied has no UID. Make one up, as kstale keys objects by
            # UID.
            body["metadata"].setdefault("uid", f"{item_kind}/{namespace or ''}/{metadata.name}")
            data = msgspec.json.encode(
                {"metadata": body["metadata"]} if item_kind == "Secret" else body
            )
        self.versions[kind].setdefault(api_version)
        self.objects[kind].setdefault(namespace, {})[metadata.name] = data
        return kind, namespace

    def _add_discovery(self, data: bytes) -> None:
        group, _, version = str(dig(loosely(data), "groupVersion")).rpartition("/")
        listed = msgspec.json.decode(data, type=GroupVersion)
        self.discovered += resources_in(group, GroupVersion(version, listed.resources))

    @property
    def time(self) -> float:
        """The time to treat as "now" in this dump.

        It is the latest Lease renewal, since collecting a dump takes a while, and a later time
        would make the Leases look expired. If that renewal is long past, it is the newest
        timestamp.
        """
        leases = self.objects.get(("coordination.k8s.io", "Lease"), {}).values()
        renewals = (_RENEWAL.search(data) for named in leases for data in named.values())
        renewed = max(
            (parse_time(match[1].decode()) or 0 for match in renewals if match), default=0
        )
        return renewed if self.newest - renewed < _LONGEST_COLLECTION else self.newest


def _is_whole(file_name: str, batch: Batch, places: set[tuple[Kind, str | None]]) -> bool:
    """Tell whether a batch is a complete list, not narrowed by a name or a selector.

    `kubectl get` prints one object or a plain List whatever it was asked for, so its output does
    not count, unless it is where a known collector puts its lists.
    """
    if not batch.is_list or batch.head.metadata.next_page or batch.malformed:
        return False
    return batch.head.kind not in ("", "List") or _is_where_a_collector_puts_it(file_name, places)


def _is_where_a_collector_puts_it(file_name: str, places: set[tuple[Kind, str | None]]) -> bool:
    folders = PurePosixPath(file_name).parts[:-1]
    if _WHOLE_LISTS.intersection(folders):
        return True
    # must-gather's namespaces/NS/GROUP/PLURAL.yaml
    return all(
        folders[-3:] == ("namespaces", namespace, group or "core")
        for (group, _), namespace in places
    )


def _is_collected(file_name: str, bundles: set[PurePosixPath]) -> bool:
    """Tell whether a file is one that a support bundle has copied from a Pod or a host."""
    folders = PurePosixPath(file_name).parents
    is_of_the_cluster = any(folder.name in (_BUNDLE_FOLDER, "cluster-info") for folder in folders)
    # Damage to the archive itself is reported under a name with no folder, and must be kept.
    return len(folders) > 1 and not is_of_the_cluster and not bundles.isdisjoint(folders)


def _namespace_of(file_name: str, kind: str) -> str | None:
    """Guess the namespace of an empty list from its path, or return None.

    The known layouts are pods/NS.json, NS/pods.json and namespaces/NS/GROUP/pods.yaml.
    """
    parts = PurePosixPath(file_name).with_suffix("").parts
    if "namespaces" in parts[:-2]:
        return parts[parts.index("namespaces") + 1]
    if len(parts) < 2:
        return None
    named_for_its_type = parts[-1].replace("-", "").startswith(kind.lower()[:-1])
    return parts[-2] if named_for_its_type else parts[-1]


def _newest_time(data: bytes) -> float:
    newest = parse_time(max(_PAST_TIME.findall(data), default=b"").decode()) or 0
    if b'"deletionTimestamp"' not in data:
        return newest
    metadata = dig(loosely(data), "metadata")
    deleted = parse_time(str(dig(metadata, "deletionTimestamp"))) or 0
    return max(newest, deleted - whole_number(dig(metadata, "deletionGracePeriodSeconds")))


# Working out the resource types in a dump, since few dumps include discovery data.


def guessed(api_version: str, kind: str, *, namespaced: bool) -> resources.Resource:
    """Build a Resource from a kind, guessing the plural, which only a CRD or discovery can give."""
    plural = re.sub(
        "(?<=[^aeiou])ys$", "ies", re.sub("(?<=ss)s$|(?<=[^s]s)s$", "es", f"{kind.lower()}s")
    )
    plural = "endpoints" if kind == "Endpoints" else plural
    return resources.Resource(
        resources.group_of(api_version), api_version.rpartition("/")[2], plural, kind, namespaced
    )


def named_by_file(name: str) -> resources.Resource | None:
    """Guess a type from a path such as pvs.json or ingress/NAMESPACE.json.

    This is for items that have no apiVersion or kind.
    """
    path = PurePosixPath(name)
    for part in (path.parent.name, path.stem):
        word = part.replace("-", "")
        for resource in WELL_KNOWN:
            names = (
                resource.plural,
                resource.kind.lower(),
                *(f"{short}s" for short in resource.short_names),
            )
            if word in names:
                return resource
    return None
