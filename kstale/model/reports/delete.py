"""What `delete` foresees, and what then became of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.reports.finalizers import Stuck
from kstale.model.risks import Loss, Risk
from kstale.model.support.fields import INTERNAL


class Policy(StrEnum):
    BACKGROUND = "background"
    FOREGROUND = "foreground"
    ORPHAN = "orphan"


class Fate(StrEnum):
    """Most destructive first."""

    DELETED = "deleted"
    BLOCKED = "blocked"
    ORPHANED = "orphaned"
    KEPT = "kept"


@dataclass(frozen=True)
class Uninstall:
    """Helm's part of a delete. kstale deletes only what must go first, and leaves Helm the rest."""

    command: str
    namespace: str
    records: Sequence[Object] = ()
    """Where Helm keeps the release's revisions. It deletes them last."""
    hooks: Sequence[Ref] = ()
    """The pre-delete hooks."""
    disowned: Mapping[Object, str] = field(default_factory=dict)
    """The manifest's objects that are no longer marked as the release's, each with the reason."""


@dataclass(frozen=True, slots=True)
class PreviewItem:
    object: Object
    outcome: Fate
    eventually: Fate
    certain: bool
    why: str
    step: int | None = None
    """Objects of a lower step are gone first."""
    clears: bool = False
    """It is blocked only by finalizers whose controller is running."""
    surely_goes: bool = field(default=False, metadata=INTERNAL)
    """Whatever the collector's order of work, once the finalizers clear."""
    container: Object | None = field(default=None, metadata=INTERNAL)
    """The object that it goes with, though no reference says so."""
    wave: int = field(default=0, metadata=INTERNAL)
    """The first that reaches it. What no wave reaches comes after the last."""
    is_routine: bool = field(default=False, metadata=INTERNAL)
    """Kubernetes made it, and nobody will miss it."""


@dataclass(frozen=True)
class Alternative:
    cascade: Policy
    deleted: int
    orphaned: int
    blocked: int


@dataclass(frozen=True)
class LateChange:
    """An object that goes, and is not as the preview showed it."""

    object: Object
    change: str
    """`made` or `edited`."""
    saved: bool


@dataclass
class DeleteReport:
    cascade: Policy
    targets: Sequence[Object]
    items: list[PreviewItem] = field(default_factory=list)
    alternatives: list[Alternative] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    result: str = "planned"
    errors: list[str] = field(default_factory=list)
    remaining: list[Stuck] = field(default_factory=list)
    spared: list[Object] = field(default_factory=list)
    """Uncertain objects that the collector let live."""
    lost: list[Object] = field(default_factory=list)
    """Objects that were to survive, and have gone all the same."""
    journal: str | None = None
    gaps: list[Gap] = field(default_factory=list)
    risks: list[Risk] = field(default_factory=list)
    waves: list[list[Object]] = field(default_factory=list)
    next: str | None = None
    """The command that finishes the job, where kstale does only a part of it."""
    name: str | None = field(default=None, metadata=INTERNAL)
    """What to call the targets, such as "the release shop"."""
    saved: int = 0
    """How many objects were backed up."""
    backup_obstacle: str | None = None
    losses: list[Loss] = field(default_factory=list)
    meanwhile: list[LateChange] = field(default_factory=list)
    earlier_runs: list[str] = field(default_factory=list)
    """Those that began this delete, and have the backups of what they took."""
    resume: str | None = None
    """The command that goes on, where it stopped partway."""
    late_losses: Sequence[Loss] = field(default=(), metadata=INTERNAL)
    """Those that the preview did not show."""
    saves: Sequence[Object] = field(default=(), metadata=INTERNAL)
    unsaved_secrets: Sequence[Object] = field(default=(), metadata=INTERNAL)
    uninstall: Uninstall | None = field(default=None, metadata=INTERNAL)
    awaits_waves: bool = field(default=False, metadata=INTERNAL)

    @property
    def doomed(self) -> list[PreviewItem]:
        return [item for item in self.items if item.eventually is Fate.DELETED]
