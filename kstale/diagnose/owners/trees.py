"""Reading what `owners tree` draws: the objects around its roots, and their statuses."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.diagnose.owners.link_branches import LinkBranches
from kstale.diagnose.owners.readiness import StatusBody, has_status, is_out_of_date, readiness
from kstale.diagnose.owners.tree_layout import Layout
from kstale.graph.ownership import Ownership
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, by_type
from kstale.model.reports.owners import Roots, TreeReport
from kstale.model.support.parallel import in_parallel


def expect_statuses(view: View) -> None:
    """Have the scan fetch statuses too, which saves a request for each type. Call it first."""
    view.expect_bodies(filter(has_status, view.resources.preferred), StatusBody)


def build_trees(
    view: View,
    roots: Roots | None,
    namespace: str | None,
    *,
    up: bool,
    depth: int | None,
    with_links: bool = False,
) -> TreeReport:
    graph, index = Ownership(view), view.index
    if roots is None:
        view.scan(namespace)
        members = index.in_namespace(namespace) if namespace else [*index.objects.values()]
        _fetch_ancestors(graph, members)
    else:
        members, namespace = list(roots.objects), _home_of(roots)
        if up:
            _fetch_ancestors(graph, members)
        else:
            _load_dependents(graph, members)
    report = TreeReport(namespace, up)
    layout = Layout(graph, up, depth, view.now())
    if roots is None:
        report.items = layout.forest(members)
    else:
        report.items = layout.selected(members) if roots.selection else layout.named(members)
    if with_links:
        # A plain tree need not wait for the code that finds controllers to be imported.
        from kstale.controllers.links import AllLinks

        report.links = True
        branches = LinkBranches(AllLinks(view), layout.node, depth, both_ways=roots is not None)
        if roots is None:
            drawn = {node.object.uid for _, node in report.walk()}
            loners = (each for each in members if each.uid not in drawn)
            report.items += map(layout.node, sorted(loners, key=lambda each: each.order))
        for top in report.items:
            branches.add_to(top, up=up)
        report.items = [top for top in report.items if roots or top.children or top.truncated]
    _add_readiness(view, report)
    report.gaps = view.gaps
    return report


def _home_of(roots: Roots) -> str | None:
    if roots.selection:
        return roots.namespace
    return next((each.namespace for each in roots.objects if each.namespace), None)


def _load_dependents(graph: Ownership, roots: Sequence[Object]) -> None:
    if len({each.namespace for each in roots}) > 1:
        graph.view.scan(None)
    for root in roots:
        graph.load_around(root)


def _fetch_ancestors(graph: Ownership, objects: Sequence[Object]) -> None:
    seen, known = {each.uid for each in objects}, graph.index.objects
    while objects:
        graph.fetch_owners(objects)
        above = {r.uid for child in objects for r in child.owners if r.uid in known} - seen
        seen |= above
        objects = [known[uid] for uid in above]


def _add_readiness(view: View, report: TreeReport) -> None:
    def read(members: list[Object]) -> list[StatusBody | Missing | Gap]:
        return [view.body(o.resource, StatusBody, o.namespace, o.name) for o in members]

    shown = [(node, node.found) for _, node in report.walk() if node.found]
    answers = in_parallel(read, by_type({each for _, each in shown if has_status(each.resource)}))
    bodies = {b.metadata.uid: b for found in answers for b in found if isinstance(b, StatusBody)}
    for node, each in shown:
        if each.uid in bodies:
            node.status, node.ready = readiness(each.resource, bodies[each.uid])
            if not each.deleting and is_out_of_date(each.resource, bodies[each.uid]):
                node.out_of_date, node.ready = True, None if node.ready else node.ready
        elif has_status(each.resource):
            node.status = "Unknown"
        if each.deleting:
            node.status, node.ready = "Terminating", False
