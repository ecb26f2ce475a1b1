"""What `lag` found, and what `routes` measured."""

import functools
import re
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import asdict, replace

from kstale.model import controllers
from kstale.model.findings import NO_OBJECT, Finding, Key, Remedy
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.model.resources import qualified
from kstale.model.support.errors import Health
from kstale.model.support.structs import Internal, compared_without

WORKLOAD_STATUS = "workload status"
"""The source of the rows that built-in workloads give."""


GATE = "CloudControllerManagerWatchBasedRoutesReconciliation"


class Freshness(StrEnum):
    """Worst first."""

    STALE = "stale"
    UNKNOWN = "unknown"
    SYNCING = "syncing"
    BEHIND = "behind"
    IDLE = "idle"
    FRESH = "fresh"


class Evidence(StrEnum):
    GAUGE = "gauge"
    ACTIVITY = "activity"
    GENERATION = "generation"
    PROBE = "probe"
    WATCH_CACHE = "watch-cache"
    WORKQUEUE = "workqueue"
    LEASE = "lease"
    STATUS = "status"


@compared_without("is_forbidden is_untested controller")
class Row(Struct, frozen=True):
    source: str
    name: str
    group: str
    resource: str
    status: Freshness
    evidence: Evidence
    store_resource_version: str | None = None
    server_resource_version: str | None = None
    unseen_events: int | None = None
    lag_seconds: float | None = None
    lower_bound: bool = False
    note: str | None = None
    oldest_unseen: str | None = None
    queued_items: int | None = None
    connections: int | None = None
    """How many connections a watch cache was read through."""
    connections_behind: int | None = None
    follows_from: str | None = None
    """The type whose stale watch cache accounts for this row."""
    reason: str | None = None
    compared: int | None = None
    """How many objects a status row has held against what they count."""
    last_answer_seconds: int | None = None
    """How long ago its controller last published."""
    is_forbidden: Internal[bool] = False
    """It is unknown because the user may not list or watch its type."""
    is_untested: Internal[bool] = False
    """It is about a work queue that shows no fault, and that no write is seen to have reached."""
    controller: Internal[controllers.Controller | None] = None
    """For a row about an operator or a Lease."""
    next: Internal[Remedy | None] = None
    """For a row whose evidence already says what to do."""

    @property
    def type_name(self) -> str:
        return qualified(self.resource, self.group)

    @property
    def is_about_manager(self) -> bool:
        if self.evidence is Evidence.LEASE:
            # A manager that is blind renews its Lease all the same.
            return self.name == controllers.CONTROLLER_MANAGER and self.status is Freshness.STALE
        by_its_work = self.evidence is Evidence.PROBE or self.source == WORKLOAD_STATUS
        return by_its_work or controllers.CONTROLLER_MANAGER in (self.name, self.source)

    @property
    def is_about_operator(self) -> bool:
        """Whether it comes from an operator's objects or its Lease, and not from any metrics."""
        by_objects = self.evidence in (Evidence.STATUS, Evidence.GENERATION, Evidence.LEASE)
        return by_objects and self.component not in controllers.CONTROL_PLANE

    @property
    def component(self) -> str:
        """The program that it is about."""
        if self.evidence is Evidence.STATUS:
            return self.source
        return controllers.CONTROLLER_MANAGER if self.is_about_manager else self.name

    @property
    def decided(self) -> bool:
        return self.status in (Freshness.FRESH, Freshness.BEHIND, Freshness.STALE)


class LagFinding(Finding, frozen=True, eq=False, kw_only=True):
    """Why a program is behind, with the measurements that show it. Other commands quote it."""

    component: str
    """The program."""
    object: Ref = NO_OBJECT
    """What to change, if that is an object."""
    examples: tuple[str, ...] = ()
    """Sentences on what is wrong, and how far that reaches."""
    conclusion: tuple[str, ...] = ()
    """Sentences on what tells this cause from the others."""
    further_steps: tuple[Remedy, ...] = ()
    """What to do besides the remedy, such as checking the evidence."""
    resources: tuple[str, ...] = ()
    """The types that it holds up. Without any, it is all that the component serves."""
    waiting: int = 0
    rows: tuple[Row, ...] = ()

    @property
    def key(self) -> Key:
        return self.reason, self.component, str(self.blamed)

    @property
    def steps(self) -> tuple[Remedy, ...]:
        return tuple(step for step in (self.remedy, *self.further_steps) if step.advice)

    @property
    def is_about_operator(self) -> bool:
        return self.component not in controllers.CONTROL_PLANE and any(
            row.is_about_operator for row in self.rows
        )

    @property
    def is_of_a_state(self) -> bool:
        """Whether it says only that its controller is not known to run, as `controllers` does."""
        if judged := [row.controller for row in self.rows if row.controller]:
            return self.reason == controllers.REASONS[judged[0].state]
        return self.reason in controllers.REASONS.values()

    @property
    def whole_remedy(self) -> Remedy:
        """Its advice as one step. For the control plane, the further ones only check evidence."""
        steps = self.steps[:1] if self.component in controllers.CONTROL_PLANE else self.steps
        texts = [re.sub(":$", ".", step.advice) for step in steps[:-1]]
        advice = " ".join([*texts, *(step.advice for step in steps[-1:])])
        return Remedy(advice, tuple(command for step in steps for command in step.commands))

    def as_cause_of(self, target: Ref) -> Finding:
        """Return it as one line of a tree that explains why `target` waits."""
        return replace(self._as_a_cause, object=self.blamed or target)

    @functools.cached_property
    def _as_a_cause(self) -> Finding:
        """The line for `as_cause_of`. It is built once, as thousands of Pods may quote it."""
        remedy = self.whole_remedy
        remedy = replace(remedy, advice=" ".join([*self.conclusion, remedy.advice]))
        return Finding(self.reason, self.object, self.headline, remedy, problem=self.key)


class Skip(Struct, frozen=True):
    source: str
    controller: str
    group: str
    resource: str
    total: int
    increase: int
    seconds: float
    """The time over which `increase` was counted."""
    history: tuple[int, ...] = ()


class Process(Struct, frozen=True):
    source: str
    components: tuple[str, ...]
    version: str | None = None
    leader: bool | None = None
    notes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        role = {True: "leader", False: "standby", None: None}[self.leader]
        details = ", ".join(filter(None, [self.version, role]))
        name = ", ".join(filter(None, self.components)) or self.source
        return f"{name} ({details})" if details else name


class LagReport(Struct):
    items: list[Row] = []
    findings: list[LagFinding] = []
    skips: list[Skip] = []
    sources: list[Process] = []
    notes: list[str] = []
    next: list[Remedy] = []
    gaps: list[Gap] = []
    caveats: Internal[list[str]] = []
    """The notes that are shown even beside a healthy verdict."""

    def not_tested(self, text: str) -> None:
        """Note evidence that could not be read, without making it a gap.

        This is for what the roles in deploy/ need not be able to read.
        """
        self.notes.append(text)
        self.caveats.append(text)

    @property
    def first_stale_hops(self) -> list[Row]:
        return [row for row in self.having(Freshness.STALE) if row.follows_from is None]

    def absorb(self, other: "LagReport") -> None:
        for name, values in asdict(other).items():
            getattr(self, name).extend(values)

    def without_broken_operators(self) -> "LagReport":
        """Return the report without the operators that are not known to run.

        `doctor` has another check for those.
        """
        broken = [
            finding
            for finding in self.findings
            if finding.is_about_operator
            and (
                finding.is_of_a_state
                or any(row.controller and row.controller.is_broken for row in finding.rows)
            )
        ]
        names = {finding.component for finding in broken}
        rows = [
            row
            for row in self.items
            if not (
                row.is_about_operator and (row.component in names or row.evidence is Evidence.LEASE)
            )
        ]
        findings = [finding for finding in self.findings if finding not in broken]
        return replace(self, items=rows, findings=findings)

    def keeps_up(self, controller: str) -> bool:
        """Tell whether a built-in controller's statuses were compared, and none is overdue."""
        by_status = (Evidence.STATUS, Evidence.GENERATION)
        own = [row for row in self.items if row.name == controller and row.evidence in by_status]
        own = [row for row in own if not row.is_about_operator]
        return bool(own) and all(row.status in (Freshness.FRESH, Freshness.BEHIND) for row in own)

    def has_fresh_cache(self, type_name: str) -> bool:
        """Tell whether the API server's cache of a type was checked, and is fresh."""
        caches = (row for row in self.having(Freshness.FRESH) if row.type_name == type_name)
        return any(row.evidence is Evidence.WATCH_CACHE for row in caches)

    def having(self, *statuses: Freshness) -> list[Row]:
        return [row for row in self.items if row.status in statuses]

    @property
    def unmeasured_operators(self) -> list[Row]:
        """One idle row for each operator whose objects have shown nothing recent."""
        own = [
            row for row in self.items if row.is_about_operator and row.evidence is Evidence.STATUS
        ]
        measured = {row.name for row in own if row.decided}
        return list({row.name: row for row in own if row.name not in measured}.values())

    @property
    def undecided(self) -> list[Row]:
        vouched = {row.source for row in self.having(Freshness.FRESH)}
        idle = [
            row
            for row in self.having(Freshness.IDLE)
            if not (row.is_about_operator or vouched & {row.source, row.name})
        ]
        return self.having(Freshness.UNKNOWN, Freshness.SYNCING) + idle

    @property
    def health(self) -> Health:
        unknown = self.gaps or self.undecided or not self.items
        return Health.of(problem=bool(self.having(Freshness.STALE)), unknown=bool(unknown))


# What `routes` measured.


class RouteSyncs(Struct, frozen=True):
    source: str
    mode: str
    syncs_total: int
    syncs_per_hour: float | None
    seconds: float | None
    """The time over which the rate was taken."""
    node_changes: int | None = None
    saved_per_hour: float | None = None
    earlier_syncs_per_hour: float | None = None
    warning: str | None = None
    syncs: int = 0
    """Over `seconds`, as are `failures`."""
    failures: int | None = None
    """None where the counter has no outcome label."""
    failures_total: int | None = None


class RoutesReport(Struct):
    items: list[RouteSyncs] = []
    notes: list[str] = []
    gaps: list[Gap] = []
