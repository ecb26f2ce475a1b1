"""Whether an object's controller has been told to leave it alone."""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.model import catalogue
from kstale.model.catalogue.file_format import PauseMarker
from kstale.model.documents import Document, dig, loosely, mappings_in
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.resources import Resource, is_under, product_domain
from kstale.model.support.commands import Commands

_DEEPEST_OWNER = 5
_CLUSTER_API = "cluster.x-k8s.io"
_PAUSE_CONDITIONS = ("Paused", "ReconciliationPaused")
_PAUSE_REASONS = ("ReconciliationPaused", "ReconciliationSuspended")


class Pause(Struct, frozen=True):
    object: Ref
    """The object that has the pause marker."""
    marker: str
    """Such as "the annotation crossplane.io/paused"."""
    command: str
    lifts: bool = True
    """Whether `command` ends the pause. If not, it only shows it."""
    holds_deletes: bool = True


def find_pause(
    view: View, resource: Resource, document: Document, *, of_deletion: bool
) -> Pause | Gap | None:
    marked = list(_marked(view.commands, resource, document, of_deletion))
    if pause := next((pause for pause in marked if pause.holds_deletes or not of_deletion), None):
        return pause
    # A Cluster API cluster pauses everything that belongs to it.
    clusters, name = (
        view.resources.find(_CLUSTER_API, "clusters"),
        document.labels.get(f"{_CLUSTER_API}/cluster-name"),
    )
    if clusters and name and resource.group.endswith(_CLUSTER_API):
        cluster = view.body(clusters, Document, document.metadata.namespace, name)
        if isinstance(cluster, Gap):
            return cluster
        if isinstance(cluster, Document) and dig(loosely(cluster.spec), "paused") is True:
            return pause_in_spec(view.commands, cluster.metadata.ref(clusters), "paused")
    if marked:
        return None  # A Paused condition would only echo that marker, which allows deletion.
    for condition in mappings_in(dig(loosely(document.status), "conditions")):
        is_on = condition.get("type") in _PAUSE_CONDITIONS and condition.get("status") == "True"
        is_why = condition.get("reason") in _PAUSE_REASONS and condition.get("type") == "Ready"
        if is_on or is_why:
            ref = document.metadata.ref(resource)
            marker = f"something that its condition {condition['type']} reports"
            return _for_its_owner(view.commands, ref, marker)
    return None


def _marked(
    commands: Commands, resource: Resource, document: Document, of_deletion: bool
) -> Iterator[Pause]:
    ref, matched = document.metadata.ref(resource), set[str]()
    for marker in catalogue.pauses():
        if marker.values:
            yield from _by_its_value(commands, resource, document, marker)
            continue
        if marker.spec_field:
            # Skip built-in types: a Deployment's spec.paused stops rollouts, but not deletion.
            if not resource.built_in and dig(loosely(document.spec), marker.spec_field) is True:
                pause = pause_in_spec(commands, ref, marker.spec_field)
                yield replace(pause, holds_deletes=marker.holds_deletes)
            continue
        if marker.annotation:
            noun, verb, values = "annotation", "annotate", document.annotations(marker.annotation)
        else:
            values = {
                key: value
                for key, value in document.labels.items()
                if fnmatchcase(key, marker.label or "")
            }
            noun = verb = "label"
        for key, value in values.items():
            if key in matched:
                continue  # A product's own entry comes before the shared conventions.
            matched.add(key)
            # A delete hook stands for someone's clean-up, such as removing an etcd member.
            if ".delete.hook." in key:
                if of_deletion:
                    yield _for_its_owner(commands, ref, f"the hook {key}")
            # Cluster API heeds its annotation whatever the value.
            elif value.lower() != "false" or key == f"{_CLUSTER_API}/paused":
                lift = commands.kubectl(verb, ref.label, f"{key}-", namespace=ref.namespace)
                yield Pause(ref, f"the {noun} {key}", lift, holds_deletes=marker.holds_deletes)


def _by_its_value(
    commands: Commands, resource: Resource, document: Document, marker: PauseMarker
) -> Iterator[Pause]:
    """Find a setting that pauses only with some values, such as `reconcile: disabled`."""
    ref, product = document.metadata.ref(resource), product_domain(resource.group) or resource.group
    settings = {f"spec.{marker.spec_field}": dig(loosely(document.spec), marker.spec_field or "")}
    if not marker.spec_field:
        marks = document.annotations(marker.annotation) if marker.annotation else document.labels
        # Another product's key, such as Flux's, is about what that product does to the object.
        settings = {
            key: value
            for key, value in marks.items()
            if fnmatchcase(key, marker.label or "*") and is_under(key.partition("/")[0], product)
        }
    for key, value in settings.items():
        if value in marker.values and not resource.built_in:
            pause = _for_its_owner(commands, ref, f"the setting {key}={value}")
            yield replace(pause, holds_deletes=marker.holds_deletes)


def _for_its_owner(commands: Commands, ref: Ref, marker: str) -> Pause:
    describe = commands.kubectl("describe", ref.label, namespace=ref.namespace)
    return Pause(ref, marker, describe, lifts=False)


def pause_in_spec(commands: Commands, ref: Ref, path: str) -> Pause:
    patch: Any = False
    for key in reversed(["spec", *path.split(".")]):
        patch = {key: patch}
    text = json.dumps(patch, separators=(",", ":"))
    lift = commands.kubectl("patch", ref.label, "--type=merge", "-p", text, namespace=ref.namespace)
    return Pause(ref, f"spec.{path}", lift)


def pause_of_changes(view: View, target: Object, document: Document) -> Pause | Gap | None:
    """Return the pause on an object, or on an owner of it from the same product.

    Built-in controllers ignore pause markers, so their types get None.
    """
    if target.resource.built_in:
        return None
    product = product_domain(target.resource.group) or target.resource.group
    for _ in range(_DEEPEST_OWNER):
        pause = find_pause(view, target.resource, document, of_deletion=False)
        reference = next((owner for owner in target.owners if owner.controller), None)
        if pause is not None or reference is None:
            return pause
        kind = view.resources.of_kind(reference.api_version, reference.kind)
        if kind is None or not is_under(kind.group, product):
            return None
        owner = view.object(kind, target.namespace, reference.name)
        if not isinstance(owner, Object):
            return owner if isinstance(owner, Gap) else None
        body = view.body(kind, Document, owner.namespace, owner.name)
        if not isinstance(body, Document):
            return body if isinstance(body, Gap) else None
        target, document = owner, body
    return None
