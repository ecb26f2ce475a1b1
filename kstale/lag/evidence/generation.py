"""Workloads whose controller has not acted on a change of spec. Read-only, on any version."""

import time

from kstale.cluster.view import View
from kstale.lag.report import Evidence, Freshness, LagReport, Row
from kstale.model.decoding import Shape
from kstale.model.gaps import Gap
from kstale.model.objects import Identity
from kstale.model.resources import DAEMON_SETS, DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, Resource
from kstale.support.parallel import in_parallel
from kstale.support.wording import count

SOURCE = "workload status"


class _Metadata(Identity, frozen=True):
    generation: int = 0
    deletion_timestamp: str | None = None


class _Status(Shape, frozen=True):
    observed_generation: int = 0


class _Workload(Shape, frozen=True):
    metadata: _Metadata
    status: _Status = _Status()


def check_generations(view: View, threshold: float) -> LagReport:
    report = LagReport()
    kinds = (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS)
    for part in in_parallel(lambda resource: _check(view, resource, threshold), kinds):
        report.absorb(part)
    if not (report.items or report.notes):
        report.notes.append("Workload status: none trails its spec, which proves nothing.")
    return report


def _trailing(view: View, resource: Resource, namespace: str | None) -> dict[str, _Workload] | Gap:
    workloads = view.bodies(resource, _Workload, namespace)
    if isinstance(workloads, Gap):
        return workloads
    return {
        workload.metadata.uid: workload
        for workload in workloads
        if workload.status.observed_generation < workload.metadata.generation
        and not workload.metadata.deletion_timestamp
    }


def _check(view: View, resource: Resource, threshold: float) -> LagReport:
    scope = None
    now = _trailing(view, resource, scope)
    if isinstance(now, Gap) and now.reason == "Forbidden":
        scope = view.commands.namespace
        now = _trailing(view, resource, scope)
    # Only the generation first seen counts, or a busy workload would look stuck.
    waiting = {} if isinstance(now, Gap) else now
    started, waited, pause = time.monotonic(), 0.0, 0.25
    while waiting and waited <= threshold:
        view.progress(f"Waiting for {resource.plural} to be observed")
        time.sleep(min(pause, threshold - waited + 0.01))
        waited, pause = time.monotonic() - started, pause * 2
        now = _trailing(view.fresh(), resource, scope)
        if isinstance(now, Gap):
            break
        waiting = {
            uid: workload
            for uid, workload in waiting.items()
            if uid in now and now[uid].status.observed_generation < workload.metadata.generation
        }
    if isinstance(now, Gap):
        return LagReport(notes=[f"Workload status of {resource.plural}: {now.message}."])
    if not waiting:
        return LagReport()
    example = next(iter(waiting.values())).metadata
    kind = resource.kind.lower()
    row = Row(
        source=SOURCE,
        name=kind,
        group=resource.group,
        resource=resource.plural,
        status=Freshness.STALE,
        evidence=Evidence.GENERATION,
        unseen_events=len(waiting),
        lag_seconds=round(waited, 3),
        lower_bound=True,
        note=f"Its controller has not acted on the latest spec of {count(len(waiting), kind)}, "
        f"such as {example.name} in {example.namespace}.",
    )
    return LagReport([row])
