"""Reading again until each wait has ended, or has lasted for the threshold.

Few waits are dated by a timestamp that can be trusted, so they are timed from one reading of the
cluster to another. `why`, `wait`, `doctor` and `lag` all wait for a spec in this way.
"""

from collections.abc import Hashable, Iterator

from kstale.cluster.view import View
from kstale.controllers.progress.work import Work
from kstale.model.support.clock import clock

_LEAST_PAUSE = 0.25


class Patience:
    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self.waited = 0.0
        """The seconds from the end of the first reading to the start of the current one."""
        self._is_waiting = False
        self._first_seen: dict[Hashable, float] = {}
        self._awaited: dict[str, int] = {}
        self._reading_began = clock.monotonic()

    def readings(self, view: View, message: str) -> Iterator[View]:
        """Yield this View, and then fresh ones while some wait is too young to judge."""
        yield view
        began = clock.monotonic()
        while self._is_waiting and self.waited <= self.threshold:
            view.progress(message)
            left = began + self.threshold - clock.monotonic() + 0.01
            clock.sleep(min(_LEAST_PAUSE + self.waited, left))
            self._reading_began, self._is_waiting = clock.monotonic(), False
            self.waited, view = self._reading_began - began, view.fresh()
            yield view

    def begin_reading(self) -> None:
        """Mark the start of a reading, for a caller that does not use `readings`."""
        self._reading_began = clock.monotonic()

    def has_run_out(self, wait: Hashable) -> bool:
        """Tell whether a wait has lasted for the threshold. If not, ask for another reading."""
        # Time from the end of one reading to the start of another, so that slow reads never count
        # as waiting.
        first_seen = self._first_seen.setdefault(wait, clock.monotonic())
        run_out = self._reading_began - first_seen > self.threshold
        self._is_waiting |= not run_out
        return run_out

    def wait_of(self, work: Work) -> Hashable:
        """Return the key of this wait, for `has_run_out`.

        It stays the same until the generation that was first found waiting has been observed. So a
        busy object does not look stuck, and further changes do not restart the clock.
        """
        uid = work.object.uid
        if work.observed >= self._awaited.get(uid, 0):
            self._awaited[uid] = work.generation
        return uid, self._awaited[uid], work.handled
