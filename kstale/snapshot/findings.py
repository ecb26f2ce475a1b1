"""What a snapshot recorded of the questions that only a live cluster can answer."""

from collections.abc import Sequence

import msgspec

from kstale.causes.live import LiveQuestions
from kstale.cluster.dumps.snapshot_format import Manifest
from kstale.lag.advice import next_steps
from kstale.lag.hops import watched_for
from kstale.lag.report import Evidence, Freshness, LagReport, Row
from kstale.model.decoding import decode_json
from kstale.model.failures import Rejection
from kstale.model.gaps import NOT_IN_DUMP, Gap
from kstale.model.objects import Object
from kstale.support.commands import Commands

_NOT_ASKED = Rejection("NotInDump", "the snapshot has no dry run of it", answered=False)


class _StoredRow(msgspec.Struct, rename="camel"):
    """Apart from Row, so that renaming a field there cannot change the format."""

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


class _StoredLag(msgspec.Struct):
    items: list[_StoredRow]
    caveats: list[str]
    gaps: list[Gap]


def encode_lag(report: LagReport) -> msgspec.Raw:
    rows = [
        _StoredRow(*(getattr(row, name) for name in _StoredRow.__struct_fields__))
        for row in report.items
    ]
    return msgspec.Raw(msgspec.json.encode(_StoredLag(rows, report.caveats, report.gaps)))


def recorded_lag(manifest: Manifest | None) -> LagReport:
    if manifest is None:
        return LagReport(
            gaps=[Gap("the caches", None, NOT_IN_DUMP, "a dump does not show their lag")]
        )
    stored = decode_json(manifest.lag, _StoredLag)
    rows = [Row(**msgspec.structs.asdict(row)) for row in stored.items]
    return LagReport(rows, caveats=stored.caveats, gaps=stored.gaps)


def recorded_answers(manifest: Manifest | None, commands: Commands) -> LiveQuestions:
    if manifest is None:
        return LiveQuestions()

    def dry_run(objects: Sequence[Object]) -> list[Rejection | None]:
        return [manifest.admission.get(each.uid, _NOT_ASKED) for each in objects]

    def hops(target: Object) -> LagReport:
        types = {each.name for each in watched_for(target.resource)}
        report = LagReport(
            [
                row
                for row in recorded_lag(manifest).items
                if row.type_name in types and row.evidence in (Evidence.WATCH_CACHE, Evidence.GAUGE)
            ]
        )
        report.next = next_steps(report, commands)
        return report

    return LiveQuestions(dry_run, measure_hops=hops)
