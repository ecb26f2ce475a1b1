"""The rule for a DaemonSet."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from kstale.controllers.progress.rules import daemon_sets
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case, worst_of
from kstale.diagnose.why.faults import workloads
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.gaps import Unreadable
from kstale.model.placement import Node, Placement
from kstale.model.support.wording import count, listing


@registry.rule(
    resources.DAEMON_SETS,
    reads={
        resources.DAEMON_SETS: """
            spec.minReadySeconds spec.updateStrategy.type status.desiredNumberScheduled
            status.updatedNumberScheduled status.numberMisscheduled
        """
    },
    parts=[resources.PODS],
    suspect=workloads.looks_unwell,
)
def daemon_set(case: Case) -> Assessment:
    """Judge a DaemonSet by its Pods.

    A Pod that is being deleted counts, since its Node gets no new one until it has gone.
    """
    pods = workloads.parts_of(case, resources.PODS)
    if isinstance(pods, Assessment):
        return workloads.without_its_pods(case, pods, case.status_count("currentNumberScheduled"))
    present, wanted = [pod.object for pod in workloads.unfinished(pods)], workloads.wanted_by(case)
    # A NoSchedule taint takes a Node out of the count, and leaves its Pod running.
    spare = case.status_count("numberMisscheduled")
    if len(present) - spare < wanted and (refused := workloads.refused_creates(case, present)):
        return workloads.beside_its_pods(case, refused, present)
    if len(present) - spare < wanted and (failed := _failed_pods(case, pods)):
        return workloads.beside_its_pods(case, failed, present)
    updated = case.status_count("updatedNumberScheduled")
    by_hand = dig(case.spec, "updateStrategy.type") == "OnDelete"
    found = workloads.by_pods(case, present, rolled_out=by_hand or updated >= wanted, spare=spare)
    if found.state is not State.SETTLED:
        return found
    _note_nodes_left_out(case)
    return workloads.left_to_the_user(case, updated) if updated < wanted else found


def _failed_pods(case: Case, pods: Sequence[Case]) -> Assessment | None:
    """Report the failed Pods that stay, as when a kubelet keeps refusing or evicting them.

    The controller replaces one at once, and then backs off for up to 15 minutes on that Node.
    """
    failed = [pod for pod in pods if dig(pod.status, "phase") == "Failed"]
    lasting = [pod for pod in failed if pod.is_overdue("failed", pod.object.created)]
    if not lasting:
        return case.too_early("is replacing a failed Pod") if failed else None
    # Each failure is final only for that Pod. Its successor may do better.
    worst = worst_of(case.assess(pod.object) for pod in lasting)
    found = case.waits_for(worst, f"cannot keep a Pod on {count(len(lasting), 'Node')}")
    return replace(found, causes=tuple(replace(top, may_be_cured=True) for top in found.causes))


def _note_nodes_left_out(case: Case) -> None:
    """Add a note on the Nodes that get no Pod. That is often meant, so it is no fault."""
    placement = msgspec.convert(dig(case.spec, "template.spec") or {}, Placement)
    try:
        nodes = case.inventory.all(resources.NODES, Node)
    except Unreadable:
        nodes = []
    tainted = daemon_sets.taints_in_the_way(placement, nodes)
    keys = sorted({key for own in tainted.values() for key in own})
    if tainted:
        case.note(
            f"{case.label} leaves out {len(tainted)} of {count(len(nodes), 'Node')}, "
            f"as it does not tolerate the taint {listing(keys)}."
        )
    elif not workloads.wanted_by(case):
        present = {label for node in nodes for label in (node.metadata.labels or {}).items()}
        lacking = [
            f"{label}={value}"
            for label, value in (placement.node_selector or {}).items()
            if (label, value) not in present
        ]
        why = (
            f"no Node has the label {listing(lacking)}" if nodes and lacking else "no Node suits it"
        )
        case.note(f"{case.label} has no Pod, as {why}.")
