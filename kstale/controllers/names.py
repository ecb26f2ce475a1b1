"""Matching names: what a controller may be called, and which workload a field manager is."""

import re
from collections.abc import Iterable
from enum import IntEnum
from fnmatch import fnmatchcase

from msgspec import Struct

from kstale.controllers.rights import Role
from kstale.model.catalogue.file_format import Entry
from kstale.model.controllers import Lease, Workload
from kstale.model.resources import Resource, is_under, product_domain

# Field managers that are tools, or the default names of programs, which unrelated operators share.
_DEFAULT_NAME = re.compile(
    r"kubectl.*|helm|kstale|kopf|manager|controller|operator|main|app|server|argocd-controller"
    r"|python.*|go-http-client|open-?api-generator|before-first-apply|ancient-changes|unknown|.{0,2}"
)
_CONTROLLER_WORDS = {"operator", "controller", "manager"}
_ROLE_WORDS = _CONTROLLER_WORDS | {"role", "cluster", "clusterrole", "sa"}
_HELPER = re.compile(
    r"(^|-)(webhooks?|metrics|exporter|cainjector|cert-controller|dashboard|ui|viewer|reader)($|-)"
)
_PRODUCT_LABELS = ("app.kubernetes.io/instance", "app.kubernetes.io/name")


def is_helper(workload: Workload) -> bool:
    """Tell whether a workload is named like a webhook, an exporter or a similar helper."""
    name = workload.ref.name
    return bool(_HELPER.search(name)) and not name.endswith(("-operator", "-controller-manager"))


def sounds_like_a_controller(name: str) -> bool:
    return any(word in name for word in _CONTROLLER_WORDS)


class Likeness(IntEnum):
    NONE = 0
    SAME_START = 1
    SAME_PROGRAM = 2
    """The name matches its image, container or account, which related workloads can share."""
    SAME_NAME = 3
    EXACT = 4
    """The names are equal, without even a Helm release's name in front."""


def likeness(
    workload: Workload, managers: Iterable[str], *, trusts_defaults: bool = False
) -> Likeness:
    """Return how well a workload's names match the closest of these field managers.

    A Go client's field manager is its program's name, which a workload's names tend to repeat. A
    default name such as `manager` counts only with `trusts_defaults`, which is for telling apart
    workloads that are already candidates.
    """
    name, best = workload.ref.name, Likeness.NONE
    programs = {*workload.images, *workload.images.values(), workload.account.name}
    for manager in ("-".join(words_of(manager)) for manager in managers):
        if _DEFAULT_NAME.fullmatch(manager):
            if trusts_defaults and manager in (name, *programs):
                best = max(best, Likeness.SAME_PROGRAM)
        elif f"-{name}".endswith(f"-{manager}"):
            best = max(best, Likeness.EXACT if name == manager else Likeness.SAME_NAME)
        elif manager in programs:
            best = max(best, Likeness.SAME_PROGRAM)
        elif name.startswith(f"{manager}-") or manager.startswith(f"{name}-"):
            best = max(best, Likeness.SAME_START)
    return best


def is_telling(manager: str) -> bool:
    """Tell whether a field manager names a program, rather than a tool or a common default."""
    return not _DEFAULT_NAME.fullmatch("-".join(words_of(manager)))


def could_be_reporter(reporter: str, workloads: Iterable[Workload], resource: Resource) -> bool:
    """Tell whether an Event's reporter could be one of these workloads.

    A controller signs its Events with the name of its program, its product or its kind.
    """
    related = (resource.kind.lower(), product_domain(resource.group).partition(".")[0])
    is_related = any(
        word and word.replace("-", "") in reporter.lower().replace("-", "") for word in related
    )
    return (
        is_related
        or not is_telling(reporter)
        or any(likeness(workload, [reporter]) for workload in workloads)
    )


def words_of(name: str) -> list[str]:
    """Split a name into lower-case words, from PrometheusOperator or prometheus-operator."""
    return _dashed(re.sub("(?<=[a-z0-9])(?=[A-Z])", "-", name)).split("-")


def belong_together(role: Role, workload: Workload, *, by_label: bool) -> bool:
    """Tell whether a role seems made for a workload, going by names and labels."""
    if role.ref.namespace not in (None, workload.ref.namespace):
        return False
    stem = _stem(role.ref.name)
    if stem and stem in (_stem(workload.ref.name), _stem(workload.account.name)):
        return True
    labels = workload.metadata.labels or {}
    for_people = re.search("(admin|edit|view)(or|er)?(-role)?$", role.ref.name)
    shared = any(key in labels and labels[key] == role.labels.get(key) for key in _PRODUCT_LABELS)
    return by_label and shared and not for_people


def has_name(workload: Workload, patterns: Iterable[str]) -> bool:
    """Tell whether a workload's name matches one of these patterns.

    The name may have a prefix, as Helm adds the release's. A NAMESPACE/NAME pattern allows none.
    """
    name, full = workload.ref.name, f"{workload.ref.namespace}/{workload.ref.name}"
    return any(
        fnmatchcase(f"-{name}", f"*-{pattern}") or fnmatchcase(full, pattern)
        for pattern in patterns
    )


class Names(Struct, frozen=True):
    """The names that a controller may go by, from the catalogue, field managers and its domain."""

    catalogued: tuple[str, ...] = ()
    leases: tuple[str, ...] = ()
    managers: tuple[str, ...] = ()
    """The field managers that added the finalizer, except tools and default names."""
    domain: str = ""
    follows_group: bool = False
    """Whether the catalogue names the workload after the object's API group.

    The finalizer then belongs to the type's own controller.
    """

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
                re.sub(r"\{(\*|group|driver)\}", lambda match: values[match[1]], pattern)
                for pattern in patterns
            )

        dashed = ("-".join(words_of(manager)) for manager in managers)
        return cls(
            catalogued=filled(entry.workloads if entry else ()),
            leases=filled(entry.leases if entry else ()),
            managers=tuple(name for name in dashed if not _DEFAULT_NAME.fullmatch(name)),
            domain=product_domain(key) or product_domain(group),
            follows_group=entry is not None and "{group}" in "".join(entry.workloads),
        )

    def in_catalogue(self, workload: Workload) -> Likeness:
        if has_name(workload, self.catalogued):
            return Likeness.SAME_NAME
        runs_it = any(image in self.catalogued for image in workload.images.values())
        return Likeness.SAME_PROGRAM if runs_it and not is_helper(workload) else Likeness.NONE

    def has_product_name(self, workload: Workload) -> bool:
        product = self.domain.partition(".")[0]
        return bool(product) and f"-{product}-" in f"-{workload.ref.name}-"

    def resembles(self, workload: Workload) -> bool:
        """Tell whether a workload's name or namespace suggests this controller.

        It must contain a field manager's name, or the product's and a word such as "operator".
        """
        text = f"-{workload.ref.namespace}-{workload.ref.name}-"
        if any(f"-{manager}-" in text for manager in self.managers):
            return True
        product = self.domain.partition(".")[0]
        return bool(product) and f"-{product}-" in text and sounds_like_a_controller(text)

    def names_lease(self, lease: Lease) -> bool:
        return any(fnmatchcase(lease.ref.name, pattern) for pattern in self.leases)

    def resembles_lease(self, lease: Lease) -> bool:
        texts = f"-{_dashed(lease.ref.name)}-{_dashed(lease.holder)}-"
        return is_under(lease.ref.name, self.domain) or any(
            f"-{manager}-" in texts for manager in self.managers
        )


def _starred(entry: Entry | None, key: str) -> str:
    """Return the part of a finalizer that matches the first * in the entry's pattern."""
    for pattern in entry.keys if entry else ():
        if found := re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)"), key):
            return found[1] if found.groups() else ""
    return ""


def _stem(name: str) -> str:
    return "-".join(word for word in _dashed(name).split("-") if word not in _ROLE_WORDS)


def _dashed(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())
