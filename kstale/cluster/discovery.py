"""Asking the server what it serves: aggregated discovery, or one request per group version."""

import msgspec

from kstale.connect.client import Client
from kstale.model.failures import RequestError
from kstale.model.gaps import EVERY_GROUP, Gap
from kstale.model.resources import Resource, Resources
from kstale.support.parallel import in_parallel

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_ACCEPT = f"{_AGGREGATED.format('v2')},{_AGGREGATED.format('v2beta1')},application/json"


class _Named(msgspec.Struct):
    name: str = ""
    kind: str = ""


class _Subresource(msgspec.Struct):
    subresource: str = ""


class _Entry(msgspec.Struct, rename="camel"):
    """A resource in either format: the first four fields are aggregated, the next four legacy."""

    resource: str = ""
    response_kind: _Named | None = None
    scope: str = ""
    singular_resource: str = ""
    name: str = ""
    kind: str = ""
    namespaced: bool = False
    singular_name: str = ""
    verbs: list[str] | None = None
    short_names: list[str] | None = None
    categories: list[str] | None = None
    subresources: list[_Subresource] | None = None


class _Version(msgspec.Struct):
    version: str = ""
    resources: list[_Entry] | None = None
    freshness: str = ""


class _Group(msgspec.Struct, rename="camel"):
    name: str = ""
    metadata: _Named | None = None
    versions: list[_Version] | None = None
    preferred_version: _Version | None = None


class _Root(msgspec.Struct):
    kind: str
    items: list[_Group] | None = None
    groups: list[_Group] | None = None
    versions: list[str] | None = None


def discover(client: Client) -> Resources:
    def read_root(path: str, *, again: bool = False) -> _Root | RequestError:
        try:
            return client.get(path, _Root, accept=_ACCEPT)
        except RequestError as error:
            # Every API server has both paths, so a 404 is a gateway's.
            return (
                read_root(path, again=True) if error.reason == "NotFound" and not again else error
            )

    # Before the threads start, so that a login prompt has the terminal to itself.
    client.credentials.current()
    roots = in_parallel(read_root, ["/api", "/apis"])
    if isinstance(roots[0], RequestError):
        raise RequestError(roots[0].reason, f"cannot use {client.context}: {roots[0]}")
    served: list[Resource] = []
    gaps: list[Gap] = []
    groups = set()
    for root in roots:
        if isinstance(root, RequestError):
            gaps.append(root.gap(EVERY_GROUP))
            continue
        aggregated = root.kind == "APIGroupDiscoveryList"
        for group, version in _aggregated(root) if aggregated else _legacy(client, root):
            groups.add(group)
            if isinstance(version, Gap):
                gaps.append(version)
            else:
                entries = [e for e in version.resources or () if "/" not in e.name]
                names = {entry.name for entry in version.resources or ()}
                found = (_resource(group, version.version, entry, names) for entry in entries)
                served += [resource for resource in found if resource.kind]
    return Resources(served, gaps, groups)


def _aggregated(root: _Root) -> list[tuple[str, _Version | Gap]]:
    versions: list[tuple[str, _Version | Gap]] = []
    for group in root.items or ():
        name = group.metadata.name if group.metadata else ""
        for version in group.versions or ():
            message = "the API server cannot reach this aggregated API"
            gap = Gap(f"{name}/{version.version}", None, "DiscoveryFailed", message)
            versions.append((name, gap if version.freshness == "Stale" else version))
    return versions


def _legacy(client: Client, root: _Root) -> list[tuple[str, _Version | Gap]]:
    wanted = [("", version) for version in root.versions or ()]
    for group in root.groups or ():
        ordered = [group.preferred_version, *(group.versions or ())]
        wanted += dict.fromkeys((group.name, v.version) for v in ordered if v)

    def read(group_version: tuple[str, str]) -> tuple[str, _Version | Gap]:
        group, version = group_version
        name = f"{group}/{version}" if group else version
        try:
            listed = client.get(f"/apis/{name}" if group else f"/api/{name}", _Version)
        except RequestError as error:
            return group, Gap(name, None, "DiscoveryFailed", error.message)
        return group, _Version(version, listed.resources)

    return in_parallel(read, wanted)


def _resource(group: str, version: str, entry: _Entry, legacy_names: set[str]) -> Resource:
    nested = any(each.subresource == "status" for each in entry.subresources or ())
    return Resource(
        group=group,
        version=version,
        plural=entry.resource or entry.name,
        kind=entry.response_kind.kind if entry.response_kind else entry.kind,
        namespaced=entry.namespaced or entry.scope == "Namespaced",
        verbs=frozenset(entry.verbs or ()),
        singular=entry.singular_resource or entry.singular_name,
        short_names=tuple(entry.short_names or ()),
        categories=tuple(entry.categories or ()),
        status_subresource=nested or f"{entry.name}/status" in legacy_names,
    )
