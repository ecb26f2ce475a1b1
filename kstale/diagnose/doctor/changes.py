"""Which problems have begun and ended from one run of `doctor` to the next."""

from dataclasses import dataclass, field

from kstale.model.gaps import THE_SERVER
from kstale.model.reports.doctor import Changes, DoctorReport, FleetReport, Problem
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


@dataclass
class History:
    _lasting: dict[tuple[str | None, tuple[str, ...]], Problem] = field(default_factory=dict)
    _unknown: set[tuple[str | None, str]] = field(default_factory=set)
    _failing: set[tuple[str, str]] = field(default_factory=set)

    def add(self, report: DoctorReport | FleetReport, time: str) -> Changes:
        found = {(each.context, each.key): each for each in report.problems}
        checks = {(each.context, each.check): each for each in report.items}
        unknown = {key for key, each in checks.items() if each.status is Health.UNKNOWN}
        # A check that has found another problem may yet have failed to read this one.
        outages = [
            gap for gap in report.gaps if gap.reason in _OUTAGES or gap.resource == THE_SERVER
        ]

        def is_over(problem: Problem) -> bool:
            """Tell whether a problem that was not seen has ended, or could only not be read."""
            own = checks.get((problem.context, problem.check))
            return own is not None and (own.status is Health.OK or not outages)

        ended = [each for key, each in self._lasting.items() if key not in found and is_over(each)]
        began = [each for key, each in found.items() if key not in self._lasting]
        gone = {(each.context, each.key) for each in ended}
        self._lasting = {k: each for k, each in self._lasting.items() if k not in gone} | found
        changed = [checks[key] for key in checks if (key in unknown) != (key in self._unknown)]
        self._unknown = unknown
        changes = Changes(time, began, ended, changed, list(self._lasting.values()), report.gaps)
        if (failing := {(gap.resource, gap.reason) for gap in outages}) != self._failing:
            changes.outages, self._failing = outages, failing
        return changes
