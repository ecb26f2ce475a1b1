"""The rules for what the API server itself calls: aggregated APIs and admission webhooks."""

from kstale.diagnose.why import registry
from kstale.diagnose.why.case import SETTLED, Assessment, Case
from kstale.diagnose.why.faults import backends
from kstale.diagnose.why.rules import any_type
from kstale.graph.backends import autoscalers_stopped_by, failing_webhooks, unavailable_api_services
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.reasons import Reason
from kstale.model.support.wording import listing


# `doctor` has a check of its own for each of these types.
@registry.rule(resources.API_SERVICES, suspect=registry.never)
def api_service(case: Case) -> Assessment:
    """Judge an APIService by whether it is available, and follow a fault to its Pods."""
    for cause in case.view.shared(unavailable_api_services):
        if cause.object.uid == case.object.uid:
            effect = "keeps every namespace from finishing its deletion"
            if stopped := autoscalers_stopped_by(case.optional, cause.object):
                effect += f", and stops {listing(map(str, stopped))}"
            below = [backends.with_backend(case, cause)]
            return case.assessed(State.BLOCKED, Reason.WAITING, effect, below=below, down=True)
    return any_type.by_status(case)


@registry.rule(resources.VALIDATING_WEBHOOKS, resources.MUTATING_WEBHOOKS, suspect=registry.never)
def webhook_configuration(case: Case) -> Assessment:
    """Judge a webhook configuration by the Services of its webhooks."""
    failing = [
        cause for cause in failing_webhooks(case.view) if cause.object.uid == case.object.uid
    ]
    if failing:
        return Assessment(
            State.BLOCKED, tuple(backends.with_backend(case, cause) for cause in failing)
        )
    webhooks = case.document.content["webhooks"] or ()
    if all("service" in hook.get("clientConfig", {}) for hook in webhooks):
        return SETTLED
    predicate = "has a webhook that is called by URL, which kstale does not check"
    return case.assessed(State.UNKNOWN, Reason.NO_STATUS, predicate)
