"""One run of a command: its shared flags, its cluster, and its output."""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kstale.cli.parsing.connection import connection_options
from kstale.cli.terminal import Terminal, is_terminal, width_of
from kstale.cluster.connection import Cluster, Feedback
from kstale.cluster.view import View
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.render.documents import to_json, to_yaml
from kstale.render.page import Page
from kstale.support.errors import KstaleError, RefusedError, UsageError
from kstale.support.wording import printable


class Invocation:
    def __init__(
        self, program: str, terminal: Terminal, public_words: Sequence[str], flags: dict[str, Any]
    ) -> None:
        self.program = program
        self.terminal = terminal
        self.command_line = [*program.split(), *public_words]
        """Without credentials."""
        self.flags = flags
        self.output: str = flags["output"]
        self.for_people = self.output in ("table", "wide")
        self._options = connection_options(flags)

    @functools.cached_property
    def cluster(self) -> Cluster:
        terminal = self.terminal
        trace = terminal.trace if self.flags["verbose"] else None
        return Cluster(
            self._options, Feedback(terminal.progress, terminal.notice, trace), self.program
        )

    def scope(self, all_namespaces: bool) -> str | None:
        return None if all_namespaces else self.cluster.namespace

    def find(
        self, view: View, pairs: Sequence[tuple[str, str]], *, all_namespaces: bool = False
    ) -> list[Object]:
        """The objects with these types and names, each once."""
        wanted = []
        for kind, name in pairs:
            resource = view.resources.resolve(kind, self.terminal.notice)
            if all_namespaces and resource.namespaced:
                raise UsageError(
                    "an object cannot be found by name across namespaces; use -n, not -A"
                )
            wanted.append(
                (resource, (self.cluster.namespace if resource.namespaced else None, name))
            )
        objects = {}
        for (resource, (namespace, name)), found in view.confirm(wanted).items():
            if isinstance(found, Gap):
                raise KstaleError(f"cannot read {resource.name}/{name}: {found.message}")
            if isinstance(found, Missing):
                place = f" in namespace {namespace}" if namespace else ""
                raise KstaleError(
                    f"{resource.name}/{name} does not exist{place} on {self.cluster.context}"
                )
            objects[found.uid] = found
        return list(objects.values())

    def page(self, draw: Callable[[Page], None], *, on_stderr: bool = False) -> Page:
        page = Page(width_of(sys.stderr if on_stderr else sys.stdout), wide=self.output == "wide")
        draw(page)
        while page.lines and not page.lines[-1]:
            page.lines.pop()
        return page

    def show_plan(self, draw: Callable[[Page], None], *, will_ask: bool) -> None:
        """On stdout only if that is for a person, and whoever is asked can see it there."""
        hidden = will_ask and not is_terminal(sys.stdout)
        self.show(draw, on_stderr=hidden or not self.for_people)

    def show(self, draw: Callable[[Page], None], *, on_stderr: bool = False) -> None:
        show = self.terminal.show_on_stderr if on_stderr else self.terminal.show
        show(self.page(draw, on_stderr=on_stderr))

    def emit(
        self, kind: str, report: Any, draw: Callable[[Page], None], objects: Iterable[Object] = ()
    ) -> None:
        context = self.cluster.context.name
        if self.for_people:
            self.show(draw)
        elif self.output == "name":
            self.emit_text(
                "".join(f"{printable(o.label)}\n" for o in dict.fromkeys(objects)), report
            )
        else:
            self.terminal.write(
                (to_json if self.output == "json" else to_yaml)(kind, context, report)
            )

    def emit_text(self, text: str, report: Any) -> None:
        """For formats that have no place for gaps, which then go to stderr."""
        self.terminal.write(text)
        self.show(lambda page: page.gaps(report.gaps), on_stderr=True)

    def require_consent_possible(self, yes: bool, *, stdin_is_taken: bool = False) -> None:
        if not (yes or self.terminal.find_keyboard(stdin_is_taken=stdin_is_taken)):
            raise UsageError("there is no terminal to confirm on; pass --yes, or try --dry-run")
        if not (yes or self.terminal.has_stderr):
            raise UsageError("the prompt goes to stderr, which is closed")

    def confirm(self, action: str, yes: bool) -> None:
        self.terminal.tell(f"\n{action} on {self.cluster.context}.")
        if not (yes or self.terminal.confirm("Go ahead?")):
            raise RefusedError("declined; nothing was changed")
