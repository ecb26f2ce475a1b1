"""The table view of `delete`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kstale.deletion.collector import Fate, Policy
from kstale.deletion.followers import CONTAINERS
from kstale.deletion.preview import NAMED, Alternative, DeleteReport, PreviewItem
from kstale.model.objects import DEFAULT_OBJECTS, Object
from kstale.model.resources import (
    CLAIMS,
    DEFINITIONS,
    DEPLOYMENTS,
    NAMESPACES,
    SECRETS,
    SERVICES,
    STATEFUL_SETS,
    VOLUMES,
)
from kstale.render.page import Page
from kstale.render.problems import show_problems
from kstale.render.risks import show_risks
from kstale.support.commands import Commands
from kstale.support.wording import count, listing

_MOST_LINES = 15
_ROUTINE_TYPES = {
    "events",
    "endpoints",
    "endpointslices.discovery.k8s.io",
    "controllerrevisions.apps",
    "leases.coordination.k8s.io",
}
# Where not all fit, these are shown: what holds data, and what people make by hand.
_NOTABLE = (NAMESPACES, DEFINITIONS, VOLUMES, CLAIMS, STATEFUL_SETS, DEPLOYMENTS, SECRETS, SERVICES)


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
    verb = "Uninstalling" if report.next else "Deleting"
    page.say(f"{verb} {_targets(report)} ({report.cascade}) {tally(report)}", "bold")
    home, doomed = report.targets[0].namespace, report.doomed
    page.blank()
    show_risks(page, report.risks, home)
    noise = [] if page.wide else [item for item in doomed if _is_noise(item)]
    quiet = {item.object.uid for item in noise}
    notable = [item for item in doomed if item.object.uid not in quiet]
    _section(page, "Will be deleted, in this order:", notable, home, ordered=True)
    if noise:
        kinds = Counter(item.object.resource.kind for item in noise)
        counted = listing(
            (count(number, kind.removesuffix("s")) for kind, number in kinds.items()), len(kinds)
        )
        page.say(f"With them go these, which Kubernetes made: {counted}.", "dim", first="  ")
    blocked = [item for item in doomed if item.outcome is Fate.BLOCKED and item.certain]
    waiting = [item for item in blocked if item.clears]
    _section(page, "Will wait for a controller that is running:", waiting, home)
    hanging = [item for item in blocked if not item.clears]
    _section(page, "Will hang until this clears:", hanging, home, "yellow")
    _section(page, "Orphaned:", [i for i in report.items if i.eventually is Fate.ORPHANED], home)
    _section(page, "Kept:", [i for i in report.items if i.eventually is Fate.KEPT], home)
    uncertain = [item for item in report.items if not item.certain]
    _section(page, "Uncertain:", uncertain, home, "yellow")
    _show_waves(page, report)
    if not report.next:
        _show_alternatives(page, report)
    if report.backup_obstacle:
        page.say(f"There will be no backup: {report.backup_obstacle}.", "yellow")
    elif report.saves:
        secrets = any(each.resource == SECRETS for each in report.saves)
        lacking = ", but no Secret's data" if secrets else ""
        page.say(f"{count(len(report.saves), 'object is', 'objects are')} saved first{lacking}.")
    if report.gaps:
        page.gaps(report.gaps)
        page.say("So this preview may be incomplete.", "yellow")


def _targets(report: DeleteReport) -> str:
    return report.name or listing(map(str, report.targets))


def _is_noise(item: PreviewItem) -> bool:
    each = item.object
    routine = each.resource.name in _ROUTINE_TYPES or each.label in DEFAULT_OBJECTS
    return routine and item.why != NAMED


def _show_waves(page: Page, report: DeleteReport) -> None:
    if not report.awaits_waves:
        return
    page.blank()
    lead = "Sent now, before Helm takes the rest" if report.next else "Sent in waves"
    page.say(f"{lead}, so that controllers can finish before they go:", "bold")
    for number, wave in enumerate(report.waves, start=1):
        names = listing((each.label for each in wave), len(wave) if page.wide else 2)
        page.say(names, first=f"  Wave {number}: ")


def _show_alternatives(page: Page, report: DeleteReport) -> None:
    blocked = sum(item.outcome is Fate.BLOCKED for item in report.items)
    orphaned = sum(item.eventually is Fate.ORPHANED for item in report.items)
    chosen = Alternative(report.cascade, len(report.doomed), orphaned, blocked)
    containers = all(target.resource in CONTAINERS for target in report.targets)
    page.blank()
    for other in report.alternatives:
        page.say(f"{_difference(other, chosen, containers)}.")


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
    runs = sorted(groups.values(), key=lambda run: (_importance(run[0].object), -len(run)))
    shown, cut = (runs, []) if page.wide else (runs[:_MOST_LINES], runs[_MOST_LINES:])
    # The steps that are left out must leave no hole in the numbers.
    steps = sorted({run[0].step or 0 for run in shown})
    for first, *others in sorted(shown, key=lambda run: run[0].step or 0 if ordered else 0):
        text = first.object.label if first.object.namespace == home else str(first.object)
        text += f" and {len(others):,} more" if others else ""
        text += f": {first.why}" if page.wide or not ordered else ""
        number = steps.index(first.step or 0) + 1 if not page.wide else first.step
        page.say(text, first=f"  {number}. " if ordered else "  ", rest="     ")
    if cut:
        page.say(f"and {sum(map(len, cut)):,} more: see -o wide", first="  ")


def _importance(each: Object) -> int:
    if each.resource in _NOTABLE:
        return _NOTABLE.index(each.resource)
    return len(_NOTABLE) + each.resource.built_in


def _difference(other: Alternative, chosen: Alternative, containers: bool) -> str:
    same = (other.deleted, other.orphaned) == (chosen.deleted, chosen.orphaned)
    text = "the same objects" if same else f"{other.deleted:,}"
    if same and chosen.deleted > 1 and not containers:
        text += {Policy.FOREGROUND: ", dependents first", Policy.BACKGROUND: ", owners first"}.get(
            other.cascade, ""
        )
    text += f" and orphans {other.orphaned:,}" if other.orphaned and not same else ""
    text += f", with {other.blocked:,} waiting" if other.blocked != chosen.blocked else ""
    return f"--cascade={other.cascade} deletes {text}"


def show_result(page: Page, report: DeleteReport, commands: Commands) -> None:
    targets = _targets(report)
    for error in report.errors:
        page.say(error, "red")
    if report.result == "empty":
        page.say(f"Nothing to delete: looked for {report.name or 'those objects'}, and found none.")
    elif report.result == "planned" and not report.waves:
        page.say("Nothing has to go before Helm's uninstall. Nothing was changed.", "green")
    elif report.result == "prepared":
        page.say("What had to go first is gone.", "green")
    elif report.result == "stopped":
        page.say("Stopped there. What its controller needs is still in place.", "bold red")
        show_problems(page, report.remaining)
        page.gaps(report.gaps)
        page.blank()
        page.say("Once that is cleared, run the same delete again to go on.")
    elif report.result == "planned":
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
    if (
        report.next
        and (report.result in ("prepared", "empty") or not report.waves)
        and not report.errors
    ):
        page.say("Helm runs the hooks, deletes the rest and updates its records:")
        page.command(report.next)
    elif report.next and report.result == "planned":
        page.say("After the real run, Helm deletes the rest:")
        page.command(report.next)
    if report.lost:
        names = listing(map(str, report.lost))
        page.say(f"These were meant to survive, but are gone: {names}.", "red")
    if report.journal and report.saved:
        page.say("To see what can be brought back:", "dim")
        page.command(commands.kstale("restore", Path(report.journal).parent.name, "--dry-run"))
    if report.journal and (page.wide or report.errors):
        page.line(f"Journal: {report.journal}")
