"""The resource types that a cluster serves, and how kubectl's names for them resolve."""

import difflib
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from kstale.model.gaps import EVERY_GROUP, NOT_IN_DUMP, Gap
from kstale.model.support.errors import KstaleError, UsageError
from kstale.model.support.wording import listing

_BUILT_IN_GROUPS = {
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
}
# The default verbs, so that the constants below behave like the same types from discovery,
# whichever was used first.
_USUAL_VERBS = frozenset({"create", "delete", "get", "list", "patch", "update", "watch"})

_NO_PRODUCT = re.compile(
    r"example|kubernetes|k8s|x-k8s|github|google|aws|zalando|kopf|helm|finalizers?"
    r"|manager|controller|operator|app|server|.{0,2}"
)


class Resource(Struct, frozen=True):
    """A type at one version. Versions of one type are equal: they serve the same objects."""

    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool
    verbs: frozenset[str] = _USUAL_VERBS
    singular: str = ""
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    status_subresource: bool = False
    """Only discovery sets this. Use `status_is_apart`, which also works for the constants below."""
    has_unique_kind: bool = False
    """Whether no other type in the cluster has this kind as a name. `Resources` sets it."""

    def __eq__(self, other: object) -> bool:
        """Tell whether the two are the same type, in whatever version."""
        return (
            isinstance(other, Resource)
            and self.plural == other.plural
            and self.group == other.group
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.group, self.plural))

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def name(self) -> str:
        """The plural with its group, such as deployments.apps."""
        return qualified(self.plural, self.group)

    @property
    def collected(self) -> bool:
        """Whether the garbage collector watches this type."""
        events = self.plural == "events" and self.group in ("", "events.k8s.io")
        return not events and {"delete", "list", "watch"} <= self.verbs

    @property
    def built_in(self) -> bool:
        return _is_built_in(self.group)

    @property
    def status_is_apart(self) -> bool:
        """Whether the status is written separately from the spec.

        If not, a status write raises the generation too, so observedGeneration proves nothing.
        """
        return self.status_subresource or self.built_in

    @property
    def stored(self) -> bool:
        """Whether it has stored objects of its own, unlike PodMetrics or events.events.k8s.io."""
        is_view = not {"watch", "delete"} & self.verbs
        return "list" in self.verbs and not is_view and self.name != "events.events.k8s.io"

    def scope(self, namespace: str | None) -> str | None:
        """Return the namespace, or None if this type is cluster-scoped."""
        return namespace if self.namespaced else None

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        parts = ["apis", self.group, self.version] if self.group else ["api", self.version]
        if namespace and self.namespaced:
            parts += ["namespaces", namespace]
        parts += [self.plural, name] if name else [self.plural]
        return "".join(f"/{_segment(part)}" for part in parts)


PODS = Resource("", "v1", "pods", "Pod", namespaced=True)
NODES = Resource("", "v1", "nodes", "Node", namespaced=False)
NAMESPACES = Resource("", "v1", "namespaces", "Namespace", namespaced=False)
CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap", namespaced=True)
SECRETS = Resource("", "v1", "secrets", "Secret", namespaced=True)
EVENTS = Resource("", "v1", "events", "Event", namespaced=True)
SERVICES = Resource("", "v1", "services", "Service", namespaced=True)
LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease", namespaced=True)
ATTACHMENTS = Resource("storage.k8s.io", "v1", "volumeattachments", "VolumeAttachment", False)
CLAIMS = Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim", namespaced=True)
VOLUMES = Resource("", "v1", "persistentvolumes", "PersistentVolume", namespaced=False)
JOBS = Resource("batch", "v1", "jobs", "Job", namespaced=True)
DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS = (
    Resource("apps", "v1", f"{kind.lower()}s", kind, namespaced=True)
    for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")
)
CRON_JOBS = Resource("batch", "v1", "cronjobs", "CronJob", namespaced=True)
REPLICATION_CONTROLLERS = Resource(
    "", "v1", "replicationcontrollers", "ReplicationController", namespaced=True
)
ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount", namespaced=True)
STORAGE_CLASSES = Resource("storage.k8s.io", "v1", "storageclasses", "StorageClass", False)
PRIORITY_CLASSES = Resource("scheduling.k8s.io", "v1", "priorityclasses", "PriorityClass", False)
VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS = [
    Resource("admissionregistration.k8s.io", "v1", f"{kind.lower()}s", kind, namespaced=False)
    for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
]
CLUSTER_ROLES, ROLES, CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS = (
    Resource("rbac.authorization.k8s.io", "v1", f"{kind.lower()}s", kind, "Cluster" not in kind)
    for kind in ("ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding")
)
BUDGETS = Resource("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget", namespaced=True)
QUOTAS = Resource("", "v1", "resourcequotas", "ResourceQuota", namespaced=True)
ENDPOINTS = Resource("", "v1", "endpoints", "Endpoints", namespaced=True)
ENDPOINT_SLICES = Resource("discovery.k8s.io", "v1", "endpointslices", "EndpointSlice", True)
INGRESSES = Resource("networking.k8s.io", "v1", "ingresses", "Ingress", namespaced=True)
NETWORK_POLICIES = Resource("networking.k8s.io", "v1", "networkpolicies", "NetworkPolicy", True)
LIMIT_RANGES = Resource("", "v1", "limitranges", "LimitRange", namespaced=True)
CONTROLLER_REVISIONS = Resource("apps", "v1", "controllerrevisions", "ControllerRevision", True)
INGRESS_CLASSES = Resource("networking.k8s.io", "v1", "ingressclasses", "IngressClass", False)
RUNTIME_CLASSES = Resource("node.k8s.io", "v1", "runtimeclasses", "RuntimeClass", namespaced=False)
AUTOSCALERS = Resource(
    "autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler", namespaced=True
)
FLOW_SCHEMAS, PRIORITY_LEVELS = (
    Resource("flowcontrol.apiserver.k8s.io", "v1", f"{kind.lower()}s", kind, namespaced=False)
    for kind in ("FlowSchema", "PriorityLevelConfiguration")
)
API_SERVICES = Resource("apiregistration.k8s.io", "v1", "apiservices", "APIService", False)
DEFINITIONS = Resource(
    "apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", False
)


def _segment(text: str) -> str:
    # Escape "." and "..", which would be resolved away and so name another path.
    return text.replace(".", "%252E") if text in (".", "..") else quote(text, safe="")


@functools.lru_cache(maxsize=1024)
def _is_built_in(group: str) -> bool:
    """Tell whether an API group is built into Kubernetes.

    The k8s.io groups are listed by name, since custom ones such as the Gateway API's end so too.
    """
    return "." not in group or group.removesuffix(".k8s.io") in _BUILT_IN_GROUPS


def short_type(kind: str, group: str, *, is_unique: bool) -> str:
    """Return the kind alone if kubectl would resolve it to this type, or else kind.group.

    kubectl prefers a built-in type to a custom one of the same kind.
    """
    is_preferred = _is_built_in(group) and group != "events.k8s.io"
    return kind.lower() if is_unique or is_preferred else qualified(kind.lower(), group)


def qualified(name: str, group: str) -> str:
    return f"{name}.{group}" if group else name


@functools.lru_cache(maxsize=1024)
def is_custom(api_version: str) -> bool:
    """Tell whether an apiVersion, as in an owner reference, is that of a custom type."""
    return not _is_built_in(group_of(api_version))


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


class Resources:
    """Every served version of every type, in kubectl's order of preference."""

    def __init__(
        self, served: Iterable[Resource], gaps: Iterable[Gap] = (), groups: Iterable[str] = ()
    ) -> None:
        self.gaps = list(gaps)
        self.served = _with_unique_kinds_marked(list(served), are_all_known=not self.gaps)
        self.groups = set(groups)
        self._by_name: dict[tuple[str, str], Resource] = {}
        self._by_kind: dict[tuple[str, str], Resource] = {}
        for resource in self.served:
            preferred = self._by_name.setdefault((resource.group, resource.plural), resource)
            # The garbage collector accepts a kind in lower case too.
            for kind in (resource.kind, resource.kind.lower()):
                self._by_kind.setdefault((resource.api_version, kind), preferred)
        self.preferred = list(self._by_name.values())

    @property
    def unavailable(self) -> list[Gap]:
        """The APIs whose discovery failed. A dump's lack of discovery data does not count."""
        return [gap for gap in self.gaps if gap.reason != NOT_IN_DUMP]

    def find(self, group: str, plural: str) -> Resource | None:
        return self._by_name.get((group, plural))

    def of_kind(self, api_version: str, kind: str) -> Resource | None:
        return self._by_kind.get((api_version, kind))

    def defined_by(self, definition_name: str) -> Resource | None:
        plural, _, group = definition_name.partition(".")
        return self.find(group, plural)

    def gap_for(self, group: str) -> Gap | None:
        """Return the failed discovery that may hide types of this group, if any."""
        return next(
            (
                gap
                for gap in self.gaps
                if gap.resource == EVERY_GROUP or group_of(gap.resource) == group
            ),
            None,
        )

    def resolve(self, text: str, warn: Callable[[str], None] = lambda _: None) -> Resource:
        name, _, qualifier = text.lower().partition(".")
        for scope in self._scopes(qualifier):
            for names_of in (_long_names, _short_names):
                matches = list(
                    dict.fromkeys(resource for resource in scope if name in names_of(resource))
                )
                # Do not warn about a built-in type's own name, even if a CRD has taken it too.
                if len(matches) > 1 and (names_of is _short_names or not matches[0].built_in):
                    others = listing(resource.name for resource in matches[1:])
                    warn(f"{text} means {matches[0].name} here, but could also mean {others}")
                if matches:
                    return matches[0]
        raise self._unknown(text)

    def resolve_all(self, text: str, warn: Callable[[str], None]) -> list[Resource]:
        """Resolve a comma-separated list of types. A category, such as `all`, is expanded."""
        found = []
        for word in text.split(","):
            members = [
                resource for resource in self.preferred if word.lower() in resource.categories
            ]
            is_a_type = any(word.lower() in _long_names(resource) for resource in self.preferred)
            found += members if members and not is_a_type else [self.resolve(word, warn)]
        return list(dict.fromkeys(found))

    def _scopes(self, qualifier: str) -> Iterator[list[Resource]]:
        if not qualifier:
            yield self.preferred
            return
        version, dot, group = qualifier.partition(".")
        if dot:
            yield [
                resource
                for resource in self.served
                if (resource.version, resource.group) == (version, group)
            ]
        yield [resource for resource in self.preferred if resource.group == qualifier]
        yield [resource for resource in self.preferred if resource.group.startswith(qualifier)]

    def _unknown(self, text: str) -> KstaleError:
        names = {
            alias: resource.name
            for resource in self.preferred[::-1]
            for alias in (*_long_names(resource), resource.name)
        }
        close = difflib.get_close_matches(text.lower(), names, n=1, cutoff=0.7)
        holder = "the dump" if self.gaps and not self.unavailable else "the server"
        message = f"{holder} has no resource type {text!r}"
        if close:
            message += f"; did you mean {names[close[0]]}?"
        if not self.gaps:
            return UsageError(message)
        if not self.unavailable:
            return KstaleError(message)
        failed = listing(gap.resource for gap in self.gaps)
        return KstaleError(f"{message} (discovery of {failed} failed, so it may be there)")


def _with_unique_kinds_marked(served: list[Resource], *, are_all_known: bool) -> list[Resource]:
    answering = defaultdict(set)
    for resource in served:
        for name in _long_names(resource):
            answering[name].add(resource)
    return [
        replace(
            resource, has_unique_kind=are_all_known and len(answering[resource.kind.lower()]) == 1
        )
        for resource in served
    ]


def _long_names(resource: Resource) -> tuple[str, ...]:
    return (resource.plural, resource.singular or resource.plural, resource.kind.lower())


def _short_names(resource: Resource) -> tuple[str, ...]:
    return resource.short_names


def product_domain(name: str) -> str:
    """Return the end of an API group or a finalizer's domain that names a product, or "".

    For example, acme.cert-manager.io gives cert-manager.io.
    """
    labels = name.partition("/")[0].lower().split(".")
    for length in range(2, len(labels) + 1):
        if not _NO_PRODUCT.fullmatch(labels[-length]):
            return ".".join(labels[-length:])
    return ""


def is_under(name: str, domain: str) -> bool:
    """Tell whether a name is this domain or one of its subdomains."""
    return bool(domain) and f".{name}".endswith(f".{domain}")


CONTAINERS = (NAMESPACES, DEFINITIONS)
"""The types whose deletion waits for their content. Other objects go before their dependents."""
