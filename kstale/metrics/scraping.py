"""A source that is scraped directly."""

from dataclasses import dataclass

from kstale.kube.client import Client
from kstale.kube.errors import TransportError
from kstale.metrics.access import Address
from kstale.metrics.samples import parse_scrape
from kstale.metrics.snapshots import Snapshot, snapshot_of


@dataclass(frozen=True)
class Scraper:
    name: str
    client: Client
    address: Address

    def read(self) -> list[Snapshot]:
        # Before the request, so that a slow answer cannot make a cache look older than it is.
        at = self.client.now()
        try:
            samples = self.address.fetch("", lambda response: parse_scrape(response.chunks))
        except TransportError as error:
            if error.reason != "Untrusted":
                raise
            advice = "pass --metrics-ca, or --metrics-insecure"
            raise TransportError(error.reason, f"{error}; {advice}") from None
        return [snapshot_of(self.name, at, samples)]
