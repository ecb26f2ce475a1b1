"""What `owners tree` draws, and what `owners check` finds."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from msgspec import Struct

from kstale.model.findings import Finding
from kstale.model.gaps import Gap, counted
from kstale.model.objects import Object, Ref
from kstale.model.support.errors import Health
from kstale.model.support.structs import Internal

OWNS = "owns"


class Roots(Struct, frozen=True):
    objects: Sequence[Object]
    selection: str | None = None
    """What was asked for, such as "pods". None for objects that were named one by one."""
    namespace: str | None = None
    """Where a selection looked. None for everywhere."""


class TreeNode(Struct):
    object: Ref
    status: str = ""
    ready: bool | None = None
    out_of_date: bool = False
    """The status is that of an older spec."""
    age_seconds: int | None = None
    deleting: bool = False
    finalizers: tuple[str, ...] = ()
    controller: bool = False
    block_owner_deletion: bool = False
    apply_set: bool = False
    """It is tied to its parent by an ApplySet's label, and not by an owner reference."""
    owner_count: int = 0
    problem: str | None = None
    """Why the reference between this node and its parent is not valid."""
    cycle: bool = False
    repeated: bool = False
    truncated: bool = False
    link: str | None = None
    """With --links, how it hangs from its parent: `owns`, or a verb."""
    refers_to_parent: bool = False
    """The verb runs from it to its parent, and not the other way."""
    optional: bool = False
    children: list["TreeNode"] = []
    found: Internal[Object | None] = None


class TreeReport(Struct):
    namespace: str | None
    up: bool
    links: bool = False
    items: list[TreeNode] = []
    gaps: list[Gap] = []

    def walk(self) -> Iterator[tuple[TreeNode | None, TreeNode]]:
        """Each node with its parent, depth first."""
        pending: list[tuple[TreeNode | None, TreeNode]] = [
            (None, root) for root in reversed(self.items)
        ]
        while pending:
            parent, node = pending.pop()
            yield parent, node
            pending += [(node, child) for child in reversed(node.children)]


class Validity(StrEnum):
    VALID = "Valid"
    MISSING = "OwnerMissing"
    RECREATED = "OwnerRecreated"
    MISNAMED = "OwnerMisnamed"
    OTHER_NAMESPACE = "OwnerInOtherNamespace"
    NAMESPACED_OWNER = "NamespacedOwnerOfClusterObject"
    UNSERVED = "OwnerTypeNotServed"
    UNREADABLE = "OwnerUnreadable"


class BadReference(Finding, frozen=True, eq=False, kw_only=True):
    """An owner reference that is not valid. The finding's object is the child that has it."""

    owner: Ref
    consequence: str
    """What the garbage collector does with the child: deleted, leaked, none or unknown."""


class AuditReport(Struct):
    namespace: str | None
    references: int
    items: list[BadReference] = []
    gaps: list[Gap] = []
    is_blind: Internal[bool] = False
    """No type could be listed."""
    ignores_forbidden: Internal[bool] = False

    @property
    def bad(self) -> list[BadReference]:
        return [finding for finding in self.items if finding.reason != Validity.UNREADABLE]

    @property
    def health(self) -> Health:
        gaps = counted(self.gaps, self.ignores_forbidden and not self.is_blind)
        # An owner that could not be read is unknown for the same reason as its gap.
        is_unknown = bool(gaps) if self.gaps else bool(self.items)
        return Health.of(problem=bool(self.bad), unknown=is_unknown)
