"""Clusters in memory, for table tests of the code that decides."""

import json
from collections import defaultdict
from datetime import UTC, datetime

from msgspec.structs import replace

from kstale.cluster.reader import MemoryReader
from kstale.cluster.view import View
from kstale.controllers.rights import RBAC_TYPES
from kstale.diagnose.why import registry
from kstale.graph.references import GATEWAY_CLASSES
from kstale.model import resources
from kstale.model.gaps import Gap
from kstale.model.resources import Resource, Resources
from kstale.model.support.commands import Commands
from tests.sandbox.staging import owned_by

NOW = 1_800_000_000
THRESHOLD = 5
WIDGETS = Resource("acme.io", "v1", "widgets", "Widget", namespaced=True, status_subresource=True)
_OTHERS = [
    Resource("rds.aws.upbound.io", "v1", "instances", "Instance", namespaced=False),
    Resource("acme.io", "v1", "issuers", "Issuer", namespaced=True),
    Resource("acme.io", "v1", "clusterissuers", "ClusterIssuer", namespaced=False),
    Resource("kafka.strimzi.io", "v1", "kafkatopics", "KafkaTopic", namespaced=True),
    Resource("helm.toolkit.fluxcd.io", "v2", "helmreleases", "HelmRelease", namespaced=True),
    Resource("s3.services.k8s.aws", "v1", "buckets", "Bucket", namespaced=True),
    Resource("scheduling.k8s.io", "v1", "podgroups", "PodGroup", namespaced=True),
    Resource("cluster.x-k8s.io", "v1", "clusters", "Cluster", namespaced=True),
    Resource("cluster.x-k8s.io", "v1", "machines", "Machine", namespaced=True),
]
_KNOWN = [value for value in vars(resources).values() if isinstance(value, Resource)]
_NAMED_BY_RULES = [
    replace(resource, status_subresource=not resource.built_in)
    for judged, rule in registry.all_rules().items()
    for resource in (judged, *rule.reads)
    if resource not in (registry.ANY_TYPE, *_KNOWN)
]
SERVED = Resources(
    dict.fromkeys([*_KNOWN, *RBAC_TYPES, GATEWAY_CLASSES, WIDGETS, *_OTHERS, *_NAMED_BY_RULES])
)


def ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def body(
    kind, name, *finalizers, deleted=None, grace=0, owners=(), namespace="shop", meta=None, **fields
):
    """`deleted` is how many seconds ago its deletionTimestamp was.

    `kind` may end in its API group, as in Issuer.acme.io. Without one, the types of this file come
    before those of a rule, so that a new rule changes no other test.
    """
    named = (one for one in SERVED.preferred if kind in (one.kind, f"{one.kind}.{one.group}"))
    resource = next(named, None)
    assert resource, f"{kind} is not served: name it in a rule's `reads`, or add it to _OTHERS"
    metadata = {
        "name": name,
        "namespace": namespace if resource.namespaced else None,
        "uid": name,
        "finalizers": finalizers,
        "ownerReferences": [owned_by(owner, block=True) for owner in owners],
        "deletionTimestamp": None if deleted is None else ago(deleted),
        "deletionGracePeriodSeconds": grace,
    }
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": metadata | (meta or {}),
        **fields,
    }


def stuck(kind, name, *finalizers, **fields):
    return body(kind, name, *finalizers, deleted=3600, **fields)


def view_of(*bodies, unreadable=(), failure="Forbidden", minor_version=34, served=SERVED, now=NOW):
    """Namespace shop exists, unless one of the bodies is it."""
    stored = defaultdict(lambda: defaultdict(dict))
    for each in [body("Namespace", "shop"), *bodies]:
        resource, metadata = served.of_kind(each["apiVersion"], each["kind"]), each["metadata"]
        if resource not in unreadable:
            stored[resource][metadata.get("namespace")][metadata["name"]] = json.dumps(
                each
            ).encode()

    def gap_in(resource, namespace):
        message = f"{resource.name} may not be read"
        return Gap(resource.name, namespace, failure, message) if resource in unreadable else None

    reader = MemoryReader(served, stored, gap_in, now=now, minor_version=minor_version)
    return View(reader, Commands())


def find(view, wanted):
    resource = SERVED.of_kind(wanted["apiVersion"], wanted["kind"])
    return view.object(resource, wanted["metadata"]["namespace"], wanted["metadata"]["name"])


def node(name="worker", ready="True"):
    return body("Node", name, status={"conditions": [{"type": "Ready", "status": ready}]})


def pod(name, claim=None, node="worker", **fields):
    volumes = [{"persistentVolumeClaim": {"claimName": claim}}] if claim else []
    return body("Pod", name, spec={"nodeName": node, "volumes": volumes}, **fields)


def volume(*finalizers, policy="Retain", phase="Bound", **fields):
    claim = {"namespace": "shop", "name": "data", "uid": "data"}
    spec = {"claimRef": claim, "persistentVolumeReclaimPolicy": policy}
    return body(
        "PersistentVolume", "disk", *finalizers, spec=spec, status={"phase": phase}, **fields
    )


def operator(ready):
    """The controller of acme.io's finalizers, by its name."""
    return body("Deployment", "acme-operator", status={"readyReplicas": ready})


def terminating_namespace():
    return stuck("Namespace", "shop", spec={"finalizers": ["kubernetes"]})
