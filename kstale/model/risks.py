"""Harm that a change can do beyond what it names."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from kstale.model.objects import Ref
from kstale.model.support.fields import INTERNAL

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


@dataclass(frozen=True)
class Risk:
    reason: str
    object: Ref
    """What suffers."""
    message: str
    """What happens to it. Objects that suffer alike have the same message."""
    fix: tuple[str, ...] = field(default=(), compare=False)
    """Commands that avert it."""
    is_certain: bool = field(default=True, metadata=INTERNAL)


@dataclass(frozen=True)
class Loss:
    """Something that a delete takes, and that a plain restore does not bring back."""

    object: Ref
    message: str
    """What is lost. Objects that lose alike have the same message."""
    is_for_good: bool = field(default=False, compare=False, metadata=INTERNAL)
    """True if the whole object is lost, and neither the user nor Kubernetes can get it back."""


def worst_first(risks: Iterable[Risk]) -> list[Risk]:
    def rank(risk: Risk) -> int:
        return _WORST_FIRST.index(risk.reason) if risk.reason in _WORST_FIRST else len(_WORST_FIRST)

    return sorted(dict.fromkeys(risks), key=rank)


def group_risks(risks: Iterable[Risk]) -> dict[tuple[str, str], list[Risk]]:
    """By reason and message: the objects that suffer alike."""
    groups = defaultdict(list)
    for risk in risks:
        groups[risk.reason, risk.message].append(risk)
    return groups
