"""A DaemonSet. It waits for a Pod to go before it makes the next for that Node."""

import msgspec

from kstale.controllers.progress.inventory import Unlisted
from kstale.controllers.progress.rules.placement import taints_in_the_way
from kstale.controllers.progress.shapes import Node, Placement
from kstale.controllers.progress.specs import is_unseen
from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.unseen import spec_not_seen
from kstale.diagnose.why.rules.workloads import (
    beside_its_pods,
    by_pods,
    figure,
    left_to_the_user,
    parts_of,
    refused_creates,
    unfinished,
    wanted_by,
)
from kstale.model.documents import dig
from kstale.model.reports.why import State
from kstale.model.resources import NODES, PODS
from kstale.model.support.wording import count, listing


def daemon_set(trace: WhyTrace, subject: Subject) -> Assessment:
    if is_unseen(trace.view, subject.object.resource, subject.document):
        return spec_not_seen(trace, subject)
    pods = parts_of(trace, subject, PODS)
    if isinstance(pods, Assessment):
        return pods
    present, wanted = [pod.object for pod in unfinished(pods)], wanted_by(subject)
    # A NoSchedule taint takes a Node out of the count, and leaves its Pod running.
    spare = figure(subject, "numberMisscheduled")
    if len(present) - spare < wanted and (refused := refused_creates(trace, subject, present)):
        return beside_its_pods(trace, subject, refused, present)
    updated = figure(subject, "updatedNumberScheduled")
    by_hand = dig(subject.spec, "updateStrategy.type") == "OnDelete"
    found = by_pods(trace, subject, present, rolled_out=by_hand or updated >= wanted, spare=spare)
    if found.state is not State.SETTLED:
        return found
    _note_nodes_left_out(trace, subject)
    return left_to_the_user(trace, subject, updated) if updated < wanted else found


def _note_nodes_left_out(trace: WhyTrace, subject: Subject) -> None:
    """Kubernetes reports nothing of them, and it is often meant, so this is no fault."""
    placement = msgspec.convert(dig(subject.spec, "template.spec") or {}, Placement)
    try:
        nodes = trace.inventory(subject.object.namespace).all(NODES, Node)
    except Unlisted:
        nodes = []
    tainted = taints_in_the_way(placement, nodes)
    keys = sorted({key for own in tainted.values() for key in own})
    if tainted:
        trace.notes.add(
            f"{subject.label} leaves out {len(tainted)} of {count(len(nodes), 'Node')}, "
            f"as it does not tolerate the taint {listing(keys)}."
        )
    elif not wanted_by(subject):
        present = {label for node in nodes for label in (node.metadata.labels or {}).items()}
        lacking = [
            f"{k}={v}" for k, v in (placement.node_selector or {}).items() if (k, v) not in present
        ]
        why = (
            f"no Node has the label {listing(lacking)}" if nodes and lacking else "no Node suits it"
        )
        trace.notes.add(f"{subject.label} has no Pod, as {why}.")
