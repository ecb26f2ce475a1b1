"""The metrics of one process at one moment, sorted into the fields that kstale uses."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple, Protocol

from msgspec import Struct

from kstale.cluster.metrics import samples as names
from kstale.cluster.metrics.samples import Sample, suffix_of
from kstale.model.controllers import CONTROL_PLANE, CONTROLLER_MANAGER
from kstale.model.gaps import Gap
from kstale.model.support.wording import listing

PARTIAL_ANSWER = "PartialAnswer"
# A verdict depends on these and on the informers' series. The other metrics only add detail.
_DECISIVE = (names.SKIPS, names.CLUSTER_API_SKIPS, names.LEADER, names.ROUTE_SYNCS)


class InformerKey(NamedTuple):
    name: str
    group: str
    resource: str
    version: str


class SkipKey(NamedTuple):
    """A controller and the cache it waited for. Cluster API names a kind, not a resource."""

    controller: str
    group: str
    resource: str
    kind: str = ""


class Scrape(Struct):
    source: str
    at: float
    """When it was taken, by the API server's clock."""
    interval: float = 0
    """Seconds between Prometheus's scrapes. It is 0 for a source that kstale scrapes itself."""
    store_versions: dict[InformerKey, int] = {}
    queued: dict[InformerKey, int] = {}
    batches: dict[InformerKey, int] = {}
    skips: dict[SkipKey, int] = {}
    gates: dict[str, bool] = {}
    queue_depths: dict[str, int] = {}
    longest_running: dict[str, float] = {}
    queue_adds: dict[str, int] = {}
    reconciles: dict[str, Counter[str]] = {}
    """Reconcile counts by controller-runtime controller (also its queue's name) and result."""
    busy_workers: dict[str, int] = {}
    workers: dict[str, int] = {}
    elections: dict[str, bool] = {}
    route_syncs: dict[str, int] = {}
    """Route sync counts by trigger. The trigger is empty before 1.37."""
    route_failures: int | None = None
    """The number of failed route syncs. None before 1.37, which added the outcome label."""
    totals: dict[tuple[str, str], float] = {}
    """Sums of the metrics in samples.STRAIN, by suffix and the value of the label named there."""
    doubts: list[str] = []
    """Why some of its series cannot be trusted. Those are left out."""
    doubtful: set[InformerKey] = set()
    partial_because: str | None = None
    """The warning of a Prometheus that could answer only in part."""
    version: str | None = None
    started: float | None = None

    @property
    def informers(self) -> list[InformerKey]:
        return sorted(self.store_versions.keys() | self.batches.keys() | self.doubtful)

    @property
    def leader(self) -> bool | None:
        return any(self.elections.values()) if self.elections else None

    @property
    def components(self) -> list[str]:
        named = sorted({key.name for key in self.informers} or self.elections)
        # Without leader election, an older controller-manager is recognized only by its queue
        # names.
        is_manager = {"deployment", "replicaset"} <= self.queue_depths.keys()
        return named or ([CONTROLLER_MANAGER] if is_manager else [])

    @property
    def operator_queues(self) -> list[str]:
        """The work queues that an operator is judged by.

        Those that controller-runtime does not run count only in a direct scrape, since one sample
        from Prometheus cannot show that they stand still.
        """
        if self.interval or not set(CONTROL_PLANE).isdisjoint(self.components):
            return list(self.reconciles)
        others = (name for name in self.queue_adds if (names.ITEMS_DONE, name) in self.totals)
        return list(dict.fromkeys([*self.reconciles, *others]))


class Source(Protocol):
    """A place to get metrics. `read` returns one scrape per process, or raises RequestError."""

    @property
    def name(self) -> str: ...

    def read(self) -> list[Scrape]: ...


def scrape_of(source: str, at: float, samples: Iterable[Sample], interval: float = 0) -> Scrape:
    scrape = Scrape(source, at, interval)
    series = defaultdict(list)
    for sample in samples:
        series[_identity(sample)].append(sample)
    for first, *repeats in series.values():
        doubt = _doubt(first, repeats)
        if doubt is None:
            _add(scrape, first)
        elif _informer_of(first) or suffix_of(first.name) in _DECISIVE:
            about = f" for {first.labels['resource']}" if first.labels.get("resource") else ""
            scrape.doubts.append(f"{first.name}{about} {doubt}")
            if informer := _informer_of(first):
                scrape.doubtful.add(informer)
    return scrape


def doubts_of(*scrapes: Scrape) -> list[Gap]:
    """Return gaps for the untrusted series and partial answers in one process's scrapes."""
    doubts = dict.fromkeys(doubt for scrape in scrapes for doubt in scrape.doubts)
    gaps = [Gap(scrapes[0].source, None, "DoubtfulMetrics", listing(doubts))] if doubts else []
    warnings = [scrape.partial_because for scrape in scrapes if scrape.partial_because]
    return gaps + [Gap("Prometheus", None, PARTIAL_ANSWER, warning) for warning in warnings[:1]]


def _informer_of(sample: Sample) -> InformerKey | None:
    key = InformerKey(*(sample.labels.get(label, "") for label in InformerKey._fields))
    suffix = suffix_of(sample.name)
    if suffix in (names.STORE_VERSION, names.QUEUED_ITEMS) and key.resource:
        return key
    # Require all the informer labels, since other programs have a processing latency metric too.
    return key if suffix == names.BATCHES and key.resource and key.name and key.version else None


def _identity(sample: Sample) -> Hashable:
    """Return the key under which samples count as the same series.

    An informer has one value for a metric, whatever prefixes and extra labels its series carry.
    """
    if informer := _informer_of(sample):
        return suffix_of(sample.name), informer
    return sample.name, frozenset(sample.labels.items())


def _doubt(first: Sample, repeats: list[Sample]) -> str | None:
    if not math.isfinite(first.value) or first.value < 0:
        return f"is {first.value}".replace("nan", "NaN")
    if any(repeat.value != first.value for repeat in repeats):
        return "appears more than once, with different values"
    return None


def _add(scrape: Scrape, sample: Sample) -> None:
    labels, whole = sample.labels, int(sample.value)
    name, group, resource = (labels.get(label, "") for label in ("name", "group", "resource"))
    informer = _informer_of(sample)
    match suffix_of(sample.name):
        case names.STORE_VERSION if informer:
            scrape.store_versions[informer] = whole
        case names.QUEUED_ITEMS if informer:
            scrape.queued[informer] = whole
        case names.BATCHES if informer:
            scrape.batches[informer] = whole
        case names.SKIPS:
            prefix = sample.name.removesuffix(names.SKIPS).rstrip("_").removesuffix("_controller")
            key = SkipKey(labels.get("controller") or prefix or name or "unnamed", group, resource)
            scrape.skips[key] = scrape.skips.get(key, 0) + whole
        case names.CLUSTER_API_SKIPS:
            key = SkipKey(labels.get("controller", ""), "", "", labels.get("cached_kind", ""))
            scrape.skips[key] = scrape.skips.get(key, 0) + whole
        case names.FEATURE:
            scrape.gates[name] = bool(whole)
        case names.QUEUE_DEPTH:
            scrape.queue_depths[name] = scrape.queue_depths.get(name, 0) + whole
        case names.QUEUE_LONGEST:
            scrape.longest_running[name] = sample.value
        case names.QUEUE_ADDS:
            scrape.queue_adds[name] = whole
        case names.RECONCILES:
            results = scrape.reconciles.setdefault(labels.get("controller", ""), Counter())
            results[labels.get("result", "")] += whole
        case names.BUSY_WORKERS:
            scrape.busy_workers[labels.get("controller", "")] = whole
        case names.WORKERS:
            scrape.workers[labels.get("controller", "")] = whole
        case names.LEADER:
            scrape.elections[name] = bool(whole)
        case names.BUILD:
            built = labels.get("git_version", "")
            # A program that is not Kubernetes itself reports a placeholder.
            scrape.version = None if built.startswith("v0.0.0") else built or None
        case names.STARTED:
            scrape.started = sample.value
        case names.ROUTE_SYNCS:
            trigger = labels.get("trigger", "")
            scrape.route_syncs[trigger] = scrape.route_syncs.get(trigger, 0) + whole
            if "outcome" in labels:
                failed = whole if labels["outcome"] == "error" else 0
                scrape.route_failures = (scrape.route_failures or 0) + failed
        case str(suffix) if suffix in names.STRAIN:
            total = (suffix, labels.get(names.STRAIN[suffix], ""))
            scrape.totals[total] = scrape.totals.get(total, 0) + sample.value


def counter_increase(before: int, after: int, restarted: bool = False) -> int:
    return after if restarted or after < before else after - before


def restarted_between(earlier: Scrape, later: Scrape) -> bool:
    # The start time is derived from the boot time, and wobbles by a fraction of a second.
    return abs((later.started or 0) - (earlier.started or 0)) > 1
