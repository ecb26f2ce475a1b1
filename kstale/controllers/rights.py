"""Which ServiceAccounts RBAC lets write a type."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from kstale.cluster.view import View
from kstale.cluster.wide_reads import read_widely
from kstale.controllers.workloads import ANY_ACCOUNT, Account
from kstale.model.decoding import Shape
from kstale.model.documents import DocumentMetadata
from kstale.model.objects import Identity, Ref
from kstale.model.resources import Resource
from kstale.support.parallel import in_parallel

_RBAC = "rbac.authorization.k8s.io"
RBAC_TYPES = tuple(
    Resource(_RBAC, "v1", f"{kind.lower()}s", kind, namespaced=not kind.startswith("Cluster"))
    for kind in ("ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding")
)
_WRITES = {"update", "patch", "*"}
# Operators add their types to these, which are for people.
_FOR_PEOPLE = ("admin", "edit", "view")


class _Rule(Shape, frozen=True):
    api_groups: tuple[str, ...] | None = None
    resources: tuple[str, ...] | None = None
    verbs: tuple[str, ...] | None = None

    @property
    def writes(self) -> bool:
        return not _WRITES.isdisjoint(self.verbs or ())


class _RoleBody(Shape, frozen=True):
    metadata: DocumentMetadata
    rules: tuple[_Rule, ...] | None = None
    aggregation_rule: Shape | None = None


class _Subject(Shape, frozen=True):
    kind: str = ""
    name: str = ""
    namespace: str = ""


class _Binding(Shape, frozen=True):
    metadata: Identity
    role_ref: _Subject = _Subject()
    subjects: tuple[_Subject, ...] | None = None


class Claim(IntEnum):
    """How strongly a role marks its holder as a type's controller."""

    NONE = 0
    READS = 1
    WRITES_GROUP = 2
    WRITES_TYPE = 3
    WRITES_STATUS = 4


@dataclass(frozen=True, eq=False)
class Role:
    ref: Ref
    labels: Mapping[str, str]
    rules: tuple[_Rule, ...]
    aggregated: bool

    def claim_on(self, resource: Resource) -> Claim:
        """A rule for every API group says nothing: Argo CD and Velero have those."""
        plural, best = resource.plural, Claim.NONE
        for rule in self.rules:
            named = set(rule.resources or ())
            if resource.group not in (rule.api_groups or ()):
                continue
            if rule.writes and named & {f"{plural}/status", f"{plural}/finalizers"}:
                return Claim.WRITES_STATUS
            if plural in named:
                best = max(best, Claim.WRITES_TYPE if rule.writes else Claim.READS)
            elif named & {"*", "*/status", "*/finalizers"}:
                best = max(best, Claim.WRITES_GROUP if rule.writes else Claim.READS)
        return best

    def lets_write(self, resource: Resource) -> bool:
        return any(
            rule.writes
            and {resource.group, "*"} & {*(rule.api_groups or ())}
            and {resource.plural, "*"} & {*(rule.resources or ())}
            for rule in self.rules
        )


@dataclass(frozen=True)
class Grant:
    account: Account
    role: Role
    namespace: str | None
    """Where it holds. None for everywhere."""

    def reaches(self, namespace: str | None) -> bool:
        """With no namespace in question, any will do."""
        return namespace is None or self.namespace in (None, namespace)


class Rights:
    def __init__(self, view: View) -> None:
        def read(resource: Resource) -> tuple[list[Any], bool]:
            shape: Any = _Binding if resource.kind.endswith("Binding") else _RoleBody
            return read_widely(view, resource, shape)

        parts = in_parallel(read, RBAC_TYPES)
        self.saw_all = all(complete for _, complete in parts)
        roles = {
            (body.metadata.namespace, body.metadata.name): Role(
                body.metadata.ref(kind),
                body.metadata.labels or {},
                body.rules or (),
                body.aggregation_rule is not None,
            )
            for kind, (bodies, _) in zip(RBAC_TYPES[:2], parts[:2], strict=True)
            for body in bodies
        }
        self._roles_by_group: dict[str, list[Role]] = defaultdict(list)
        for role in roles.values():
            if not (role.ref.kind == "ClusterRole" and role.ref.name in _FOR_PEOPLE):
                for group in {group for rule in role.rules for group in rule.api_groups or ()}:
                    self._roles_by_group[group].append(role)
        self._grants: dict[Role, list[Grant]] = defaultdict(list)
        self._by_subject: dict[str, list[tuple[Role, str | None]]] = defaultdict(list)
        for binding in (*parts[2][0], *parts[3][0]):
            scope, wanted = binding.metadata.namespace, binding.role_ref
            if bound := roles.get((scope if wanted.kind == "Role" else None, wanted.name)):
                self._add(bound, scope, binding.subjects or ())

    def _add(self, role: Role, scope: str | None, subjects: Iterable[_Subject]) -> None:
        for subject in subjects:
            name = subject.name
            if subject.kind == "ServiceAccount":
                name = f"system:serviceaccount:{subject.namespace or scope}:{subject.name}"
            self._by_subject[name].append((role, scope))
            if found := re.fullmatch("system:serviceaccount:([^:]+):(.+)", name):
                self._grants[role].append(Grant(Account(found[1], found[2]), role, scope))
            elif found := re.fullmatch("system:serviceaccounts:(.+)", name):
                self._grants[role].append(Grant(Account(found[1], ANY_ACCOUNT), role, scope))

    def roles_naming(self, resource: Resource) -> list[Role]:
        return [role for role in self._roles_by_group[resource.group] if role.claim_on(resource)]

    def grants_of(self, role: Role) -> list[Grant]:
        return self._grants[role]

    def may_write(self, account: Account, resource: Resource, namespace: str | None) -> bool:
        subjects = (
            f"system:serviceaccount:{account.namespace}:{account.name}",
            f"system:serviceaccounts:{account.namespace}",
            "system:serviceaccounts",
            "system:authenticated",
        )
        return any(
            role.lets_write(resource) and Grant(account, role, scope).reaches(namespace)
            for subject in subjects
            for role, scope in self._by_subject[subject]
        )
