"""Running `doctor`'s checks on one reading of the cluster, and comparing its reports.

`lag` runs beside the scan, since both take time. Then `why` is asked about whatever looks unwell,
and the answers are grouped into problems. The end of the file combines the reports of several
contexts, and compares those of successive runs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kstale.cluster.view import View
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.doctor import CHECKS, checks, problems
from kstale.diagnose.doctor.checks import Operators, check_controllers, find_operators
from kstale.diagnose.doctor.problems import Complaint, MayRun, group
from kstale.diagnose.doctor.progress import Answers, ask_why, check_nodes, check_progress, pick
from kstale.diagnose.finalizers import diagnosis
from kstale.diagnose.owners.audit import audit
from kstale.lag.answers import FindThrottled
from kstale.model.controllers import Controller
from kstale.model.failures import RequestError
from kstale.model.gaps import THE_SERVER, Gap
from kstale.model.reasons import Reason
from kstale.model.reports.doctor import Changes, Check, DoctorReport, FleetReport, Member, Problem
from kstale.model.reports.finalizers import FinalizersReport
from kstale.model.reports.lag import LagReport
from kstale.model.reports.owners import AuditReport
from kstale.model.support.clock import format_time
from kstale.model.support.errors import Health
from kstale.model.support.parallel import Once, in_parallel

_OUTAGES = (
    "Timeout",
    "Unreachable",
    "ConnectionLost",
    "TooManyRequests",
    "Skipped",
    "InternalError",
    "ServiceUnavailable",
    "Unauthorized",
)


@dataclass(frozen=True)
class Scope:
    namespace: str | None
    older_than: float
    threshold: float
    lag_words: Sequence[str] = ()
    """The flags that make `lag` measure the same."""
    skipped: tuple[str, ...] = ()
    ignores_forbidden: bool = False

    @property
    def probes(self) -> bool:
        return "--probe" in self.lag_words

    def wants(self, check: str) -> bool:
        return check not in self.skipped


@dataclass(frozen=True)
class Consultants:
    """The questions that a View cannot answer, as functions that the command line supplies."""

    measure_lag: Callable[[View | None], LagReport]
    """It may take its first reading through the View, so that the Pods are listed once."""
    live: LiveQuestions = field(default_factory=LiveQuestions)
    find_throttled: FindThrottled = lambda _: {}
    may_run: MayRun = lambda _verb, _object, _subresource: True
    may_probe: Callable[[], bool] = lambda: True


@dataclass
class _Results:
    """What each check has read. A gap makes unknown only the check that met it."""

    lag: LagReport = field(default_factory=LagReport)
    stuck: FinalizersReport | None = None
    references: AuditReport | None = None
    operators: Operators | None = None
    answers: Answers = field(default_factory=Answers)

    @property
    def controllers(self) -> list[Controller]:
        return [controller for _, controller in self.operators.installed] if self.operators else []


def examine(view: View, scope: Scope, consultants: Consultants) -> DoctorReport:
    # Discovery fails once here, instead of once for each check.
    _ = view.resources
    report = DoctorReport(scope.namespace, format_time(view.now()), skipped=scope.skipped)
    report.ignores_forbidden = scope.ignores_forbidden
    found, once = _Results(), Once[None, LagReport]()

    def measure() -> LagReport:
        try:
            measured = consultants.measure_lag(None if scope.namespace or scope.probes else view)
        except RequestError as error:
            return LagReport(gaps=[error.gap("metrics")])
        return measured.without_broken_operators()

    def lag() -> LagReport:
        return once.get(None, measure) if scope.wants("lag") else LagReport()

    def read() -> None:
        _read(view, scope, found, consultants.live)
        found.answers = pick(view, scope.namespace, found.controllers, scope.wants)

    if scope.probes:
        # The scan must not meet the probes, and only this thread can remove them after a signal.
        read()
    else:
        tasks: list[Callable[[], object]] = [lag, read]
        in_parallel(lambda task: task(), tasks)
    found.lag = lag()
    live = replace(consultants.live, measure_lag=lag if scope.wants("lag") else None)
    ask_why(view, found.answers, scope.threshold, live)
    _sum_up(view, scope, found, consultants, report)
    report.items.sort(key=lambda check: (check.status.rank, CHECKS.index(check.check)))
    report.gaps = list(dict.fromkeys(report.gaps))
    return report


def _read(view: View, scope: Scope, found: _Results, live: LiveQuestions) -> None:
    if scope.wants("owners"):
        found.references = audit(view.with_own_gaps(), scope.namespace, scope.threshold)
        found.references.ignores_forbidden = scope.ignores_forbidden
    if scope.wants("finalizers"):
        own = view.with_own_gaps()
        found.stuck = diagnosis.diagnose_scope(own, scope.namespace, scope.older_than, live=live)
        found.stuck.ignores_forbidden = scope.ignores_forbidden
    if scope.wants("controllers"):
        found.operators = find_operators(view.with_own_gaps())


def _sum_up(
    view: View, scope: Scope, found: _Results, consultants: Consultants, report: DoctorReport
) -> None:
    commands, ignores = view.commands, scope.ignores_forbidden
    everywhere = () if scope.namespace else ("-A",)
    heard: list[Complaint] = list(found.answers.complaints)

    def add(check: Check, gaps: Sequence[Gap]) -> None:
        report.items.append(check)
        report.gaps += gaps

    if scope.wants("lag"):
        check = checks.check_lag(
            found.lag, commands, scope.lag_words, consultants.may_probe, ignores
        )
        add(check, found.lag.gaps)
        heard += problems.of_lag(found.lag, check.next, view.now())
    if found.stuck:
        command = commands.kstale("finalizers", *everywhere, *diagnosis.age_flag(scope.older_than))
        add(checks.check_deletions(found.stuck, command), found.stuck.gaps)
        heard += problems.of_deletions(view, found.stuck)
    if found.references:
        command = commands.kstale("owners", "check", *everywhere)
        add(checks.check_references(found.references, command), found.references.gaps)
        heard += problems.of_references(found.references, command)
    if found.operators:
        check, own = check_controllers(
            found.operators, found.lag, heard, consultants.find_throttled, commands, ignores
        )
        add(check, found.operators.gaps)
        heard += own
    if scope.wants("apiservices"):
        own_view = view.with_own_gaps()
        add(checks.check_api_services(own_view), own_view.gaps)
    if scope.wants("webhooks"):
        own_view = view.with_own_gaps()
        check, own = checks.check_webhooks(own_view, scope.namespace)
        add(check, own_view.gaps)
        heard += own
    report.problems = group(view, heard, found.lag, found.controllers, consultants.may_run)
    if scope.wants("nodes"):
        add(check_nodes(found.answers, report.problems, commands), found.answers.node_gaps)
    if scope.wants("progress"):
        check = check_progress(found.answers, report.problems, commands, scope.namespace, ignores)
        add(check, found.answers.gaps)
        report.unjudged = found.answers.unjudged
    report.items = [_with_a_hint_at_lag(item, report.problems) for item in report.items]


def _with_a_hint_at_lag(check: Check, problems: Sequence[Problem]) -> Check:
    """If stuck deletions share a problem with `lag`, say so in the summary of `finalizers`."""
    shared = [
        problem for problem in problems if problem.check == "lag" and check.check in problem.checks
    ]
    if check.check != "finalizers" or check.status is not Health.PROBLEM or not shared:
        return check
    hop = "watch cache" if shared[0].root.reason == Reason.WATCH_CACHE_STALE else shared[0].key[1]
    return replace(check, summary=f"{check.summary}. The stale {hop} may be why: fix that first")


# Combining the reports of several contexts into one.


def combine(reports: Mapping[str, DoctorReport], skipped: tuple[str, ...]) -> FleetReport:
    members = [
        Member(
            name,
            report.health,
            report.namespace,
            report.time,
            report.server,
            report.server_version,
            report.gaps,
            report.items,
        )
        for name, report in reports.items()
    ]
    members.sort(key=lambda member: (member.status.rank, member.context))
    gaps = [
        replace(gap, message=f"{member.context}: {gap.message}")
        for member in members
        for gap in member.gaps
    ]
    problems = [problem for member in members for problem in reports[member.context].problems]
    problems.sort(key=lambda problem: problem.impact.rank)
    checks = [check for member in members for check in member.checks]
    ignores = any(report.ignores_forbidden for report in reports.values())
    return FleetReport(members, checks, problems, gaps, skipped, ignores_forbidden=ignores)


# Which problems have begun and ended from one run of `doctor` to the next.


@dataclass
class History:
    _lasting: dict[tuple[str | None, tuple[str, ...]], Problem] = field(default_factory=dict)
    _unknown: set[tuple[str | None, str]] = field(default_factory=set)
    _failing: set[tuple[str, str]] = field(default_factory=set)

    def add(self, report: DoctorReport | FleetReport, time: str) -> Changes:
        found = {(problem.context, problem.key): problem for problem in report.problems}
        checks = {(check.context, check.check): check for check in report.items}
        unknown = {key for key, check in checks.items() if check.status is Health.UNKNOWN}
        # A check that has found another problem may yet have failed to read this one.
        outages = [
            gap for gap in report.gaps if gap.reason in _OUTAGES or gap.resource == THE_SERVER
        ]

        def is_over(problem: Problem) -> bool:
            """Tell whether a problem that was not found has ended. An outage may just hide it."""
            own = checks.get((problem.context, problem.check))
            return own is not None and (own.status is Health.OK or not outages)

        ended = [
            problem
            for key, problem in self._lasting.items()
            if key not in found and is_over(problem)
        ]
        began = [problem for key, problem in found.items() if key not in self._lasting]
        gone = {(problem.context, problem.key) for problem in ended}
        self._lasting = {
            problem_key: problem
            for problem_key, problem in self._lasting.items()
            if problem_key not in gone
        } | found
        changed = [checks[key] for key in checks if (key in unknown) != (key in self._unknown)]
        self._unknown = unknown
        changes = Changes(time, began, ended, changed, list(self._lasting.values()), report.gaps)
        if (failing := {(gap.resource, gap.reason) for gap in outages}) != self._failing:
            changes.outages, self._failing = outages, failing
        return changes
