"""`kstale why`."""

from typing import TYPE_CHECKING, Annotated

from kstale.cli.commands import shared_flags
from kstale.cli.parsing import flags
from kstale.model.support.clock import format_time, parse_duration
from kstale.model.support.errors import Health, KstaleError

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation


@shared_flags.with_shared_flags(
    (*flags.FORMATS, "name", "markdown"), sources=True, dumps=True, catalogue=True
)
def why(
    invocation: "Invocation",
    words: flags.Objects = None,
    selector: flags.SelectorFlag = None,
    every: flags.EveryFlag = False,
    all_namespaces: flags.AllNamespaces = False,
    files: flags.FilesFlag = None,
    recursive: flags.RecursiveFlag = False,
    release: flags.ReleaseFlag = None,
    threshold: Annotated[
        str, flags.duration("--threshold", "How long a spec may stay unseen.")
    ] = "5s",
    logs: flags.LogsFlag = False,
) -> Health:
    """Say why an object is not as you asked, and what to run next.

    It tells a controller that has not seen the change from one that has, and cannot carry it out.
    A source flag lets it check that controller's informer too.

    Examples:
      # The rollout does not finish
      kstale why deployment/web

      # The site gives 503, or the drain hangs
      kstale why ingress/site
      kstale why node/worker-2

      # The operator does not seem to act
      kstale why database/orders -n shop --logs

      # All that you applied
      kstale why -f app/
      kstale why --release shop
    """
    from kstale.cli.commands.targets import Choice, TargetFinder
    from kstale.lag.settings import Settings

    seconds = Settings(parse_duration(threshold, "--threshold")).threshold
    choice = Choice.to_read(
        words,
        selector,
        files,
        release,
        every=every,
        recursive=recursive,
        all_namespaces=all_namespaces,
        purpose="explain",
    )
    invocation.require_live(logs=logs, release=release)
    finder = TargetFinder(invocation, choice)
    invocation.connect_ahead()
    from kstale.cli.commands.asking import (
        find_some,
        finish,
        helms_answers,
        manifests_of,
        questions_for,
    )
    from kstale.diagnose.why.applied import with_manifests
    from kstale.diagnose.why.explanation import explain
    from kstale.model.answers import State
    from kstale.output.markdown import why_markdown
    from kstale.output.page import Page
    from kstale.output.why import show_why

    live = questions_for(invocation, seconds, logs=logs)
    view = invocation.origin.view()
    found, gaps = find_some(invocation, finder, view)
    report = explain(view, found.objects, seconds, live)
    report.items = with_manifests(view, report.items, manifests_of(found))
    report.items += helms_answers(view, found, seconds, live)
    finish(view, report.items, live)
    report.gaps = list(dict.fromkeys([*gaps, *report.gaps]))
    report.notes += (f"{obj} was deleted while kstale looked at it." for obj in report.gone)
    what = found.name or ("those objects" if len(choice.names()) > 1 else None)
    if what is None and not report.items:
        raise KstaleError(report.notes[0] if report.gone else report.gaps[0].message)
    if invocation.output == "markdown":
        table = Page()
        show_why(table, report, view.commands, what)
        text = why_markdown(table.trimmed(), invocation.origin.context, format_time(view.now()))
        invocation.terminal.write(text)
        return report.health
    unsettled = (answer.object for answer in report.items if answer.state is not State.SETTLED)
    invocation.emit(
        "WhyReport", report, lambda page: show_why(page, report, view.commands, what), unsettled
    )
    return report.health
