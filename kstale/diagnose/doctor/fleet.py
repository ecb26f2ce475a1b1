"""Combining the reports of several contexts into one."""

from collections.abc import Mapping
from dataclasses import replace

from kstale.model.reports.doctor import DoctorReport, FleetReport, Member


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
