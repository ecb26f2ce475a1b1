"""Turning the SOURCE flags into sources."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct, field

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics import addresses
from kstale.cluster.metrics.pods import NAME, PodSource, locate
from kstale.cluster.metrics.scrapes import Source
from kstale.model.support.errors import UsageError
from kstale.model.support.wording import public_url

if TYPE_CHECKING:
    from kstale.cluster.metrics.prometheus import Prometheus


class SourceOptions(Struct, frozen=True):
    urls: tuple[str, ...] = ()
    pods: tuple[str, ...] = ()
    prometheus: str | None = None
    matchers: tuple[str, ...] = ()
    authentication: addresses.Authentication = field(default_factory=addresses.Authentication)

    @property
    def named(self) -> bool:
        return bool(self.urls or self.pods or self.prometheus)


class Sources(Struct, frozen=True):
    members: list[Source]
    named: bool
    """Whether the user named them. If so a failure is a gap, and otherwise only a note."""
    notes: list[str] = []
    prometheus: "Prometheus | None" = None


def open_sources(cluster: Cluster, options: SourceOptions, components: tuple[str, ...]) -> Sources:
    client, authentication = cluster.client, options.authentication
    if options.matchers and not options.prometheus:
        raise UsageError("--match narrows a Prometheus query; pass --prometheus too")
    if not options.named:
        found, notes = locate(cluster, authentication, components)
        return Sources(found, False, notes)
    members: list[Source] = []
    for url in dict.fromkeys(options.urls):
        name = public_url(url)
        if any(member.name == name for member in members):
            name += f" ({len(members) + 1})"
        members.append(
            addresses.Scraper(name, client, addresses.UrlAddress(client, url, authentication))
        )
    members += (PodSource(cluster, pod, authentication) for pod in dict.fromkeys(options.pods))
    prometheus = _prometheus(cluster, options.prometheus, options) if options.prometheus else None
    return Sources([*members, *filter(None, [prometheus])], True, [], prometheus)


def _prometheus(cluster: Cluster, place: str, options: SourceOptions) -> "Prometheus":
    from kstale.cluster.metrics.prometheus import Prometheus, parse_matchers

    address: addresses.Address
    if "://" in place:
        address = addresses.UrlAddress(cluster.client, place.rstrip("/"), options.authentication)
    elif match := re.fullmatch(f"({NAME})/((?:https?:)?{NAME}:{NAME})", place):
        path = f"/api/v1/namespaces/{match[1]}/services/{match[2]}/proxy"
        address = addresses.ApiServerAddress(cluster.client, path, options.authentication.headers)
    else:
        raise UsageError(
            f"--prometheus: {public_url(place)!r} is not a URL or NAMESPACE/SERVICE:PORT"
        )
    return Prometheus(public_url(place), cluster.client, address, parse_matchers(options.matchers))
