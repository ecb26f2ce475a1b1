"""What every command is handed: a client, the served types, and ways to talk to the user."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from kstale.kube.client import Client
from kstale.kube.discovery import discover
from kstale.kube.options import ConnectionOptions
from kstale.kube.resources import Resources
from kstale.kube.target import choose_target
from kstale.kube.transport import Trace
from kstale.support.commands import Commands


def _ignore(_message: str) -> None:
    pass


@dataclass(frozen=True)
class Feedback:
    progress: Callable[[str], None] = _ignore
    notice: Callable[[str], None] = _ignore
    trace: Trace | None = None


class Cluster:
    def __init__(self, options: ConnectionOptions, feedback: Feedback, program: str) -> None:
        self.target = choose_target(options)
        self.namespace = self.target.namespace
        self.client = Client(self.target, options, feedback.trace)
        self.feedback = feedback
        self.commands = Commands(program, options.public_flags(self.target.context), self.namespace)
        self._resources: Resources | None = None
        self._lock = threading.Lock()

    @property
    def resources(self) -> Resources:
        with self._lock:
            if self._resources is None:
                self._resources = discover(self.client)
            return self._resources

    def rediscover(self) -> None:
        self._resources = discover(self.client)
