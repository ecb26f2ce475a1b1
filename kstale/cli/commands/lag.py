"""`kstale lag`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kstale.cli.commands import shared_flags
from kstale.cli.parsing.flags import FORMATS, ProbeFlag, duration
from kstale.model.support.clock import parse_duration
from kstale.model.support.errors import Health, UsageError

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation


@shared_flags.with_shared_flags(
    (*FORMATS, "prometheus"), sources=True, dumps=True, table=True, catalogue=True
)
def lag(
    invocation: "Invocation",
    name: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    threshold: Annotated[str, duration("--threshold", "How long a write may stay unseen.")] = "5s",
    window: Annotated[str, duration("--window", "The least time spent observing.")] = "1s",
    filtered: Annotated[
        list[str] | None,
        typer.Option(
            "--filtered",
            metavar="NAME[/RESOURCE]",
            help="Informers that use a selector or watch one namespace. Repeatable.",
        ),
    ] = None,
    every_row: Annotated[bool, typer.Option("--all", help="List healthy caches too.")] = False,
    probe: ProbeFlag = False,
    watch: Annotated[
        bool, typer.Option("-w", "--watch", help="Measure round after round.")
    ] = False,
    wait_for: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="TYPE/NAME",
            help="Wait until the caches have seen this object's current version.",
        ),
    ] = None,
    timeout: Annotated[
        str | None, duration("--timeout", "How long --for waits. Default 30s.")
    ] = None,
    since: Annotated[
        str | None, duration("--since", "Count skips over this period. Needs --prometheus.")
    ] = None,
) -> Health:
    """Find out whether controllers keep up, and if not, why.

    It compares what each controller and operator has published with the objects themselves, and
    checks the API server's cache of every type. That needs only the right to list. With no source
    flag, it looks for their metrics too.

    Examples:
      # The best answer that this cluster allows
      kstale lag

      # One operator, by URL or through a port-forward
      kstale lag --metrics-url http://localhost:8080/metrics
      kstale lag --pod capi-system/deploy/capi-controller-manager

      # Time the controllers of a quiet cluster, with a few harmless objects
      kstale lag --probe

      # In a script: wait until the controllers have seen my write
      kstale lag --for deployment/web --timeout 1m
    """
    from kstale.change.probes import Prober
    from kstale.cli.commands import watch_loop
    from kstale.cli.parsing.sources import source_options
    from kstale.cli.parsing.values import single_argument
    from kstale.cluster.metrics.sources import open_sources
    from kstale.lag.monitor import COMPONENTS, LagMonitor
    from kstale.lag.settings import Settings
    from kstale.lag.wait_for import wait_until_seen

    settings = Settings(
        parse_duration(threshold, "--threshold"),
        parse_duration(window, "--window"),
        tuple(filtered or ()),
        parse_duration(since, "--since") if since else None,
    )
    if wait_for is not None and (watch or probe or since):
        raise UsageError("--for does not go with --watch, --probe or --since")
    if wait_for is None and name:
        raise UsageError("lag takes no arguments; name a source with a flag such as --metrics-url")
    if wait_for is None and timeout:
        raise UsageError("--timeout goes with --for; for one request, use --request-timeout")
    live_flags = {"probe": probe, "watch": watch, "for": wait_for, "since": since}
    invocation.require_live(filtered=filtered, **live_flags)
    options = source_options(invocation.flags)
    with watch_loop.reporting_outage(invocation):
        if invocation.reads_a_dump:
            report = invocation.measure_lag(settings.threshold)
        elif wait_for is not None and (named := single_argument([wait_for, *(name or ())])):
            seconds, cluster = parse_duration(timeout or "30s", "--timeout"), invocation.cluster
            (target,) = invocation.find(cluster.view(), [named])
            sources = open_sources(cluster, options, COMPONENTS)
            report = wait_until_seen(cluster, sources, target, seconds)
        else:
            prober = Prober(invocation.cluster, settings.threshold) if probe else None
            monitor = LagMonitor(invocation.cluster, options, settings, prober)
            if watch:
                watch_loop.watch_lag(invocation, monitor, every_row)
            report = monitor.measure()
    watch_loop.emit_lag(invocation, report, every_row)
    return report.health
