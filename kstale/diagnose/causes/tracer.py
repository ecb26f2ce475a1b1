"""What the tracers of `why` and `finalizers` both need on one reading of the cluster."""

from kstale.cluster.view import View
from kstale.controllers.progress.activity import Activity
from kstale.diagnose.causes.quotes import quotes_about
from kstale.model.causes import Quote
from kstale.model.controllers import Controller
from kstale.model.objects import Object
from kstale.model.reports.finalizers import LiveFindings


class Tracer:
    def __init__(self, view: View, live: LiveFindings | None = None) -> None:
        """A tracer only reads. `live` is what an earlier step found by other means."""
        self.view = view
        self.activity = view.shared(Activity)
        self.now = view.now()
        self.waits: list[tuple[Object, Controller]] = []
        """The objects whose controller's log may say more."""
        self._live = live or LiveFindings()

    def quotes_about(self, target: Object) -> list[Quote]:
        return quotes_about(self.activity, target, self.now) + self.log_of(target)

    def log_of(self, target: Object) -> list[Quote]:
        return self._live.logs.get(target.uid, [])
