"""The children of custom objects, in the one shape that a comparison with their parents needs.

A child names its parent in an owner reference, or has the label of its parent's ApplySet.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kstale.cluster.view import View
from kstale.controllers.progress.readiness import read_status
from kstale.controllers.progress.rules.daemon_sets import DaemonSet
from kstale.model import apply_sets, resources
from kstale.model.gaps import Gap
from kstale.model.objects import Identity, OwnerReference
from kstale.model.pod_shapes import Owner, Pod, Workload
from kstale.model.resources import Resource
from kstale.model.statuses import Readiness, finished_at
from kstale.model.summaries import Summary
from kstale.model.support.clock import parse_time
from kstale.model.support.parallel import in_parallel

_SHAPES: dict[Resource, Any] = {
    resources.PODS: Pod,
    resources.DEPLOYMENTS: Workload,
    resources.STATEFUL_SETS: Workload,
    resources.REPLICA_SETS: Workload,
    resources.DAEMON_SETS: DaemonSet,
    resources.JOBS: Workload,
}
_IS_UP = {Readiness.READY: True, Readiness.FAILED: False, Readiness.UNREADY: False}


class Replicas(NamedTuple):
    ready: int
    available: int
    wanted: int


class Child(NamedTuple):
    resource: Resource
    identity: Identity
    created: float
    edited: float
    """When something other than its status was last written, or 0."""
    changed: float
    """When its status last changed."""
    turned: float
    """When it last came up, went down or ended."""
    is_up: bool | None = None
    """True if all of it is ready, and False if none is. None if it is in between, or unknown."""
    has_ended: bool = False
    is_deleting: bool = False
    replicas: Replicas | None = None
    """For a Pod, or a workload that keeps Pods running."""
    rolled_out: float = 0
    """For a Deployment, when its last rollout ended, or 0."""

    @property
    def label(self) -> str:
        return self.identity.ref(self.resource).label


class Children:
    """The children in a namespace, or with None in all. Use `view.shared(Children, ...)`.

    It has those of the built-in types that run Pods, and of the given custom types.
    """

    def __init__(self, view: View, namespace: str | None, custom: frozenset[Resource]) -> None:
        view = view.with_own_gaps()
        shapes = _SHAPES | dict.fromkeys(sorted(custom, key=lambda kind: kind.name), Summary)
        lists = in_parallel(lambda kind: view.bodies(kind, shapes[kind], namespace), shapes)
        self.unread = [
            kind
            for kind, listed in zip(shapes, lists, strict=True)
            if isinstance(listed, Gap) or view.is_partial(kind, namespace)
        ]
        """The types of which some children may be missing here."""
        self._by_parent: dict[str, list[Child]] = defaultdict(list)
        for kind, listed in zip(shapes, lists, strict=True):
            for body in () if isinstance(listed, Gap) else listed:
                for parent in _parents_of(body):
                    self._by_parent[parent].append(_as_child(kind, body))

    def newest_of(self, uid: str) -> Child | None:
        """Return the child that was made last, of those that name this owner."""
        return max(self._by_parent.get(uid, ()), key=lambda child: child.created, default=None)

    def of(self, parent: Summary) -> list[Child]:
        labels = parent.metadata.labels
        owned = self._by_parent.get(parent.metadata.uid, [])
        members = self._by_parent.get(labels.id, []) if labels and labels.id else []
        return [*owned, *(member for member in members if member not in owned)]


def _parents_of(body: Any) -> Iterator[str]:
    """Yield the UIDs of an object's custom owners, and the ID of the ApplySet that it is in."""
    owners: Sequence[Owner | OwnerReference] = body.metadata.owner_references or ()
    yield from (owner.uid for owner in owners if resources.is_custom(owner.api_version))
    labels = body.metadata.labels
    if labels and not any(owner.controller for owner in owners):
        set_id = labels.part_of if isinstance(body, Summary) else labels.get(apply_sets.PART_OF)
        if set_id:
            yield set_id


def _as_child(resource: Resource, body: Pod | Workload | DaemonSet | Summary) -> Child:
    metadata = body.metadata
    created = parse_time(metadata.creation_timestamp) or 0
    if isinstance(body, Summary):
        edited, written = body.edited, body.status_written
    else:
        edited, written = body.metadata.last_edited or 0, body.metadata.status_written
    changed, is_deleting = written or created, metadata.deletion_timestamp is not None
    child = Child(resource, metadata, created, edited, changed, changed, is_deleting=is_deleting)
    if isinstance(body, Summary):
        return _of_custom(child, body)
    if isinstance(body, Pod):
        return _of_pod(child, body)
    if isinstance(body, DaemonSet):
        ready = body.status.number_ready
        return _with_replicas(child, Replicas(ready, ready, body.status.desired_number_scheduled))
    status = body.status
    if resource == resources.JOBS:
        return child._replace(has_ended=status.is_true("Complete") or status.is_true("Failed"))
    if available := status.condition("Available"):
        child = child._replace(turned=parse_time(available.last_transition_time) or changed)
    if (rollout := status.condition("Progressing")) and rollout.reason == "NewReplicaSetAvailable":
        child = child._replace(rolled_out=parse_time(rollout.last_update_time) or 0)
    replicas = Replicas(status.ready_replicas, status.available_replicas, body.spec.replicas)
    return _with_replicas(child, replicas)


def _with_replicas(child: Child, replicas: Replicas) -> Child:
    is_clear = replicas.wanted and not 0 < replicas.ready < replicas.wanted
    return child._replace(replicas=replicas, is_up=replicas.ready > 0 if is_clear else None)


def _of_pod(child: Child, pod: Pod) -> Child:
    if pod.is_finished:
        return child._replace(has_ended=True, replicas=Replicas(0, 0, 0))
    # A kubelet also writes the status for changes that say nothing of readiness.
    turned = pod.readiness_changed or child.created
    # Some operators call a Pod available as soon as it runs.
    replicas = Replicas(int(pod.is_ready), int(pod.status.phase == "Running"), 1)
    return _with_replicas(child._replace(changed=turned, turned=turned), replicas)


def _of_custom(child: Child, summary: Summary) -> Child:
    status = summary.status
    if finished_at(status) is not None:
        return child._replace(has_ended=True)
    reading = read_status(child.resource, status, summary.metadata.generation)
    # Without a time of its own, a later write to any field would pass for a change of readiness.
    if (turned := parse_time(reading.since)) is None:
        return child
    return child._replace(is_up=_IS_UP.get(reading.readiness), changed=turned, turned=turned)
