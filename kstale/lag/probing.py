"""Timing the built-in controllers with objects that can never start a Pod."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kstale.kube import resources, writing
from kstale.kube.cluster import Cluster
from kstale.kube.errors import ApiError, Gap, RequestError
from kstale.kube.fetching import get_body, get_object, list_bodies
from kstale.kube.objects import Object, Shape
from kstale.kube.resources import Resource
from kstale.lag.report import Evidence, LagReport, Row, Status
from kstale.support.durations import format_duration
from kstale.support.parallel import in_parallel
from kstale.support.signals import uninterrupted

SOURCE = "probe"
LABEL = "kstale/probe"
EXPIRES = "kstale/expires"
_LEFTOVER_AFTER = 60

Body = dict[str, Any]


@dataclass(frozen=True)
class _Probe:
    controller: str
    resource: Resource
    spec: Body | None
    answered: Callable[[Body | None], bool]


def _observed(body: Body | None) -> bool:
    return bool(body and body.get("status", {}).get("observedGeneration"))


def _has_condition(body: Body | None) -> bool:
    return bool(body and body.get("status", {}).get("conditions"))


_PROBES = (
    _Probe("replicaset", resources.REPLICA_SETS, {"replicas": 0}, _observed),
    _Probe("deployment", resources.DEPLOYMENTS, {"replicas": 0, "paused": True}, _has_condition),
    _Probe(
        "statefulset", resources.STATEFUL_SETS, {"replicas": 0, "serviceName": "none"}, _observed
    ),
    _Probe("daemonset", resources.DAEMON_SETS, {}, _observed),
    _Probe("job", resources.JOBS, {"suspend": True, "parallelism": 0}, _has_condition),
    _Probe("garbage-collector", resources.CONFIG_MAPS, None, lambda body: body is None),
)


class _Metadata(Shape, frozen=True):
    name: str
    uid: str
    labels: dict[str, str]


class _Leftover(Shape, frozen=True):
    metadata: _Metadata


def run_probes(cluster: Cluster, threshold: float, run: str) -> LagReport:
    name = f"kstale-probe-{run}"
    cluster.feedback.notice(
        f"Probing with {len(_PROBES)} objects named {name} in namespace {cluster.namespace} "
        f"on {cluster.target}. They start no Pod, and are removed afterwards."
    )
    in_parallel(lambda probe: _sweep(cluster, probe.resource), _PROBES)
    expires = int(cluster.client.now() + threshold + cluster.client.timeout + _LEFTOVER_AFTER)
    labels = {LABEL: run, EXPIRES: str(expires), "app.kubernetes.io/managed-by": "kstale"}

    def create(probe: _Probe) -> Row:
        body = _manifest(probe, name, labels)
        try:
            with locks[probe.controller]:
                if ending.is_set():
                    return _row(probe, Status.UNKNOWN, None, "The probe was interrupted.")
                sent.add(probe.controller)
                try:
                    writing.create(cluster.client, probe.resource, cluster.namespace, body)
                except ApiError as refusal:
                    if refusal.code < 500 and refusal.code != 409:
                        sent.remove(probe.controller)
                    raise
            return _await_answer(cluster, probe, name, threshold)
        except RequestError as error:
            return _row(probe, Status.UNKNOWN, None, f"The probe could not run: {error}.")

    def remove(probe: _Probe) -> Gap | None:
        # An interrupt must not overtake a create, or the clean-up would miss its object.
        with locks[probe.controller]:
            return _remove(cluster, probe.resource, name) if probe.controller in sent else None

    locks = {probe.controller: threading.Lock() for probe in _PROBES}
    sent, ending = set[str](), threading.Event()
    report = LagReport()
    try:
        report.items = in_parallel(create, _PROBES)
    finally:
        ending.set()
        with uninterrupted():
            report.gaps += filter(None, in_parallel(remove, _PROBES))
    return report


def _manifest(probe: _Probe, name: str, labels: dict[str, str]) -> Body:
    resource, own = probe.resource, {LABEL: labels[LABEL]}
    metadata: Body = {"name": name, "labels": labels}
    body: Body = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
    if probe.spec is None:
        absent = {"name": f"{name}-absent", "uid": str(uuid.uuid4())}
        metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "ConfigMap", **absent}]
        return body
    restricted = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {"name": "never", "image": "kstale.invalid/never:0", "securityContext": restricted}
    # No Node has this label.
    pod: Body = {"nodeSelector": own, "containers": [container]}
    # Each selector differs, or the Deployment would adopt the ReplicaSet.
    selected = own | {"kstale/controller": probe.controller}
    body["spec"] = probe.spec | {"template": {"metadata": {"labels": selected}, "spec": pod}}
    if resource == resources.JOBS:
        pod["restartPolicy"] = "Never"
    else:
        body["spec"]["selector"] = {"matchLabels": selected}
    return body


def _await_answer(cluster: Cluster, probe: _Probe, name: str, threshold: float) -> Row:
    started = time.monotonic()
    while True:
        waited = time.monotonic() - started
        body = get_body(cluster.client, probe.resource, Body, cluster.namespace, name)
        if probe.answered(body):
            took = time.monotonic() - started
            return _row(probe, Status.FRESH, took, f"It answered in {format_duration(took)}.")
        if body is None:
            return _row(probe, Status.UNKNOWN, None, "Something else deleted the probe.")
        if waited > threshold:
            return _row(probe, Status.STALE, waited, "No controller answered the probe.")
        time.sleep(min(0.01 + waited / 4, 0.5))


def _row(probe: _Probe, status: Status, lag: float | None, note: str) -> Row:
    return Row(
        *(SOURCE, probe.controller, probe.resource.group, probe.resource.plural),
        *(status, Evidence.PROBE),
        lag_seconds=lag and round(lag, 3),
        lower_bound=status is Status.STALE,
        note=note,
    )


def _remove(cluster: Cluster, resource: Resource, name: str) -> Gap | None:
    client, namespace = cluster.client, cluster.namespace
    try:
        if found := get_object(client, resource, namespace, name):
            _delete(cluster, found)
        if not (found and get_object(client, resource, namespace, name)):
            return None
        reason = "a finalizer holds it"
    except RequestError as error:
        reason = str(error)
    command = cluster.commands.kubectl("delete", f"{resource.name}/{name}", namespace=namespace)
    cluster.feedback.notice(f"A probe object may remain ({reason}). To remove it:\n  {command}")
    return Gap(resource.name, namespace, "ProbeRemains", f"{name} may remain: {reason}")


def _sweep(cluster: Cluster, resource: Resource) -> None:
    """Remove what a killed run left. The expiry label protects a probe that is still running."""
    with contextlib.suppress(RequestError):
        selector = f"{LABEL},{EXPIRES}"
        for found in list_bodies(cluster.client, resource, _Leftover, cluster.namespace, selector):
            metadata, expires = found.metadata, found.metadata.labels[EXPIRES]
            ours = metadata.name == f"kstale-probe-{metadata.labels[LABEL]}"
            if ours and expires.isdecimal() and int(expires) < cluster.client.now():
                leftover = Object(resource, cluster.namespace, metadata.name, metadata.uid)
                _delete(cluster, leftover)
                cluster.feedback.notice(f"Removed {leftover}, left by an earlier probe.")


def _delete(cluster: Cluster, target: Object) -> None:
    try:
        writing.delete(cluster.client, target, "Background")
    except ApiError as error:
        if error.code != 404:
            raise
