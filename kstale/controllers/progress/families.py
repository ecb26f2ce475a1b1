"""Comparing what a custom object says with what its children are, on one reading.

A *family* is a parent with its children. A *mismatch* is something in the parent's status that its
children contradict: a count, its readiness, or a run that is still said to go on. That shows only
that the parent is wrong. Whether its operator has missed a change is for `habits.py` to say, since
not every operator follows its children.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from kstale.controllers.progress.children import Child, Replicas
from kstale.controllers.progress.readiness import read_status
from kstale.model import resources, statuses
from kstale.model.documents import whole_number
from kstale.model.resources import Resource
from kstale.model.statuses import Readiness, Reading
from kstale.model.summaries import Summary
from kstale.model.support.wording import count

Role = tuple[Resource, str]
"""What a child is to its parent: its type, and for one of several, the pattern of its name."""

_NOT_A_COUNT_OF_THE_READY = ("not", "un", "min", "max", "desired", "seconds", "generation")
_IN_ANY_COUNT = {"ready", "available", "replica", "pod", "number", "count", "of"}
_PODS = ("instance", "member", "node", "worker", "server")
_FRACTION = re.compile(r"([0-9]{1,6})/[0-9]{1,6}")
_UNWELL = (Readiness.FAILED, Readiness.UNREADY, Readiness.BUSY)


class Sort(Enum):
    COUNT = auto()
    READINESS = auto()
    END = auto()


class Mismatch(Struct, frozen=True):
    sort: Sort
    text: str
    """It completes a sentence that begins with the parent's name."""
    child: Child | None
    """The child whose change the parent lacks. None if it has no child left."""
    since: float | None
    """When that child changed, if that was after the parent's status was written."""
    field: str = ""
    """For a count, its path in the status. It is empty if the status has no count at all."""
    was_right: bool = False
    """For a count, whether it equals the replicas wanted, and so was probably true once."""
    role: Role | None = None


class Family:
    def __init__(self, resource: Resource, parent: Summary, children: Sequence[Child]) -> None:
        self.resource, self.parent, self.children = resource, parent, children
        self.keepers = [child for child in children if child.replicas]
        """The children that are Pods, or keep Pods running."""

    @functools.cached_property
    def written(self) -> float | None:
        return self.parent.status_written

    @property
    def status(self) -> Any:
        """The parent's status. It is decoded anew each time, as there can be 10,000 families."""
        return self.parent.status

    @functools.cached_property
    def reading(self) -> Reading:
        return read_status(self.resource, self.status, self.parent.metadata.generation)

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        """The parent's counts of what is ready or available, by their path in its status."""
        return dict(counts_in(self.status))

    def true_counts(self, field: str) -> set[int]:
        """Return every number that a count could rightly have, whichever children it is about."""
        keepers = self._counted_by(field)
        totals = _totals_of(keepers)
        are_pods = any(keeper.resource == resources.PODS for keeper in keepers)
        numbers = {total.ready for total in totals}
        if not are_pods or statuses.has_word(field, "available"):
            numbers |= {total.available for total in totals}
        return numbers

    def _counted_by(self, field: str) -> list[Child]:
        """Return the children that a field names, as readyWorkers does, or else all of them."""
        words = {word.removesuffix("s") for word in statuses.words_of(field)} - _IN_ANY_COUNT
        prefix = self.parent.metadata.name
        named = [
            keeper
            for keeper in (self.keepers if words else ())
            if statuses.has_word(keeper.identity.name.removeprefix(prefix), *words)
        ]
        return named or self.keepers

    @functools.cached_property
    def roles(self) -> dict[Role, list[Child]]:
        """The children by role. Pods stand in for one another, so they all have the same."""
        by_type, roles = defaultdict(list), {}
        for child in self.children:
            by_type[child.resource].append(child)
        for resource, alike in by_type.items():
            if resource == resources.PODS or len(alike) == 1:
                roles[resource, ""] = alike
            else:
                name = self.parent.metadata.name
                roles |= {(resource, one.identity.name.replace(name, "*")): [one] for one in alike}
        return roles

    @functools.cached_property
    def is_comparable(self) -> bool:
        """Whether its status is about the current spec, and is meant to be kept up to date."""
        metadata, status = self.parent.metadata, self.status
        observed = statuses.observed_generation(self.resource, status)
        return (
            bool(status)
            and not metadata.deletion_timestamp
            and (observed is None or observed >= metadata.generation)
            and statuses.finished_at(status) is None
            and not any(child.is_deleting and child.is_up is not False for child in self.children)
        )

    @functools.cached_property
    def mismatches(self) -> list[Mismatch]:
        """What the children contradict, the strongest evidence first."""
        if not ((self.children or self.counts) and self.is_comparable):
            return []
        return [*self._wrong_counts(), *self._missed_ends(), *self._wrong_readiness()]

    def _wrong_counts(self) -> Iterator[Mismatch]:
        # A parent with other children may be counting those.
        if any(not child.resource.built_in for child in self.children):
            return
        # Most operators leave out a count that is 0.
        for field, number in self.counts.items() or [("", 0)]:
            keepers = self._counted_by(field)
            is_of_pods = len(keepers) < len(self.keepers) or _may_be_of_pods(field)
            if number in self.true_counts(field) or not is_of_pods:
                continue
            newest = max(keepers, key=lambda keeper: keeper.changed, default=None)
            ready = _sum_of(keepers).ready
            if not self._keeps_counting(number, ready, newest):
                continue
            is_news = newest is not None and self._lacks(newest.changed, or_same_second=True)
            since = newest.changed if newest and is_news else None
            was_right = number > 0 and number in self._wanted_of(keepers)
            if since or (was_right and number > ready):
                said = f"has {field}: {number}" if field else "reports no ready Pod"
                text = f"{said}, but {self._ready_pods(keepers)}"
                yield Mismatch(Sort.COUNT, text, newest, since, field, was_right)

    def _wanted_of(self, keepers: Sequence[Child]) -> set[int]:
        """Return the numbers of Pods that these children, or the parent itself, ask for."""
        wanted = {total.wanted for total in _totals_of(keepers)}
        fields = self.status.items() if isinstance(self.status, dict) else ()
        wanted |= {
            whole_number(value) for key, value in fields if statuses.has_word(key, "desired")
        }
        return wanted | {whole_number(self.parent.spec.get("replicas"))}

    def _keeps_counting(self, published: int, ready: int, newest: Child | None) -> bool:
        """Tell whether the operator can be expected to correct a count.

        If the parent is unwell for another reason, its reconcile may stop before it updates counts.
        """
        readiness = self.reading.readiness
        if readiness not in _UNWELL:
            return published > 0 or bool(self.counts)
        if newest is not None and self._blames(newest):
            return True
        return readiness is not Readiness.FAILED and published < ready

    def _ready_pods(self, keepers: Sequence[Child]) -> str:
        ready = count(_sum_of(keepers).ready, "ready Pod")
        if len(keepers) == 1 and keepers[0].resource != resources.PODS:
            return f"its {keepers[0].label} has {ready}"
        if len(keepers) < len(self.keepers):
            return f"it has {ready} of that kind"
        return f"it has {ready}" if keepers else "it has no workload and no Pod"

    def _missed_ends(self) -> Iterator[Mismatch]:
        # A long-running object can also have a start time, and a finished Job that only set it up.
        # So an object that is Ready is not taken for a one-off run.
        lasts = statuses.condition_named(self.status, "Ready").get("status") == "True"
        if statuses.started_at(self.status) is None or lasts:
            return
        for role, alike in self.roles.items():
            last = max(alike, key=lambda child: child.turned)
            if all(child.has_ended for child in alike) and self._lacks(last.turned):
                text = f"has not ended, though its {last.label} has"
                yield Mismatch(Sort.END, text, last, last.turned, role=role)

    def _wrong_readiness(self) -> Iterator[Mismatch]:
        are_all_up = all(child.is_up or child.has_ended for child in self.children)
        for role, alike in self.roles.items():
            running = [child for child in alike if not child.has_ended]
            last = max(running, key=lambda child: child.turned, default=None)
            if last is None or not self._lacks(last.turned):
                continue
            readiness = self.reading.readiness
            if readiness is Readiness.READY and all(child.is_up is False for child in running):
                text = f"says that it is ready, but its {last.label} is not"
            elif readiness in _UNWELL and are_all_up and self._blames(last):
                text = f"still waits for its {last.label}, which is ready"
            else:
                continue
            yield Mismatch(Sort.READINESS, text, last, last.turned, role=role)

    def _lacks(self, change: float, *, or_same_second: bool = False) -> bool:
        """Tell whether a change came after the parent's status was last written."""
        if self.written is None:
            return False
        return change >= self.written if or_same_second else change > self.written

    def _blames(self, child: Child) -> bool:
        """Tell whether the parent gives this child, or its Pods, as the reason for being unwell."""
        kinds = (child.resource.kind.lower(), "pod", "replica")
        text = self.reading.text.lower()
        is_named = child.identity.name in text and child.identity.name != self.parent.metadata.name
        return is_named or any(kind in text for kind in kinds)


def _may_be_of_pods(field: str) -> bool:
    """Tell whether a count may be of Pods. Much else can be available, such as updates or IPs."""
    words = {word.removesuffix("s") for word in statuses.words_of(field.rpartition(".")[2])}
    nouns = words - _IN_ANY_COUNT
    return (
        "available" not in words or not nouns or "replica" in words or not nouns.isdisjoint(_PODS)
    )


def _totals_of(keepers: Sequence[Child]) -> list[Replicas]:
    """Return the replicas of all these children, of each type, and of each workload or set of Pods.

    Pods are one set if their names differ only in the last part.
    """
    by_type, by_name = defaultdict(list), defaultdict(list)
    for keeper in keepers:
        name = keeper.identity.name
        stem = name.rpartition("-")[0] if keeper.resource == resources.PODS else name
        by_type[keeper.resource].append(keeper)
        by_name[keeper.resource, stem].append(keeper)
    return [_sum_of(group) for group in (keepers, *by_type.values(), *by_name.values())]


def _sum_of(keepers: Sequence[Child]) -> Replicas:
    each = [keeper.replicas for keeper in keepers if keeper.replicas]
    return Replicas(*map(sum, zip(Replicas(0, 0, 0), *each, strict=True)))


def counts_in(status: Any, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Yield the counts of what is ready in a status, or in a mapping directly below it."""
    for key, value in status.items() if isinstance(status, dict) else ():
        if isinstance(value, dict) and not prefix:
            yield from counts_in(value, f"{key}.")
        elif _names_a_count(key):
            if isinstance(value, str) and (fraction := _FRACTION.fullmatch(value)):
                yield prefix + key, int(fraction[1])
            elif (number := whole_number(value, default=-1)) >= 0:
                yield prefix + key, number


@functools.lru_cache(maxsize=4096)
def _names_a_count(key: str) -> bool:
    is_of_the_ready = statuses.has_word(key, "ready", "available")
    return is_of_the_ready and not statuses.has_word(key, *_NOT_A_COUNT_OF_THE_READY)
