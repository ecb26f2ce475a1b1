"""The rules that compare each built-in status with the objects that it counts.

Each names the upstream function that it follows, in 1.34 and 1.37.
"""

import functools
from typing import NamedTuple

from kstale.controllers.progress.comparison import Comparison, Duty
from kstale.controllers.progress.inventory import Compare, Inventory
from kstale.controllers.progress.rules import (
    bindings,
    budgets,
    collector,
    cron_jobs,
    daemon_sets,
    endpoints,
    quotas,
    scheduler,
    workloads,
)
from kstale.model.resources import Resource


class Rule(NamedTuple):
    duty: Duty
    compare: Compare


RULES = (
    Rule(workloads.REPLICA_SET_PODS, workloads.replica_sets),
    Rule(workloads.DEPLOYMENT_REPLICAS, workloads.deployments),
    Rule(workloads.STATEFUL_SET_PODS, workloads.stateful_sets),
    Rule(daemon_sets.READY_PODS, daemon_sets.ready_pods),
    Rule(daemon_sets.SUITED_NODES, daemon_sets.suited_nodes),
    Rule(workloads.JOB_PODS, workloads.jobs),
    Rule(budgets.HEALTHY_PODS, budgets.healthy_pods),
    Rule(quotas.USED_PODS, quotas.used_pods),
    Rule(endpoints.READY_ENDPOINTS, endpoints.ready_endpoints),
    Rule(endpoints.READY_ADDRESSES, endpoints.ready_addresses),
    Rule(bindings.CLAIMED_VOLUME, bindings.bound_claims),
    Rule(cron_jobs.ACTIVE_JOBS, cron_jobs.active_jobs),
    Rule(scheduler.NEW_PODS, scheduler.new_pods),
    Rule(collector.OWNERLESS_PODS, collector.ownerless_pods),
    Rule(collector.OWNERLESS_REPLICA_SETS, collector.ownerless_replica_sets),
    Rule(workloads.REPLICA_SET_SPEC, workloads.replica_set_specs),
    Rule(workloads.DEPLOYMENT_SPEC, workloads.deployment_specs),
    Rule(workloads.STATEFUL_SET_SPEC, workloads.stateful_set_specs),
    Rule(daemon_sets.SPEC, daemon_sets.specs),
    Rule(workloads.JOB_SPEC, workloads.new_jobs),
    Rule(budgets.SPEC, budgets.specs),
    Rule(quotas.SPEC, quotas.limits),
)
COUNTED = frozenset(rule.duty.subject for rule in RULES)


@functools.cache
def watched_for(resource: Resource) -> tuple[Resource, ...]:
    """Return the types that a type's controller must see to keep its status up to date."""
    duties = (rule.duty for rule in RULES if not rule.duty.answers_by_deleting)
    return tuple(
        dict.fromkeys([resource, *(duty.watched for duty in duties if duty.subject == resource)])
    )


def readers_of(watched: Resource, component: str) -> list[str]:
    """Return the controllers that depend on a component's cache of this type."""
    duties = (rule.duty for rule in RULES if rule.duty.component == component)
    return list(dict.fromkeys(duty.controller for duty in duties if duty.watched == watched))


def disagreement_on(inventory: Inventory, resource: Resource, uid: str) -> Comparison | None:
    """Return the first certain miscount in an object's status. Failed lists give none."""
    for rule in _counting_rules(resource):
        found = inventory.results_of(rule.compare).get(uid)
        if found and found.disagreement and not found.disagreement.may_be_innocent:
            return found
    return None


@functools.cache
def _counting_rules(resource: Resource) -> list[Rule]:
    own = (rule for rule in RULES if rule.duty.subject == resource)
    # `why` has its own, fuller rules for a workload's unobserved spec and for an unscheduled Pod.
    return [
        rule
        for rule in own
        if not rule.duty.answers_by_deleting
        and (not rule.duty.is_about_spec or rule.duty in (budgets.SPEC, quotas.SPEC))
    ]
