"""Asking the server what it serves: aggregated discovery, or one request per group version."""

import msgspec

from kstale.client.client import Client
from kstale.model.api_lists import GroupVersion, Named, resources_in
from kstale.model.failures import RequestError
from kstale.model.gaps import EVERY_GROUP, Gap
from kstale.model.resources import Resource, Resources
from kstale.model.support.parallel import in_parallel

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_ACCEPT = f"{_AGGREGATED.format('v2')},{_AGGREGATED.format('v2beta1')},application/json"


class UnusableContext(RequestError):
    def __init__(self, context: str, cause: RequestError) -> None:
        super().__init__(cause.reason, f"cannot use {context}: {cause}")
        self.cause = cause


class _Group(msgspec.Struct, rename="camel"):
    name: str = ""
    metadata: Named | None = None
    versions: list[GroupVersion] | None = None
    preferred_version: GroupVersion | None = None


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
            # Every API server has both paths, so a 404 comes from a gateway. Retry it once.
            return (
                read_root(path, again=True) if error.reason == "NotFound" and not again else error
            )

    # Log in before the threads start, so that a prompt has the terminal to itself.
    client.credentials.current()
    roots = in_parallel(read_root, ["/api", "/apis"])
    if isinstance(roots[0], RequestError):
        raise UnusableContext(str(client.context), roots[0])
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
                served += resources_in(group, version)
    return Resources(served, gaps, groups)


def _aggregated(root: _Root) -> list[tuple[str, GroupVersion | Gap]]:
    versions: list[tuple[str, GroupVersion | Gap]] = []
    for group in root.items or ():
        name = group.metadata.name if group.metadata else ""
        for version in group.versions or ():
            message = "the API server cannot reach this aggregated API"
            gap = Gap(f"{name}/{version.version}", None, "DiscoveryFailed", message)
            versions.append((name, gap if version.freshness == "Stale" else version))
    return versions


def _legacy(client: Client, root: _Root) -> list[tuple[str, GroupVersion | Gap]]:
    wanted = [("", version) for version in root.versions or ()]
    for group in root.groups or ():
        ordered = [group.preferred_version, *(group.versions or ())]
        wanted += dict.fromkeys((group.name, v.version) for v in ordered if v)

    def read(group_version: tuple[str, str]) -> tuple[str, GroupVersion | Gap]:
        group, version = group_version
        name = f"{group}/{version}" if group else version
        try:
            listed = client.get(f"/apis/{name}" if group else f"/api/{name}", GroupVersion)
        except RequestError as error:
            return group, Gap(name, None, "DiscoveryFailed", error.message)
        return group, GroupVersion(version, listed.resources)

    return in_parallel(read, wanted)
