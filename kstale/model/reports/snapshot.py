"""What `snapshot` has saved."""

from dataclasses import dataclass, field

from kstale.model.gaps import Gap


@dataclass
class SnapshotReport:
    file: str
    namespace: str | None
    time: str
    objects: int
    types: int
    items: list[None] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
