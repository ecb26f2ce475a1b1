"""`kstale doctor`."""

from typing import TYPE_CHECKING, Annotated

from kstale.cli.flags import AllNamespaces, duration, with_shared_flags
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
    from kstale.doctor.examining import examine
    from kstale.lag.measuring import Meter
    from kstale.lag.settings import Settings
    from kstale.render.doctor import show_doctor

    settings, age = (
        Settings(parse_duration(threshold, "--threshold")),
        parse_duration(older_than, "--older-than"),
    )
    options, cluster = invocation.source_options(), invocation.cluster
    meter, scope = Meter(cluster, options, settings), invocation.scope(all_namespaces)
    report = examine(cluster, meter, scope, age, invocation.source_words())
    invocation.emit("DoctorReport", report, lambda page: show_doctor(page, report))
    return report.health
