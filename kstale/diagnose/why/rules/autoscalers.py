"""The rule for a HorizontalPodAutoscaler."""

from kstale.diagnose.causes import quotes
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import SETTLED, Assessment, Case
from kstale.diagnose.why.faults import backends, references, unseen
from kstale.graph.backends import METRICS_GROUPS, unavailable_api_services
from kstale.graph.references import Reference, look_up
from kstale.model import resources, selectors
from kstale.model.answers import State
from kstale.model.documents import dig, whole_number
from kstale.model.findings import Finding, Remedy, walk
from kstale.model.gaps import Missing
from kstale.model.objects import Object, Ref
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.statuses import Condition, Readiness, reading_of
from kstale.model.support.clock import parse_time
from kstale.model.support.wording import count, listing

CANNOT_SCALE = "CannotScale"
METRICS_MISSING = "MetricsMissing"
# Its controller looks every 15 s, and a new Pod has no metrics for a minute or two.
_TIME_TO_LOOK = 45
_TIME_TO_MEASURE = 180
# A cluster can set a longer period.
_SLOWEST_LOOK = 600


@registry.rule(
    resources.AUTOSCALERS,
    reads={
        resources.AUTOSCALERS: """
            spec.minReplicas spec.maxReplicas
            spec.scaleTargetRef.apiVersion spec.scaleTargetRef.kind spec.scaleTargetRef.name
            status.currentReplicas status.desiredReplicas status.lastScaleTime
        """
    },
    reasons=[CANNOT_SCALE, METRICS_MISSING],
)
def autoscaler(case: Case) -> Assessment:
    """Judge an autoscaler by its target, and by the conditions that reconcileAutoscaler sets."""
    reference = _target_of(case)
    target = look_up(case.optional, reference) if reference else None
    able, active = (case.condition(kind) for kind in ("AbleToScale", "ScalingActive"))
    if reference and isinstance(target, Missing):
        return _cannot(
            case, "has no target", able, [references.does_not_exist(case.view, reference)]
        )
    if able.get("status") == "False":
        return _cannot(case, "cannot scale its target", able, [])
    scaled = case.assess(target) if isinstance(target, Object) else SETTLED
    if fights := [
        cause for cause in walk(scaled.causes) if cause.reason == Reason.WRITERS_CONFLICT
    ]:
        return case.assessed(
            State.BLOCKED, Reason.WAITING, "scales, but that keeps being undone", below=fights
        )
    if active.get("reason") == "ScalingDisabled":
        case.note(f"{case.label} is off for as long as its target is scaled to zero.")
    elif active.get("status") == "False":
        return _without_metrics(case, active, scaled, _strangers(case, target))
    elif not active:
        return _unanswered(case)
    elif behind := _outside_its_bounds(case) or _miscounted(case, target):
        return behind
    elif strangers := _strangers(case, target):
        predicate = f"also measures {listing(strangers, 2)}, so the size that it sets may be wrong"
        advice = "Its target's selector matches Pods of another workload. To see the labels:"
        pods = case.view.commands.kubectl(
            "get", "pods", "--show-labels", namespace=case.object.namespace
        )
        return case.assessed(
            State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, Remedy(advice, (pods,))
        )
    if case.condition("ScalingLimited").get("reason") == "TooManyReplicas":
        case.note(f"{case.label} is at its maxReplicas, and would scale further.")
    quote = quotes.quote_reading(reading_of(Readiness.READY, active), case.now)
    return Assessment(State.SETTLED, decided_by=quote)


def _target_of(case: Case) -> Reference | None:
    named = dig(case.spec, "scaleTargetRef") or {}
    group, kind = resources.group_of(named.get("apiVersion") or "apps/v1"), named.get("kind")
    served = (
        resource
        for resource in case.view.resources.preferred
        if (resource.group, resource.kind) == (group, kind)
    )
    place, name = case.object.namespace, str(named.get("name"))
    return next((Reference(resource, place, name, "scales") for resource in served), None)


def _outside_its_bounds(case: Case) -> Assessment | None:
    """Report a desired size that the spec forbids, which shows that the spec is unseen.

    An autoscaler records no observed generation, so this is the only sign.
    """
    desired = whole_number(dig(case.status, "desiredReplicas"))
    least = whole_number(dig(case.spec, "minReplicas"))
    if not desired or least <= desired <= whole_number(dig(case.spec, "maxReplicas"), desired):
        return None
    predicate = f"wants {count(desired, 'replica')}, which is outside its bounds"
    written = case.spec_written
    if case.now - written < _TIME_TO_LOOK:
        return case.too_early(predicate)
    return unseen.next_step_due(case, predicate, desired, since=written)


def _miscounted(case: Case, target: object) -> Assessment | None:
    """Report a currentReplicas that has long differed from the size of the target."""
    scaled = case.case_of(target) if isinstance(target, Object) else None
    if not (isinstance(scaled, Case) and scaled.object.resource.built_in):
        return None
    published, size = case.status_count("currentReplicas"), scaled.status_count("replicas")
    changed = max((write.written for write in scaled.document.writes), default=case.now)
    if published in (0, size, dig(scaled.spec, "replicas")) or case.now - changed < _SLOWEST_LOOK:
        return None
    predicate = f"counts {count(published, 'replica')}, but {scaled.label} has {size}"
    return unseen.next_step_due(case, predicate, published, since=changed)


def _strangers(case: Case, target: object) -> list[str]:
    """Name the Pods that a target's selector matches, though they are not its own.

    The autoscaler averages its metrics over all of them.
    """
    scaled = case.case_of(target) if isinstance(target, Object) else None
    if not (isinstance(scaled, Case) and scaled.object.resource.built_in):
        return []
    selector, name = selectors.selector_in(scaled.spec), scaled.object.name
    if selector is None or not case.inventory.has_pods:
        return []
    is_a_deployment = scaled.object.resource == resources.DEPLOYMENTS

    def is_its_own(pod: Pod) -> bool:
        owner = pod.metadata.owner.name if pod.metadata.owner else ""
        # A Deployment's ReplicaSets have its name, and a hash.
        return name == (owner.rpartition("-")[0] if is_a_deployment else owner)

    matched = case.inventory.pods_matching(case.object.namespace, selector)
    return [f"pod/{pod.metadata.name}" for pod in matched if pod.is_active and not is_its_own(pod)]


def _unanswered(case: Case) -> Assessment:
    """Judge an autoscaler that has no ScalingActive condition yet."""
    # One that only had to get within its bounds has not looked at a metric yet.
    written = max(
        case.spec_written,
        parse_time(dig(case.status, "lastScaleTime")) or 0,
    )
    if case.now - written < _TIME_TO_LOOK or case.condition("AbleToScale"):
        return case.in_progress(
            "has not looked at its metrics yet", since=written, limit=_SLOWEST_LOOK
        )
    if dig(case.status, "currentReplicas"):
        predicate = "has a status without conditions, as autoscaling/v1 gives it"
        return case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate)
    return unseen.next_step_due(case, "has never been looked at", "unanswered", since=written)


def _without_metrics(
    case: Case, active: Condition, scaled: Assessment, strangers: list[str]
) -> Assessment:
    predicate, said = "cannot get its metrics", str(active.get("message"))
    if active.get("reason") not in METRICS_GROUPS:
        return _cannot(case, "cannot work out a size", active, [])
    if below := _missing_api(case, METRICS_GROUPS.get(str(active.get("reason")), "")):
        return _cannot(case, predicate, active, below)
    # One Pod of another workload, with no request or no metrics, is enough to spoil the average.
    is_unnamed = "missing request for" in said and " of Pod " not in said
    if strangers and (is_unnamed or any(name.removeprefix("pod/") in said for name in strangers)):
        predicate += (
            f", and its target's selector also matches another workload's {listing(strangers, 2)}"
        )
        return _cannot(
            case, predicate, active, [], "Change the labels of that workload's Pods. For more:"
        )
    if "missing request for" in said:
        advice = (
            "A target in percent needs a request on every container. Set it in the template, or in "
            "whatever injects that container. For more:"
        )
        return _cannot(case, predicate, active, [], advice)
    # These two are about its Pods, and not about where the metrics come from.
    if "no metrics returned" in said or "did not receive metrics" in said:
        if scaled.is_trouble:
            return _cannot(case, predicate, active, list(scaled.causes))
        since = parse_time(active.get("lastTransitionTime")) or 0
        if case.now - since < _TIME_TO_MEASURE or scaled.state is State.PROGRESSING:
            return case.too_early("waits for the first metrics of its Pods")
    return _cannot(case, predicate, active, [])


def _missing_api(case: Case, group: str) -> list[Finding]:
    """Return why the metrics API of this group cannot answer, if it is down or not installed."""
    if not group:
        return []
    down = case.optional.shared(unavailable_api_services)
    if own := [cause for cause in down if cause.object.name.partition(".")[2] == group]:
        return [backends.with_backend(case, own[0])]
    listed = case.optional.objects(resources.API_SERVICES)
    if isinstance(listed, list) and not case.view.is_partial(resources.API_SERVICES):
        is_registered = any(obj.name.partition(".")[2] == group for obj in listed)
    else:
        served = case.view.resources
        is_registered = group in served.groups or bool(served.gap_for(group)) or case.view.is_frozen
    if is_registered:
        return []
    product = "metrics-server" if group == "metrics.k8s.io" else "an adapter for those metrics"
    ref = Ref(
        resources.API_SERVICES.api_version,
        resources.API_SERVICES.kind,
        None,
        f"v1beta1.{group}",
        None,
    )
    remedy = Remedy(
        f"Install {product}. To see the APIs that there are:",
        (case.view.commands.kubectl("get", "apiservices"),),
    )
    return [Finding(METRICS_MISSING, ref, f"nothing serves the API {group}", remedy)]


def _cannot(
    case: Case,
    predicate: str,
    condition: Condition,
    below: list[Finding],
    advice: str = "See its events:",
) -> Assessment:
    said = reading_of(Readiness.FAILED, condition if condition.get("status") == "False" else {})
    return case.assessed(
        State.BLOCKED,
        CANNOT_SCALE,
        predicate,
        case.describe(advice),
        quotes=[quotes.quote_reading(said, case.now)],
        below=below,
        since=parse_time(said.since),
    )
