"""Waiting until caches have seen one object's current version."""

import contextlib

from msgspec.structs import replace

from kstale.cluster.connection import Cluster
from kstale.cluster.metrics.scrapes import PARTIAL_ANSWER, Source, doubts_of
from kstale.cluster.metrics.sources import Sources
from kstale.cluster.mirror import Mirror
from kstale.controllers.progress.specs import WORKLOADS, has_seen_spec, is_unseen
from kstale.controllers.progress.work import Patience, work_on_spec
from kstale.lag import decision, replay
from kstale.lag.evidence.gauge import resource_of
from kstale.lag.evidence.informers import FOREIGN
from kstale.lag.evidence.operators import CUSTOM_STATUS
from kstale.lag.evidence.watch_cache import WatchCaches
from kstale.lag.measurements import Measurements
from kstale.model.documents import Document
from kstale.model.failures import RequestError
from kstale.model.findings import Remedy
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.lag import WORKLOAD_STATUS, Evidence, Freshness, LagReport, Row
from kstale.model.support.clock import clock
from kstale.model.support.errors import KstaleError
from kstale.model.support.parallel import in_parallel

# The threshold for checking the watch cache. It is short, since the wait has already timed out.
_LAST_LOOK = 0.5
_REASONS = {Evidence.GAUGE: Reason.INFORMER_STALE, Evidence.GENERATION: Reason.IGNORED}


def wait_until_seen(
    cluster: Cluster, sources: Sources, target: Object, timeout: float
) -> LagReport:
    if not target.resource_version.isdecimal():
        raise KstaleError(f"the resource version of {target} cannot be compared")
    started, needed = clock.monotonic(), set[str]()
    while True:
        waited, report = clock.monotonic() - started, LagReport(notes=[*sources.notes])
        parts = in_parallel(lambda source: _read(cluster, source, target, started), sources.members)
        for source, part in zip(sources.members, parts, strict=True):
            if part.items:
                needed.add(source.name)
            elif not (sources.named or source.name in needed):
                part = LagReport(notes=[f"{gap.resource}: {gap.message}." for gap in part.gaps])
            report.absorb(part)
        # A source that is restarting may be back in time; one without the gauge will not be.
        failing = any(gap.reason in ("Unreachable", "ConnectionLost") for gap in report.gaps)
        if waited >= timeout or not (failing or report.having(Freshness.STALE, Freshness.SYNCING)):
            break
        cluster.feedback.progress(f"Waiting for the caches to see {target}")
        clock.sleep(min(0.05 + waited / 10, 1))
    if not (report.items or report.gaps):
        report.items = _by_generation(cluster, target, timeout - (clock.monotonic() - started))
    if report.having(Freshness.STALE):
        report = _blame_the_first_hop(cluster, report, target)
    if not (report.items or report.gaps):
        message = (
            "no source has a gauge for this type, and the object reports no observedGeneration"
        )
        report.gaps.append(Gap(target.resource.name, None, "NoGauge", message))
    return report


def _by_generation(cluster: Cluster, target: Object, timeout: float) -> list[Row]:
    """Wait for the controller to observe the object's generation, and return the row.

    Return no row if the object's status cannot show what its controller has seen.
    """
    resource, patience, awaited = target.resource, Patience(timeout), None
    began = clock.monotonic()
    for view in Mirror(cluster, [target]).readings(until=began + timeout):
        found = view.body(resource, Document, target.namespace, target.name)
        if isinstance(found, Gap):
            raise KstaleError(f"cannot read {target}: {found.message}")
        if isinstance(found, Missing) or found.metadata.uid != target.uid:
            raise KstaleError(f"{target} was deleted during the wait")
        seen = not is_unseen(view, resource, found)
        if awaited is None:
            if seen and has_seen_spec(resource, found) is None:
                return []
            wanted = found.metadata.generation
        if not seen:
            # Wait only for the generation that was first found, and not for later changes.
            wait = patience.wait_of(work_on_spec(view, target, found))
            awaited = wait if awaited is None else awaited
            seen = wait != awaited
        if seen:
            break
        cluster.feedback.progress(f"Waiting for its controller to see {target}")
    why = cluster.commands.kstale("why", target.label, namespace=target.namespace)
    return [
        Row(
            source=WORKLOAD_STATUS if resource in WORKLOADS else CUSTOM_STATUS,
            name=resource.kind.lower(),
            group=resource.group,
            resource=resource.plural,
            status=Freshness.FRESH if seen else Freshness.STALE,
            evidence=Evidence.GENERATION,
            lag_seconds=0 if seen else round(clock.monotonic() - began, 3),
            lower_bound=not seen,
            note=f"It has {'' if seen else 'not '}seen generation {wanted} of {target}.",
            next=None if seen else Remedy("See what keeps its controller from acting:", (why,)),
        )
    ]


def _blame_the_first_hop(cluster: Cluster, report: LagReport, target: Object) -> LagReport:
    with contextlib.closing(WatchCaches(cluster, _LAST_LOOK, stalls={})) as caches:
        finding = caches.check(target.resource, has_informer=True)
    unseen = report.having(Freshness.STALE)
    if finding.row.status is Freshness.STALE and finding.position < int(target.resource_version):
        name = target.resource.name
        rows = [replace(row, follows_from=name) if row in unseen else row for row in report.items]
        return decision.decide(
            Measurements(replace(report, items=[finding.row, *rows]), cluster.commands)
        )
    # One write and a timeout do not reveal a cause, so the rows say only where the write was not
    # seen.
    rows = [
        replace(row, reason=_REASONS[row.evidence]) if row in unseen else row
        for row in report.items
    ]
    return replace(report, items=rows, next=[row.next for row in unseen if row.next])


def _read(cluster: Cluster, source: Source, target: Object, started: float) -> LagReport:
    wanted, resource, rows = int(target.resource_version), target.resource, []
    waited = round(clock.monotonic() - started, 3)
    gaps: list[Gap] = []
    try:
        for scrape in source.read():
            gaps = [gap for gap in doubts_of(scrape) if gap.reason == PARTIAL_ANSWER]
            if any(resource_of(cluster.resources, key) == resource for key in scrape.doubtful):
                return LagReport(gaps=doubts_of(scrape))
            for key, gauge in scrape.store_versions.items():
                if resource_of(cluster.resources, key) != resource:
                    continue
                store = replay.restore_digits(gauge, wanted)
                if store > wanted and store > replay.take_fence(cluster, resource).version:
                    raise RequestError("OtherCluster", FOREIGN)
                seen = store >= wanted
                rows.append(
                    Row(
                        source=scrape.source,
                        name=key.name,
                        group=resource.group,
                        resource=resource.plural,
                        status=Freshness.FRESH if seen else Freshness.STALE,
                        evidence=Evidence.GAUGE,
                        store_resource_version=str(store),
                        server_resource_version=target.resource_version,
                        lag_seconds=0 if seen else waited,
                        lower_bound=not seen,
                        note=f"It has {'' if seen else 'not '}seen version {wanted} of {target}.",
                    )
                )
    except RequestError as error:
        return LagReport(gaps=[error.gap(source.name)])
    return LagReport(rows, gaps=gaps)
