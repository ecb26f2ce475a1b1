"""Turning the values of flags and arguments into the options that the other packages take."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from kstale.cli.parsing.flags import CONNECTION_FLAGS, choice
from kstale.model.support.clock import parse_duration
from kstale.model.support.errors import UsageError

if TYPE_CHECKING:
    from kstale.model.connection_options import ConnectionOptions

TEMPLATES = ("jsonpath=", "custom-columns=")
_EXAMPLES = {
    "jsonpath=": "'{.items[*].object.name}'",
    "custom-columns=": "NAME:.object.name",
}
_INSTEAD = {
    "go-template": "use -o jsonpath=",
    "go-template-file": "use -o jsonpath=",
    "template": "use -o jsonpath=",
    "jsonpath-file": 'use -o jsonpath="$(cat FILE)"',
    "jsonpath-as-json": "use -o jsonpath=, or -o json with jq",
    "custom-columns-file": "use -o custom-columns=",
}


def split_arguments(words: Sequence[str]) -> list[tuple[str, str]]:
    """Return pairs of a type and a name, from `TYPE/NAME...` or `TYPE NAME...`."""
    if not words:
        return []
    if not any("/" in word for word in words):
        if len(words) == 1:
            raise UsageError(f"{words[0]!r} needs a type and a name, such as deployment/web")
        pairs = [(words[0], name) for name in words[1:]]
    elif all(word.count("/") == 1 for word in words):
        pairs = [(kind, name) for kind, _, name in (word.partition("/") for word in words)]
    else:
        raise UsageError("write every object as TYPE/NAME, or one TYPE and then names")
    for kind, name in pairs:
        if not kind or "," in kind or name in ("", ".", "..") or "%" in name:
            raise UsageError(f"{f'{kind}/{name}'!r} does not name one object; write TYPE/NAME")
    return list(dict.fromkeys(pairs))


def type_or_names(
    words: Sequence[str], selector: str | None
) -> tuple[str | None, list[tuple[str, str]]]:
    """Read `[TYPE | TYPE/NAME...]`. Return the bare type, or else the pairs of type and name."""
    bare_type = words[0] if len(words) == 1 and "/" not in words[0] else None
    names = [] if bare_type else split_arguments(words)
    if names and selector is not None:
        raise UsageError("name objects or pass -l, not both")
    return bare_type, names


def single_argument(words: Sequence[str]) -> tuple[str, str] | None:
    pairs = split_arguments(words)
    if len(pairs) > 1:
        raise UsageError("this command takes one object")
    return pairs[0] if pairs else None


# From the connection flags to ConnectionOptions.


def connection_options(flags: dict[str, Any], *, interactive: bool = True) -> "ConnectionOptions":
    from kstale.model.connection_options import ConnectionOptions

    given = {
        name: flags[name] for name in CONNECTION_FLAGS if flags.get(name) and name != "verbose"
    }
    given["as_groups"] = tuple(given.get("as_groups", ()))
    if timeout := given.get("request_timeout"):
        # kubectl takes a bare number as seconds.
        text = f"{timeout}s" if timeout.isdecimal() else timeout
        given["request_timeout"] = parse_duration(text, "--request-timeout")
    if not re.fullmatch("[a-z0-9]([-a-z0-9]*[a-z0-9])?", given.get("namespace", "default")):
        raise UsageError(f"-n: {given['namespace']!r} cannot be the name of a namespace")
    return ConnectionOptions(**given, interactive=interactive)


# The value of -o.


class Printer(Protocol):
    def render(self, document: Any) -> str: ...


def read_output(value: str, formats: Sequence[str], *, headers: bool) -> tuple[str, Printer | None]:
    """Return the name of a format, and a template's printer. Raises UsageError for a bad one."""
    name, _, template = value.partition("=")
    name = name.lower()
    if name in _INSTEAD:
        raise UsageError(f"-o: kstale has no {name}; {_INSTEAD[name]}")
    if f"{name}=" not in TEMPLATES:
        return choice("-o", value, [*formats, *TEMPLATES]), None
    if not template:
        raise UsageError(f"-o {name} needs a template, such as {name}={_EXAMPLES[f'{name}=']}")
    if "metadata." in template:
        raise UsageError("-o: a report has no metadata. An item's name is at .object.name")
    if name == "jsonpath":
        from kstale.output.jsonpath import Template

        return name, Template(template)
    from kstale.output.jsonpath import CustomColumns

    return name, CustomColumns(template, headers=headers)
