"""The reports of several contexts as one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kstale import __version__
from kstale.doctor.report import Check, DoctorReport, Problem
from kstale.model.gaps import Gap
from kstale.support.errors import Health
from kstale.support.fields import INTERNAL


@dataclass(frozen=True)
class Member:
    context: str
    status: Health
    namespace: str | None
    time: str
    server: str | None
    server_version: str | None
    gaps: list[Gap]
    checks: list[Check] = field(metadata=INTERNAL)


@dataclass
class FleetReport:
    contexts: list[Member]
    """Worst first."""
    items: list[Check]
    problems: list[Problem]
    gaps: list[Gap]
    skipped: tuple[str, ...]
    kstale_version: str = __version__
    ignores_forbidden: bool = field(default=False, metadata=INTERNAL)

    @property
    def health(self) -> Health:
        return self.contexts[0].status


def combine(reports: Mapping[str, DoctorReport], skipped: tuple[str, ...]) -> FleetReport:
    members = [
        Member(name, r.health, r.namespace, r.time, r.server, r.server_version, r.gaps, r.items)
        for name, r in reports.items()
    ]
    members.sort(key=lambda each: (each.status.rank, each.context))
    gaps = [replace(gap, message=f"{m.context}: {gap.message}") for m in members for gap in m.gaps]
    problems = [problem for each in members for problem in reports[each.context].problems]
    problems.sort(key=lambda each: each.impact.rank)
    checks = [check for each in members for check in each.checks]
    ignores = any(each.ignores_forbidden for each in reports.values())
    return FleetReport(members, checks, problems, gaps, skipped, ignores_forbidden=ignores)
