"""The questions that only a live cluster can answer.

Code that decides sees only a View, so the command line hands it these functions. Each is optional,
and is called after a first tracing has shown that it is needed.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from kstale.model.documents import Document
from kstale.model.failures import Rejection
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.reports.lag import LagReport
from kstale.model.rights import Right

DryRun = Callable[[Sequence[Object]], Sequence[Rejection | None]]
"""Asks a server whether it would let each object's finalizers be removed."""


IsRefused = Callable[[Right], bool]
"""Asks a server whether it denies the user a right."""


class ReadLog(Protocol):
    def __call__(
        self, pod: Ref, container: str, *, previous: bool = False
    ) -> Sequence[tuple[float | None, str]] | Gap:
        """Return the last lines of a container's log, each with its time."""


class WatchSpec(Protocol):
    def __call__(
        self, target: Object, is_enough: Callable[[Sequence[Document]], bool]
    ) -> Sequence[Document] | Gap:
        """Watch an object for the threshold, or until `is_enough`. Return the versions seen."""


class LiveQuestions(Struct, frozen=True):
    dry_run: DryRun | None = None
    read_log: ReadLog | None = None
    measure_lag: Callable[[], LagReport] | None = None
    """For a dump it gives what that recorded or proves."""
    watch_spec: WatchSpec | None = None
    is_refused: IsRefused = lambda _: False
