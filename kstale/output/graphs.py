"""Ownership as Graphviz and Mermaid text. Arrows run from owner or user to the other."""

from kstale.model.reports.owners import TreeNode, TreeReport
from kstale.model.support.wording import printable


def to_dot(report: TreeReport) -> str:
    def quoted(lines: list[str]) -> str:
        escaped = (
            printable(x).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            for x in lines
        )
        return '"' + "\\n".join(escaped) + '"'

    nodes, edges = _layout(report)
    lines = ["digraph owners {", "  rankdir=LR;", "  node [shape=box];"]
    lines += [f"  {key} [label={quoted(label)}];" for key, label in nodes.items()]
    lines += [
        f"  {owner} -> {child} [label={quoted([marks])}];"
        for (owner, child), marks in edges.items()
    ]
    return "\n".join([*lines, "}", ""])


def to_mermaid(report: TreeReport) -> str:
    def quoted(lines: list[str]) -> str:
        escaped = (
            "".join(c if c.isalnum() or c in " ./-," else f"#{ord(c)};" for c in printable(line))
            for line in lines
        )
        return '"' + "<br>".join(escaped) + '"'

    nodes, edges = _layout(report)
    lines = ["flowchart LR", *(f"  {key}[{quoted(label)}]" for key, label in nodes.items())]
    for (owner, child), marks in edges.items():
        lines.append(f"  {owner} -->{f'|{quoted([marks])}|' if marks else ''} {child}")
    return "\n".join([*lines, ""])


def _layout(report: TreeReport) -> tuple[dict[str, list[str]], dict[tuple[str, str], str]]:
    keys: dict[str, str] = {}

    def key_of(node: TreeNode) -> str:
        return keys.setdefault(node.object.uid or str(node.object), f"n{len(keys)}")

    nodes: dict[str, list[str]] = {}
    edges: dict[tuple[str, str], str] = {}
    for parent, node in report.walk():
        late = "status is out of date" if node.out_of_date else ""
        nodes[key_of(node)] = list(filter(None, [str(node.object), node.status, late]))
        if parent:
            upward = node.refers_to_parent if node.link else report.up
            ends = (key_of(node), key_of(parent)) if upward else (key_of(parent), key_of(node))
            marks = [
                node.link,
                "controller" if node.controller else None,
                "blocks" if node.block_owner_deletion else None,
                node.problem,
            ]
            # An object can both own and use another.
            known = edges.get(ends, "").split(", ")
            edges[ends] = ", ".join(filter(None, dict.fromkeys([*known, *marks])))
    return nodes, edges
