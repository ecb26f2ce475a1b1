"""`doctor` over several contexts, side by side."""

from collections.abc import Sequence
from dataclasses import replace

from kstale.cli.commands.doctor_output import emit_doctor, watch_doctor
from kstale.cli.commands.examining import examine_cluster, unreached
from kstale.cli.invocation import Invocation
from kstale.cli.parsing.flags import SOURCE_FLAGS
from kstale.cluster.connection import Cluster, Feedback, names_in_kubeconfig
from kstale.cluster.metrics.sources import SourceOptions
from kstale.diagnose.doctor.examination import Scope
from kstale.diagnose.doctor.fleet import combine
from kstale.diagnose.finalizers.diagnosis import age_flag
from kstale.model.failures import RequestError
from kstale.model.reports.doctor import DoctorReport, FleetReport
from kstale.model.support.commands import Commands
from kstale.model.support.durations import format_duration, utc_now
from kstale.model.support.errors import Health, KstaleError, UsageError
from kstale.model.support.parallel import as_finished
from kstale.model.support.wording import count, listing
from kstale.output.doctor import show_fleet

SIDE_BY_SIDE = 10
_TIMEOUTS_FOR_ONE = 4
# Each would aim every context at one server, or hand one cluster's credentials to all.
_FOR_ONE_CONTEXT = (
    "context",
    "cluster",
    "user",
    "server",
    "token",
    "client_certificate",
    "client_key",
)


def check_fleet(
    invocation: Invocation,
    chosen: Sequence[str] | None,
    scope: Scope,
    *,
    all_namespaces: bool,
    watch: bool,
) -> Health:
    if scope.probes:
        raise UsageError("--probe writes, so it takes one context at a time")
    for name in (*_FOR_ONE_CONTEXT, *SOURCE_FLAGS):
        if invocation.flags[name]:
            raise UsageError(
                f"--{name.replace('_', '-')} is for one cluster, and not for several contexts"
            )
    names, reports = _context_names(invocation, chosen), dict[str, DoctorReport]()

    def check(name: str) -> DoctorReport:
        return _examine(invocation, name, scope, all_namespaces)

    def check_all() -> FleetReport:
        for done, (name, report) in enumerate(as_finished(check, names, SIDE_BY_SIDE), start=1):
            reports[name] = report
            invocation.terminal.progress(f"Checked {done} of {count(len(names), 'context')}")
        return combine(reports, scope.skipped)

    if watch:
        watch_doctor(invocation, check_all, None)
    fleet = check_all()

    def alone(name: str) -> str:
        commands = Commands(invocation.program, invocation.options.public_flags(name))
        skips = (word for each in scope.skipped for word in ("--skip", each))
        age = (*age_flag(scope.older_than), *["--ignore-forbidden"] * scope.ignores_forbidden)
        everywhere = ("-A",) if all_namespaces else ()
        return commands.kstale(
            "doctor", *everywhere, *skips, *age, namespace=reports[name].namespace
        )

    emit_doctor(invocation, fleet, None, lambda page: show_fleet(page, fleet, alone))
    return fleet.health


def _context_names(invocation: Invocation, chosen: Sequence[str] | None) -> list[str]:
    known = names_in_kubeconfig(invocation.options, "contexts")
    # A name can have a comma in it.
    names = [n for text in chosen or () for n in ([text] if text in known else text.split(","))]
    if unknown := [repr(name) for name in names if name not in known]:
        raise UsageError(f"the kubeconfig has no context {listing(unknown)}")
    if not known:
        raise KstaleError("the kubeconfig has no contexts")
    return list(dict.fromkeys(names)) or known


def _examine(invocation: Invocation, name: str, scope: Scope, all_namespaces: bool) -> DoctorReport:
    """Examine one context. Any failure becomes a line of its report, and ends no other."""
    terminal, options = invocation.terminal, replace(invocation.options, context=name)
    feedback = Feedback(
        notice=lambda message: terminal.notice(f"{name}: {message}"),
        trace=terminal.trace if invocation.flags["verbose"] else None,
    )
    report = DoctorReport(None, utc_now())
    try:
        cluster = Cluster(options, feedback, invocation.program)
        report.namespace = None if all_namespaces else cluster.namespace
        report.server = cluster.context.server
        # A login takes as long as its user does, and so does the wait for another's.
        cluster.client.credentials.current()
        own = replace(scope, namespace=report.namespace)
        limit = _TIMEOUTS_FOR_ONE * (cluster.client.timeout + scope.threshold)
        work = as_finished(
            lambda each: examine_cluster(each, own, SourceOptions()), [cluster], timeout=limit
        )
        return next(work)[1]
    except TimeoutError:
        message = f"its checks did not finish in {format_duration(limit)}"
        failure: KstaleError = RequestError("Timeout", message)
    except KstaleError as error:
        failure = error
    lost = unreached(failure, name, Commands(connection=options.public_flags(name)))
    return replace(report, items=lost.items, gaps=lost.gaps)
