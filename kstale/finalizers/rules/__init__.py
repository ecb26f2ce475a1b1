"""One small rule for each kind of cause. `explaining.py` says which key gets which."""

from collections.abc import Callable
from typing import Protocol

from kstale.finalizers.causes import Cause
from kstale.finalizers.evidence import Evidence
from kstale.finalizers.liveness import Lookout
from kstale.kube.objects import Object


class Inquiry(Protocol):
    evidence: Evidence
    lookout: Lookout
    now: float

    def held_by(self, reason: str, holder: Object, message: str) -> Cause:
        """A cause that blames `holder`, and goes on to why that is still there."""


Rule = Callable[[Inquiry, Object], list[Cause]]
"""What still holds a key on an object. With nothing, the key's controller is to blame."""


def unverified(target: Object, what: str) -> Cause:
    """For a protection whose holders could not be read. It must be assumed to guard something."""
    return Cause(
        "Unreadable",
        target.ref,
        f"could not read {what}, so what holds it is unknown",
        guards=True,
        problem=("Unreadable", what),
    )
