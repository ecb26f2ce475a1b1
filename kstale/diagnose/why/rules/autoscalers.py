"""A HorizontalPodAutoscaler, by the conditions that upstream's reconcileAutoscaler sets."""

from kstale.controllers.progress.specs import spec_written
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.extensions import with_backend
from kstale.diagnose.why.rules.references import does_not_exist
from kstale.diagnose.why.rules.unseen import next_step_due
from kstale.graph.backends import METRICS_GROUPS, unavailable_api_services
from kstale.graph.references import Reference, look_up
from kstale.model.causes import Cause, walk
from kstale.model.documents import dig, whole_number
from kstale.model.gaps import Missing
from kstale.model.objects import Object, Ref
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import API_SERVICES, group_of
from kstale.model.statuses import Condition, Readiness, condition_named, reading_of
from kstale.model.support.durations import parse_time
from kstale.model.support.wording import count

# Its controller looks every 15 s, and a new Pod has no metrics for a minute or two.
_TIME_TO_LOOK = 45
_TIME_TO_MEASURE = 180


def autoscaler(trace: WhyTrace, subject: Subject) -> Assessment:
    reference = _target_of(trace, subject)
    target = look_up(trace.optional, reference) if reference else None
    able, active = (
        condition_named(subject.status, kind) for kind in ("AbleToScale", "ScalingActive")
    )
    if reference and isinstance(target, Missing):
        return _cannot(
            trace, subject, "has no target", able, [does_not_exist(trace.view, reference)]
        )
    if able.get("status") == "False":
        return _cannot(trace, subject, "cannot scale its target", able, [])
    scaled = trace.as_part(target) if isinstance(target, Object) else SETTLED
    if fights := [each for each in walk(scaled.causes) if each.reason == Reason.WRITERS_CONFLICT]:
        return subject.assessed(State.BLOCKED, Reason.WAITING, "keeps being undone", below=fights)
    if active.get("reason") == "ScalingDisabled":
        trace.notes.add(f"{subject.label} is off for as long as its target is scaled to zero.")
    elif active.get("status") == "False":
        return _without_metrics(trace, subject, active, scaled)
    elif not active:
        return _unanswered(trace, subject)
    elif behind := _outside_its_bounds(trace, subject):
        return behind
    if condition_named(subject.status, "ScalingLimited").get("reason") == "TooManyReplicas":
        trace.notes.add(f"{subject.label} is at its maxReplicas, and would scale further.")
    quote = quote_reading(reading_of(Readiness.READY, active), trace.now)
    return Assessment(State.SETTLED, decided_by=quote)


def _target_of(trace: WhyTrace, subject: Subject) -> Reference | None:
    named = dig(subject.spec, "scaleTargetRef") or {}
    group, kind = group_of(named.get("apiVersion") or "apps/v1"), named.get("kind")
    served = (r for r in trace.view.resources.preferred if (r.group, r.kind) == (group, kind))
    place, name = subject.object.namespace, str(named.get("name"))
    return next((Reference(each, place, name, "scales") for each in served), None)


def _outside_its_bounds(trace: WhyTrace, subject: Subject) -> Assessment | None:
    """It records no generation, but its controller never wants a size that the spec forbids."""
    desired = whole_number(dig(subject.status, "desiredReplicas"))
    least = whole_number(dig(subject.spec, "minReplicas"))
    if not desired or least <= desired <= whole_number(dig(subject.spec, "maxReplicas"), desired):
        return None
    predicate = f"wants {count(desired, 'replica')}, which is outside its bounds"
    written = spec_written(subject.object, subject.document)
    if trace.now - written < _TIME_TO_LOOK:
        return subject.in_progress(predicate)
    return next_step_due(trace, subject, predicate, desired, since=written)


def _unanswered(trace: WhyTrace, subject: Subject) -> Assessment:
    # One that only had to get within its bounds has not looked at a metric yet.
    written = max(
        spec_written(subject.object, subject.document),
        parse_time(dig(subject.status, "lastScaleTime")) or 0,
    )
    if trace.now - written < _TIME_TO_LOOK or condition_named(subject.status, "AbleToScale"):
        return subject.in_progress("has not looked at its metrics yet")
    if dig(subject.status, "currentReplicas"):
        predicate = "has a status without conditions, as autoscaling/v1 gives it"
        return subject.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate)
    return next_step_due(trace, subject, "has never been looked at", "unanswered", since=written)


def _without_metrics(
    trace: WhyTrace, subject: Subject, active: Condition, scaled: Assessment
) -> Assessment:
    predicate, said = "cannot get its metrics", str(active.get("message"))
    if active.get("reason") not in METRICS_GROUPS:
        return _cannot(trace, subject, "cannot work out a size", active, [])
    if below := _missing_api(trace, METRICS_GROUPS.get(str(active.get("reason")), "")):
        return _cannot(trace, subject, predicate, active, below)
    if "missing request for" in said:
        advice = "A target in percent needs a request on every container. Set it in the template:"
        return _cannot(trace, subject, predicate, active, [], advice)
    # These two are about its Pods, and not about where the metrics come from.
    if "no metrics returned" in said or "did not receive metrics" in said:
        if scaled.is_trouble:
            return _cannot(trace, subject, predicate, active, list(scaled.causes))
        since = parse_time(active.get("lastTransitionTime")) or 0
        if trace.now - since < _TIME_TO_MEASURE or scaled.state is State.PROGRESSING:
            return subject.in_progress("waits for the first metrics of its Pods")
    return _cannot(trace, subject, predicate, active, [])


def _missing_api(trace: WhyTrace, group: str) -> list[Cause]:
    if not group:
        return []
    down = trace.optional.shared(unavailable_api_services)
    if own := [each for each in down if each.object.name.partition(".")[2] == group]:
        return [with_backend(trace, own[0])]
    listed = trace.optional.objects(API_SERVICES)
    if isinstance(listed, list) and not trace.view.is_partial(API_SERVICES):
        is_registered = any(each.name.partition(".")[2] == group for each in listed)
    else:
        served = trace.view.resources
        is_registered = (
            group in served.groups or bool(served.gap_for(group)) or trace.view.is_frozen
        )
    if is_registered:
        return []
    product = "metrics-server" if group == "metrics.k8s.io" else "an adapter for those metrics"
    ref = Ref(API_SERVICES.api_version, API_SERVICES.kind, None, f"v1beta1.{group}", None)
    remedy = Remedy(
        f"Install {product}. To see the APIs that there are:",
        (trace.view.commands.kubectl("get", "apiservices"),),
    )
    return [Cause(Reason.METRICS_MISSING, ref, f"nothing serves the API {group}", remedy)]


def _cannot(
    trace: WhyTrace,
    subject: Subject,
    predicate: str,
    condition: Condition,
    below: list[Cause],
    advice: str = "See its events:",
) -> Assessment:
    said = reading_of(Readiness.FAILED, condition if condition.get("status") == "False" else {})
    return subject.assessed(
        State.BLOCKED,
        Reason.CANNOT_SCALE,
        predicate,
        Remedy(advice, (subject.kubectl(trace.view, "describe"),)),
        quotes=[quote_reading(said, trace.now)],
        below=below,
        since=parse_time(said.since),
    )
