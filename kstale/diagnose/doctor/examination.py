"""Running `doctor`'s checks on one reading of the cluster.

`lag` runs beside the scan, since both take time. Then `why` is asked about whatever looks unwell,
and the answers are grouped into problems.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.causes.permitted import Permitted
from kstale.diagnose.doctor import CHECKS, checks, complaints, known, problems, screening
from kstale.diagnose.doctor.checks import Operators, check_controllers, find_operators
from kstale.diagnose.doctor.complaints import Complaint
from kstale.diagnose.doctor.progress import (
    Answers,
    ask_why,
    check_nodes,
    check_progress,
    pick,
    so_many_set_aside,
    summary_of,
)
from kstale.diagnose.finalizers import diagnosis
from kstale.diagnose.owners.audit import audit
from kstale.lag.answers import FindThrottled
from kstale.model.controllers import Controller
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap, counted
from kstale.model.objects import IGNORE
from kstale.model.reasons import Reason
from kstale.model.reports.doctor import Check, DoctorReport, Problem
from kstale.model.reports.finalizers import FinalizersReport
from kstale.model.reports.lag import LagReport
from kstale.model.reports.owners import AuditReport
from kstale.model.resources import DEPLOYMENTS
from kstale.model.rights import Right
from kstale.model.support.clock import format_duration, format_time
from kstale.model.support.errors import Health
from kstale.model.support.parallel import Once, in_parallel

_IN_A_NAMESPACE = ("progress", "finalizers", "owners")
_FOR_WANT_OF_RIGHTS = ("Forbidden", "NoEvidence")


class Scope(Struct, frozen=True):
    namespace: str | None
    older_than: float
    threshold: float
    lag_words: Sequence[str] = ()
    """The flags that make `lag` measure the same."""
    skipped: tuple[str, ...] = ()
    ignores_forbidden: bool = False
    since: float | None = None

    @property
    def probes(self) -> bool:
        return "--probe" in self.lag_words

    def wants(self, check: str) -> bool:
        return check not in self.skipped


class Consultants(Struct, frozen=True):
    """The questions that a View cannot answer, as functions that the command line supplies."""

    measure_lag: Callable[[View | None], LagReport]
    """It may take its first reading through the View, so that the Pods are listed once."""
    live: LiveQuestions = field(default_factory=LiveQuestions)
    find_throttled: FindThrottled = lambda _: {}


class _Results(Struct):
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
    report.ignores_forbidden, report.since = scope.ignores_forbidden, scope.since
    if scope.wants("progress"):
        screening.expect_its_lists(view, scope.namespace)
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
    ask_why(view, found.answers, scope.threshold, live, found.lag)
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


class _Summed(NamedTuple):
    """One check's line, before any problem is set aside."""

    check: Check
    gaps: Sequence[Gap]
    complaints: Sequence[Complaint] = ()
    """Those that it adds."""
    rests_on: Sequence[Complaint] = ()
    """Those of other checks that make it a problem."""


def _sum_up(
    view: View, scope: Scope, found: _Results, consultants: Consultants, report: DoctorReport
) -> None:
    summed = list(_own_checks(view, scope, found, consultants))
    heard = [*found.answers.complaints, *(one for line in summed for one in line.complaints)]
    permitted, problem_of = Permitted(view, consultants.live.is_refused), dict[Complaint, Problem]()
    for key, members in problems.group(heard, found.lag, found.controllers).items():
        problem = problems.problem_of(view, key, members, permitted)
        problem.set_aside_for = _why_set_aside(view, scope, problem, members)
        (report.problems if problem.set_aside_for is None else report.set_aside).append(problem)
        problem_of |= dict.fromkeys(members, problem)
    for listed in (report.problems, report.set_aside):
        listed.sort(key=lambda problem: problem.rank)

    answers, commands = found.answers, view.commands
    answers.unjudged = [ref for ref in answers.unjudged if not known.is_known(view, ref)]
    answers.paused = [one for one in answers.paused if not known.is_known(view, one.ref)]
    answers.leads = [one for one in answers.leads if not known.is_known(view, one.object)]
    lines = []
    for line in summed:
        own = [*(one for one in heard if one.check == line.check.check), *line.rests_on]
        check = _after_setting_aside(line, [problem_of[one] for one in own], scope)
        lines.append((_with_a_hint_at_lag(check, report.problems), line.gaps))
    if scope.wants("nodes"):
        check = check_nodes(answers, report.problems, report.set_aside, commands)
        lines.append((check, answers.node_gaps))
    if scope.wants("progress"):
        check = check_progress(
            answers,
            report.problems,
            report.set_aside,
            commands,
            scope.namespace,
            scope.ignores_forbidden,
        )
        lines.append((check, answers.gaps))
        report.unjudged, report.paused = answers.unjudged, [one.ref for one in answers.held_back]
        report.in_doubt = list(dict.fromkeys(lead.object for lead in answers.leads))
    _add_checks(lines, report, is_a_dump=view.is_frozen)


def _add_checks(
    lines: Sequence[tuple[Check, Sequence[Gap]]], report: DoctorReport, *, is_a_dump: bool
) -> None:
    """Add the checks. --ignore-forbidden leaves out the cluster-wide ones that were refused."""
    is_restricted = any(gap.reason == "Forbidden" for _, gaps in lines for gap in gaps)
    can_leave_out = report.ignores_forbidden and any(
        check.check in _IN_A_NAMESPACE for check, _ in lines
    )
    for check, gaps in lines:
        is_refused = bool(gaps) and all(gap.reason in _FOR_WANT_OF_RIGHTS for gap in gaps)
        is_refused &= is_restricted and check.status is Health.UNKNOWN
        if is_refused and can_leave_out and check.check not in _IN_A_NAMESPACE:
            report.left_out.append(check.check)
            report.gaps += (gap for gap in gaps if gap.reason == "Forbidden")
        else:
            is_undumped = is_a_dump and check.status is Health.UNKNOWN and not is_refused
            report.items.append(replace(check, is_forbidden=is_refused, is_undumped=is_undumped))
            report.gaps += gaps


def _own_checks(
    view: View, scope: Scope, found: _Results, consultants: Consultants
) -> Iterator[_Summed]:
    """Sum up each check that does not rest on `why` alone."""
    commands, ignores = view.commands, scope.ignores_forbidden
    everywhere = () if scope.namespace else ("-A",)
    earlier: list[_Summed] = []
    if scope.wants("lag"):
        probe = Right("create", DEPLOYMENTS, commands.namespace)
        check = checks.check_lag(
            found.lag,
            commands,
            scope.lag_words,
            lambda: not consultants.live.is_refused(probe),
            ignores,
        )
        own = list(complaints.of_lag(found.lag, check.next, view.now()))
        earlier.append(_Summed(check, found.lag.gaps, own))
    if found.stuck:
        command = commands.kstale("finalizers", *everywhere, *diagnosis.age_flag(scope.older_than))
        own = list(complaints.of_deletions(view, found.stuck))
        earlier.append(_Summed(checks.check_deletions(found.stuck, command), found.stuck.gaps, own))
    if found.references:
        command = commands.kstale("owners", "check", *everywhere)
        own = list(complaints.of_references(found.references, command))
        check = checks.check_references(found.references, command)
        earlier.append(_Summed(check, found.references.gaps, own))
    yield from earlier
    if found.operators:
        heard = [*found.answers.complaints, *(one for line in earlier for one in line.complaints)]
        check, own, others = check_controllers(
            found.operators, heard, consultants.find_throttled, commands, ignores
        )
        yield _Summed(check, found.operators.gaps, own, others)
    if scope.wants("apiservices"):
        own_view = view.with_own_gaps()
        yield _Summed(checks.check_api_services(own_view), own_view.gaps)
    if scope.wants("webhooks"):
        own_view = view.with_own_gaps()
        check, own = checks.check_webhooks(own_view, scope.namespace)
        yield _Summed(check, own_view.gaps, own)


def _why_set_aside(
    view: View, scope: Scope, problem: Problem, members: Sequence[Complaint]
) -> str | None:
    reason = None if problem.harms_everything else known.why_known(view, members)
    if reason is not None:
        return f"{IGNORE}: {reason}" if reason else IGNORE
    if scope.since is not None and problem.old_seconds > scope.since:
        return f"older than {format_duration(scope.since)}"
    return None


def _after_setting_aside(line: _Summed, own: Sequence[Problem], scope: Scope) -> Check:
    """Leave the problems that were set aside out of a check's status and summary."""
    distinct = sorted({problem.key: problem for problem in own}.values(), key=lambda one: one.rank)
    kept = [problem for problem in distinct if problem.set_aside_for is None]
    if line.check.status is not Health.PROBLEM or len(kept) == len(distinct):
        return line.check
    aside = so_many_set_aside(len(distinct) - len(kept))
    if kept:
        return replace(line.check, summary=f"{summary_of(kept)}; {aside}")
    is_unknown = bool(counted(line.gaps, scope.ignores_forbidden))
    summary = aside + (", and not all could be read" if is_unknown else "")
    return replace(line.check, status=Health.of(problem=False, unknown=is_unknown), summary=summary)


def _with_a_hint_at_lag(check: Check, problems: Sequence[Problem]) -> Check:
    """If stuck deletions share a problem with `lag`, say so in the summary of `finalizers`."""
    shared = [
        problem for problem in problems if problem.check == "lag" and check.check in problem.checks
    ]
    if check.check != "finalizers" or check.status is not Health.PROBLEM or not shared:
        return check
    hop = "watch cache" if shared[0].root.reason == Reason.WATCH_CACHE_STALE else shared[0].key[1]
    return replace(check, summary=f"{check.summary}. The stale {hop} may be why: fix that first")
