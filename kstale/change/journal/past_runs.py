"""Reading the folders of earlier runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kstale.change.journal import FILE_NAME
from kstale.model.documents import dig, loosely
from kstale.model.support.files import state_root

_MOST_RUNS = 50


def records_of(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield a journal's records. A line that is cut off is skipped, as is an unreadable file."""
    try:
        lines = (folder / FILE_NAME).read_bytes().splitlines()
    except OSError:
        return
    for line in lines:
        if isinstance(record := loosely(line.decode(errors="replace")), dict):
            yield record


def deleted_by_unfinished_runs(server: str) -> set[tuple[str, str | None, str]]:
    """Return the kind, namespace and name of each target of a recent delete that stopped short."""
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


def earlier_runs_of(folder: Path) -> list[str]:
    """Return the runs that began the same delete and have backups that this one lacks."""
    records = list(records_of(folder))
    targets, saved = _uids_in(records, "step"), _uids_in(records, "saved")
    # A folder's name starts with the second in which it was made.
    others = (each for each in folder.parent.glob("*") if each.name[:16] <= folder.name[:16])
    found = []
    for other in sorted(others, reverse=True)[:_MOST_RUNS] if saved else ():
        records = list(records_of(other))
        has_written = any(each.get("record") == "sending" for each in records)
        own = _uids_in(records, "saved") - saved
        if has_written and own and targets & _uids_in(records, "step"):
            found.append(other.name)
            targets, saved = targets | _uids_in(records, "step"), saved | own
    return found


def _uids_in(records: list[dict[str, Any]], kind: str) -> set[str]:
    return {str(dig(each, "object.uid")) for each in records if each.get("record") == kind}
