"""A DaemonSet. It waits for a Pod to go before it makes the next for that Node."""

from kstale.model.documents import dig
from kstale.model.resources import PODS
from kstale.progress.specs import is_unseen
from kstale.why.assessment import Assessment, State, Subject, WhyTrace
from kstale.why.rules.unseen import spec_not_seen
from kstale.why.rules.workloads import (
    beside_its_pods,
    by_pods,
    figure,
    left_to_the_user,
    parts_of,
    refused_creates,
    unfinished,
    wanted_by,
)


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
    if not (wanted or present):
        trace.notes.add(f"No Node suits {subject.label}, so it has no Pod.")
    return left_to_the_user(trace, subject, updated) if updated < wanted else found
