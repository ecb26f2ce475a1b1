"""What one process reported at one moment."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from kstale.metrics import samples as names
from kstale.metrics.samples import Sample, suffix_of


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


@dataclass
class Scrape:
    source: str
    at: float
    """When it was taken, by the API server's clock."""
    interval: float = 0
    """Time until the next one exists. 0 for a source that can be read at will."""
    store_versions: dict[InformerKey, int] = field(default_factory=dict)
    queued: dict[InformerKey, int] = field(default_factory=dict)
    batches: dict[InformerKey, int] = field(default_factory=dict)
    skips: dict[SkipKey, int] = field(default_factory=dict)
    gates: dict[str, bool] = field(default_factory=dict)
    queue_depths: dict[str, int] = field(default_factory=dict)
    longest_running: dict[str, float] = field(default_factory=dict)
    elections: dict[str, bool] = field(default_factory=dict)
    route_syncs: dict[str, int] = field(default_factory=dict)
    """By trigger, which is empty before 1.37."""
    version: str | None = None
    started: float | None = None

    @property
    def informers(self) -> list[InformerKey]:
        return sorted(self.store_versions.keys() | self.batches.keys())

    @property
    def leader(self) -> bool | None:
        return any(self.elections.values()) if self.elections else None

    @property
    def components(self) -> list[str]:
        return sorted({key.name for key in self.informers} or self.elections)


class Source(Protocol):
    """Reading one gives a scrape of each process behind it, or raises RequestError."""

    @property
    def name(self) -> str: ...

    def read(self) -> list[Scrape]: ...


def scrape_of(source: str, at: float, samples: Iterable[Sample], interval: float = 0) -> Scrape:
    scrape = Scrape(source, at, interval)
    for sample in samples:
        _add(scrape, sample)
    return scrape


def _add(scrape: Scrape, sample: Sample) -> None:
    labels, whole = sample.labels, int(sample.value)
    name, group, resource, version = (labels.get(label, "") for label in InformerKey._fields)
    informer = InformerKey(name, group, resource, version)
    match suffix_of(sample.name):
        case names.STORE_VERSION if resource:
            scrape.store_versions[informer] = whole
        case names.QUEUED_ITEMS if resource:
            scrape.queued[informer] = whole
        case names.BATCHES if resource and name and version:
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


def counter_increase(before: int, after: int, restarted: bool = False) -> int:
    return after if restarted or after < before else after - before


def restarted_between(earlier: Scrape, later: Scrape) -> bool:
    # The start time is derived from the boot time, and wobbles by a fraction of a second.
    return abs((later.started or 0) - (earlier.started or 0)) > 1
