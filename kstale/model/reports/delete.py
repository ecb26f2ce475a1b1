"""What `delete` foresees, and what then became of it."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.reports.finalizers import Stuck
from kstale.model.risks import Loss, Risk
from kstale.model.support.structs import Internal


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


class Uninstall(Struct, frozen=True):
    """Helm's part of a delete. kstale deletes only what must go first, and leaves Helm the rest."""

    command: str
    namespace: str
    records: Sequence[Object] = ()
    """Where Helm keeps the release's revisions. It deletes them last."""
    hooks: Sequence[Ref] = ()
    """The pre-delete hooks."""
    disowned: Mapping[Object, str] = {}
    """The manifest's objects that are no longer marked as the release's, each with the reason."""


class PreviewItem(Struct, frozen=True):
    object: Object
    outcome: Fate
    eventually: Fate
    certain: bool
    why: str
    step: int | None = None
    """Objects of a lower step are gone first."""
    clears: bool = False
    """It is blocked only by finalizers whose controller is running."""
    surely_goes: Internal[bool] = False
    """Whatever the collector's order of work, once the finalizers clear."""
    container: Internal[Object | None] = None
    """The object that it goes with, though no reference says so."""
    wave: Internal[int] = 0
    """The first that reaches it. What no wave reaches comes after the last."""
    is_routine: Internal[bool] = False
    """Kubernetes made it, and nobody will miss it."""


class Alternative(Struct, frozen=True):
    cascade: Policy
    deleted: int
    orphaned: int
    blocked: int


class LateChange(Struct, frozen=True):
    """An object that goes, and is not as the preview showed it."""

    object: Object
    change: str
    """`made` or `edited`."""
    saved: bool


class DeleteReport(Struct):
    cascade: Policy
    targets: Sequence[Object]
    items: list[PreviewItem] = []
    alternatives: list[Alternative] = []
    warnings: list[str] = []
    result: str = "planned"
    errors: list[str] = []
    remaining: list[Stuck] = []
    spared: list[Object] = []
    """Uncertain objects that the collector let live."""
    lost: list[Object] = []
    """Objects that were to survive, and have gone all the same."""
    journal: str | None = None
    gaps: list[Gap] = []
    risks: list[Risk] = []
    waves: list[list[Object]] = []
    next: str | None = None
    """The command that finishes the job, where kstale does only a part of it."""
    name: Internal[str | None] = None
    """What to call the targets, such as "the release shop"."""
    saved: int = 0
    """How many objects were backed up."""
    backup_obstacle: str | None = None
    losses: list[Loss] = []
    meanwhile: list[LateChange] = []
    earlier_runs: list[str] = []
    """Those that began this delete, and have the backups of what they took."""
    resume: str | None = None
    """The command that goes on, where it stopped partway."""
    late_losses: Internal[Sequence[Loss]] = ()
    """Those that the preview did not show."""
    saves: Internal[Sequence[Object]] = ()
    unsaved_secrets: Internal[Sequence[Object]] = ()
    uninstall: Internal[Uninstall | None] = None
    awaits_waves: Internal[bool] = False

    @property
    def doomed(self) -> list[PreviewItem]:
        return [item for item in self.items if item.eventually is Fate.DELETED]
