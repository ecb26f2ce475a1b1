"""Picking the objects that `doctor` asks `why` about.

Judging every object would take too long, so each rule declares a quick test of what looks unwell.
This runs those tests over whole types. It may pick too much, which only costs time: whether
anything is wrong is for `why` to say.
"""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from msgspec import Struct

from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.controllers.progress.missed import Search, missed_changes
from kstale.controllers.progress.specs import WORKLOADS, can_leave_specs_unseen, may_be_unseen
from kstale.diagnose.why import registry
from kstale.diagnose.why.faults import replacements, unanswered, workloads, writers
from kstale.diagnose.why.rules import any_type, nodes, pods
from kstale.graph.declarations import POD_TEMPLATES
from kstale.model import resources, statuses
from kstale.model.gaps import Gap
from kstale.model.limits import HISTORY_AFTER
from kstale.model.objects import Object, Ref
from kstale.model.placement import Node
from kstale.model.pod_shapes import Pod
from kstale.model.summaries import Summary
from kstale.model.support.parallel import in_parallel

_WITH_PODS = (*WORKLOADS, resources.REPLICATION_CONTROLLERS)


class Suspects(Struct):
    objects: dict[str, Object] = {}
    short_of_pods: set[str] = set()
    """The UIDs of workloads that count fewer ready Pods than they want."""
    past_failures: set[str] = set()
    """The UIDs of the failed runs that are old or superseded. Those are only counted."""
    unjudged: list[Ref] = []
    """The objects whose status says too little, so that asking `why` would be of no use."""
    is_blind: bool = False
    """Neither Pods nor any workload could be listed."""


def unwell_nodes(view: View) -> tuple[list[Object], int]:
    """Return the Nodes that look unwell, and the number of all Nodes."""
    listed, known = view.bodies(resources.NODES, Node), view.objects(resources.NODES)
    if isinstance(listed, Gap) or isinstance(known, Gap):
        return [], 0
    unwell = {node.metadata.uid for node in listed if nodes.looks_unwell(node)}
    return [node for node in known if node.uid in unwell and not node.deleting], len(listed)


def expect_its_lists(view: View, namespace: str | None) -> None:
    """Have the scan fetch the longest lists that `screen` will need, so that each is made once."""
    custom = (kind for kind in view.resources.preferred if not kind.built_in)
    view.expect_bodies(
        [kind for kind in custom if kind.status_subresource], Summary, everywhere=not namespace
    )
    view.expect_bodies([resources.PODS], Pod, everywhere=not namespace)


def screen(view: View, namespace: str | None) -> Suspects:
    """Find what looks unwell in a namespace, or with None in the whole cluster."""
    types = _types_to_screen(view, namespace)
    view.load(types, namespace)
    found = Suspects(
        is_blind=all(view.cannot_list(kind, namespace) for kind in (resources.PODS, *WORKLOADS))
    )

    def suspects_among(resource: resources.Resource) -> list[Object]:
        test = registry.rule_for(resource).suspect
        if resource == resources.PODS:
            uids = _unwell_pods(view, namespace, found)
        elif test is None:
            return view.index.of_type(resource, namespace)
        else:
            listed = view.maybe(resource, Summary, namespace)
            uids = _unwell(view, resource, listed, test, found)
        return list(filter(None, map(view.index.objects.get, uids)))

    # The scan has shown which types have objects, and most have none.
    types = [resource for resource in types if view.index.has_any(resource, namespace)]
    tested = [
        resource
        for resource in types
        if registry.rule_for(resource).suspect and resource != resources.PODS
    ]
    in_parallel(lambda resource: view.maybe(resource, Summary, namespace), tested)
    picked = [target for resource in types for target in suspects_among(resource)]
    custom = tuple(resource for resource in types if not resource.built_in)
    picked += _with_missed_changes(view, custom, namespace)
    for target in (target for target in picked if target.uid not in found.past_failures):
        top = _answerable(view, target)
        if not (target.deleting or top.deleting):
            found.objects[top.uid] = top
    return found


def _with_missed_changes(
    view: View, types: tuple[resources.Resource, ...], namespace: str | None
) -> list[Object]:
    """Return the custom objects whose status lacks a change to their children."""
    types = tuple(resource for resource in types if can_leave_specs_unseen(view, resource))
    child_types = frozenset(types)
    searches = (Search(resource, namespace, child_types) for resource in types)
    uids = (work.object.uid for search in searches for work in missed_changes(view, search))
    return list(filter(None, map(view.index.objects.get, uids)))


def _types_to_screen(view: View, namespace: str | None) -> list[resources.Resource]:
    rules = registry.all_rules()
    wanted = {resource for resource, rule in rules.items() if rule.suspect is not registry.never}
    wanted |= {resources.PODS, *finder.custom_types(view)}
    served = (
        resource
        for resource in view.resources.preferred
        if resource.stored and (resource.namespaced or not namespace)
    )
    return [resource for resource in served if resource in wanted]


def _answerable(view: View, target: Object) -> Object:
    """Return the topmost workload that manages an object, or else the object itself.

    Only a workload's rule knows which of its Pods belong to an old revision or an old run.
    """
    above = view.index.controllers_of(target)
    return [target, *takewhile(lambda owner: owner.resource in POD_TEMPLATES, above)][-1]


def _unwell(
    view: View,
    resource: resources.Resource,
    listed: list[Summary],
    test: registry.Suspect,
    found: Suspects,
) -> Iterator[str]:
    """Yield the UIDs that the rule's test picks, and those with a fault that any type can have."""
    newest = _newest_by_owner(listed)
    can_be_unseen = resource in WORKLOADS or not resource.built_in
    for summary in listed:
        metadata, is_unwell = summary.metadata, test(resource, summary)
        if is_unwell and resource in _WITH_PODS and workloads.lacks_ready_pods(resource, summary):
            found.short_of_pods.add(metadata.uid)
        if is_unwell and _is_a_past_run(view, summary, newest):
            found.past_failures.add(metadata.uid)
        elif (
            is_unwell
            or (can_be_unseen and may_be_unseen(view, resource, summary))
            or (not resource.built_in and unanswered.may_be_unanswered(view, resource, summary))
            or writers.may_be_fought_over(resource, metadata.generation, summary.edited, view.now())
        ):
            yield metadata.uid
        elif not (resource.built_in or metadata.deletion_timestamp) and any_type.says_too_little(
            view, resource, summary
        ):
            found.unjudged.append(metadata.ref(resource))


def _newest_by_owner(listed: list[Summary]) -> dict[str, str]:
    """Return, by the UID of each owner, the creationTimestamp of the newest object that it owns."""
    newest: dict[str, str] = {}
    for summary in listed:
        created = summary.metadata.creation_timestamp or ""
        for owner in summary.metadata.owner_references or ():
            newest[owner.uid] = max(created, newest.get(owner.uid, ""))
    return newest


def _is_a_past_run(view: View, summary: Summary, newest: dict[str, str]) -> bool:
    """Tell whether it ended long ago, or its owner has started another since."""
    ended = statuses.finished_at(summary.status)
    if ended is None:
        return False
    created, owners = summary.metadata.creation_timestamp or "", summary.metadata.owner_references
    has_a_successor = any(newest[owner.uid] > created for owner in owners or ())
    return view.now() - ended > HISTORY_AFTER or has_a_successor


def _unwell_pods(view: View, namespace: str | None, found: Suspects) -> Iterable[str]:
    known, now = view.with_own_gaps().bodies(resources.NODES, Node), view.now()
    alive = None if isinstance(known, Gap) else {node.metadata.name for node in known if node.ready}
    for pod in view.maybe(resources.PODS, Pod, namespace):
        owner = pod.metadata.owner
        if (
            owner
            and owner.uid in view.index.objects
            and replacements.may_be_part_of_a_loop(pod, now)
        ):
            yield owner.uid
        elif owner and pod.status.phase == "Failed" and resources.is_custom(owner.api_version):
            yield owner.uid  # Only its custom owner knows whether that was its last Pod.
        elif pod.is_finished:
            # A failed Pod that has an owner is replaced, or makes that owner fail.
            if pod.status.phase == "Failed" and not owner:
                if now - pod.changed > HISTORY_AFTER:
                    found.past_failures.add(pod.metadata.uid)
                else:
                    yield pod.metadata.uid
        elif pods.looks_unwell(pod, now) or (alive is not None and pod.spec.node_name not in alive):
            yield pod.metadata.uid
