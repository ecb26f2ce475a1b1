"""The connection to a live cluster.

Most code needs only the Views that it creates. Code that measures or writes also uses its client.
"""

from collections.abc import Callable
from dataclasses import dataclass

from kstale.client.client import Client
from kstale.client.context import choose_context
from kstale.client.kubeconfig import load_kubeconfig
from kstale.client.transport import RequestLog
from kstale.cluster.live import LiveReader
from kstale.cluster.view import View
from kstale.model.connection_options import ConnectionOptions
from kstale.model.resources import Resources
from kstale.model.support.commands import Commands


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
        """Return a new View, with nothing cached."""
        return View(self.reader, self.commands, self.feedback.progress)


def names_in_kubeconfig(options: ConnectionOptions, section: str) -> list[str]:
    """Return the names of the kubeconfig's `contexts`, `clusters` or `users`."""
    return list(getattr(load_kubeconfig(options.kubeconfig), section))
