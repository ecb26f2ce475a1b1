"""`kstale doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kstale.cli.commands import shared_flags
from kstale.cli.parsing import flags
from kstale.diagnose.doctor import CHECKS
from kstale.model.support.clock import parse_duration
from kstale.model.support.errors import Health, KstaleError, UsageError

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation
    from kstale.model.reports.doctor import DoctorReport

_UNATTENDED = ("prometheus", "markdown")


@shared_flags.with_shared_flags(
    (*flags.FORMATS, "prometheus", "markdown"), sources=True, dumps=True, table=True, catalogue=True
)
def doctor(
    invocation: "Invocation",
    all_namespaces: flags.AllNamespaces = False,
    since: Annotated[
        str | None, flags.duration("--since", "Set aside the problems that are older than this.")
    ] = None,
    older_than: Annotated[
        str, flags.duration("--older-than", "Leave out younger deletions.")
    ] = "1m",
    threshold: Annotated[
        str, flags.duration("--threshold", "How long a write may stay unseen.")
    ] = "5s",
    probe: flags.ProbeFlag = False,
    ignore_forbidden: flags.IgnoreForbidden = False,
    watch: Annotated[
        bool, typer.Option("-w", "--watch", help="Print problems as they begin and end.")
    ] = False,
    skip: Annotated[
        list[str] | None,
        typer.Option("--skip", metavar="|".join(CHECKS), help="Leave out a check. Repeatable."),
    ] = None,
    all_contexts: Annotated[
        bool, typer.Option("--all-contexts", help="Check every context of the kubeconfig.")
    ] = False,
    contexts: Annotated[
        list[str] | None, typer.Option("--contexts", metavar="A,B", help="Check these contexts.")
    ] = None,
) -> Health:
    """Find what is wrong, and name each root cause once, the new ones first.

    It checks workloads, Nodes, operators, cache lag, stuck deletions, owner references,
    APIServices and webhooks. The annotation kstale/ignore sets a known problem aside.

    Examples:
      kstale doctor -A

      # Did anything break just now?
      kstale doctor -A --since 1h

      # With rights in one namespace only
      kstale doctor -n shop --ignore-forbidden

      # For an incident channel
      kstale doctor -A -o markdown

      # Every cluster, a line for each
      kstale doctor -A --all-contexts
    """
    from msgspec.structs import replace

    from kstale.cli.commands.examining import (
        emit_doctor,
        examine_cluster,
        examine_dump,
        unreached,
        watch_doctor,
    )
    from kstale.cli.parsing.sources import source_options, source_words
    from kstale.diagnose.doctor.examination import Scope
    from kstale.lag.settings import Settings
    from kstale.model.support.commands import Commands
    from kstale.output.doctor import show_doctor

    settings = Settings(parse_duration(threshold, "--threshold"))
    age = parse_duration(older_than, "--older-than")
    named = {
        flags.choice("--skip", name, CHECKS) for names in skip or () for name in names.split(",")
    }
    skipped = tuple(check for check in CHECKS if check in named)
    if skipped == CHECKS:
        raise UsageError("--skip leaves nothing to check")
    if probe and "lag" in skipped:
        raise UsageError("--probe is part of the lag check, which --skip leaves out")
    if watch and (probe or invocation.output not in flags.FORMATS):
        raise UsageError("--watch prints a table, JSON or YAML, and does not go with --probe")
    invocation.require_live(watch=watch, probe=probe, all_contexts=all_contexts, contexts=contexts)
    words = source_words(invocation.flags) + (["--probe"] if probe else [])
    newer = None if since is None else parse_duration(since, "--since")
    if newer == 0:
        raise UsageError("--since must be longer than 0s, or it would set every problem aside")
    scope = Scope(None, age, settings.threshold, words, skipped, ignore_forbidden, newer)
    if all_contexts or contexts:
        from kstale.cli.commands.examining import check_fleet

        if all_contexts and contexts:
            raise UsageError("pass --all-contexts or --contexts, not both")
        return check_fleet(invocation, contexts, scope, all_namespaces=all_namespaces, watch=watch)
    sources = source_options(invocation.flags)

    def examine() -> "DoctorReport":
        try:
            own = replace(scope, namespace=invocation.scope(all_namespaces))
            if invocation.reads_a_dump:
                return examine_dump(invocation, own)
            if watch:
                invocation.cluster.reader.rediscover()
            return examine_cluster(invocation.cluster, own, sources)
        except KstaleError as error:
            # Nobody reads the errors of a run that is unattended.
            if isinstance(error, UsageError) or not (watch or invocation.output in _UNATTENDED):
                raise
            context = invocation.context_name
            return unreached(
                error, context, Commands(connection=invocation.options.public_flags(context))
            )

    if watch:
        watch_doctor(invocation, examine, invocation.cluster.context.name)
    report = examine()
    emit_doctor(invocation, report, invocation.context_name, lambda page: show_doctor(page, report))
    return report.health
