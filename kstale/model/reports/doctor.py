"""What `doctor` found."""

from enum import StrEnum

from msgspec import Struct

from kstale import __version__
from kstale.model.findings import Change, Finding, Key
from kstale.model.gaps import Gap, counted
from kstale.model.limits import NEW_FOR
from kstale.model.objects import Ref
from kstale.model.support.errors import Health
from kstale.model.support.structs import Internal

CONNECTION = "connection"
"""The one check of a context that could not be reached."""


class Impact(StrEnum):
    """Worst first."""

    DOWN = "down"
    DEGRADED = "degraded"
    STUCK = "stuck"

    @property
    def rank(self) -> int:
        return list(Impact).index(self)


class Check(Struct, frozen=True):
    check: str
    status: Health
    summary: str
    next: str
    context: str | None = None
    without_caveats: Internal[str] = ""
    """The summary, for a page that says elsewhere what could not be read."""
    is_forbidden: Internal[bool] = False
    """The user may not read all that it needs, and nothing else kept it from an answer."""
    has_more: Internal[bool] = False
    """Show its command even if it is ok, as its summary names an object worth a look."""
    is_undumped: Internal[bool] = False
    """A dump lacks what it needs."""


class Problem(Struct):
    """One root cause, with all that suffers from it."""

    root: Finding
    key: Key
    """The root's key, unless several roots turned out to be one cause."""
    checks: tuple[str, ...]
    """All the checks that met it, beginning with the one that is nearest to the cause."""
    impact: Impact
    impacts: dict[Ref, Impact]
    """What suffers, and how much."""
    fix: tuple[str, ...]
    since_seconds: int | None
    is_dated: bool
    """Otherwise `since_seconds` is only the age of its objects' last edit."""
    old_seconds: int
    """For how long nothing about it is known to have been new. 0 if nothing shows."""
    changes: tuple[Change, ...]
    harms_everything: bool = False
    """The fault is in the control plane."""
    set_aside_for: str | None = None
    context: str | None = None

    @property
    def check(self) -> str:
        return self.checks[0]

    @property
    def affected(self) -> list[Ref]:
        return list(self.impacts)

    @property
    def change(self) -> str | None:
        return self.changes[0].message if self.changes else None

    @property
    def is_old(self) -> bool:
        return self.old_seconds > NEW_FOR

    @property
    def rank(self) -> tuple[bool, bool, int, int, int, str]:
        """Its place in a report: new ones first, and then by harm."""
        harm = (not self.harms_everything, self.impact.rank, -len(self.impacts))
        return (self.is_old, *harm, self.old_seconds, self.root.message)


class DoctorReport(Struct):
    namespace: str | None
    time: str
    """When the run began, by the cluster's clock."""
    server: str | None = None
    server_version: str | None = None
    kstale_version: str = __version__
    skipped: tuple[str, ...] = ()
    left_out: list[str] = []
    """The cluster-wide checks that the user may not make, under --ignore-forbidden."""
    items: list[Check] = []
    problems: list[Problem] = []
    set_aside: list[Problem] = []
    """The problems that kstale/ignore or --since leaves out of the verdict."""
    unjudged: list[Ref] = []
    """The objects whose status says too little to judge by. They do not change the exit code."""
    in_doubt: list[Ref] = []
    """The objects that show a sign of a fault, but no proof. The exit code ignores them."""
    paused: list[Ref] = []
    """The objects that hold back a change on purpose. The exit code ignores them."""
    gaps: list[Gap] = []
    ignores_forbidden: Internal[bool] = False
    since: Internal[float | None] = None
    """The value of --since."""

    @property
    def health(self) -> Health:
        worst, gaps = self.items[0].status, counted(self.gaps, self.ignores_forbidden)
        return Health.of(
            problem=worst is Health.PROBLEM, unknown=worst is Health.UNKNOWN or bool(gaps)
        )


class Member(Struct, frozen=True):
    context: str
    status: Health
    namespace: str | None
    time: str
    server: str | None
    server_version: str | None
    gaps: list[Gap]
    checks: Internal[list[Check]]


class FleetReport(Struct):
    contexts: list[Member]
    """Worst first."""
    items: list[Check]
    problems: list[Problem]
    set_aside: list[Problem]
    gaps: list[Gap]
    skipped: tuple[str, ...]
    kstale_version: str = __version__
    ignores_forbidden: Internal[bool] = False

    @property
    def health(self) -> Health:
        return self.contexts[0].status


class Changes(Struct):
    time: str
    began: list[Problem]
    ended: list[Problem]
    items: list[Check]
    """The checks that have become unknown, or are no longer."""
    problems: list[Problem]
    """All that last."""
    gaps: list[Gap]
    outages: Internal[list[Gap] | None] = None
    """The reads that fail for another reason than a lack of rights, if those have changed."""
