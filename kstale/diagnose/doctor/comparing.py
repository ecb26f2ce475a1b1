"""Comparing `doctor`'s reports: those of several contexts, and those of successive runs."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from kstale.model.gaps import THE_SERVER
from kstale.model.reports.doctor import Changes, DoctorReport, FleetReport, Member, Problem
from kstale.model.support.errors import Health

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
    problems.sort(key=lambda problem: problem.rank)
    set_aside = [problem for member in members for problem in reports[member.context].set_aside]
    checks = [check for member in members for check in member.checks]
    ignores = any(report.ignores_forbidden for report in reports.values())
    return FleetReport(
        members, checks, problems, set_aside, gaps, skipped, ignores_forbidden=ignores
    )


# Which problems have begun and ended from one run of `doctor` to the next.


class History(Struct):
    _lasting: dict[tuple[str | None, tuple[str, ...]], Problem] = {}
    _unknown: set[tuple[str | None, str]] = set()
    _failing: set[tuple[str, str]] = set()

    def add(self, report: DoctorReport | FleetReport, time: str) -> Changes:
        found = {(problem.context, problem.key): problem for problem in report.problems}
        # A problem that has grown too old for --since has not ended.
        for problem in report.set_aside:
            self._lasting.pop((problem.context, problem.key), None)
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
