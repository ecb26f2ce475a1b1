"""`kstale snapshot`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kstale.cli.commands import shared_flags
from kstale.cli.parsing.flags import SOURCE_FLAGS, AllNamespaces
from kstale.model.support.errors import Health, KstaleError, UsageError

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation


@shared_flags.with_shared_flags(sources=True, catalogue=True)
def snapshot(
    invocation: "Invocation",
    file: Annotated[str, typer.Argument(metavar="FILE")],
    all_namespaces: AllNamespaces = False,
) -> Health:
    """Save what the analyses need, for someone with no access to the cluster.

    It holds names, labels, images and the messages of conditions and Events. It holds no Secret or
    ConfigMap data, environment values, arguments or credentials. But a message can quote
    whatever its controller or policy put in it.

    Examples:
      kstale snapshot incident.tar.gz -A

      # Anywhere, later
      kstale doctor --from incident.tar.gz
    """
    from pathlib import Path

    from msgspec.structs import replace

    from kstale.cli.commands.capture import capture
    from kstale.cli.parsing.sources import source_options
    from kstale.lag.monitor import LagMonitor
    from kstale.lag.settings import Settings
    from kstale.model.reports.records import SnapshotReport
    from kstale.model.support.files import written_whole
    from kstale.output.records import show_snapshot

    if file in ("", "-") or Path(file).exists():
        raise UsageError(f"{file!r} is not the name of a new file; a snapshot overwrites nothing")
    cluster, namespace = invocation.cluster, invocation.scope(all_namespaces)
    # The findings hold commands, which must not carry this machine's paths to their reader.
    connection = ("--context", cluster.context.name or "THE-DUMPED-CLUSTER")
    cluster.commands = replace(cluster.commands, connection=connection)
    monitor = LagMonitor(cluster, source_options(invocation.flags), Settings())
    try:
        with written_whole(Path(file)) as output:
            lag = monitor.measure()
            manifest = capture(cluster, namespace, lag, output)
    except OSError as error:
        raise KstaleError(f"cannot write {file}: {error.strerror}") from None
    counts, gaps = manifest.counts.values(), [*manifest.discovery_gaps, *manifest.gaps]
    if any(invocation.flags[name] for name in SOURCE_FLAGS):
        gaps += lag.gaps
    report = SnapshotReport(
        file, namespace, manifest.time, sum(counts), sum(map(bool, counts)), gaps=gaps
    )
    invocation.emit(
        "SnapshotReport", report, lambda page: show_snapshot(page, report, invocation.program)
    )
    return Health.of(problem=False, unknown=bool(gaps))
