"""Every kind of link between objects, except ownership. `graph.py` follows them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

import msgspec

from kstale.cluster.view import View
from kstale.graph import traffic
from kstale.graph.references import (
    POD_SPEC_FIELDS,
    NameField,
    Reference,
    ephemeral_claims,
    mappings_at,
    references_in,
)
from kstale.graph.traffic import GATEWAYS, ROUTES
from kstale.model.documents import Document, dig, loosely
from kstale.model.gaps import Gap
from kstale.model.resources import (
    ACCOUNTS,
    API_SERVICES,
    ATTACHMENTS,
    AUTOSCALERS,
    BUDGETS,
    CLAIMS,
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    CRON_JOBS,
    DAEMON_SETS,
    DEFINITIONS,
    DEPLOYMENTS,
    INGRESSES,
    JOBS,
    MUTATING_WEBHOOKS,
    NODES,
    PODS,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    ROLE_BINDINGS,
    ROLES,
    SECRETS,
    SERVICES,
    STATEFUL_SETS,
    STORAGE_CLASSES,
    VALIDATING_WEBHOOKS,
    VOLUMES,
    Resource,
)
from kstale.model.selectors import LabelIndex, Selector


@dataclass(frozen=True, eq=False)
class Declaration:
    source: Resource
    targets: Collection[Resource]
    """The types that it can link to. A search for links into any other type skips it."""
    find: Callable[[View, Document], Iterable[Reference]]
    crosses_namespaces: bool = False


def by_name(source: Resource, *fields: NameField, crosses_namespaces: bool = False) -> Declaration:
    """Declare the links that a type makes by naming other objects in these fields."""

    def find(_view: View, document: Document) -> list[Reference]:
        return references_in(document.content, fields, document.metadata.namespace)

    return Declaration(source, {field.target for field in fields}, find, crosses_namespaces)


def _named_type(name: str, kind: str, *, namespaced: bool = True) -> Resource:
    """Build a Resource with no version. Discovery supplies that, if the cluster has the type."""
    plural, _, group = name.partition(".")
    return Resource(group, "", plural, kind, namespaced)


_SNAPSHOTS = _named_type("volumesnapshots.snapshot.storage.k8s.io", "VolumeSnapshot")
_SNAPSHOT_CONTENTS = _named_type(
    "volumesnapshotcontents.snapshot.storage.k8s.io", "VolumeSnapshotContent", namespaced=False
)
POD_TEMPLATES = {
    DEPLOYMENTS: "spec.template",
    STATEFUL_SETS: "spec.template",
    DAEMON_SETS: "spec.template",
    REPLICA_SETS: "spec.template",
    REPLICATION_CONTROLLERS: "spec.template",
    JOBS: "spec.template",
    CRON_JOBS: "spec.jobTemplate.spec.template",
}
_SCALED = (DEPLOYMENTS, STATEFUL_SETS, REPLICA_SETS, REPLICATION_CONTROLLERS)


def _documents(view: View, resource: Resource, namespace: str | None) -> list[Document]:
    return view.maybe(resource, Document, namespace)


def _class_of_claim(view: View, document: Document) -> Iterator[Reference]:
    """Return a claim's reference to its StorageClass, which is optional once it is bound."""
    spec = loosely(document.spec)
    field = NameField("uses", STORAGE_CLASSES, "storageClassName", bool(dig(spec, "volumeName")))
    return field.references(spec, None)


def _ephemeral_claims(_view: View, pod: Document) -> list[Reference]:
    return ephemeral_claims(pod.metadata.name, loosely(pod.spec), pod.metadata.namespace)


def _selected_pods(view: View, service: Document) -> Iterator[Reference]:
    labels, namespace = dig(loosely(service.spec), "selector"), service.metadata.namespace
    if labels:
        for name in view.shared(_by_pod_labels, PODS, namespace).matching(Selector(labels)):
            yield Reference(PODS, namespace, name, "selects", optional=True)


def _guarded_workloads(view: View, budget: Document) -> Iterator[Reference]:
    given, namespace = dig(loosely(budget.spec), "selector"), budget.metadata.namespace
    for resource in (DEPLOYMENTS, STATEFUL_SETS) if given is not None else ():
        workloads = view.shared(_by_pod_labels, resource, namespace)
        for name in workloads.matching(msgspec.convert(given, Selector)):
            yield Reference(resource, namespace, name, "guards", optional=True)


def _by_pod_labels(view: View, resource: Resource, namespace: str | None) -> LabelIndex[str]:
    """Index the names of Pods by their labels, or of workloads by their Pod template's."""

    def labels_of(each: Document) -> dict[str, str]:
        if resource == PODS:
            return each.labels
        return dig(loosely(each.spec), "template.metadata.labels") or {}

    documents = _documents(view, resource, namespace)
    return LabelIndex((each.metadata.name, labels_of(each)) for each in documents)


def _claims_by_prefix(view: View, namespace: str | None) -> dict[str, dict[str, int]]:
    """Group claims by the name before their ordinal, as in {"data-db": {"data-db-2": 2}}."""
    claims, found = view.objects(CLAIMS, namespace), defaultdict[str, dict[str, int]](dict)
    for claim in () if isinstance(claims, Gap) else claims:
        prefix, _, ordinal = claim.name.rpartition("-")
        if ordinal.isdecimal():
            found[prefix][claim.name] = int(ordinal)
    return found


def _claims_of_set(view: View, stateful_set: Document) -> Iterator[Reference]:
    """Yield a StatefulSet's references to its claims.

    With the retention policy Delete it also owns them. A claim whose ordinal is outside its
    replicas is unused, and so optional.
    """
    spec, metadata = loosely(stateful_set.spec), stateful_set.metadata
    deletes = dig(spec, "persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete"
    first = dig(spec, "ordinals.start") or 0
    in_use = range(first, first + (dig(spec, "replicas") or 0))
    for template in mappings_at(spec, "volumeClaimTemplates[].metadata"):
        claims = view.shared(_claims_by_prefix, metadata.namespace)
        for name, ordinal in claims.get(f"{template.get('name')}-{metadata.name}", {}).items():
            verb, idle = "claims" if deletes else "retains", ordinal not in in_use
            yield Reference(CLAIMS, metadata.namespace, name, verb, optional=idle)


def _webhook_services(_view: View, configuration: Document) -> Iterator[Reference]:
    for webhook in mappings_at(configuration.content, "webhooks[]"):
        fails_open = webhook.get("failurePolicy") == "Ignore"
        field = NameField("calls", SERVICES, "clientConfig.service.name", optional=fails_open)
        yield from field.references(webhook, None)


DECLARATIONS = (
    by_name(PODS, *(field.under("spec") for field in POD_SPEC_FIELDS)),
    Declaration(PODS, [CLAIMS], _ephemeral_claims),
    *(
        by_name(resource, *(field.under(f"{path}.spec") for field in POD_SPEC_FIELDS))
        for resource, path in POD_TEMPLATES.items()
    ),
    by_name(ACCOUNTS, NameField("pulls-with", SECRETS, "imagePullSecrets[].name")),
    # Storage
    by_name(
        CLAIMS,
        NameField("binds", VOLUMES, "spec.volumeName"),
        NameField("copies", _SNAPSHOTS, "spec.dataSource.name", optional=True),
    ),
    Declaration(CLAIMS, [STORAGE_CLASSES], _class_of_claim),
    by_name(VOLUMES, NameField("uses", STORAGE_CLASSES, "spec.storageClassName", optional=True)),
    by_name(
        ATTACHMENTS,
        NameField("attaches", VOLUMES, "spec.source.persistentVolumeName", optional=True),
        NameField("attaches-to", NODES, "spec.nodeName", optional=True),
    ),
    by_name(
        _SNAPSHOTS,
        NameField("copies", CLAIMS, "spec.source.persistentVolumeClaimName", optional=True),
    ),
    by_name(
        _SNAPSHOT_CONTENTS,
        NameField("stores", _SNAPSHOTS, "spec.volumeSnapshotRef.name", optional=True),
    ),
    Declaration(STATEFUL_SETS, [CLAIMS], _claims_of_set),
    by_name(
        STATEFUL_SETS,
        NameField("uses", STORAGE_CLASSES, "spec.volumeClaimTemplates[].spec.storageClassName"),
    ),
    # Traffic
    Declaration(SERVICES, [PODS], _selected_pods),
    by_name(INGRESSES, *traffic.INGRESS_BACKENDS, traffic.INGRESS_SECRETS, traffic.INGRESS_CLASS),
    by_name(GATEWAYS, traffic.GATEWAY_SECRETS, traffic.GATEWAY_CLASS, crosses_namespaces=True),
    *(
        by_name(route, traffic.ROUTE_BACKENDS, traffic.ROUTE_PARENTS, crosses_namespaces=True)
        for route in ROUTES
    ),
    by_name(
        AUTOSCALERS, *(NameField("scales", each, "spec.scaleTargetRef.name") for each in _SCALED)
    ),
    Declaration(BUDGETS, [DEPLOYMENTS, STATEFUL_SETS], _guarded_workloads),
    # The API server's own backends, and RBAC
    Declaration(VALIDATING_WEBHOOKS, [SERVICES], _webhook_services),
    Declaration(MUTATING_WEBHOOKS, [SERVICES], _webhook_services),
    by_name(API_SERVICES, NameField("calls", SERVICES, "spec.service.name")),
    by_name(
        DEFINITIONS,
        NameField("calls", SERVICES, "spec.conversion.webhook.clientConfig.service.name"),
    ),
    *(
        by_name(
            binding,
            NameField("grants", CLUSTER_ROLES, "roleRef.name"),
            NameField("grants", ROLES, "roleRef.name"),
            NameField("binds", ACCOUNTS, "subjects[].name", optional=True),
        )
        for binding in (CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS)
    ),
)
