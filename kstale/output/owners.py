"""The views of `owners tree` and `owners check`."""

from collections.abc import Sequence
from itertools import groupby

from kstale.model.reports import owners
from kstale.model.support.clock import format_duration
from kstale.model.support.errors import Health
from kstale.model.support.wording import BUT_INCOMPLETE, count, listing, printable
from kstale.output.page import STYLES, Page, branches, not_allowed, place_of

_FOLD_FROM = 6
_PROBLEMS = {
    owners.Validity.MISSING: "does not exist",
    owners.Validity.RECREATED: "replaced by another of that name",
    owners.Validity.MISNAMED: "the reference has the wrong name or kind",
    owners.Validity.OTHER_NAMESPACE: "invalid across namespaces: the child gets deleted",
    owners.Validity.NAMESPACED_OWNER: "invalid for a cluster-scoped child: never collected",
    owners.Validity.UNSERVED: "the reference's type is not served: never collected",
    owners.Validity.UNREADABLE: "could not be read",
}
Run = Sequence[owners.TreeNode]


def show_trees(page: Page, report: owners.TreeReport, roots: owners.Roots | None) -> None:
    def runs(run: Run) -> list[Run]:
        folded: list[Run] = []
        # The Pods of a folded run are on different Nodes.
        children = [node for node in run[0].children if len(run) == 1 or node.link != "runs-on"]
        for key, group in groupby(children, _fold_key):
            alike = list(group)
            fold = key and len(alike) >= _FOLD_FROM and not page.wide
            folded += [alike] if fold else [[node] for node in alike]
        return folded

    if not report.items:
        wanted = roots.selection if roots else "objects with an owner"
        if report.gaps:
            page.say(
                f"Could not tell whether there are {wanted} in {place_of(report.namespace)}",
                "bold yellow",
            )
        else:
            wider = "; use -A for all" if report.namespace else ""
            page.say(f"Found no {wanted} in {place_of(report.namespace)}{wider}", "bold")
    for position, root in enumerate(report.items):
        if not (_is_alone(root) and position and _is_alone(report.items[position - 1])):
            page.blank()
        top: Run = [root]
        for first, rest, run in branches(top, runs):
            node = run[0]
            style = "red" if node.problem or node.ready is False else "bold" if node is root else ""
            page.say(_describe(run, report.namespace), style, first, rest + "  ")
    if roots and report.items and all(map(_is_alone, report.items)):
        subject = "It has" if len(report.items) == 1 else "They have"
        what = "owners" if report.up else "dependents"
        what += " or links" if report.links else ""
        page.say(f"{subject} no {what}{' that could be read' if report.gaps else ''}.")
    if report.items and not report.links:
        page.blank()
        page.say("This shows ownership only. --links adds what uses what.", "dim")
    page.gaps(report.gaps)


def _is_alone(top: owners.TreeNode) -> bool:
    return not (top.children or top.truncated)


def _fold_key(node: owners.TreeNode) -> object:
    owns = any(child.link in (None, owners.OWNS) for child in node.children)
    special = owns or node.problem or node.cycle or node.truncated or node.owner_count > 1
    if special or node.out_of_date or node.ready is False or node.status == "Unknown":
        return None
    ref = node.object
    return (
        ref.kind,
        ref.api_version,
        ref.namespace,
        node.status,
        node.controller,
        node.apply_set,
        node.block_owner_deletion,
        node.link,
        node.refers_to_parent,
        frozenset((child.link, child.object) for child in node.children if child.link != "runs-on"),
    )


def _describe(run: Run, namespace: str | None) -> str:
    node, ref = run[0], run[0].object
    name = ref.label if len(run) == 1 else f"{ref.label} and {len(run) - 1:,} more"
    if ref.namespace != namespace:
        name += f" in {ref.namespace}" if ref.namespace else " (cluster-scoped)"
    if node.link not in (None, owners.OWNS):
        verb = str(node.link).replace("-", " ")
        name = f"{name} {verb} it" if node.refers_to_parent else f"{verb} {name}"
    held = f" on {', '.join(node.finalizers)}" if node.deleting and node.finalizers else ""
    ages = sorted(node.age_seconds for node in run if node.age_seconds is not None)
    age = " to ".join(dict.fromkeys(map(format_duration, ages[:1] + ages[-1:])))
    marks = {
        "status is out of date": node.out_of_date,
        "controller": node.controller,
        "ApplySet": node.apply_set,
        "blocks": node.block_owner_deletion,
        f"{node.owner_count} owners": node.owner_count > 1,
        "optional": node.optional and node.link in ("mounts", "uses", "calls"),
        "cycle": node.cycle,
        "also shown elsewhere": node.repeated,
        "more beyond --depth": node.truncated,
        _PROBLEMS[owners.Validity(node.problem)] if node.problem else "": node.problem,
    }
    notes = ", ".join(mark for mark, applies in marks.items() if applies)
    return "  ".join(filter(None, [name, node.status + held, age, notes and f"({notes})"]))


def audit_headline(report: owners.AuditReport) -> str:
    scope = place_of(report.namespace)
    total = count(report.references, "owner reference")
    left_out = not_allowed(report.gaps, report.ignores_forbidden)
    if bad := len(report.bad):
        return f"{bad:,} of {total} in {scope} {'is' if bad == 1 else 'are'} bad{left_out}"
    wider = left_out + ("; use -A for all" if report.namespace else "")
    if report.health is Health.UNKNOWN:
        return f"Found no bad owner reference in {scope}{BUT_INCOMPLETE}{wider}"
    if report.references == 0:
        return f"There are no owner references in {scope}{wider}"
    if report.references == 1:
        return f"The one owner reference in {scope} is valid{wider}"
    return f"All {total} in {scope} are valid{wider}"


def show_audit(page: Page, report: owners.AuditReport) -> None:
    page.say(audit_headline(report), f"bold {STYLES[report.health]}")
    groups: dict[object, list[owners.BadReference]] = {}
    for finding in report.items:
        key = (finding.owner, finding.message, finding.object.namespace)
        groups.setdefault(id(finding) if page.wide else key, []).append(finding)
    for first, *others in groups.values():
        children = listing([str(first.object), *(other.object.label for other in others)], 2)
        page.blank()
        page.say(
            f"{children}: {first.consequence}",
            "yellow" if first.consequence in ("none", "unknown") else "red",
        )
        page.say(f"Owner {first.owner.label}: {first.message}", first="  ")
        for command in first.fix:
            more = " (-o wide has the others)" if others else ""
            page.say(f"{first.remedy.advice}{more}:", first="  ")
            page.command(command)
    page.gaps(report.gaps)


# Ownership as Graphviz and Mermaid text. Arrows run from owner or user to the other.


def to_dot(report: owners.TreeReport) -> str:
    def quoted(lines: list[str]) -> str:
        escaped = (
            printable(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            for line in lines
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


def to_mermaid(report: owners.TreeReport) -> str:
    def quoted(lines: list[str]) -> str:
        escaped = (
            "".join(
                character if character.isalnum() or character in " ./-," else f"#{ord(character)};"
                for character in printable(line)
            )
            for line in lines
        )
        return '"' + "<br>".join(escaped) + '"'

    nodes, edges = _layout(report)
    lines = ["flowchart LR", *(f"  {key}[{quoted(label)}]" for key, label in nodes.items())]
    for (owner, child), marks in edges.items():
        lines.append(f"  {owner} -->{f'|{quoted([marks])}|' if marks else ''} {child}")
    return "\n".join([*lines, ""])


def _layout(report: owners.TreeReport) -> tuple[dict[str, list[str]], dict[tuple[str, str], str]]:
    keys: dict[str, str] = {}

    def key_of(node: owners.TreeNode) -> str:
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
                "ApplySet" if node.apply_set else None,
                "blocks" if node.block_owner_deletion else None,
                node.problem,
            ]
            # An object can both own and use another.
            known = edges.get(ends, "").split(", ")
            edges[ends] = ", ".join(filter(None, dict.fromkeys([*known, *marks])))
    return nodes, edges
