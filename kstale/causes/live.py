"""What only a live cluster can answer. Each is a step after the tracing, and is optional."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from kstale.lag.report import LagReport
from kstale.model.causes import Cause, Quote
from kstale.model.documents import Document
from kstale.model.failures import Rejection
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref

DryRun = Callable[[Sequence[Object]], Sequence[Rejection | None]]
"""Asks a server whether it would let each object's finalizers be removed."""


class ReadLog(Protocol):
    def __call__(
        self, pod: Ref, container: str, *, previous: bool = False
    ) -> Sequence[tuple[float | None, str]] | Gap:
        """The last lines of a Pod's container, each with its time."""


class WatchSpec(Protocol):
    def __call__(
        self, target: Object, is_enough: Callable[[Sequence[Document]], bool]
    ) -> Sequence[Document] | Gap:
        """The versions that an object goes through within the threshold, or until enough."""


@dataclass(frozen=True)
class LiveQuestions:
    dry_run: DryRun | None = None
    read_log: ReadLog | None = None
    measure_lag: Callable[[], LagReport] | None = None
    """For a dump it gives what that recorded or proves."""
    watch_spec: WatchSpec | None = None


@dataclass
class LiveFindings:
    refusals: dict[str, Cause] = field(default_factory=dict)
    """By UID, as are the logs."""
    logs: dict[str, list[Quote]] = field(default_factory=dict)
    lag: LagReport | None = None
    """It is measured only once something is ignored."""
    versions: dict[str, Sequence[Document]] = field(default_factory=dict)
    """What the objects that were watched went through, by UID."""
    writes_need_no_namespace: bool = False
    """From 1.37, what a vanished namespace left behind can be patched."""
