"""Running `doctor` on a cluster or a dump, with the live questions that a View cannot answer."""

import functools
from dataclasses import replace

from kstale.change.engine.dry_runs import removal_dry_run
from kstale.change.probes.prober import Prober
from kstale.cli.invocation import Invocation
from kstale.cluster.access import is_allowed
from kstale.cluster.connection import Cluster
from kstale.cluster.discovery import UnusableContext
from kstale.cluster.metrics.sources import SourceOptions
from kstale.cluster.watches import watch_versions
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.lag.monitor import LagMonitor
from kstale.lag.settings import Settings
from kstale.lag.throttled import throttled_among
from kstale.model.gaps import THE_SERVER, Gap
from kstale.model.objects import Ref
from kstale.model.reports.doctor import CONNECTION, Check, DoctorReport
from kstale.model.resources import DEPLOYMENTS
from kstale.model.support.commands import Commands
from kstale.model.support.durations import utc_now
from kstale.model.support.errors import Health, KstaleError


def examine_cluster(cluster: Cluster, scope: Scope, sources: SourceOptions) -> DoctorReport:
    def may_run(verb: str, target: Ref, subresource: str) -> bool:
        resource = cluster.resources.of_kind(target.api_version, target.kind)
        return resource is not None and is_allowed(
            cluster, verb, resource, target.namespace, target.name, subresource
        )

    prober = Prober(cluster, scope.threshold) if scope.probes else None
    monitor = LagMonitor(cluster, sources, Settings(scope.threshold, operators=False), prober)
    watch = functools.partial(watch_versions, cluster, scope.threshold)
    consultants = Consultants(
        monitor.measure,
        LiveQuestions(removal_dry_run(cluster), watch_spec=watch),
        functools.partial(throttled_among, cluster),
        may_run,
        lambda: is_allowed(cluster, "create", DEPLOYMENTS, cluster.namespace),
    )
    report = examine(cluster.view(), scope, consultants)
    return _placed(report, cluster.context.name, cluster.context.server, cluster.reader.version())


def unreached(error: KstaleError, context: str | None, commands: Commands) -> DoctorReport:
    # Its line has the context's name already, and little room.
    cause = error.cause if isinstance(error, UnusableContext) else error
    check = Check(CONNECTION, Health.UNKNOWN, str(cause), commands.kubectl("version"), context)
    gap = Gap(THE_SERVER, None, getattr(cause, "reason", "Unusable"), str(cause))
    return DoctorReport(None, utc_now(), items=[check], gaps=[gap])


def examine_dump(invocation: Invocation, scope: Scope) -> DoctorReport:
    origin = invocation.origin
    assert origin.dump is not None
    manifest = origin.dump.manifest
    consultants = Consultants(
        lambda _view: invocation.measure_lag(scope.threshold).without_operators(),
        invocation.live_questions(),
    )
    report = examine(origin.view(), scope, consultants)
    return _placed(
        report, origin.context, manifest.server if manifest else None, origin.dump.server_version
    )


def _placed(
    report: DoctorReport, context: str | None, server: str | None, version: str | None
) -> DoctorReport:
    items = [replace(item, context=context) for item in report.items]
    problems = [replace(each, context=context) for each in report.problems]
    return replace(report, items=items, problems=problems, server=server, server_version=version)
