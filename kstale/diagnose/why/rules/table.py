"""Which type gets which rule."""

from collections.abc import Callable

from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules import (
    autoscalers,
    budgets,
    claims,
    cron_jobs,
    daemon_sets,
    deployments,
    extensions,
    gateways,
    ingresses,
    jobs,
    namespaces,
    nodes,
    pods,
    quotas,
    replica_sets,
    services,
    stateful_sets,
    statuses,
    volumes,
)
from kstale.graph import traffic
from kstale.model import resources
from kstale.model.resources import Resource

Rule = Callable[[WhyTrace, Subject], Assessment]

RULES: dict[Resource, Rule] = {
    resources.DEPLOYMENTS: deployments.deployment,
    resources.REPLICA_SETS: replica_sets.replica_set,
    resources.REPLICATION_CONTROLLERS: replica_sets.replica_set,
    resources.STATEFUL_SETS: stateful_sets.stateful_set,
    resources.DAEMON_SETS: daemon_sets.daemon_set,
    resources.JOBS: jobs.job,
    resources.CRON_JOBS: cron_jobs.cron_job,
    resources.PODS: pods.pod,
    resources.CLAIMS: claims.claim,
    resources.VOLUMES: volumes.volume,
    resources.NODES: nodes.node,
    resources.NAMESPACES: namespaces.namespace,
    resources.BUDGETS: budgets.budget,
    resources.AUTOSCALERS: autoscalers.autoscaler,
    resources.QUOTAS: quotas.quota,
    resources.SERVICES: services.service,
    resources.INGRESSES: ingresses.ingress,
    traffic.GATEWAYS: gateways.gateway,
    **dict.fromkeys(traffic.ROUTES, gateways.route),
    resources.API_SERVICES: extensions.api_service,
    resources.VALIDATING_WEBHOOKS: extensions.webhook_configuration,
    resources.MUTATING_WEBHOOKS: extensions.webhook_configuration,
}


def rule_for(resource: Resource) -> Rule:
    return RULES.get(resource, statuses.by_status)
