"""`kstale doctor`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from kstale.cli.commands.shared_flags import with_shared_flags
from kstale.cli.parsing.flags import AllNamespaces, ProbeFlag, choice, duration
from kstale.doctor import CHECKS
from kstale.support.durations import parse_duration
from kstale.support.errors import Health, UsageError

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation


@with_shared_flags(sources=True)
def doctor(
    invocation: "Invocation",
    all_namespaces: AllNamespaces = False,
    older_than: Annotated[str, duration("--older-than", "Leave out younger deletions.")] = "1m",
    threshold: Annotated[str, duration("--threshold", "How long a write may stay unseen.")] = "5s",
    probe: ProbeFlag = False,
    skip: Annotated[
        list[str] | None,
        typer.Option("--skip", metavar="|".join(CHECKS), help="Leave out a check. Repeatable."),
    ] = None,
) -> Health:
    """Run every check, and say where to look.

    It covers cache lag, operators, objects that are ignored or have failed, stuck deletions,
    owner references, APIServices and webhooks.

    Examples:
      kstale doctor -A

      # On a managed cluster, which hides the controller-manager's metrics
      kstale doctor -A --probe
    """
    from kstale.change.dry_runs import removal_dry_run
    from kstale.change.probes import Prober
    from kstale.cli.parsing.sources import source_options, source_words
    from kstale.controllers import catalogue
    from kstale.doctor.examination import Scope, examine
    from kstale.lag.monitor import LagMonitor
    from kstale.lag.settings import Settings
    from kstale.render.doctor import show_doctor

    settings = Settings(parse_duration(threshold, "--threshold"), operators=False)
    age = parse_duration(older_than, "--older-than")
    named = {choice("--skip", name, CHECKS) for names in skip or () for name in names.split(",")}
    skipped = tuple(check for check in CHECKS if check in named)
    if skipped == CHECKS:
        raise UsageError("--skip leaves nothing to check")
    if probe and "lag" in skipped:
        raise UsageError("--probe is part of the lag check, which --skip leaves out")
    catalogue.users_own()
    options, cluster = source_options(invocation.flags), invocation.cluster
    words = source_words(invocation.flags) + (["--probe"] if probe else [])
    scope = Scope(invocation.scope(all_namespaces), age, settings.threshold, words, skipped)
    prober = Prober(cluster, settings.threshold) if probe else None
    monitor = LagMonitor(cluster, options, settings, prober)
    report = examine(cluster.view(), scope, monitor.measure, removal_dry_run(cluster))
    report.items = [replace(item, context=cluster.context.name) for item in report.items]
    report.server, report.server_version = cluster.context.server, cluster.reader.version()
    invocation.emit("DoctorReport", report, lambda page: show_doctor(page, report))
    return report.health
