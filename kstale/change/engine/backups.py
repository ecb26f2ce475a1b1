"""Saving objects before they are changed or deleted."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from kstale.change.engine.writes import Stored
from kstale.change.journal.run_folder import RunFolder, safe_name, state_root
from kstale.cluster.connection import Cluster
from kstale.model.decoding import decode_json
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, Partial, to_object
from kstale.model.resources import NAMESPACES, SECRETS
from kstale.model.secrecy import without_reason
from kstale.support.errors import KstaleError
from kstale.support.files import written_whole
from kstale.support.parallel import in_parallel
from kstale.support.wording import count
from kstale.support.yaml_text import DEEPEST_YAML, depth_of, dump_yaml

_MOST_SINGLE_READS = 3
_TRIAL_BYTES = 16 * 1024


def save_backup(folder: RunFolder, stored: Stored) -> Path:
    target = stored.object
    parts = [
        target.resource.name,
        target.namespace,
        target.name,
        target.uid[:8],
        target.resource_version,
    ]
    text = _as_yaml(stored)
    try:
        path = folder.path() / ("_".join(safe_name(part) for part in parts if part) + ".yaml")
        with written_whole(path) as file:
            file.write(text.encode())
    except OSError as error:
        raise KstaleError(f"cannot save a backup under {state_root()}: {error.strerror}") from None
    return path


def _as_yaml(stored: Stored) -> str:
    resource = stored.object.resource
    body = decode_json(stored.body, dict[str, Any])
    if resource == SECRETS:
        body = {"metadata": {k: v for k, v in body["metadata"].items() if k != "annotations"}}
    if resource == NAMESPACES:
        for condition in body.get("status", {}).get("conditions", ()):
            # It quotes whatever refused the delete of its content, which may be a Secret.
            if condition.get("reason") == "ContentDeletionFailed":
                condition["message"] = without_reason(condition.get("message", ""))
    # The items of a list do not carry their type.
    document = {"apiVersion": resource.api_version, "kind": resource.kind} | body
    if depth_of(document) > DEEPEST_YAML:
        return msgspec.json.encode(document).decode() + "\n"  # JSON is YAML too.
    return dump_yaml(document)


def why_not_writable() -> str | None:
    """Tried before the prompt, and without leaving a folder behind."""
    root = state_root()
    try:
        nearest = next(each for each in (root, *root.parents) if each.exists())
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as trial:
            trial.write(b" " * _TRIAL_BYTES)
            trial.write(b" ")  # A full disk shortens one write, and fails the next.
    except OSError as error:
        return f"cannot write under {root}: {error.strerror}"
    return None


def save_all(
    cluster: Cluster,
    folder: RunFolder,
    objects: Sequence[Object],
    saved: Callable[[Object, Path], None],
) -> None:
    """Saves all that it can, and then raises KstaleError for the first that it could not."""
    groups = defaultdict(list)
    for each in objects:
        groups[each.resource, each.namespace].append(each)

    def save(group: list[Object]) -> str | None:
        try:
            for stored in _read(cluster, group):
                saved(stored.object, save_backup(folder, stored))
        except KstaleError as error:
            return str(error)
        return None

    cluster.feedback.progress(f"Saving {count(len(objects), 'object')}")
    if failure := next(filter(None, in_parallel(save, groups.values())), None):
        raise KstaleError(failure)


def _read(cluster: Cluster, group: Sequence[Object]) -> Iterator[Stored]:
    """Less those that have gone by now."""
    resource, namespace, reader = group[0].resource, group[0].namespace, cluster.reader
    listed = (
        reader.list(resource, msgspec.Raw, namespace) if len(group) > _MOST_SINGLE_READS else None
    )
    bodies: Iterable[msgspec.Raw | Missing | Gap] = (
        reader.get(resource, msgspec.Raw, namespace, each.name) for each in group
    )
    if listed is not None and not isinstance(listed, Gap):
        bodies = listed
    wanted = {each.uid for each in group}
    for body in bodies:
        if isinstance(body, Gap):
            raise KstaleError(f"cannot read {resource.name} for a backup: {body.message}")
        if not isinstance(body, Missing):
            found = to_object(resource, decode_json(body, Partial).metadata)
            if found.uid in wanted:
                yield Stored(found, bytes(body))
