"""The Reader of a live cluster."""

import re
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from kstale.client.client import JSON, Client
from kstale.cluster import reader
from kstale.cluster.pages import METADATA, is_metadata_only, named, read_all_pages, read_page
from kstale.model.api_lists import GroupVersion, Named, resources_in
from kstale.model.decoding import Shape, decode_json
from kstale.model.failures import ApiError, RequestError
from kstale.model.gaps import EVERY_GROUP, MISSING, Gap, Missing
from kstale.model.objects import Object, Partial
from kstale.model.resources import DEFINITIONS, Resource, Resources
from kstale.model.support.parallel import in_background, in_parallel

T = TypeVar("T")


_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_ACCEPT = f"{_AGGREGATED.format('v2')},{_AGGREGATED.format('v2beta1')},application/json"


class _Version(Shape, frozen=True):
    minor: str = ""
    git_version: str | None = None


class LiveReader:
    is_frozen = False
    guesses_the_time = False
    may_be_filtered = False
    time_spread = 0.0

    def __init__(self, client: Client) -> None:
        self._client = client
        self._resources: Resources | None = None
        self._ahead: Callable[[], Resources] | None = None
        self._lock = threading.Lock()

    @property
    def reads_at_once(self) -> int:
        return self._client.pace.requests_at_once

    def discover_ahead(self) -> None:
        """Start discovery in the background, so that the caller can do other work meanwhile."""
        self._client.credentials.current()  # A login prompt belongs on this thread.
        self._ahead = in_background(lambda: discover(self._client))

    def resources(self) -> Resources:
        with self._lock:
            if self._resources is None:
                ahead, self._ahead = self._ahead, None
                self._resources = ahead() if ahead else discover(self._client)
            return self._resources

    def doubt(self, resource: Resource, namespace: str | None) -> Gap | None:
        return None

    def is_newer_than_list(self, child: Object, resource: Resource) -> bool:
        return False

    def rediscover(self) -> Resources:
        found = discover(self._client)
        for gap in found.gaps:
            if gap.resource == EVERY_GROUP:
                raise RequestError(gap.reason, gap.message)  # Keep the earlier, fuller result.
        self._resources = found
        return found

    def now(self) -> float:
        return self._client.now()

    def version(self) -> str | None:
        try:
            return self._client.get("/version", _Version).git_version
        except RequestError:
            return None

    def minor_version(self) -> int | Gap:
        try:
            minor = self._client.get("/version", _Version).minor
        except RequestError as error:
            return error.gap("/version")
        # Managed clusters say "33+".
        digits = re.match("[0-9]{1,4}", minor)
        return (
            int(digits[0])
            if digits
            else Gap("/version", None, "Malformed", "its minor version is not a number")
        )

    def get(
        self, resource: Resource, shape: type[T], namespace: str | None, name: str
    ) -> T | Missing | Gap:
        return self._read(resource, namespace, lambda: self._get(resource, shape, namespace, name))

    def list(
        self,
        resource: Resource,
        shape: type[T],
        namespace: str | None = None,
        selector: str | None = None,
    ) -> Sequence[T] | Gap:
        def read() -> Sequence[T]:
            pages = read_all_pages(self._client, resource, shape, namespace, selector)
            return reader.Listed.at(pages.resource_version, pages.items)

        found = self._read(resource, namespace, read)
        return [] if isinstance(found, Missing) else found

    def _read(
        self, resource: Resource, namespace: str | None, read: Callable[[], T]
    ) -> T | Missing | Gap:
        """Call `read`, and turn a failure into a Gap.

        A 404 that names no object means that the type is gone, or comes from a gateway. Return
        MISSING if the type is gone, and otherwise retry once.
        """
        try:
            return read()
        except RequestError as error:
            if not (isinstance(error, ApiError) and error.code == 404):
                return error.gap(resource.name, namespace)
        try:
            return MISSING if self._is_type_gone(resource) else read()
        except RequestError as error:
            return error.gap(resource.name, namespace)

    def _is_type_gone(self, resource: Resource) -> bool:
        if "." not in resource.group or resource == DEFINITIONS:
            return False
        try:
            if not isinstance(self._get(DEFINITIONS, Object, None, resource.name), Missing):
                return False
            # Built-in and aggregated types never had a CRD, so discovery must agree.
            served = self.resources()
            if served.find(resource.group, resource.plural):
                served = self.rediscover()
        except RequestError:
            return False
        return not (served.find(resource.group, resource.plural) or served.gap_for(resource.group))

    def _get(
        self, resource: Resource, shape: type[T], namespace: str | None, name: str
    ) -> T | Missing:
        accept = METADATA if is_metadata_only(resource, shape) else JSON
        try:
            answer = self._client.request("GET", resource.path(namespace, name), accept=accept)
        except ApiError as error:
            if error.says_missing(resource, name):
                return MISSING
            if error.code == 403:
                return self._get_by_list(resource, shape, namespace, name, error)
            raise
        if decode_json(answer, Partial).metadata.name != name:
            raise RequestError("Malformed", f"the answer is not {resource.name}/{name}")
        return reader.finished(resource, shape, decode_json(answer, reader.decoded_as(shape)))

    def _get_by_list(
        self,
        resource: Resource,
        shape: type[T],
        namespace: str | None,
        name: str,
        refusal: ApiError,
    ) -> T | Missing:
        """Fetch one object with a list, for a user who may list but not get.

        A role for all resources does well to leave out get, which would also allow pods/exec.
        """
        try:
            items = read_page(self._client, resource, shape, namespace, named(name)).items
        except RequestError as error:
            raise (error if error.reason == "NotFound" else refusal) from None
        if len(items) > 1:
            raise refusal  # The server ignored the selector.
        return items[0] if items else MISSING


# Asking the server what it serves: aggregated discovery, or one request per group version.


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
        wanted += dict.fromkeys(
            (group.name, group_version.version) for group_version in ordered if group_version
        )

    def read(group_version: tuple[str, str]) -> tuple[str, GroupVersion | Gap]:
        group, version = group_version
        name = f"{group}/{version}" if group else version
        try:
            listed = client.get(f"/apis/{name}" if group else f"/api/{name}", GroupVersion)
        except RequestError as error:
            return group, Gap(name, None, "DiscoveryFailed", error.message)
        return group, GroupVersion(version, listed.resources)

    return in_parallel(read, wanted)
