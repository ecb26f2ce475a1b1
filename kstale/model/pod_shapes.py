"""The shapes of Pods, and of the workloads that count them.

A large cluster has tens of thousands of Pods, and `lag` and `doctor` hold them all. So a Pod drops
what is not needed as soon as it is decoded, and Pods share the parts that they have in common.
"""

import functools
from collections.abc import Hashable, Iterable, Mapping

import msgspec
from msgspec.structs import force_setattr

from kstale.model.decoding import Shape
from kstale.model.objects import Stamp
from kstale.model.selectors import Selector
from kstale.model.support.clock import parse_time


class _Present(Shape, frozen=True):
    """A mapping of which only the presence matters."""


class _SpecFields(Shape, frozen=True):
    node_name: _Present | None = msgspec.field(default=None, name="f:nodeName")


class _Fields(Shape, frozen=True):
    spec: _SpecFields | None = msgspec.field(default=None, name="f:spec")


class Write(Shape, frozen=True):
    """An entry of managedFields. Its time is that of its manager's last change."""

    time: str | None = None
    subresource: str = ""
    fields_v1: _Fields = _Fields()


class Owner(Shape, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Metadata(Stamp, frozen=True):
    generation: int = 0
    labels: dict[str, str] | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    owner_references: tuple[Owner, ...] | None = None
    managed_fields: tuple[Write, ...] | None = None

    @property
    def owner(self) -> Owner | None:
        return next((owner for owner in self.owner_references or () if owner.controller), None)

    @property
    def created(self) -> float:
        return parse_time(self.creation_timestamp) or 0

    @property
    def first_written(self) -> float:
        """The earliest of its creationTimestamp and its managedFields times.

        The entry for a create is dated before the mutating webhooks run, and the object after them.
        """
        times = (parse_time(write.time) for write in self.managed_fields or ())
        return min([self.created, *filter(None, times)])

    @property
    def status_written(self) -> float | None:
        return last_time_of(
            write for write in self.managed_fields or () if write.subresource == "status"
        )

    @property
    def last_edited(self) -> float | None:
        return last_time_of(write for write in self.managed_fields or () if not write.subresource)

    @property
    def unseen_spec_written(self) -> float | None:
        """Since when an unobserved spec has waited, or None if no timestamp proves it."""
        if self.generation <= 1 and self.status_written is None:
            return parse_time(self.creation_timestamp)
        edits = [write for write in self.managed_fields or () if write.fields_v1.spec is not None]
        # `kubectl scale` leaves no timestamp, and another manager's may be that of a mere label
        # change.
        if not all(write.time for write in edits):
            return None
        # An entry from before the last status write is about a spec that was already observed.
        written = last_time_of(edits)
        return written if written and written > (self.status_written or 0) else None


def last_time_of(writes: Iterable[Write]) -> float | None:
    return parse_time(max((write.time or "" for write in writes), default=None))


class Condition(Shape, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: str | None = None
    last_update_time: str | None = None


class Status(Shape, frozen=True):
    conditions: tuple[Condition, ...] | None = None

    def condition(self, kind: str) -> Condition | None:
        return next(
            (condition for condition in self.conditions or () if condition.type == kind), None
        )

    def is_true(self, kind: str) -> bool:
        found = self.condition(kind)
        return found is not None and found.status == "True"


class _End(Shape, frozen=True):
    finished_at: str | None = None


class _ContainerState(Shape, frozen=True):
    waiting: _Present | None = None
    terminated: _End | None = None


class _ContainerStatus(Shape, frozen=True):
    restart_count: int = 0
    state: _ContainerState = _ContainerState()
    last_state: _ContainerState = _ContainerState()


_POD_CONDITIONS = ("Ready", "PodScheduled", "PodResizePending", "PodResizeInProgress")


class _PodStatus(Status, frozen=True):
    phase: str = ""
    nominated_node_name: str = ""
    observed_generation: int = 0
    address_type: str = msgspec.field(default="", name="podIP")
    """ "IPv4" or "IPv6" once it has an address, which itself would keep Pods from sharing this."""
    container_statuses: tuple[_ContainerStatus, ...] | None = None
    init_container_statuses: tuple[_ContainerStatus, ...] | None = None

    def __post_init__(self) -> None:
        needed = (
            condition for condition in self.conditions or () if condition.type in _POD_CONDITIONS
        )
        force_setattr(self, "conditions", tuple(needed))
        if self.address_type:
            force_setattr(self, "address_type", "IPv6" if ":" in self.address_type else "IPv4")
        every = (*(self.container_statuses or ()), *(self.init_container_statuses or ()))
        troubled = (
            container
            for container in every
            if container.restart_count or container.state.waiting is not None
        )
        force_setattr(self, "container_statuses", tuple(troubled))
        force_setattr(self, "init_container_statuses", None)


class _Port(Shape, frozen=True):
    name: str = ""
    container_port: int = 0
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = msgspec.field(default="", name="hostIP")


class _Container(Shape, frozen=True):
    ports: tuple[_Port, ...] | None = None


class _ClaimSource(Shape, frozen=True):
    claim_name: str = ""


class _Volume(Shape, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: _Present | None = None


class _PodSpec(Shape, frozen=True):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[_Present, ...] | None = None
    scheduling_group: _Present | None = None
    workload_ref: _Present | None = None
    resource_claims: tuple[_Present, ...] | None = None
    termination_grace_period_seconds: int | None = None
    containers: tuple[_Container, ...] | None = None
    init_containers: tuple[_Container, ...] | None = None
    volumes: tuple[_Volume, ...] | None = None
    """Only those that are backed by a claim."""

    def __post_init__(self) -> None:
        if self.volumes:
            claimed = (
                volume
                for volume in self.volumes
                if volume.persistent_volume_claim or volume.ephemeral
            )
            force_setattr(self, "volumes", tuple(claimed))


@functools.lru_cache(maxsize=1024)
def _shared(value: Hashable) -> Hashable:
    return value


@functools.lru_cache(maxsize=256)
def _shared_labels(pairs: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return dict(pairs)


def without_revision(owner_name: str, pod_labels: Mapping[str, str]) -> str:
    """Return the name of a Pod's controller. For a Deployment's ReplicaSet, drop the hash."""
    return owner_name.removesuffix(f"-{pod_labels.get('pod-template-hash')}")


class Pod(Shape, frozen=True):
    metadata: Metadata
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()

    def __post_init__(self) -> None:
        # Share equal values between Pods, since a copy each would take most of the memory.
        metadata = self.metadata
        for name in ("namespace", "creation_timestamp", "owner_references", "managed_fields"):
            force_setattr(metadata, name, _shared(getattr(metadata, name)))
        force_setattr(self.spec, "containers", _shared(self.spec.containers))
        force_setattr(self, "spec", _shared(self.spec))
        force_setattr(self, "status", _shared(self.status))
        if metadata.labels:
            force_setattr(metadata, "labels", _shared_labels(tuple(metadata.labels.items())))

    @property
    def is_ready(self) -> bool:
        return self.status.is_true("Ready")

    @property
    def is_finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def is_active(self) -> bool:
        """Whether it is neither finished nor deleted, as in upstream's controller.IsPodActive."""
        return not (self.is_finished or self.is_deleting)

    @property
    def claim_names(self) -> list[str]:
        """The claims of its volumes. That of an ephemeral one is named POD-VOLUME."""
        return [
            source.claim_name
            if (source := volume.persistent_volume_claim)
            else f"{self.metadata.name}-{volume.name}"
            for volume in self.spec.volumes or ()
        ]

    @property
    def ports(self) -> list[_Port]:
        containers = (*(self.spec.containers or ()), *(self.spec.init_containers or ()))
        return [port for container in containers for port in container.ports or ()]

    @property
    def port_names(self) -> list[str]:
        return [port.name for port in self.ports if port.name]

    @property
    def host_ports(self) -> set[tuple[int, str]]:
        """The ports that it takes on every address of its Node, each with its protocol."""
        taken = (port for port in self.ports if port.host_port and not port.host_ip)
        return {(port.host_port, port.protocol) for port in taken}

    @property
    def workload(self) -> tuple[str, str]:
        """The kind of its controller, and that one's name without a Deployment's revision."""
        owner = self.metadata.owner
        if owner is None:
            return "Pod", self.metadata.name
        return owner.kind, without_revision(owner.name, self.metadata.labels or {})

    @property
    def is_being_changed(self) -> bool:
        """Whether its kubelet has yet to finish a resize or another in-place change."""
        is_resizing = self.status.is_true("PodResizePending") or self.status.is_true(
            "PodResizeInProgress"
        )
        return is_resizing or 0 < self.status.observed_generation < self.metadata.generation

    def has_died(self, times: int, *, since: float) -> bool:
        """Tell whether a container is waiting, or has restarted `times` times and died recently.

        It died recently if it last terminated at or after `since`.
        """
        for container in self.status.container_statuses or ():
            end = container.state.terminated or container.last_state.terminated
            is_recent = end is not None and (parse_time(end.finished_at) or since) >= since
            if container.state.waiting is not None or (
                container.restart_count >= times and is_recent
            ):
                return True
        return False

    @property
    def stays_on_its_node(self) -> bool:
        """Whether it is a DaemonSet's Pod or a static one, which a drain leaves in place."""
        owners = self.metadata.owner_references or ()
        return any(owner.kind in ("DaemonSet", "Node") for owner in owners)

    @property
    def was_born_on_its_node(self) -> bool:
        """Whether its creator set nodeName, as for a static Pod.

        The scheduler's binding leaves no entry in managedFields, so an entry for the field shows
        this.
        """
        specs = (write.fields_v1.spec for write in self.metadata.managed_fields or ())
        return any(spec is not None and spec.node_name is not None for spec in specs)

    @property
    def deletion_began(self) -> float | None:
        due = parse_time(self.metadata.deletion_timestamp)
        return due and due - (self.metadata.deletion_grace_period_seconds or 0)

    @property
    def readiness_changed(self) -> float | None:
        """When its Ready condition last changed.

        The condition is dated by the Node's clock, so the server's time for the write is an upper
        limit.
        """
        ready = self.status.condition("Ready")
        if ready is None:
            return None
        times = (parse_time(ready.last_transition_time), self.metadata.status_written)
        return min(filter(None, times), default=None)

    @property
    def changed(self) -> float:
        """The last time that it was created, changed readiness or began to be deleted."""
        return max(self.metadata.created, self.readiness_changed or 0, self.deletion_began or 0)


class Publisher(Shape, frozen=True):
    """An object whose status holds counts that a controller keeps up to date."""

    metadata: Metadata


class _WorkloadSpec(Shape, frozen=True):
    replicas: int = 1
    selector: Selector | None = None
    managed_by: str | None = None
    parallelism: int = 1
    suspend: bool = False


class WorkloadStatus(Status, frozen=True):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    active: int = 0
    failed: int = 0
    ready: int | None = None
    start_time: str | None = None


class Workload(Publisher, frozen=True):
    """A Deployment, ReplicaSet, StatefulSet or Job."""

    spec: _WorkloadSpec = _WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()
