"""The objects in one file of a dump."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import yaml
from msgspec import Struct, field

from kstale.cluster.dumps.files import DumpFile
from kstale.model.decoding import Shape
from kstale.model.documents import dig
from kstale.model.support import files
from kstale.model.support.text_documents import Loader, is_json, read_documents, read_yaml

# Troubleshoot's redaction writes this unquoted, which YAML takes for a broken alias.
_REDACTED = "***HIDDEN***"
# What `kubectl cluster-info dump` prints between its lists. A log need not end with a new line.
_LOG = re.compile(r"^==== START (logs [^\n]*) ====\n.*?(?:==== END \1 ====$|\Z)", re.M | re.S)


_ITEMS_BETWEEN_NEWS = 200


class _Metadata(Shape, frozen=True):
    name: str = ""
    namespace: str | None = None
    uid: str = ""
    resource_version: str = ""
    next_page: str | None = msgspec.field(default=None, name="continue")


class Head(Shape, frozen=True):
    """The top-level fields that tell whether a document is an object, a list or something else."""

    api_version: str = ""
    kind: str = ""
    group_version: str = ""
    """Set only in an APIResourceList."""
    metadata: _Metadata = _Metadata()
    items: list[msgspec.Raw] | None = None


class Batch(Struct):
    """A list or a single object. A list's `head` has the type, which its items may leave out."""

    head: Head = field(default_factory=Head)
    items: list[tuple[Head, bytes]] = []
    malformed: int = 0
    is_list: bool = False


def batches_in(file: DumpFile) -> Iterator[Batch]:
    """Yield a Batch for each document in a file. Bad text raises TextError or UnicodeError."""
    for document, taken_out in _documents(file):
        is_list = True
        if re.match(rb"\s*\[", document):
            head, items = Head(), msgspec.json.decode(document, type=list[msgspec.Raw])
        elif (own := _head_of(document)) is None:
            continue
        elif own.metadata.name or not (own.items is not None or own.kind.endswith("List")):
            head, items, is_list = Head(), [msgspec.Raw(document)], False
        else:
            head, items = own, own.items or taken_out
        batch = Batch(msgspec.structs.replace(head, items=None), is_list=is_list)
        for number, item in enumerate(items):
            if number % 1000 == 999:
                file.advance(number / len(items))
            if (item_head := _head_of(item)) is None:
                batch.malformed += b'"metadata"' in bytes(item)
            else:
                batch.items.append((item_head, msgspec.json.format(bytes(item), indent=-1)))
        yield batch


def _documents(file: DumpFile) -> Iterator[tuple[bytes, list[msgspec.Raw]]]:
    """Yield each document as JSON, paired with the items that ListLoader has already converted.

    Those items are removed from the document. A file that is one JSON value, as most large ones
    are, is passed on without being decoded into Python objects.
    """
    if _is_one_json_value(file.data):
        yield file.data, []
        return
    # Logs can hold any bytes. Replace their lines with empty ones, so that errors keep the right
    # line numbers.
    text = files.decode(file.data, "replace").replace(_REDACTED, "HIDDEN")
    text = _LOG.sub(lambda log: "\n" * log[0].count("\n"), text)
    found = (
        read_documents(text) if is_json(text) else read_yaml(text, ListLoader(text, file.advance))
    )
    for _, value in found:
        items = dig(value, "items")
        are_json = isinstance(items, list) and items and isinstance(items[0], msgspec.Raw)
        if are_json and not dig(value, "metadata.name"):
            yield msgspec.json.encode(value | {"items": []}), items
        else:
            yield msgspec.json.encode(value), []


def _is_one_json_value(data: bytes) -> bool:
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return False
    return True


def _head_of(document: Any) -> Head | None:
    try:
        return msgspec.json.decode(document, type=Head)
    except (msgspec.DecodeError, RecursionError):
        return None


# Reading the YAML that kubectl prints, which may be huge, or several lists in one file.


class ListLoader(Loader):
    """Converts each item of a List to JSON as soon as it is parsed.

    To save memory, only one item at a time exists as a tree of YAML nodes.
    """

    def __init__(self, text: str, advance: Callable[[float], None]) -> None:
        super().__init__(text)
        self._length, self._advance = len(text), advance
        self._depth = 0
        self._top_key: str | None = None

    def documents(self) -> Iterator[yaml.Node]:
        """Yield the documents, starting a new one wherever a top-level key repeats.

        `kubectl get >> FILE` puts no --- between the lists.
        """
        for node in super().documents():
            if isinstance(node, yaml.MappingNode):
                yield from _parted(node)
            else:
                yield node

    def compose_sequence_node(self, anchor: Any) -> Any:
        self._depth += 1
        node = super().compose_sequence_node(anchor)
        self._depth -= 1
        return node

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth == 0 and isinstance(index, yaml.Node):
            self._top_key = index.value
        node = super().compose_node(parent, index)
        is_an_item = self._depth == 1 and isinstance(index, int) and self._top_key == "items"
        if not is_an_item:
            return node
        if index % _ITEMS_BETWEEN_NEWS == 0:
            self._advance(node.end_mark.index / self._length)
        data = msgspec.Raw(msgspec.json.encode(self.construct_object(node)))
        return yaml.ScalarNode("!json", data, node.start_mark, node.end_mark)


def _parted(node: yaml.MappingNode) -> Iterator[yaml.MappingNode]:
    pairs: dict[str, Any] = {}
    for key, value in node.value:
        if str(key.value) in pairs:
            yield yaml.MappingNode(node.tag, list(pairs.values()), node.start_mark)
            pairs = {}
        pairs[str(key.value)] = (key, value)
    yield yaml.MappingNode(node.tag, list(pairs.values()), node.start_mark)
