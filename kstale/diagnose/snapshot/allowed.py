"""The only lists and fields that a snapshot keeps.

Each rule of `why` declares its own. This file has the fields that other code reads: links, the
counts of `lag`, the holds on a deletion, and the evidence about controllers. `make generate` writes
the two together into docs/snapshot-fields.txt, so that a wider list shows in review.

A path is dotted, with [] after a list and * for any key. It keeps text, numbers and booleans. Of a
mapping, or of a path that ends in ?, it keeps only the fact that it is set.
"""

import functools
from collections.abc import Iterable

from kstale.cluster.view import View
from kstale.controllers.rights import Rights
from kstale.controllers.workloads import Workloads
from kstale.diagnose.doctor import checks
from kstale.diagnose.finalizers import diagnosis
from kstale.diagnose.owners.audit import audit
from kstale.diagnose.why import registry
from kstale.graph.declarations import POD_TEMPLATES
from kstale.graph.ownership import Ownership
from kstale.graph.references import POD_SPEC_FIELDS
from kstale.model import apply_sets, resources
from kstale.model.objects import IGNORE
from kstale.model.statuses import END_FIELDS, ERROR_FIELDS, START_FIELDS

ANNOTATIONS = (
    apply_sets.KINDS,
    apply_sets.NAMESPACES,
    IGNORE,
    "argocd.argoproj.io/tracking-id",
    "deployment.kubernetes.io/revision",
    "ingress.kubernetes.io/backends",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-evict",
    "kubectl.kubernetes.io/default-container",
    "kubernetes.io/config.mirror",
    "kubernetes.io/ingress.class",
    "kubernetes.io/service-account.uid",
    "ingressclass.kubernetes.io/is-default-class",
    "meta.helm.sh/release-*",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "cert-manager.io/*issuer",
    "storageclass.kubernetes.io/is-default-class",
)
KOPF_PROGRESS = ("message", "success", "delayed")


def _words(text: str) -> list[str]:
    return text.split()


def _under(prefix: str, paths: str | Iterable[str]) -> list[str]:
    return [f"{prefix}.{path}" for path in (paths.split() if isinstance(paths, str) else paths)]


def _reference(path: str) -> list[str]:
    return _under(path, "name namespace group kind optional")


def _selector(path: str) -> list[str]:
    return _under(path, ["matchLabels.*", *_under("matchExpressions[]", "key operator values[]")])


METADATA = _under(
    "metadata",
    [
        *_words("name namespace uid resourceVersion generation creationTimestamp"),
        *_words("deletionTimestamp deletionGracePeriodSeconds finalizers[] labels.*"),
        *_under("ownerReferences[]", "apiVersion kind name uid controller blockOwnerDeletion"),
        *_under("managedFields[]", "manager time subresource fieldsV1.* fieldsV1.f:status"),
        *_under("managedFields[].fieldsV1.f:status", "f:observedGeneration f:conditions"),
        "managedFields[].fieldsV1.f:metadata.f:finalizers.*",
    ],
)
CONDITIONS = _under(
    "conditions[]", "type status reason message lastTransitionTime observedGeneration"
)
STATUS = _under(
    "status",
    [
        *CONDITIONS,
        *_under("parents[]", CONDITIONS),
        *_under("kopf.progress.*", KOPF_PROGRESS),
        *ERROR_FIELDS,
        *_words("observedGeneration phase state health health.status status message reason"),
        *_words("ready readyToUse"),
        *_words("replicas readyReplicas updatedReplicas availableReplicas active failed"),
        *_words("numberReady desiredNumberScheduled currentNumberScheduled"),
        *_words("numberMisscheduled"),
        *START_FIELDS,
        *END_FIELDS,
    ],
)
_POD_SPEC = [
    *(field.path for field in POD_SPEC_FIELDS),
    *(
        f"{field.path.rpartition('.')[0]}.optional"
        for field in POD_SPEC_FIELDS
        if "." in field.path
    ),
    *_words("volumes[].name volumes[].ephemeral containers[].name containers[].image"),
    *_under("initContainers[]", "name image restartPolicy"),
    *_under("initContainers[].ports[]", "name containerPort hostPort protocol hostIP?"),
    *_under("containers[].ports[]", "name containerPort hostPort protocol hostIP?"),
    *_under("containers[].resources", "requests.* limits.*"),
    *_words("restartPolicy schedulerName schedulingGates[].name resourceClaims[].name"),
    *_words("terminationGracePeriodSeconds schedulingGroup.podGroupName"),
]
_PLACEMENT = [
    *_words("nodeName nodeSelector.* hostNetwork"),
    *_selector(
        "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[].labelSelector"
    ),
    "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[].topologyKey",
    *_under("tolerations[]", "key operator value effect"),
    *_under(
        "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[]",
        [
            *_under("matchExpressions[]", "key operator values[]"),
            *_under("matchFields[]", "key operator values[]"),
        ],
    ),
]
_WORKLOAD_SPEC = [
    *_under("spec", "replicas paused suspend parallelism managedBy ordinals.start"),
    *_under("spec.volumeClaimTemplates[]", "metadata.name spec.storageClassName"),
    "spec.persistentVolumeClaimRetentionPolicy.whenDeleted",
]
_WEBHOOKS = [
    *_under("webhooks[]", "name failurePolicy"),
    *_under("webhooks[].rules[]", "operations[] apiGroups[] resources[]"),
    *_reference("webhooks[].clientConfig.service"),
    *_selector("webhooks[].namespaceSelector"),
    *_selector("webhooks[].objectSelector"),
]
_ROLE = [*_under("rules[]", "apiGroups[] resources[] resourceNames[] verbs[]"), "aggregationRule"]
_BINDING = [*_reference("roleRef"), *_reference("subjects[]")]
_ROUTE = [
    *_reference("spec.rules[].backendRefs[]"),
    *_under("spec.rules[].backendRefs[]", "port weight"),
    *_reference("spec.parentRefs[]"),
]
_BY_TYPE: dict[str, list[str]] = {
    "pods": _under("spec", [*_POD_SPEC, *_PLACEMENT]),
    **{
        resource.name: [
            *_WORKLOAD_SPEC,
            *_selector("spec.selector"),
            f"{path}.metadata.labels.*",
            *_under(f"{path}.spec", _PLACEMENT),
            *_under(f"{path}.spec", _POD_SPEC),
        ]
        for resource, path in POD_TEMPLATES.items()
    },
    "namespaces": ["spec.finalizers[]"],
    "nodes": ["spec.unschedulable", *_under("spec.taints[]", "key value effect timeAdded")],
    "resourcequotas": [
        *_words("spec.hard.* spec.scopes[] spec.scopeSelector status.hard.* status.used.*"),
    ],
    "serviceaccounts": ["imagePullSecrets[].name"],
    "events": [
        *_words("type reason message lastTimestamp eventTime series.lastObservedTime"),
        *_words("count firstTimestamp series.count"),
        *_words("source.component reportingComponent involvedObject.uid"),
    ],
    "leases.coordination.k8s.io": _under(
        "spec", "holderIdentity acquireTime renewTime leaseDurationSeconds"
    ),
    # Storage
    "persistentvolumeclaims": [
        *_under("spec", "volumeName storageClassName volumeAttributesClassName"),
        *_under("spec", "volumeMode accessModes[]"),
        *_reference("spec.dataSource"),
        "spec.resources.requests.storage",
        *_under("status", "capacity.storage currentVolumeAttributesClassName"),
        "status.modifyVolumeStatus.targetVolumeAttributesClassName",
    ],
    "persistentvolumes": [
        *_under("spec", "persistentVolumeReclaimPolicy storageClassName volumeAttributesClassName"),
        *_under("spec", "capacity.storage volumeMode accessModes[]"),
        *_under(
            "spec", "csi.driver csi.volumeHandle claimRef.name claimRef.namespace claimRef.uid"
        ),
    ],
    "storageclasses.storage.k8s.io": ["provisioner"],
    "volumeattachments.storage.k8s.io": [
        *_under("spec", "nodeName source.persistentVolumeName"),
        "status.detachError.message",
    ],
    "volumesnapshots.snapshot.storage.k8s.io": ["spec.source.persistentVolumeClaimName"],
    "volumesnapshotcontents.snapshot.storage.k8s.io": _reference("spec.volumeSnapshotRef"),
    "resourceclaims.resource.k8s.io": _under("status.reservedFor[]", "apiGroup resource name"),
    # Traffic
    "services": [
        *_under("spec", "type clusterIP selector.* publishNotReadyAddresses"),
        *_under("spec.ports[]", "name port targetPort"),
    ],
    "endpointslices.discovery.k8s.io": ["endpoints[].conditions.ready"],
    "endpoints": _under(
        "subsets[]", "addresses[].targetRef.name notReadyAddresses[].targetRef.name"
    ),
    "ingresses.networking.k8s.io": [
        *_words("spec.defaultBackend.service.name spec.rules[].http.paths[].backend.service.name"),
        *_under("spec", "ingressClassName tls[].secretName"),
    ],
    "networkpolicies.networking.k8s.io": _selector("spec.podSelector"),
    "controllerrevisions.apps": [
        "revision",
        *_under("data.spec.template.spec.containers[]", "name image"),
    ],
    "servicecidrs.networking.k8s.io": ["spec.cidrs[]"],
    "ipaddresses.networking.k8s.io": _under("spec.parentRef", "resource namespace name"),
    "gateways.gateway.networking.k8s.io": [
        "spec.gatewayClassName",
        *_reference("spec.listeners[].tls.certificateRefs[]"),
    ],
    **{
        f"{kind}routes.gateway.networking.k8s.io": _ROUTE
        for kind in ("http", "grpc", "tls", "tcp", "udp")
    },
    "horizontalpodautoscalers.autoscaling": [
        *_under("spec.scaleTargetRef", "apiVersion kind name"),
    ],
    "poddisruptionbudgets.policy": [
        *_selector("spec.selector"),
        *_under("status", "disruptionsAllowed currentHealthy disruptedPods.*"),
        *_words("status.desiredHealthy spec.unhealthyPodEvictionPolicy"),
    ],
    # The API server's own backends, and rights
    resources.VALIDATING_WEBHOOKS.name: _WEBHOOKS,
    resources.MUTATING_WEBHOOKS.name: _WEBHOOKS,
    resources.API_SERVICES.name: _reference("spec.service"),
    resources.DEFINITIONS.name: [
        "spec.versions[].name",
        *_reference("spec.conversion.webhook.clientConfig.service"),
    ],
    resources.ROLES.name: _ROLE,
    resources.CLUSTER_ROLES.name: _ROLE,
    resources.ROLE_BINDINGS.name: _BINDING,
    resources.CLUSTER_ROLE_BINDINGS.name: _BINDING,
}


@functools.cache
def fields_by_type() -> dict[str, list[str]]:
    """Return, by the name of a type, what is kept of it besides METADATA and STATUS."""
    fields = {name: set(paths) for name, paths in _BY_TYPE.items()}
    for rule in registry.all_rules().values():
        for resource, paths in rule.reads.items():
            fields.setdefault(resource.name, set()).update(paths)
    return {name: sorted(paths) for name, paths in sorted(fields.items())}


# Finding which lists a snapshot needs. The diagnoses look beyond one namespace.


def look_around(view: View, namespace: str | None) -> None:
    """Read what the diagnoses would, so that the caller can note which lists they need."""
    view.scan(namespace, cluster_scoped=True)
    audit(view, namespace)
    if namespace is not None:
        for parent in [obj for obj in view.index.in_namespace(namespace) if obj.apply_set]:
            Ownership(view).members_of(parent)
        diagnosis.diagnose_scope(view, namespace, older_than=0)
        checks.find_operators(view)
        _ = view.shared(Workloads), view.shared(Rights)
        checks.check_api_services(view)
        checks.check_webhooks(view, namespace)
