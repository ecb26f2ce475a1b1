"""The reports about what kstale stores: `history`, `restore` and `snapshot`."""

from collections.abc import Sequence

from msgspec import Struct

from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.model.risks import Loss
from kstale.model.support.structs import Internal


class Entry(Struct):
    object: Ref
    action: str
    result: str
    backup: str | None = None
    detail: str | None = None
    state: str | None = None
    """What was read back afterwards."""


class Run(Struct):
    run: str
    time: str | None
    context: str | None
    server: str | None = None
    user: str | None = None
    command: str | None = None
    ending: str | None = None
    objects: list[Entry] = []
    cluster_uid: Internal[str | None] = None
    has_journal: Internal[bool] = False


class HistoryReport(Struct):
    items: list[Run] = []
    gaps: list[Gap] = []


class Restoring(Struct):
    object: Ref
    result: str
    detail: str | None = None
    backup: Internal[str | None] = None
    has_settings: Internal[bool] = False


class RestoreReport(Struct):
    run: str
    items: list[Restoring] = []
    journal: str | None = None
    gaps: list[Gap] = []
    losses: Sequence[Loss] = ()
    earlier_runs: Sequence[str] = ()
    """Those that began the same delete, and have the backups of what they took."""
    freed_volumes: Internal[Sequence[Ref]] = ()
    """The volumes that must first forget their old claim."""
    is_rehearsed: Internal[bool] = True
    """False if some objects get no dry run, as they need an earlier step."""


# What `snapshot` has saved.


class SnapshotReport(Struct):
    file: str
    namespace: str | None
    time: str
    objects: int
    types: int
    items: list[None] = []
    gaps: list[Gap] = []
