"""The table view of `lag`."""

from collections import Counter
from collections.abc import Mapping, Sequence

from kstale.lag.report import Evidence, Freshness, LagReport, Row, Skip
from kstale.render.page import STYLES, Cell, Page, Span, sparkline
from kstale.support.durations import format_duration
from kstale.support.errors import Health
from kstale.support.wording import count, listing

_STATUS_STYLES = {Freshness.STALE: "red", Freshness.FRESH: "green", Freshness.IDLE: "dim"}

Trends = Mapping[tuple[str, str, str], Sequence[float]]


def trend_key(row: Row) -> tuple[str, str, str]:
    return row.source, row.name, row.type_name


def show_lag(page: Page, report: LagReport, every_row: bool, trends: Trends | None = None) -> None:
    page.say(headline(report), f"bold {STYLES[report.health]}")
    trends = trends or {}
    rows = [
        row
        for row in report.items
        if every_row
        or row.status not in (Freshness.FRESH, Freshness.IDLE)
        or any(trends.get(trend_key(row), ()))
    ]
    if rows:
        page.blank()
        _table(page, report, rows, trends)
    page.blank()
    _explain(page, report)
    for skip in report.skips:
        _skip(page, report, skip)
    for process in report.sources:
        prefix = f"{process.source}: " if len(report.sources) > 1 else ""
        for note in process.notes:
            page.say(prefix + note)
    if report.notes and (page.wide or report.health is Health.UNKNOWN):
        page.blank()
        page.say("Tried:")
        for note in report.notes:
            page.say(note, first="- ")
    page.gaps(report.gaps)
    for step in report.next:
        page.blank()
        page.say(step.text)
        if step.command:
            page.command(step.command)


def headline(report: LagReport) -> str:
    if not report.items:
        return "Nothing could be measured, so the lag is unknown"
    evidence = sorted({row.evidence for row in report.items})
    noun = "cache" if {*evidence} <= {Evidence.GAUGE, Evidence.ACTIVITY} else "check"
    titles = {process.source: process.title for process in report.sources}
    stale, total = report.having(Freshness.STALE), len(report.items)
    marked = stale or report.undecided or report.having(Freshness.FRESH, Freshness.BEHIND)
    where = listing(dict.fromkeys(titles.get(row.source) or _subject(row) for row in marked))
    if stale or report.undecided:
        verb, state = "is" if len(marked) == 1 else "are", "stale" if stale else "undecided"
        return f"{len(marked)} of {count(total, noun)} {verb} {state} in {where}"
    tally = Counter(row.status for row in report.items)
    counts = ", ".join(f"{number} {status}" for status, number in reversed(tally.items()))
    partial = " that could be read" if report.gaps else ""
    return f"No {noun}{partial} is stale in {where}: {counts}, by {listing(evidence)}"


def _subject(row: Row) -> str:
    own_metrics = row.evidence in (Evidence.GAUGE, Evidence.ACTIVITY)
    return row.name if own_metrics else "kube-controller-manager"


def _table(page: Page, report: LagReport, rows: Sequence[Row], trends: Trends) -> None:
    names = {(row.source, row.name) for row in report.items}
    columns: dict[str, list[Cell]] = {}
    if page.wide or len({name for _, name in names}) < len(names):
        columns["SOURCE"] = [row.source for row in rows]
    if page.wide or len({name for _, name in names}) > 1 or rows[0].evidence is Evidence.PROBE:
        columns["NAME"] = [row.name for row in rows]
    plurals = Counter(resource for resource, _ in {(row.resource, row.group) for row in rows})
    columns["RESOURCE"] = [
        r.type_name if page.wide or plurals[r.resource] > 1 else r.resource for r in rows
    ]
    columns["STATUS"] = [Span(row.status, _STATUS_STYLES.get(row.status, "yellow")) for row in rows]
    columns["LAG"] = [
        _bounded(r, r.lag_seconds is not None and format_duration(r.lag_seconds)) for r in rows
    ]
    columns["UNSEEN"] = [
        _bounded(r, r.unseen_events is not None and str(r.unseen_events)) for r in rows
    ]
    if trends:
        columns["TREND"] = [sparkline(trends.get(trend_key(row), ())) for row in rows]
    if page.wide or (
        not (trends or "SOURCE" in columns) and any(r.store_resource_version for r in rows)
    ):
        columns["CACHE RV"] = [row.store_resource_version or "-" for row in rows]
        columns["SERVER RV"] = [row.server_resource_version or "-" for row in rows]
    if page.wide or any(row.evidence is not Evidence.GAUGE for row in rows):
        columns["EVIDENCE"] = [row.evidence for row in rows]
    if page.wide:
        columns["QUEUED"] = ["-" if r.queued_items is None else str(r.queued_items) for r in rows]
    page.table(list(columns), zip(*columns.values(), strict=True))


def _bounded(row: Row, figure: str | bool) -> str:
    return f"{'≥' if row.lower_bound else ''}{figure}" if figure else "-"


def _explain(page: Page, report: LagReport) -> None:
    rows = report.having(Freshness.STALE, Freshness.BEHIND, Freshness.UNKNOWN, Freshness.SYNCING)
    missing = [row for row in rows if row.oldest_unseen]
    for row in missing if page.wide else missing[:3]:
        page.say(
            f"{row.resource}: its oldest unseen write {row.oldest_unseen}. {row.note or ''}".strip()
        )
    by_note: dict[str, list[str]] = {}
    for row in rows:
        if row.note and not row.oldest_unseen:
            forbidden = " is forbidden: " in row.note and row.evidence is not Evidence.PROBE
            note = "Measuring it takes list and watch, which you lack." if forbidden else row.note
            by_note.setdefault(note, []).append(row.resource)
    for note, resources in by_note.items():
        page.say(f"{listing(dict.fromkeys(resources))}: {note}")


def _skip(page: Page, report: LagReport, skip: Skip) -> None:
    cache = (skip.source, skip.group, skip.resource)
    stale = any((r.source, r.group, r.resource) == cache for r in report.having(Freshness.STALE))
    if not (stale or skip.increase or page.wide or skip.history):
        return
    text = f"The {skip.controller} controller skipped {count(skip.total, 'sync')}"
    text += f" waiting for the {skip.resource} cache"
    if skip.seconds:
        rate = (
            f" ({skip.increase / skip.seconds:.1f}/s)" if skip.increase and not skip.history else ""
        )
        text += f", {skip.increase:,} in the last {format_duration(skip.seconds)}{rate}"
    text += "." if stale else ". Skips alone are no fault."
    page.say(f"{text} {sparkline(skip.history)}".rstrip())
