"""What the API server calls: an aggregated API, and a configuration's webhooks."""

from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.statuses import by_status
from kstale.graph.backends import autoscalers_stopped_by, failing_webhooks, unavailable_api_services
from kstale.model.causes import Cause, deepened, roots_of
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.why import State
from kstale.model.resources import SERVICES
from kstale.model.support.wording import listing


def api_service(trace: WhyTrace, subject: Subject) -> Assessment:
    for cause in trace.view.shared(unavailable_api_services):
        if cause.object.uid == subject.object.uid:
            effect = "keeps every namespace from finishing its deletion"
            if stopped := autoscalers_stopped_by(trace.optional, cause.object):
                effect += f", and stops {listing(map(str, stopped))}"
            below = [with_backend(trace, cause)]
            return subject.assessed(State.BLOCKED, Reason.WAITING, effect, below=below, down=True)
    return by_status(trace, subject)


def webhook_configuration(trace: WhyTrace, subject: Subject) -> Assessment:
    failing = [c for c in failing_webhooks(trace.view) if c.object.uid == subject.object.uid]
    if failing:
        return Assessment(State.BLOCKED, tuple(with_backend(trace, each) for each in failing))
    webhooks = subject.document.content["webhooks"] or ()
    if all("service" in hook.get("clientConfig", {}) for hook in webhooks):
        return SETTLED
    predicate = "has a webhook that is called by URL, which kstale does not check"
    return subject.assessed(State.UNKNOWN, Reason.NO_STATUS, predicate)


def with_backend(trace: WhyTrace, cause: Cause) -> Cause:
    """A chain that ends at a Service with no endpoint goes on to why its Pods are not ready."""

    def below(root: Cause) -> tuple[Cause, ...]:
        ref = root.object
        if root.reason != Reason.SERVICE_UNREADY:
            return ()
        service = trace.optional.object(SERVICES, ref.namespace, ref.name)
        found = trace.behind_the_server(service) if isinstance(service, Object) else SETTLED
        # With no Pods at all, the product may be gone, and the advice for that is already here.
        goes_on = all(each.object != ref for each in roots_of(found.causes).values())
        deeper = tuple(each for top in found.causes for each in top.causes)
        return deeper if found.is_trouble and goes_on else ()

    return deepened(cause, below)
