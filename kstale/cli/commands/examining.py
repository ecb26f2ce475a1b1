"""Running `doctor` on a cluster, a dump or several contexts, and printing its report."""

import functools
import gc
from collections.abc import Callable, Sequence
from typing import NoReturn

from msgspec.structs import replace

from kstale.change.engine import runner
from kstale.change.probes import Prober
from kstale.cli.invocation import Invocation
from kstale.cli.parsing.flags import SOURCE_FLAGS
from kstale.cluster import watches
from kstale.cluster.connection import Cluster, Feedback, names_in_kubeconfig, refusals_by
from kstale.cluster.live import UnusableContext
from kstale.cluster.metrics.sources import SourceOptions
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.doctor.comparing import History, combine
from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.diagnose.finalizers import diagnosis
from kstale.lag.monitor import LagMonitor, throttled_among
from kstale.lag.settings import Settings
from kstale.model.failures import RequestError
from kstale.model.gaps import THE_SERVER, Gap
from kstale.model.reports.doctor import CONNECTION, Check, DoctorReport, FleetReport
from kstale.model.support.clock import clock, format_duration, utc_now
from kstale.model.support.commands import Commands
from kstale.model.support.errors import Health, KstaleError, UsageError
from kstale.model.support.parallel import as_finished
from kstale.model.support.wording import count, listing
from kstale.output import doctor, documents, markdown
from kstale.output.fleet import fleet_verdict, show_fleet
from kstale.output.page import Page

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


Report = DoctorReport | FleetReport
_SHORTEST_REST, _LONGEST_REST = 2.0, 60.0


def examine_cluster(cluster: Cluster, scope: Scope, sources: SourceOptions) -> DoctorReport:
    prober = Prober(cluster, scope.threshold) if scope.probes else None
    monitor = LagMonitor(cluster, sources, Settings(scope.threshold), prober)
    watch = functools.partial(watches.watch_versions, cluster, scope.threshold)
    consultants = Consultants(
        monitor.measure,
        LiveQuestions(
            runner.removal_dry_run(cluster), watch_spec=watch, is_refused=refusals_by(cluster)
        ),
        functools.partial(throttled_among, cluster),
    )
    report = examine(cluster.view(), scope, consultants)
    return _placed(report, cluster.context.name, cluster.context.server, cluster.reader.version())


def unreached(error: KstaleError, context: str | None, commands: Commands) -> DoctorReport:
    # Its line has the context's name already, and little room.
    cause = error.cause if isinstance(error, UnusableContext) else error
    check = Check(CONNECTION, Health.UNKNOWN, str(cause), commands.kubectl("version"), context)
    gap = Gap(THE_SERVER, None, getattr(cause, "reason", "Unusable"), str(cause))
    return DoctorReport(None, utc_now(), items=[check], gaps=[gap])


def examine_dump(invocation: Invocation, scope: Scope) -> DoctorReport:
    origin = invocation.origin
    assert origin.dump is not None
    manifest = origin.dump.manifest
    consultants = Consultants(
        lambda _view: invocation.measure_lag(scope.threshold),
        invocation.live_questions(),
    )
    report = examine(origin.view(), scope, consultants)
    return _placed(
        report, origin.context, manifest.server if manifest else None, origin.dump.server_version
    )


def _placed(
    report: DoctorReport, context: str | None, server: str | None, version: str | None
) -> DoctorReport:
    items = [replace(item, context=context) for item in report.items]
    for problem in (*report.problems, *report.set_aside):
        problem.context = context
    return replace(report, items=items, server=server, server_version=version)


# `doctor` over several contexts, side by side.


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
        skips = (word for skipped_check in scope.skipped for word in ("--skip", skipped_check))
        age = (
            *diagnosis.age_flag(scope.older_than),
            *([f"--since={scope.since:.0f}s"] if scope.since else []),
            *["--ignore-forbidden"] * scope.ignores_forbidden,
        )
        everywhere = ("-A",) if all_namespaces else ()
        return commands.kstale(
            "doctor", *everywhere, *skips, *age, namespace=reports[name].namespace
        )

    emit_doctor(invocation, fleet, None, lambda page: show_fleet(page, fleet, alone))
    return fleet.health


def _context_names(invocation: Invocation, chosen: Sequence[str] | None) -> list[str]:
    known = names_in_kubeconfig(invocation.options, "contexts")
    # A name can have a comma in it.
    names = [
        skip for text in chosen or () for skip in ([text] if text in known else text.split(","))
    ]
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
            lambda cluster: examine_cluster(cluster, own, SourceOptions()), [cluster], timeout=limit
        )
        return next(work)[1]
    except TimeoutError:
        message = f"its checks did not finish in {format_duration(limit)}"
        failure: KstaleError = RequestError("Timeout", message)
    except KstaleError as error:
        failure = error
    lost = unreached(failure, name, Commands(connection=options.public_flags(name)))
    return replace(report, items=lost.items, gaps=lost.gaps)


# Printing `doctor`, of one context or of several: once in any format, or as it changes.


def emit_doctor(
    invocation: Invocation, report: Report, context: str | None, draw: Callable[[Page], None]
) -> None:
    if invocation.output == "prometheus":
        from kstale.output.exposition import doctor_metrics

        invocation.emit_text(doctor_metrics(report, context), report)
    elif invocation.output == "markdown":
        when = report.time if isinstance(report, DoctorReport) else report.contexts[0].time
        invocation.emit_text(
            markdown.doctor_markdown(report, _verdict(report), context, when), report
        )
    elif isinstance(report, DoctorReport):
        invocation.emit("DoctorReport", report, draw)
    else:
        invocation.emit_for(None, "DoctorReport", report, draw)


def _verdict(report: Report) -> str:
    return doctor.verdict_of(report) if isinstance(report, DoctorReport) else fleet_verdict(report)


def watch_doctor(
    invocation: Invocation, examine: Callable[[], Report], context: str | None
) -> NoReturn:
    history, is_first = History(), True
    while True:
        started = clock.monotonic()
        report = examine()
        changes = history.add(report, utc_now())
        has_news = changes.began or changes.ended or changes.items or changes.outages is not None
        if is_first or has_news:
            if invocation.output == "json":
                invocation.terminal.write(
                    documents.to_json("DoctorChanges", context, changes, one_line=True)
                )
            elif invocation.output == "yaml":
                invocation.terminal.write(
                    "---\n" + documents.to_yaml("DoctorChanges", context, changes)
                )
            else:
                page = invocation.page(lambda _: None)
                if is_first:
                    page.say(f"{changes.time} {_verdict(report)}. Ctrl-C ends the watch.", "bold")
                doctor.show_changes(page, changes, names_contexts=context is None)
                invocation.terminal.show(page)
        is_first = False
        del report
        gc.collect()  # It is tuned for scans, and would let rounds of garbage pile up.
        invocation.terminal.clear()
        # Each round is a scan, so a large or struggling cluster gets a longer rest.
        clock.sleep(min(max(_SHORTEST_REST, 3 * (clock.monotonic() - started)), _LONGEST_REST))
