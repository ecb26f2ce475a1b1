"""Drawing answers as trees of findings, with their quotes and fixes, for every command.

A tree has to fit one screen even when thousands of objects are affected. So alike causes share a
line, and where there are still too many, each kind of cause gets a turn.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from kstale.model import findings
from kstale.model.answers import Answer, State, group_by_root, outermost
from kstale.model.documents import loosely
from kstale.model.reasons import Reason
from kstale.model.reports.finalizers import Stuck
from kstale.model.support.clock import format_duration
from kstale.model.support.errors import Health
from kstale.model.support.wording import count, ends_of, listing
from kstale.output.page import STYLES, Page, branches

_VERDICTS = {
    State.SETTLED: "{} is settled: it is up to date, and nothing reports trouble",
    State.PROGRESSING: "{} is progressing",
    State.BLOCKED: "{} is blocked",
    State.PAUSED: "{} is paused",
    State.IGNORED: "{} is being ignored",
    State.UNKNOWN: "The state of {} is unknown",
    State.DELETING: "{} is being deleted",
}
_MOST_PROBLEMS = 8
_MOST_BRANCHES = 6
_MOST_CHANGES = 3
_LOG_MESSAGES = ("msg", "message")
_LOG_ERRORS = ("error", "err")
_LOG_NOISE = (
    *("level", "severity", "ts", "time", "timestamp", "logger", "caller", "stacktrace"),
    *("controller", "controllerGroup", "controllerKind", "reconcileID"),
)

T = TypeVar("T")
Alike = Sequence[findings.Finding]
Widen = Callable[[findings.Finding], findings.Finding]
"""Makes a root's fix cover every object that has this root."""


def show_problems(page: Page, answers: Sequence[Answer], widen: Widen = lambda root: root) -> None:
    """Draw one tree for each problem, and name the other objects that have it."""
    problems = group_by_root(answers)
    shown = problems
    if len(problems) > _MOST_PROBLEMS and not page.wide:
        shown = varied(problems, lambda members: members[0].causes, _MOST_PROBLEMS)
    advised: set[findings.Key] = set()
    for first, *others in shown:
        page.blank()
        drawn = _show_tree(page, first)
        if others:
            page.say(f"For the same reason: {names_of(page, others, first.object.namespace)}.")
        _show_changes(page, first.changes)
        show_fixes(page, [root for key, root in first.roots.items() if key not in advised], widen)
        show_undoing(page, first.changes)
        advised.update(first.roots)
        # Where a chain points to another problem, that problem's command comes last.
        show_fixes(page, [cause for cause in drawn if cause.stands_for and cause.causes])
    tops = {members[0].object.uid for members in shown}
    rest = [answer for group in problems if group[0].object.uid not in tops for answer in group]
    if rest:
        page.blank()
        page.say(f"Also in trouble: {names_of(page, rest)}. See -o wide.", "red")


def show_answer(page: Page, answer: Answer) -> None:
    """Draw one answer in any state, with its fixes."""
    _show_tree(page, answer)
    _show_changes(page, answer.changes)
    show_fixes(page, list(answer.roots.values()))
    show_undoing(page, answer.changes)


def _show_changes(page: Page, changes: Sequence[findings.Change]) -> None:
    shown = changes if page.wide else changes[:_MOST_CHANGES]
    if shown:
        page.blank()
        page.say("What changed, which need not be the cause:")
    for change in shown:
        page.say(f"{change.message}.", "", "  ", "    ")
    if hidden := len(changes) - len(shown):
        page.say(f"And {count(hidden, 'earlier change')}: see -o wide.", "", "  ")


def show_undoing(page: Page, changes: Sequence[findings.Change]) -> None:
    """Show how to undo the nearest change that can be undone, or with -o wide each one."""
    ways = list(dict.fromkeys(change.undo for change in changes if change.undo.advice))
    for way in ways if page.wide else ways[:1]:
        _advise(page, way.advice, way.commands)
        _show_for_others(page, [way])


def _show_for_others(page: Page, remedies: Sequence[findings.Remedy]) -> None:
    """Say which right the user lacks, where a command would have stood."""
    rights = dict.fromkeys(remedy.missing_right for remedy in remedies if remedy.for_others)
    if rights:
        onward = "Someone who may can run:" if page.wide else "-o wide has the command to pass on."
        page.say(f"You may not {listing(rights)}. {onward}", "yellow", "  ")
    for remedy in remedies if page.wide else ():
        for command in remedy.for_others:
            page.command(command)


def show_deletions(
    page: Page, deletions: Sequence[Stuck], widen: Widen = lambda root: root
) -> None:
    """Draw what holds these deletions, and name those that nothing holds."""
    show_problems(page, outermost([stuck for stuck in deletions if stuck.causes]), widen)
    if leaving := [str(stuck.object) for stuck in deletions if not stuck.causes]:
        page.blank()
        page.say(f"Still on the way out: {listing(leaving)}.")


def names_of(page: Page, answers: Sequence[Answer], home: str | None = None) -> str:
    """List the answers' objects. Their namespace is left out if they are all in `home`."""
    is_local = all(answer.object.namespace == home for answer in answers)
    names = (answer.object.label if is_local else str(answer.object) for answer in answers)
    return listing(names, len(answers) if page.wide else 4 if is_local else 2)


def _show_tree(page: Page, answer: Answer) -> list[findings.Finding]:
    """Draw a verdict with the findings below it. Return every finding that a line stands for."""
    color = STYLES[Health.of(problem=answer.is_trouble, unknown=answer.state is State.UNKNOWN)]
    quotes = (answer.decided_by,) if answer.decided_by else ()
    top = findings.Finding(
        Reason.NONE, answer.object.ref, _verdict(answer), causes=answer.causes, quotes=quotes
    )
    drawn: list[findings.Finding] = []
    start: Alike = [top]
    for lead, rest, alike in branches(start, lambda alike: _folded(page, alike[0].causes)):
        cause = alike[0]
        drawn += alike
        distinct = {(other.object, other.headline): other.alike for other in alike}
        others = len(distinct) - 1 + sum(distinct.values())
        more = f" (and {others:,} more like it)" if others else ""
        is_a_root = bool(cause.reason) and not cause.causes
        style = f"bold {color}" if cause is top else color if is_a_root else ""
        page.say(cause.headline + more, style, lead, rest)
        under = "│  " if cause.causes else "  " if cause is top else ""
        show_quotes(page, cause.quotes, rest + under)
    return drawn


def _verdict(answer: Answer) -> str:
    if isinstance(answer, Stuck):
        if answer.deleting_seconds is None:
            return f"{answer.object} is left over"
        age = format_duration(answer.deleting_seconds)
        if answer.object.grace:
            return f"{answer.object} is {age} past its grace period"
        return f"{answer.object} has been deleting for {age}"
    verdict = _VERDICTS[answer.state].format(answer.title or answer.object)
    is_lasting = not all(cause.may_pass for cause in answer.causes)
    if answer.is_trouble and is_lasting and answer.state is not State.DELETING:
        verdict += ", and that will not pass by itself"
    return verdict


def _folded(page: Page, causes: Sequence[findings.Finding]) -> list[Alike]:
    """Group the causes that have the same roots into one branch, and limit the branches."""
    if page.wide:
        return [[cause] for cause in causes]
    groups: list[Alike] = [*findings.group_alike(causes)]
    if len(groups) <= _MOST_BRANCHES:
        return groups
    shown = varied(groups, lambda alike: alike[:1], _MOST_BRANCHES - 1)
    hidden = len(causes) - sum(map(len, shown))
    return [
        *shown,
        [findings.Finding(Reason.NONE, causes[-1].object, f"and {hidden:,} more: see -o wide")],
    ]


def varied(
    items: Iterable[T], causes_of: Callable[[T], Iterable[findings.Finding]], most: int
) -> list[T]:
    """Pick at most so many items, letting each kind of root cause take a turn.

    That way a thousand dead Nodes do not hide one webhook.
    """
    seen = Counter[frozenset[str]]()

    def turn(item: T) -> int:
        kind = frozenset(reason for cause in causes_of(item) for reason in cause.root_reasons)
        seen[kind] += 1
        return seen[kind]

    return sorted(items, key=turn)[:most]


def show_quotes(page: Page, quotes: Sequence[findings.Quote], indent: str) -> None:
    shown = set()
    for quote in quotes:
        text = quote.text if page.wide else ends_of(_gist(quote))
        if (quote.source, text) in shown and not page.wide:
            continue
        shown.add((quote.source, text))
        said = text if isinstance(quote, findings.Remark) else f'"{text}"'
        page.say(f"{quote.attribution}: {said}", "yellow", indent, indent + "  ")


def _gist(quote: findings.Quote) -> str:
    """Return a quote's text, or of a log line in JSON just the message and the error.

    Such a line ends with a stack trace, so shortening it in the middle would cut out the error.
    """
    fields = loosely(quote.text) if quote.source == "log" else None
    if not isinstance(fields, dict):
        return quote.text
    texts = {key: value for key, value in fields.items() if value and isinstance(value, str)}
    words = [texts[key] for key in (*_LOG_MESSAGES, *_LOG_ERRORS) if key in texts]
    if not any(key in texts for key in _LOG_ERRORS):
        # The cause may then be in any other field.
        rest = {
            key: value
            for key, value in fields.items()
            if value not in words and key not in _LOG_NOISE
        }
        words += [json.dumps(rest, ensure_ascii=False)] if rest else []
    return ": ".join(words) or quote.text


def show_fixes(
    page: Page, roots: Sequence[findings.Finding], widen: Widen = lambda root: root
) -> None:
    advised = list({root.remedy: root for root in roots if root.advice}.values())
    shown = advised
    if len(advised) > _MOST_BRANCHES and not page.wide:
        shown = varied(advised, lambda root: [root], _MOST_BRANCHES - 1)
    alike: dict[tuple[str, str], list[findings.Remedy]] = {}
    for root in map(widen, shown):
        alike.setdefault((root.remedy.warning, root.remedy.advice), []).append(root.remedy)
    removals: dict[str, list[str]] = {}
    for (warning, advice), remedies in alike.items():
        for removal in filter(None, (remedy.removal for remedy in remedies)):
            removals.setdefault(removal.advice, []).append(removal.command)
        commands = [command for remedy in remedies for command in remedy.commands]
        # Each command stands under the sentence that is about it.
        if safeguards := [command for remedy in remedies for command in remedy.safeguards]:
            _advise(page, warning, safeguards)
            _advise(page, advice, commands)
        else:
            _advise(page, f"{warning} {advice}".strip(), commands)
        _show_for_others(page, remedies)
    # After every cure, so that nobody runs one as the cure's next step.
    for advice, commands in removals.items():
        _advise(page, advice, commands, "red")
    if hidden := len(advised) - len(shown):
        page.blank()
        page.say(f"And {count(hidden, 'more fix', 'more fixes')}: see -o wide.")


def _advise(page: Page, advice: str, commands: Sequence[str], style: str = "") -> None:
    if advice:
        page.blank()
        page.say(advice, style)
    for command in dict.fromkeys(commands):
        page.command(command)
