"""`kstale doctor`."""

from typing import TYPE_CHECKING, Annotated

from kstale.cli.commands.shared_flags import with_shared_flags
from kstale.cli.parsing.flags import AllNamespaces, duration
from kstale.support.durations import parse_duration
from kstale.support.errors import Health

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation


@with_shared_flags(sources=True)
def doctor(
    invocation: "Invocation",
    all_namespaces: AllNamespaces = False,
    older_than: Annotated[str, duration("--older-than", "Leave out younger deletions.")] = "1m",
    threshold: Annotated[str, duration("--threshold", "How long a write may stay unseen.")] = "5s",
) -> Health:
    """Run every check, and say where to look.

    It covers cache lag, stuck deletions, owner references, APIServices and webhooks.

    Examples:
      kstale doctor -A
    """
    from kstale.change.dry_runs import removal_dry_run
    from kstale.cli.parsing.sources import source_options, source_words
    from kstale.controllers import catalogue
    from kstale.doctor.checks import examine
    from kstale.lag.monitor import LagMonitor
    from kstale.lag.settings import Settings
    from kstale.render.doctor import show_doctor

    settings = Settings(parse_duration(threshold, "--threshold"))
    age = parse_duration(older_than, "--older-than")
    catalogue.users_own()
    options, cluster = source_options(invocation.flags), invocation.cluster
    report = examine(
        cluster.view(),
        LagMonitor(cluster, options, settings).measure,
        invocation.scope(all_namespaces),
        age,
        source_words(invocation.flags),
        removal_dry_run(cluster),
    )
    invocation.emit("DoctorReport", report, lambda page: show_doctor(page, report))
    return report.health
