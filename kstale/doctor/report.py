"""What `doctor` found."""

from dataclasses import dataclass, field

from kstale import __version__
from kstale.model.gaps import Gap
from kstale.support.errors import Health


@dataclass(frozen=True)
class Check:
    check: str
    status: Health
    summary: str
    next: str
    context: str | None = None


@dataclass
class DoctorReport:
    namespace: str | None
    time: str
    """When the run began, by the cluster's clock."""
    server: str | None = None
    server_version: str | None = None
    kstale_version: str = __version__
    skipped: tuple[str, ...] = ()
    items: list[Check] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def health(self) -> Health:
        worst = self.items[0].status
        return Health.of(
            problem=worst is Health.PROBLEM, unknown=worst is Health.UNKNOWN or bool(self.gaps)
        )
