"""The table view of `finalizers`: what is stuck, and why."""

import functools
from collections.abc import Sequence

from msgspec.structs import replace

from kstale.model import catalogue
from kstale.model.answers import outermost
from kstale.model.findings import Finding, Removal, roots_of, walk
from kstale.model.objects import Object
from kstale.model.reports.finalizers import FinalizersReport, Stuck
from kstale.model.support.clock import format_duration
from kstale.model.support.commands import Commands
from kstale.model.support.wording import BUT_INCOMPLETE, count, listing
from kstale.output import findings
from kstale.output.page import STYLES, Page, not_allowed, place_of, scope_of

_MOST_LEFTOVERS = 10


_MOST_NAMES = 8


def stuck_headline(report: FinalizersReport) -> str:
    scope, stuck = scope_of(report.namespace), report.stuck
    if stuck:
        problems = len({problem for item in stuck for problem in roots_of(item.causes)})
        place = place_of(report.namespace)
        return (
            f"{count(len(stuck), 'object is', 'objects are')} stuck in {place}, from "
            f"{count(problems, 'root cause')}{not_allowed(report.gaps, report.ignores_forbidden)}"
        )
    wider = "; use -A for all" if report.namespace else ""
    if report.is_incomplete:
        return f"Found nothing stuck in {scope}{BUT_INCOMPLETE}{wider}"
    return f"Nothing is stuck in {scope}{not_allowed(report.gaps, report.ignores_forbidden)}{wider}"


def show_stuck(page: Page, report: FinalizersReport, commands: Commands) -> None:
    if not report.named:
        page.say(stuck_headline(report), f"bold {STYLES[report.health]}")
    else:
        for item in report.items:
            if not item.causes:
                _show_healthy(page, item)
    findings.show_deletions(page, report.stuck, functools.partial(repair_all, commands, report))
    _show_older_than_namespace(page, report.older_than_namespace, commands)
    for note in report.notes:
        page.blank()
        page.say(note, "yellow")
    if report.younger:
        page.blank()
        age = format_duration(report.older_than_seconds)
        page.say(
            f"Left out {count(report.younger, 'deletion')} younger than {age} "
            "(--older-than), or in a grace period."
        )
    page.gaps(report.gaps)


def _show_older_than_namespace(page: Page, objects: Sequence[Object], commands: Commands) -> None:
    if not objects:
        return
    subject = count(len(objects), "object is older than its", "objects are older than their")
    page.blank()
    cause = "An earlier namespace of that name was probably forced away, and left behind"
    page.say(f"{subject} namespace. {cause}:", "yellow")
    shown = objects if page.wide else objects[:_MOST_LEFTOVERS]
    for obj in shown:
        page.line(f"  {obj}")
    if len(shown) < len(objects):
        page.line(f"  and {len(objects) - len(shown):,} more: see -o wide")
    page.say("To see what deleting one would do:")
    first = objects[0]
    page.command(commands.kstale("delete", first.label, "--dry-run", namespace=first.namespace))


def _show_healthy(page: Page, item: Stuck) -> None:
    state = "is not being deleted"
    if item.deleting_seconds is not None:
        state = (
            f"is within its grace period, which ends in {format_duration(-item.deleting_seconds)}"
        )
    held = count(len(item.finalizers), "finalizer") if item.finalizers else "no finalizers"
    page.say(f"{item.object} {state}. It has {held}.", "bold")
    for key in item.finalizers:
        entry = catalogue.look_up(key, item.object.resource)
        managers = item.object.managers_of(key)
        origin = f" Added by {listing(managers)}." if managers else ""
        role = (
            f"Removed by {entry.handler}. Without it, {entry.if_removed}."
            if entry
            else "kstale does not know what it guards."
        )
        page.say(f"{key}: {role}{origin}", first="- ")


# One command that repairs all the objects of a problem.


def repair_all(commands: Commands, report: FinalizersReport, root: Finding) -> Finding:
    """Return a root cause whose offer to remove a finalizer covers every object with that cause."""
    if not (root.remedy.removal and root.finalizer):
        return root
    (problem,) = root.roots
    members = [stuck for stuck in outermost(report.stuck) if problem in stuck.roots]
    causes = walk(cause for member in members for cause in member.causes)
    held = [cause for cause in causes if not cause.causes and problem in cause.roots]
    if len(held) < 2:
        return root
    objects = [member.object for member in members]
    namespaces = {obj.namespace for obj in objects} - {None}
    one_place = len(namespaces) < 2
    namespace = next(iter(namespaces), None) if one_place else None
    key: tuple[str, ...] = ("--finalizer", root.finalizer)
    if one_place and (report.named or len(objects) <= _MOST_NAMES):
        scope = tuple(obj.label for obj in objects)
    else:
        types = {obj.resource.name for obj in objects}
        scope = (*(types if len(types) == 1 else ()), *report.scope_words)
        scope += () if namespace and all(obj.namespace for obj in objects) else ("-A",)
    # Naming the key would also consent to a loss of data in another problem.
    others = roots_of(tuple(cause for item in report.stuck for cause in item.causes)).values()
    if not root.remedy.losses and any(
        cause.remedy.losses and cause.finalizer == root.finalizer for cause in others
    ):
        key = ()
    command = commands.kstale("finalizers", *scope, "--patch", *key, namespace=namespace)
    in_order = sorted(held, key=lambda cause: str(cause.remedy.losses))
    losses = tuple(dict.fromkeys(loss for cause in in_order for loss in cause.remedy.losses))
    all_of_them = "both" if len(held) == 2 else f"all {len(held):,}"
    advice = f"{root.remedy.removal.advice.removesuffix(':')}. This covers {all_of_them} objects:"
    remedy = replace(root.remedy, removal=Removal(advice, command), losses=losses)
    return replace(root, remedy=remedy)
