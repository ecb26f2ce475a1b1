"""One run of a command: its shared flags, its cluster, and its output."""

import functools
import re
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from kstale.cli.flags import CONNECTION_FLAGS
from kstale.cli.terminal import Terminal, is_terminal, width_of
from kstale.kube.cluster import Cluster, Feedback
from kstale.kube.objects import Object
from kstale.kube.options import ConnectionOptions
from kstale.render.documents import to_json, to_yaml
from kstale.render.page import Page
from kstale.support.durations import parse_duration
from kstale.support.errors import RefusedError, UsageError
from kstale.support.wording import printable, public_url

if TYPE_CHECKING:
    from kstale.metrics.sources import SourceOptions


def connection_options(flags: dict[str, Any], *, interactive: bool = True) -> ConnectionOptions:
    given = {
        name: flags[name] for name in CONNECTION_FLAGS if flags.get(name) and name != "verbose"
    }
    given["as_groups"] = tuple(given.get("as_groups", ()))
    if timeout := given.get("request_timeout"):
        # kubectl takes a bare number as seconds.
        given["request_timeout"] = parse_duration(
            timeout + "s" * timeout.isdecimal(), "--request-timeout"
        )
    if not re.fullmatch("[a-z0-9]([-a-z0-9]*[a-z0-9])?", given.get("namespace", "default")):
        raise UsageError(f"-n: {given['namespace']!r} cannot be the name of a namespace")
    return ConnectionOptions(**given, interactive=interactive)


class Invocation:
    def __init__(self, program: str, terminal: Terminal, flags: dict[str, Any]) -> None:
        self.program, self.terminal, self._flags = program, terminal, flags
        self.output: str = flags["output"]
        self.for_people = self.output in ("table", "wide")
        self._options = connection_options(flags)

    @functools.cached_property
    def cluster(self) -> Cluster:
        terminal = self.terminal
        trace = terminal.trace if self._flags["verbose"] else None
        return Cluster(
            self._options, Feedback(terminal.progress, terminal.notice, trace), self.program
        )

    def scope(self, all_namespaces: bool) -> str | None:
        return None if all_namespaces else self.cluster.namespace

    def source_options(self) -> "SourceOptions":
        from kstale.metrics.access import Authentication
        from kstale.metrics.sources import SourceOptions

        flags, headers = self._flags, {}
        for header in flags["metrics_header"] or ():
            # The value may be a secret, so the message does not repeat it.
            if not (match := re.fullmatch(r"([\w!#$%&'*+.^`|~-]+):([ -~]*)", header, re.ASCII)):
                raise UsageError(
                    "--metrics-header: write it as 'Name: value', in ASCII on one line"
                )
            headers[match[1].title()] = match[2].strip()
        if flags["metrics_token_file"] and flags["metrics_use_kubeconfig"]:
            raise UsageError("pass --metrics-token-file or --metrics-use-kubeconfig, not both")
        authentication = Authentication(
            flags["metrics_token_file"],
            flags["metrics_ca"],
            flags["metrics_insecure"],
            headers,
            flags["metrics_use_kubeconfig"],
        )
        urls, pods, matchers = (
            tuple(flags[name] or ()) for name in ("metrics_url", "pod", "match")
        )
        return SourceOptions(urls, pods, flags["prometheus"], matchers, authentication)

    def source_words(self) -> list[str]:
        """The source flags again, less any secret, for a suggested command."""
        words = []
        for name in (
            "metrics_url",
            "pod",
            "prometheus",
            "match",
            "metrics_token_file",
            "metrics_ca",
        ):
            given = self._flags[name] or []
            for value in [given] if isinstance(given, str) else given:
                words += [
                    f"--{name.replace('_', '-')}",
                    public_url(value) if "://" in value else value,
                ]
        switches = ("metrics_insecure", "metrics_use_kubeconfig")
        return words + [f"--{name.replace('_', '-')}" for name in switches if self._flags[name]]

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
        self.terminal.show(self.page(draw, on_stderr=on_stderr), sys.stderr if on_stderr else None)

    def emit(
        self, kind: str, report: Any, draw: Callable[[Page], None], objects: Iterable[Object] = ()
    ) -> None:
        context = self.cluster.target.context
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

    def require_consent_possible(self, yes: bool) -> None:
        if not (yes or is_terminal(sys.stdin)):
            raise UsageError("there is no terminal to confirm on; pass --yes, or try --dry-run")

    def confirm(self, action: str, yes: bool) -> None:
        self.terminal.tell(f"\n{action} on {self.cluster.target}.")
        if not (yes or self.terminal.confirm("Go ahead?")):
            raise RefusedError("declined; nothing was changed")
