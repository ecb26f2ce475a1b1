"""The table view of `why`: the verdict, each chain of causes once, and the next command."""

from collections import Counter
from collections.abc import Sequence

from kstale.model.causes import Cause, roots_of
from kstale.model.gaps import NOT_FOUND
from kstale.model.reasons import Reason
from kstale.model.reports.why import Answer, State, WhyReport
from kstale.model.support.commands import Commands
from kstale.model.support.errors import Health
from kstale.model.support.wording import count, listing
from kstale.output.finalizers import show_stuck
from kstale.output.page import STYLES, Page
from kstale.output.problems import show_fixes, show_tree, varied

_VERDICTS = {
    State.SETTLED: "{} is settled: its status is up to date, and nothing reports trouble",
    State.PROGRESSING: "{} is progressing",
    State.BLOCKED: "{} is blocked",
    State.PAUSED: "{} is paused",
    State.IGNORED: "{} is being ignored",
    State.UNKNOWN: "The state of {} is unknown",
    State.DELETING: "{} is being deleted",
}
_MOST_TREES = 8
_MOST_NOTES = 6


def show_why(page: Page, report: WhyReport, commands: Commands, what: str | None = None) -> None:
    """Show a report. `what` describes the objects, unless just one was asked for by name."""
    if what is None and report.deletion:
        show_stuck(page, report.deletion, commands)
        return
    if what is None:
        show_answer(page, report.items[0])
    else:
        page.say(_summary(report, what), f"bold {STYLES[report.health]}")
        show_answers(page, report.items)
    absences = [gap.message for gap in report.gaps if gap.reason == NOT_FOUND]
    show_notes(page, [*absences, *report.notes])
    if report.next:
        page.blank()
        page.say("That says nothing of what is in a namespace. To check that:")
    for command in report.next[: None if page.wide else _MOST_NOTES]:
        page.command(command)
    page.gaps([gap for gap in report.gaps if gap.reason != NOT_FOUND])


def show_notes(page: Page, notes: Sequence[str]) -> None:
    shown = notes if page.wide or len(notes) <= _MOST_NOTES else notes[: _MOST_NOTES - 1]
    page.blank()
    for note in shown:
        page.say(note, "yellow")
    if hidden := len(notes) - len(shown):
        page.say(f"And {count(hidden, 'more note')}: see -o wide.", "yellow")


def _summary(report: WhyReport, what: str) -> str:
    states = Counter(each.state for each in report.items)
    if not states:
        return f"There are none of {what}"
    parts = [f"{states[state]:,} {state}" for state in State if states[state]]
    if missing := sum(gap.reason == NOT_FOUND for gap in report.gaps):
        parts.insert(0, f"{missing:,} missing")
    return f"Of {what}: {', '.join(parts)}"


def show_answers(page: Page, answers: Sequence[Answer]) -> None:
    """Show a tree for each distinct fault, and a line for what is under way or unknown."""
    groups = _by_cause([each for each in answers if each.is_trouble])
    shown = groups
    if len(groups) > _MOST_TREES and not page.wide:
        shown = varied(groups, lambda members: members[0].causes, _MOST_TREES)
    told: set[tuple[str, ...]] = set()
    for first, *others in shown:
        page.blank()
        show_answer(page, first, others, told)
        told.update(roots_of(first.causes))
    drawn = {members[0].object.uid for members in shown}
    rest = [each for members in groups if members[0].object.uid not in drawn for each in members]
    page.blank()
    if rest:
        page.say(f"Also in trouble: {_names(page, rest)}. See -o wide.", "red")
    _show_the_calm(page, [each for each in answers if not each.is_trouble])


def _show_the_calm(page: Page, answers: Sequence[Answer]) -> None:
    def lacks_a_status(answer: Answer) -> bool:
        return [each.reason for each in answer.causes] == [Reason.NO_STATUS]

    open_ones = [each for each in answers if each.causes and not lacks_a_status(each)]
    shown = open_ones if page.wide else open_ones[:_MOST_TREES]
    for each in shown:
        root = next(iter(roots_of(each.causes).values()))
        above = "" if root.object.uid == each.object.uid else f"{each.object.label}: "
        style = "yellow" if each.state is State.UNKNOWN else ""
        page.say(above + root.headline, style, f"{each.state:<13}")
    if len(shown) < len(open_ones):
        page.say(f"And {len(open_ones) - len(shown):,} more: see -o wide.")
    if blank := [each for each in answers if lacks_a_status(each)]:
        page.say(f"Nothing to judge by: {_names(page, blank)}.", "yellow")
    if leaving := [each for each in answers if each.state is State.DELETING]:
        page.say(f"On the way out: {_names(page, leaving)}.")
    if page.wide and (settled := [each for each in answers if each.state is State.SETTLED]):
        page.say(f"Settled: {_names(page, settled)}.", "green")


def _by_cause(answers: Sequence[Answer]) -> list[list[Answer]]:
    """Group answers under the fullest tree that has all their root causes."""
    groups: list[list[Answer]] = []
    by_root: dict[tuple[str, ...], list[Answer]] = {}

    def fullness(answer: Answer) -> tuple[int, int]:
        return len(roots_of(answer.causes)), sum(cause.size for cause in answer.causes)

    for each in sorted(answers, key=fullness, reverse=True):
        roots = list(roots_of(each.causes))
        if all(root in by_root for root in roots):
            by_root[roots[0]].append(each)
        else:
            groups.append([each])
            by_root |= {root: groups[-1] for root in roots if root not in by_root}
    return sorted(groups, key=len, reverse=True)


def _names(page: Page, answers: Sequence[Answer]) -> str:
    is_spread = len({each.object.namespace for each in answers}) > 1
    names = (str(each.object) if is_spread else each.object.label for each in answers)
    return listing(names, len(answers) if page.wide else 4)


def show_answer(
    page: Page,
    answer: Answer,
    alike: Sequence[Answer] = (),
    told: set[tuple[str, ...]] | None = None,
) -> None:
    """Show one object's verdict, causes and fixes. Roots in `told` have had their fixes shown."""
    verdict = _VERDICTS[answer.state].format(answer.object)
    is_gone = answer.state is State.DELETING
    if answer.is_trouble and not is_gone and not all(cause.may_pass for cause in answer.causes):
        verdict += ", and that will not pass by itself"
    is_unknown = answer.state is State.UNKNOWN
    color = STYLES[Health.of(problem=answer.is_trouble, unknown=is_unknown)]
    quotes = (answer.decided_by,) if answer.decided_by else ()
    top = Cause(Reason.NONE, answer.object.ref, verdict, causes=answer.causes, quotes=quotes)
    show_tree(page, top, f"bold {color}", color)
    if alike:
        elsewhere = any(each.object.namespace != answer.object.namespace for each in alike)
        names = _names(page, alike) if not elsewhere else listing(str(e.object) for e in alike)
        page.say(f"For the same reason: {names}.")
    roots = roots_of(answer.causes)
    show_fixes(page, [root for key, root in roots.items() if key not in (told or ())])
