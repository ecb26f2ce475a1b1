"""Cycles in a directed graph of any depth."""

from collections.abc import Callable, Iterable


def find_cycles(
    nodes: Iterable[str], successors: Callable[[str], Iterable[str]]
) -> list[list[str]]:
    """Return the strongly connected components that contain a cycle.

    This is Tarjan's algorithm, without recursion so that depth is no limit.
    """
    rank: dict[str, int] = {}
    lowest: dict[str, int] = {}
    unassigned: list[str] = []
    cycles = []
    for start in nodes:
        if start in rank:
            continue
        rank[start] = lowest[start] = len(rank)
        unassigned.append(start)
        path = [(start, iter(successors(start)))]
        while path:
            node, onward = path[-1]
            following = next(onward, None)
            if following is None:
                path.pop()
                if lowest[node] < rank[node]:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
                    continue
                group = [unassigned.pop()]
                while group[-1] != node:
                    group.append(unassigned.pop())
                for member in group:
                    del lowest[member]
                if len(group) > 1 or node in successors(node):
                    cycles.append(group[::-1])
            elif following not in rank:
                rank[following] = lowest[following] = len(rank)
                unassigned.append(following)
                path.append((following, iter(successors(following))))
            elif following in lowest:
                lowest[node] = min(lowest[node], rank[following])
    return cycles
