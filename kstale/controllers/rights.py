"""An index of RBAC: which ServiceAccounts may read or write each type."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any

from msgspec import Struct

from kstale.cluster import listing
from kstale.cluster.view import View
from kstale.controllers.workloads import ANY_ACCOUNT
from kstale.model.controllers import Account
from kstale.model.decoding import Shape
from kstale.model.documents import DocumentMetadata
from kstale.model.objects import Identity, Ref
from kstale.model.resources import (
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    ROLE_BINDINGS,
    ROLES,
    Resource,
)
from kstale.model.support.parallel import Once, in_parallel

RBAC_TYPES = (CLUSTER_ROLES, ROLES, CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS)
_WRITES = {"update", "patch", "*"}
# These ClusterRoles are for people, though operators add their types to them.
_FOR_PEOPLE = ("admin", "edit", "view")


class _Rule(Shape, frozen=True):
    api_groups: tuple[str, ...] | None = None
    resources: tuple[str, ...] | None = None
    verbs: tuple[str, ...] | None = None
    resource_names: tuple[str, ...] | None = None

    @property
    def writes(self) -> bool:
        return not _WRITES.isdisjoint(self.verbs or ())

    def access_to(self, resource: Resource) -> "Access":
        named, groups = set(self.resources or ()), self.api_groups or ()
        by_name = named & {resource.plural, f"{resource.plural}/status"}
        if not (by_name or named & {"*", "*/status"}):
            return Access.NONE
        if resource.group not in groups:
            is_blanket = "*" in groups and self.writes and not self.resource_names
            return Access.WRITES_EVERYTHING if is_blanket else Access.NONE
        if self.resource_names:
            return Access.WRITES_NAMED if self.writes else Access.NONE
        if not self.writes:
            return Access.READS
        if f"{resource.plural}/status" in named:
            return Access.WRITES_STATUS
        return Access.WRITES_TYPE if by_name else Access.WRITES_GROUP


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


class Access(IntEnum):
    """How strongly a role suggests that its holder is a type's controller, weakest first."""

    NONE = 0
    WRITES_NAMED = 1
    """It may write only objects that it names, as an operator's workload may write its own."""
    READS = 2
    WRITES_EVERYTHING = 3
    """It may write every API group, as Argo CD and Velero may."""
    WRITES_GROUP = 4
    WRITES_TYPE = 5
    WRITES_STATUS = 6


class Role(Struct, frozen=True, eq=False, dict=True):
    ref: Ref
    labels: Mapping[str, str]
    rules: tuple[_Rule, ...]
    aggregated: bool

    def access_to(self, resource: Resource) -> Access:
        return max((rule.access_to(resource) for rule in self.rules), default=Access.NONE)

    def only_owns(self, resource: Resource) -> bool:
        """Tell whether the role names TYPE/finalizers.

        That only allows setting blockOwnerDeletion on children, and is not a write to the type.
        """
        return any(f"{resource.plural}/finalizers" in (rule.resources or ()) for rule in self.rules)

    @functools.cached_property
    def written_groups(self) -> set[str]:
        return {group for rule in self.rules if rule.writes for group in rule.api_groups or ()}

    @functools.cached_property
    def groups_with_status(self) -> set[str]:
        """The API groups in which it may write some type's status."""
        rules = (rule for rule in self.rules if rule.writes and not rule.resource_names)
        return {
            group
            for rule in rules
            if any(name.endswith("/status") for name in rule.resources or ())
            for group in rule.api_groups or ()
        }

    def allows(self, verb: str, resource: Resource) -> bool:
        """Tell whether the role allows a verb on all the objects of a type."""
        return any(
            {verb, "*"} & {*(rule.verbs or ())}
            and {resource.group, "*"} & {*(rule.api_groups or ())}
            and {resource.plural, "*"} & {*(rule.resources or ())}
            and not rule.resource_names
            for rule in self.rules
        )

    def lets_write(self, resource: Resource, subresource: str = "") -> bool:
        names = {f"{resource.plural}{subresource}", f"*{subresource}", "*"}
        return any(
            rule.writes
            and {resource.group, "*"} & {*(rule.api_groups or ())}
            and names & {*(rule.resources or ())}
            for rule in self.rules
        )


class Grant(Struct, frozen=True):
    account: Account
    role: Role
    namespace: str | None
    """The namespace in which it applies. None is all namespaces."""
    binding: Ref

    @property
    def left_behind(self) -> str:
        return f"{self.role.ref.label} is bound to {self.account}, but nothing runs as that account"

    def reaches(self, namespace: str | None) -> bool:
        """Tell whether the grant applies in a namespace. With None, any grant does."""
        return namespace is None or self.namespace in (None, namespace)


class Rights:
    def __init__(self, view: View) -> None:
        def read(resource: Resource) -> tuple[list[Any], bool]:
            shape: Any = _Binding if resource.kind.endswith("Binding") else _RoleBody
            return listing.read_widely(view, resource, shape)

        self._roles_by_type = Once[Resource, list[Role]]()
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
        self._by_subject: dict[str, list[tuple[Role, Ref]]] = defaultdict(list)
        for kind, (bindings, _) in zip(RBAC_TYPES[2:], parts[2:], strict=True):
            for binding in bindings:
                scope, wanted = binding.metadata.namespace, binding.role_ref
                if bound := roles.get((scope if wanted.kind == "Role" else None, wanted.name)):
                    self._add(bound, binding.metadata.ref(kind), binding.subjects or ())

    def _add(self, role: Role, binding: Ref, subjects: Iterable[_Subject]) -> None:
        scope = binding.namespace
        for subject in subjects:
            name = subject.name
            if subject.kind == "ServiceAccount":
                name = f"system:serviceaccount:{subject.namespace or scope}:{subject.name}"
            self._by_subject[name].append((role, binding))
            if found := re.fullmatch("system:serviceaccount:([^:]+):(.+)", name):
                self._grants[role].append(Grant(Account(found[1], found[2]), role, scope, binding))
            elif found := re.fullmatch("system:serviceaccounts:(.+)", name):
                self._grants[role].append(
                    Grant(Account(found[1], ANY_ACCOUNT), role, scope, binding)
                )

    def roles_for(self, resource: Resource) -> list[Role]:
        def find() -> list[Role]:
            roles = (*self._roles_by_group[resource.group], *self._roles_by_group["*"])
            return [role for role in dict.fromkeys(roles) if role.access_to(resource)]

        return self._roles_by_type.get(resource, find)

    def is_bound_in(self, role: Role, namespace: str) -> bool:
        """Tell whether a RoleBinding in a namespace gives a role to anyone, a user included."""
        return any(
            bound is role and binding.namespace == namespace
            for of_subject in list(self._by_subject.values())
            for bound, binding in of_subject
        )

    def grants_of(self, role: Role) -> list[Grant]:
        return self._grants[role]

    @property
    def grants(self) -> list[Grant]:
        """All the grants to a ServiceAccount, or to all those of a namespace."""
        return [grant for of_role in self._grants.values() for grant in of_role]

    def grants_to(self, account: Account) -> list[Grant]:
        subjects = (
            f"system:serviceaccount:{account.namespace}:{account.name}",
            f"system:serviceaccounts:{account.namespace}",
            "system:serviceaccounts",
            "system:authenticated",
        )
        return [
            Grant(account, role, binding.namespace, binding)
            for subject in subjects
            for role, binding in self._by_subject[subject]
        ]

    def grants_to_write(
        self, account: Account, resource: Resource, namespace: str | None
    ) -> list[Grant]:
        return [
            grant
            for grant in self.grants_to(account)
            if grant.role.lets_write(resource) and grant.reaches(namespace)
        ]

    def may_write(self, account: Account, resource: Resource, namespace: str | None) -> bool:
        return bool(self.grants_to_write(account, resource, namespace))
