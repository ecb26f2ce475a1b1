"""The reports of several contexts as one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kstale import __version__
from kstale.doctor.report import Check, DoctorReport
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
    gaps: list[Gap]
    skipped: tuple[str, ...]
    kstale_version: str = __version__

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
    return FleetReport(members, [check for each in members for check in each.checks], gaps, skipped)
