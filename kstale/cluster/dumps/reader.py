"""The Reader of a dump.

An object that a dump lacks counts as unknown. It is known not to exist only if the dump has the
whole list that it would be in.
"""

import re
from collections.abc import Callable

from msgspec.structs import replace

from kstale.cluster.dumps.contents import WELL_KNOWN, Contents, Kind, guessed
from kstale.cluster.dumps.snapshot_format import EVERY_NAMESPACE
from kstale.cluster.reader import MemoryReader
from kstale.model import api_lists
from kstale.model.documents import loosely
from kstale.model.gaps import EVERY_GROUP, NOT_IN_DUMP, Gap, PartlyRead
from kstale.model.limits import LONGEST_DUMP
from kstale.model.objects import Object
from kstale.model.resources import DEFINITIONS, LEASES, NAMESPACES, Resource, Resources
from kstale.model.support.clock import parse_time
from kstale.model.support.errors import KstaleError

_IN_EVERY_CLUSTER = {"default", "kube-system", "kube-public", "kube-node-lease"}
_LACKS = "the dump does not hold them"
_MAY_LACK = "nothing shows that the dump has them all"


class DumpReader(MemoryReader):
    is_frozen = True

    def __init__(self, path: str, advance: Callable[[float], None]) -> None:
        contents = self._contents = Contents(path, advance)
        manifest = self.manifest = contents.manifest
        self._proofs: dict[tuple[Resource, str | None], bool] = {}
        self.file_gaps = contents.gaps
        if manifest is None and not contents.objects:
            why = (
                f": {contents.gaps[0].resource}: {contents.gaps[0].message}"
                if contents.gaps
                else ""
            )
            raise KstaleError(f"found no Kubernetes object in {path}{why}")
        self.server_version = manifest.server_version if manifest else contents.server_version
        served = _types_of(contents)
        self._held = {
            resource: contents.objects[_kind(resource)]
            for resource in served.preferred
            if _kind(resource) in contents.objects
        }
        # Lease renewals date a dump. Without them, its newest timestamp may be long past.
        self.guesses_the_time = manifest is None and not any(self._held.get(LEASES, {}).values())
        self.may_be_filtered = manifest is None and contents.may_be_filtered
        self.time_spread = 0 if manifest else LONGEST_DUMP
        minor = re.match(r"v1\.([0-9]{1,4})", self.server_version or "")
        super().__init__(
            served,
            self._held,
            self._gap_in_snapshot if manifest else self._gap_in_dump,
            now=(parse_time(manifest.time) or 0) if manifest else contents.time,
            minor_version=int(minor[1]) if minor else Gap("/version", None, NOT_IN_DUMP, _LACKS),
        )

    @property
    def namespace(self) -> str:
        """The namespace to use when -n is not given."""
        if self.manifest:
            return self.manifest.namespace
        occupied = {ns for places in self._held.values() for ns in places if ns and places[ns]}
        return occupied.pop() if len(occupied) == 1 else "default"

    def doubt(self, resource: Resource, namespace: str | None) -> Gap | None:
        if self.manifest:
            return None
        namespace = resource.scope(namespace)
        is_whole = self._is_whole(resource, namespace)
        return None if is_whole else PartlyRead(resource.name, namespace, NOT_IN_DUMP, _MAY_LACK)

    def _is_whole(self, resource: Resource, namespace: str | None) -> bool:
        """Tell whether the dump provably has all objects of this type in this scope."""
        if (resource, namespace) not in self._proofs:
            self._proofs[resource, namespace] = self._prove_whole(resource, namespace)
        return self._proofs[resource, namespace]

    def _prove_whole(self, resource: Resource, namespace: str | None) -> bool:
        kind, whole = _kind(resource), self._contents.whole
        namespaces = self._held.get(NAMESPACES, {}).get(None, {})
        if resource == NAMESPACES:
            # A bundle of one namespace lists only that Namespace, so look for the standard ones.
            return (kind, None) in whole and namespaces.keys() >= _IN_EVERY_CLUSTER
        if namespace or not resource.namespaced:
            return (kind, namespace) in whole
        places = self._held.get(resource, {})
        if not (places and self._is_whole(NAMESPACES, None)):
            return False
        if kind in self._contents.spanning:
            return True
        if resource.built_in:
            return all((kind, wanted_place) in whole for wanted_place in (*namespaces, *places))
        # For a custom type, a bundle writes no file for a namespace that has no such objects. So it
        # is enough that it has some whole list for every namespace.
        looked_at = {scanned for _, scanned in whole}
        return namespaces.keys() <= looked_at and all((kind, place) in whole for place in places)

    def is_newer_than_list(self, child: Object, resource: Resource) -> bool:
        horizon = self._contents.horizons.get((_kind(resource), resource.scope(child.namespace)))
        if self.manifest or horizon is None:
            return False  # When a snapshot is taken, each owner that its lists lack is fetched.
        if horizon.resource_version is not None and child.resource_version.isdecimal():
            return int(child.resource_version[:30]) > horizon.resource_version
        return (child.created or 0) > horizon.time

    def _gap_in_dump(self, resource: Resource, namespace: str | None) -> Gap | None:
        places = self._held.get(resource, {})
        if namespace in places if namespace else places:
            return None
        return Gap(resource.name, namespace, NOT_IN_DUMP, _LACKS)

    def _gap_in_snapshot(self, resource: Resource, namespace: str | None) -> Gap | None:
        assert self.manifest is not None
        if sum(map(len, self._held.get(resource, {}).values())) < self.manifest.counts.get(
            resource.name, 0
        ):
            return Gap(resource.name, namespace, NOT_IN_DUMP, "that part of the snapshot is lost")
        if {EVERY_NAMESPACE, namespace} & {*self.manifest.listed.get(resource.name, ())}:
            return None
        failures = (
            gap
            for gap in self.manifest.gaps
            if gap.resource == resource.name and gap.namespace in (namespace, None)
        )
        failure = next(failures, Gap(resource.name, namespace, NOT_IN_DUMP, _LACKS))
        return replace(failure, namespace=namespace)


def _kind(resource: Resource) -> Kind:
    return resource.group, resource.kind


def _types_of(contents: Contents) -> Resources:
    if manifest := contents.manifest:
        served = [snapshot_type.resource() for snapshot_type in manifest.types]
        return Resources(served, manifest.discovery_gaps, (resource.group for resource in served))
    definitions = contents.objects.get(_kind(DEFINITIONS), {}).get(None, {})
    served = [
        *(contents.discovered or WELL_KNOWN),
        *(
            resource
            for data in definitions.values()
            for resource in api_lists.defined_in(loosely(data))
        ),
    ]
    known = {_kind(resource): resource for resource in reversed(served)}
    for kind, api_versions in contents.versions.items():
        namespaced = any(contents.objects[kind])
        for api_version in api_versions:
            version = api_version.rpartition("/")[2]
            twin = known.get(kind)
            served.append(
                replace(twin, version=version)
                if twin
                else guessed(api_version, kind[1], namespaced=namespaced)
            )
    unlisted = Gap(EVERY_GROUP, None, NOT_IN_DUMP, "the dump does not say which types there are")
    return Resources(
        served, [] if contents.discovered else [unlisted], (resource.group for resource in served)
    )
