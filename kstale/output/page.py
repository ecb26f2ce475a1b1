"""Text for a person. All of it passes through here, so that cluster text stays text."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from kstale.model.gaps import EVERY_GROUP, Gap, PartlyRead
from kstale.model.support.errors import Health
from kstale.model.support.wording import count, listing, printable, sentence

_BARS = "▁▂▃▄▅▆▇█"
_DEEPEST_INDENT = 40
_READ_BUT_SILENT = ("NoEvidence", "NoInformerMetrics", "NoGauge", "NoRouteMetrics", "Standby")
COMMAND = "cyan"
"""The style of a command to copy."""
STYLES = {Health.OK: "green", Health.PROBLEM: "red", Health.UNKNOWN: "yellow"}

T = TypeVar("T")


class Span(NamedTuple):
    text: str
    style: str = ""


Cell = str | Span


class Page:
    def __init__(
        self, width: int | None = None, *, wide: bool = False, rows_apart: bool = False
    ) -> None:
        """Start a page. Without a width nothing is wrapped, so piped output is easy to search."""
        self.width = width
        self.wide = wide
        self.lines: list[list[Span]] = []
        self.rows: Page = Page() if rows_apart else self
        """Where a table's rows go. For --no-headers that is a page of their own."""

    @property
    def has_headers(self) -> bool:
        return self.rows is self

    def trimmed(self) -> "Page":
        while self.lines and not self.lines[-1]:
            self.lines.pop()
        return self

    def line(self, *cells: Cell) -> None:
        self.lines.append([_printable(cell) for cell in cells])

    def blank(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append([])

    def say(self, text: str, style: str = "", first: str = "", rest: str | None = None) -> None:
        rest = " " * len(first) if rest is None else rest
        parts = [printable(text)]
        if self.width and len(first) + len(parts[0]) > self.width:
            room = max(self.width - max(len(first), len(rest)), 30)
            parts = textwrap.wrap(parts[0], room, break_long_words=False, break_on_hyphens=False)
        for index, part in enumerate(parts):
            self.line(rest if index else first, Span(part, style))

    def command(self, command: str) -> None:
        """Add a command. It is never wrapped or cut, so that it can be copied."""
        self.line("  ", Span(command, COMMAND))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        grid = [[_printable(cell) for cell in row] for row in rows]
        if self.has_headers:
            grid.insert(0, [_printable(Span(header, "bold")) for header in headers])
        widths = [max(len(cell.text) for cell in column) for column in zip(*grid, strict=True)]
        is_tight = self.width and sum(widths) + 3 * (len(widths) - 1) > self.width
        gutter = 1 if is_tight else 3
        for *cells, last in grid:
            padded = (
                Span(span.text.ljust(width + gutter), span.style)
                for span, width in zip(cells, widths, strict=False)
            )
            self.rows.lines.append([*padded, last])

    def gaps(self, gaps: Sequence[Gap]) -> None:
        """Add a line for each kind of thing that could not be read."""
        if not gaps:
            return
        groups: dict[tuple[str, str], list[Gap]] = {}
        for gap in gaps:
            alike = gap.reason in ("Forbidden", "Timeout", "Skipped") and "/" not in gap.resource
            groups.setdefault(
                (gap.reason, "" if alike and not self.wide else gap.message), []
            ).append(gap)
        self.blank()
        for index, members in enumerate(groups.values()):
            if index == 6 and not self.wide:
                self.say(f"{count(len(groups) - index, 'more failure')}: see -o wide.", "yellow")
                return
            first, names = members[0], names_in(members)
            same = all(gap.message == first.message for gap in members)
            namespaces = {gap.namespace for gap in members}
            place = f" in {first.namespace}" if first.namespace and len(namespaces) == 1 else ""
            what = listing(names, len(names) if self.wide else 3)
            verb = "measure" if first.reason in _READ_BUT_SILENT else "read"
            text = f"could not {verb} {what}{place}: {first.message if same else first.reason}"
            if isinstance(first, PartlyRead):
                text = f"the dump may lack some {what}{place}"
            self.say(sentence(text), "yellow")

    def plain(self) -> str:
        return "".join("".join(span.text for span in line) + "\n" for line in self.lines)


def _printable(cell: Cell) -> Span:
    return (
        Span(printable(cell)) if isinstance(cell, str) else Span(printable(cell.text), cell.style)
    )


def branches(root: T, children: Callable[[T], Sequence[T]]) -> Iterator[tuple[str, str, T]]:
    """Yield a tree's nodes in drawing order, with the prefixes of their first and later lines."""
    pending = [("", "", root, 0)]
    while pending:
        first, rest, node, depth = pending.pop()
        below = children(node)
        # Past this the indentation would outgrow the content.
        yield (f"{first}[{depth}] " if depth > _DEEPEST_INDENT else first), rest, node
        trunk = rest[: 3 * _DEEPEST_INDENT]
        for position, child in enumerate(reversed(below)):
            fork, onward = ("├─ ", "│  ") if position else ("└─ ", "   ")
            pending.append((trunk + fork, trunk + onward, child, depth + 1))


def sparkline(values: Sequence[float]) -> str:
    top = max(values, default=0)
    steps = len(_BARS) - 1
    return "".join(
        _BARS[max(1, round(value / top * steps)) if value > 0 else 0] for value in values
    )


def names_in(gaps: Sequence[Gap]) -> list[str]:
    names = dict.fromkeys(gap.resource for gap in gaps)
    return ["the list of API groups" if name == EVERY_GROUP else name for name in names]


def what_is_unread(gaps: Sequence[Gap]) -> str:
    """Say in one line what a watcher cannot read, or that it can read everything again."""
    if not gaps:
        return "everything can be read again"
    by_reason: dict[str, list[Gap]] = {}
    for gap in gaps:
        by_reason.setdefault(gap.reason, []).append(gap)
    parts = (f"{listing(names_in(alike))}: {alike[0].message}" for alike in by_reason.values())
    return f"cannot read {'; '.join(parts)}"


def forbidden_types(gaps: Sequence[Gap]) -> list[str]:
    """Name what the user may not read. The shortest names, which are the best known, come first."""
    return sorted(names_in([gap for gap in gaps if gap.reason == "Forbidden"]), key=len)


def not_allowed(gaps: Sequence[Gap], ignores_forbidden: bool) -> str:
    """Return the clause of a verdict that names what --ignore-forbidden has left out."""
    names = forbidden_types(gaps)
    if not (ignores_forbidden and names):
        return ""
    where = "" if any(gap.namespace for gap in gaps) else " across the cluster"
    return f", leaving out {listing(names)}, which you may not list{where}"


def scope_of(namespace: str | None) -> str:
    return f"namespace {namespace}" if namespace else "any namespace"


def place_of(namespace: str | None) -> str:
    return f"namespace {namespace}" if namespace else "the cluster"
