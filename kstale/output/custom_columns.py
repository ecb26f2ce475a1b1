"""kubectl's custom columns: a row for each of a report's items."""

from typing import Any

from kstale.model.support.errors import UsageError
from kstale.output.jsonpath import Path, text_of
from kstale.output.page import Page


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
    return ",".join(text_of(each) for each in path.find(item) if each is not None) or "<none>"
