"""`lag --probe`: creating a few harmless objects, and removing them however the run ends."""

import contextlib
import secrets
import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from kstale.change.engine import requests
from kstale.cluster.connection import Cluster
from kstale.controllers.progress.readings import PROBE_LABEL
from kstale.model import resources
from kstale.model.decoding import Shape
from kstale.model.failures import Rejection, RequestError
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Identity, Object
from kstale.model.reports.delete import Policy
from kstale.model.reports.lag import Evidence, Freshness, LagReport, Row
from kstale.model.support.clock import clock, format_duration
from kstale.model.support.errors import KstaleError
from kstale.model.support.parallel import as_finished, in_parallel
from kstale.model.support.wording import sentence

EXPIRES = "kstale/expires"
_LEFTOVER_AFTER = 60
_REMOVAL_ATTEMPTS = 3
# No signal cuts the clean-up short, so it needs a limit of its own.
_LONGEST_CLEAN_UP = 30.0


SOURCE = "probe"
LABEL = PROBE_LABEL
Manifest = dict[str, Any]


class _Metadata(Identity, frozen=True):
    labels: dict[str, str] = {}


class _Leftover(Shape, frozen=True):
    metadata: _Metadata


class Probe(Struct, frozen=True):
    controller: str
    resource: resources.Resource
    spec: Manifest | None
    answered: Callable[[Manifest | None], bool]


class Prober:
    """Runs the probes. They need no plan or journal: --probe is the consent, and nothing stays."""

    def __init__(self, cluster: Cluster, threshold: float) -> None:
        self._cluster = cluster
        self._threshold = threshold
        self._run = secrets.token_hex(5)
        self._name = f"kstale-probe-{self._run}"
        self._locks = {probe.resource: threading.Lock() for probe in PROBES}
        self._may_exist: dict[resources.Resource, Probe] = {}
        self._unanswered: set[resources.Resource] = set()
        """Creates that the server may still carry out, so that a miss proves nothing."""
        self._created: list[Object] = []
        self._ending = False

    def __call__(self, then: Callable[[Sequence[Object]], LagReport]) -> LagReport:
        cluster = self._cluster
        cluster.feedback.notice(
            f"Probing with {len(PROBES)} objects named {self._name} in namespace "
            f"{cluster.namespace} on {cluster.context}. They start no container, and are removed "
            "afterwards."
        )
        in_parallel(lambda probe: _sweep(cluster, probe.resource), PROBES)
        report = LagReport()
        self._ending, self._created = False, []
        try:
            for part in in_parallel(self._measure, PROBES):
                report.absorb(part)
            report.absorb(then(self._created))
        finally:
            self._ending = True
            try:
                report.gaps += self._clean_up()
            except KeyboardInterrupt:
                # That was the first signal, and later ones are ignored.
                self._clean_up()
                raise
        return report

    def _measure(self, probe: Probe) -> LagReport:
        report = LagReport()
        try:
            self._create_within_quota(probe)
        except RequestError as error:
            if probe.resource == resources.PODS and Rejection.of(error).answered:
                # Far more guards Pods than the other types: rights, quotas and policies.
                report.not_tested(
                    sentence(f"Pods were not tested by a probe, as it was refused: {error}")
                )
            else:
                note = f"The probe could not run: {error}."
                report.items.append(probe_row(probe, Freshness.UNKNOWN, None, note))
        else:
            report.items.append(await_answer(self._cluster, probe, self._name, self._threshold))
        return report

    def _create_within_quota(self, probe: Probe) -> None:
        """Create a probe without resource sizes, and then with them if a quota demands that.

        Sizes are not the first choice, since a LimitRange can refuse small ones.
        """
        try:
            self._create(probe, sized=False)
        except RequestError as error:
            if "must specify" not in str(error):
                raise
            self._create(probe, sized=True)

    def _create(self, probe: Probe, *, sized: bool) -> None:
        cluster = self._cluster
        expires = int(cluster.now() + self._threshold + cluster.client.timeout + _LEFTOVER_AFTER)
        labels = {LABEL: self._run, EXPIRES: str(expires), "app.kubernetes.io/managed-by": "kstale"}
        with self._locks[probe.resource]:
            if self._ending:
                raise RequestError("Interrupted", "it was interrupted")
            self._may_exist[probe.resource] = probe
            try:
                manifest = probe_manifest(probe, self._name, labels, sized=sized)
                self._created.append(
                    requests.create(cluster.client, probe.resource, cluster.namespace, manifest)
                )
            except RequestError as error:
                refused = Rejection.of(error).answered and error.reason != "AlreadyExists"
                if refused or error.reason in ("Unreachable", "TooManyRequests"):
                    del self._may_exist[probe.resource]
                elif error.reason != "AlreadyExists":
                    self._unanswered.add(probe.resource)
                raise

    def _clean_up(self) -> list[Gap]:
        cluster, reasons = self._cluster, {}
        cluster.feedback.progress("Removing the probes")
        with contextlib.suppress(TimeoutError):
            for probe, reason in as_finished(self._remove, PROBES, timeout=_LONGEST_CLEAN_UP):
                reasons[probe.resource] = reason
        gaps = []
        for probe in list(self._may_exist.values()):
            reason = reasons.get(probe.resource) or "the server did not answer"
            label = f"{probe.resource.name}/{self._name}"
            command = cluster.commands.kubectl("delete", label, namespace=cluster.namespace)
            cluster.feedback.notice(f"A probe may remain ({reason}). To remove it:\n  {command}")
            message = f"{self._name} may remain: {reason}"
            gaps.append(Gap(probe.resource.name, cluster.namespace, "ProbeRemains", message))
        return gaps

    def _remove(self, probe: Probe) -> str | None:
        """Remove a probe. Return why it may remain, or None if it is gone."""
        reason = None
        # The clean-up must not overtake a create, or it would miss the object.
        with self._locks[probe.resource]:
            for attempt in range(_REMOVAL_ATTEMPTS):
                if probe.resource not in self._may_exist:
                    return None
                clock.sleep(attempt / 2)
                reason = self._remove_once(probe.resource)
                if reason is None:
                    del self._may_exist[probe.resource]
        return reason

    def _remove_once(self, resource: resources.Resource) -> str | None:
        """Try once to remove a probe. Return None if it is known to be gone, or else why not."""
        cluster = self._cluster
        try:
            found = cluster.reader.get(resource, Object, cluster.namespace, self._name)
            if isinstance(found, Object):
                self._unanswered.discard(resource)
                requests.delete(cluster.client, found, Policy.BACKGROUND)
                found = cluster.reader.get(resource, Object, cluster.namespace, self._name)
        except KstaleError as error:
            return str(error)
        if isinstance(found, Missing):
            return (
                "its create got no answer, and may still happen"
                if resource in self._unanswered
                else None
            )
        return found.message if isinstance(found, Gap) else "a finalizer holds it"


def _sweep(cluster: Cluster, resource: resources.Resource) -> None:
    """Remove what a killed run left. The expiry label protects a probe that is still running."""
    listed = cluster.view().select(resource, _Leftover, cluster.namespace, f"{LABEL},{EXPIRES}")
    for found in () if isinstance(listed, Gap) else listed:
        metadata, expires = found.metadata, found.metadata.labels.get(EXPIRES, "")
        ours = metadata.name == f"kstale-probe-{metadata.labels.get(LABEL)}"
        if ours and expires.isdecimal() and int(expires) < cluster.now():
            leftover = Object(resource, cluster.namespace, metadata.name, metadata.uid)
            with contextlib.suppress(RequestError):
                requests.delete(cluster.client, leftover, Policy.BACKGROUND)
                cluster.feedback.notice(f"Removed {leftover}, left by an earlier probe.")


# Timing the built-in controllers with objects that can never start a container.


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
