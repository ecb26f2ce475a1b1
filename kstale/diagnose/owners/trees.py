"""Reading what `owners tree` draws: the objects around its roots, and their statuses."""

from collections.abc import Sequence
from typing import Any

import msgspec

from kstale.cluster.view import View
from kstale.controllers.progress import specs
from kstale.controllers.progress.readiness import read_status
from kstale.diagnose.owners.tree_layout import Layout, LinkBranches
from kstale.graph.ownership import Ownership
from kstale.model.decoding import Shape
from kstale.model.documents import Document, DocumentMetadata, loosely
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import LAST_HANDLED, Object, Partial, by_type
from kstale.model.reports.owners import Roots, TreeReport
from kstale.model.resources import Resource
from kstale.model.statuses import Readiness
from kstale.model.support.parallel import in_parallel

_WITHOUT_STATUS = {
    "configmaps",
    "controllerrevisions.apps",
    "endpoints",
    "endpointslices.discovery.k8s.io",
    "events",
    "leases.coordination.k8s.io",
    "secrets",
    "serviceaccounts",
    "services",
}
_GOOD_PHASES = ("Active", "Available", "Bound", "Running", "Succeeded")
_IS_GOOD = {Readiness.READY: True, Readiness.FAILED: False, Readiness.UNREADY: False}
_REPLICATED = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")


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
            loners = (obj for obj in members if obj.uid not in drawn)
            report.items += map(layout.node, sorted(loners, key=lambda loner: loner.order))
        for top in report.items:
            branches.add_to(top, up=up)
        report.items = [top for top in report.items if roots or top.children or top.truncated]
    _add_readiness(view, report)
    report.gaps = view.gaps
    return report


def _home_of(roots: Roots) -> str | None:
    if roots.selection:
        return roots.namespace
    return next((obj.namespace for obj in roots.objects if obj.namespace), None)


def _load_dependents(graph: Ownership, roots: Sequence[Object]) -> None:
    if len({root.namespace for root in roots}) > 1:
        graph.view.scan(None)
    for root in roots:
        graph.load_around(root)


def _fetch_ancestors(graph: Ownership, objects: Sequence[Object]) -> None:
    seen, known = {obj.uid for obj in objects}, graph.index.objects
    while objects:
        graph.fetch_owners(objects)
        graph.fetch_set_parents(objects)
        owners = {owner.uid for child in objects for owner in child.owners if owner.uid in known}
        parents = {parent.uid for parent in map(graph.index.set_parent_of, objects) if parent}
        above = (owners | parents) - seen
        seen |= above
        objects = [known[uid] for uid in above]


def _add_readiness(view: View, report: TreeReport) -> None:
    def read(members: list[Object]) -> list[StatusBody | Missing | Gap]:
        return [view.body(obj.resource, StatusBody, obj.namespace, obj.name) for obj in members]

    shown = [(node, node.found) for _, node in report.walk() if node.found]
    answers = in_parallel(read, by_type({obj for _, obj in shown if has_status(obj.resource)}))
    bodies = {
        body.metadata.uid: body
        for found in answers
        for body in found
        if isinstance(body, StatusBody)
    }
    for node, obj in shown:
        if obj.uid in bodies:
            node.status, node.ready = readiness(obj.resource, bodies[obj.uid])
            if not obj.deleting and is_out_of_date(obj.resource, bodies[obj.uid]):
                node.out_of_date, node.ready = True, None if node.ready else node.ready
        elif has_status(obj.resource):
            node.status = "Unknown"
        if obj.deleting:
            node.status, node.ready = "Terminating", False


# The word in a tree's status column, such as "2/3 ready", for an object of any type.


class StatusBody(Partial, frozen=True):
    # Custom resources put anything here, so it is decoded leniently and one object at a time.
    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: msgspec.Raw = msgspec.Raw(b"{}")


class _Replicas(Shape, frozen=True):
    replicas: int = 1


def has_status(resource: Resource) -> bool:
    return resource.name not in _WITHOUT_STATUS and resource.group != "rbac.authorization.k8s.io"


def is_out_of_date(resource: Resource, body: StatusBody) -> bool:
    """Tell whether an object's status was written for an older spec."""
    own = body.metadata.annotations
    annotations = {LAST_HANDLED: own.last_handled} if own and len(own.last_handled) else None
    metadata = DocumentMetadata(generation=body.metadata.generation, annotations=annotations)
    return specs.records_the_spec(resource, Document(metadata, body.spec, body.status)) is False


def readiness(resource: Resource, body: StatusBody) -> tuple[str, bool | None]:
    """Return the word, and whether it is good news. That is None if the object does not say."""
    word, is_good = _word(resource, body)
    if resource.built_in:
        return word, is_good
    # The verdict on a custom type is that of `why`, which reads more than the one condition.
    reading = read_status(resource, loosely(body.status), body.metadata.generation)
    verdict = _IS_GOOD.get(reading.readiness)
    if verdict is False and is_good is not False:
        return f"NotReady ({reading.source})", False
    return word, verdict


def _word(resource: Resource, body: StatusBody) -> tuple[str, bool | None]:
    try:
        status: Any = msgspec.json.decode(body.status)
    except (RecursionError, msgspec.DecodeError):
        return "Unknown", None
    if not isinstance(status, dict):
        return "", None
    built_in = resource.group in ("", "apps")
    if built_in and resource.kind in (*_REPLICATED, "DaemonSet"):
        ready = status.get("readyReplicas", status.get("numberReady", 0))
        wanted = status.get(
            "desiredNumberScheduled", msgspec.json.decode(body.spec, type=_Replicas).replicas
        )
        return f"{ready}/{wanted} ready", ready >= wanted
    listed = status.get("conditions")
    conditions = (
        {
            str(condition.get("type")): condition
            for condition in listed
            if isinstance(condition, dict)
        }
        if isinstance(listed, list)
        else {}
    )
    phase = status.get("phase")
    if phase in ("Succeeded", "Failed", "Pending"):
        return phase, phase == "Succeeded"
    for kind, good in (("Failed", False), ("Complete", True), ("Suspended", None)):
        if conditions.get(kind, {}).get("status") == "True":
            return kind, good
    for kind in ("Ready", "Available", "Established"):
        if kind in conditions:
            reason = conditions[kind].get("reason")
            if conditions[kind].get("status") == "True":
                return kind, True
            return f"Not{kind}" + (f" ({reason})" if reason else ""), False
    return (phase, phase in _GOOD_PHASES or None) if isinstance(phase, str) else ("", None)
