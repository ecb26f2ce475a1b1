"""The decorator that gives a command the shared flags, and hands it an Invocation."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import typer

from kstale.cli.parsing.flags import (
    CONNECTION_FLAGS,
    DUMP_FLAG,
    FORMATS,
    SOURCE_FLAGS,
    choice,
    output_flag,
)

CommandFunction = Callable[..., Any]


def with_shared_flags(
    formats: Sequence[str] = FORMATS, *, sources: bool = False, dumps: bool = False
) -> Callable[[CommandFunction], CommandFunction]:
    """Swap a command's first parameter, an Invocation, for the flags that build one."""
    shared = {
        "output": output_flag(formats),
        **({"dump": DUMP_FLAG} if dumps else {}),
        **(SOURCE_FLAGS if sources else {}),
        **CONNECTION_FLAGS,
    }
    defaults = {name: False if kind.__origin__ is bool else None for name, kind in shared.items()}

    def decorate(command: CommandFunction) -> CommandFunction:
        @functools.wraps(command)
        def run(typer_context: typer.Context, **given: Any) -> Any:
            from kstale.cli.invocation import Invocation

            flags = {name: given.pop(name) for name in shared}
            flags["output"] = choice("-o", flags["output"], formats)
            root = typer_context.find_root()
            terminal, words = root.obj
            return command(Invocation(root.info_name or "kstale", terminal, words, flags), **given)

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [
            inspect.Parameter("typer_context", keyword, annotation=typer.Context),
            *(parameter.replace(kind=keyword) for parameter in own),
            *(
                inspect.Parameter(name, keyword, default=default, annotation=shared[name])
                for name, default in (defaults | {"output": "table"}).items()
            ),
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
