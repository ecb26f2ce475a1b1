"""Reading a list from the API server, page by page."""

import functools
import re
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from kstale.client.client import JSON, Client, Query
from kstale.cluster import reader
from kstale.model.decoding import Shape, decode_json
from kstale.model.failures import ApiError, RequestError
from kstale.model.objects import Labelled, Object, Stamped
from kstale.model.resources import SECRETS, Resource
from kstale.model.support.clock import clock
from kstale.model.support.parallel import in_background

PAGE_SIZE = 500
# Each page is a round trip, so pages of metadata grow for as long as the server makes them quickly.
_LARGEST_PAGE = 4000
_QUICK_PAGE = 0.5
_RESTARTS = 3
_MOST_PAGES = 10_000
# The plain JSON alternative is for servers that cannot return metadata alone.
METADATA = f"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

T = TypeVar("T")


class _ListMetadata(Shape, frozen=True):
    resource_version: str = ""
    next_page: str | None = msgspec.field(default=None, name="continue")


class _Head(msgspec.Struct):
    # Required, so that some other JSON document is not taken for an empty list.
    metadata: _ListMetadata
    kind: str = ""


class _Items(msgspec.Struct, Generic[T]):
    items: list[T] | None = None


class _Page(NamedTuple):
    """A page whose items have yet to be decoded."""

    metadata: _ListMetadata
    data: bytes
    seconds: float


class Listing(Struct, Generic[T]):
    items: list[T]
    resource_version: str
    next_page: str | None = None


def is_metadata_only(resource: Resource, shape: type[Any]) -> bool:
    return shape in (Object, Stamped, Labelled) or resource == SECRETS


def read_page(
    client: Client, resource: Resource, shape: type[T], namespace: str | None, query: Query
) -> Listing[T]:
    page = _fetch(client, resource, shape, namespace, query)
    items = _items_of(page, resource, shape)
    return Listing(items, page.metadata.resource_version, page.metadata.next_page)


def read_all_pages(
    client: Client, resource: Resource, shape: type[T], namespace: str | None, selector: str | None
) -> Listing[T]:
    """Read a whole list. Each page is decoded while the server makes the next."""

    def fetch(size: int, token: str | None) -> _Page:
        query = {"limit": size, "labelSelector": selector, "continue": token}
        return _fetch(client, resource, shape, namespace, query)

    items: list[T] = []
    tokens: set[str] = set()
    restarts, size = 0, PAGE_SIZE
    page = fetch(size, None)
    while token := page.metadata.next_page:
        if token in tokens or len(tokens) >= _MOST_PAGES:
            raise RequestError("Malformed", "the server's pages do not end")
        tokens.add(token)
        if is_metadata_only(resource, shape) and page.seconds < _QUICK_PAGE:
            size = min(2 * size, _LARGEST_PAGE)
        next_page = in_background(functools.partial(fetch, size, token))
        items += _items_of(page, resource, shape)
        try:
            page = next_page()
        except ApiError as error:
            if error.code != 410 or restarts == _RESTARTS:
                raise
            # Start over. The continue token that the 410 offers would give an inconsistent list.
            items, tokens, restarts = [], set(), restarts + 1
            page = fetch(size, None)
    return Listing(items + _items_of(page, resource, shape), page.metadata.resource_version)


def _fetch(
    client: Client, resource: Resource, shape: type[Any], namespace: str | None, query: Query
) -> _Page:
    accept = METADATA_LIST if is_metadata_only(resource, shape) else JSON
    started = clock.monotonic()
    data = client.request("GET", resource.path(namespace), query, accept=accept)
    head = decode_json(data, _Head)
    if head.kind == "Status":
        raise RequestError("Malformed", "the server sent a Status in place of the list")
    return _Page(head.metadata, data, clock.monotonic() - started)


def _items_of(page: _Page, resource: Resource, shape: type[T]) -> list[T]:
    items_shape: Any = _Items[reader.decoded_as(shape)]  # type: ignore[misc]
    items = decode_json(page.data, items_shape).items
    return [reader.finished(resource, shape, item) for item in items or ()]


def named(name: str) -> dict[str, str]:
    """Return the query that narrows a list or a watch to one object."""
    escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
    return {"fieldSelector": f"metadata.name={escaped}"}
