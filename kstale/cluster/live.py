"""The Reader of a live cluster."""

import re
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from kstale.client.client import JSON, Client
from kstale.cluster.discovery import discover
from kstale.cluster.pages import METADATA, is_metadata_only, named, read_all_pages, read_page
from kstale.cluster.reader import decoded_as, finished
from kstale.model.decoding import Shape, decode_json
from kstale.model.failures import ApiError, RequestError
from kstale.model.gaps import EVERY_GROUP, MISSING, Gap, Missing
from kstale.model.objects import Object, Partial
from kstale.model.resources import DEFINITIONS, Resource, Resources
from kstale.model.support.parallel import in_background

T = TypeVar("T")


class _Version(Shape, frozen=True):
    minor: str = ""
    git_version: str | None = None


class LiveReader:
    is_frozen = False
    guesses_the_time = False
    may_be_filtered = False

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
            return read_all_pages(self._client, resource, shape, namespace, selector).items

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
        return finished(resource, shape, decode_json(answer, decoded_as(shape)))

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
