"""Running the checks on one reading of the cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kstale.causes.live import DryRun, LiveQuestions
from kstale.cluster.view import View
from kstale.doctor import CHECKS, checks
from kstale.doctor.controllers import Operators, check_controllers, find_operators
from kstale.doctor.progress import Progress, check_progress, read_progress
from kstale.doctor.report import Check, DoctorReport
from kstale.finalizers.diagnosis import age_flag, diagnose_scope
from kstale.finalizers.report import FinalizersReport
from kstale.lag.answers import FindThrottled
from kstale.lag.report import Finding, LagReport
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.owners.audit import AuditReport, audit
from kstale.support.durations import format_time
from kstale.support.parallel import in_parallel


@dataclass(frozen=True)
class Scope:
    namespace: str | None
    older_than: float
    threshold: float
    lag_words: Sequence[str] = ()
    """The flags that make `lag` measure the same."""
    skipped: tuple[str, ...] = ()

    @property
    def probes(self) -> bool:
        return "--probe" in self.lag_words

    def wants(self, check: str) -> bool:
        return check not in self.skipped


@dataclass
class _Findings:
    """What each check has read. A gap makes unknown only the check that met it."""

    lag: LagReport = field(default_factory=LagReport)
    stuck: FinalizersReport | None = None
    references: AuditReport | None = None
    operators: Operators | None = None
    progress: Progress | None = None
    throttled: dict[Ref, Finding] = field(default_factory=dict)


def examine(
    view: View,
    scope: Scope,
    measure_lag: Callable[[], LagReport],
    dry_run: DryRun | None = None,
    find_throttled: FindThrottled = lambda _: {},
) -> DoctorReport:
    # Discovery fails once here, instead of once for each check.
    _ = view.resources
    report = DoctorReport(scope.namespace, format_time(view.now()), skipped=scope.skipped)
    found = _Findings()

    def measure() -> None:
        try:
            if scope.wants("lag"):
                found.lag = measure_lag()
        except RequestError as error:
            found.lag.gaps.append(error.gap("metrics"))

    if scope.probes:
        # The scan must not meet the probes, and only this thread can remove them after a signal.
        _read(view, scope, found, dry_run)
        measure()
    else:
        tasks: list[Callable[[], None]] = [measure, lambda: _read(view, scope, found, dry_run)]
        in_parallel(lambda task: task(), tasks)
    if found.operators:
        ignored = found.progress.ignored if found.progress else []
        found.throttled = find_throttled(found.operators.in_trouble(ignored))
    _sum_up(view, scope, found, report)
    report.items.sort(key=lambda each: (each.status.rank, CHECKS.index(each.check)))
    report.gaps = list(dict.fromkeys(report.gaps))
    return report


def _read(view: View, scope: Scope, found: _Findings, dry_run: DryRun | None) -> None:
    if scope.wants("owners"):
        found.references = audit(view.with_own_gaps(), scope.namespace)
    if scope.wants("finalizers"):
        found.stuck = diagnose_scope(
            view.with_own_gaps(), scope.namespace, scope.older_than, live=LiveQuestions(dry_run)
        )
    if scope.wants("controllers"):
        found.operators = find_operators(view.with_own_gaps())
    if scope.wants("progress"):
        found.progress = read_progress(view.with_own_gaps(), scope.namespace, scope.threshold)


def _sum_up(view: View, scope: Scope, found: _Findings, report: DoctorReport) -> None:
    commands, stale = view.commands, found.lag.first_stale_hops
    everywhere = () if scope.namespace else ("-A",)

    def add(check: Check, gaps: Sequence[Gap]) -> None:
        report.items.append(check)
        report.gaps += gaps

    if scope.wants("lag"):
        add(checks.check_lag(found.lag, commands, scope.lag_words), found.lag.gaps)
    if found.stuck:
        age = age_flag(scope.older_than)
        command = commands.kstale("finalizers", *everywhere, *age)
        add(checks.check_deletions(found.stuck, stale, command), found.stuck.gaps)
    if found.references:
        command = commands.kstale("owners", "check", *everywhere)
        add(checks.check_references(found.references, command), found.references.gaps)
    if found.operators:
        ignored = found.progress.ignored if found.progress else []
        stuck = found.stuck.stuck if found.stuck else []
        check = check_controllers(found.operators, ignored, stuck, found.throttled, commands)
        add(check, found.operators.gaps)
    if found.progress:
        check = check_progress(found.progress, found.lag, found.operators, commands)
        add(check, found.progress.gaps)
    if scope.wants("apiservices"):
        own = view.with_own_gaps()
        add(checks.check_api_services(own), own.gaps)
    if scope.wants("webhooks"):
        own = view.with_own_gaps()
        add(checks.check_webhooks(own, _failed_lists(view, scope)), own.gaps)


def _failed_lists(view: View, scope: Scope) -> list[Gap]:
    """A dead converter shows only as a type that cannot be listed."""
    return view.with_own_gaps().scan(scope.namespace)
