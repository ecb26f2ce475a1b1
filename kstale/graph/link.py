"""A reference that is not an owner reference."""

from dataclasses import dataclass

from kstale.model.objects import Object


@dataclass(frozen=True)
class Link:
    """One object refers to another, other than as its owner."""

    source: Object
    verb: str
    """What the source does with the target, such as "mounts"."""
    target: Object
    optional: bool = False
    """Whether the source works without the target."""
