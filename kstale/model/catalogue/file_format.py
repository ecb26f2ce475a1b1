"""The catalogue's file format. docs/catalogue.md explains the fields."""

import re
import tomllib
from typing import Annotated, Literal

import msgspec

from kstale.model.support.errors import KstaleError

_Text = Annotated[str, msgspec.Meta(min_length=1)]
# Reject spaces: a stray one would make a key match nothing, and silently disable its safeguard.
_Name = Annotated[str, msgspec.Meta(pattern=r"^\S+$")]


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keys: Annotated[tuple[_Name, ...], msgspec.Meta(min_length=1)]
    handler: _Text
    if_removed: _Text
    groups: tuple[str, ...] = ()
    kinds: tuple[_Name, ...] = ()
    workloads: tuple[_Name, ...] = ()
    leases: tuple[_Name, ...] = ()
    guards_data: bool | None = None
    also_deletes: str = ""
    erases_data: bool | None = None
    clean_up: str = ""
    is_generic: bool = False
    checked: Literal["source", "key", "no"] = "no"

    @property
    def describes_clean_up(self) -> bool:
        return bool(self.also_deletes or self.clean_up) and not self.is_generic


class PauseMarker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    annotation: _Name | None = None
    label: _Name | None = None
    spec_field: _Name | None = None
    values: tuple[str, ...] = ()
    """If there are any, only these mean a pause, and a key must be of the object's own product."""
    holds_deletes: bool = True
    checked: Literal["source", "key", "no"] = "no"

    def __post_init__(self) -> None:
        if sum(place is not None for place in (self.annotation, self.label, self.spec_field)) != 1:
            raise ValueError("A pause has exactly one of annotation, label and spec_field")


class VolumeBacking(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    driver: _Name
    type: _Name
    checked: Literal["source", "key", "no"] = "no"


class StatusRule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    type: Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9*]+\.[-a-z0-9.*]+$")]
    ready: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    field: Annotated[str, msgspec.Meta(pattern=r"^status(\.[^\s.\[\]]+)+$")] | None = None
    condition: _Name | None = None
    working: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (self.field is None) == (self.condition is None):
            raise ValueError("A status has exactly one of field and condition")


class Catalogue(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1] = 1
    finalizers: tuple[Entry, ...] = ()
    pauses: tuple[PauseMarker, ...] = ()
    volumes: tuple[VolumeBacking, ...] = ()
    statuses: tuple[StatusRule, ...] = ()


def parse_catalogue(text: str, origin: str) -> Catalogue:
    try:
        return msgspec.convert(tomllib.loads(text), Catalogue)
    except tomllib.TOMLDecodeError as error:
        problem, _, place = str(error).rpartition(" (at ")
        found = re.search(r"line (\d+)", place)
        line = int(found[1]) if found else len(text.splitlines())
        raise KstaleError(f"{origin}, line {line}: not valid TOML: {problem}") from None
    except RecursionError:
        raise KstaleError(f"{origin} is nested too deeply") from None
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        field_name = f" ({path.strip('`.')})" if path else ""
        raise KstaleError(
            f"{origin}, line {_line_of(text, problem, path)}: {problem}{field_name}"
        ) from None


def _line_of(text: str, problem: str, path: str) -> int:
    """Find the line that a validation error is about.

    The TOML parser keeps no positions, so this follows the error's path through the text.
    """
    lines = [re.sub(r'"[^"]*"|#.*', "", line) for line in text.splitlines()]

    def first(pattern: str, start: int) -> int:
        return next(
            (number for number in range(start, len(lines)) if re.search(pattern, lines[number])),
            start,
        )

    start = 0
    if entry := re.match(r"\.(\w+)\[(\d+)\]", path):
        openings = [
            number
            for number, line in enumerate(lines)
            if re.match(rf"\s*\[\[\s*{entry[1]}\s*\]\]", line)
        ]
        if not openings:
            array = first(rf"\b{entry[1]}\s*=", 0)
            openings = [
                number
                for number in range(array, len(lines))
                for _ in range(lines[number].count("{"))
            ]
        start = openings[int(entry[2])] if int(entry[2]) < len(openings) else 0
        path = path[entry.end() :]
    name = re.search("unknown field `(.*?)`", problem) or re.match(r"\.(\w+)", path)
    return (first(rf"\b{re.escape(name[1])}\s*[=\].]", start) if name else start) + 1
