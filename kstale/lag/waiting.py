"""Waiting until caches have seen one object's current version."""

import time

from kstale.kube.cluster import Cluster
from kstale.kube.errors import Gap, RequestError
from kstale.kube.objects import Object
from kstale.lag.checks import resource_of
from kstale.lag.observing import FOREIGN
from kstale.lag.replaying import restore_digits, take_fence
from kstale.lag.report import Evidence, LagReport, Row, Status
from kstale.metrics.snapshots import Source
from kstale.metrics.sources import Sources
from kstale.support.errors import KstaleError
from kstale.support.parallel import in_parallel


def wait_for(cluster: Cluster, sources: Sources, target: Object, timeout: float) -> LagReport:
    if not target.resource_version.isdecimal():
        raise KstaleError(f"the resource version of {target} cannot be compared")
    started, needed = time.monotonic(), set[str]()
    while True:
        waited, report = time.monotonic() - started, LagReport(notes=[*sources.notes])
        parts = in_parallel(lambda s: _read(cluster, s, target, started), sources.members)
        for source, part in zip(sources.members, parts, strict=True):
            if part.items:
                needed.add(source.name)
            elif not (sources.named or source.name in needed):
                part = LagReport(notes=[f"{gap.resource}: {gap.message}." for gap in part.gaps])
            report.absorb(part)
        # A source that is restarting may be back in time; one without the gauge will not be.
        failing = any(gap.reason in ("Unreachable", "ConnectionLost") for gap in report.gaps)
        if waited >= timeout or not (failing or report.having(Status.STALE, Status.SYNCING)):
            break
        cluster.feedback.progress(f"Waiting for the caches to see {target}")
        time.sleep(min(0.05 + waited / 10, 1))
    if not (report.items or report.gaps):
        message = "no source has a resource version gauge for this type"
        report.gaps.append(Gap(target.resource.name, None, "NoGauge", message))
    return report


def _read(cluster: Cluster, source: Source, target: Object, started: float) -> LagReport:
    wanted, resource, rows = int(target.resource_version), target.resource, []
    waited = round(time.monotonic() - started, 3)
    try:
        for snapshot in source.read():
            for key, gauge in snapshot.store_versions.items():
                if resource_of(cluster.resources, key) != resource:
                    continue
                store = restore_digits(gauge, wanted)
                if store > wanted and store > take_fence(cluster.client, resource).version:
                    raise RequestError("OtherCluster", FOREIGN)
                seen = store >= wanted
                rows.append(
                    Row(
                        *(snapshot.source, key.name, resource.group, resource.plural),
                        *(Status.FRESH if seen else Status.STALE, Evidence.GAUGE),
                        store_resource_version=str(store),
                        server_resource_version=target.resource_version,
                        lag_seconds=0 if seen else waited,
                        lower_bound=not seen,
                        note=f"It has {'' if seen else 'not '}seen version {wanted} of {target}.",
                    )
                )
    except RequestError as error:
        return LagReport(gaps=[error.gap(source.name)])
    return LagReport(rows)
