"""kubectl's JSONPath templates. python-jsonpath evaluates the paths, but knows no `range`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import jsonpath
from msgspec import Struct

from kstale.model.support.errors import KstaleError, UsageError
from kstale.model.support.wording import printable
from kstale.output.page import Page

_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_ACTION = re.compile(rf"""\{{((?:{_QUOTED}|[^{{}}"'])*)\}}""")
# kubectl takes [] for the first item, and names with - or / or an escaped dot. Quoted text stays.
_KUBECTLS_OWN = re.compile(rf"{_QUOTED}|\[\]|(?P<dots>\.\.?)(?P<name>[A-Za-z_](?:[\w/-]|\\\.)*)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def _in_standard_form(match: re.Match[str]) -> str:
    if match[0] == "[]":
        return "[0]"
    if name := match["name"]:
        dots = ".." if match["dots"] == ".." else ""
        return dots + json.dumps([name.replace("\\.", ".")])
    return match[0]


class Path:
    def __init__(self, text: str) -> None:
        rest = text.strip().removeprefix("$").removeprefix("@")
        rest = re.sub(r"^\.(?=\[)", "", rest)
        if rest == ".":
            rest = ""
        if rest and rest[0] not in ".[":
            rest = f".{rest}"
        rest = _KUBECTLS_OWN.sub(_in_standard_form, rest)
        try:
            self._compiled = jsonpath.compile(f"${rest}", strict=True)
        except (jsonpath.JSONPathError, RecursionError, ValueError):
            raise UsageError(f"-o: {text!r} is not a JSONPath") from None

    def find(self, value: Any) -> list[Any]:
        try:
            # The library takes a string for JSON that it has to parse.
            return self._compiled.findall(json.dumps(value) if isinstance(value, str) else value)
        except (jsonpath.JSONPathError, RecursionError):
            raise KstaleError("the report is nested too deeply for `..`; use -o json") from None


class _Range(Struct):
    path: Path
    body: list["str | Path | _Range"] = []


class Template:
    def __init__(self, text: str) -> None:
        self._whole = _Range(Path("."))
        unclosed = [self._whole]
        # The odd pieces are those between braces.
        for position, piece in enumerate(_ACTION.split(text)):
            body, action = unclosed[-1].body, piece.strip()
            if position % 2 == 0:
                if "{" in piece:
                    raise UsageError("-o jsonpath: a { or a quote is not closed")
                body.append(piece)
            elif re.fullmatch(_QUOTED, action):
                body.append(
                    re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), action[1:-1])
                )
            elif action == "end":
                if unclosed.pop() is self._whole:
                    raise UsageError("-o jsonpath: an {end} has no {range}")
            elif re.match(r"range\b", action):
                unclosed.append(_Range(Path(action.removeprefix("range"))))
                body.append(unclosed[-1])
            else:
                body.append(Path(action))

    def render(self, document: Any) -> str:
        return "".join(_expand(self._whole.body, document))


def _expand(body: Sequence[str | Path | _Range], value: Any) -> Iterator[str]:
    for part in body:
        if isinstance(part, str):
            yield part
        elif isinstance(part, Path):
            yield " ".join(map(text_of, part.find(value)))
        else:
            for found in part.path.find(value):
                yield from _expand(part.body, found)


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return printable(value)
    try:
        return json.dumps(value, separators=(",", ":"), sort_keys=True)
    except RecursionError:
        raise KstaleError("that part of the report is nested too deeply; use -o json") from None


# kubectl's custom columns: a row for each of a report's items.


class CustomColumns:
    def __init__(self, spec: str, *, headers: bool) -> None:
        self._shows_headers = headers
        self._columns: list[tuple[str, Path]] = []
        for column in spec.split(","):
            header, _, path = column.partition(":")
            if not path:
                raise UsageError(
                    f"-o custom-columns: {column!r} is not HEADER:PATH, such as NAME:.object.name"
                )
            self._columns.append((header, Path(path.removeprefix("{").removesuffix("}"))))

    def render(self, document: Any) -> str:
        page = Page()
        page.table(
            [header for header, _ in self._columns],
            ([_cell(path, item) for _, path in self._columns] for item in document["items"]),
        )
        if not self._shows_headers:
            del page.lines[0]
        return page.plain()


def _cell(path: Path, item: Any) -> str:
    return ",".join(text_of(value) for value in path.find(item) if value is not None) or "<none>"
