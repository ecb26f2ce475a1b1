"""One run of a command: its shared flags, its cluster, and its output."""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from kstale.cli.parsing import values
from kstale.cli.parsing.flags import SOURCE_FLAGS
from kstale.cli.terminal import Terminal, is_terminal, width_of
from kstale.cluster.connection import Cluster, Feedback
from kstale.cluster.view import View
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.support.clock import format_time
from kstale.model.support.commands import Commands
from kstale.model.support.errors import KstaleError, RefusedError, UsageError
from kstale.model.support.wording import printable
from kstale.output.page import Page

if TYPE_CHECKING:
    from kstale.diagnose.causes.live import LiveQuestions
    from kstale.model.reports.lag import LagReport


class NotFound(NamedTuple):
    """Why an object that the user named is not at hand."""

    message: str
    is_missing: bool
    """False if it could not be read, and may exist."""


class Origin(Struct, frozen=True):
    view: Callable[[], View]
    """Makes a new reading."""
    commands: Commands
    context: str | None
    where: str
    """Such as "on context prod"."""
    whole: bool = False
    """With neither -n nor -A, every namespace is meant."""
    dump: "DumpReader | None" = None

    def absence_of(self, resource: Resource, namespace: str | None, name: str) -> str:
        place = f" in namespace {namespace}" if namespace else ""
        return f"{resource.name}/{name} does not exist{place} {self.where}"


class Invocation:
    def __init__(
        self,
        program: str,
        terminal: Terminal,
        public_words: Sequence[str],
        flags: dict[str, Any],
        *,
        formats: Sequence[str],
        prints_rows: bool,
    ) -> None:
        self.program = program
        self.terminal = terminal
        self.command_line = [*program.split(), *public_words]
        """Without credentials."""
        self.flags = flags
        no_headers: bool = flags["no_headers"]
        self.output, self.printer = values.read_output(
            flags["output"], formats, headers=not no_headers
        )
        self.for_people = self.output in ("table", "wide")
        self.rows_only = prints_rows and no_headers
        self.options = values.connection_options(flags)
        if flags["verbose"]:
            terminal.show_decisions()
        self.reads_a_dump = flags.get("dump") is not None
        self.require_live(
            **{name: flags.get(name) for name in ("context", "server", *SOURCE_FLAGS)}
        )

    @functools.cached_property
    def cluster(self) -> Cluster:
        if self.reads_a_dump:
            raise UsageError("that takes a live cluster, and does not go with --from")
        terminal = self.terminal
        trace = terminal.trace if self.flags["verbose"] else None
        return Cluster(
            self.options, Feedback(terminal.progress, terminal.notice, trace), self.program
        )

    @functools.cached_property
    def origin(self) -> Origin:
        if not self.reads_a_dump:
            return live_origin(self.cluster)
        return dump_origin(self.flags["dump"], self.flags["namespace"], self.program, self.terminal)

    def connect_ahead(self) -> None:
        """Start discovery now, so that it runs while the command imports the rest of its code."""
        if not self.reads_a_dump:
            self.cluster.reader.discover_ahead()

    @property
    def context_name(self) -> str | None:
        """As far as it is known, even where the kubeconfig cannot be used."""
        try:
            return self.origin.context
        except KstaleError:
            return self.options.context

    def require_live(self, **flags: object) -> None:
        """Raise UsageError if any of these flags was given together with --from."""
        for name in (name for name, given in flags.items() if given and self.reads_a_dump):
            raise UsageError(
                f"--{name.replace('_', '-')} takes a live cluster, and --from reads a dump"
            )

    def live_questions(self, *, logs: bool = False) -> "LiveQuestions":
        if dump := self.origin.dump:
            from kstale.diagnose.snapshot.findings import recorded_answers

            return recorded_answers(dump.manifest)
        from kstale.change.engine.runner import removal_dry_run
        from kstale.cluster.connection import read_log, refusals_by
        from kstale.diagnose.causes.live import LiveQuestions

        cluster = self.cluster
        return LiveQuestions(
            removal_dry_run(cluster),
            functools.partial(read_log, cluster) if logs else None,
            is_refused=refusals_by(cluster),
        )

    def measure_lag(self, threshold: float) -> "LagReport":
        """Run one round of `lag` just as that command would, so that the two agree."""
        if dump := self.origin.dump:
            from kstale.diagnose.snapshot.findings import recorded_lag

            return recorded_lag(dump.manifest, self.origin.view(), threshold)
        from kstale.cli.parsing.sources import source_options
        from kstale.cluster.metrics.sources import SourceOptions
        from kstale.lag.monitor import LagMonitor
        from kstale.lag.settings import Settings

        has_flags = SOURCE_FLAGS.keys() <= self.flags.keys()
        options = source_options(self.flags) if has_flags else SourceOptions()
        return LagMonitor(self.cluster, options, Settings(threshold)).measure()

    def scope(self, all_namespaces: bool) -> str | None:
        return None if all_namespaces or self.origin.whole else self.origin.commands.namespace

    def find(
        self, view: View, pairs: Sequence[tuple[str, str]], *, all_namespaces: bool = False
    ) -> list[Object]:
        """Return the objects with these types and names. Raises KstaleError if one is missing."""
        objects, failures = self.look_up(view, pairs, all_namespaces=all_namespaces)
        if failures:
            raise KstaleError(failures[0].message)
        return objects

    def look_up(
        self, view: View, pairs: Sequence[tuple[str, str]], *, all_namespaces: bool
    ) -> tuple[list[Object], list[NotFound]]:
        wanted = []
        for kind, name in pairs:
            resource = view.resources.resolve(kind, self.terminal.notice)
            if all_namespaces and resource.namespaced:
                raise UsageError("to name an object, pass its namespace with -n instead of -A")
            wanted.append((resource, (resource.scope(view.commands.namespace), name)))
        objects, failures = {}, []
        for (resource, (namespace, name)), found in view.confirm(wanted).items():
            if isinstance(found, Gap):
                message = f"cannot read {resource.name}/{name}: {found.message}"
                failures.append(NotFound(message, is_missing=False))
            elif isinstance(found, Missing):
                message = self.origin.absence_of(resource, namespace, name)
                failures.append(NotFound(message, is_missing=True))
            else:
                objects[found.uid] = found
        return list(objects.values()), failures

    def page(self, draw: Callable[[Page], None], *, on_stderr: bool = False) -> Page:
        page = Page(width_of(sys.stderr if on_stderr else sys.stdout), wide=self.output == "wide")
        draw(page)
        return page.trimmed()

    @property
    def hides_details(self) -> bool:
        """Whether the format can leave out why a change failed, which then goes to stderr."""
        return self.output == "name" or self.printer is not None

    def show_plan(self, draw: Callable[[Page], None], *, will_ask: bool) -> None:
        """Show a plan, on stderr if stdout is for a script or is hidden from whoever is asked."""
        hidden = will_ask and not is_terminal(sys.stdout)
        self.show(draw, on_stderr=hidden or not self.for_people)

    def show(self, draw: Callable[[Page], None], *, on_stderr: bool = False) -> None:
        show = self.terminal.show_on_stderr if on_stderr else self.terminal.show
        show(self.page(draw, on_stderr=on_stderr))

    def emit(
        self, kind: str, report: Any, draw: Callable[[Page], None], objects: Iterable[Object] = ()
    ) -> None:
        self._add_file_gaps(report)
        self.emit_for(self.origin.context, kind, report, draw, objects)

    def emit_for(
        self,
        context: str | None,
        kind: str,
        report: Any,
        draw: Callable[[Page], None],
        objects: Iterable[Object] = (),
    ) -> None:
        if self.for_people and self.rows_only:
            self._show_rows(draw)
        elif self.for_people:
            self.show(draw)
        elif self.output == "name":
            self.emit_text(
                "".join(f"{printable(obj.ref.full_label)}\n" for obj in dict.fromkeys(objects)),
                report,
            )
        else:
            self._emit_document(context, kind, report)

    def _emit_document(self, context: str | None, kind: str, report: Any) -> None:
        # It imports every kind of report, which a table does not need.
        from kstale.output import documents

        if self.printer:
            plain, _ = documents.document(kind, context, report)
            self.emit_text(self.printer.render(plain), report)
        elif self.output == "json":
            self.terminal.write(documents.to_json(kind, context, report))
        else:
            self.terminal.write(documents.to_yaml(kind, context, report))

    def _show_rows(self, draw: Callable[[Page], None]) -> None:
        """Print only the rows on stdout, and the verdict, the advice and the gaps on stderr."""
        page = Page(width_of(sys.stderr), wide=self.output == "wide", rows_apart=True)
        draw(page)
        self.terminal.show(page.rows)
        self.terminal.show_on_stderr(page.trimmed())

    def emit_text(self, text: str, report: Any) -> None:
        """Print a format that has no place for gaps, and print the gaps on stderr."""
        self._add_file_gaps(report)
        self.terminal.write(text)
        self.show(lambda page: page.gaps(report.gaps), on_stderr=True)

    def _add_file_gaps(self, report: Any) -> None:
        """Add a dump's unreadable files to a report's gaps, since they might have held anything."""
        if self.reads_a_dump and self.origin.dump:
            report.gaps += [gap for gap in self.origin.dump.file_gaps if gap not in report.gaps]

    def require_consent_possible(self, yes: bool, *, stdin_is_taken: bool = False) -> None:
        if not (yes or self.terminal.find_keyboard(stdin_is_taken=stdin_is_taken)):
            raise UsageError("there is no terminal to confirm on; pass --yes, or try --dry-run")
        if not (yes or self.terminal.has_stderr):
            raise UsageError("the prompt goes to stderr, which is closed")

    def confirm(self, action: str, yes: bool, stakes: Callable[[Page], None] | None = None) -> None:
        """Ask, and raise RefusedError on a no.

        `stakes` repeats the worst of the plan above the question, since its top may have scrolled
        away.
        """
        if stakes and not yes and (page := self.page(stakes, on_stderr=True)).lines:
            page.lines.insert(0, [])
            self.terminal.show_on_stderr(page)
        self.terminal.tell(f"\n{action} on {self.cluster.context}.")
        if not (yes or self.terminal.confirm("Go ahead?")):
            raise RefusedError("declined; nothing was changed")


# What a command reads: a live cluster, or a dump. Only the first can be written to.


if TYPE_CHECKING:
    from kstale.cluster.dumps.reader import DumpReader


def live_origin(cluster: Cluster) -> Origin:
    return Origin(cluster.view, cluster.commands, cluster.context.name, f"on {cluster.context}")


def dump_origin(path: str, namespace: str | None, program: str, terminal: Terminal) -> Origin:
    from kstale.cluster.dumps.reader import DumpReader

    if not path:
        raise UsageError("--from needs a file or a folder")
    reader = DumpReader(path, functools.partial(terminal.progress_bar, "Reading"))
    manifest = reader.manifest
    context = manifest.context if manifest else None
    # A suggested command must not land on whichever context its reader has current.
    connection = ("--context", context or "THE-DUMPED-CLUSTER")
    commands = Commands(program, connection, namespace or reader.namespace, dump=path)
    of = f" of context {context}" if context else ""
    dated = f", as of {format_time(reader.now())}" if reader.now() else ""
    terminal.notice(f"Reading the {'snapshot' if manifest else 'dump'} {path}{of}{dated}.")
    return Origin(
        view=lambda: View(reader, commands, terminal.progress),
        commands=commands,
        context=context,
        where=f"in the dump {path}",
        whole=namespace is None and (manifest is None or manifest.all_namespaces),
        dump=reader,
    )
