"""The rule for a StatefulSet."""

from collections.abc import Sequence

from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case
from kstale.diagnose.why.faults import workloads
from kstale.diagnose.why.faults.working import LONGEST_WORK
from kstale.graph.references import POD_SPEC_FIELDS, mappings_at, references_in
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import dig, whole_number
from kstale.model.findings import Finding, Remark, Remedy, roots_of
from kstale.model.reasons import Reason
from kstale.model.support.wording import count

OLD_REVISION = "OldRevision"
# A new template can cure these. It cannot cure a dead Node, or a claim that is not bound.
_OF_THE_TEMPLATE = (
    Reason.CRASHING,
    Reason.CONTAINER_FAILED,
    Reason.NOT_READY,
    Reason.STALLED,
    Reason.UNSCHEDULABLE,
)


@registry.rule(
    resources.STATEFUL_SETS,
    reads={
        resources.STATEFUL_SETS: """
            spec.replicas spec.minReadySeconds spec.podManagementPolicy spec.updateStrategy.type
            spec.updateStrategy.rollingUpdate.partition status.updateRevision
        """
    },
    parts=[resources.PODS],
    suspect=workloads.looks_unwell,
    reasons=[OLD_REVISION],
)
def stateful_set(case: Case) -> Assessment:
    """Judge a StatefulSet by its Pods.

    A Pod that is being deleted counts, since its name is not used again until it has gone.
    """
    pods = workloads.parts_of(case, resources.PODS)
    if isinstance(pods, Assessment):
        return workloads.without_its_pods(case, pods, case.status_count("replicas"))
    present, wanted = [pod.object for pod in workloads.unfinished(pods)], workloads.wanted_by(case)
    if len(present) < wanted and (refused := workloads.refused_creates(case, present)):
        return workloads.beside_its_pods(case, refused, present)
    updated, held_back = case.status_count("updatedReplicas"), _partition(case)
    by_hand = dig(case.spec, "updateStrategy.type") == "OnDelete"
    found = workloads.by_pods(
        case,
        present,
        assessments=_members(case, workloads.unfinished(pods)),
        rolled_out=by_hand or updated >= wanted - held_back,
    )
    if found.state is not State.SETTLED or updated >= wanted:
        return found
    if by_hand:
        return workloads.left_to_the_user(case, updated)
    so_far = f"has updated {updated} of {count(wanted, 'Pod')}, as its partition is {held_back}"
    if held_back < wanted:
        case.note(f"{case.label} {so_far}.")
        return found
    patch = '{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}'
    lift = case.kubectl("patch", "--type=merge", "-p", patch)
    advice = "Only Pods from that ordinal up get the new spec. To update them all:"
    return case.assessed(State.PAUSED, Reason.PAUSED, so_far, Remedy(advice, (lift,)))


def _partition(case: Case) -> int:
    return whole_number(dig(case.spec, "updateStrategy.rollingUpdate.partition"))


def _members(case: Case, pods: Sequence[Case]) -> list[Assessment]:
    newest = dig(case.status, "updateRevision")
    found = [case.assess(pod.object) for pod in pods]
    updated = (
        assessment
        for assessment, pod in zip(found, pods, strict=True)
        if _revision_of(pod) == newest
    )
    # Unless the new template is known to be no worse, an old Pod may be the last good one.
    if not _replaces_unready_pods(case) and any(
        assessment.state is not State.SETTLED for assessment in updated
    ):
        return found
    return [_member(case, pod) for pod in pods]


def _replaces_unready_pods(case: Case) -> bool:
    is_parallel = dig(case.spec, "podManagementPolicy") == "Parallel"
    return bool(is_parallel and dig(case.spec, "updateStrategy.type") != "OnDelete")


def _revision_of(pod: Case) -> str | None:
    return pod.document.labels.get("controller-revision-hash")


def _member(case: Case, pod: Case) -> Assessment:
    """Judge one Pod, and say so if a new template would cure it but cannot reach it.

    Upstream's updateStatefulSet replaces no Pod until all are ready, not even the broken one.
    """
    found, newest = case.assess(pod.object), dig(case.status, "updateRevision")
    own = _revision_of(pod)
    ordinal = pod.object.name.rpartition("-")[2]
    is_old = bool(own and newest) and own != newest and ordinal.isdecimal()
    if not (is_old and found.state is State.BLOCKED) or pod.object.deleting:
        return found
    roots = list(roots_of(found.causes).values())
    if int(ordinal) < _partition(case) or not all(
        _may_be_cured(case, pod, cause) for cause in roots
    ):
        return found
    if _replaces_unready_pods(case):
        predicate = "is of an old revision, and waits for its turn to be replaced"
        return pod.in_progress(predicate, since=case.spec_written, limit=LONGEST_WORK)
    delete = case.view.commands.kstale("delete", pod.label, namespace=pod.object.namespace)
    logs = roots[0].fix if roots[0].reason == Reason.CRASHING else ()
    advice = "Delete the Pod, and it comes back with the current template"
    advice += ". Its log goes with it, so read that first:" if logs else ":"
    return pod.assessed(
        State.BLOCKED,
        OLD_REVISION,
        "is of an old revision, and a StatefulSet never replaces a Pod that is not ready",
        Remedy(advice, (*logs, delete)),
        quotes=[Remark("its fault", roots[0].headline)],
        since=found.causes[0].since,
        lasting=True,
    )


def _may_be_cured(case: Case, pod: Case, root: Finding) -> bool:
    """Tell whether the current template could be free of an old Pod's fault."""
    template = dig(case.spec, "template.spec")
    if root.reason == Reason.IMAGE_PULL_FAILED:
        return not _images(pod.spec) <= _images(template)
    if root.reason == Reason.REFERENCE_MISSING:
        named = {
            reference.ref
            for reference in references_in(template, POD_SPEC_FIELDS, pod.object.namespace)
        }
        is_storage = root.object.kind in (resources.CLAIMS.kind, "StorageClass")
        return root.object not in named and not is_storage
    # Under OnDelete a Pod is old on purpose, and need not be holding up a cure.
    return root.reason in _OF_THE_TEMPLATE and dig(case.spec, "updateStrategy.type") != "OnDelete"


def _images(pod_spec: object) -> set[str]:
    lists = ("initContainers[]", "containers[]")
    return {
        str(container.get("image")) for path in lists for container in mappings_at(pod_spec, path)
    }
