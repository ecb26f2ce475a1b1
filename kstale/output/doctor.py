"""The table view of `doctor`: each problem with what it affects, on one screen."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from kstale.model.findings import Remark
from kstale.model.gaps import counted
from kstale.model.limits import JUST_BEFORE
from kstale.model.objects import IGNORE, Ref
from kstale.model.reports import doctor
from kstale.model.support.clock import format_duration
from kstale.model.support.errors import Health
from kstale.model.support.wording import count, cut_at_a_word, ends_of, excerpt, listing
from kstale.output.findings import show_undoing
from kstale.output.page import (
    STYLES,
    Page,
    Span,
    forbidden_types,
    names_in,
    not_allowed,
    place_of,
    what_is_unread,
)

_SCREEN_ROWS, _SCREEN_COLUMNS = 23, 80
_LONGEST_LABEL, _LONGEST_HEADLINE = 36, 350
_INDENT = " " * 10
# Every refusal begins so, and a shortened one should keep what comes next.
_PREAMBLE = re.compile(r'^(Error creating: )?\S+ "[^"]*" is forbidden: ')
_STYLES = {
    doctor.Impact.DOWN: "bold red",
    doctor.Impact.DEGRADED: "red",
    doctor.Impact.STUCK: "yellow",
}


def verdict_of(report: doctor.DoctorReport) -> str:
    if report.items[0].check == doctor.CONNECTION:
        return f"Could not check the cluster at all: {report.items[0].summary}"
    scope = place_of(report.namespace)
    other = ""
    if report.set_aside:
        other = "other " if report.since is None else "new "
    verdict = f"Found no {other}problem in {scope}"
    if report.health is Health.PROBLEM:
        verdict = f"{_tally(report.problems)} in {scope}"
    elif report.health is Health.UNKNOWN:
        verdict += ", but could not check everything"
    elif report.unjudged:
        verdict += f", but could not judge {count(len(report.unjudged), 'object')}"
    elif not (report.set_aside or _worth_a_look(report)):
        verdict = f"Nothing is wrong in {scope}"
    verdict += set_aside_clause(report.set_aside)
    verdict += f", without checking {listing(report.skipped, 8)}" if report.skipped else ""
    verdict += not_allowed(report.gaps, report.ignores_forbidden)
    verdict += f", and the checks {listing(report.left_out, 8)}" if report.left_out else ""
    if _worth_a_look(report) and report.health is not Health.PROBLEM:
        verdict += f"; {_worth_a_look(report)}"
    is_restricted = any(gap.reason == "Forbidden" and not gap.namespace for gap in report.gaps)
    return verdict + ("; use -A for all" if report.namespace and not is_restricted else "")


def _worth_a_look(report: doctor.DoctorReport) -> str:
    """Name what is no problem, and yet not well."""
    clauses = []
    if report.in_doubt:
        clauses.append(f"{listing(map(str, report.in_doubt), 2)} may not be well")
    if paused := report.paused:
        verb = "is" if len(paused) == 1 else "are"
        clauses.append(f"{listing(map(str, paused), 2)} {verb} paused, so a change waits")
    return "; ".join(clauses)


def _tally(problems: Sequence[doctor.Problem]) -> str:
    old = sum(problem.is_old for problem in problems)
    if old == len(problems):
        return f"No new problem, and {old:,} older than a day,"
    new = len(problems) - old
    return (
        f"{count(new, 'new problem')}, and {old:,} older than a day,"
        if old
        else count(new, "problem")
    )


def set_aside_clause(problems: Sequence[doctor.Problem]) -> str:
    """Return the clause of a verdict that counts what was set aside, for each kind of reason."""
    kinds = Counter((problem.set_aside_for or "").partition(":")[0] for problem in problems)
    parts = (
        f"{count(number, 'problem')} {'marked ' if kind == IGNORE else ''}{kind}"
        for kind, number in kinds.items()
    )
    return f", setting aside {listing(parts)}" if kinds else ""


def show_doctor(page: Page, report: doctor.DoctorReport) -> None:
    page.say(verdict_of(report), f"bold {STYLES[report.health]}")
    if not page.has_headers:
        _show_checks(page, report.items)
    if page.wide or not page.has_headers:
        for problem in report.problems:
            _show_problem(page, problem)
    elif report.problems:
        _show_what_fits(page, report)
    _show_set_aside(page, report.set_aside if page.wide else ())
    _show_the_rest(page, report)


def _show_set_aside(page: Page, problems: Sequence[doctor.Problem]) -> None:
    for problem in problems:
        page.blank()
        page.say(f"{_in_brief(problem)} ({problem.set_aside_for})", "dim", "set aside ")


def _show_the_rest(page: Page, report: doctor.DoctorReport) -> None:
    page.blank()
    gaps = report.gaps if page.wide else counted(report.gaps, report.ignores_forbidden)
    if page.wide or not page.has_headers:
        if page.has_headers:
            _show_checks(page, report.items)
        if page.wide and report.unjudged:
            names = listing(map(str, report.unjudged), len(report.unjudged))
            page.say(f"Could not judge {names}.", "yellow")
        page.gaps(gaps)
        return
    refused = [check.check for check in report.items if check.is_forbidden]
    others = [check for check in report.items if not check.is_forbidden]
    if refused or report.left_out:
        others = [
            replace(check, summary=check.without_caveats or check.summary) for check in others
        ]
    unread = [gap for gap in gaps if not (refused and gap.reason in ("Forbidden", "NoEvidence"))]
    if report.problems:
        _sum_up_checks(page, report, others)
        if unread:
            page.say(f"Could not read {listing(names_in(unread), 2)}.", "yellow")
    else:
        # The row of `progress` stays, as it names what is paused or could not be judged.
        undumped = [one for one in others if one.is_undumped and one.check != "progress"]
        _show_checks(page, [check for check in others if check not in undumped])
        if undumped:
            names = ", ".join(check.check for check in undumped)
            page.say(f"The dump has too little to check {names}.", "yellow")
        page.gaps(unread)
    if refused:
        page.say(_for_want_of_rights(report, refused), "yellow")


def _for_want_of_rights(report: doctor.DoctorReport, checks: Sequence[str]) -> str:
    types = listing(forbidden_types(report.gaps), 2)
    text = f"Not fully checked: {', '.join(checks)}. You may not list {types}"
    return text + ("." if report.ignores_forbidden else "; --ignore-forbidden accepts that.")


def _sum_up_checks(page: Page, report: doctor.DoctorReport, checks: Sequence[doctor.Check]) -> None:
    every = (*report.problems, *report.set_aside)
    involved = {check for problem in every for check in problem.checks}
    for status, lead in {
        Health.OK: "Fine",
        Health.UNKNOWN: "Not fully checked (see -o wide)",
    }.items():
        names = [one.check for one in checks if one.status is status and one.check not in involved]
        if names:
            page.say(f"{lead}: {', '.join(names)}.", STYLES[status])
    if report.unjudged:
        unjudged = count(len(report.unjudged), "object")
        page.say(f"Could not judge {unjudged} (see -o wide).", "yellow")
    if clause := _worth_a_look(report):
        page.say(f"Also: {clause}.", "yellow")


def _show_checks(page: Page, checks: Sequence[doctor.Check]) -> None:
    for item in checks:
        page.rows.say(item.summary, STYLES[item.status], f"{item.status.value:<9}{item.check:<13}")
        if item.status is not Health.OK or item.has_more or page.wide:
            page.command(item.next)
            page.blank()


def _show_what_fits(page: Page, report: doctor.DoctorReport) -> None:
    """Fill one screen: the worst problems in full, the next in a line each, then a count.

    Beside new problems, the old ones get one sentence, and only if there is room left.
    """
    problems = [problem for problem in report.problems if not problem.is_old] or report.problems
    older = report.problems[len(problems) :]

    def draw(onto: Page, full: int, brief: int, with_older: bool) -> None:
        for problem in problems[:full]:
            _show_problem(onto, problem)
        onto.blank()
        for problem in problems[full : full + brief]:
            room = (onto.width or _SCREEN_COLUMNS) - len(_INDENT)
            lead = Span(f"{problem.impact:<10}", _STYLES[problem.impact])
            age = f" ({_age_of(problem)})" if problem.is_dated else ""
            onto.line(lead, cut_at_a_word(_for_one_line(problem), room - len(age)) + age)
        if rest := Counter(problem.impact for problem in problems[full + brief :]):
            kinds = ", ".join(f"{number:,} {impact}" for impact, number in rest.items())
            onto.say(f"And {rest.total():,} more ({kinds}). -o wide has them all.")
        elif brief:
            onto.say("-o wide has those in full.", "dim")
        if older and with_older:
            onto.say(_about_the_old(older))

    def fits(full: int, brief: int, with_older: bool = False) -> bool:
        trial = Page(page.width or _SCREEN_COLUMNS)
        trial.say(verdict_of(report))
        draw(trial, full, brief, with_older)
        _show_the_rest(trial, report)
        columns = trial.width or _SCREEN_COLUMNS
        lengths = (sum(len(span.text) for span in line) for line in trial.trimmed().lines)
        return sum(max(1, -(-length // columns)) for length in lengths) <= _SCREEN_ROWS

    # To see that a problem exists matters more than to see its details.
    most = min(len(problems), _SCREEN_ROWS)
    layouts = (
        (full, drawn - full) for drawn in range(most, 0, -1) for full in range(min(drawn, 5), 0, -1)
    )
    full, brief = next((layout for layout in layouts if fits(*layout)), (1, 0))
    draw(page, full, brief, with_older=fits(full, brief, with_older=True))


def _about_the_old(problems: Sequence[doctor.Problem]) -> str:
    refs = (ref for problem in problems for ref in (problem.root.object, *problem.affected))
    homes = sorted({ref.namespace for ref in refs if ref.namespace})
    place = f" in {listing(homes, 2)}" if homes else ""
    age = format_duration(min(problem.old_seconds for problem in problems))
    which = "the newest from" if len(problems) > 1 else "from"
    return f"Older: {count(len(problems), 'problem')}{place}, {which} {age} ago (-o wide)."


def _age_of(problem: doctor.Problem) -> str:
    return format_duration(max(1, problem.since_seconds or 0))


def _in_brief(problem: doctor.Problem) -> str:
    home = problem.root.blamed.namespace if problem.root.blamed else None
    return (f"[{home}] " if home else "") + problem.root.headline


def _for_one_line(problem: doctor.Problem) -> str:
    """Like `_in_brief`, but leave room for the fault: shorten a name, or give a Pod's workload."""
    text, blamed = _in_brief(problem), problem.root.object
    owners = [ref for ref in problem.affected if blamed.name.startswith(f"{ref.name}-")]
    short = excerpt(blamed.label, _LONGEST_LABEL)
    if blamed.kind == "Pod" and owners:
        short = f"{owners[0].name}'s Pod"
    return text.replace(blamed.label, short, 1)


def _show_problem(page: Page, problem: doctor.Problem) -> None:
    page.blank()
    text = problem.root.headline if page.wide else ends_of(problem.root.headline, _LONGEST_HEADLINE)
    page.say(text, _STYLES[problem.impact], f"{problem.impact:<10}")
    for quote in problem.root.quotes[: None if page.wide else 1]:
        said = quote.text if page.wide else ends_of(_PREAMBLE.sub("", quote.text), 130)
        if isinstance(quote, Remark):
            page.say(f"{quote.source}: {said}", "yellow", _INDENT)
        else:
            lead = f"{quote.source}: " if page.wide or " " not in quote.text else ""
            page.say(f'{lead}"{said}"', "yellow", _INDENT)
    page.say(details_of(problem, everything=page.wide), "", _INDENT)
    for command in problem.fix[: None if page.wide else 1]:
        page.command(command)
    show_undoing(page, problem.changes if page.wide else ())


def details_of(problem: doctor.Problem, *, everything: bool = False) -> str:
    """Say what a problem affects, since when, and what changed just before."""
    sentences = []
    if problem.root.blamed and problem.root.blamed.namespace and not problem.affected:
        sentences.append(f"It is in namespace {problem.root.blamed.namespace}.")
    if problem.harms_everything:
        sentences.append("That can harm every workload.")
    for impact in doctor.Impact:
        own = [
            ref
            for ref in problem.affected
            if problem.impacts.get(ref, doctor.Impact.STUCK) is impact
        ]
        if own:
            sentences.append(f"{impact.title()}{_listed(own, everything)}.")
    if problem.is_dated:
        worse = f", and spread {format_duration(max(1, problem.old_seconds))} ago"
        has_spread = (problem.since_seconds or 0) - problem.old_seconds > JUST_BEFORE
        sentences.append(f"It began {_age_of(problem)} ago{worse if has_spread else ''}.")
    elif problem.is_old:
        sentences.append(f"It is at least {format_duration(problem.old_seconds)} old.")
    else:
        sentences.append("Nothing shows when it began.")
    sentences += (f"{change.message}." for change in problem.changes[: None if everything else 1])
    return " ".join(sentences)


def _listed(objects: Sequence[Ref], everything: bool) -> str:
    homes, most = {ref.namespace for ref in objects}, len(objects) if everything else 2
    if len(homes) == 1 and objects[0].namespace:
        return f" in {objects[0].namespace}: {listing((ref.label for ref in objects), most)}"
    return f": {listing(map(str, objects), most)}"


def show_changes(page: Page, changes: doctor.Changes, *, names_contexts: bool) -> None:
    """Show a line for each change. None is wrapped, so that a log can be searched."""

    def line(word: str, style: str, context: str | None, text: str) -> None:
        place = f"{context}: " if names_contexts and context else ""
        page.line(f"{changes.time} ", Span(f"{word:<9}", style), place + text)

    for problem in changes.ended:
        line("ended", "green", problem.context, _in_brief(problem))
    for problem in changes.began:
        text = f"{problem.impact}: {ends_of(problem.root.message)}. {details_of(problem)}"
        line("began", _STYLES[problem.impact], problem.context, text)
        page.command(problem.fix[0])
    for check in changes.items:
        word = "unknown" if check.status is Health.UNKNOWN else "checked"
        line(word, STYLES[check.status], check.context, f"{check.check}: {check.summary}")
    # The line of a connection that has failed says it all.
    if changes.outages is not None and all(
        check.check != doctor.CONNECTION for check in changes.items
    ):
        word, style = ("unknown", "yellow") if changes.outages else ("checked", "green")
        line(word, style, None, what_is_unread(changes.outages))
