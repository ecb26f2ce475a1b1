"""The table view of `routes`."""

from kstale.lag.routes import GATE, RoutesReport
from kstale.render.page import Page
from kstale.support.durations import format_duration
from kstale.support.wording import count


def show_routes(page: Page, report: RoutesReport, compare: float | None) -> None:
    if report.items:
        headers = ["SOURCE", "MODE", "SYNCS", "PER HOUR", "OVER"]
        if compare:
            headers.append(f"{format_duration(compare)} AGO")
        rows = (
            [
                item.source,
                item.mode,
                f"{item.syncs_total:,}",
                _rate(item.syncs_per_hour),
                format_duration(item.seconds) if item.seconds else "-",
                _rate(item.earlier_syncs_per_hour),
            ][: len(headers)]
            for item in report.items
        )
        page.table(headers, rows)
    else:
        page.say("Found no route controller, so its syncs are unknown", "bold yellow")
    page.blank()
    for item in report.items:
        prefix = f"{item.source}: " if len(report.items) > 1 else ""
        if item.warning:
            page.say(prefix + item.warning, "red")
        if item.saved_per_hour:
            page.say(
                f"{prefix}With {count(item.node_changes or 0, 'Node change')} seen in that time, "
                f"the gate {GATE} would save up to {_rate(item.saved_per_hour)} syncs an hour."
            )
        if item.earlier_syncs_per_hour and item.syncs_per_hour is not None:
            change = item.syncs_per_hour / item.earlier_syncs_per_hour - 1
            page.say(f"{prefix}The rate has changed by {change:+.0%}.")
    if page.wide or not report.items:
        for note in report.notes:
            page.say(note, first="- ")
    page.gaps(report.gaps)


def _rate(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:,.0f}" if rate >= 10 else f"{rate:.1f}"
