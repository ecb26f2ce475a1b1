"""The rules for ReplicaSets, Deployments, StatefulSets and Jobs."""

from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty, PodsLeft
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.rules import counting
from kstale.model.pod_shapes import Pod, Workload
from kstale.model.resources import DEPLOYMENTS, JOBS, PODS, REPLICA_SETS, STATEFUL_SETS, Resource
from kstale.model.support.wording import count

REPLICA_SET_PODS = Duty("replicaset", REPLICA_SETS, PODS)
DEPLOYMENT_REPLICAS = Duty("deployment", DEPLOYMENTS, REPLICA_SETS)
STATEFUL_SET_PODS = Duty("statefulset", STATEFUL_SETS, PODS, counts_own_writes=True)
# Upstream's SyncJobBatchPeriod.
JOB_PODS = Duty("job", JOBS, PODS, batching=1, counts_own_writes=True)
REPLICA_SET_SPEC = Duty("replicaset", REPLICA_SETS, REPLICA_SETS)
DEPLOYMENT_SPEC = Duty("deployment", DEPLOYMENTS, DEPLOYMENTS)
STATEFUL_SET_SPEC = Duty("statefulset", STATEFUL_SETS, STATEFUL_SETS)
JOB_SPEC = Duty("job", JOBS, JOBS, batching=1)

JOB_CONTROLLER = "kubernetes.io/job-controller"
_JOB_ENDINGS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


def replica_sets(inventory: Inventory) -> Iterator[Comparison]:
    """Check each ReplicaSet's Pod counts, following replicaset.calculateStatus."""
    for workload in _up_to_date(inventory, REPLICA_SETS):
        figures = (
            counting.Figure("replicas", workload.status.replicas, lambda pod: pod.is_active),
            counting.Figure(
                "readyReplicas", workload.status.ready_replicas, _is_active_and_ready, "ready"
            ),
        )
        yield _compare(inventory, REPLICA_SET_PODS, workload, figures)


def stateful_sets(inventory: Inventory) -> Iterator[Comparison]:
    """Check each StatefulSet's Pod counts, following statefulset.computeReplicaStatus.

    That also counts the Pods that are being deleted.
    """
    for workload in _up_to_date(inventory, STATEFUL_SETS):
        figures = (
            counting.Figure("replicas", workload.status.replicas, lambda pod: True),
            counting.Figure(
                "readyReplicas", workload.status.ready_replicas, _is_running_and_ready, "ready"
            ),
        )
        yield _compare(inventory, STATEFUL_SET_PODS, workload, figures)


def jobs(inventory: Inventory) -> Iterator[Comparison]:
    """Check each running Job's Pod counts, following job.syncJob and countReadyPods."""
    for workload in _running_jobs(inventory):
        if _has_been_seen(workload) and not _backs_off(workload, inventory):
            figures = [counting.Figure("active", workload.status.active, lambda pod: pod.is_active)]
            if workload.status.ready is not None:
                figures.append(
                    counting.Figure("ready", workload.status.ready, _is_active_and_ready, "ready")
                )
            yield _compare(inventory, JOB_PODS, workload, tuple(figures))


def deployments(inventory: Inventory) -> Iterator[Comparison]:
    """Check each Deployment's ready count against the sum of its ReplicaSets' statuses.

    This follows deployment.calculateStatus.
    """
    for workload in _up_to_date(inventory, DEPLOYMENTS):
        owner, answered = workload.metadata, workload.metadata.status_written
        parts = inventory.owned_by(owner.uid, REPLICA_SETS, Workload)
        published = workload.status.ready_replicas
        actual = sum(part.status.ready_replicas for part in parts)
        disagreement = None
        if published != actual:
            written = max((part.metadata.status_written or 0 for part in parts), default=0)
            disagreement = Disagreement(
                f"counts {count(published, 'ready Pod')}, but its ReplicaSets count {actual:,}",
                written if answered and written > answered else None,
                counting.status_field(DEPLOYMENTS, owner, "readyReplicas"),
                counting.selected("replicasets", owner, workload.spec.selector),
                inputs=counting.versions(part.metadata for part in parts),
            )
        yield Comparison(DEPLOYMENT_REPLICAS, owner, published, disagreement, answered)


def replica_set_specs(inventory: Inventory) -> Iterator[Comparison]:
    return _pod_set_specs(inventory, REPLICA_SET_SPEC)


def stateful_set_specs(inventory: Inventory) -> Iterator[Comparison]:
    return _pod_set_specs(inventory, STATEFUL_SET_SPEC)


def deployment_specs(inventory: Inventory) -> Iterator[Comparison]:
    for workload in inventory.all(DEPLOYMENTS, Workload):
        progress = workload.status.condition("Progressing")
        # The controller reports this failure before it records the generation.
        if progress is None or progress.reason != "ReplicaSetCreateError":
            parts = inventory.owned_if_listed(workload.metadata.uid, REPLICA_SETS, Workload)
            steps: list[Hashable] = [
                (workload.metadata.uid, workload.metadata.generation) for workload in parts
            ]
            # A status write from a stale copy would conflict, so a new status shows that the
            # controller has this spec.
            steps.append(workload.metadata.status_written)
            observed = workload.status.observed_generation
            yield counting.compare_generation(
                DEPLOYMENT_SPEC, workload.metadata, observed, steps=steps
            )


def new_jobs(inventory: Inventory) -> Iterator[Comparison]:
    """Check that each Job has a status, and that it reflects `spec.suspend`.

    A Job has no observedGeneration, so other unobserved changes cannot be detected.
    """
    for workload in _running_jobs(inventory):
        owner = workload.metadata
        pods = inventory.owned_if_listed(owner.uid, PODS, Pod)
        observed = owner.generation if _has_been_seen(workload) else 0
        found = counting.compare_generation(JOB_SPEC, owner, observed, pods=pods, wants_pods=True)
        is_suspended = workload.status.is_true("Suspended")
        if observed and workload.spec.suspend != is_suspended:
            change = "suspended" if workload.spec.suspend else "resumed"
            disagreement = Disagreement(
                f"has been {change}, but its status does not say so",
                published_at=counting.status_field(JOBS, owner, "conditions"),
                inputs=is_suspended,
                steps=frozenset(
                    [
                        PodsLeft(sum(pod.is_active for pod in pods)),
                        *(pod.metadata.uid for pod in pods),
                    ]
                ),
            )
            found = replace(found, disagreement=disagreement)
        yield replace(found, published=(bool(observed), is_suspended))


def _pod_set_specs(inventory: Inventory, duty: Duty) -> Iterator[Comparison]:
    for workload in inventory.all(duty.subject, Workload):
        pods = inventory.owned_if_listed(workload.metadata.uid, PODS, Pod)
        active = sum(pod.is_active for pod in pods)
        yield counting.compare_generation(
            duty,
            workload.metadata,
            workload.status.observed_generation,
            pods=pods,
            # Scaling down is a step too, once for each Pod fewer.
            steps=[PodsLeft(active)] if active > workload.spec.replicas else [],
            wants_pods=_wants_pods(workload, pods),
        )


def _compare(
    inventory: Inventory, duty: Duty, workload: Workload, figures: tuple[counting.Figure, ...]
) -> Comparison:
    owner, pods = workload.metadata, inventory.owned_by(workload.metadata.uid, PODS, Pod)
    wants_pods = _wants_pods(workload, pods)
    return counting.compare_pods(
        duty, owner, workload.spec.selector, pods, figures, wants_pods=wants_pods
    )


def _up_to_date(inventory: Inventory, resource: Resource) -> list[Workload]:
    """Return the workloads whose status is for the current spec, and that are not deleted.

    The counts for an older spec mean nothing, and a separate rule reports that wait.
    """
    return [
        workload
        for workload in inventory.all(resource, Workload)
        if workload.status.observed_generation >= workload.metadata.generation
        and not workload.metadata.deletion_timestamp
    ]


def _running_jobs(inventory: Inventory) -> list[Workload]:
    return [
        workload
        for workload in inventory.all(JOBS, Workload)
        if workload.spec.managed_by in (None, JOB_CONTROLLER)
        and not workload.metadata.deletion_timestamp
        and not any(map(workload.status.is_true, _JOB_ENDINGS))
    ]


def _has_been_seen(job: Workload) -> bool:
    return bool(job.status.start_time or job.status.conditions) or job.status.ready is not None


def _backs_off(job: Workload, inventory: Inventory) -> bool:
    """Tell whether a Job may be backing off after a failure, which can freeze its status.

    In 1.34, manageJob reports no active Pod until it may create the next. If a Pod is ready, the
    server rejects that status, so the old one stays for up to 10 minutes.
    """
    pods = inventory.owned_by(job.metadata.uid, PODS, Pod)
    has_failed = job.status.failed or any(
        pod.is_deleting or pod.status.phase == "Failed" for pod in pods
    )
    return bool(has_failed) and 0 < sum(pod.is_active for pod in pods) < job.spec.parallelism


def _wants_pods(workload: Workload, pods: list[Pod]) -> bool:
    """Tell whether a workload has fewer active Pods than it wants.

    A Job has only parallelism and the others only replicas. Both default to 1, so their product
    works.
    """
    wanted = workload.spec.replicas * workload.spec.parallelism
    return sum(pod.is_active for pod in pods) < wanted


def _is_active_and_ready(pod: Pod) -> bool:
    return pod.is_active and pod.is_ready


def _is_running_and_ready(pod: Pod) -> bool:
    return pod.status.phase == "Running" and pod.is_ready
