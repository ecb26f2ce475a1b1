"""Reading the folders of earlier runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kstale.change.journal import FILE_NAME
from kstale.change.journal.run_folder import state_root
from kstale.model.documents import dig, loosely

_MOST_RUNS = 50


def records_of(folder: Path) -> Iterator[dict[str, Any]]:
    """A line that a crash has cut off is left out, and so is a journal that cannot be read."""
    try:
        lines = (folder / FILE_NAME).read_bytes().splitlines()
    except OSError:
        return
    for line in lines:
        if isinstance(record := loosely(line.decode(errors="replace")), dict):
            yield record


def deleted_by_unfinished_runs(server: str) -> set[tuple[str, str | None, str]]:
    """The kind, namespace and name of what recent deletes were to remove, if they stopped short."""
    found = set()
    for folder in sorted(state_root().glob("*"), reverse=True)[:_MOST_RUNS]:
        records = list(records_of(folder))
        steps = [each for each in records if each.get("action") == "delete"]
        done = sum(each.get("result") == "done" for each in records)
        if steps and done < len(steps) and records[0].get("server") == server:
            found |= {
                (dig(step, "object.kind"), dig(step, "object.namespace"), dig(step, "object.name"))
                for step in steps
            }
    return found
