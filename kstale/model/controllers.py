"""A controller, the workload that it runs as, and the evidence of its state."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from kstale.model import resources
from kstale.model.decoding import Shape
from kstale.model.documents import DocumentMetadata
from kstale.model.limits import CLOCK_SKEW, ROUNDING
from kstale.model.objects import OwnerReference, Ref, managed_fields
from kstale.model.reasons import Reason
from kstale.model.support.clock import format_duration, parse_time
from kstale.model.support.commands import Commands
from kstale.model.support.structs import compared_without

# The names of the control plane's programs.


API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
SCHEDULER = "kube-scheduler"
CLOUD_MANAGER = "cloud-controller-manager"
CONTROL_PLANE = (API_SERVER, CONTROLLER_MANAGER, SCHEDULER, CLOUD_MANAGER)


class ControllerState(StrEnum):
    """A controller's state. The members are in order from worst to best."""

    FORBIDDEN = "forbidden"
    LEADERLESS = "leaderless"
    DOWN = "down"
    STALE = "stale"
    """It runs, but has missed a change. Only `lag` can tell that, and never `judge`."""
    UNKNOWN = "unknown"
    ABSENT = "absent"
    RUNNING = "running"

    @property
    def rank(self) -> int:
        return list(ControllerState).index(self)


REASONS = {
    ControllerState.RUNNING: Reason.CONTROLLER_RUNNING,
    ControllerState.DOWN: Reason.CONTROLLER_DOWN,
    ControllerState.LEADERLESS: Reason.CONTROLLER_LEADERLESS,
    ControllerState.FORBIDDEN: Reason.CONTROLLER_FORBIDDEN,
    ControllerState.ABSENT: Reason.CONTROLLER_NOT_VISIBLE,
    ControllerState.UNKNOWN: Reason.CONTROLLER_UNKNOWN,
}
"""The reason that a Finding gives for each state."""


# A controller's workload, the account that it runs as, and the Lease that it holds.


class Lease(Struct, frozen=True):
    ref: Ref
    holder: str
    created: float
    renewed: float
    expires: float
    acquired: float = 0

    def is_overdue(self, now: float) -> bool:
        """Tell whether it has expired, without allowing for its holder's clock being behind."""
        return self.expires - CLOCK_SKEW <= now

    def was_held_after(self, time: float) -> bool:
        return self.renewed > time + ROUNDING or self.created >= time

    def lapse(self, now: float) -> str:
        if not self.holder:
            return f"{self.ref} has no holder"
        return f"{self.ref} was last renewed {format_duration(now - self.renewed)} ago"


class Account(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"serviceaccount/{self.name} in {self.namespace}"


class Transition(Shape, frozen=True):
    last_transition_time: str | None = None


@compared_without("metadata pod_labels images has_host_network transitions")
class Workload(Struct, frozen=True):
    ref: Ref
    account: Account
    ready: int
    wanted: int
    metadata: DocumentMetadata
    pod_labels: Mapping[str, str]
    images: Mapping[str, str]
    """The name of each container's image, without registry and tag, by container."""
    has_host_network: bool = False
    transitions: tuple[Transition, ...] = ()

    @property
    def created(self) -> float:
        return parse_time(self.metadata.creation_timestamp) or 0

    @property
    def changed(self) -> float:
        """When it last changed, or 0 if unknown. If it is down, it was down by then."""
        written = [entry.written for entry in managed_fields(self.metadata.managed_fields)]
        # Most dumps drop managedFields.
        turned = (
            parse_time(transition.last_transition_time) or 0 for transition in self.transitions
        )
        return max(written or turned, default=0)

    @property
    def owners(self) -> tuple[OwnerReference, ...]:
        return self.metadata.owner_references or ()

    def is_owned_within(self, group: str) -> bool:
        return any(resources.group_of(owner.api_version) == group for owner in self.owners)

    def restart_command(self, commands: Commands) -> str:
        verb = ("delete",) if self.ref.kind == "Pod" else ("rollout", "restart")
        return commands.kubectl(*verb, self.ref.label, namespace=self.ref.namespace)


class Controller(Struct, frozen=True):
    state: ControllerState
    evidence: tuple[str, ...]
    """First what decides the state, and then why the workload is taken for the controller."""
    workload: Workload | None = None
    lease: Lease | None = None
    fix: tuple[str, ...] = ()
    """Commands that bring it back, or that show why it is not working."""
    may_be_running: str = ""
    """If it is not known to be running, any sign that it may be."""
    seems_uninstalled: bool = False
    """Whether it wrote recently, although nothing runs as its account any more."""

    @property
    def is_broken(self) -> bool:
        """Whether it is installed but is down, has no leader or has lost its rights."""
        return self.has_stopped or self.state is ControllerState.FORBIDDEN

    @property
    def has_stopped(self) -> bool:
        """Whether it is down or has no leader.

        A later sign of life would disprove these states, unlike a loss of rights.
        """
        return self.state in (ControllerState.DOWN, ControllerState.LEADERLESS)

    @property
    def scaled_to_zero(self) -> bool:
        return self.workload is not None and self.workload.wanted == 0

    @property
    def object(self) -> Ref | None:
        found = self.workload or self.lease
        return found.ref if found else None
