"""`kstale why`."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from kstale.cli.commands.shared_flags import with_shared_flags
from kstale.cli.parsing.flags import duration
from kstale.support.durations import parse_duration
from kstale.support.errors import Health, UsageError

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation


@with_shared_flags(sources=True, dumps=True, catalogue=True)
def why(
    invocation: "Invocation",
    words: Annotated[list[str] | None, typer.Argument(metavar="TYPE/NAME")] = None,
    threshold: Annotated[str, duration("--threshold", "How long a spec may stay unseen.")] = "5s",
    logs: Annotated[
        bool,
        typer.Option(
            "--logs", help="Quote the controller's log, or a crashing Pod's. Logs can hold secrets."
        ),
    ] = False,
) -> Health:
    """Say why an object is not as you asked, and what to run next.

    It tells a controller that has not seen the change from one that has, and cannot carry it out.
    A source flag lets it check that controller's informer too.

    Examples:
      # The rollout does not finish
      kstale why deployment/web

      # The operator does not seem to act
      kstale why database/orders -n shop --logs
    """
    from kstale.cli.parsing.objects import single_argument
    from kstale.cli.parsing.sources import source_options
    from kstale.lag.settings import Settings
    from kstale.render.why import show_why
    from kstale.why.explanation import explain

    seconds = Settings(parse_duration(threshold, "--threshold")).threshold
    if not (named := single_argument(words or ())):
        raise UsageError("name an object, such as deployment/web")
    invocation.require_live(logs=logs)
    if not invocation.reads_a_dump:
        source_options(invocation.flags)  # A bad flag is refused even where no lag is measured.
    measure = functools.cache(lambda: invocation.measure_lag(seconds))
    live = replace(invocation.live_questions(logs=logs), measure_lag=measure)
    view = invocation.origin.view()
    (target,) = invocation.find(view, [named])
    report = explain(view, target, seconds, live)
    invocation.emit("WhyReport", report, lambda page: show_why(page, report, view.commands))
    return report.health
