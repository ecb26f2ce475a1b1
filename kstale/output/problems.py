"""Trees of causes, with their quotes and fixes. `why`, `wait` and `finalizers` all draw them here.

A tree has to fit one screen even when thousands of objects are affected. So alike causes share a
line, and where there are still too many, each kind of cause gets a turn.
"""

import functools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from kstale.model.causes import Cause, Quote, roots_of
from kstale.model.documents import loosely
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.finalizers import Stuck, group_problems
from kstale.model.support.durations import format_duration
from kstale.model.support.wording import count, ends_of, listing
from kstale.output.page import Page, branches

_MOST_PROBLEMS = 10
_MOST_BRANCHES = 6
_LOG_MESSAGES = ("msg", "message")
_LOG_ERRORS = ("error", "err")
_LOG_NOISE = (
    *("level", "severity", "ts", "time", "timestamp", "logger", "caller", "stacktrace"),
    *("controller", "controllerGroup", "controllerKind", "reconcileID"),
)

T = TypeVar("T")
Alike = Sequence[Cause]
Widen = Callable[[Sequence[Stuck], Cause], Cause]
"""Makes a root's fix cover all the members of its problem."""


def show_problems(page: Page, items: list[Stuck], widen: Widen = lambda _, root: root) -> None:
    problems = group_problems([item for item in items if item.causes])
    shown = problems
    if len(problems) > _MOST_PROBLEMS and not page.wide:
        shown = varied(_with_new_roots(problems), lambda each: each[0].causes, _MOST_PROBLEMS)
    for members in shown:
        page.blank()
        _show_problem(page, members, widen)
    if len(shown) < len(problems):
        drawn = {members[0].object.uid for members in shown}
        rest = [item for each in problems if each[0].object.uid not in drawn for item in each]
        page.blank()
        page.say(f"Also stuck: {listing((str(item.object) for item in rest), 2)}. See -o wide.")
    if waiting := [item for item in items if not item.causes]:
        page.blank()
        page.say(f"Still on the way out: {listing(str(item.object) for item in waiting)}.")


def _with_new_roots(problems: list[list[Stuck]]) -> Iterator[list[Stuck]]:
    """Yield the problems, except those that the fixes for earlier ones would clear too."""
    known: set[tuple[str, ...]] = set()
    for members in problems:
        roots = roots_of(members[0].causes)
        if not known.issuperset(roots):
            known.update(roots)
            yield members


def _show_problem(page: Page, members: list[Stuck], widen: Widen) -> None:
    first = max(
        members, key=lambda item: (sum(c.size for c in item.causes), item.deleting_seconds or 0)
    )

    top = Cause(Reason.NONE, first.object.ref, _opening(first), causes=first.causes)
    drawn = show_tree(page, top, "bold", "red")
    if others := [str(item.object) for item in members if item is not first]:
        page.say(f"Stuck for the same reason: {listing(others, len(others) if page.wide else 2)}.")
    show_fixes(page, list(roots_of(first.causes).values()), functools.partial(widen, members))
    # Where a chain points to another problem, that problem's command comes last.
    show_fixes(page, [cause for cause in drawn if cause.stands_for and cause.causes])


def show_tree(page: Page, top: Cause, top_style: str, root_style: str) -> list[Cause]:
    """Draw a verdict with the causes below it. Return every cause that a line stands for."""
    drawn: list[Cause] = []
    start: Alike = [top]
    for lead, rest, alike in branches(start, lambda alike: _folded(page, alike[0].causes)):
        cause = alike[0]
        drawn += alike
        distinct = {(other.object, other.headline): other.alike for other in alike}
        others = len(distinct) - 1 + sum(distinct.values())
        more = f" (and {others:,} more like it)" if others else ""
        is_a_root = bool(cause.reason) and not cause.causes
        style = top_style if cause is top else root_style if is_a_root else ""
        page.say(cause.headline + more, style, lead, rest)
        under = "│  " if cause.causes else "  " if cause is top else ""
        show_quotes(page, cause.quotes, rest + under)
    return drawn


def _folded(page: Page, causes: Sequence[Cause]) -> list[Alike]:
    """Group the causes that have the same roots into one branch, and limit the branches."""
    if page.wide:
        return [[cause] for cause in causes]
    groups: dict[object, list[Cause]] = {}
    for cause in causes:
        key = (cause.reason, cause.object.kind, frozenset(cause.roots))
        groups.setdefault(key, []).append(cause)
    if len(groups) <= _MOST_BRANCHES:
        return list(groups.values())
    shown = varied(groups.values(), lambda alike: alike[:1], _MOST_BRANCHES - 1)
    hidden = len(causes) - sum(map(len, shown))
    return [*shown, [Cause(Reason.NONE, causes[-1].object, f"and {hidden:,} more: see -o wide")]]


def varied(items: Iterable[T], causes_of: Callable[[T], Iterable[Cause]], most: int) -> list[T]:
    """Pick at most so many items, letting each kind of root cause take a turn.

    That way a thousand dead Nodes do not hide one webhook.
    """
    seen = Counter[frozenset[str]]()

    def turn(item: T) -> int:
        kind = frozenset(reason for cause in causes_of(item) for reason in cause.root_reasons)
        seen[kind] += 1
        return seen[kind]

    return sorted(items, key=turn)[:most]


def show_quotes(page: Page, quotes: Sequence[Quote], indent: str) -> None:
    shown = set()
    for quote in quotes:
        text = quote.text if page.wide else ends_of(_gist(quote))
        if (quote.source, text) in shown and not page.wide:
            continue
        shown.add((quote.source, text))
        page.say(f'{quote.attribution}: "{text}"', "yellow", indent, indent + "  ")


def _gist(quote: Quote) -> str:
    """Return a quote's text, or of a log line in JSON just the message and the error.

    Such a line ends with a stack trace, so shortening it in the middle would cut out the error.
    """
    fields = loosely(quote.text) if quote.source == "log" else None
    if not isinstance(fields, dict):
        return quote.text
    texts = {key: each for key, each in fields.items() if each and isinstance(each, str)}
    words = [texts[key] for key in (*_LOG_MESSAGES, *_LOG_ERRORS) if key in texts]
    if not any(key in texts for key in _LOG_ERRORS):
        # The cause may then be in any other field.
        rest = {k: v for k, v in fields.items() if v not in words and k not in _LOG_NOISE}
        words += [json.dumps(rest, ensure_ascii=False)] if rest else []
    return ": ".join(words) or quote.text


def _opening(item: Stuck) -> str:
    if item.deleting_seconds is None:
        return f"{item.object} is left over"
    age = format_duration(item.deleting_seconds)
    return (
        f"{item.object} is {age} past its grace period"
        if item.object.grace
        else f"{item.object} has been deleting for {age}"
    )


def show_fixes(
    page: Page, roots: Sequence[Cause], widen: Callable[[Cause], Cause] = lambda root: root
) -> None:
    advised = list({root.remedy: root for root in roots if root.advice}.values())
    shown = advised
    if len(advised) > _MOST_BRANCHES and not page.wide:
        shown = varied(advised, lambda root: [root], _MOST_BRANCHES - 1)
    alike: dict[tuple[str, str], list[Remedy]] = {}
    for root in map(widen, shown):
        alike.setdefault((root.remedy.warning, root.remedy.advice), []).append(root.remedy)
    removals: dict[str, list[str]] = {}
    for (warning, advice), remedies in alike.items():
        for removal in filter(None, (each.removal for each in remedies)):
            removals.setdefault(removal.advice, []).append(removal.command)
        commands = [command for each in remedies for command in each.commands]
        # Each command stands under the sentence that is about it.
        if safeguards := [command for each in remedies for command in each.safeguards]:
            _advise(page, warning, safeguards)
            _advise(page, advice, commands)
        else:
            _advise(page, f"{warning} {advice}".strip(), commands)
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
