"""Reading a list from the API server, page by page."""

import re
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from kstale.client.client import JSON, Client, Query
from kstale.cluster import reader
from kstale.model.decoding import Shape
from kstale.model.failures import ApiError, RequestError
from kstale.model.objects import Labelled, Object, Stamped
from kstale.model.resources import SECRETS, Resource
from kstale.model.support.clock import clock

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


class _Page(msgspec.Struct, Generic[T]):
    # Required, so that some other JSON document is not taken for an empty list.
    metadata: _ListMetadata
    items: list[T] | None = None
    kind: str = ""


class Listing(Struct, Generic[T]):
    items: list[T]
    resource_version: str
    next_page: str | None = None


def is_metadata_only(resource: Resource, shape: type[Any]) -> bool:
    return shape in (Object, Stamped, Labelled) or resource == SECRETS


def read_page(
    client: Client, resource: Resource, shape: type[T], namespace: str | None, query: Query
) -> Listing[T]:
    accept = METADATA_LIST if is_metadata_only(resource, shape) else JSON
    page_shape: Any = _Page[reader.decoded_as(shape)]  # type: ignore[misc]
    page = client.get(resource.path(namespace), page_shape, query, accept)
    if page.kind == "Status":
        raise RequestError("Malformed", "the server sent a Status in place of the list")
    items = [reader.finished(resource, shape, item) for item in page.items or ()]
    return Listing(items, page.metadata.resource_version, page.metadata.next_page)


def read_all_pages(
    client: Client, resource: Resource, shape: type[T], namespace: str | None, selector: str | None
) -> Listing[T]:
    items: list[T] = []
    tokens: set[str] = set()
    token, restarts, size = None, 0, PAGE_SIZE
    while True:
        query = {"limit": size, "labelSelector": selector, "continue": token}
        started = clock.monotonic()
        try:
            page = read_page(client, resource, shape, namespace, query)
        except ApiError as error:
            if error.code != 410 or token is None or restarts == _RESTARTS:
                raise
            # Start over. The continue token that the 410 offers would give an inconsistent list.
            items, tokens, token, restarts = [], set(), None, restarts + 1
            continue
        items += page.items
        token = page.next_page
        if not token:
            return Listing(items, page.resource_version)
        if token in tokens or len(tokens) >= _MOST_PAGES:
            raise RequestError("Malformed", "the server's pages do not end")
        tokens.add(token)
        if is_metadata_only(resource, shape) and clock.monotonic() - started < _QUICK_PAGE:
            size = min(2 * size, _LARGEST_PAGE)


def named(name: str) -> dict[str, str]:
    """Return the query that narrows a list or a watch to one object."""
    escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
    return {"fieldSelector": f"metadata.name={escaped}"}
