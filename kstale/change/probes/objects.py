"""Timing the built-in controllers with objects that can never start a container.

`prober.py` creates and removes them.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kstale.cluster.connection import Cluster
from kstale.controllers.progress.readings import PROBE_LABEL
from kstale.model import resources
from kstale.model.gaps import Gap, Missing
from kstale.model.reports.lag import Evidence, Freshness, Row
from kstale.model.resources import Resource
from kstale.model.support.clock import clock
from kstale.model.support.durations import format_duration

SOURCE = "probe"
LABEL = PROBE_LABEL

Manifest = dict[str, Any]


@dataclass(frozen=True)
class Probe:
    controller: str
    resource: Resource
    spec: Manifest | None
    answered: Callable[[Manifest | None], bool]


def _observed(body: Manifest | None) -> bool:
    return bool(body and body.get("status", {}).get("observedGeneration"))


def _has_condition(body: Manifest | None) -> bool:
    return bool(body and body.get("status", {}).get("conditions"))


PROBES = (
    Probe("replicaset", resources.REPLICA_SETS, {"replicas": 0}, _observed),
    Probe("deployment", resources.DEPLOYMENTS, {"replicas": 0, "paused": True}, _has_condition),
    Probe(
        "statefulset", resources.STATEFUL_SETS, {"replicas": 0, "serviceName": "none"}, _observed
    ),
    Probe("daemonset", resources.DAEMON_SETS, {}, _observed),
    Probe("job", resources.JOBS, {"suspend": True, "parallelism": 0}, _has_condition),
    Probe("garbage-collector", resources.CONFIG_MAPS, None, lambda body: body is None),
    # The collector shares the controller-manager's Pod informer with every Pod controller.
    Probe("garbage-collector", resources.PODS, None, lambda body: body is None),
)


def probe_manifest(probe: Probe, name: str, labels: dict[str, str], *, sized: bool) -> Manifest:
    resource, own = probe.resource, {LABEL: labels[LABEL]}
    metadata: Manifest = {"name": name, "labels": labels}
    body: Manifest = {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": metadata,
    }
    pod = _pod_that_never_starts(own)
    if sized:
        nothing = {"cpu": "0", "memory": "0"}
        pod["containers"][0]["resources"] = {"requests": nothing, "limits": nothing}
    if probe.spec is None:
        absent = {"name": f"{name}-absent", "uid": str(uuid.uuid4())}
        metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "ConfigMap", **absent}]
        if resource == resources.PODS:
            body["spec"] = pod | {"schedulingGates": [{"name": LABEL}]}
        return body
    # Each selector differs, or the Deployment would adopt the ReplicaSet.
    selected = own | {"kstale/controller": probe.controller}
    body["spec"] = probe.spec | {"template": {"metadata": {"labels": selected}, "spec": pod}}
    if resource == resources.JOBS:
        pod["restartPolicy"] = "Never"
    else:
        body["spec"]["selector"] = {"matchLabels": selected}
    return body


def _pod_that_never_starts(no_node_has: dict[str, str]) -> Manifest:
    """Return a Pod spec that no Node will run, and that passes the restricted security level."""
    restricted = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {"name": "never", "image": "kstale.invalid/never:0", "securityContext": restricted}
    return {
        "nodeSelector": no_node_has,
        "containers": [container],
        "automountServiceAccountToken": False,
    }


def await_answer(cluster: Cluster, probe: Probe, name: str, threshold: float) -> Row:
    started = clock.monotonic()
    while True:
        waited = clock.monotonic() - started
        found = cluster.reader.get(probe.resource, Manifest, cluster.namespace, name)
        if isinstance(found, Gap):
            note = f"The probe could not be read: {found.message}."
            return probe_row(probe, Freshness.UNKNOWN, None, note)
        body = None if isinstance(found, Missing) else found
        if probe.answered(body):
            took = clock.monotonic() - started
            if took > threshold:
                note = (
                    f"Its answer was first seen after {format_duration(took)}, past the threshold."
                )
                return probe_row(probe, Freshness.UNKNOWN, None, note)
            return probe_row(
                probe, Freshness.FRESH, took, f"It answered in {format_duration(took)}."
            )
        if body is None:
            return probe_row(probe, Freshness.UNKNOWN, None, "Something else deleted the probe.")
        if waited > threshold:
            return probe_row(probe, Freshness.STALE, waited, "No controller answered the probe.")
        clock.sleep(min(0.01 + waited / 4, 0.5, threshold - waited + 0.001))


def probe_row(probe: Probe, status: Freshness, lag: float | None, note: str) -> Row:
    return Row(
        source=SOURCE,
        name=probe.controller,
        group=probe.resource.group,
        resource=probe.resource.plural,
        status=status,
        evidence=Evidence.PROBE,
        lag_seconds=lag and round(lag, 3),
        lower_bound=status is Freshness.STALE,
        note=note,
    )
