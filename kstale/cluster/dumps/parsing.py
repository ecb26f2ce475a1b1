"""The objects in one file of a dump."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from kstale.cluster.dumps.files import DumpFile
from kstale.model.decoding import Shape
from kstale.support.files import decode
from kstale.support.text_documents import read_documents

# Troubleshoot's redaction writes this unquoted, which YAML takes for a broken alias.
_REDACTED = "***HIDDEN***"


class _Metadata(Shape, frozen=True):
    name: str = ""
    namespace: str | None = None
    uid: str = ""
    resource_version: str = ""


class Head(Shape, frozen=True):
    """What a document says of itself. It is an object, a list of them, or something else."""

    api_version: str = ""
    kind: str = ""
    metadata: _Metadata = _Metadata()
    items: list[msgspec.Raw] | None = None


@dataclass
class Batch:
    """A list with what its items leave out, or a single object."""

    head: Head = field(default_factory=Head)
    items: list[tuple[Head, bytes]] = field(default_factory=list)
    malformed: int = 0


def batches_in(file: DumpFile) -> Iterator[Batch]:
    """Raises TextError or UnicodeError."""
    for document in _documents(file):
        if re.match(rb"\s*\[", document):
            head, items = Head(), msgspec.json.decode(document, type=list[msgspec.Raw])
        elif (own := _head_of(document)) is None:
            continue
        elif own.metadata.name or not (own.items is not None or own.kind.endswith("List")):
            head, items = Head(), [msgspec.Raw(document)]
        else:
            head, items = own, own.items or []
        batch = Batch(msgspec.structs.replace(head, items=None))
        for number, item in enumerate(items):
            if number % 1000 == 999:
                file.advance(number / len(items))
            if (item_head := _head_of(item)) is None:
                batch.malformed += b'"metadata"' in bytes(item)
            else:
                batch.items.append((item_head, msgspec.json.format(bytes(item), indent=-1)))
        yield batch


def _documents(file: DumpFile) -> Iterator[bytes]:
    """Each as JSON. One JSON value, the commonest large file, is never turned into Python's."""
    if _is_json(file.data):
        yield file.data
        return
    text = decode(file.data).replace(_REDACTED, "HIDDEN")
    for _, value in read_documents(text, file.advance):
        yield msgspec.json.encode(value)


def _is_json(data: bytes) -> bool:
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
