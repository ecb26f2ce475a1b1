"""The table view of `finalizers`: what is stuck, and why."""

from collections.abc import Sequence

from kstale.causes.report import FinalizersReport, Stuck, group_problems
from kstale.controllers import catalogue
from kstale.model.causes import Cause, roots_of
from kstale.render.page import STYLES, Page, branches, scope_of
from kstale.support.durations import format_duration
from kstale.support.wording import count, listing

_MOST_PROBLEMS = 10
_MOST_BRANCHES = 6

Alike = Sequence[Cause]


def stuck_headline(report: FinalizersReport) -> str:
    scope, stuck = scope_of(report.namespace), report.stuck
    if stuck:
        problems = len({problem for item in stuck for problem in roots_of(item.causes)})
        place = scope if report.namespace else "the cluster"
        return (
            f"{count(len(stuck), 'object is', 'objects are')} stuck in {place}, from "
            f"{count(problems, 'root cause')}"
        )
    partial = " that could be read" if report.gaps else ""
    return f"Nothing{partial} is stuck in {scope}" + (
        "; use -A for all" if report.namespace else ""
    )


def show_stuck(page: Page, report: FinalizersReport) -> None:
    if not report.named:
        page.say(stuck_headline(report), f"bold {STYLES[report.health]}")
    elif not report.stuck:
        _show_healthy(page, report.items[0])
    show_problems(page, report.stuck)
    if report.younger:
        page.blank()
        age = format_duration(report.older_than_seconds)
        page.say(
            f"Left out {count(report.younger, 'deletion')} younger than {age} "
            "(--older-than), or in a grace period."
        )
    page.gaps(report.gaps)


def _show_healthy(page: Page, item: Stuck) -> None:
    state = "is not being deleted"
    if item.deleting_seconds is not None:
        state = (
            f"is within its grace period, which ends in {format_duration(-item.deleting_seconds)}"
        )
    page.say(f"{item.object} {state}. It has {count(len(item.finalizers), 'finalizer')}.", "bold")
    for key in item.finalizers:
        entry = catalogue.look_up(key)
        managers = [manager for added, manager in item.object.added_by if added == key]
        origin = f" Added by {listing(managers)}." if managers else ""
        role = (
            f"Removed by {entry.handler}. Without it, {entry.if_removed}."
            if entry
            else "Not in the catalogue."
        )
        page.say(f"{key}: {role}{origin}", first="- ")


def show_problems(page: Page, items: list[Stuck]) -> None:
    problems = group_problems([item for item in items if item.causes])
    for position, members in enumerate(problems):
        page.blank()
        if position == _MOST_PROBLEMS and not page.wide:
            page.say(f"And {count(len(problems) - position, 'more problem')}: see -o wide.")
            return
        _show_problem(page, members)
    if waiting := [item for item in items if not item.causes]:
        page.blank()
        page.say(f"Not stuck, but not gone yet: {listing(str(item.object) for item in waiting)}.")


def _show_problem(page: Page, members: list[Stuck]) -> None:
    first = max(
        members, key=lambda item: (sum(c.size for c in item.causes), item.deleting_seconds or 0)
    )

    def fold(causes: Sequence[Cause]) -> list[Alike]:
        groups: dict[object, list[Cause]] = {}
        for cause in causes:
            key = (cause.reason, cause.object.kind, frozenset(cause.roots))
            groups.setdefault(cause if page.wide else key, []).append(cause)
        folded: list[Alike] = list(groups.values())
        return folded

    top: Alike = [Cause("", first.object.ref, _opening(first), causes=first.causes)]
    for lead, rest, alike in branches(top, lambda alike: fold(alike[0].causes)):
        more = f" (and {len(alike) - 1:,} more like it)" if len(alike) > 1 else ""
        style = "bold" if alike is top else "" if alike[0].causes else "red"
        page.say(alike[0].message + more, style, lead, rest)
    if others := [str(item.object) for item in members if item is not first]:
        page.say(f"The same holds {listing(others, len(others) if page.wide else 2)}.")
    show_fixes(page, list(roots_of(first.causes).values()))


def _opening(item: Stuck) -> str:
    if item.deleting_seconds is None:
        return f"{item.object} is left over"
    age = format_duration(item.deleting_seconds)
    return (
        f"{item.object} is {age} past its grace period"
        if item.object.grace
        else f"{item.object} has been deleting for {age}"
    )


def show_fixes(page: Page, roots: Sequence[Cause]) -> None:
    fixes = list(dict.fromkeys((root.advice, root.fix) for root in roots if root.advice))
    for advice, commands in fixes if page.wide else fixes[:_MOST_BRANCHES]:
        page.blank()
        page.say(advice)
        for command in commands:
            page.command(command)
    if len(fixes) > _MOST_BRANCHES and not page.wide:
        page.say(
            f"And {count(len(fixes) - _MOST_BRANCHES, 'more fix', 'more fixes')}: see -o wide."
        )
