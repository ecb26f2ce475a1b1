"""The fields by which an Ingress, a Gateway and a route name other objects."""

from kstale.graph.references import NameField
from kstale.model.resources import INGRESS_CLASSES, SECRETS, SERVICES, Resource

# Discovery supplies the version that a cluster serves.
_GROUP = "gateway.networking.k8s.io"
GATEWAYS = Resource(_GROUP, "v1", "gateways", "Gateway", namespaced=True)
GATEWAY_CLASSES = Resource(_GROUP, "v1", "gatewayclasses", "GatewayClass", namespaced=False)
ROUTES = [
    Resource(_GROUP, "v1", f"{kind.lower()}s", kind, namespaced=True)
    for kind in ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")
]

INGRESS_BACKENDS = (
    NameField("routes-to", SERVICES, "spec.defaultBackend.service.name"),
    NameField("routes-to", SERVICES, "spec.rules[].http.paths[].backend.service.name"),
)
INGRESS_SECRETS = NameField("uses", SECRETS, "spec.tls[].secretName")
INGRESS_CLASS = NameField("uses", INGRESS_CLASSES, "spec.ingressClassName")
GATEWAY_SECRETS = NameField("uses", SECRETS, "spec.listeners[].tls.certificateRefs[].name")
GATEWAY_CLASS = NameField("uses", GATEWAY_CLASSES, "spec.gatewayClassName")
ROUTE_BACKENDS = NameField("routes-to", SERVICES, "spec.rules[].backendRefs[].name")
ROUTE_PARENTS = NameField("attaches-to", GATEWAYS, "spec.parentRefs[].name")
