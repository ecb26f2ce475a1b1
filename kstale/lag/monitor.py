"""`lag`, round after round: gather the evidence, then decide once."""

import contextlib
import logging
from collections.abc import Callable, Sequence

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.sources import SourceOptions, Sources, open_sources
from kstale.cluster.view import View
from kstale.controllers.progress import following
from kstale.lag.decision import decide
from kstale.lag.evidence.informers import Memory
from kstale.lag.evidence.sources import SourceReader
from kstale.lag.evidence.watch_cache import Stalls, WatchCaches
from kstale.lag.gathering import Gatherer
from kstale.lag.settings import Settings
from kstale.model.components import CLOUD_MANAGER, CONTROLLER_MANAGER, SCHEDULER
from kstale.model.objects import Object
from kstale.model.reports.lag import LagReport
from kstale.model.support.errors import Health, UsageError

_log = logging.getLogger(__name__)

COMPONENTS = (CONTROLLER_MANAGER, SCHEDULER, CLOUD_MANAGER)

Probing = Callable[[Callable[[Sequence[Object]], LagReport]], LagReport]
"""A function that runs the probes, and then a given measurement with the objects they created."""


class LagMonitor:
    """Runs the rounds. It remembers what was behind, so that lag adds up across rounds."""

    def __init__(
        self,
        cluster: Cluster,
        options: SourceOptions,
        settings: Settings,
        probe: Probing | None = None,
    ) -> None:
        """Set up the monitor. `probe` is passed in, since this package may not write."""
        if settings.since and not options.prometheus:
            raise UsageError("--since needs the history in Prometheus; pass --prometheus too")
        self._cluster, self._options, self._settings = cluster, options, settings
        self._sources: Sources | None = None
        self._fences: Memory = {}
        self._stalls: Stalls = {}
        self._waits: following.Memory = {}
        self._probe = probe

    def measure(self, shared: View | None = None) -> LagReport:
        """Run one round. Pass a new View as `shared` to reuse the lists of its first reading."""
        cluster, settings = self._cluster, self._settings
        cluster.feedback.progress("Measuring")
        sources = self._sources or open_sources(cluster, self._options, COMPONENTS)
        # Discovery also sets the clock, and fails once here instead of once per source.
        _ = cluster.resources
        with contextlib.closing(WatchCaches(cluster, settings.threshold, self._stalls)) as caches:
            reader = SourceReader(cluster, sources, settings, caches, self._fences)
            gatherer = Gatherer(cluster, sources, settings, caches, reader, self._waits, shared)
            # A probe is a write, so it exposes a stalled cache that had not missed one yet.
            rows = self._probe(gatherer.gather) if self._probe else gatherer.gather(())
            measured = gatherer.complete(rows, has_probed=self._probe is not None)
        self._stalls, self._fences = caches.stalls, reader.memory
        report = decide(measured)
        for tried in (note for note in report.notes if note not in report.caveats):
            _log.debug("%s", tried)
        # Pods come and go, so sources that kstale found are looked for again after trouble.
        self._sources = sources if sources.named or report.health is Health.OK else None
        return report
