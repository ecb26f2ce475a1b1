"""One small rule for each kind of cause. `tracer.py` says which key gets which."""

from collections.abc import Callable
from typing import Protocol

from kstale.cluster.view import View
from kstale.controllers.progress.activity import Activity
from kstale.graph.foreground_cycles import ForegroundCycles
from kstale.graph.storage import StorageLinks
from kstale.model.causes import Cause, Quote
from kstale.model.controllers import Controller
from kstale.model.objects import Object
from kstale.model.reasons import Reason


class Trace(Protocol):
    """What a rule may use of the tracer."""

    view: View
    storage: StorageLinks
    cycles: ForegroundCycles
    activity: Activity
    now: float

    def controller_of(self, target: Object, key: str) -> Controller: ...

    def quotes_about(self, target: Object) -> list[Quote]: ...

    def held_by(self, reason: Reason, holder: Object, message: str) -> Cause:
        """A cause that blames `holder`, and goes on to why that is still there."""


Rule = Callable[[Trace, Object], list[Cause]]
"""What still holds a key on an object. With nothing, the key's controller is to blame."""


def unverified(target: Object, what: str) -> Cause:
    """For a protection whose holders could not be read. It must be assumed to guard something."""
    return Cause(
        Reason.UNREADABLE,
        target.ref,
        f"could not read {what}, so what holds it is unknown",
        guards=True,
        problem=(Reason.UNREADABLE, what),
    )
