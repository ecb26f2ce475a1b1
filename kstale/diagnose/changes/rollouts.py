"""What a workload's last rollout changed, from the Pod templates of its two newest revisions.

A template can hold secrets, in its environment, its arguments or its annotations. So a difference
is named by its field, and its values are shown only for the fields in `_HARMLESS`.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from kstale.cluster.view import View
from kstale.controllers.progress import specs
from kstale.model import resources
from kstale.model.decoding import Shape
from kstale.model.documents import Document, dig, loosely, mappings_in
from kstale.model.objects import Identity, Object
from kstale.model.support.wording import listing

REVISION = "deployment.kubernetes.io/revision"
_RESTART = "metadata.annotations.kubectl.kubernetes.io/restartedAt"
_HASH = "metadata.labels.pod-template-hash"
_HARMLESS = re.compile(
    r"spec\.(serviceAccountName|priorityClassName|nodeSelector\..*)"
    r"|spec\.volumes\[[^]]*]\.(configMap\.name|secret\.secretName|\w+\.claimName)"
    r"|spec\.(initC|c)ontainers\[[^]]*]\.(image|resources\..*|\w+Probe\.(\w+|\w+\.port))"
)
_CONTAINER = re.compile(r"^spec\.(?:(?:initC|c)ontainers\[([^]]*)]\.)?")


class Difference(NamedTuple):
    path: str
    """Within the template, such as spec.containers[app].image."""
    before: Any
    after: Any

    def __str__(self) -> str:
        name = _CONTAINER.sub(lambda found: f"{found[1]}'s " if found[1] else "", self.path)
        if self.before is None or self.after is None:
            return f"{name} ({'added' if self.before is None else 'removed'})"
        is_plain = isinstance(self.before, str | int) and isinstance(self.after, str | int)
        if is_plain and _HARMLESS.fullmatch(self.path):
            return f"{name} (from {self.before} to {self.after})"
        return name


class Rollout(Struct, frozen=True):
    time: float
    way_back: int | None
    """The revision to return to: the one that still serves, or else the one before. None after a
    rollback."""
    left_at: float
    """When the revision after that one was made."""
    differences: tuple[Difference, ...]
    """Empty if a dump lacks the fields that differ."""

    @property
    def is_a_restart(self) -> bool:
        paths = {difference.path for difference in self.differences}
        return paths == {_RESTART}

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(f"spec.template.{difference.path}" for difference in self.differences)

    def describe(self, label: str) -> str:
        if self.is_a_restart:
            return f"restarted {label}"
        images_first = sorted(self.differences, key=lambda one: not one.path.endswith(".image"))
        changes = f", changing {listing(map(str, images_first))}" if images_first else ""
        return f"rolled {'back' if self.way_back is None else 'out'} {label}{changes}"


class _Revision(NamedTuple):
    number: int
    created: float
    template: Any
    serves: bool


class _ControllerRevision(Shape, frozen=True):
    metadata: Identity
    revision: int = 0
    data: msgspec.Raw = msgspec.Raw(b"null")


def last_rollout(view: View, workload: Object) -> Rollout | None:
    """Return a workload's last rollout, or None if it has had only one revision."""
    revisions = sorted(_revisions_of(view, workload), key=lambda revision: revision.number)
    if len(revisions) < 2:
        return None
    *older, current = revisions
    found = _differences(older[-1].template, current.template, "")
    differences = tuple(difference for difference in found if difference.path != _HASH)
    # A return to an earlier template uses its old revision again, so only the edit dates that.
    if current.created < older[-1].created:
        document = view.body(workload.resource, Document, workload.namespace, workload.name)
        time = specs.spec_written(workload, document) if isinstance(document, Document) else 0
        return Rollout(time, None, time, differences)
    good = next((revision for revision in reversed(older) if revision.serves), older[-1])
    following = revisions[revisions.index(good) + 1]
    return Rollout(current.created, good.number, following.created, differences)


def _revisions_of(view: View, workload: Object) -> Iterator[_Revision]:
    if workload.resource == resources.DEPLOYMENTS:
        for part in _parts(view, workload, resources.REPLICA_SETS):
            found = view.body(part.resource, Document, part.namespace, part.name)
            number = (
                found.annotations(REVISION).get(REVISION) if isinstance(found, Document) else ""
            )
            if isinstance(found, Document) and number and number.isdecimal():
                template, serves = (
                    dig(found.content, "spec.template"),
                    dig(loosely(found.status), "readyReplicas"),
                )
                yield _Revision(int(number), part.created or 0, template, bool(serves))
    elif workload.resource in (resources.STATEFUL_SETS, resources.DAEMON_SETS):
        own = view.body(workload.resource, Document, workload.namespace, workload.name)
        serving = dig(loosely(own.status), "currentRevision") if isinstance(own, Document) else None
        for part in _parts(view, workload, resources.CONTROLLER_REVISIONS):
            stored = view.body(part.resource, _ControllerRevision, part.namespace, part.name)
            if isinstance(stored, _ControllerRevision):
                template = dig(loosely(stored.data), "spec.template")
                yield _Revision(stored.revision, part.created or 0, template, part.name == serving)


def _parts(view: View, workload: Object, resource: resources.Resource) -> list[Object]:
    view.load([resource], workload.namespace)
    return [part for part in view.index.dependents(workload) if part.resource == resource]


def _differences(before: Any, after: Any, path: str) -> Iterator[Difference]:
    """Yield the deepest fields that differ. The items of a list are matched by their names."""
    old, new = _entries(before, after), _entries(after, before)
    if before == after:
        return
    if old is None or new is None:
        yield Difference(path.removeprefix("."), before, after)
        return
    for step in old | new:
        yield from _differences(old.get(step), new.get(step), path + step)


def _entries(value: Any, other: Any) -> dict[str, Any] | None:
    """Return what a mapping or a list of named items holds, by the step that leads to each."""
    if isinstance(value, dict):
        return {f".{key}": item for key, item in value.items()}
    named = {f"[{item['name']}]": item for item in mappings_in(value) if "name" in item}
    if isinstance(value, list) and len(named) == len(value):
        return named
    # Go on into what was added or removed only if it is flat, such as annotations, or a list.
    is_flat = isinstance(other, dict) and all(isinstance(item, str) for item in other.values())
    return (
        {}
        if value is None and (isinstance(other, list) or (is_flat and "name" not in other))
        else None
    )
