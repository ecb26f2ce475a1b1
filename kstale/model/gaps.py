"""The two ways in which a read can come back without a value: a Gap, or MISSING.

Neither is None or false, so callers must tell them apart explicitly. mypy rejects `if found:`.
"""

from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")

EVERY_GROUP = "*"
"""The `resource` of a Gap when the list of API groups could not be read."""
THE_SERVER = "the API server"
"""The `resource` of a Gap when the cluster could not be reached at all."""
NOT_FOUND = "NotFound"
"""The reason of a Gap when something that the user named does not exist."""
NOT_IN_DUMP = "NotInDump"


class Gap(Struct, frozen=True):
    """Something that could not be read, and is therefore unknown."""

    resource: str
    namespace: str | None
    reason: str
    message: str


class PartlyRead(Gap, frozen=True):
    """Some objects of the type were read, and there may be more."""


class Unreadable(Exception):
    """Raised by `View.need` and `required`, for code that can say nothing without an answer."""

    def __init__(self, gap: Gap) -> None:
        self.gap = gap


def required(answer: T | Gap) -> T:
    """Return an answer that the caller cannot do without. Raises Unreadable for a Gap."""
    if isinstance(answer, Gap):
        raise Unreadable(answer)
    return answer


def counted(gaps: Iterable[Gap], ignores_forbidden: bool) -> list[Gap]:
    """Return the gaps that make an answer unknown. --ignore-forbidden leaves out refusals."""
    return [gap for gap in gaps if not (ignores_forbidden and gap.reason == "Forbidden")]


class Missing(Struct, frozen=True):
    """The API server said that the object does not exist."""


MISSING = Missing()
