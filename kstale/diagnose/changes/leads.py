"""Finding the edits that came shortly before a fault.

The evidence is `managedFields`, which has each writer's name and the time of its last write. So an
edit that only removed a field leaves no trace, and nor does one that its writer has since followed
with another. Of ConfigMaps and Secrets, only the metadata is read.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from kstale.cluster.view import View
from kstale.diagnose.changes import rollouts, undoing
from kstale.graph.declarations import POD_TEMPLATES
from kstale.graph.graph import Links
from kstale.graph.ownership import Ownership
from kstale.model import resources
from kstale.model.answers import Answer
from kstale.model.controllers import CONTROL_PLANE
from kstale.model.documents import Document, dig, loosely
from kstale.model.findings import (
    NO_REMEDY,
    Change,
    Path,
    Remedy,
    last_turn_of,
    paths_to_faults,
    start_of,
)
from kstale.model.limits import JUST_BEFORE, NEW_FOR, ROUNDING
from kstale.model.objects import Labelled, ManagedFields, Object, managed_fields
from kstale.model.selectors import Selector
from kstale.model.support.clock import format_duration
from kstale.model.support.wording import listing

# What these write follows from a fault or from someone else's edit.
_KUBERNETES_ITSELF = (*CONTROL_PLANE, "kubelet")
_SETTINGS = (resources.CONFIG_MAPS, resources.SECRETS)
_RELATIONS = {
    **dict.fromkeys(_SETTINGS, ", which it reads"),
    resources.CLAIMS: ", which it mounts",
    resources.ACCOUNTS: ", which it runs as",
    resources.NODES: ", where it runs",
}
_OVER_PODS = {
    resources.SERVICES: ", which selects its Pods",
    resources.NETWORK_POLICIES: ", which covers its Pods",
    resources.LIMIT_RANGES: "",
    resources.QUOTAS: "",
}
# Workloads and their parts are made all the time, so that is no lead.
_ROUTINELY_MADE = (
    *(*POD_TEMPLATES, resources.PODS, resources.NODES, resources.SERVICES),
    *(resources.CLAIMS, resources.VOLUMES),
)
# Their links lead to whole sets of Pods or workloads.
_SELECTING = (resources.SERVICES, resources.BUDGETS)
_ONE_DEPLOY = 60
"""Objects that were written within this many seconds of each other came in one deploy."""
_MOST_PATHS, _MOST_FIELDS, _MOST_NAMED_FIELDS = 4, 12, 3


class Edit(NamedTuple):
    object: Object
    time: float
    manager: str | None
    predicate: str
    """It follows the manager's name, such as "changed configmap/app"."""
    fields: tuple[str, ...] = ()
    rollout: rollouts.Rollout | None = None


def add_changes(view: View, answers: Iterable[Answer]) -> None:
    """Fill in what changed before each answer's faults."""
    for answer in (answer for answer in answers if answer.is_trouble):
        found: dict[tuple[object, ...], Change] = {}
        for path in list(paths_to_faults(answer.causes))[:_MOST_PATHS]:
            involved = objects_on(view, answer.object, path)
            for change in changes_before(view, involved, start_of(path), last_turn_of(path)):
                found.setdefault((change.object, change.time, change.manager), change)
        answer.changes = tuple(sorted(found.values(), key=lambda change: -change.time))


def objects_on(view: View, victim: Object | None, path: Path) -> list[Object]:
    """Return the objects that a fault involves, from what suffers down to what is to blame."""
    blamed = (cause.found or view.index.objects.get(cause.object.uid or "") for cause in path)
    return list({obj.uid: obj for obj in (victim, *blamed) if obj}.values())


def changes_before(
    view: View, involved: Sequence[Object], began: float | None, last_turn: float | None
) -> list[Change]:
    """Return the edits made just before a fault began, nearest first.

    If it got worse much later, at `last_turn`, return those before that. If its start is unknown,
    return those of the last day.
    """
    began = last_turn if began and last_turn and last_turn - began > JUST_BEFORE else began
    view = view.shared(View.with_own_gaps)
    first, last = (
        (began - JUST_BEFORE, began + ROUNDING) if began else (view.now() - NEW_FOR, math.inf)
    )
    related = _related(view, involved)
    installed = min((obj.created or 0 for obj, how in related.items() if how is None), default=0)
    edits = [
        edit._replace(predicate=edit.predicate + (how or ""))
        for obj, how in related.items()
        for edit in view.shared(_edits_of, obj)
        # What was made along with the workload itself is its installation, and no change to it.
        if first <= edit.time <= last
        and (edit.fields or edit.time > installed + _ONE_DEPLOY or edit.rollout)
    ]
    for release in dict.fromkeys(undoing.release_of(view, obj) for obj in related):
        edits += (edit for edit in _upgrades_of(view, release) if first <= edit.time <= last)
    if not (began or edits):
        # With no date and no edit, that an object is new is the only lead.
        tops = (obj for obj in involved if not obj.owners and first <= (obj.created or 0))
        edits = [_creation_of(view, obj) for obj in dict.fromkeys(tops)]
    edits.sort(key=lambda edit: (-edit.time, edit.object.order))
    return [_change(view, edit, began) for edit in edits]


def last_write_to(view: View, involved: Sequence[Object]) -> float | None:
    """Return when anything last wrote to these objects or their dependents, if all of them say."""
    view = view.shared(View.with_own_gaps)
    parts = (part for obj in involved for part in (obj, *view.index.dependents(obj)))
    times = [max((write.written for write in _writes_to(view, obj)), default=0) for obj in parts]
    return max(times) if times and all(times) else None


def last_edit_to(view: View, objects: Sequence[Object]) -> float | None:
    """Return when one of these objects was last edited, or else made."""
    view = view.shared(View.with_own_gaps)
    times = [edit.time for obj in objects for edit in view.shared(_edits_of, obj)]
    return max([*times, *(obj.created or 0 for obj in objects)], default=0) or None


def _change(view: View, edit: Edit, began: float | None) -> Change:
    gap = format_duration(max(1, (began or view.now()) - edit.time))
    message = (
        f"{gap} {'earlier' if began else 'ago'}, {edit.manager or 'something'} {edit.predicate}"
    )
    return Change(edit.object.ref, edit.manager, edit.time, edit.fields, message, _undo(view, edit))


def _undo(view: View, edit: Edit) -> Remedy:
    if edit.fields or edit.rollout:
        return undoing.way_back(view, edit.object, edit.manager, edit.time, edit.rollout)
    return NO_REMEDY


# Which objects to look at.


def _related(view: View, involved: Sequence[Object]) -> dict[Object, str | None]:
    """Return the objects to look at, each with a clause that says how it is linked.

    The clause is None for the involved objects themselves, and for their owners.
    """
    own = [top for obj in involved for top in _with_controllers(view, obj)]
    related: dict[Object, str | None] = dict.fromkeys(_distinct(view, own))
    for obj in [obj for obj in related if obj.resource not in _SELECTING]:
        for link in (
            view.shared(Links).out_of(obj) if obj.resource != resources.REPLICA_SETS else ()
        ):
            related.setdefault(link.target, _RELATIONS.get(link.target.resource, ""))
        if (labels := _pod_labels(view, obj)) is not None and obj.namespace:
            for other, selector in view.shared(_changed_over_pods, obj.namespace):
                if selector.matches(labels):
                    related.setdefault(other, _OVER_PODS[other.resource])
    return related


def _distinct(view: View, objects: Iterable[Object]) -> Iterable[Object]:
    """Return each object once, as this View has it."""
    return {obj.uid: view.index.objects.get(obj.uid, obj) for obj in objects}.values()


def _with_controllers(view: View, target: Object) -> list[Object]:
    ownership, chain = view.shared(Ownership), [target]
    ownership.fetch_owners([target])
    for owner in view.index.controllers_of(target):
        ownership.fetch_owners([owner])
        chain.append(owner)
    return chain


def _pod_labels(view: View, target: Object) -> dict[str, str] | None:
    """Return the labels of a Pod, or of a workload's Pods. None for any other object."""
    if target.resource not in (resources.PODS, *POD_TEMPLATES):
        return None
    found = view.body(target.resource, Document, target.namespace, target.name)
    if not isinstance(found, Document):
        return None
    if target.resource == resources.PODS:
        return found.labels
    return dig(found.content, f"{POD_TEMPLATES[target.resource]}.metadata.labels") or {}


def _changed_over_pods(view: View, namespace: str) -> list[tuple[Object, Selector]]:
    """Return the Services and policies that have ever changed, each with its Pod selector."""
    served = [kind for kind in _OVER_PODS if view.resources.find(kind.group, kind.plural)]
    view.load(served, namespace)
    found = []
    for obj in (obj for kind in served for obj in view.index.of_type(kind, namespace)):
        document = view.body(obj.resource, Document, namespace, obj.name)
        if isinstance(document, Document) and view.shared(_edits_of, obj):
            spec = loosely(document.spec)
            if obj.resource != resources.SERVICES:
                found.append((obj, msgspec.convert(dig(spec, "podSelector") or {}, Selector)))
            elif labels := dig(spec, "selector"):
                found.append((obj, Selector(labels)))
    return found


# What was done to one object.


def _writes_to(view: View, target: Object) -> list[ManagedFields]:
    place = (target.namespace, target.name)
    if target.resource in _SETTINGS:
        marks = view.body(target.resource, Labelled, *place)
        return managed_fields(marks.metadata.managed_fields) if isinstance(marks, Labelled) else []
    found = view.body(target.resource, Document, *place)
    return found.writes if isinstance(found, Document) else []


def _edits_of(view: View, target: Object) -> list[Edit]:
    """Return the edits to an object, with its last rollout and, if that is a lead, its creation."""
    writes = [write for write in _writes_to(view, target) if _is_by_an_author(target, write)]
    created, edits = target.created or 0, []
    later = [write for write in writes if write.written > created + ROUNDING]
    if rollout := rollouts.last_rollout(view, target):
        near = (write for write in later if abs(rollout.time - write.written) <= _ONE_DEPLOY)
        cause = min(near, key=lambda write: abs(rollout.time - write.written), default=None)
        manager = cause.manager if cause else None
        later = [write for write in later if write is not cause]
        predicate = rollout.describe(target.label)
        edits.append(Edit(target, rollout.time, manager, predicate, rollout.fields, rollout))
    for write in later:
        fields = _fields_of(target, write)
        is_specific = len(fields) <= _MOST_NAMED_FIELDS and all("." in name for name in fields)
        predicate = f"changed {target.label}" + (f" ({listing(fields)})" if is_specific else "")
        edits.append(Edit(target, write.written, write.manager, predicate, fields))
    if writes and created and target.resource not in _ROUTINELY_MADE and not target.owners:
        edits.append(_creation_of(view, target))
    return edits


def _creation_of(view: View, target: Object) -> Edit:
    created = target.created or 0
    writes = (write for write in _writes_to(view, target) if _is_by_an_author(target, write))
    maker = next((write.manager for write in writes if write.written <= created + ROUNDING), None)
    return Edit(target, created, maker, f"created {target.label}")


def _is_by_an_author(target: Object, write: ManagedFields) -> bool:
    """Tell whether a write may have changed what an object asks for. A Node's labels count."""
    labels_a_node = target.resource == resources.NODES and write.owns("f:metadata.f:labels")
    is_content = write.is_by_the_author or (labels_a_node and not write.subresource)
    return is_content and bool(write.time) and write.manager not in _KUBERNETES_ITSELF


def _fields_of(target: Object, write: ManagedFields) -> tuple[str, ...]:
    """Name the fields that a writer owns, or only the topmost if they are many or a Secret's."""
    owned = {
        key: below
        for key, below in (write.fields_v1 or {}).items()
        if key != "f:status" and (key != "f:metadata" or target.resource == resources.NODES)
    }
    leaves = [path.removeprefix(".") for path in _paths_in(owned)]
    if len(leaves) > _MOST_FIELDS or target.resource == resources.SECRETS:
        return tuple(key.removeprefix("f:") for key in owned)
    return tuple(leaves)


def _paths_in(fields: Any) -> Iterator[str]:
    """Yield the paths of a FieldsV1 tree, such as .spec.containers[app].image."""
    for key, below in fields.items() if isinstance(fields, dict) else ():
        kind, _, name = key.partition(":")
        if kind == "f":
            step = f".{name}"
        elif kind == "k":
            keys = loosely(name)
            step = f"[{'/'.join(map(str, keys.values())) if isinstance(keys, dict) else ''}]"
        else:
            continue  # The others are a mapping's mark for itself, and the values in a set.
        yield from (step + rest for rest in list(_paths_in(below)) or [""])


def _upgrades_of(view: View, release: undoing.Release | None) -> Iterator[Edit]:
    for record in undoing.records_of(view, release) if release else ():
        if release and record.number > 1 and record.object.created:
            predicate = f"made revision {record.number} of release {release.name}"
            yield Edit(record.object, record.object.created, "helm", predicate)
