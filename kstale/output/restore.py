"""The table view of `restore`: the plan, and the result."""

from collections import defaultdict
from collections.abc import Sequence

from kstale.model.reports.history import RestoreReport
from kstale.model.resources import CLAIMS
from kstale.model.support.commands import Commands
from kstale.model.support.wording import count, listing
from kstale.output.page import Page
from kstale.output.risks import show_losses

_MOST_NAMES = 3


def show_restore_plan(page: Page, report: RestoreReport, context: str) -> None:
    page.say(f"Plan for {context}, from the run {report.run}", "bold")
    _section(page, "Create:", report, "planned")
    if freed := [volume.label for volume in report.freed_volumes]:
        page.say(f"First, make {listing(freed)} forget the UID of the old claim.", first="  ")
    _section(page, "Leave alone:", report, "exists")
    _section(page, "Will not be restored:", report, "refused", "red")
    show_losses(page, "Not brought back:", report.losses)
    page.blank()
    page.say(
        "A backup has no volume's content, and nothing from outside the cluster. "
        "Controllers act on what is created as if it were new.",
        "yellow",
    )
    if any(item.object.kind == CLAIMS.kind and item.result == "refused" for item in report.items):
        page.say("If a claim is missing, its operator may make an empty one.", "red")
    if not report.is_rehearsed:
        page.say("The server has yet to check the objects that need an earlier step.", "dim")
    page.gaps(report.gaps)


def show_restored(page: Page, report: RestoreReport, commands: Commands, *, wrote: bool) -> None:
    page.blank()
    if wrote:
        restored = sum(item.result == "restored" for item in report.items)
        total = count(len(report.items), "object")
        page.say(f"Restored {restored:,} of {total}, and read each back.", "green")
        _section(page, "Left alone:", report, "exists")
        _section(page, "Failed:", report, "failed", "red")
        _section(page, "Not restored:", report, "refused", "red")
        show_losses(page, "Not brought back:", report.losses)
    else:
        page.say("Nothing was changed.", "bold")
    show_earlier_runs(page, report.earlier_runs, commands)


def show_earlier_runs(page: Page, runs: Sequence[str], commands: Commands) -> None:
    if runs:
        page.blank()
        page.say("An earlier run began that delete. To see what it took, afterwards:", "yellow")
    for run in runs:
        page.command(commands.kstale("restore", run, "--dry-run", namespace=None))


def _section(page: Page, title: str, report: RestoreReport, result: str, style: str = "") -> None:
    groups = defaultdict(list)
    for item in report.items:
        if item.result == result:
            groups[item.object.kind, item.detail].append(str(item.object))
    if groups:
        page.blank()
        page.say(title, f"bold {style}".strip())
    for (_, detail), names in groups.items():
        listed = listing(names, len(names) if page.wide else _MOST_NAMES)
        page.say(f"{listed}: {detail}" if detail else listed, style, "  ", "    ")
