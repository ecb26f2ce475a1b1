"""A reference that is not an owner reference."""

from dataclasses import dataclass

from kstale.model.objects import Object


@dataclass(frozen=True)
class Link:
    """One object refers to another, other than as its owner."""

    source: Object
    verb: str
    """Such as mounts."""
    target: Object
    optional: bool = False
    """The source works without the target."""
