"""The result of comparing one status with the objects that it counts."""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec import Struct

from kstale.model.controllers import CONTROLLER_MANAGER
from kstale.model.limits import LONGEST_DUMP
from kstale.model.objects import Ref
from kstale.model.pod_shapes import Metadata
from kstale.model.resources import Resource

# A drop of this many Pods between readings is credited to the controller, which deletes 20 a second
# by default. Drains and users delete only a few at a time.
_DELETED_AT_ONCE = 5


class Duty(Struct, frozen=True):
    """One thing that one controller keeps up to date."""

    controller: str
    subject: Resource
    """The type whose status it writes."""
    watched: Resource
    """The type whose changes it must see to do so. For observing a spec, this is `subject`."""
    component: str = CONTROLLER_MANAGER
    batching: float = 0
    """The seconds by which the controller delays its update on purpose."""
    counts_own_writes: bool = False
    """Whether the count can change even with a stale cache, by adding in its own writes."""
    answers_by_deleting: bool = False
    is_of_one_list: bool = False
    """Whether an object alone shows that it waits, and since when, so that one reading is proof."""

    @property
    def is_about_spec(self) -> bool:
        return self.subject == self.watched


class Lookup(NamedTuple):
    """The words of a kubectl command that shows one side of a disagreement."""

    words: tuple[str, ...]
    namespace: str | None


class PodsLeft(NamedTuple):
    """A step in scaling down, identified by the number of Pods that remain."""

    number: int


class Disagreement(Struct, frozen=True):
    """A way in which a status differs from the objects that it describes."""

    text: str
    """Such as "counts 3 ready Pods, but 1 is ready"."""
    since: float | None = None
    """A time since which timestamps prove that the status has been wrong."""
    published_at: Lookup | None = None
    truth_at: Lookup | None = None
    inputs: Hashable = None
    """Changes whenever one of the counted objects does."""
    may_be_innocent: bool = False
    """Whether a controller with an up-to-date cache could also leave this disagreement."""
    steps: frozenset[Hashable] = frozenset()
    """Gains a member with each step that the controller takes, such as creating a Pod."""
    wants_pods: bool = False

    def shows_work_since(self, earlier: "Disagreement") -> bool:
        """Tell whether a step since the earlier reading must have been the controller's own."""
        left = max((step.number for step in earlier.steps if isinstance(step, PodsLeft)), default=0)
        return any(
            not isinstance(step, PodsLeft) or left - step.number >= _DELETED_AT_ONCE
            for step in self.steps - earlier.steps
        )

    def is_proven_in_dump(self, now: float, threshold: float) -> bool:
        return self.since is not None and now - self.since > threshold + LONGEST_DUMP


class Comparison(Struct, frozen=True):
    """One status, compared at one reading. It has no `disagreement` if it is correct."""

    duty: Duty
    metadata: Metadata
    published: Hashable
    """The values in the status. They change only when the controller writes it."""
    disagreement: Disagreement | None = None
    answered: float | None = None
    """When the controller last wrote the status."""
    reflects: float | None = None
    """If the status is correct, the time of the newest change that it reflects."""

    @property
    def object(self) -> Ref:
        return self.metadata.ref(self.duty.subject)

    @property
    def key(self) -> tuple[Duty, str]:
        return self.duty, self.metadata.uid
