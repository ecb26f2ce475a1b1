"""Failed requests."""

import re
from typing import Any

from msgspec import Struct

from kstale.model.gaps import Gap
from kstale.model.resources import Resource
from kstale.model.support.errors import KstaleError


class RequestError(KstaleError):
    """One request failed. A caller that can go on without it records a gap."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message

    def gap(self, resource: str, namespace: str | None = None) -> Gap:
        return Gap(resource, namespace, self.reason, self.message)


class TransportError(RequestError):
    """No complete response arrived, so a write may or may not have happened."""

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

    def says_missing(self, resource: Resource, name: str) -> bool:
        """Tell whether this error says that this very object does not exist.

        A bare 404 can come from a gateway, and the 404 of a write can be about the namespace.
        """
        kind = str(self.details.get("kind", "")).lower()
        named = self.details.get("name") == name
        return self.code == 404 and named and kind in (resource.plural, resource.kind.lower())


class Rejection(Struct, frozen=True):
    """Why a write, or its dry run, did not go through."""

    reason: str
    message: str
    answered: bool = True
    """Whether the API server itself refused, rather than being unreachable or overloaded."""
    invalid: bool = False
    """Whether validation refused it."""

    @property
    def lacks_right(self) -> bool:
        """Whether authorization refused it. Admission answers 403 too, but in other words."""
        return self.reason == "Forbidden" and bool(
            re.search(r" cannot \w+ resource ", self.message)
        )

    @classmethod
    def of(cls, error: RequestError) -> "Rejection":
        if not isinstance(error, ApiError):
            return cls(error.reason, error.message, answered=False)
        overloaded = error.code in (429, 500, 502, 503, 504) and "webhook" not in error.message
        astray = error.code == 404 and not error.details.get("name")  # From a gateway.
        # A failed JSON Patch test is a bare 422; a real validation error lists its causes.
        invalid = error.code == 422 and bool(error.details.get("causes"))
        return cls(
            error.reason, error.message, answered=not (overloaded or astray), invalid=invalid
        )
