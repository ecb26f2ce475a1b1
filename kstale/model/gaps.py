"""The two ways in which a read can come back without a value.

Neither is None or false, so `if found:` cannot stand in for telling them apart: mypy rejects it.
"""

from dataclasses import dataclass

EVERY_GROUP = "*"
"""The resource of a Gap for the list of API groups itself."""
NOT_IN_DUMP = "NotInDump"


@dataclass(frozen=True)
class Gap:
    """Something that could not be read, and is therefore unknown."""

    resource: str
    namespace: str | None
    reason: str
    message: str


@dataclass(frozen=True)
class Missing:
    """The API server said that the object does not exist."""


MISSING = Missing()
