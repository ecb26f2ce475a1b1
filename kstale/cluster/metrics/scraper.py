"""A source that is scraped directly."""

from dataclasses import dataclass

from kstale.client.client import Client
from kstale.cluster.metrics.addresses import Address
from kstale.cluster.metrics.samples import parse_scrape
from kstale.cluster.metrics.scrapes import Scrape, scrape_of
from kstale.model.failures import TransportError


@dataclass(frozen=True)
class Scraper:
    name: str
    client: Client
    address: Address

    def read(self) -> list[Scrape]:
        # Take the time first, so that a slow response cannot make a cache look older than it is.
        at = self.client.now()
        try:
            samples = self.address.fetch("", lambda response: parse_scrape(response.chunks))
        except TransportError as error:
            if error.reason != "Untrusted":
                raise
            advice = "pass --metrics-ca, or --metrics-insecure"
            raise TransportError(error.reason, f"{error}; {advice}") from None
        return [scrape_of(self.name, at, samples)]
