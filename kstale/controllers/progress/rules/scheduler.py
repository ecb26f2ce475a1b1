"""The rule for the scheduler, which gives each new Pod a Node or a PodScheduled condition."""

from collections.abc import Iterator

from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty, Lookup
from kstale.controllers.progress.inventory import Inventory
from kstale.model.controllers import SCHEDULER
from kstale.model.pod_shapes import Pod
from kstale.model.resources import PODS
from kstale.model.support.clock import parse_time

NEW_PODS = Duty("scheduler", PODS, PODS, SCHEDULER, is_of_one_list=True)


def new_pods(inventory: Inventory) -> Iterator[Comparison]:
    for pod in inventory.all(PODS, Pod):
        if pod.spec.scheduler_name != "default-scheduler" or pod.spec.scheduling_gates:
            continue
        if pod.was_born_on_its_node:
            continue  # Its kubelet sets the condition, so that says nothing of the scheduler.
        metadata, condition = pod.metadata, pod.status.condition("PodScheduled")
        # The API server sets SchedulingGated, and it stays after the last gate is removed.
        if condition is not None and condition.reason != "SchedulingGated":
            answered = parse_time(condition.last_transition_time)
            yield Comparison(NEW_PODS, metadata, True, None, answered, metadata.created)
        elif _waits_only_for_the_scheduler(pod):
            look = Lookup(("get", f"pod/{metadata.name}", "-o", "wide"), metadata.namespace)
            since = metadata.created if condition is None else None
            text = "has no Node, and no word from the scheduler"
            yield Comparison(NEW_PODS, metadata, False, Disagreement(text, since, look, inputs=0))


def _waits_only_for_the_scheduler(pod: Pod) -> bool:
    """Tell whether the scheduler should have answered this Pod at once.

    The scheduler holds a Pod without a condition while a volume or a device is prepared, or while
    the rest of its gang arrives.
    """
    spec = pod.spec
    return not (
        spec.node_name
        or pod.is_deleting
        or pod.status.phase not in ("", "Pending")
        or pod.status.nominated_node_name
        or spec.resource_claims
        or spec.scheduling_group is not None
        or spec.workload_ref is not None
        or spec.volumes
    )
