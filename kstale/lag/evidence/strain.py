"""The metrics that show why a controller is slow. They are read only when something is behind."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from kstale.cluster.metrics import samples
from kstale.cluster.metrics.pods import API_SERVER_METRICS
from kstale.cluster.metrics.scrapes import Scrape, Source, restarted_between
from kstale.model.controllers import CONTROLLER_MANAGER, SCHEDULER
from kstale.model.failures import RequestError
from kstale.model.support.clock import clock
from kstale.model.support.parallel import in_parallel

if TYPE_CHECKING:
    from kstale.cluster.metrics.prometheus import Prometheus

_SHORTEST_SPAN = 2.0
_PROMETHEUS_SPAN = 120
# The controllers whose work queue has another name.
_QUEUES = {
    "resourcequota": "resourcequota_primary",
    "endpointslice": "endpoint_slice",
    "garbage-collector": "garbage_collector_attempt_to_delete",
}


class Span(Struct, frozen=True):
    """Two scrapes of one process."""

    first: Scrape
    last: Scrape

    def latest(self, name: str, label: str = "") -> float:
        return self.last.totals.get((name, label), 0)

    def rise(self, name: str, label: str = "") -> float:
        return max(0, self.latest(name, label) - self.first.totals.get((name, label), 0))

    def queue_depth(self, controller: str) -> int | None:
        """Return the smaller depth of the two scrapes, so that a brief burst does not count."""
        name = _QUEUES.get(controller, controller)
        depths = [scrape.queue_depths.get(name) for scrape in (self.first, self.last)]
        return None if None in depths else min(depth or 0 for depth in depths)

    def longest_running(self, controller: str) -> float:
        return self.last.longest_running.get(_QUEUES.get(controller, controller), 0)

    @property
    def limiter_wait(self) -> float | None:
        """The mean wait in its client-side rate limiter, or None if it is not mostly waiting."""
        waited, requests = self.rise(samples.LIMITER_SECONDS), self.rise(samples.LIMITER_REQUESTS)
        is_at_its_limit = requests and waited >= 0.5 * max(self.last.at - self.first.at, 1)
        return waited / requests if is_at_its_limit else None

    def webhook_seconds(self, name: str) -> float | None:
        """Return the mean duration of the calls to a webhook between the two scrapes."""
        calls = self.rise(samples.WEBHOOK_CALLS, name)
        return self.rise(samples.WEBHOOK_SECONDS, name) / calls if calls else None


class Strain(Struct):
    api_server: Span | None = None
    processes: list[Span] = []

    def of_component(self, component: str) -> Span | None:
        """Return the scrapes of a component's leader.

        For an operator, use the one source with controller-runtime metrics, if there is only one.
        """
        leading = [span for span in self.processes if span.last.leader is not False]
        if component in (CONTROLLER_MANAGER, SCHEDULER):
            own = [span for span in leading if component in span.last.components]
            # With Prometheus, one span can have the history and another the queues. Take the
            # longest.
            return max(own, key=lambda span: span.last.at - span.first.at, default=None)
        operators = [span for span in leading if span.last.reconciles]
        return operators[0] if len(operators) == 1 else None


class StrainMeter:
    """Scrapes the sources twice, to get rates.

    Call `start` once something is behind, and `finish` at the end. Repeating `start` is harmless.
    """

    def __init__(self, sources: Sequence[Source], prometheus: "Prometheus | None" = None) -> None:
        self._sources = [source for source in sources if source is not prometheus]
        self._prometheus = prometheus
        self._lock = threading.Lock()
        self._first: dict[str, Scrape] | None = None
        self._started = 0.0

    def start(self) -> None:
        with self._lock:
            if self._first is None:
                self._first, self._started = self._scrape(), clock.monotonic()

    def finish(self, *, only_if_throttling: bool = False) -> Strain:
        """Scrape again, and return the span for each process.

        With `only_if_throttling`, skip the second scrape if no request has been queued or rejected.
        """
        self.start()
        first = self._first or {}
        spans = [Span(scrape, scrape) for scrape in first.values()]
        if any(_has_throttled(scrape) or not only_if_throttling for scrape in first.values()):
            clock.sleep(self._started + _SHORTEST_SPAN - clock.monotonic())
            self._sources = [source for source in self._sources if source.name in first]
            last = self._scrape()
            spans = [Span(first[name], last[name]) for name in last]
        spans = [
            span for span in spans + self._history() if not restarted_between(span.first, span.last)
        ]
        own = next((span for span in spans if span.last.source == API_SERVER_METRICS), None)
        return Strain(own, spans)

    def _scrape(self) -> dict[str, Scrape]:
        def read(source: Source) -> list[Scrape]:
            try:
                return source.read()
            except RequestError:
                return []  # These metrics only refine a cause, so a failure is not a gap.

        found = in_parallel(read, self._sources)
        return {
            source.name: scraped[0]
            for source, scraped in zip(self._sources, found, strict=True)
            if scraped
        }

    def _history(self) -> list[Span]:
        limiter = (samples.LIMITER_SECONDS, samples.LIMITER_REQUESTS)
        try:
            found = (
                self._prometheus.history(_PROMETHEUS_SPAN, counters=limiter)
                if self._prometheus
                else {}
            )
        except RequestError:
            return []
        return [
            _recent(samples_of_one) for samples_of_one in found.values() if len(samples_of_one) > 1
        ]


def _recent(scrapes: Sequence[Scrape]) -> Span:
    """Return the span of the last 30 s, or of the last two scrapes if they are further apart."""
    last = scrapes[-1]
    within = (scrape for scrape in scrapes[:-1] if last.at - scrape.at <= _PROMETHEUS_SPAN / 4)
    return Span(next(within, scrapes[-2]), last)


def _has_throttled(server: Scrape) -> bool:
    held_back = (samples.REJECTED, samples.IN_QUEUE)
    return any(value for (name, _), value in server.totals.items() if name in held_back)
