"""Writing the Prometheus text format."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from kstale.model.support.wording import printable


class Gauge(Collector):
    def __init__(self, name: str, description: str) -> None:
        self._name, self._description = name, description
        self._values: dict[tuple[tuple[str, str], ...], float] = {}

    def set(self, labels: Mapping[str, str], value: float | None) -> None:
        """Set a series. If it is set twice the higher value stays, as a repeat is not allowed."""
        if value is not None:
            key = tuple((name, printable(str(text))) for name, text in labels.items())
            self._values[key] = max(value, self._values.get(key, value))

    def collect(self) -> Iterator[Metric]:
        metric = Metric(self._name, self._description, "gauge")
        for labels, value in self._values.items():
            metric.add_sample(self._name, dict(labels), float(value))
        yield metric


def expose(gauges: Iterable[Gauge]) -> str:
    registry = CollectorRegistry()
    for gauge in gauges:
        registry.register(gauge)
    return generate_latest(registry).decode()
