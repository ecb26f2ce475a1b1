"""Printing `doctor`, of one context or of several: once in any format, or as it changes."""

import gc
from collections.abc import Callable
from typing import NoReturn

from kstale.cli.invocation import Invocation
from kstale.diagnose.doctor.changes import History
from kstale.model.reports.doctor import DoctorReport, FleetReport
from kstale.model.support.clock import clock
from kstale.model.support.durations import utc_now
from kstale.output.doctor import fleet_verdict, show_changes, verdict_of
from kstale.output.documents import to_json, to_yaml
from kstale.output.markdown import doctor_markdown
from kstale.output.page import Page

Report = DoctorReport | FleetReport

_SHORTEST_REST, _LONGEST_REST = 2.0, 60.0


def emit_doctor(
    invocation: Invocation, report: Report, context: str | None, draw: Callable[[Page], None]
) -> None:
    if invocation.output == "prometheus":
        from kstale.output.exposition import doctor_metrics

        invocation.emit_text(doctor_metrics(report, context), report)
    elif invocation.output == "markdown":
        when = report.time if isinstance(report, DoctorReport) else report.contexts[0].time
        invocation.emit_text(doctor_markdown(report, _verdict(report), context, when), report)
    elif isinstance(report, DoctorReport):
        invocation.emit("DoctorReport", report, draw)
    else:
        invocation.emit_for(None, "DoctorReport", report, draw)


def _verdict(report: Report) -> str:
    return verdict_of(report) if isinstance(report, DoctorReport) else fleet_verdict(report)


def watch_doctor(
    invocation: Invocation, examine: Callable[[], Report], context: str | None
) -> NoReturn:
    history, is_first = History(), True
    while True:
        started = clock.monotonic()
        report = examine()
        changes = history.add(report, utc_now())
        has_news = changes.began or changes.ended or changes.items or changes.outages is not None
        if is_first or has_news:
            if invocation.output == "json":
                invocation.terminal.write(to_json("DoctorChanges", context, changes, one_line=True))
            elif invocation.output == "yaml":
                invocation.terminal.write("---\n" + to_yaml("DoctorChanges", context, changes))
            else:
                page = invocation.page(lambda _: None)
                if is_first:
                    page.say(f"{changes.time} {_verdict(report)}. Ctrl-C ends the watch.", "bold")
                show_changes(page, changes, names_contexts=context is None)
                invocation.terminal.show(page)
        is_first = False
        del report
        gc.collect()  # It is tuned for scans, and would let rounds of garbage pile up.
        invocation.terminal.clear()
        # Each round is a scan, so a large or struggling cluster gets a longer rest.
        clock.sleep(min(max(_SHORTEST_REST, 3 * (clock.monotonic() - started)), _LONGEST_REST))
