"""What is stuck, why, and what `finalizers --patch` has decided about it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from kstale.model.answers import Answer, State
from kstale.model.documents import Document
from kstale.model.findings import Finding, Quote, roots_of
from kstale.model.gaps import Gap, counted
from kstale.model.objects import Object
from kstale.model.reports.lag import LagReport
from kstale.model.risks import Loss, Risk
from kstale.model.support.errors import Health
from kstale.model.support.structs import Internal


class LiveAnswers(Struct):
    refusals: dict[str, Finding] = {}
    """By UID, as are the logs."""
    logs: dict[str, list[Quote]] = {}
    lag: LagReport | None = None
    """It is measured only once something is ignored."""
    versions: dict[str, Sequence[Document]] = {}
    """What the objects that were watched went through, by UID."""
    writes_need_no_namespace: bool = False
    """From 1.37, what a vanished namespace left behind can be patched."""


class Stuck(Answer, kw_only=True):
    """The answer about an object that is being deleted, and what became of its repair."""

    state: State = State.DELETING
    deleting_seconds: int | None
    """None if it is not deleting, and negative for a Pod within its grace period."""
    finalizers: tuple[str, ...]
    result: str | None = None
    detail: str | None = None
    backup: str | None = None


class FinalizersReport(Struct):
    namespace: str | None
    older_than_seconds: float
    items: list[Stuck] = []
    younger: int = 0
    older_than_namespace: list[Object] = []
    """No fault by itself: someone may have made the namespace again in order to get them back."""
    risks: list[Risk] = []
    notes: list[str] = []
    journal: str | None = None
    gaps: list[Gap] = []
    named: Internal[bool] = False
    live: Internal[LiveAnswers] = field(default_factory=LiveAnswers)
    scope_words: Internal[tuple[str, ...]] = ()
    """The flags that select the same objects again, but for the namespace."""
    is_blind: Internal[bool] = False
    """None of the types that it is about could be listed."""
    ignores_forbidden: Internal[bool] = False

    @property
    def is_incomplete(self) -> bool:
        return bool(counted(self.gaps, self.ignores_forbidden and not self.is_blind))

    @property
    def stuck(self) -> list[Stuck]:
        return [item for item in self.items if item.causes and item.result != "gone"]

    @property
    def health(self) -> Health:
        return Health.of(problem=bool(self.stuck), unknown=self.is_incomplete and not self.named)


# What `finalizers --patch` has decided, as its plan shows it.


class Aftermath(Struct, frozen=True):
    deleted: tuple[Object, ...] = ()
    """What the collector then deletes."""
    risks: tuple[Risk, ...] = ()

    @property
    def losses(self) -> list[Risk]:
        return [risk for risk in self.risks if risk.reason == "DataLoss"]


class Decision(Struct):
    item: Stuck
    remove: list[str] = []
    finalize: list[str] = []
    """Keys of a Namespace's spec."""
    refusals: list[str] = []
    better: list[Finding] = []
    """The root causes to fix instead."""
    stranded: list[Object] = []
    aftermath: Aftermath = field(default_factory=Aftermath)
    overridden: list[Finding] = []
    """What would have stopped a removal, but for --force."""

    @property
    def writes(self) -> bool:
        return bool(self.remove or self.finalize)

    @property
    def will_go(self) -> bool:
        return not self.refusals

    def refuse(self, reason: str, causes: Iterable[Finding] = ()) -> None:
        if reason not in self.refusals:
            self.refusals.append(reason)
            self.better += roots_of(tuple(causes)).values()


class RepairPreview(Struct, frozen=True):
    decisions: Sequence[Decision]
    risks: Sequence[Risk]
    losses: Sequence[Loss]
    gaps: Sequence[Gap]
