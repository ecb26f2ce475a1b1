"""The table views of `why` and `wait`: the verdict, each chain of causes once, and what to do."""

from collections import Counter
from collections.abc import Sequence

from kstale.model.answers import Answer, State
from kstale.model.findings import roots_of
from kstale.model.gaps import NOT_FOUND, counted
from kstale.model.reasons import Reason
from kstale.model.reports.why import Result, WaitReport, WhyReport
from kstale.model.support.clock import format_duration
from kstale.model.support.commands import Commands
from kstale.model.support.wording import count, excerpt, listing
from kstale.output import finalizers, findings
from kstale.output.page import STYLES, Page, Span, forbidden_types, not_allowed

_MOST_LINES = 8
_MOST_NOTES = 6


_MOST_ROWS = 15
_MOST_TREES = 3


def show_why(page: Page, report: WhyReport, commands: Commands, what: str | None = None) -> None:
    """Show a report. `what` describes the objects, unless just one was asked for by name."""
    if what is None and report.deletion:
        finalizers.show_stuck(page, report.deletion, commands)
        return
    if what is None:
        findings.show_answer(page, report.items[0])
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
    states = Counter(answer.state for answer in report.items)
    if not states:
        return f"There are none of {what}"
    parts = [f"{states[state]:,} {state}" for state in State if states[state]]
    if missing := sum(gap.reason == NOT_FOUND for gap in report.gaps):
        parts.insert(0, f"{missing:,} missing")
    return f"Of {what}: {', '.join(parts)}"


def show_answers(page: Page, answers: Sequence[Answer]) -> None:
    """Show a tree for each distinct fault, and a line for what is under way or unknown."""
    findings.show_problems(page, [answer for answer in answers if answer.is_trouble])
    page.blank()
    _show_the_calm(page, [answer for answer in answers if not answer.is_trouble])


def _show_the_calm(page: Page, answers: Sequence[Answer]) -> None:
    def lacks_a_status(answer: Answer) -> bool:
        return [cause.reason for cause in answer.causes] == [Reason.NO_STATUS]

    open_ones = [answer for answer in answers if answer.causes and not lacks_a_status(answer)]
    shown = open_ones if page.wide else open_ones[:_MOST_LINES]
    for answer in shown:
        root = next(iter(roots_of(answer.causes).values()))
        above = (
            ""
            if root.object.uid == answer.object.uid
            else f"{answer.title or answer.object.label}: "
        )
        style = "yellow" if answer.state is State.UNKNOWN else ""
        page.say(above + root.headline, style, f"{answer.state:<13}")
    if len(shown) < len(open_ones):
        page.say(f"And {len(open_ones) - len(shown):,} more: see -o wide.")
    if blank := [answer for answer in answers if lacks_a_status(answer)]:
        page.say(f"Nothing to judge by: {_names(page, blank)}.", "yellow")
    if leaving := [answer for answer in answers if answer.state is State.DELETING]:
        page.say(f"On the way out: {_names(page, leaving)}.")
    if page.wide and (settled := [answer for answer in answers if answer.state is State.SETTLED]):
        page.say(f"Settled: {_names(page, settled)}.", "green")


def _names(page: Page, answers: Sequence[Answer]) -> str:
    return findings.names_of(page, answers, answers[0].object.namespace)


# The views of `wait`: while it lasts, and how it ended.


def in_a_line(answer: Answer, *, with_namespace: bool) -> str:
    home = f"[{answer.object.namespace}] " if with_namespace and answer.object.namespace else ""
    if not answer.causes:
        return home + answer.object.label
    top, root = answer.causes[0], next(iter(roots_of(answer.causes).values()))
    return home + (top.headline if root is top else f"{top.headline}: {root.headline}")


def is_spread(answers: Sequence[Answer]) -> bool:
    return len({answer.object.namespace for answer in answers} - {None}) > 1


def show_progress(page: Page, answers: Sequence[Answer], waited: float) -> None:
    awaited = [answer for answer in answers if answer.state is not State.SETTLED]
    awaited.sort(key=lambda answer: list(State).index(answer.state))
    done = len(answers) - len(awaited)
    page.say(f"{done:,} of {count(len(answers), 'object')} settled after {int(waited)}s", "bold")
    for answer in awaited[:_MOST_ROWS]:
        state = Span(f"{answer.state:<13}", "red" if answer.is_trouble else "yellow")
        page.line(
            state,
            excerpt(
                in_a_line(answer, with_namespace=is_spread(answers)),
                max((page.width or 80) - 14, 20),
            ),
        )
    if len(awaited) > _MOST_ROWS:
        page.say(f"And {len(awaited) - _MOST_ROWS:,} more.")


def _verdict_of_wait(report: WaitReport) -> str:
    settled = sum(answer.state is State.SETTLED for answer in report.items)
    after, total = format_duration(max(1, report.waited_seconds)), len(report.items)
    done = f"{settled:,} of {count(total, 'object')} settled"
    if report.result is Result.SETTLED and total == 1:
        done = f"{report.items[0].object} is settled"
    elif report.result is Result.UNKNOWN and settled == total:
        absent = sum(gap.reason == NOT_FOUND for gap in report.gaps)
        done = (
            f"{count(absent, 'object is', 'objects are')} missing"
            if absent
            else "not all could be read"
        )
    elif report.result is Result.TIMEOUT and settled == total:
        done = "all is settled now, but not yet for the whole soak"
    elif total == 1 and report.items[0].title:
        done = "Helm has not finished"
    verdict = {
        Result.SETTLED: "Done",
        Result.FAILED: "Gave up",
        Result.TIMEOUT: "Timed out",
        Result.UNKNOWN: "Could not tell",
    }[report.result]
    return f"{verdict} after {after}: {done}{not_allowed(report.gaps, report.ignores_forbidden)}"


def show_wait(page: Page, report: WaitReport) -> None:
    awaited = [answer for answer in report.items if answer.state is not State.SETTLED]
    page.say(_verdict_of_wait(report), f"bold {STYLES[report.health]}")
    # What was merely under way is the whole story of a timeout.
    if not any(answer.is_trouble for answer in awaited):
        for answer in awaited[:_MOST_TREES]:
            page.blank()
            findings.show_answer(page, answer)
        awaited = awaited[_MOST_TREES:]
    show_answers(page, awaited)
    absences = [gap.message for gap in report.gaps if gap.reason == NOT_FOUND]
    show_notes(page, [*absences, *report.notes])
    unread = [gap for gap in report.gaps if gap.reason != NOT_FOUND]
    page.gaps(unread if page.wide else counted(unread, ignores_forbidden=True))
    if (types := listing(forbidden_types(unread))) and not report.ignores_forbidden:
        page.say(f"You may not read {types}; --ignore-forbidden accepts that.", "yellow")
