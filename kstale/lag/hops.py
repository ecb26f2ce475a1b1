"""A write passes through the API server's watch cache before any controller can see it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from kstale.cluster.view import View
from kstale.lag.evidence.watch_cache import CacheFinding
from kstale.lag.report import Evidence, Freshness, LagReport, Row
from kstale.links.webhooks import extension_groups
from kstale.model.resources import (
    CONFIG_MAPS,
    DAEMON_SETS,
    DEPLOYMENTS,
    EVENTS,
    JOBS,
    NODES,
    PODS,
    REPLICA_SETS,
    STATEFUL_SETS,
    Resource,
)
from kstale.support.wording import listing

# The types that a built-in controller must see before it updates the status of its own.
_ALSO_WATCHED = {
    DEPLOYMENTS: (REPLICA_SETS,),
    REPLICA_SETS: (PODS,),
    STATEFUL_SETS: (PODS,),
    DAEMON_SETS: (PODS, NODES),
    JOBS: (PODS,),
}
CONTROLLER_MANAGER_TYPES = (*_ALSO_WATCHED, PODS, NODES, CONFIG_MAPS)
# Any user may lack these rights, and an extension server may keep no cache.
_NOT_TESTABLE = {
    "Forbidden": "you may not list them",
    "Opaque": "their resource versions cannot be compared",
    "BadRequest": "their API cannot list from its cache",
    "MethodNotAllowed": "their API cannot list from its cache",
}


def cached_types(view: View) -> list[Resource]:
    """Less Events, which have no cache, and the types of other servers behind an APIService."""
    extensions = extension_groups(view)
    return [
        resource
        for resource in view.resources.preferred
        if resource.stored
        and "watch" in resource.verbs
        and resource != EVENTS
        and resource.group not in extensions
    ]


def add_watch_caches(report: LagReport, findings: Mapping[Resource, CacheFinding]) -> None:
    """Add their rows, and mark the controllers' rows that a stale one accounts for."""
    stale = {r for r, finding in findings.items() if finding.row.status is Freshness.STALE}
    report.items = [_traced_back(row, stale) for row in report.items]
    untested = defaultdict(list)
    for resource, finding in findings.items():
        if finding.failure and finding.failure.reason in _NOT_TESTABLE:
            untested[_NOT_TESTABLE[finding.failure.reason]].append(resource.name)
        else:
            report.items.append(finding.row)
    for reason, names in untested.items():
        report.not_tested(
            f"The API server's caches of {listing(sorted(names))} were not tested, as {reason}."
        )


def watched_for(resource: Resource) -> tuple[Resource, ...]:
    """The types that its controller must see to keep its status up to date."""
    return (resource, *_ALSO_WATCHED.get(resource, ()))


def _traced_back(row: Row, stale: set[Resource]) -> Row:
    """An informer's row knows its cache already. Probes and generations are matched here."""
    if row.status is not Freshness.STALE or row.evidence not in (
        Evidence.PROBE,
        Evidence.GENERATION,
    ):
        return row
    watched = [row.type_name]
    # A probe has no Pods, so only its own type can keep its controller from answering.
    if row.evidence is Evidence.GENERATION:
        watched += (
            r.name for own in _ALSO_WATCHED if own.name == row.type_name for r in _ALSO_WATCHED[own]
        )
    culprit = next((name for name in watched if any(r.name == name for r in stale)), None)
    return replace(row, follows_from=culprit)
