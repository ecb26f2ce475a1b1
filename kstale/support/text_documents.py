"""Reading YAML and JSON documents as kubectl takes them. An error never quotes the text."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from kstale.support.errors import KstaleError

_DEEPEST = 500
# A few lines of aliases can stand for more than any memory holds.
_MOST_ALIASED = 1_000_000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
# Stands for the unquoted key <<, and is one that no parser lets through.
_MERGE = "\ud800<<"


class TextError(KstaleError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line


class PlacedMapping(dict[str, Any]):
    """It remembers where it began, and the first key that it had twice."""

    __slots__ = ("line", "repeated")

    def __init__(self, line: int) -> None:
        self.line = line
        self.repeated: tuple[str, int] | None = None


def read_documents(
    text: str, advance: Callable[[float], None] = lambda _share: None
) -> Iterator[tuple[int, Any]]:
    """Each document that is not empty, with the line that it begins on. Raises TextError.

    `advance` is told from time to time what share of the text is done.
    """
    # YAML in flow style begins with a brace too, but does not quote its first key.
    is_json = re.match(r'\s*(\[\s*)?\{\s*["}]', text) and not re.search("(?m)^---", text)
    return _json_documents(text) if is_json else read_yaml(text, advance)


def _json_documents(text: str) -> Iterator[tuple[int, Any]]:
    decoder, value_start = json.JSONDecoder(), re.compile(r"\S")
    position, counted, line = 0, 0, 1
    while found := value_start.search(text, position):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, position = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            raise TextError(
                error.lineno, f"not valid JSON: {error.msg.removesuffix(' at')}"
            ) from None
        except (RecursionError, ValueError):
            raise TextError(line, "it is nested too deeply, or has an endless number") from None
        yield line, value


def read_yaml(
    text: str, advance: Callable[[float], None] = lambda _share: None
) -> Iterator[tuple[int, Any]]:
    """From the parser's events: its own loader recurses, and in C a deep text would crash it."""
    builder = _Builder()
    try:
        for number, event in enumerate(yaml.parse(text, _LOADER), start=1):
            if number % 50_000 == 0 and event.start_mark:
                advance(event.start_mark.index / len(text))
            if (document := builder.take(event)) is not None:
                yield document
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise TextError(line, f"not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        line = text.encode()[: getattr(error, "position", 0)].count(b"\n") + 1
        raise TextError(line, "not valid YAML: it holds a control character") from None


class _Builder:
    def __init__(self) -> None:
        self._typing = yaml.SafeLoader("")
        self._anchors: dict[str, tuple[Any, int]] = {}
        """Each with the number of values that it stands for."""
        self._open: list[tuple[Any, str | None, int, int]] = []
        """The unfinished mappings and lists, each with its anchor, its line, and `_size` then."""
        self._size = 0
        self._aliased = 0
        self._keys: list[str | None] = []

    def take(self, event: Any) -> tuple[int, Any] | None:
        """The document that this event completes, if any."""
        line = event.start_mark.line + 1
        self._size += 1
        if isinstance(event, yaml.ScalarEvent):
            return self._add(
                self._scalar(event), event.anchor, line, self._size - 1 - len(event.value) // 100
            )
        if isinstance(event, yaml.CollectionStartEvent):
            if len(self._open) > _DEEPEST:
                raise TextError(line, f"it is nested more than {_DEEPEST} deep")
            new = PlacedMapping(line) if isinstance(event, yaml.MappingStartEvent) else []
            self._open.append((new, event.anchor, line, self._size))
            self._keys.append(None)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._keys.pop()
            _merge(self._open[-1][0])
            return self._add(*self._open.pop())
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise TextError(line, "not valid YAML: an alias has no anchor")
            value, size = self._anchors[event.anchor]
            self._size, self._aliased = self._size + size, self._aliased + size
            if self._aliased > _MOST_ALIASED:
                raise TextError(line, f"its aliases stand for more than {_MOST_ALIASED:,} values")
            return self._add(value, None, line, self._size)
        return None

    def _scalar(self, event: Any) -> Any:
        is_key = bool(self._open) and isinstance(self._open[-1][0], dict) and self._keys[-1] is None
        if is_key and event.implicit[0] and event.value == "<<":
            return _MERGE
        if is_key or not (event.implicit[0] or event.tag):
            return event.value
        tag = event.tag or self._typing.resolve(yaml.ScalarNode, event.value, event.implicit)  # type: ignore[no-untyped-call]
        # Times stay text, as they are in JSON, and so does 1:20.
        if tag not in _TYPED_TAGS or ":" in event.value:
            return event.value
        try:
            return self._typing.yaml_constructors[tag](
                self._typing, yaml.ScalarNode(tag, event.value)
            )
        except (ValueError, LookupError):
            return event.value

    def _add(
        self, value: Any, anchor: str | None, line: int, size_before: int
    ) -> tuple[int, Any] | None:
        if anchor:
            self._anchors[anchor] = (value, self._size - size_before)
        if not self._open:
            return None if value is None else (line, value)
        parent, key = self._open[-1][0], self._keys[-1]
        if isinstance(parent, list):
            parent.append(value)
        elif key is None:
            if isinstance(value, dict | list):
                raise TextError(line, "a key is not text; is this a template?")
            self._keys[-1] = str(value)
            if value in parent and parent.repeated is None:
                parent.repeated = (value, line)
        else:
            self._keys[-1] = None
            parent[key] = value
        return None


def _merge(mapping: Any) -> None:
    sources = mapping.pop(_MERGE) if isinstance(mapping, dict) and _MERGE in mapping else []
    for source in sources if isinstance(sources, list) else [sources]:
        for name, inherited in source.items() if isinstance(source, dict) else ():
            mapping.setdefault(name, inherited)
