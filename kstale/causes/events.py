"""The last warning about an object."""

from kstale.cluster.view import View
from kstale.model import shapes
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import EVENTS, SECRETS
from kstale.model.secrecy import WITHHELD
from kstale.support.wording import excerpt


class Warnings:
    def __init__(self, view: View) -> None:
        # Events only add detail, so failing to read them is no gap.
        self._view = view.with_own_gaps()
        self._by_namespace: dict[str, dict[str, shapes.Event]] = {}

    def about(self, target: Object) -> str:
        """A clause to end a message with, or nothing."""
        event = self._latest(target.namespace or "default").get(target.uid)
        if event is None:
            return ""
        message = WITHHELD if target.resource == SECRETS else excerpt(event.message, 200)
        return f"; last warning: {event.reason}: {message}"

    def _latest(self, namespace: str) -> dict[str, shapes.Event]:
        if namespace not in self._by_namespace:
            events = self._view.bodies(EVENTS, shapes.Event, namespace)
            warnings = [] if isinstance(events, Gap) else [e for e in events if e.type == "Warning"]
            warnings.sort(key=lambda event: event.last_timestamp or event.event_time or "")
            self._by_namespace[namespace] = {e.involved_object.uid: e for e in warnings}
        return self._by_namespace[namespace]
