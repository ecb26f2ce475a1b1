"""What `owners tree` draws."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.support.fields import INTERNAL


@dataclass(slots=True)
class TreeNode:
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
    children: list["TreeNode"] = field(default_factory=list)
    found: Object | None = field(default=None, metadata=INTERNAL)


@dataclass
class TreeReport:
    namespace: str | None
    up: bool
    links: bool = False
    items: list[TreeNode] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    def walk(self) -> Iterator[tuple[TreeNode | None, TreeNode]]:
        """Each node with its parent, depth first."""
        pending: list[tuple[TreeNode | None, TreeNode]] = [
            (None, root) for root in reversed(self.items)
        ]
        while pending:
            parent, node = pending.pop()
            yield parent, node
            pending += [(node, child) for child in reversed(node.children)]
