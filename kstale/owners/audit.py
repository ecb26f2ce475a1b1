"""Bad owner references, and what the garbage collector will do about each."""

import json
from dataclasses import dataclass, field

from kstale.kube.errors import Gap
from kstale.kube.objects import Object, Ref
from kstale.kube.resources import Resource, group_of
from kstale.owners.references import DANGLING, UNRESOLVABLE, Graph, Link, State
from kstale.support.commands import Commands
from kstale.support.cycles import find_cycles
from kstale.support.errors import Health
from kstale.support.wording import listing


@dataclass(frozen=True)
class Finding:
    object: Object
    owner: Ref
    reason: str
    consequence: str
    message: str
    fix: tuple[str, ...] = ()


@dataclass
class AuditReport:
    namespace: str | None
    references: int
    items: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def bad(self) -> list[Finding]:
        return [finding for finding in self.items if finding.reason != State.UNREADABLE]

    @property
    def health(self) -> Health:
        return Health.of(problem=bool(self.bad), unknown=bool(self.gaps or self.items))


def audit(graph: Graph, namespace: str | None) -> AuditReport:
    inventory = graph.inventory
    inventory.load_scope(namespace)
    in_scope = inventory.in_namespace(namespace) if namespace else inventory.objects.values()
    children = [child for child in in_scope if child.owners]
    graph.fetch_owners(children)
    report = AuditReport(namespace, sum(len(c.owners) for c in children), gaps=inventory.gaps)
    suspects = [c for c in children if any(x.state is not State.VALID for x in graph.links(c))]
    suspects = _unchanged(graph, suspects)
    if namespace:
        # Only to say where a lost UID lives, so a refusal here is no gap.
        inventory.load((resource, None) for resource in _missing_types(graph, suspects))
    now = inventory.cluster.client.now()
    for child in sorted(suspects, key=lambda child: child.order):
        links = graph.links(child)
        # Outliving an owner for a grace period is how every cascade ends.
        leaving = child.deleted is not None and (child.deleted > now or not child.finalizers)
        for link in links:
            if link.state is not State.VALID and not (
                leaving and link.state in (State.MISSING, State.RECREATED)
            ):
                report.items.append(_finding(graph, child, link, links))
    report.items += _cycles(graph, children)
    for finding in report.items:
        if finding.reason == State.UNREADABLE and not report.gaps:
            report.gaps.append(
                Gap(finding.owner.label, finding.owner.namespace, finding.reason, finding.message)
            )
    return report


def _unchanged(graph: Graph, suspects: list[Object]) -> list[Object]:
    """Less those that the collector, or anyone, has dealt with since the scan."""
    by_type: dict[Resource, set[tuple[str | None, str]]] = {}
    for child in suspects:
        by_type.setdefault(child.resource, set()).add((child.namespace, child.name))
    settled = set()
    for resource, places in by_type.items():
        found, absent = graph.read_live(resource, places)
        settled |= {(resource, *place) for place in absent}
        for now in found:
            then = graph.inventory.objects.get(now.uid)
            if then is None or then.owners != now.owners:
                settled.add((resource, now.namespace, now.name))
    return [c for c in suspects if (c.resource, c.namespace, c.name) not in settled]


def _missing_types(graph: Graph, suspects: list[Object]) -> list[Resource]:
    served = graph.inventory.cluster.resources
    lost = (
        x.reference for c in suspects for x in graph.links(c) if x.state in DANGLING and not x.owner
    )
    return list(filter(None, {served.of_kind(r.api_version, r.kind) for r in lost}))


def _finding(graph: Graph, child: Object, link: Link, links: list[Link]) -> Finding:
    states, commands = {other.state for other in links}, graph.inventory.cluster.commands
    if link.state is State.UNREADABLE:
        consequence, outlook = "unknown", "It may well exist."
    elif states & {*UNRESOLVABLE}:
        consequence, outlook = "leaked", "The collector will never delete this child."
    elif not child.resource.collected:
        consequence, outlook = "leaked", "The collector does not watch this type, so it stays."
    elif child.deleting:
        consequence, outlook = "deleted", "The child is being deleted already."
    elif State.VALID in states:
        consequence, outlook = "none", "Another owner keeps the child; only the reference will go."
    elif State.UNREADABLE in states:
        consequence, outlook = (
            "unknown",
            "The child's fate rests on an owner that could not be read.",
        )
    else:
        consequence, outlook = "deleted", "The collector will delete this child."
    problem, right_version = _problem(graph, link)
    index = child.owners.index(link.reference)
    fixable = link.state is not State.UNREADABLE and consequence in ("leaked", "deleted")
    fix = (
        (
            edit_reference(
                commands, child, index, "apiVersion" if right_version else None, right_version
            ),
        )
        if fixable and not child.deleting
        else ()
    )
    return Finding(
        child, link.reference.ref(), link.state, consequence, f"{problem} {outlook}", fix
    )


def _problem(graph: Graph, link: Link) -> tuple[str, str | None]:
    reference = link.reference
    if link.state is not State.UNSERVED:
        return {
            State.MISSING: "The owner does not exist.",
            State.RECREATED: "An object has the owner's name, but another UID.",
            State.MISNAMED: f"That UID belongs to {link.owner}, so the owner counts as gone.",
            State.OTHER_NAMESPACE: (
                f"That UID is {link.owner}; an owner in another namespace counts as gone."
            ),
            State.NAMESPACED_OWNER: "A cluster-scoped object cannot have a namespaced owner.",
            State.UNREADABLE: "The owner could not be read.",
        }[link.state], None
    problem = f"The server has no kind {reference.kind} in {reference.api_version}"
    served = graph.inventory.cluster.resources.preferred
    alike = (
        [link.owner.resource]
        if link.owner
        else [r for r in served if r.kind.lower() == reference.kind.lower()]
    )
    alike.sort(key=lambda resource: resource.group != group_of(reference.api_version))
    if not alike:
        return f"{problem}.", None
    right = alike[0]
    # Mending the version of a reference whose owner is gone would get the child deleted.
    mendable = link.owner and (right.kind, link.owner.name) == (reference.kind, reference.name)
    return (
        f"{problem}; it should be {right.kind} in {right.api_version}.",
        right.api_version if mendable else None,
    )


def _cycles(graph: Graph, children: list[Object]) -> list[Finding]:
    objects = graph.inventory.objects

    def owners(uid: str) -> list[str]:
        candidates = [r for r in objects[uid].owners if r.uid in objects and objects[r.uid].owners]
        return [r.uid for r in candidates if graph.link(objects[uid], r).state is State.VALID]

    findings = []
    starts = (child.uid for child in children if graph.inventory.dependents(child))
    for cycle in find_cycles(starts, owners):
        members = sorted((objects[uid] for uid in cycle), key=lambda member: member.order)
        index, reference = next((i, r) for i, r in enumerate(members[0].owners) if r.uid in cycle)
        message = (
            f"Ownership runs in a circle through {listing(m.label for m in members)}, so the "
            "collector never deletes any of them by itself."
        )
        fix = edit_reference(graph.inventory.cluster.commands, members[0], index)
        findings.append(
            Finding(members[0], reference.ref(), "OwnerCycle", "leaked", message, (fix,))
        )
    return findings


def edit_reference(
    commands: Commands, child: Object, index: int, key: str | None = None, value: object = None
) -> str:
    """The command that sets one field of a reference or, with no key, removes the reference."""
    path = f"/metadata/ownerReferences/{index}"
    guard = {"op": "test", "path": f"{path}/uid", "value": child.owners[index].uid}
    change = (
        {"op": "replace", "path": f"{path}/{key}", "value": value}
        if key
        else {"op": "remove", "path": path}
    )
    patch = json.dumps([guard, change], separators=(",", ":"))
    return commands.kubectl(
        "patch", child.label, "--type=json", "-p", patch, namespace=child.namespace
    )
