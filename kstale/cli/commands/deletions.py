"""Which deletions `finalizers` looks at, and how `--watch` follows them until none is left."""

import contextlib
import gc
import sys
from collections.abc import Iterator, Sequence

from msgspec import Struct

from kstale.cli.invocation import Invocation
from kstale.cli.parsing import values
from kstale.cli.terminal import is_terminal
from kstale.cluster.view import View
from kstale.diagnose.finalizers import diagnosis
from kstale.model import findings
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap, Missing, counted
from kstale.model.objects import Object
from kstale.model.reports.finalizers import FinalizersReport
from kstale.model.resources import NAMESPACES
from kstale.model.support.clock import clock, utc_now
from kstale.model.support.errors import Health, KstaleError, UsageError
from kstale.model.support.wording import BUT_INCOMPLETE, listing, printable
from kstale.output import documents, finalizers
from kstale.output.page import Page, scope_of, what_is_unread

_ROUND = 2.0
# For how long the watch goes on while it can see none of what it follows. A restarting API server
# can refuse requests for a moment, and be away for minutes.
_PATIENCE_IF_REFUSED, _PATIENCE_IN_AN_OUTAGE = 10.0, 300.0
_REFUSALS = ("Forbidden", "Unauthorized")


class Selection:
    def __init__(
        self,
        invocation: Invocation,
        words: Sequence[str],
        *,
        all_namespaces: bool,
        selector: str | None,
        older_than: float,
        logs: bool,
        ignores_forbidden: bool,
    ) -> None:
        self._invocation = invocation
        self._all_namespaces = all_namespaces
        self._selector = selector
        self._older_than = older_than
        self._logs = logs
        self._ignores_forbidden = ignores_forbidden
        self._type, self.names = values.type_or_names(words, selector)
        self._named: list[Object] | None = None
        self._not_found: list[str] = []
        if self._type is not None and (not self._type or "," in self._type):
            raise UsageError("finalizers takes one type; with none, it looks at all")

    def diagnose(self, view: View) -> FinalizersReport:
        """Diagnose the selection. From the second call on, a named object may have gone."""
        invocation = self._invocation
        live = invocation.live_questions(logs=self._logs)
        if not self.names:
            only = (
                view.resources.resolve(self._type, invocation.terminal.notice)
                if self._type
                else None
            )
            namespace = invocation.scope(self._all_namespaces)
            report = diagnosis.diagnose_scope(
                view, namespace, self._older_than, self._selector, live, only
            )
            report.ignores_forbidden = self._ignores_forbidden
            return report
        if self._named is None:
            self._named = self._look_up(view)
        current = view.current(self._named).values()
        report = diagnosis.diagnose_named(
            view, [obj for obj in current if isinstance(obj, Object)], live
        )
        # A person has read these on stderr.
        report.notes += () if invocation.for_people else self._not_found
        return report

    def _look_up(self, view: View) -> list[Object]:
        """Find the named objects. As in kubectl, one wrong name does not stop the others."""
        invocation = self._invocation
        found, failures = invocation.look_up(view, self.names, all_namespaces=self._all_namespaces)
        if not found:
            raise KstaleError("\nerror: ".join(not_found.message for not_found in failures))
        for not_found in failures:
            invocation.terminal.tell(f"error: {not_found.message}")
        self._not_found = [not_found.message for not_found in failures]
        return found

    def overall(self, health: Health) -> Health:
        """Return the final health, which is at best unknown if some name was not found."""
        return Health.UNKNOWN if self._not_found and health is Health.OK else health


class _Round(Struct):
    report: FinalizersReport
    changes: list[tuple[Object, str]]
    """Each object whose state is new, with that state in words."""
    finished: bool
    gaps_changed: bool
    out_of_sight: list[Object]
    """Those that were being deleted when they could last be read."""


def follow_teardown(invocation: Invocation, selection: Selection) -> Health:
    commands = invocation.cluster.commands
    if not (invocation.for_people and is_terminal(sys.stdout)):
        for latest in _rounds(invocation, selection):
            _print_changes(invocation, latest)
        return _ending(invocation, latest)

    def draw(page: Page) -> None:
        page.say(f"{invocation.cluster.context} at {utc_now('%H:%M:%S')} UTC; Ctrl-C ends", "dim")
        if not latest.finished:
            finalizers.show_stuck(page, latest.report, commands)

    with invocation.terminal.live() as update:
        for latest in _rounds(invocation, selection):  # noqa: B007
            update(invocation.page(draw))
    return _ending(invocation, latest)


def _rounds(invocation: Invocation, selection: Selection) -> Iterator[_Round]:
    cluster = invocation.cluster
    known: dict[str, tuple[Object, object]] = {}
    failures: set[tuple[str, str]] = set()
    last_seen = clock.monotonic()
    while True:
        started, view = clock.monotonic(), cluster.view()
        report = selection.diagnose(view)
        changes = []
        leaving = {
            stuck.object.uid: stuck
            for stuck in report.items
            if stuck.causes or stuck.object.deleting
        }
        for uid, item in leaving.items():
            # Ages move in every round, so the roots are compared, and not their words.
            roots = findings.roots_of(item.causes)
            if uid not in known or known[uid][1] != roots.keys():
                reasons = listing(root.headline for root in roots.values())
                changes.append(
                    (item.object, f"waits: {reasons}" if roots else "is in its grace period")
                )
            known[uid] = (item.object, set(roots))
        # Not being listed is not being gone.
        unlisted = [obj for uid, (obj, _) in known.items() if uid not in leaving]
        unread: dict[str, Gap] = {}
        for uid, found in view.read_again(unlisted).items():
            if isinstance(found, Missing):
                changes.append((known.pop(uid)[0], "is gone"))
            elif isinstance(found, Gap):
                unread[uid] = found
        report.gaps = list(dict.fromkeys([*report.gaps, *unread.values()]))
        blinding = [*unread.values(), *filter(_may_pass, report.gaps)]
        if len(unread) < len(known) or not blinding:
            last_seen = clock.monotonic()
        is_refused = all(gap.reason in _REFUSALS for gap in blinding)
        patience = _PATIENCE_IF_REFUSED if is_refused else _PATIENCE_IN_AN_OUTAGE
        gives_up = clock.monotonic() - last_seen > patience
        finished = gives_up or not (known or report.younger or blinding)
        earlier, failures = failures, {(gap.resource, gap.reason) for gap in report.gaps}
        out_of_sight = [known[uid][0] for uid in unread]
        yield _Round(report, changes, finished, failures != earlier, out_of_sight)
        if finished:
            return
        gc.collect()  # It is tuned for scans, and would let rounds of garbage pile up.
        took = clock.monotonic() - started
        clock.sleep(max(_ROUND - took, took))
        with contextlib.suppress(RequestError):
            cluster.reader.rediscover()


def _may_pass(gap: Gap) -> bool:
    """Tell whether a failed list is worth another round. A type can answer 503 for ever."""
    return gap.reason in ("Timeout", "Unreachable", "ConnectionLost", "Skipped")


def _print_changes(invocation: Invocation, latest: _Round) -> None:
    terminal, context = invocation.terminal, invocation.cluster.context.name
    if latest.gaps_changed and not latest.finished:
        terminal.trace(f"{utc_now()} {what_is_unread(latest.report.gaps)}")
    if not (latest.changes or latest.finished or latest.gaps_changed):
        return
    if invocation.output == "json":
        terminal.write(documents.to_json("FinalizersReport", context, latest.report, one_line=True))
    elif invocation.output == "yaml":
        terminal.write("---\n" + documents.to_yaml("FinalizersReport", context, latest.report))
    elif invocation.printer:
        invocation.emit("FinalizersReport", latest.report, lambda _page: None)
    else:
        for obj, state in latest.changes:
            line = (
                obj.ref.full_label if invocation.output == "name" else f"{utc_now()} {obj} {state}"
            )
            terminal.write(printable(line) + "\n")


def _ending(invocation: Invocation, last: _Round) -> Health:
    # The namespace that was watched is expected to go.
    gaps = [
        gap
        for gap in last.report.gaps
        if not (gap.reason == "NotFound" and gap.resource == NAMESPACES.name and last.changes)
    ]

    def draw(page: Page) -> None:
        place = f"in {scope_of(last.report.namespace)}"
        scope = "among the named objects" if last.report.named else place
        if last.out_of_sight:
            names = listing(map(str, last.out_of_sight))
            page.say(f"Gave up: {names} can no longer be read, and may still be there.", "bold")
        elif gaps:
            page.say(f"Found no more deletions {scope}{BUT_INCOMPLETE}.", "bold")
        else:
            page.say(f"Nothing is still being deleted {scope}.", "bold")
        page.gaps(gaps)

    invocation.show(draw, on_stderr=not invocation.for_people)
    ignores = last.report.ignores_forbidden and not last.report.is_blind
    return Health.of(problem=False, unknown=bool(last.out_of_sight or counted(gaps, ignores)))
