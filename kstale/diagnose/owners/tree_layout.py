"""Laying the graph out as trees. An object is expanded once, however many paths reach it."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from kstale.graph.graph import Links
from kstale.graph.ownership import OwnerLink, Ownership
from kstale.graph.references import Link
from kstale.model.objects import Object
from kstale.model.reports.owners import OWNS, TreeNode, Validity
from kstale.model.support import cycles


class Layout:
    def __init__(self, graph: Ownership, up: bool, depth: int | None, now: float) -> None:
        self._graph, self._up, self._depth, self._now = graph, up, depth, now
        self._expanded: set[str] = set()
        objects = graph.index.objects

        def owners(uid: str) -> list[str]:
            return [owner.uid for owner in objects[uid].owners if owner.uid in objects]

        inner = (obj.uid for obj in objects.values() if obj.owners and graph.index.dependents(obj))
        self._cycle_of = {
            uid: group[0] for group in cycles.find_cycles(inner, owners) for uid in group
        }

    def trees(self, roots: Sequence[Object]) -> list[TreeNode]:
        return [self._grow(self.node(root)) for root in roots]

    def named(self, roots: Sequence[Object]) -> list[TreeNode]:
        """Return a whole tree for each root, even one that is also a part of another's tree."""
        trees = []
        for root in roots:
            self._expanded.clear()
            trees += self.trees([root])
        return trees

    def selected(self, roots: Sequence[Object]) -> list[TreeNode]:
        """Return a tree for each root that is not already drawn inside another's."""
        neighbours = (node.found for root in roots for node in self._neighbours(root) if node.found)
        reach = self._graph.ancestors if self._up else self._all_below
        inner = {obj.uid for obj in reach(neighbours)}
        trees = []
        for root in sorted(roots, key=lambda root: root.uid in inner):
            if root.uid not in self._expanded:
                trees += self.trees([root])
        return trees

    def forest(self, members: Sequence[Object]) -> list[TreeNode]:
        """Return every tree that has one of these objects in it."""
        index = self._graph.index

        def has_a_parent(obj: Object) -> bool:
            return bool(obj.owners or index.set_parent_of(obj))

        if self._up:
            tops = [obj for obj in members if has_a_parent(obj) and not index.children(obj)]
        else:
            tops = [
                obj
                for obj in index.objects.values()
                if not has_a_parent(obj) and index.children(obj)
            ]
        trees = self.trees(sorted(tops, key=lambda top: top.order))
        if not self._up:
            trees += self._under_absent_owners()
        # A cycle that hangs from nothing has no top; any member will do.
        reached = (
            {descendant.uid for descendant in self._all_below(tops)}
            if self._depth is not None and not self._up
            else set()
        )
        for member in sorted(
            (index.objects[uid] for uid in self._cycle_of), key=lambda obj: obj.order
        ):
            if member.uid not in self._expanded and member.uid not in reached:
                trees += self.trees([member])
                reached |= {descendant.uid for descendant in self._all_below([member])}
        return trees

    def _all_below(self, tops: Iterable[Object]) -> list[Object]:
        return self._graph.descendants(tops, with_members=True)

    def _under_absent_owners(self) -> list[TreeNode]:
        absent: dict[str, TreeNode] = {}
        for child in sorted(
            (
                obj
                for obj in self._graph.index.objects.values()
                if any(owner.uid not in self._graph.index.objects for owner in obj.owners)
            ),
            key=lambda obj: obj.order,
        ):
            for link in self._graph.links(child):
                if link.owner is None:
                    top = absent.setdefault(link.reference.uid, self.node(None, link))
                    top.controller = top.block_owner_deletion = False
                    top.truncated = self._depth == 0
                    if not top.truncated:
                        node = self.node(child, link)
                        node.problem = None
                        top.children.append(self._grow(node, level=1))
        return list(absent.values())

    def _grow(self, top: TreeNode, level: int = 0) -> TreeNode:
        # Breadth first, so that an object is expanded where --depth leaves it the most room.
        pending: deque[tuple[TreeNode, TreeNode | None, int]] = deque([(top, None, level)])
        while pending:
            node, parent, level = pending.popleft()
            if node.found is None:
                continue
            uid = node.found.uid
            if uid in self._expanded:
                group = self._cycle_of.get(uid)
                node.cycle = bool(
                    group and parent and self._cycle_of.get(parent.object.uid or "") == group
                )
                node.repeated = not node.cycle
                continue
            neighbours = self._neighbours(node.found)
            if level == self._depth:
                node.truncated = bool(neighbours)
                continue
            self._expanded.add(uid)
            node.children = neighbours
            pending += [(child, node, level + 1) for child in neighbours]
        return top

    def _neighbours(self, found: Object) -> list[TreeNode]:
        graph, index = self._graph, self._graph.index
        if self._up:
            owners = [self.node(link.owner, link) for link in graph.links(found)]
            parent = index.set_parent_of(found)
            return [*owners, self._tied_by_label(parent)] if parent else owners
        nodes = []
        for child in sorted(index.children(found), key=lambda child: child.order):
            reference = next((owner for owner in child.owners if owner.uid == found.uid), None)
            if reference is None:
                nodes.append(self._tied_by_label(child))
            else:
                nodes.append(self.node(child, graph.link(child, reference)))
        return nodes

    def _tied_by_label(self, found: Object) -> TreeNode:
        return replace(self.node(found), apply_set=True)

    def node(self, found: Object | None, link: OwnerLink | None = None) -> TreeNode:
        if found:
            node = TreeNode(
                found.ref, deleting=found.deleting, finalizers=found.finalizers, found=found
            )
            node.age_seconds = (
                None if found.created is None else max(0, int(self._now - found.created))
            )
            node.owner_count = len(found.owners)
        else:
            assert link and link.ref
            node = TreeNode(
                link.ref,
                "Missing" if link.validity in (Validity.MISSING, Validity.RECREATED) else "Unknown",
            )
        if link:
            node.controller = bool(link.reference.controller)
            node.block_owner_deletion = bool(link.reference.block_owner_deletion)
            node.problem = None if link.validity is Validity.VALID else link.validity
        return node


# Adding links, such as "mounts" and "selects", to a tree of ownership.


class LinkBranches:
    """Adds the branches. Each goes on only in its first direction, or it would reach everything."""

    def __init__(
        self,
        links: Links,
        make_node: Callable[[Object], TreeNode],
        depth: int | None,
        *,
        both_ways: bool,
    ) -> None:
        """Without `both_ways`, a link is drawn only at its source, as suits a whole namespace."""
        self._links = links
        self._make_node = make_node
        self._depth = depth
        self._directions = (False, True) if both_ways else (False,)
        self._followed: set[tuple[str, bool]] = set()

    def add_to(self, top: TreeNode, *, up: bool) -> None:
        pending = deque([(top, 0, frozenset[tuple[str, str]]())])
        while pending:
            node, level, above = pending.popleft()
            owned = list(node.children)
            for child in owned:
                child.link, child.refers_to_parent = OWNS, up
            if node.found is not None and not (node.repeated or node.cycle):
                for inward in self._directions:
                    # A Pod repeats what its workload's template has shown.
                    above |= self._grow(node, level, inward, skipping=above)
            pending += [(child, level + 1, above) for child in owned]

    def _grow(
        self, start: TreeNode, level: int, inward: bool, skipping: frozenset[tuple[str, str]]
    ) -> set[tuple[str, str]]:
        """Draw the links from one node onwards. Return the verb and far end of its own links."""
        drawn, pending = set[tuple[str, str]](), deque([(start, level)])
        while pending:
            node, level = pending.popleft()
            assert node.found is not None
            ends = self._ends(node.found, inward)
            if node is start:
                ends = [(link, end) for link, end in ends if (link.verb, end.uid) not in skipping]
                drawn = {(link.verb, end.uid) for link, end in ends}
            if ends and level == self._depth:
                node.truncated = True
            elif ends and node is not start and (node.found.uid, inward) in self._followed:
                node.repeated = True
            else:
                self._followed.add((node.found.uid, inward))
                for link, end in ends:
                    child = self._make_node(end)
                    child.link, child.optional = link.verb, link.optional
                    child.refers_to_parent = inward
                    node.children.append(child)
                    pending.append((child, level + 1))
            if not (inward or node.repeated or level == self._depth):
                for reference in self._links.missing_from(node.found):
                    if node is not start or (reference.verb, str(reference.ref)) not in skipping:
                        node.children.append(
                            TreeNode(reference.ref, "Missing", False, link=reference.verb)
                        )
                    if node is start:
                        drawn.add((reference.verb, str(reference.ref)))
        return drawn

    def _ends(self, found: Object, inward: bool) -> list[tuple[Link, Object]]:
        if not inward:
            return [(link, link.target) for link in self._links.out_of(found)]
        links = self._links.into(found)
        sources = {link.source.uid for link in links}
        # A workload stands for its ReplicaSets and Pods.
        return [
            (link, link.source)
            for link in links
            if not any(owner.controller and owner.uid in sources for owner in link.source.owners)
        ]
