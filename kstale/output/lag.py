"""The table view of `lag`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from kstale.model.controllers import SCHEDULER
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Evidence, Freshness, LagFinding, LagReport, Row, Skip
from kstale.model.support.clock import format_duration
from kstale.model.support.wording import BUT_INCOMPLETE, count, listing
from kstale.output.page import STYLES, Cell, Page, Span, sparkline

_STATUS_STYLES = {Freshness.STALE: "red", Freshness.FRESH: "green", Freshness.IDLE: "dim"}
_QUIET = (Freshness.FRESH, Freshness.IDLE)
_NEED_A_NAME = (Evidence.PROBE, Evidence.LEASE, Evidence.WORKQUEUE, Evidence.STATUS)
_MOST_UNKNOWN_CACHES = 8
_MOST_OPERATORS = 10
_RECENT = 60
# What a fresh row shows, of one and of several.
_SEEN = {
    Evidence.GAUGE: ("cache is fresh", "caches are fresh"),
    Evidence.ACTIVITY: ("cache takes in writes", "caches take in writes"),
    Evidence.GENERATION: ("spec was seen", "specs were seen"),
    Evidence.PROBE: ("probe was answered", "probes were answered"),
    Evidence.WORKQUEUE: ("work queue shows no fault", "work queues show no fault"),
    Evidence.STATUS: ("comparison agrees", "comparisons agree"),
}
Trends = Mapping[tuple[str, str, str], Sequence[float]]


_TOLD_IN_WORDS = (Evidence.STATUS, Evidence.GENERATION, Evidence.LEASE)


def trend_key(row: Row) -> tuple[str, str, str]:
    return row.source, row.name, row.type_name


def show_lag(page: Page, report: LagReport, every_row: bool, trends: Trends | None = None) -> None:
    page.say(headline(report), f"bold {STYLES[report.health]}")
    trends = trends or {}
    # A finding tells its rows better than a table would, except where only rows are wanted.
    lists_all = page.wide or bool(trends) or not page.has_headers
    notable = {row for row in _notable(report) if lists_all or not needs_no_row(row, report)}
    show_findings(page, report, headline(report))
    rows = [
        row
        for row in report.items
        if every_row
        or (_is_listed(page, row) and (row in notable or any(trends.get(trend_key(row), ()))))
    ]
    unchecked = [row for row in rows if _is_watch_cache(row) and row.status is Freshness.UNKNOWN]
    if len(unchecked) > _MOST_UNKNOWN_CACHES and not (every_row or page.wide):
        rows = [row for row in rows if row not in unchecked]  # They are named below the table.
    if rows:
        page.blank()
        _table(page, report, rows, trends)
    if not report.findings:
        show_what_was_compared(page, report)
    page.blank()
    _explain(page, report, {row for row in notable if not is_told_by_a_finding(row)})
    for skip in report.skips:
        _skip(page, report, skip)
    for process in report.sources:
        prefix = f"{process.source}: " if len(report.sources) > 1 else ""
        for note in process.notes:
            page.say(prefix + note)
    for caveat in report.caveats:
        page.say(caveat, "yellow")
    tried = [note for note in report.notes if note not in report.caveats]
    if tried and page.wide:
        page.blank()
        page.say("Tried:")
        for note in tried:
            page.say(note, first="- ")
    page.gaps(report.gaps)
    for step in report.next:
        page.blank()
        page.say(step.advice)
        for command in step.commands:
            page.command(command)
    if report.findings:
        _show_other_operators(page, report)


def _notable(report: LagReport) -> set[Row]:
    """Return the rows to show. An idle one counts if its source gave nothing better."""
    return {row for row in report.items if row.status not in _QUIET} | {*report.undecided}


def _is_watch_cache(row: Row) -> bool:
    return row.evidence is Evidence.WATCH_CACHE


def _is_measure(row: Row) -> bool:
    """Tell whether a row measures a controller's lag. A Lease that is renewed does not."""
    renewed = row.evidence is Evidence.LEASE and row.status is Freshness.FRESH
    is_unmeasured = row.is_about_operator and row.status is Freshness.IDLE
    return not (_is_watch_cache(row) or renewed or is_unmeasured)


def _is_listed(page: Page, row: Row) -> bool:
    return page.wide or row.follows_from is None


def headline(report: LagReport) -> str:
    """Say which hop is the first in trouble, or else what was verified."""
    if not report.items:
        return "Nothing could be measured, so the lag is unknown"
    caches = [row for row in report.items if _is_watch_cache(row)]
    others = [row for row in report.items if _is_measure(row)]
    stale = [row for row in report.first_stale_hops if not _is_watch_cache(row)]
    if report.findings and has_no_table(report.findings[0]):
        return as_title(report.findings[0])
    if stalled := [row.type_name for row in caches if row.status is Freshness.STALE]:
        subject = "cache of {} is" if len(stalled) == 1 else "caches of {} are"
        text = f"The API server's watch {subject.format(listing(stalled))} stale"
        rest = [row for row in stale if not is_told_by_a_finding(row)]
        return f"{text}; besides, {_share(report, rest, others, 'stale')}" if rest else text
    if stale:
        return _share(report, stale, others, "stale")
    if undecided := [row for row in report.undecided if not _is_watch_cache(row)]:
        return _share(report, undecided, others, "in doubt")
    if unknown := sum(row.status is Freshness.UNKNOWN for row in caches):
        return f"{unknown} of the API server's {len(caches)} watch caches could not be checked"
    if not (others or caches):
        return "Nothing shows how far the controllers trail, so the lag is unknown"
    if not others:
        return "The API server's caches are fresh, but the controllers' lag is unknown"
    where = _places(report, [row for row in others if row.decided])
    if report.gaps:
        return f"Found no lag in {where}{BUT_INCOMPLETE}: {_what_was_seen(others)}"
    if any(row.evidence is Evidence.WORKQUEUE or _is_excused(row) for row in others):
        return f"Found no lag in {where}: {_what_was_seen(others)}"
    if age := _oldest_evidence(others):
        return f"Nothing waits for {where}, on evidence up to {format_duration(age)} old"
    several = len({row.component for row in others if row.decided}) > 1
    verb = "are" if several and (" and " in where or where.endswith("operators")) else "is"
    return f"{where} {verb} keeping up: {_what_was_seen(others)}"


def _is_excused(row: Row) -> bool:
    """Tell whether an operator is behind, which its usual pace may allow for a long time."""
    return row.is_about_operator and row.status is Freshness.BEHIND


def _oldest_evidence(rows: Sequence[Row]) -> int | None:
    """Return the longest time since any component's last answer, unless all of them are recent.

    A status that agrees shows only that its controller was keeping up when it last wrote one.
    """
    newest: dict[str, int] = {}
    for row in rows:
        age = row.last_answer_seconds if row.evidence is Evidence.STATUS else 0
        if age is not None:
            newest[row.component] = min(age, newest.get(row.component, age))
    oldest = max(newest.values(), default=0)
    return oldest if oldest > _RECENT else None


def _what_was_seen(rows: Sequence[Row]) -> str:
    fresh = Counter(_SEEN[row.evidence] for row in rows if row.status is Freshness.FRESH)
    parts = [count(number, *words) for words, number in fresh.items()]
    if behind := sum(row.status is Freshness.BEHIND for row in rows):
        limit = "it is allowed" if any(map(_is_excused, rows)) else "the threshold"
        parts.append(f"{count(behind, 'is', 'are')} behind by less than {limit}")
    if idle := sum(row.status is Freshness.IDLE for row in rows):
        parts.append(f"{idle:,} had no write to be tested with")
    return listing(parts, len(parts))


def _share(report: LagReport, marked: Sequence[Row], rows: Sequence[Row], state: str) -> str:
    verb = "is" if len(marked) == 1 else "are"
    total = count(len(rows), _noun(rows))
    return f"{len(marked)} of {total} {verb} {state} in {_places(report, marked)}"


def _noun(rows: Sequence[Row]) -> str:
    only_informers = all(row.evidence in (Evidence.GAUGE, Evidence.ACTIVITY) for row in rows)
    return "cache" if only_informers else "check"


def _places(report: LagReport, rows: Sequence[Row]) -> str:
    titles = {process.source: process.title for process in report.sources}
    titled = [titles[row.source] for row in rows if row.source in titles]
    others = [row.component for row in rows if row.source not in titles]
    if len(operators := {row.component for row in rows if row.is_about_operator}) > 1:
        others = [name for name in others if name not in operators]
        others.append(count(len(operators), "operator"))
    unnamed = [name for name in others if not any(name in title for title in titled)]
    return listing(dict.fromkeys([*titled, *unnamed]))


def _table(page: Page, report: LagReport, rows: Sequence[Row], trends: Trends) -> None:
    # The API server's caches are always there, and need a column only when one of them is shown.
    hidden = not any(map(_is_watch_cache, rows))
    others = [row for row in report.items if _is_measure(row)] or rows
    names = {(row.source, row.name) for row in (others if hidden else rows)}
    columns: dict[str, list[Cell]] = {}
    if page.wide or len({name for _, name in names}) < len(names):
        columns["SOURCE"] = [row.source for row in rows]
    if page.wide or len({name for _, name in names}) > 1 or rows[0].evidence in _NEED_A_NAME:
        columns["NAME"] = [row.name for row in rows]
    short = _type_names(rows)
    columns["RESOURCE"] = [row.type_name if page.wide else short[row.type_name] for row in rows]
    columns["STATUS"] = [Span(row.status, _STATUS_STYLES.get(row.status, "yellow")) for row in rows]
    columns["LAG"] = [
        _bounded(row, row.lag_seconds is not None and format_duration(row.lag_seconds))
        for row in rows
    ]
    columns["UNSEEN"] = [
        _bounded(row, row.unseen_events is not None and str(row.unseen_events)) for row in rows
    ]
    if trends:
        columns["TREND"] = [sparkline(trends.get(trend_key(row), ())) for row in rows]
    if page.wide or (
        not (trends or "SOURCE" in columns) and any(row.store_resource_version for row in rows)
    ):
        columns["CACHE RV"] = [row.store_resource_version or "-" for row in rows]
        columns["SERVER RV"] = [row.server_resource_version or "-" for row in rows]
    if page.wide or any(row.evidence is not Evidence.GAUGE for row in rows):
        columns["EVIDENCE"] = [row.evidence for row in rows]
    if page.wide:
        columns["QUEUED"] = [
            "-" if row.queued_items is None else str(row.queued_items) for row in rows
        ]
    page.table(list(columns), zip(*columns.values(), strict=True))


def _type_names(rows: Sequence[Row]) -> dict[str, str]:
    """Return a short name for each type: its plural, unless another row has the same."""
    plurals = {row.type_name: row.resource for row in rows}
    uses = Counter(plurals.values())
    return {name: plural if uses[plural] == 1 else name for name, plural in plurals.items()}


def _bounded(row: Row, figure: str | bool) -> str:
    return f"{'≥' if row.lower_bound else ''}{figure}" if figure else "-"


def _explain(page: Page, report: LagReport, notable: set[Row]) -> None:
    rows = [row for row in report.items if row in notable and _is_listed(page, row)]
    missing = [row for row in rows if row.oldest_unseen]
    for row in missing if page.wide else missing[:3]:
        oldest = f"The oldest unseen write to {row.resource}: {row.oldest_unseen}."
        page.say(f"{oldest} {row.note or ''}".strip())
    by_note: dict[str, list[str]] = {}
    names = _type_names(rows)
    for row in rows:
        if row.note and not row.oldest_unseen:
            rights = "To measure it, you need the rights to list and watch it."
            note = rights if row.is_forbidden else row.note
            by_name = row.evidence in (Evidence.LEASE, Evidence.STATUS)
            subject = row.name if by_name else names[row.type_name]
            by_note.setdefault(note, []).append(subject)
    for note, resources in by_note.items():
        page.say(f"{listing(dict.fromkeys(resources))}: {note}")
    followers = [row for row in report.items if row.follows_from and row.status is Freshness.STALE]
    if followers and not page.wide:
        page.say(f"Stale because of that: {listing(dict.fromkeys(map(_follower, followers)), 5)}.")
    caches = [row for row in report.items if _is_watch_cache(row)]
    if fresh := sum(row.status is Freshness.FRESH for row in caches):
        page.say(f"The API server's watch caches: {fresh} fresh, of {len(caches)} checked.", "dim")


def _follower(row: Row) -> str:
    if row.evidence is Evidence.PROBE:
        return f"the {row.resource} probe"
    if row.evidence is Evidence.STATUS:
        return "the scheduler" if row.source == SCHEDULER else f"the {row.name} controller"
    if row.evidence is Evidence.GENERATION:
        return f"the status of {row.unseen_events or 0:,} of the {row.resource}"
    return f"the {row.resource} informer of {row.name}"


def _skip(page: Page, report: LagReport, skip: Skip) -> None:
    cache = (skip.source, skip.group, skip.resource)
    rows = report.having(Freshness.STALE, Freshness.UNKNOWN)
    troubled = any((row.source, row.group, row.resource) == cache for row in rows)
    if not (troubled or skip.increase or page.wide or skip.history):
        return
    text = f"The {skip.controller} controller skipped {count(skip.total, 'sync')}"
    text += f" waiting for the {skip.resource} cache"
    if skip.seconds:
        rate = (
            f" ({skip.increase / skip.seconds:.1f}/s)" if skip.increase and not skip.history else ""
        )
        text += f", {skip.increase:,} in the last {format_duration(skip.seconds)}{rate}"
    text += "." if troubled else ". Skips alone are no fault."
    page.say(f"{text} {sparkline(skip.history)}".rstrip())


# What `lag` tells in sentences: each finding, or on a healthy cluster what was compared.


def show_findings(page: Page, report: LagReport, headline: str) -> None:
    for finding in report.findings:
        if not (finding.examples or finding.conclusion or has_no_table(finding)):
            continue
        page.blank()
        if as_title(finding) != headline:
            page.say(as_title(finding), "bold red")
        for paragraph in (finding.examples[:1], finding.examples[1:], finding.conclusion):
            if paragraph:
                page.say(" ".join(paragraph))


def show_what_was_compared(page: Page, report: LagReport) -> None:
    rows = [row for row in report.having(Freshness.FRESH) if row.evidence is Evidence.STATUS]
    lines = [
        (row.name, row.note.removesuffix(".") if row.note else "-", row.last_answer_seconds)
        for row in rows
        if not row.is_about_operator
    ]
    operators = list(_by_operator(row for row in rows if row.is_about_operator).values())
    shown = operators if page.wide else operators[:_MOST_OPERATORS]
    for own in shown:
        # Name one of its own types, whose groups have a dot, before those of their children.
        first = max(own, key=lambda row: ("." in row.group, row.compared or 0)).resource
        types = first + (f" and {count(len(own) - 1, 'more type')}" if len(own) > 1 else "")
        ages = [row.last_answer_seconds for row in own if row.last_answer_seconds is not None]
        lines.append((own[0].name, types, min(ages, default=None)))
    if lines and page.has_headers:
        page.blank()
        page.table(
            ["CONTROLLER", "COMPARED", "LAST ANSWER"],
            (
                [name, text, "-" if age is None else f"{format_duration(age)} ago"]
                for name, text, age in lines
            ),
        )
        page.blank()
        if more := len(operators) - len(shown):
            page.say(f"Nothing waits for {count(more, 'more operator')}. -o wide lists them.")
        page.say("A missed write shows here only if it changes a status.", "dim")
    _show_unmeasured(page, report)


def _by_operator(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.name, []).append(row)
    return groups


def _show_other_operators(page: Page, report: LagReport) -> None:
    """Say which operators were measured and are not at fault, and which were not measured."""
    rows = (row for row in report.items if row.is_about_operator and _is_measure(row))
    well = [
        name
        for name, own in _by_operator(rows).items()
        if all(row.status is Freshness.FRESH for row in own)
    ]
    page.blank()
    if well:
        page.say(f"Nothing waits for {listing(well)}.", "dim")
    _show_unmeasured(page, report)


def _show_unmeasured(page: Page, report: LagReport) -> None:
    by_note: dict[str | None, list[str]] = {}
    in_the_table = {row for row in _notable(report) if not needs_no_row(row, report)}
    for row in report.unmeasured_operators:
        if row not in in_the_table:
            by_note.setdefault(row.note, []).append(row.name)
    for note, names in by_note.items():
        page.say(f"Not measured: {listing(names, len(names) if page.wide else 3)}. {note}", "dim")


def is_told_by_a_finding(row: Row) -> bool:
    return row.status is Freshness.STALE and row.evidence in _TOLD_IN_WORDS


def needs_no_row(row: Row, report: LagReport) -> bool:
    """Tell whether to hide a row, because a finding tells of it or matters more."""
    is_minor = row.evidence is Evidence.STATUS and row.status is Freshness.BEHIND
    return is_told_by_a_finding(row) or (is_minor and bool(report.findings))


def has_no_table(finding: LagFinding) -> bool:
    return finding.reason != Reason.WATCH_CACHE_STALE and any(
        map(is_told_by_a_finding, finding.rows)
    )


def as_title(finding: LagFinding) -> str:
    """Return a finding's message with a capital, unless it begins with a program's name."""
    if finding.message.startswith(finding.component):
        return finding.message
    return finding.message[0].upper() + finding.message[1:]
