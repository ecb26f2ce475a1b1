"""The table view of `restore`: the plan, and the result."""

from collections import defaultdict

from kstale.change.engine.plan import Plan
from kstale.change.engine.writes import FreeVolume
from kstale.change.plans.restore_report import RestoreReport
from kstale.model.resources import CLAIMS
from kstale.render.page import Page
from kstale.support.wording import count, listing


def show_restore_plan(page: Page, plan: Plan[RestoreReport], context: str) -> None:
    report = plan.details
    page.say(f"Plan for {context}, from the run {report.run}", "bold")
    _section(page, "Create:", report, "planned")
    if freed := [step.target.label for step in plan.steps if isinstance(step.write, FreeVolume)]:
        page.say(f"First, make {listing(freed)} forget the UID of the old claim.", first="  ")
    _section(page, "Leave alone:", report, "exists")
    _section(page, "Cannot come back:", report, "refused", "red")
    page.blank()
    page.say(
        "A backup has no Secret data, no volume's content and nothing from outside the cluster. "
        "Controllers act on what is created as if it were new.",
        "yellow",
    )
    if any(item.object.kind == CLAIMS.kind and item.result == "refused" for item in report.items):
        page.say("If a claim is missing, its operator may make an empty one.", "red")
    if not all(step.rehearsable for step in plan.steps):
        page.say("The dry run left out the objects that need an earlier step.", "dim")
    page.gaps(plan.gaps)


def show_restored(page: Page, report: RestoreReport, *, wrote: bool) -> None:
    page.blank()
    if not wrote:
        page.say("Nothing was changed.", "bold")
        return
    restored = sum(item.result == "restored" for item in report.items)
    page.say(
        f"Restored {restored:,} of {count(len(report.items), 'object')}, and read each back.",
        "green",
    )
    _section(page, "Left alone:", report, "exists")
    _section(page, "Failed:", report, "failed", "red")
    _section(page, "Not restored:", report, "refused", "red")


def _section(page: Page, title: str, report: RestoreReport, result: str, style: str = "") -> None:
    groups = defaultdict(list)
    for item in report.items:
        if item.result == result:
            groups[item.object.kind, item.detail].append(str(item.object))
    if groups:
        page.blank()
        page.say(title, f"bold {style}".strip())
    for (_, detail), names in groups.items():
        listed = listing(names, len(names) if page.wide or style else 2)
        page.say(f"{listed}: {detail}" if detail else listed, style, "  ", "    ")
