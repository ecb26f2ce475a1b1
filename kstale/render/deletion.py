"""The table view of `delete`."""

from collections import Counter
from collections.abc import Sequence

from kstale.deletion.collector import Fate, Policy
from kstale.deletion.preview import Alternative, DeleteReport, PreviewItem
from kstale.model.resources import DEFINITIONS, NAMESPACES
from kstale.render.finalizers import show_problems
from kstale.render.page import Page
from kstale.render.risks import show_risks
from kstale.support.wording import count, listing

_MOST_LINES = 15


def tally(report: DeleteReport) -> str:
    """Counted by the end state, so that an object shielded for now is not called kept."""
    fates = Counter(item.eventually for item in report.items)
    parts = [f"deletes {count(fates[Fate.DELETED], 'object')}"]
    parts += [
        f"{verb} {fates[f]:,}"
        for f, verb in ((Fate.ORPHANED, "orphans"), (Fate.KEPT, "keeps"))
        if fates[f]
    ]
    return listing(parts)


def show_preview(page: Page, report: DeleteReport) -> None:
    page.say(
        f"Deleting {listing(map(str, report.targets))} ({report.cascade}) {tally(report)}", "bold"
    )
    home = report.targets[0].namespace
    doomed = report.doomed
    _section(page, "Deleted, in this order:", doomed, home, ordered=True)
    _section(
        page,
        "Will wait, and hang unless this clears:",
        [i for i in doomed if i.outcome is Fate.BLOCKED and i.certain],
        home,
        "yellow",
    )
    _section(page, "Orphaned:", [i for i in report.items if i.eventually is Fate.ORPHANED], home)
    _section(page, "Kept:", [i for i in report.items if i.eventually is Fate.KEPT], home)
    _section(
        page, "Uncertain:", [item for item in report.items if not item.certain], home, "yellow"
    )
    page.blank()
    show_risks(page, report.risks)
    blocked = sum(item.outcome is Fate.BLOCKED for item in report.items)
    orphaned = sum(item.eventually is Fate.ORPHANED for item in report.items)
    chosen = Alternative(report.cascade, len(doomed), orphaned, blocked)
    containers = all(target.resource in (NAMESPACES, DEFINITIONS) for target in report.targets)
    page.say(
        "; ".join(_difference(other, chosen, containers) for other in report.alternatives) + "."
    )
    if report.gaps:
        page.gaps(report.gaps)
        page.say("This preview may therefore be incomplete.", "yellow")


def _section(
    page: Page,
    title: str,
    items: Sequence[PreviewItem],
    home: str | None,
    style: str = "",
    ordered: bool = False,
) -> None:
    groups: dict[object, list[PreviewItem]] = {}
    for item in items:
        each = item.object
        key = (item.step if ordered else item.why, each.resource, home and each.namespace)
        groups.setdefault(each.uid if page.wide else key, []).append(item)
    if groups:
        page.blank()
        page.say(title, f"bold {style}".strip())
    # The largest first, so that what is cut off is the least of it.
    runs = sorted(groups.values(), key=lambda run: (run[0].step or 0 if ordered else 0, -len(run)))
    for position, (first, *others) in enumerate(runs):
        if position == _MOST_LINES and not page.wide:
            rest = sum(map(len, runs[position:]))
            page.say(f"and {rest:,} more: see -o wide", first="  ")
            break
        text = first.object.label if first.object.namespace == home else str(first.object)
        text += f" and {len(others):,} more" if others else ""
        text += f": {first.why}" if page.wide or not ordered else ""
        page.say(text, first=f"  {first.step}. " if ordered else "  ", rest="     ")


def _difference(other: Alternative, chosen: Alternative, containers: bool) -> str:
    same = (other.deleted, other.orphaned) == (chosen.deleted, chosen.orphaned)
    text = "the same" if same else f"{other.deleted:,}"
    if same and chosen.deleted > 1 and not containers:
        text += {Policy.FOREGROUND: ", dependents first", Policy.BACKGROUND: ", owners first"}.get(
            other.cascade, ""
        )
    text += f" and orphans {other.orphaned:,}" if other.orphaned and not same else ""
    text += f", with {other.blocked:,} hanging" if other.blocked != chosen.blocked else ""
    return f"--cascade={other.cascade} deletes {text}"


def show_result(page: Page, report: DeleteReport) -> None:
    targets = listing(map(str, report.targets))
    for error in report.errors:
        page.say(error, "red")
    if report.result == "planned":
        page.say("The server accepted the dry run. Nothing was changed.", "green")
    elif report.result == "requested":
        page.say(f"The server accepted the delete of {targets}. It may not be gone yet.")
    elif report.result == "deleted":
        extent = ", as far as it could be read" if report.gaps else ""
        page.say(f"Deleted {targets}, and saw the cascade finish{extent}.", "green")
        if report.spared:
            page.say(f"The collector spared {listing(map(str, report.spared))}.")
    elif report.result == "timeout":
        left = (
            count(len(report.remaining), "object")
            if report.remaining
            else "objects that could not be read"
        )
        page.say(f"Timed out with {left} left. The delete goes on.", "bold red")
        show_problems(page, report.remaining)
        page.gaps(report.gaps)
    if report.lost:
        names = listing(map(str, report.lost))
        page.say(f"Meant to survive, but gone all the same: {names}.", "red")
    if report.journal and (page.wide or report.errors):
        page.line(f"Journal: {report.journal}")
