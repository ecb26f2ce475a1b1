"""Every kind of link between objects, except ownership. `graph.py` follows them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from kstale.cluster.view import View
from kstale.graph import references
from kstale.model import resources
from kstale.model.documents import Document, dig, loosely
from kstale.model.gaps import Gap
from kstale.model.selectors import LabelIndex, Selector

POD_TEMPLATES = {
    resources.DEPLOYMENTS: "spec.template",
    resources.STATEFUL_SETS: "spec.template",
    resources.DAEMON_SETS: "spec.template",
    resources.REPLICA_SETS: "spec.template",
    resources.REPLICATION_CONTROLLERS: "spec.template",
    resources.JOBS: "spec.template",
    resources.CRON_JOBS: "spec.jobTemplate.spec.template",
}
_SCALED = (
    resources.DEPLOYMENTS,
    resources.STATEFUL_SETS,
    resources.REPLICA_SETS,
    resources.REPLICATION_CONTROLLERS,
)


_KEYS = {
    resources.SECRETS: re.compile(r".*(secret(key)?s?(refs?|name)?|credentialsref)", re.IGNORECASE),
    resources.CONFIG_MAPS: re.compile(r".*configmap(key)?(refs?|name)?", re.IGNORECASE),
    resources.ACCOUNTS: re.compile(r"serviceaccount(ref|name)", re.IGNORECASE),
}
_NAME = re.compile("[a-z0-9][-a-z0-9.]{0,252}")
_BY_KIND = {resource.kind: resource for resource in _KEYS}


class Declaration(Struct, frozen=True, eq=False):
    source: resources.Resource
    targets: Collection[resources.Resource]
    """The types that it can link to. A search for links into any other type skips it."""
    find: Callable[[View, Document], Iterable[references.Reference]]
    crosses_namespaces: bool = False


def by_name(
    source: resources.Resource, *fields: references.NameField, crosses_namespaces: bool = False
) -> Declaration:
    """Declare the links that a type makes by naming other objects in these fields."""

    def find(_view: View, document: Document) -> list[references.Reference]:
        return references.references_in(document.content, fields, document.metadata.namespace)

    return Declaration(source, {field.target for field in fields}, find, crosses_namespaces)


def _named_type(name: str, kind: str, *, namespaced: bool = True) -> resources.Resource:
    """Build a Resource with no version. Discovery supplies that, if the cluster has the type."""
    plural, _, group = name.partition(".")
    return resources.Resource(group, "", plural, kind, namespaced)


_SNAPSHOTS = _named_type("volumesnapshots.snapshot.storage.k8s.io", "VolumeSnapshot")
_SNAPSHOT_CONTENTS = _named_type(
    "volumesnapshotcontents.snapshot.storage.k8s.io", "VolumeSnapshotContent", namespaced=False
)


def _documents(view: View, resource: resources.Resource, namespace: str | None) -> list[Document]:
    return view.maybe(resource, Document, namespace)


def _class_of_claim(view: View, document: Document) -> Iterator[references.Reference]:
    """Return a claim's reference to its StorageClass, which is optional once it is bound."""
    spec = loosely(document.spec)
    field = references.NameField(
        "uses", resources.STORAGE_CLASSES, "storageClassName", bool(dig(spec, "volumeName"))
    )
    return field.references(spec, None)


def _ephemeral_claims(_view: View, pod: Document) -> list[references.Reference]:
    return references.ephemeral_claims(pod.metadata.name, loosely(pod.spec), pod.metadata.namespace)


def _selected_pods(view: View, service: Document) -> Iterator[references.Reference]:
    labels, namespace = dig(loosely(service.spec), "selector"), service.metadata.namespace
    if labels:
        for name in view.shared(_by_pod_labels, resources.PODS, namespace).matching(
            Selector(labels)
        ):
            yield references.Reference(resources.PODS, namespace, name, "selects", optional=True)


def _guarded_workloads(view: View, budget: Document) -> Iterator[references.Reference]:
    given, namespace = dig(loosely(budget.spec), "selector"), budget.metadata.namespace
    for resource in (resources.DEPLOYMENTS, resources.STATEFUL_SETS) if given is not None else ():
        workloads = view.shared(_by_pod_labels, resource, namespace)
        for name in workloads.matching(msgspec.convert(given, Selector)):
            yield references.Reference(resource, namespace, name, "guards", optional=True)


def _by_pod_labels(
    view: View, resource: resources.Resource, namespace: str | None
) -> LabelIndex[str]:
    """Index the names of Pods by their labels, or of workloads by their Pod template's."""

    def labels_of(document: Document) -> dict[str, str]:
        if resource == resources.PODS:
            return document.labels
        return dig(loosely(document.spec), "template.metadata.labels") or {}

    documents = _documents(view, resource, namespace)
    return LabelIndex((document.metadata.name, labels_of(document)) for document in documents)


def _claims_by_prefix(view: View, namespace: str | None) -> dict[str, dict[str, int]]:
    """Group claims by the name before their ordinal, as in {"data-db": {"data-db-2": 2}}."""
    claims, found = (
        view.objects(resources.CLAIMS, namespace),
        defaultdict[str, dict[str, int]](dict),
    )
    for claim in () if isinstance(claims, Gap) else claims:
        prefix, _, ordinal = claim.name.rpartition("-")
        if ordinal.isdecimal():
            found[prefix][claim.name] = int(ordinal)
    return found


def _claims_of_set(view: View, stateful_set: Document) -> Iterator[references.Reference]:
    """Yield a StatefulSet's references to its claims.

    With the retention policy Delete it also owns them. A claim whose ordinal is outside its
    replicas is unused, and so optional.
    """
    spec, metadata = loosely(stateful_set.spec), stateful_set.metadata
    deletes = dig(spec, "persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete"
    first = dig(spec, "ordinals.start") or 0
    in_use = range(first, first + (dig(spec, "replicas") or 0))
    for template in references.mappings_at(spec, "volumeClaimTemplates[].metadata"):
        claims = view.shared(_claims_by_prefix, metadata.namespace)
        for name, ordinal in claims.get(f"{template.get('name')}-{metadata.name}", {}).items():
            verb, idle = "claims" if deletes else "retains", ordinal not in in_use
            yield references.Reference(
                resources.CLAIMS, metadata.namespace, name, verb, optional=idle
            )


def _webhook_services(_view: View, configuration: Document) -> Iterator[references.Reference]:
    for webhook in references.mappings_at(configuration.content, "webhooks[]"):
        fails_open = webhook.get("failurePolicy") == "Ignore"
        field = references.NameField(
            "calls", resources.SERVICES, "clientConfig.service.name", optional=fails_open
        )
        yield from field.references(webhook, None)


DECLARATIONS = (
    by_name(resources.PODS, *(field.under("spec") for field in references.POD_SPEC_FIELDS)),
    Declaration(resources.PODS, [resources.CLAIMS], _ephemeral_claims),
    *(
        by_name(resource, *(field.under(f"{path}.spec") for field in references.POD_SPEC_FIELDS))
        for resource, path in POD_TEMPLATES.items()
    ),
    by_name(
        resources.ACCOUNTS,
        references.NameField("pulls-with", resources.SECRETS, "imagePullSecrets[].name"),
    ),
    # Storage
    by_name(
        resources.CLAIMS,
        references.NameField("binds", resources.VOLUMES, "spec.volumeName"),
        references.NameField("copies", _SNAPSHOTS, "spec.dataSource.name", optional=True),
    ),
    Declaration(resources.CLAIMS, [resources.STORAGE_CLASSES], _class_of_claim),
    by_name(
        resources.VOLUMES,
        references.NameField(
            "uses", resources.STORAGE_CLASSES, "spec.storageClassName", optional=True
        ),
    ),
    by_name(
        resources.ATTACHMENTS,
        references.NameField(
            "attaches", resources.VOLUMES, "spec.source.persistentVolumeName", optional=True
        ),
        references.NameField("attaches-to", resources.NODES, "spec.nodeName", optional=True),
    ),
    by_name(
        _SNAPSHOTS,
        references.NameField(
            "copies", resources.CLAIMS, "spec.source.persistentVolumeClaimName", optional=True
        ),
    ),
    by_name(
        _SNAPSHOT_CONTENTS,
        references.NameField("stores", _SNAPSHOTS, "spec.volumeSnapshotRef.name", optional=True),
    ),
    Declaration(resources.STATEFUL_SETS, [resources.CLAIMS], _claims_of_set),
    by_name(
        resources.STATEFUL_SETS,
        references.NameField(
            "uses", resources.STORAGE_CLASSES, "spec.volumeClaimTemplates[].spec.storageClassName"
        ),
    ),
    # Traffic
    Declaration(resources.SERVICES, [resources.PODS], _selected_pods),
    by_name(
        resources.INGRESSES,
        *references.INGRESS_BACKENDS,
        references.INGRESS_SECRETS,
        references.INGRESS_CLASS,
    ),
    by_name(
        references.GATEWAYS,
        references.GATEWAY_SECRETS,
        references.GATEWAY_CLASS,
        crosses_namespaces=True,
    ),
    *(
        by_name(route, references.ROUTE_BACKENDS, references.ROUTE_PARENTS, crosses_namespaces=True)
        for route in references.ROUTES
    ),
    by_name(
        resources.AUTOSCALERS,
        *(references.NameField("scales", served, "spec.scaleTargetRef.name") for served in _SCALED),
    ),
    Declaration(
        resources.BUDGETS, [resources.DEPLOYMENTS, resources.STATEFUL_SETS], _guarded_workloads
    ),
    # The API server's own backends, and RBAC
    Declaration(resources.VALIDATING_WEBHOOKS, [resources.SERVICES], _webhook_services),
    Declaration(resources.MUTATING_WEBHOOKS, [resources.SERVICES], _webhook_services),
    by_name(
        resources.API_SERVICES,
        references.NameField("calls", resources.SERVICES, "spec.service.name"),
    ),
    by_name(
        resources.DEFINITIONS,
        references.NameField(
            "calls", resources.SERVICES, "spec.conversion.webhook.clientConfig.service.name"
        ),
    ),
    *(
        by_name(
            binding,
            references.NameField("grants", resources.CLUSTER_ROLES, "roleRef.name"),
            references.NameField("grants", resources.ROLES, "roleRef.name"),
            references.NameField("binds", resources.ACCOUNTS, "subjects[].name", optional=True),
        )
        for binding in (resources.CLUSTER_ROLE_BINDINGS, resources.ROLE_BINDINGS)
    ),
)


# Guessing what a custom object refers to, from common field names such as secretRef.


def by_convention(source: resources.Resource) -> Declaration:
    """Declare the links that a custom type seems to make, going by its field names."""

    def find(view: View, document: Document) -> Iterator[references.Reference]:
        for key, holder in _fields_in(loosely(document.spec)):
            if target := _type_meant(view, source, key, holder):
                field = references.NameField("uses", target, "name")
                yield from field.references(holder, document.metadata.namespace)

    return Declaration(source, tuple(_KEYS), find, crosses_namespaces=True)


def _fields_in(spec: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each key at any depth of a spec, with the mapping under it.

    A string that could be an object's name is yielded as {"name": string}.
    """
    pending = [("", spec)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, dict):
            yield key, value
            pending += value.items()
        elif isinstance(value, str) and _NAME.fullmatch(value):
            yield key, {"name": value}


def _type_meant(
    view: View, source: resources.Resource, key: str, holder: dict[str, Any]
) -> resources.Resource | None:
    kind = str(holder.get("kind") or "")
    if not kind and (
        named := next((served for served in _KEYS if _KEYS[served].fullmatch(key)), None)
    ):
        return named
    if kind in _BY_KIND or not key.endswith("Ref"):
        return _BY_KIND.get(kind)
    # Follow references to custom kinds too, such as providerConfigRef, which leads on to the
    # credentials. Products can share a kind's name, so pick the closest API group.
    wanted = (kind or key.removesuffix("Ref")).lower()
    custom = (
        served
        for served in view.resources.preferred
        if served.kind.lower() == wanted and not served.built_in
    )
    return max(custom, key=lambda served: _shared_labels(served.group, source.group), default=None)


def _shared_labels(group: str, other: str) -> int:
    pairs = zip(reversed(group.split(".")), reversed(other.split(".")), strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
