"""Harm that a change can do beyond what it names."""

from dataclasses import dataclass, field

from kstale.model.objects import Ref
from kstale.support.fields import INTERNAL

EXTERNAL_UNKNOWN = "ExternalUnknown"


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
