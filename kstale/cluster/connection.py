"""A live cluster: what gives out Views, and what only measuring and writing need beyond them."""

from collections.abc import Callable
from dataclasses import dataclass

from kstale.cluster.live import LiveReader
from kstale.cluster.view import View
from kstale.connect.client import Client
from kstale.connect.context import choose_context
from kstale.connect.options import ConnectionOptions
from kstale.connect.transport import RequestLog
from kstale.model.resources import Resources
from kstale.support.commands import Commands


def _ignore(_message: str) -> None:
    pass


@dataclass(frozen=True)
class Feedback:
    progress: Callable[[str], None] = _ignore
    notice: Callable[[str], None] = _ignore
    trace: RequestLog | None = None


class Cluster:
    def __init__(self, options: ConnectionOptions, feedback: Feedback, program: str) -> None:
        self.context = choose_context(options)
        self.namespace = self.context.namespace
        self.client = Client(self.context, options, feedback.trace)
        self.reader = LiveReader(self.client)
        self.feedback = feedback
        flags, is_typed = options.public_flags(self.context.name), bool(options.namespace)
        self.commands = Commands(program, flags, self.namespace, is_namespace_typed=is_typed)

    @property
    def resources(self) -> Resources:
        return self.reader.resources()

    def now(self) -> float:
        return self.reader.now()

    def view(self) -> View:
        """A new reading."""
        return View(self.reader, self.commands, self.feedback.progress)
