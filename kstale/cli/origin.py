"""What a command reads: a live cluster, or a dump. Only the first can be written to."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kstale.cli.terminal import Terminal
from kstale.cluster.connection import Cluster
from kstale.cluster.view import View
from kstale.model.resources import Resource
from kstale.model.support.commands import Commands
from kstale.model.support.durations import format_time
from kstale.model.support.errors import UsageError

if TYPE_CHECKING:
    from kstale.cluster.dumps.reader import DumpReader


@dataclass(frozen=True)
class Origin:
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
