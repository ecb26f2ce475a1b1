"""Storing `lag`'s report and the dry runs in a snapshot, and reading them back.

A snapshot cannot be watched or asked, so these are worked out while it is taken.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from kstale.cluster.dumps.snapshot_format import Manifest
from kstale.cluster.view import View
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.snapshot import trimming
from kstale.lag import decision
from kstale.lag.measurements import Measurements
from kstale.model import decoding
from kstale.model.failures import Rejection
from kstale.model.findings import NO_OBJECT, NO_REMEDY, Remedy
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.reports.lag import Evidence, Freshness, LagFinding, LagReport, Row

_NOT_ASKED = Rejection("NotInDump", "the snapshot has no dry run of it", answered=False)
_NOT_RECORDED = "the snapshot recorded no evidence of how it keeps up"


class _StoredRow(msgspec.Struct, rename="camel"):
    """A Row as it is stored. It is its own class, so that a rename cannot change the format."""

    source: str
    name: str
    group: str
    resource: str
    status: Freshness
    evidence: Evidence
    unseen_events: int | None
    lag_seconds: float | None
    lower_bound: bool
    note: str | None
    queued_items: int | None
    follows_from: str | None
    reason: str | None = None
    compared: int | None = None
    last_answer_seconds: int | None = None
    oldest_unseen: str | None = None


class _StoredStep(msgspec.Struct):
    text: str
    command: str | None = None


class _StoredFinding(msgspec.Struct):
    reason: str
    component: str
    message: str
    examples: tuple[str, ...]
    conclusion: tuple[str, ...]
    next: list[_StoredStep]
    object: Ref | None
    resources: tuple[str, ...]
    waiting: int
    rows: list[_StoredRow]


class _StoredLag(msgspec.Struct):
    items: list[_StoredRow]
    caveats: list[str]
    gaps: list[Gap]
    statuses: list[_StoredRow] = []
    """More rows. Only the snapshots of 0.2.0 keep these apart from `items`."""
    findings: list[_StoredFinding] | None = None
    """None in a snapshot from before there were any. They are then worked out from the rows."""


def encode_lag(report: LagReport) -> msgspec.Raw:
    findings = [_store_finding(finding) for finding in report.findings]
    lag = _StoredLag(_store_rows(report.items), report.caveats, report.gaps, findings=findings)
    return msgspec.Raw(msgspec.json.encode(_discreet(msgspec.to_builtins(lag))))


def _store_rows(rows: Iterable[Row]) -> list[_StoredRow]:
    fields = _StoredRow.__struct_fields__
    return [_StoredRow(**{name: getattr(row, name) for name in fields}) for row in rows]


def _load_rows(stored: Iterable[_StoredRow]) -> list[Row]:
    return [Row(**msgspec.structs.asdict(row)) for row in stored]


def _store_finding(finding: LagFinding) -> _StoredFinding:
    return _StoredFinding(
        finding.reason,
        finding.component,
        finding.headline,
        finding.examples,
        finding.conclusion,
        [_StoredStep(step.advice, *step.commands[:1]) for step in finding.steps],
        finding.blamed,
        finding.resources,
        finding.waiting,
        _store_rows(finding.rows),
    )


def _load_finding(stored: _StoredFinding) -> LagFinding:
    steps = [Remedy(step.text, (step.command,) if step.command else ()) for step in stored.next]
    return LagFinding(
        stored.reason,
        component=stored.component,
        headline=stored.message,
        examples=stored.examples,
        conclusion=stored.conclusion,
        remedy=steps[0] if steps else NO_REMEDY,
        further_steps=tuple(steps[1:]),
        object=stored.object or NO_OBJECT,
        resources=stored.resources,
        waiting=stored.waiting,
        rows=tuple(_load_rows(stored.rows)),
    )


def _discreet(value: Any) -> Any:
    """Withhold quoted values from every string. A finding can quote the refusal of a write."""
    if isinstance(value, dict):
        return {key: _discreet(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_discreet(item) for item in value]
    return trimming.discreet_text(value) if isinstance(value, str) else value


def recorded_lag(manifest: Manifest | None, view: View, threshold: float) -> LagReport:
    """Return the report that a snapshot recorded, or what another dump's timestamps prove."""
    if manifest is None:
        return decision.lag_in_dump(view, threshold)
    lag = decoding.decode_json(manifest.lag, _StoredLag)
    items = sorted(_load_rows([*lag.items, *lag.statuses]), key=decision.worst_first)
    # The stored words are about whoever took the snapshot, and where they stood.
    gaps = [
        replace(gap, message=_NOT_RECORDED) if gap.reason == "NoEvidence" else gap
        for gap in lag.gaps
    ]
    report = LagReport(items, notes=[*lag.caveats], caveats=lag.caveats, gaps=gaps)
    if lag.findings is None:
        report = decision.decide(Measurements(report, view.commands))
    else:
        report.findings = [_load_finding(stored) for stored in lag.findings]
        report.next = [step for finding in report.findings for step in finding.steps]
    # A snapshot with no such row was taken without comparing the operators' objects.
    if any(row.is_about_operator and row.evidence is Evidence.STATUS for row in items):
        return report
    return decision.with_operators_in_dump(report, view, threshold)


def recorded_answers(manifest: Manifest | None) -> LiveQuestions:
    if manifest is None:
        return LiveQuestions()

    def dry_run(objects: Sequence[Object]) -> list[Rejection | None]:
        return [manifest.admission.get(obj.uid, _NOT_ASKED) for obj in objects]

    return LiveQuestions(dry_run)
