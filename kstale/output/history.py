"""The table views of `history`."""

from kstale.model.reports.history import HistoryReport, Run
from kstale.model.support.commands import join
from kstale.model.support.files import state_root
from kstale.model.support.wording import count
from kstale.output.page import Page

_MOST_RUNS = 20
_MOST_OBJECTS = 30


def show_history(page: Page, report: HistoryReport, program: str) -> None:
    if not report.items:
        page.say(
            f"kstale has changed nothing from this machine: there is no run under {state_root()}"
        )
    for run in report.items if page.wide else report.items[:_MOST_RUNS]:
        page.rows.say(f"{run.run}  {_summary(run)}", "bold", rest="  ")
        if run.command and page.has_headers:
            page.line(f"  {run.command}")
    if len(report.items) > _MOST_RUNS and not page.wide:
        page.say(f"And {count(len(report.items) - _MOST_RUNS, 'older run')}: see -o wide.")
    if report.items:
        page.blank()
        page.say("To see the newest in full:", "dim")
        page.command(f"{program} {join('history', report.items[0].run)}")
    page.gaps(report.gaps)


def show_run(page: Page, report: HistoryReport, program: str) -> None:
    (run,) = report.items
    where = f"context {run.context}" + (f" ({run.server})" if run.server else "")
    page.say(f"At {run.time}, {run.user or 'somebody'} made {_summary(run)} on {where}", "bold")
    if run.command:
        page.line(f"  {run.command}")
    if not run.has_journal:
        page.say("This run has no journal, so only its backups are known.", "yellow")
    page.blank()
    shown = run.objects if page.wide else run.objects[:_MOST_OBJECTS]
    page.table(
        ["ACTION", "RESULT", "SAVED", "OBJECT"],
        (
            [
                e.action,
                ", ".join(filter(None, [e.result, e.state])),
                "yes" if e.backup else "no",
                str(e.object),
            ]
            for e in shown
        ),
    )
    if len(shown) < len(run.objects):
        page.say(f"And {len(run.objects) - len(shown):,} more: see -o wide.")
    for entry in (each for each in shown if each.detail):
        page.say(f"{entry.object.label}: {entry.detail}", "yellow")
    if any(entry.backup for entry in run.objects):
        context = ("--context", run.context) if run.has_journal and run.context else ()
        page.blank()
        page.say("To see what can be brought back:")
        page.command(f"{program} {join('restore', run.run, '--dry-run', *context)}")
    page.gaps(report.gaps)


def _summary(run: Run) -> str:
    if not run.has_journal:
        return f"a repair of {count(len(run.objects), 'object')}"
    writes = [entry for entry in run.objects if entry.action != "cascade"]
    done = sum(entry.result == "done" for entry in writes)
    text = (
        count(done, "write")
        if done == len(writes)
        else f"{done:,} of {count(len(writes), 'write')}"
    )
    return text if run.ending == "finished" else f"{text} ({run.ending or 'no end recorded'})"
