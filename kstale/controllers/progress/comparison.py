"""What comes of holding one status against the objects that it counts."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from kstale.model.components import CONTROLLER_MANAGER
from kstale.model.limits import LONGEST_DUMP
from kstale.model.objects import Ref
from kstale.model.pod_shapes import Metadata
from kstale.model.resources import Resource

# Drains and users delete Pods too, a few at a time. A controller deletes 20 a second by default.
_DELETED_AT_ONCE = 5


@dataclass(frozen=True)
class Duty:
    """One thing that one controller keeps up to date."""

    controller: str
    subject: Resource
    """The type that it publishes to."""
    watched: Resource
    """The type whose writes it must see for that. For a spec, that is the subject."""
    component: str = CONTROLLER_MANAGER
    batching: float = 0
    """How long it waits on purpose before it answers."""
    counts_own_writes: bool = False
    """Its figure can move though it has seen nothing, as it adds what it has just done."""
    answers_by_deleting: bool = False

    @property
    def is_about_spec(self) -> bool:
        return self.subject == self.watched


class Lookup(NamedTuple):
    """The words of a kubectl command that shows one side of a disagreement."""

    words: tuple[str, ...]
    namespace: str | None


class PodsLeft(NamedTuple):
    """A step in scaling down."""

    number: int


@dataclass(frozen=True)
class Disagreement:
    text: str
    """Such as "counts 3 ready Pods, but 1 is ready"."""
    since: float | None = None
    """A time from which a timestamp proves it."""
    published_at: Lookup | None = None
    truth_at: Lookup | None = None
    inputs: Hashable = None
    """Changes whenever one of the counted objects does."""
    may_be_innocent: bool = False
    """A controller that has seen everything can leave this too."""
    steps: frozenset[Hashable] = frozenset()
    """Grows with each step that its controller takes on it, such as creating a Pod."""
    wants_pods: bool = False

    def shows_work_since(self, earlier: "Disagreement") -> bool:
        """Whether a step in between must have been the controller's own."""
        left = max((s.number for s in earlier.steps if isinstance(s, PodsLeft)), default=0)
        return any(
            not isinstance(step, PodsLeft) or left - step.number >= _DELETED_AT_ONCE
            for step in self.steps - earlier.steps
        )

    def is_proven_in_dump(self, now: float, threshold: float) -> bool:
        return self.since is not None and now - self.since > threshold + LONGEST_DUMP


@dataclass(frozen=True)
class Comparison:
    duty: Duty
    metadata: Metadata
    published: Hashable
    """The figures as the controller gave them. They change only when it answers."""
    disagreement: Disagreement | None = None
    answered: float | None = None
    """When the controller last published."""
    reflects: float | None = None
    """For one that agrees: the time of the newest change that the controller must have seen."""

    @property
    def object(self) -> Ref:
        return self.metadata.ref(self.duty.subject)

    @property
    def key(self) -> tuple[Duty, str]:
        return self.duty, self.metadata.uid
