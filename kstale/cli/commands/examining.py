"""Handing `doctor` what it cannot get from a View: the lag, dry runs, and where it is."""

import functools
from dataclasses import replace

from kstale.change.engine.dry_runs import removal_dry_run
from kstale.change.plans.probes import Prober
from kstale.cli.invocation import Invocation
from kstale.cluster.connection import Cluster
from kstale.doctor.examination import Scope, examine
from kstale.doctor.report import DoctorReport
from kstale.lag.monitor import LagMonitor
from kstale.lag.settings import Settings
from kstale.lag.throttled import throttled_among
from kstale.metrics.sources import SourceOptions


def examine_cluster(cluster: Cluster, scope: Scope, sources: SourceOptions) -> DoctorReport:
    prober = Prober(cluster, scope.threshold) if scope.probes else None
    monitor = LagMonitor(cluster, sources, Settings(scope.threshold, operators=False), prober)
    throttling = functools.partial(throttled_among, cluster)
    report = examine(cluster.view(), scope, monitor.measure, removal_dry_run(cluster), throttling)
    return _placed(report, cluster.context.name, cluster.context.server, cluster.reader.version())


def examine_dump(invocation: Invocation, scope: Scope) -> DoctorReport:
    origin = invocation.origin
    assert origin.dump is not None
    manifest = origin.dump.manifest
    report = examine(
        origin.view(),
        scope,
        lambda: invocation.measure_lag(scope.threshold),
        invocation.live_questions().dry_run,
    )
    return _placed(
        report, origin.context, manifest.server if manifest else None, origin.dump.server_version
    )


def _placed(
    report: DoctorReport, context: str | None, server: str | None, version: str | None
) -> DoctorReport:
    items = [replace(item, context=context) for item in report.items]
    return replace(report, items=items, server=server, server_version=version)
