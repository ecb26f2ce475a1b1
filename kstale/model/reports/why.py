"""What `why` found, and how a `wait` ended."""

from enum import StrEnum

from msgspec import Struct

from kstale.model.answers import Answer, State
from kstale.model.gaps import Gap, counted
from kstale.model.objects import Object
from kstale.model.reports.finalizers import FinalizersReport
from kstale.model.support.errors import Health
from kstale.model.support.structs import Internal


class WhyReport(Struct):
    items: list[Answer] = []
    notes: list[str] = []
    next: list[str] = []
    """The commands that look inside the namespaces that were asked about."""
    gaps: list[Gap] = []
    gone: Internal[list[Object]] = []
    """They were deleted between two readings."""
    deletion: Internal[FinalizersReport | None] = None

    @property
    def health(self) -> Health:
        staying = [answer for answer in self.items if answer.state is not State.DELETING]
        is_incomplete = bool(self.gaps) and (bool(staying) or not self.items)
        return Health.of(
            problem=any(answer.is_trouble for answer in self.items),
            unknown=is_incomplete or any(answer.state is State.UNKNOWN for answer in staying),
        )


class Result(StrEnum):
    SETTLED = "settled"
    FAILED = "failed"
    TIMEOUT = "timeout"
    UNKNOWN = "unknown"


class WaitReport(WhyReport):
    result: Result = Result.SETTLED
    waited_seconds: float = 0
    ignores_forbidden: Internal[bool] = False

    @property
    def health(self) -> Health:
        is_unknown = self.result is Result.UNKNOWN or bool(
            counted(self.gaps, self.ignores_forbidden)
        )
        return Health.of(problem=self.result in (Result.FAILED, Result.TIMEOUT), unknown=is_unknown)
