"""Failed requests, and the gaps they leave in a report."""

from dataclasses import dataclass
from typing import Any

from kstale.support.errors import KstaleError


@dataclass(frozen=True)
class Gap:
    """Something that could not be read, and is therefore unknown."""

    resource: str
    namespace: str | None
    reason: str
    message: str


class RequestError(KstaleError):
    """One request failed. Whoever can go on without it records a gap."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message

    def gap(self, resource: str, namespace: str | None = None) -> Gap:
        return Gap(resource, namespace, self.reason, self.message)


class TransportError(RequestError):
    """No whole answer arrived, so a write may or may not have happened."""

    @property
    def transient(self) -> bool:
        return self.reason in ("Unreachable", "ConnectionLost")


class ApiError(RequestError):
    """The server answered with a failure."""

    def __init__(
        self, code: int, reason: str, message: str, details: dict[str, Any] | None = None
    ) -> None:
        super().__init__(reason, message)
        self.code = code
        self.details = details or {}
