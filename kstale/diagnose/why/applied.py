"""Whether the objects in a manifest are in the cluster as the manifest has them.

The server fills in defaults and webhooks rewrite objects, so a mere difference proves nothing. Two
things do: an image with another tag or digest, and a field that differs both from the object and
from kubectl's record of its last apply. No other value is shown, and no Secret is compared.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from kstale.cluster.view import View
from kstale.diagnose.changes import undoing
from kstale.graph.declarations import POD_TEMPLATES
from kstale.graph.references import mappings_at
from kstale.model import images, resources
from kstale.model.answers import Answer, State
from kstale.model.decoding import Shape
from kstale.model.documents import CONTENT_FIELDS, DocumentMetadata, loosely, mappings_in
from kstale.model.findings import Finding, Remedy
from kstale.model.objects import Object, managed_fields
from kstale.model.reasons import Reason
from kstale.model.support.wording import listing

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_APPLIER = "kubectl-client-side-apply"
_PLACEHOLDER = re.compile(r"\$|\{\{")
# Readers of YAML disagree on whether such a key is a word or a boolean.
_UNSURE_KEY = re.compile(r"\.(y|n|yes|no|on|off|true|false)(\.|\[|$)", re.IGNORECASE)
_NULL = msgspec.Raw(b"null")


class Manifest(NamedTuple):
    """One object as a file has it."""

    place: str
    """Such as "app.yaml, line 12"."""
    content: Mapping[str, Any]


class _Content(Shape, frozen=True):
    metadata: DocumentMetadata
    spec: msgspec.Raw = _NULL
    data: msgspec.Raw = _NULL
    rules: msgspec.Raw = _NULL


def with_manifests(
    view: View, answers: Sequence[Answer], manifests: Mapping[str, Manifest]
) -> list[Answer]:
    """Return the same answers, but for each object whose manifest was not applied, say that."""
    return [
        not_applied(view, answer.object, manifests.get(answer.object.uid)) or answer
        for answer in answers
    ]


def not_applied(view: View, target: Object, manifest: Manifest | None) -> Answer | None:
    """Report an object that the cluster does not have as its manifest has it."""
    if target.deleting or manifest is None or not manifest.content:
        return None
    optional = view.shared(View.with_own_gaps)
    found = optional.body(target.resource, _Content, target.namespace, target.name)
    if not isinstance(found, _Content):
        return None
    live = {key: loosely(getattr(found, key)) for key in CONTENT_FIELDS}
    if tags := list(_other_tags(target, manifest.content, live)):
        evidence = listing(tags, 2)
    elif fields := _fields_not_applied(manifest.content, found, live):
        evidence = f"its last apply differs in {listing(fields)}"
    else:
        return None
    syncer = undoing.syncer_of(optional, target)
    advice = (
        f"See whether {syncer} has synced it."
        if syncer
        else "Apply that file, or name the one that was applied."
    )
    headline = f"{target.label} is not as in {manifest.place}: {evidence}"
    cause = Finding(Reason.NOT_APPLIED, target.ref, headline, Remedy(advice), is_lasting=not syncer)
    return Answer(target, State.BLOCKED, (cause,))


def _other_tags(target: Object, wanted: Mapping[str, Any], live: Any) -> Iterator[str]:
    """Describe each container with another tag or digest. Webhooks may rewrite the rest."""
    if target.resource not in (resources.PODS, *POD_TEMPLATES):
        return
    pod_spec = f"{POD_TEMPLATES.get(target.resource, '')}.spec"

    def images_in(content: Any) -> dict[str, re.Match[str] | None]:
        paths = (f"{pod_spec}.{kind}[]" for kind in ("containers", "initContainers"))
        containers = (container for path in paths for container in mappings_at(content, path))
        return {
            str(one.get("name")): images.REFERENCE.fullmatch(str(one.get("image")))
            for one in containers
        }

    running = images_in(live)
    for name, image in images_in(wanted).items():
        other = running.get(name)
        for part in ("tag", "digest"):
            if image and other and image[part] and other[part] and image[part] != other[part]:
                yield f"container {name} has the {part} {other[part]}, and not {image[part]}"


def _fields_not_applied(wanted: Mapping[str, Any], found: _Content, live: Any) -> list[str]:
    raw = (found.metadata.annotations or {}).get(_LAST_APPLIED)
    record = loosely(str(loosely(raw))) if raw else None
    if not isinstance(record, dict):
        return []
    asked, now = _flat(wanted), _flat(live)
    applied = _flat({key: record[key] for key in CONTENT_FIELDS if key in record})
    fields = [
        path for path, value in asked.items() if value not in (applied.get(path), now.get(path))
    ]
    # After another tool's write the record is old, and may have fields that were since dropped.
    writes = [
        write for write in managed_fields(found.metadata.managed_fields) if write.is_by_the_author
    ]
    if writes and max(writes, key=lambda write: write.written).manager == _APPLIER:
        fields += (
            path for path, value in applied.items() if path not in asked and now.get(path) == value
        )
    return [
        path
        for path in fields
        if not (_UNSURE_KEY.search(path) or _PLACEHOLDER.search(asked.get(path, "")))
    ]


def _flat(value: Any, path: str = "") -> dict[str, str]:
    """Return every value that is set, as text, by its path. Named items go by their names."""
    if isinstance(value, Mapping):
        steps = {f"{path}.{key}" if path else str(key): item for key, item in value.items()}
    elif isinstance(value, list):
        names = [item["name"] for item in mappings_in(value) if "name" in item]
        keys = names if len(set(map(str, names))) == len(value) else range(len(value))
        steps = {f"{path}[{key}]": item for key, item in zip(keys, value, strict=True)}
    else:
        is_whole = isinstance(value, float) and value.is_integer()
        return {} if value is None else {path: str(int(value) if is_whole else value)}
    return {
        below: leaf for step, item in steps.items() for below, leaf in _flat(item, step).items()
    }
