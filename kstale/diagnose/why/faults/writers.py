"""Two writers that keep undoing each other's change to a spec.

If one is an autoscaler, its Events prove it. Any other pair can only be caught by a watch. This
file asks for one when a high generation and a recent write make a fight likely.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kstale.controllers import finder, names
from kstale.diagnose.causes import quotes
from kstale.diagnose.why.case import Assessment, Case
from kstale.model import shapes
from kstale.model.answers import State
from kstale.model.documents import Document, dig, loosely
from kstale.model.findings import Quote, Remark, Remedy
from kstale.model.objects import ManagedFields, Object
from kstale.model.reasons import Reason
from kstale.model.resources import AUTOSCALERS, DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS, Resource
from kstale.model.support.wording import listing

_FOUGHT_OVER = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)
_LEAST_ROUNDS = 3
# A GitOps tool corrects drift every few minutes, and an autoscaler every 15 s.
_SLOWEST_ROUND = 600
_SLOWEST_WATCHED = 20
Path = tuple[str, ...]


class Undoing(NamedTuple):
    """A field that one writer changed and another put back."""

    field: Path
    writers: tuple[str, str]
    values: tuple[Any, Any]


def may_be_fought_over(resource: Resource, generation: int, written: float, now: float) -> bool:
    """Tell whether an object has been edited often enough, and lately enough, to look closer."""
    can_be = resource in _FOUGHT_OVER or not resource.built_in
    return can_be and generation > _LEAST_ROUNDS and now - written <= _SLOWEST_ROUND


def fought_over(case: Case) -> Assessment | None:
    """Report a fight over the spec. If one is likely but unproven, ask for a watch."""
    target, document = case.object, case.document
    writes = document.writes if document.metadata.generation > _LEAST_ROUNDS else []
    written = max((write.written for write in writes), default=0)
    if not may_be_fought_over(target.resource, document.metadata.generation, written, case.now):
        return None
    quiet_for = case.now - written
    if undoing := first_undoing(case.tracer.versions_of(target)):
        return _watched(case, undoing)
    if dig(case.spec, "replicas") is not None and (found := _by_events(case, quiet_for)):
        return found
    # A write through `scale` leaves no time, but the status that answers it does.
    to_spec = [write for write in writes if write.owns("f:spec") and not write.is_to_status]
    ages = (
        case.now - write.written if write.time else quiet_for
        for write in to_spec
        if not write.is_by_a_tool
    )
    if min(ages, default=_SLOWEST_ROUND) < _SLOWEST_WATCHED:
        case.tracer.contested[target.uid] = target
    return None


def _by_events(case: Case, quiet_for: float) -> Assessment | None:
    """Report an autoscaler that sets the same size again and again, and so is being undone."""
    for scaler in _autoscalers_of(case, case.object):
        events = quotes.recent_events(case.tracer.activity, scaler, case.now)
        rescales = [event for event in events if event.reason == "SuccessfulRescale"]
        if not rescales:
            continue
        last = rescales[0]
        period = (last.time - last.first_time) / max(1, last.repeats - 1)
        # After a burst, a repeated Event is updated only every 5 minutes. So use the object's last
        # write, and not the Event's time, to tell whether the fight goes on.
        goes_on = quiet_for < max(3 * period, _SLOWEST_WATCHED)
        others = [
            event
            for event in rescales
            if _size_in(event) != _size_in(last) and event.time > last.first_time
        ]
        has_repeated = (
            sum(event.repeats for event in rescales if _size_in(event) == _size_in(last))
            >= _LEAST_ROUNDS
        )
        if has_repeated and goes_on and period < _SLOWEST_ROUND and not others:
            quote = quotes.quote_event(last, case.now)
            quote = Quote(f"{quote.source}, {last.repeats} times", quote.text, quote.age_seconds)
            writers = (scaler.label, _named(case, _other_writer(case.document, last.first_time)))
            return _fight(case, ("replicas",), writers, quote, last.first_time)
    return None


def _size_in(event: shapes.Event) -> str:
    return "".join(re.findall(r"New size: (\d+)", event.message))


def _autoscalers_of(case: Case, target: Object) -> Iterator[Object]:
    if not target.namespace:
        return
    for document in case.optional.maybe(AUTOSCALERS, Document, target.namespace):
        named = dig(loosely(document.spec), "scaleTargetRef") or {}
        if (named.get("kind"), named.get("name")) == (target.resource.kind, target.name):
            found = case.optional.object(AUTOSCALERS, target.namespace, document.metadata.name)
            if isinstance(found, Object):
                yield found


def _other_writer(document: Document, since: float) -> str:
    """Name the field manager that owns `replicas` now, or else the one that last wrote the spec."""
    authors = [write for write in document.writes if write.owns("f:spec") and not write.subresource]
    authors = [
        write for write in authors if write.owns("f:spec.f:replicas") or write.written > since
    ]
    authors.sort(key=lambda write: (write.owns("f:spec.f:replicas"), write.written))
    return authors[-1].manager if authors else "another writer"


def _named(case: Case, manager: str) -> str:
    """Name a writer. A default name such as `manager` is that of the owner's operator."""
    owner = next((owner for owner in case.object.owners if owner.controller), None)
    kind = case.view.resources.of_kind(owner.api_version, owner.kind) if owner else None
    if owner is None or kind is None or kind.built_in:
        return manager
    operator = finder.controller_of_type(case.optional, kind, case.object.namespace).workload
    is_its = operator is not None and names.likeness(operator, [manager])
    if not is_its and (names.is_telling(manager) or ManagedFields(manager).is_by_a_tool):
        return manager
    return f"the operator of {owner.ref().label} ({operator.ref if operator else manager})"


def first_undoing(versions: Sequence[Document]) -> Undoing | None:
    """Find a field that one writer changed, and that another then put back."""
    changes: dict[Path, list[tuple[Any, Any, str]]] = {}
    for before, after in itertools.pairwise(versions):
        for field, old, new in _differences(loosely(before.spec), loosely(after.spec), ()):
            writer = _writer_of(before, after)
            for first_old, first_new, first_writer in changes.get(field, ()):
                if first_old == new and first_writer != writer:
                    return Undoing(field, (first_writer, writer), (first_new, new))
            changes.setdefault(field, []).append((old, new, writer))
    return None


def _differences(old: Any, new: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif old != new:
        yield path, old, new


def _writer_of(before: Document, after: Document) -> str:
    """Name the field manager that made a change: the one whose entry is new, newer or larger.

    Removing a field leaves no such trace.
    """

    def weight(entry: ManagedFields) -> tuple[float, int]:
        return entry.written, len(str(entry.fields_v1))

    earlier = {(write.manager, write.subresource): weight(write) for write in before.writes}
    for write in after.writes:
        is_to_spec = write.owns("f:spec") and write.subresource != "status"
        if is_to_spec and weight(write) > earlier.get((write.manager, write.subresource), (-1, 0)):
            return write.manager + (" (through scale)" if write.subresource else "")
    return "another writer"


def _watched(case: Case, undoing: Undoing) -> Assessment:
    # Any other value could be a password.
    are_plain = all(isinstance(value, int | bool) for value in undoing.values)
    first, second = undoing.values if are_plain else ("one value", "the other")
    scaler = next(_autoscalers_of(case, case.object), None)
    one, other = (
        scaler.label
        if scaler is not None and writer == "kube-controller-manager (through scale)"
        else _named(case, writer)
        for writer in undoing.writers
    )
    quote = Remark("seen just now", f"{one} set it to {first}, and {other} back to {second}")
    return _fight(case, undoing.field, (one, other), quote, None)


def _fight(
    case: Case,
    field: Path,
    writers: tuple[str, str],
    quote: Quote,
    since: float | None,
) -> Assessment:
    name = ".".join(("spec", *field))
    managers = case.kubectl("get", "-o", "yaml", "--show-managed-fields")
    return case.assessed(
        State.BLOCKED,
        Reason.WRITERS_CONFLICT,
        f"has two writers that undo each other's {name}: {listing(writers)}",
        Remedy(f"Have one of them leave {name} alone. To see who writes what:", (managers,)),
        quotes=[quote],
        since=since,
    )
