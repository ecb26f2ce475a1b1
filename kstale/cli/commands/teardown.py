"""`finalizers --watch`: following deletions until none is left."""

import contextlib
import gc
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kstale.cli.commands.selection import Selection
from kstale.cli.invocation import Invocation
from kstale.cli.terminal import is_terminal
from kstale.finalizers.report import FinalizersReport
from kstale.model.causes import roots_of
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap, Missing, counted
from kstale.model.objects import Object
from kstale.model.resources import NAMESPACES
from kstale.render.documents import to_json, to_yaml
from kstale.render.finalizers import show_stuck
from kstale.render.page import Page, scope_of
from kstale.support.durations import utc_now
from kstale.support.errors import Health
from kstale.support.wording import BUT_INCOMPLETE, listing, printable, sentence

_ROUND = 2.0


@dataclass
class _Round:
    report: FinalizersReport
    changes: list[tuple[Object, str]]
    """Each object whose state is new, with that state in words."""
    finished: bool


def follow_teardown(invocation: Invocation, selection: Selection) -> Health:
    commands = invocation.cluster.commands
    if not (invocation.for_people and is_terminal(sys.stdout)):
        for latest in _rounds(invocation, selection):
            _print_changes(invocation, latest)
        return _ending(invocation, latest)

    def draw(page: Page) -> None:
        page.say(f"{invocation.cluster.context} at {utc_now('%H:%M:%S')} UTC; Ctrl-C ends", "dim")
        if not latest.finished:
            show_stuck(page, latest.report, commands)

    with invocation.terminal.live() as update:
        for latest in _rounds(invocation, selection):  # noqa: B007
            update(invocation.page(draw))
    return _ending(invocation, latest)


def _rounds(invocation: Invocation, selection: Selection) -> Iterator[_Round]:
    cluster = invocation.cluster
    known: dict[str, tuple[Object, object]] = {}
    while True:
        started, view = time.monotonic(), cluster.view()
        report = selection.diagnose(view)
        changes = []
        leaving = {i.object.uid: i for i in report.items if i.causes or i.object.deleting}
        for uid, item in leaving.items():
            # Ages move in every round, so the roots are compared, and not their words.
            roots = roots_of(item.causes)
            if uid not in known or known[uid][1] != roots.keys():
                reasons = listing(root.headline for root in roots.values())
                changes.append(
                    (item.object, f"waits: {reasons}" if roots else "is in its grace period")
                )
            known[uid] = (item.object, set(roots))
        # Not being listed is not being gone.
        unlisted = [each for uid, (each, _) in known.items() if uid not in leaving]
        for uid, found in view.read_again(unlisted).items():
            if isinstance(found, Missing):
                changes.append((known.pop(uid)[0], "is gone"))
        finished = not (known or report.younger or _may_pass(report.gaps))
        yield _Round(report, changes, finished)
        if finished:
            return
        gc.collect()  # It is tuned for scans, and would let rounds of garbage pile up.
        took = time.monotonic() - started
        time.sleep(max(_ROUND - took, took))
        with contextlib.suppress(RequestError):
            cluster.reader.rediscover()


def _may_pass(gaps: Iterable[Gap]) -> bool:
    """An outage is worth another round. A lack of rights is not."""
    return any(
        gap.reason in ("Timeout", "Unreachable", "ConnectionLost", "Skipped") for gap in gaps
    )


def _print_changes(invocation: Invocation, latest: _Round) -> None:
    terminal, context = invocation.terminal, invocation.cluster.context.name
    for gap in latest.report.gaps:
        if _may_pass([gap]):
            terminal.notice(
                sentence(f"could not read everything, and will try again: {gap.reason}")
            )
    if not (latest.changes or latest.finished):
        return
    if invocation.output == "json":
        terminal.write(to_json("FinalizersReport", context, latest.report, one_line=True))
    elif invocation.output == "yaml":
        terminal.write("---\n" + to_yaml("FinalizersReport", context, latest.report))
    elif invocation.printer:
        invocation.emit("FinalizersReport", latest.report, lambda _page: None)
    else:
        for each, state in latest.changes:
            line = (
                each.ref.full_label
                if invocation.output == "name"
                else f"{utc_now('%Y-%m-%dT%H:%M:%SZ')} {each} {state}"
            )
            terminal.write(printable(line) + "\n")


def _ending(invocation: Invocation, last: _Round) -> Health:
    # The namespace that was watched is expected to go.
    gaps = [
        g
        for g in last.report.gaps
        if not (g.reason == "NotFound" and g.resource == NAMESPACES.name and last.changes)
    ]

    def draw(page: Page) -> None:
        place = f"in {scope_of(last.report.namespace)}"
        scope = "among the named objects" if last.report.named else place
        if gaps:
            page.say(f"Found no more deletions {scope}{BUT_INCOMPLETE}.", "bold")
        else:
            page.say(f"Nothing is still being deleted {scope}.", "bold")
        page.gaps(gaps)

    invocation.show(draw, on_stderr=not invocation.for_people)
    ignores = last.report.ignores_forbidden and not last.report.is_blind
    return Health.of(problem=False, unknown=bool(counted(gaps, ignores)))
