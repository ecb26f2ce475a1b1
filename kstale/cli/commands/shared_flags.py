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
    NO_HEADERS_FLAG,
    SOURCE_FLAGS,
    output_flag,
)

CommandFunction = Callable[..., Any]


def with_shared_flags(
    formats: Sequence[str] = FORMATS,
    *,
    sources: bool = False,
    dumps: bool = False,
    table: bool = False,
    catalogue: bool = False,
) -> Callable[[CommandFunction], CommandFunction]:
    """Replace a command's first parameter, an Invocation, by the flags that build one.

    `table` says that the result is rows, which --no-headers leaves alone on stdout. `catalogue` has
    the user's catalogue checked at the start, so that a mistake in it shows at once.
    """
    shared = {
        "output": output_flag(formats),
        "no_headers": NO_HEADERS_FLAG,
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
            root = typer_context.find_root()
            terminal, words = root.obj
            program = root.info_name or "kstale"
            invocation = Invocation(
                program, terminal, words, flags, formats=formats, prints_rows=table
            )
            if catalogue:
                from kstale.model.catalogue import users_own

                users_own()
            return command(invocation, **given)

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
