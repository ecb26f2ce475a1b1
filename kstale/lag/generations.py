"""Workloads whose controller has not acted on a change of spec. Read-only, on any version."""

import time

from kstale.kube.cluster import Cluster
from kstale.kube.errors import RequestError
from kstale.kube.fetching import list_bodies
from kstale.kube.objects import Shape
from kstale.kube.resources import DAEMON_SETS, DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, Resource
from kstale.lag.report import Evidence, LagReport, Row, Status
from kstale.support.parallel import in_parallel
from kstale.support.wording import count

SOURCE = "workload status"


class _Metadata(Shape, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    deletion_timestamp: str | None = None


class _Status(Shape, frozen=True):
    observed_generation: int = 0


class _Workload(Shape, frozen=True):
    metadata: _Metadata
    status: _Status = _Status()


def check_generations(cluster: Cluster, threshold: float) -> LagReport:
    report = LagReport()
    kinds = (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS)
    for part in in_parallel(lambda resource: _check(cluster, resource, threshold), kinds):
        report.absorb(part)
    if not (report.items or report.notes):
        report.notes.append("Workload status: none trails its spec, which proves nothing.")
    return report


def _check(cluster: Cluster, resource: Resource, threshold: float) -> LagReport:
    def trailing(namespace: str | None) -> dict[str, _Workload]:
        return {
            workload.metadata.uid: workload
            for workload in list_bodies(cluster.client, resource, _Workload, namespace)
            if workload.status.observed_generation < workload.metadata.generation
            and not workload.metadata.deletion_timestamp
        }

    try:
        try:
            scope, waiting = None, trailing(None)
        except RequestError as error:
            if error.reason != "Forbidden":
                raise
            scope, waiting = cluster.namespace, trailing(cluster.namespace)
        started, waited, pause = time.monotonic(), 0.0, 0.25
        while waiting and waited <= threshold:
            cluster.feedback.progress(f"Waiting for {resource.plural} to be observed")
            time.sleep(min(pause, threshold - waited + 0.01))
            waited, pause = time.monotonic() - started, pause * 2
            now = trailing(scope)
            # Only the generation first seen counts, or a busy workload would look stuck.
            waiting = {
                uid: workload
                for uid, workload in waiting.items()
                if uid in now and now[uid].status.observed_generation < workload.metadata.generation
            }
    except RequestError as error:
        return LagReport(notes=[f"Workload status of {resource.plural}: {error}."])
    if not waiting:
        return LagReport()
    example = next(iter(waiting.values())).metadata
    kind = resource.kind.lower()
    row = Row(
        *(SOURCE, kind, resource.group, resource.plural, Status.STALE, Evidence.GENERATION),
        unseen_events=len(waiting),
        lag_seconds=round(waited, 3),
        lower_bound=True,
        note=f"Its controller has not acted on the latest spec of {count(len(waiting), kind)}, "
        f"such as {example.name} in {example.namespace}.",
    )
    return LagReport([row])
