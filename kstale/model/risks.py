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

    @property
    def is_advisory(self) -> bool:
        """Most operators' objects have it, so it stops no script."""
        return self.reason == EXTERNAL_UNKNOWN


@dataclass(frozen=True)
class Loss:
    """Something that goes, and that no restore brings back."""

    object: Ref
    message: str
    """What is lost. Objects that lose alike have the same message."""
