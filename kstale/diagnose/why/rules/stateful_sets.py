"""A StatefulSet. It waits for a Pod to go before it makes the next of that name."""

from collections.abc import Sequence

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
from kstale.graph.references import POD_SPEC_FIELDS, mappings_at, references_in
from kstale.model.causes import Cause, Quote, roots_of
from kstale.model.documents import dig, whole_number
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import CLAIMS, PODS
from kstale.model.support.wording import count

# A new template can cure these. It cannot cure a dead Node, or a claim that is not bound.
_OF_THE_TEMPLATE = (
    Reason.CRASHING,
    Reason.CONTAINER_FAILED,
    Reason.NOT_READY,
    Reason.UNSCHEDULABLE,
)


def stateful_set(trace: WhyTrace, subject: Subject) -> Assessment:
    if is_unseen(trace.view, subject.object.resource, subject.document):
        return spec_not_seen(trace, subject)
    pods = parts_of(trace, subject, PODS)
    if isinstance(pods, Assessment):
        return pods
    present, wanted = [pod.object for pod in unfinished(pods)], wanted_by(subject)
    if len(present) < wanted and (refused := refused_creates(trace, subject, present)):
        return beside_its_pods(trace, subject, refused, present)
    updated, held_back = figure(subject, "updatedReplicas"), _partition(subject)
    by_hand = dig(subject.spec, "updateStrategy.type") == "OnDelete"
    found = by_pods(
        trace,
        subject,
        present,
        assessments=_members(trace, subject, unfinished(pods)),
        rolled_out=by_hand or updated >= wanted - held_back,
    )
    if found.state is not State.SETTLED or updated >= wanted:
        return found
    if by_hand:
        return left_to_the_user(trace, subject, updated)
    so_far = f"has updated {updated} of {count(wanted, 'Pod')}, as its partition is {held_back}"
    if held_back < wanted:
        trace.notes.add(f"{subject.label} {so_far}.")
        return found
    patch = '{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}'
    lift = subject.kubectl(trace.view, "patch", "--type=merge", "-p", patch)
    advice = "Only Pods from that ordinal up get the new spec. To update them all:"
    return subject.assessed(State.PAUSED, Reason.PAUSED, so_far, Remedy(advice, (lift,)))


def _partition(subject: Subject) -> int:
    return whole_number(dig(subject.spec, "updateStrategy.rollingUpdate.partition"))


def _members(trace: WhyTrace, subject: Subject, pods: Sequence[Subject]) -> list[Assessment]:
    newest = dig(subject.status, "updateRevision")
    found = [trace.as_part(pod.object) for pod in pods]
    updated = (a for a, pod in zip(found, pods, strict=True) if _revision_of(pod) == newest)
    # Unless the new template is known to be no worse, an old Pod may be the last good one.
    if not _replaces_unready_pods(subject) and any(a.state is not State.SETTLED for a in updated):
        return found
    return [_member(trace, subject, pod) for pod in pods]


def _replaces_unready_pods(subject: Subject) -> bool:
    is_parallel = dig(subject.spec, "podManagementPolicy") == "Parallel"
    return bool(is_parallel and dig(subject.spec, "updateStrategy.type") != "OnDelete")


def _revision_of(pod: Subject) -> str | None:
    return pod.document.labels.get("controller-revision-hash")


def _member(trace: WhyTrace, subject: Subject, pod: Subject) -> Assessment:
    """Upstream's updateStatefulSet replaces no Pod until all are ready, not even the broken one."""
    found, newest = trace.as_part(pod.object), dig(subject.status, "updateRevision")
    own = _revision_of(pod)
    ordinal = pod.object.name.rpartition("-")[2]
    is_old = bool(own and newest) and own != newest and ordinal.isdecimal()
    if not (is_old and found.state is State.BLOCKED) or pod.object.deleting:
        return found
    roots = list(roots_of(found.causes).values())
    if int(ordinal) < _partition(subject) or not all(_may_be_cured(subject, pod, r) for r in roots):
        return found
    if _replaces_unready_pods(subject):
        return pod.in_progress("is of an old revision, and waits for its turn to be replaced")
    delete = trace.view.commands.kstale("delete", pod.label, namespace=pod.object.namespace)
    logs = roots[0].fix if roots[0].reason == Reason.CRASHING else ()
    advice = "Delete the Pod, and it comes back with the current template"
    advice += ". Its log goes with it, so read that first:" if logs else ":"
    return pod.assessed(
        State.BLOCKED,
        Reason.OLD_REVISION,
        "is of an old revision, and a StatefulSet never replaces a Pod that is not ready",
        Remedy(advice, (*logs, delete)),
        quotes=[Quote("its fault", roots[0].headline)],
        since=found.causes[0].since,
    )


def _may_be_cured(subject: Subject, pod: Subject, root: Cause) -> bool:
    template = dig(subject.spec, "template.spec")
    if root.reason == Reason.IMAGE_PULL_FAILED:
        return not _images(pod.spec) <= _images(template)
    if root.reason == Reason.REFERENCE_MISSING:
        named = {
            each.ref for each in references_in(template, POD_SPEC_FIELDS, pod.object.namespace)
        }
        is_storage = root.object.kind in (CLAIMS.kind, "StorageClass")
        return root.object not in named and not is_storage
    # Under OnDelete a Pod is old on purpose, and need not be holding up a cure.
    return (
        root.reason in _OF_THE_TEMPLATE and dig(subject.spec, "updateStrategy.type") != "OnDelete"
    )


def _images(pod_spec: object) -> set[str]:
    lists = ("initContainers[]", "containers[]")
    return {str(each.get("image")) for path in lists for each in mappings_at(pod_spec, path)}
