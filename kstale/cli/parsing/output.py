"""The value of -o."""

from collections.abc import Sequence
from typing import Any, Protocol

from kstale.cli.parsing.flags import choice
from kstale.model.support.errors import UsageError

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
    from kstale.output.custom_columns import CustomColumns

    return name, CustomColumns(template, headers=headers)
