"""A controller's workload, the account that it runs as, and the Lease that it holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kstale.model.decoding import Shape
from kstale.model.documents import DocumentMetadata
from kstale.model.limits import CLOCK_SKEW, ROUNDING
from kstale.model.objects import OwnerReference, Ref, managed_fields
from kstale.model.resources import (
    group_of,
)
from kstale.model.support.commands import Commands
from kstale.model.support.durations import format_duration, parse_time


class Account(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"serviceaccount/{self.name} in {self.namespace}"


class Transition(Shape, frozen=True):
    last_transition_time: str | None = None


@dataclass(frozen=True)
class Workload:
    ref: Ref
    account: Account
    ready: int
    wanted: int
    metadata: DocumentMetadata = field(compare=False)
    pod_labels: Mapping[str, str] = field(compare=False)
    images: Mapping[str, str] = field(compare=False)
    """The name of each container's image, without registry and tag, by container."""
    has_host_network: bool = field(default=False, compare=False)
    transitions: tuple[Transition, ...] = field(default=(), compare=False)

    @property
    def changed(self) -> float:
        """When it last changed, or 0 if unknown. If it is down, it was down by then."""
        written = [entry.written for entry in managed_fields(self.metadata.managed_fields)]
        # Most dumps drop managedFields.
        turned = (parse_time(each.last_transition_time) or 0 for each in self.transitions)
        return max(written or turned, default=0)

    @property
    def owners(self) -> tuple[OwnerReference, ...]:
        return self.metadata.owner_references or ()

    def is_owned_within(self, group: str) -> bool:
        return any(group_of(owner.api_version) == group for owner in self.owners)

    def restart_command(self, commands: Commands) -> str:
        verb = ("delete",) if self.ref.kind == "Pod" else ("rollout", "restart")
        return commands.kubectl(*verb, self.ref.label, namespace=self.ref.namespace)


@dataclass(frozen=True)
class Lease:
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
