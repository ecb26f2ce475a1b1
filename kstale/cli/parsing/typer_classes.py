"""typer's command classes, with kstale's help pages and a faster start."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from kstale.cli.parsing.help_pages import write_help


def _uncoerced(parameters: list[Any]) -> list[Any]:
    """Stop typer from converting values, for which it would import pydantic (0.1 s).

    Every value here is text or a switch, and needs no conversion.
    """
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.default = bool(parameter.default)
        elif not parameter.required:
            parameter.process_value = lambda _context, value: value
    return parameters


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _uncoerced(super().get_params(ctx))

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_help(self, ctx, formatter)


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _uncoerced(super().get_params(ctx))

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_help(self, ctx, formatter)
