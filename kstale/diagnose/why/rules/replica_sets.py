"""A ReplicaSet or a ReplicationController. Either replaces a Pod as soon as that begins to go."""

from kstale.controllers.progress.specs import is_unseen
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.refusals import refusal
from kstale.diagnose.why.rules.unseen import spec_not_seen
from kstale.diagnose.why.rules.workloads import active, beside_its_pods, by_pods, parts_of
from kstale.model.resources import PODS
from kstale.model.statuses import Readiness, condition_named, reading_of


def replica_set(trace: WhyTrace, subject: Subject) -> Assessment:
    if is_unseen(trace.view, subject.object.resource, subject.document):
        return spec_not_seen(trace, subject)
    pods = parts_of(trace, subject, PODS)
    failure = condition_named(subject.status, "ReplicaFailure")
    if failure.get("status") == "True":
        verb = "delete" if failure.get("reason") == "FailedDelete" else "create"
        quote = quote_reading(reading_of(Readiness.FAILED, failure), trace.now)
        refused = refusal(trace, subject, f"cannot {verb} Pods", quote)
        if isinstance(pods, Assessment):
            return refused
        return beside_its_pods(trace, subject, refused, active(pods))
    return pods if isinstance(pods, Assessment) else by_pods(trace, subject, active(pods))
