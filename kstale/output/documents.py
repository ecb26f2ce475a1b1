"""Reports as JSON and YAML."""

import dataclasses
import functools
import json
from collections.abc import Iterator
from enum import Enum
from typing import Any

import msgspec

from kstale.model.objects import Object
from kstale.model.support.yaml_text import DEEPEST_YAML, dump_yaml

# Past this depth indentation costs more than the content, and recursive encoders overflow.
_DEEPEST_INDENTED = 150


def document(kind: str, context: str | None, report: Any) -> tuple[dict[str, Any], int]:
    """Return a report in its envelope as plain values, and how deeply they nest."""
    root: dict[str, Any] = {"apiVersion": "kstale/v1", "kind": kind, "context": context}
    pending: list[tuple[Any, Any, int]] = [(root, report, 1)]
    deepest = 0

    def plain(value: Any, depth: int) -> Any:
        if isinstance(value, Enum):
            return value.value
        if value is None or isinstance(value, str | int | float):
            return value
        shell: Any = [] if isinstance(value, list | tuple) else {}
        pending.append((shell, value.ref if isinstance(value, Object) else value, depth + 1))
        return shell

    while pending:
        shell, value, depth = pending.pop()
        deepest = max(deepest, depth)
        if isinstance(shell, list):
            shell.extend(plain(item, depth) for item in value)
        else:
            shell.update(
                (key, plain(getattr(value, name), depth)) for name, key in _keys(value.__class__)
            )
    return root, deepest


@functools.cache
def _keys(kind: Any) -> list[tuple[str, str]]:
    """Return a dataclass's published fields, each with its camelCase key."""
    names = [f.name for f in dataclasses.fields(kind) if not f.metadata.get("internal")]
    names = getattr(kind, "PUBLISHED", names)
    return [(name, name[0] + name.title().replace("_", "")[1:]) for name in names]


def to_json(kind: str, context: str | None, report: Any, *, one_line: bool = False) -> str:
    root, depth = document(kind, context, report)
    if depth > _DEEPEST_INDENTED:
        return "".join(_flat_json(root)) + "\n"
    # ASCII only, so that no control character reaches a terminal.
    text = json.dumps(root)
    return (text if one_line else msgspec.json.format(text, indent=2)) + "\n"


def to_yaml(kind: str, context: str | None, report: Any) -> str:
    root, depth = document(kind, context, report)
    if depth > DEEPEST_YAML:
        return "".join(_flat_json(root)) + "\n"  # JSON is YAML too.
    return dump_yaml(root)


def _flat_json(root: Any) -> Iterator[str]:
    pending: list[Any] = [root]
    while pending:
        value = pending.pop()
        if isinstance(value, bytes):  # Punctuation, told apart from strings by its type.
            yield value.decode()
        elif isinstance(value, dict | list) and value:
            keyed = isinstance(value, dict)
            yield "{" if keyed else "["
            pending.append(b"}" if keyed else b"]")
            for index, key in reversed(list(enumerate(value))):
                lead = (", " if index else "") + (f"{json.dumps(key)}: " if keyed else "")
                pending += [value[key] if keyed else key, lead.encode()]
        else:
            yield json.dumps(value)
