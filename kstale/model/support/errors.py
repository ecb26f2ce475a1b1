"""How a command can end."""

from enum import Enum


class Health(Enum):
    OK = "ok"
    PROBLEM = "problem"
    UNKNOWN = "unknown"

    @property
    def rank(self) -> int:
        """A sort key that puts the worst first."""
        return [Health.PROBLEM, Health.UNKNOWN, Health.OK].index(self)

    @classmethod
    def of(cls, *, problem: bool, unknown: bool) -> "Health":
        return cls.PROBLEM if problem else cls.UNKNOWN if unknown else cls.OK


class KstaleError(Exception):
    """kstale could not get an answer. The message names the cause and is fit to print."""


class UsageError(KstaleError):
    """The command line is wrong."""


class RefusedError(KstaleError):
    """A change was refused or declined."""


class Terminated(KeyboardInterrupt):
    """Ctrl-C, SIGTERM or another signal, raised so that all of them unwind alike."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number
