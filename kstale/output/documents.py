"""Reports as JSON and YAML.

A report's records are published field by field. A finding has a different documented
shape in each command, so `_published` picks their fields.
"""

import functools
import json
from collections.abc import Iterator
from enum import Enum
from typing import Any

import msgspec

from kstale.model.findings import Change, Finding, Remedy
from kstale.model.objects import Object
from kstale.model.reports.doctor import Problem
from kstale.model.reports.finalizers import Stuck
from kstale.model.reports.lag import LagFinding
from kstale.model.reports.owners import BadReference
from kstale.model.support.clock import format_time
from kstale.model.support.structs import public_fields
from kstale.model.support.text_documents import DEEPEST_YAML, dump_yaml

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
            shell.update((key, plain(item, depth)) for key, item in _published(value).items())
    return root, deepest


def _published(value: Any) -> dict[str, Any]:
    """Return what the JSON shows of a record, by key. docs/output.md describes each shape."""
    match value:
        case LagFinding():
            fields = _pick(value, "reason component message examples conclusion")
            fields |= {"next": value.steps, "object": value.blamed}
            return fields | _pick(value, "resources waiting")
        case BadReference():
            return _pick(value, "object owner reason consequence message fix")
        case Finding():
            return _pick(
                value,
                "reason object message advice fix causes finalizer quotes may_pass fix_for_others",
            )
        case Remedy():
            return {"text": value.advice, "command": next(iter(value.commands), None)}
        case Stuck():
            return _pick(value, "object deleting_seconds finalizers causes result detail backup")
        case Problem(root=root):
            fields = {"check": value.check, "reason": root.reason, "impact": value.impact}
            fields |= {"object": root.blamed, "message": root.message}
            return fields | _pick(
                value,
                "affected since_seconds fix context checks change changes is_old set_aside_for",
            )
        case Change(undo=undo):
            fields = _pick(value, "object manager") | {"time": format_time(value.time)}
            advice = {"advice": undo.advice, "fix": undo.commands, "fixForOthers": undo.for_others}
            return fields | _pick(value, "fields message") | advice
    return _pick(value, " ".join(public_fields(value.__class__)))


def _pick(value: object, names: str) -> dict[str, Any]:
    return {key: getattr(value, name) for name, key in _with_camel_case(names)}


@functools.cache
def _with_camel_case(names: str) -> list[tuple[str, str]]:
    return [(name, name[0] + name.title().replace("_", "")[1:]) for name in names.split()]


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
