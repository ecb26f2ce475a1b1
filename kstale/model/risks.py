"""Harm that a change can do beyond the objects that it names."""

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from kstale.model.objects import Ref
from kstale.model.support.structs import Internal, compared_without

EXTERNAL_UNKNOWN = "ExternalUnknown"


_WORST_FIRST = (
    "DataLoss",
    "ExternalDelete",
    EXTERNAL_UNKNOWN,
    "Overridden",
    "Stranded",
    "ExternalLeak",
    "TakenOver",
    "HookTooLate",
    "BackendLost",
    "ControllerLost",
    "InUse",
    "WillHang",
    "NamespaceDeleting",
)


@compared_without("fix")
class Risk(Struct, frozen=True):
    reason: str
    object: Ref
    """The object that is harmed."""
    message: str
    """What happens to it. Objects that are harmed in the same way have the same message."""
    fix: tuple[str, ...] = ()
    """Commands that avert it."""
    is_certain: Internal[bool] = True


class Extent(StrEnum):
    """How much a Loss covers."""

    PART = "part"
    """Part of the object, or all of it in a way that the user or Kubernetes can repair."""
    WHOLE = "whole"
    """The whole object, permanently."""
    UNLISTED = "unlisted"
    """Not the object itself, but any of its dependents whose types cannot be listed."""


class Loss(Struct, frozen=True):
    """Something that a delete removes, and that a plain restore does not bring back."""

    object: Ref
    message: str
    """What is lost. Objects that lose the same thing have the same message."""
    extent: Internal[Extent] = Extent.PART

    @property
    def is_for_good(self) -> bool:
        return self.extent is not Extent.PART

    @property
    def key(self) -> tuple[Ref, Extent]:
        """Identifies the loss from one reading to the next, even if its message changes."""
        return self.object, self.extent


def worst_first(risks: Iterable[Risk]) -> list[Risk]:
    def rank(risk: Risk) -> int:
        return _WORST_FIRST.index(risk.reason) if risk.reason in _WORST_FIRST else len(_WORST_FIRST)

    return sorted(dict.fromkeys(risks), key=rank)


def group_risks(risks: Iterable[Risk]) -> dict[tuple[str, str], list[Risk]]:
    """Group risks by reason and message."""
    groups = defaultdict(list)
    for risk in risks:
        groups[risk.reason, risk.message].append(risk)
    return groups
