"""What a controller may be called. Names mislead both ways, so they are the last resort."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from kstale.controllers.catalogue_format import Entry
from kstale.controllers.rights import Role
from kstale.controllers.workloads import Lease, Workload

# Managers that are tools or default binary names, and domains that name no product.
_UNINFORMATIVE = re.compile(
    r"kubectl.*|helm|kstale|kopf|manager|controller|operator|main|app|server|argocd-controller"
    r"|python.*|go-http-client|openapi-generator|before-first-apply|ancient-changes|unknown"
    r"|example|kubernetes|k8s|x-k8s|github|google|aws|zalando|finalizers?|.{0,2}"
)
_CONTROLLER_WORDS = {"operator", "controller", "manager"}
_ROLE_WORDS = _CONTROLLER_WORDS | {"role", "cluster", "clusterrole", "sa"}
_HELPER = re.compile(
    r"(^|-)(webhooks?|metrics|exporter|cainjector|cert-controller|dashboard|ui|viewer|reader)($|-)"
)
_PRODUCT_LABELS = ("app.kubernetes.io/instance", "app.kubernetes.io/name")


def is_helper(workload: Workload) -> bool:
    """A webhook or the like, by its name."""
    name = workload.ref.name
    return bool(_HELPER.search(name)) and not name.endswith(("-operator", "-controller-manager"))


def sounds_like_a_controller(name: str) -> bool:
    return any(word in name for word in _CONTROLLER_WORDS)


def product_domain(name: str) -> str:
    """The end of an API group or a finalizer's domain that names a product, or nothing."""
    labels = name.partition("/")[0].lower().split(".")
    for length in range(2, len(labels) + 1):
        if not _UNINFORMATIVE.fullmatch(labels[-length]):
            return ".".join(labels[-length:])
    return ""


def is_under(name: str, domain: str) -> bool:
    return bool(domain) and f".{name}".endswith(f".{domain}")


def belong_together(role: Role, workload: Workload) -> bool:
    """Whether a role that is not bound to this workload looks as if it was made for it."""
    if role.ref.namespace not in (None, workload.ref.namespace):
        return False
    stem = _stem(role.ref.name)
    if stem and stem in (_stem(workload.ref.name), _stem(workload.account.name)):
        return True
    labels = workload.metadata.labels or {}
    for_people = re.search("(admin|edit|view)(or|er)?(-role)?$", role.ref.name)
    shared = any(key in labels and labels[key] == role.labels.get(key) for key in _PRODUCT_LABELS)
    return shared and not for_people


def has_name(workload: Workload, patterns: Iterable[str]) -> bool:
    """Helm puts the release's name in front. NAMESPACE/NAME must match as it is."""
    name, full = workload.ref.name, f"{workload.ref.namespace}/{workload.ref.name}"
    return any(fnmatchcase(f"-{name}", f"*-{each}") or fnmatchcase(full, each) for each in patterns)


@dataclass(frozen=True)
class Names:
    catalogued: tuple[str, ...] = ()
    leases: tuple[str, ...] = ()
    managers: tuple[str, ...] = ()
    """Those that added the finalizer, where their name says anything."""
    domain: str = ""
    follows_group: bool = False
    """The handler is named after the object's API group, and so is its type's own controller."""

    @classmethod
    def of(
        cls, entry: Entry | None, key: str, managers: Iterable[str], group: str, driver: str
    ) -> "Names":
        values = {
            "*": _starred(entry, key),
            "group": group.partition(".")[0],
            "driver": _dashed(driver),
        }

        def filled(patterns: Iterable[str]) -> tuple[str, ...]:
            return tuple(
                re.sub(r"\{(\*|group|driver)\}", lambda m: values[m[1]], p) for p in patterns
            )

        lowered = (manager.lower() for manager in managers)
        return cls(
            catalogued=filled(entry.workloads if entry else ()),
            leases=filled(entry.leases if entry else ()),
            managers=tuple(_dashed(name) for name in lowered if not _UNINFORMATIVE.fullmatch(name)),
            domain=product_domain(key) or product_domain(group),
            follows_group=entry is not None and "{group}" in "".join(entry.workloads),
        )

    def in_catalogue(self, workload: Workload) -> bool:
        if has_name(workload, self.catalogued):
            return True
        return not is_helper(workload) and not {*workload.images.values()}.isdisjoint(
            self.catalogued
        )

    def is_manager(self, workload: Workload) -> bool:
        return has_name(workload, self.managers) or not {*workload.images.values()}.isdisjoint(
            self.managers
        )

    def resembles(self, workload: Workload) -> bool:
        """Its name has the product's, and a word such as "operator"."""
        text = f"-{workload.ref.namespace}-{workload.ref.name}-"
        if any(f"-{manager}-" in text for manager in self.managers):
            return True
        product = self.domain.partition(".")[0]
        return (
            bool(product) and f"-{product}-" in text and any(w in text for w in _CONTROLLER_WORDS)
        )

    def names_lease(self, lease: Lease) -> bool:
        return any(fnmatchcase(lease.ref.name, pattern) for pattern in self.leases)

    def resembles_lease(self, lease: Lease) -> bool:
        texts = f"-{_dashed(lease.ref.name)}-{_dashed(lease.holder)}-"
        return is_under(lease.ref.name, self.domain) or any(
            f"-{m}-" in texts for m in self.managers
        )


def _starred(entry: Entry | None, key: str) -> str:
    """What the first * of the entry's key stands for."""
    for pattern in entry.keys if entry else ():
        if found := re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)"), key):
            return found[1] if found.groups() else ""
    return ""


def _stem(name: str) -> str:
    return "-".join(word for word in _dashed(name).split("-") if word not in _ROLE_WORDS)


def _dashed(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())
