"""Adding links, such as "mounts" and "selects", to a tree of ownership."""

from collections import deque
from collections.abc import Callable

from kstale.graph.graph import Links
from kstale.graph.link import Link
from kstale.model.objects import Object
from kstale.model.reports.owners import OWNS, TreeNode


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
                for each in self._links.missing_from(node.found):
                    if node is not start or (each.verb, str(each.ref)) not in skipping:
                        node.children.append(TreeNode(each.ref, "Missing", False, link=each.verb))
                    if node is start:
                        drawn.add((each.verb, str(each.ref)))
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
            if not any(each.controller and each.uid in sources for each in link.source.owners)
        ]
