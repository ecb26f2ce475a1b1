"""What may be holding a controller back. It is looked for only once something is stale."""

from collections.abc import Sequence
from dataclasses import dataclass

from kstale.cluster.view import View
from kstale.lag.evidence.throttling import Caller, Route, caller_of, routes_of
from kstale.lag.report import Evidence, Row
from kstale.links.backends import conversion_cause, dropped_version_cause, service_problem
from kstale.links.webhooks import pod_webhooks
from kstale.model import shapes
from kstale.model.causes import Cause
from kstale.model.components import CONTROLLER_MANAGER, SCHEDULER
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.model.resources import DEFINITIONS
from kstale.progress.outcomes import Progress
from kstale.support.wording import excerpt


@dataclass(frozen=True)
class PodWebhook:
    configuration: Ref
    webhook: shapes.Webhook
    backend_problem: Cause | None


def webhooks_before_pods(view: View, progress: Progress) -> dict[str | None, list[PodWebhook]]:
    waits = (wait for outcome in progress.outcomes.values() for wait in outcome.overdue)
    return {
        place: [
            PodWebhook(ref, hook, service_problem(view, hook.client_config.service))
            for ref, hook in pod_webhooks(view, place)
        ]
        for place in {wait.object.namespace for wait in waits if wait.disagreement.wants_pods}
    }


def why_unlistable(view: View, gap: Gap) -> Cause:
    if known := conversion_cause(view, gap) or dropped_version_cause(view, gap):
        return known
    definition = Ref(DEFINITIONS.api_version, DEFINITIONS.kind, None, gap.resource, None)
    message = f"listing {gap.resource} fails: {excerpt(gap.message)}"
    return Cause(
        "Unreadable",
        definition,
        message,
        fix=(view.commands.kubectl("describe", definition.label),),
    )


def routes_by_component(view: View, stale: Sequence[Row]) -> dict[str, list[Route]]:
    """The priority levels that each stale component's requests go to."""
    routes: dict[str, list[Route]] = {}
    for row in stale:
        callers = []
        if row.component in (CONTROLLER_MANAGER, SCHEDULER):
            # With --use-service-account-credentials, each controller is an account of its own.
            own = Caller(f"{row.name}-controller", "kube-system")
            callers = [
                Caller(f"system:{row.component}"),
                *([own] if row.evidence is not Evidence.LEASE else []),
            ]
        elif row.controller and (caller := caller_of(row.controller, view.now())):
            callers = [caller]
        if callers and (resource := view.resources.find(row.group, row.resource)):
            routes.setdefault(row.component, []).extend(routes_of(view, callers, [resource]))
    return routes
