"""Reading one object, or a whole list page by page."""

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

from kstale.kube.client import JSON, Client, decode_json
from kstale.kube.errors import ApiError, RequestError
from kstale.kube.objects import Object, Partial, Shape, to_object
from kstale.kube.resources import Resource

PAGE_SIZE = 500
_RESTARTS = 3
_MOST_PAGES = 10_000
# The plain JSON alternative lets a server that cannot trim objects answer at all.
METADATA = f"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

T = TypeVar("T")
R = TypeVar("R")


class _ListMetadata(Shape, frozen=True):
    resource_version: str = ""
    next_page: str | None = msgspec.field(default=None, name="continue")


class _Page(msgspec.Struct, Generic[T]):
    # Required, so that some other JSON document is not taken for an empty list.
    metadata: _ListMetadata
    items: list[T] | None = None
    kind: str = ""


def current_version(client: Client, resource: Resource) -> str:
    """The server's resource version now, for the price of one object."""
    page = client.get(resource.path(), _Page[Partial], {"limit": 1}, METADATA_LIST)
    return page.metadata.resource_version


def list_objects(
    client: Client, resource: Resource, namespace: str | None = None, selector: str | None = None
) -> list[Object]:
    def convert(item: Partial) -> Object:
        return to_object(resource, item.metadata)

    return _list(client, resource.path(namespace), Partial, convert, selector, METADATA_LIST)


def list_bodies(
    client: Client,
    resource: Resource,
    shape: type[T],
    namespace: str | None = None,
    selector: str | None = None,
) -> list[T]:
    accept = METADATA_LIST if is_secret(resource) else JSON
    return _list(client, resource.path(namespace), shape, lambda item: item, selector, accept)


def get_object(
    client: Client, resource: Resource, namespace: str | None, name: str
) -> Object | None:
    """The object's metadata, or None if it does not exist."""
    found = _get(client, resource, namespace, name, Partial, metadata_only=True)
    if found and not found.metadata.name:
        raise RequestError("Malformed", f"the answer for {resource.name}/{name} is no object")
    return to_object(resource, found.metadata) if found else None


def get_body(
    client: Client, resource: Resource, shape: type[T], namespace: str | None, name: str
) -> T | None:
    return _get(client, resource, namespace, name, shape, metadata_only=is_secret(resource))


def read_again(client: Client, known: Object) -> Object | None:
    """The same object now. None if it is gone, even where another has taken its name."""
    found = get_object(client, known.resource, known.namespace, known.name)
    return found if found and found.uid == known.uid else None


def is_secret(resource: Resource) -> bool:
    return resource.name == "secrets"


def _get(
    client: Client,
    resource: Resource,
    namespace: str | None,
    name: str,
    shape: type[T],
    *,
    metadata_only: bool,
) -> T | None:
    try:
        return client.get(
            resource.path(namespace, name), shape, accept=METADATA if metadata_only else JSON
        )
    except ApiError as error:
        if error.code == 404:
            return None
        if error.code != 403:
            raise
        refusal = error
    # A role that grants list on everything had better leave out get, which would cover pods/exec.
    escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
    page_shape: Any = _Page[shape]  # type: ignore[valid-type]
    query, accept = (
        {"fieldSelector": f"metadata.name={escaped}"},
        METADATA_LIST if metadata_only else JSON,
    )
    try:
        items: list[T] = client.get(resource.path(namespace), page_shape, query, accept).items or []
    except RequestError:
        raise refusal from None
    if len(items) > 1:
        raise refusal  # The server ignored the selector.
    return items[0] if items else None


def _list(
    client: Client,
    path: str,
    shape: type[T],
    convert: Callable[[T], R],
    selector: str | None,
    accept: str,
) -> list[R]:
    page_shape: Any = _Page[shape]  # type: ignore[valid-type]
    items: list[R] = []
    tokens: set[str] = set()
    token, restarts = None, 0
    while True:
        query = {"limit": PAGE_SIZE, "labelSelector": selector, "continue": token}
        try:
            page = decode_json(client.request("GET", path, query, accept=accept), page_shape)
        except ApiError as error:
            if error.code != 410 or token is None or restarts == _RESTARTS:
                raise
            # The token that the error offers would give an inconsistent list.
            items, tokens, token, restarts = [], set(), None, restarts + 1
            continue
        if page.kind == "Status":
            raise RequestError("Malformed", "the server sent a Status in place of the list")
        items += map(convert, page.items or ())
        token = page.metadata.next_page
        if not token:
            return items
        if token in tokens or len(tokens) >= _MOST_PAGES:
            raise RequestError("Malformed", "the server's pages do not end")
        tokens.add(token)
