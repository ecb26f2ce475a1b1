"""Picking what looks unwell, from the few fields of each object that a scan can afford.

This may pick too much, which costs only time. Whether anything is wrong is for `why` to say.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kstale.cluster.view import View
from kstale.controllers.finder import custom_types
from kstale.controllers.progress.inventory import Inventory, Unlisted
from kstale.controllers.progress.kopf import KOPF
from kstale.controllers.progress.readiness import read_status
from kstale.controllers.progress.shapes import Pod
from kstale.controllers.progress.specs import WORKLOADS, may_be_unseen
from kstale.diagnose.why.rules.containers import RESTARTS_OF_A_LOOP
from kstale.diagnose.why.rules.nodes import is_complaint
from kstale.diagnose.why.rules.pod_needs import LONGEST_START
from kstale.diagnose.why.rules.writers import may_be_fought_over
from kstale.graph.traffic import GATEWAYS, ROUTES
from kstale.model import resources, shapes
from kstale.model.documents import dig, whole_number
from kstale.model.gaps import Gap
from kstale.model.limits import HISTORY_AFTER
from kstale.model.objects import LAST_HANDLED, Object
from kstale.model.resources import DAEMON_SETS, JOBS, NODES, PODS, Resource
from kstale.model.statuses import Readiness, condition_named, finished_at, observed_generation
from kstale.model.summaries import Summary
from kstale.model.support.parallel import in_parallel

_WITH_PODS = (*WORKLOADS, resources.REPLICATION_CONTROLLERS)
_BY_STATUS = (resources.CLAIMS, resources.VOLUMES, resources.ATTACHMENTS)
# Their faults are in what they name, which no field of their own shows.
_ALWAYS = (
    *(resources.SERVICES, resources.INGRESSES, GATEWAYS, *ROUTES),
    *(resources.CRON_JOBS, resources.AUTOSCALERS, resources.BUDGETS, resources.QUOTAS),
)
_UNWELL = (Readiness.FAILED, Readiness.UNREADY, Readiness.BUSY)


@dataclass
class Suspects:
    objects: dict[str, Object] = field(default_factory=dict)
    short_of_pods: set[str] = field(default_factory=set)
    """The UIDs of workloads that count fewer ready Pods than they want."""
    past_failures: int = 0
    """Runs that failed long ago, or before a later one. They are kept as a record."""
    is_blind: bool = False
    """Neither Pods nor any workload could be listed."""


def unwell_nodes(view: View) -> tuple[list[Object], int]:
    """And how many Nodes there are."""
    listed, known = view.bodies(NODES, shapes.Node), view.objects(NODES)
    if isinstance(listed, Gap) or isinstance(known, Gap):
        return [], 0

    def is_well(node: shapes.Node) -> bool:
        complains = any(is_complaint(c.type, c.status) for c in node.status.conditions or ())
        return node.ready and not (node.is_cordoned or complains)

    unwell = {each.metadata.uid for each in listed if not is_well(each)}
    return [each for each in known if each.uid in unwell and not each.deleting], len(listed)


def screen(view: View, inventory: Inventory, namespace: str | None) -> Suspects:
    served = (r for r in view.resources.preferred if r.stored and (r.namespaced or not namespace))
    wanted = {*_WITH_PODS, *_BY_STATUS, *_ALWAYS, JOBS, PODS, *custom_types(view)}
    types = [each for each in served if each in wanted]
    view.load(types, namespace)
    found = Suspects(is_blind=all(view.cannot_list(each, namespace) for each in (PODS, *WORKLOADS)))
    # The scan has shown which have objects, and most have none.
    types = [each for each in types if view.index.has_any(each, namespace)]
    summed_up = [each for each in types if each not in (*_ALWAYS, PODS)]
    lists = in_parallel(lambda each: view.bodies(each, Summary, each.scope(namespace)), summed_up)
    uids = [o.uid for each in types if each in _ALWAYS for o in view.index.of_type(each, namespace)]
    for resource, listed in zip(summed_up, lists, strict=True):
        uids += () if isinstance(listed, Gap) else _unwell(view, resource, listed, found)
    uids += _unwell_pods(view, inventory, namespace, found) if PODS in types else ()
    for target in filter(None, map(view.index.objects.get, uids)):
        top = _answerable(view, target)
        if not (target.deleting or top.deleting):
            found.objects[top.uid] = top
    return found


def _answerable(view: View, target: Object) -> Object:
    """A workload answers for its Pods, as only it knows which are of an old revision or run."""
    seen = {target.uid}
    while reference := next((each for each in target.owners if each.controller), None):
        owner = view.index.objects.get(reference.uid)
        is_a_workload = owner is not None and owner.resource in (
            *_WITH_PODS,
            JOBS,
            resources.CRON_JOBS,
        )
        if owner is None or not is_a_workload or owner.uid in seen:
            break
        target = owner
        seen.add(owner.uid)
    return target


def _unwell(
    view: View, resource: Resource, listed: list[Summary], found: Suspects
) -> Iterator[str]:
    newest: dict[str, str] = {}
    for each in listed:
        for owner in each.metadata.owner_references or ():
            newest[owner.uid] = max(
                each.metadata.creation_timestamp or "", newest.get(owner.uid, "")
            )
    for each in listed:
        metadata, status = each.metadata, each.status
        if resource in _WITH_PODS:
            if is_short := _lacks_ready_pods(resource, each):
                found.short_of_pods.add(metadata.uid)
            is_unwell = is_short or _is_rolling(resource, each)
        else:
            is_unwell = _says_so(resource, each)
        if is_unwell and (ended := finished_at(status)) is not None:
            created, owners = metadata.creation_timestamp or "", metadata.owner_references or ()
            if view.now() - ended > HISTORY_AFTER or any(newest[o.uid] > created for o in owners):
                found.past_failures += 1
                continue
        can_be_unseen = resource in WORKLOADS or not resource.built_in
        is_unwell |= can_be_unseen and may_be_unseen(view, resource, each)
        if is_unwell or may_be_fought_over(resource, metadata.generation, each.edited, view.now()):
            yield metadata.uid


def _wanted(resource: Resource, summary: Summary) -> int:
    if resource == DAEMON_SETS:
        return whole_number(dig(summary.status, "desiredNumberScheduled"))
    return whole_number(dig(summary.spec, "replicas"), default=1)


def _lacks_ready_pods(resource: Resource, summary: Summary) -> bool:
    ready = dig(summary.status, "numberReady" if resource == DAEMON_SETS else "readyReplicas")
    return whole_number(ready) < _wanted(resource, summary)


def _is_rolling(resource: Resource, summary: Summary) -> bool:
    if resource not in WORKLOADS or resource == resources.REPLICA_SETS:
        return False
    status, wanted = summary.status, _wanted(resource, summary)
    updated = dig(
        status, "updatedNumberScheduled" if resource == DAEMON_SETS else "updatedReplicas"
    )
    is_refused = condition_named(status, "Progressing").get("status") == "False"
    return (
        is_refused
        or whole_number(updated) < wanted
        or whole_number(dig(status, "replicas")) > wanted
    )


def _says_so(resource: Resource, summary: Summary) -> bool:
    status = summary.status
    if resource == JOBS:
        return condition_named(status, "Complete").get("status") != "True"
    if resource == resources.CLAIMS:
        return dig(status, "phase") != "Bound" or bool(dig(status, "conditions"))
    generation = observed_generation(resource, status) or summary.metadata.generation
    handlers = {key for key in summary.metadata.annotations or () if key.startswith(KOPF)}
    has_a_handler_going = bool(handlers - {LAST_HANDLED} or dig(status, "kopf.progress"))
    return has_a_handler_going or read_status(resource, status, generation).readiness in _UNWELL


def _unwell_pods(
    view: View, inventory: Inventory, namespace: str | None, found: Suspects
) -> Iterable[str]:
    try:
        pods = inventory.pods_in(namespace) if namespace else inventory.all(PODS, Pod)
    except Unlisted as error:
        view.note(error.gap)
        return
    nodes, now = view.with_own_gaps().bodies(NODES, shapes.Node), view.now()
    alive = None if isinstance(nodes, Gap) else {each.metadata.name for each in nodes if each.ready}
    for pod in pods:
        if pod.is_finished:
            # A failed Pod that has an owner is replaced, or makes that owner fail.
            if pod.status.phase == "Failed" and not pod.metadata.owner:
                is_past = now - pod.changed > HISTORY_AFTER
                found.past_failures += is_past
                yield from () if is_past else (pod.metadata.uid,)
        elif (
            not pod.is_ready
            or pod.is_being_changed
            or (alive is not None and pod.spec.node_name not in alive)
            or pod.has_died(RESTARTS_OF_A_LOOP, since=now - LONGEST_START)
        ):
            yield pod.metadata.uid
