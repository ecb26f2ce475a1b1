"""Harm that a change can do beyond what it names."""

from dataclasses import dataclass, field

from kstale.model.objects import Ref
from kstale.support.fields import INTERNAL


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
