"""Fields in which one object names another."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.model import resources
from kstale.model.documents import dig, mappings_in
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, Ref

# Discovery supplies the version that a cluster serves.
_GROUP = "gateway.networking.k8s.io"
GATEWAYS = resources.Resource(_GROUP, "v1", "gateways", "Gateway", namespaced=True)
GATEWAY_CLASSES = resources.Resource(
    _GROUP, "v1", "gatewayclasses", "GatewayClass", namespaced=False
)
ROUTES = [
    resources.Resource(_GROUP, "v1", f"{kind.lower()}s", kind, namespaced=True)
    for kind in ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")
]


class Reference(NamedTuple):
    resource: resources.Resource
    namespace: str | None
    name: str
    verb: str
    optional: bool = False

    @property
    def ref(self) -> Ref:
        """A Ref to the target. It has no UID, since the target may not exist."""
        kind = self.resource
        return Ref(
            kind.api_version, kind.kind, self.namespace, self.name, None, kind.has_unique_kind
        )


def look_up(view: View, reference: Reference) -> Object | Missing | Gap:
    named = reference.resource
    resource = view.resources.find(named.group, named.plural) or named
    return view.object(resource, reference.namespace, reference.name)


def is_missing(view: View, reference: Reference) -> bool:
    return isinstance(look_up(view, reference), Missing)


class NameField(Struct, frozen=True):
    """A field that holds the name of another object.

    The sibling fields `namespace`, `group`, `kind` and `optional` are honoured if present.
    """

    verb: str
    target: resources.Resource
    path: str
    """A dotted path with [] after each list, such as "spec.tls[].secretName"."""
    optional: bool = False

    def under(self, prefix: str) -> "NameField":
        return replace(self, path=f"{prefix}.{self.path}")

    def references(self, value: Any, namespace: str | None) -> Iterator[Reference]:
        path, _, last = self.path.rpartition(".")
        for holder in mappings_at(value, path):
            name = holder.get(last)
            if name and isinstance(name, str) and self._is_of_my_type(holder):
                place = self.target.scope(str(holder.get("namespace") or namespace))
                optional = self.optional or holder.get("optional") is True or is_unused(holder)
                yield Reference(self.target, place, name, self.verb, optional)

    def _is_of_my_type(self, holder: dict[str, Any]) -> bool:
        is_of_my_kind = holder.get("kind") in (None, self.target.kind)
        return is_of_my_kind and holder.get("group") in (None, self.target.group)


def is_unused(backend: dict[str, Any]) -> bool:
    """Tell whether a backend has weight 0, or only names an action in an annotation."""
    return backend.get("weight") == 0 or dig(backend, "port.name") == "use-annotation"


def mappings_at(value: Any, path: str) -> list[dict[str, Any]]:
    """Return the mappings at a dotted path, in which [] steps into each item of a list."""
    holders = mappings_in([value])
    for step in filter(None, path.split(".")):
        key = step.removesuffix("[]")
        if not (below := [holder[key] for holder in holders if key in holder]):
            return []
        lists = below if step.endswith("[]") else [below]
        holders = [mapping for items in lists for mapping in mappings_in(items)]
    return holders


def references_in(
    value: Any, fields: Iterable[NameField], namespace: str | None
) -> list[Reference]:
    return list(
        dict.fromkeys(
            reference for field in fields for reference in field.references(value, namespace)
        )
    )


def ephemeral_claims(pod_name: str, spec: Any, namespace: str | None) -> list[Reference]:
    """Return the claims of a Pod's ephemeral volumes, which are named POD-VOLUME."""
    volumes = (
        volume for volume in mappings_at(spec, "volumes[]") if volume.get("ephemeral") is not None
    )
    return [
        Reference(resources.CLAIMS, namespace, f"{pod_name}-{volume.get('name')}", "mounts")
        for volume in volumes
    ]


MOUNTED_CLAIMS = NameField("mounts", resources.CLAIMS, "volumes[].persistentVolumeClaim.claimName")
POD_SPEC_FIELDS = (
    MOUNTED_CLAIMS,
    NameField("mounts", resources.SECRETS, "volumes[].secret.secretName"),
    NameField("mounts", resources.SECRETS, "volumes[].projected.sources[].secret.name"),
    NameField("mounts", resources.SECRETS, "volumes[].csi.nodePublishSecretRef.name"),
    NameField("mounts", resources.CONFIG_MAPS, "volumes[].configMap.name"),
    NameField("mounts", resources.CONFIG_MAPS, "volumes[].projected.sources[].configMap.name"),
    *(
        NameField("uses", target, f"{containers}[].{path}.name")
        for containers in ("initContainers", "containers")
        for target, path in (
            (resources.SECRETS, "env[].valueFrom.secretKeyRef"),
            (resources.SECRETS, "envFrom[].secretRef"),
            (resources.CONFIG_MAPS, "env[].valueFrom.configMapKeyRef"),
            (resources.CONFIG_MAPS, "envFrom[].configMapRef"),
        )
    ),
    NameField("pulls-with", resources.SECRETS, "imagePullSecrets[].name"),
    NameField("runs-as", resources.ACCOUNTS, "serviceAccountName"),
    NameField("uses", resources.PRIORITY_CLASSES, "priorityClassName"),
    NameField("uses", resources.RUNTIME_CLASSES, "runtimeClassName"),
    NameField("runs-on", resources.NODES, "nodeName"),
)


# A reference that is not an owner reference.


class Link(Struct, frozen=True):
    """One object refers to another, other than as its owner."""

    source: Object
    verb: str
    """What the source does with the target, such as "mounts"."""
    target: Object
    optional: bool = False
    """Whether the source works without the target."""


# The fields by which an Ingress, a Gateway and a route name other objects.


INGRESS_BACKENDS = (
    NameField("routes-to", resources.SERVICES, "spec.defaultBackend.service.name"),
    NameField("routes-to", resources.SERVICES, "spec.rules[].http.paths[].backend.service.name"),
)
INGRESS_SECRETS = NameField("uses", resources.SECRETS, "spec.tls[].secretName")
INGRESS_CLASS = NameField("uses", resources.INGRESS_CLASSES, "spec.ingressClassName")
GATEWAY_SECRETS = NameField(
    "uses", resources.SECRETS, "spec.listeners[].tls.certificateRefs[].name"
)
GATEWAY_CLASS = NameField("uses", GATEWAY_CLASSES, "spec.gatewayClassName")
ROUTE_BACKENDS = NameField("routes-to", resources.SERVICES, "spec.rules[].backendRefs[].name")
ROUTE_PARENTS = NameField("attaches-to", GATEWAYS, "spec.parentRefs[].name")
