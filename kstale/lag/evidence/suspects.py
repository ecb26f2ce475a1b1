"""Finding what may hold a controller back. This runs only once something is stale."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from kstale.cluster.metrics import samples
from kstale.cluster.view import View
from kstale.controllers.progress.activity import Activity
from kstale.controllers.progress.comparison import Duty
from kstale.controllers.progress.outcomes import Progress, Wait
from kstale.graph import backends
from kstale.lag.evidence.strain import Span
from kstale.model import shapes
from kstale.model.controllers import CONTROLLER_MANAGER, SCHEDULER, Controller
from kstale.model.decoding import Shape
from kstale.model.findings import Finding, Remedy
from kstale.model.gaps import Gap
from kstale.model.objects import Identity, Object, Ref
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Evidence, Row
from kstale.model.resources import (
    DEFINITIONS,
    DEPLOYMENTS,
    FLOW_SCHEMAS,
    JOBS,
    LEASES,
    PODS,
    PRIORITY_LEVELS,
    REPLICA_SETS,
    Resource,
)
from kstale.model.support.wording import count, excerpt

_MOST_NAMESPACES = 5
_WRITES = {"CREATE": "new", "UPDATE": "change to a", "DELETE": "delete of a"}
_FAILED_CALL = re.compile(r'failed calling webhook "([^"]+)"')


# The smallest level that Kubernetes ships, catch-all, has 2% of the shares.
_TINY_SHARE = 0.01
# An operator that exits on losing its Lease is restarted within five minutes.
_CRASH_LOOP = 10 * 60


class Gatekeeper(Struct, frozen=True):
    """A webhook that intercepts a write which a controller must make to do its work."""

    configuration: Ref
    webhook: shapes.Webhook
    request: str
    """Such as "each new Pod in shop"."""
    wait: Wait
    admission_seconds: float = 0
    """How long a new Pod in that namespace took to be admitted."""
    backend_problem: Finding | None = None
    has_failed: bool = False
    """Whether an Event on the waiting object says that a call to this webhook failed."""


def gatekeepers(view: View, progress: Progress) -> dict[Duty, list[Gatekeeper]]:
    """Return, for each overdue duty, the webhooks that intercept the writes it needs."""
    found: dict[Duty, list[Gatekeeper]] = {}
    activity = view.shared(Activity)
    for duty, outcome in progress.outcomes.items():
        by_place = {
            wait.object.namespace: wait for wait in outcome.overdue if _writes_owed(duty, wait)
        }
        for place, wait in list(by_place.items())[:_MOST_NAMESPACES]:
            waiting = Object(duty.subject, place, wait.object.name, wait.object.uid or "")
            for operation, resource in _writes_owed(duty, wait):
                for ref, hook in backends.webhooks_before(view, operation, resource, place):
                    recent = (
                        event
                        for event in activity.events(waiting)
                        if event.time > progress.now - 60
                    )
                    failed = {
                        name for event in recent for name in _FAILED_CALL.findall(event.message)
                    }
                    makes_pods = (operation, resource) == ("CREATE", PODS)
                    gatekeeper = Gatekeeper(
                        ref,
                        hook,
                        f"each {_WRITES[operation]} {resource.kind} in {place}",
                        wait,
                        progress.admission_seconds.get(place, 0) if makes_pods else 0,
                        backends.service_problem(view, hook.client_config.service),
                        hook.name in failed,
                    )
                    found.setdefault(duty, []).append(gatekeeper)
    return found


def _writes_owed(duty: Duty, wait: Wait) -> list[tuple[str, Resource]]:
    if duty.answers_by_deleting:
        return [("DELETE", duty.subject)]
    if duty.subject == DEPLOYMENTS and duty.is_about_spec:
        return [("CREATE", REPLICA_SETS), ("UPDATE", REPLICA_SETS)]
    if wait.disagreement.wants_pods:
        return [("CREATE", PODS)]
    # The Job controller removes its finalizer from each Pod that ends.
    return [("UPDATE", PODS)] if duty.subject == JOBS else []


def why_unlistable(view: View, gap: Gap) -> Finding:
    if known := backends.conversion_cause(view, gap) or backends.dropped_version_cause(view, gap):
        return known
    definition = Ref(DEFINITIONS.api_version, DEFINITIONS.kind, None, gap.resource, None)
    message = f"listing {gap.resource} fails: {excerpt(gap.message)}"
    return Finding(
        Reason.UNREADABLE,
        definition,
        message,
        Remedy("", (view.commands.kubectl("describe", definition.label),)),
    )


class Flow(Struct, frozen=True):
    """A FlowSchema that matches a controller's requests, and its priority level."""

    schema: Ref
    level: Ref
    shares: int
    all_shares: int


def routes_by_component(view: View, stale: Sequence[Row]) -> dict[str, list[Flow]]:
    """Return the priority levels that each stale component's requests go to."""
    routes: dict[str, list[Flow]] = {}
    for row in stale:
        callers = []
        if row.component in (CONTROLLER_MANAGER, SCHEDULER):
            # With --use-service-account-credentials, each controller has its own ServiceAccount.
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


# Whether the API server's Priority and Fairness holds a controller's requests back.
#
# The FlowSchemas say which priority level a controller's requests go to, and anyone who may read
# can see that. Only the API server's metrics show that the level is full.


class _Subject(Shape, frozen=True):
    user: Identity | None = None
    group: Identity | None = None
    service_account: Identity | None = None


class _ResourceRule(Shape, frozen=True):
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()

    def covers(self, resource: Resource) -> bool:
        in_group = not {resource.group, "*"}.isdisjoint(self.api_groups)
        return in_group and not {resource.plural, "*"}.isdisjoint(self.resources)


class _Rule(Shape, frozen=True):
    subjects: tuple[_Subject, ...] = ()
    resource_rules: tuple[_ResourceRule, ...] | None = None


class _SchemaSpec(Shape, frozen=True):
    priority_level_configuration: Identity = Identity()
    matching_precedence: int = 1000
    rules: tuple[_Rule, ...] | None = None


class _Schema(Shape, frozen=True):
    metadata: Identity
    spec: _SchemaSpec = _SchemaSpec()


class _Limits(Shape, frozen=True):
    nominal_concurrency_shares: int = 30


class _LevelSpec(Shape, frozen=True):
    limited: _Limits | None = None


class _Level(Shape, frozen=True):
    metadata: Identity
    spec: _LevelSpec = _LevelSpec()


class Caller(NamedTuple):
    """A user, or with a namespace a ServiceAccount."""

    name: str
    namespace: str | None = None

    def is_named_by(self, subject: _Subject) -> bool:
        user, groups = self.name, {"*", "system:authenticated"}
        if self.namespace:
            user = f"system:serviceaccount:{self.namespace}:{self.name}"
            groups |= {"system:serviceaccounts", f"system:serviceaccounts:{self.namespace}"}
        if account := subject.service_account:
            return account.namespace == self.namespace and account.name in ("*", self.name)
        if subject.group:
            return subject.group.name in groups
        return subject.user is not None and subject.user.name in ("*", user)


class Throttle(Struct, frozen=True):
    route: Flow
    proof: str | None
    """What the API server's metrics show. If None, the throttling is only likely."""


def routes_of(view: View, callers: Sequence[Caller], types: Sequence[Resource]) -> list[Flow]:
    """Return the limited priority levels for these callers' requests to the types and Leases.

    This follows upstream's flowcontrol.matchesFlowSchema, but ignores verbs and namespaces.
    """
    view = view.with_own_gaps()
    schemas, levels = view.bodies(FLOW_SCHEMAS, _Schema), view.bodies(PRIORITY_LEVELS, _Level)
    if isinstance(schemas, Gap) or isinstance(levels, Gap):
        return []
    by_name = {level.metadata.name: level for level in levels}
    total = sum(
        level.spec.limited.nominal_concurrency_shares for level in levels if level.spec.limited
    )
    usable = [
        schema for schema in schemas if schema.spec.priority_level_configuration.name in by_name
    ]
    usable.sort(key=lambda schema: (schema.spec.matching_precedence, schema.metadata.name))
    routes = []
    for caller in callers:
        for resource in (*types, LEASES):
            schema = next((schema for schema in usable if _matches(schema, caller, resource)), None)
            level = by_name[schema.spec.priority_level_configuration.name] if schema else None
            if schema and level and level.spec.limited:
                shares = level.spec.limited.nominal_concurrency_shares
                refs = schema.metadata.ref(FLOW_SCHEMAS), level.metadata.ref(PRIORITY_LEVELS)
                routes.append(Flow(*refs, shares, total))
    return list(dict.fromkeys(routes))


def judge_routes(routes: Sequence[Flow], server: Span | None) -> Throttle | None:
    """Return the route on which a troubled controller is throttled, if any.

    Without the API server's metrics, a level with a tiny share counts as likely.
    """
    for route in routes:
        if server is not None:
            if proof := _proof(route, server):
                return Throttle(route, proof)
        elif route.shares < _TINY_SHARE * route.all_shares:
            return Throttle(route, None)
    return None


def caller_of(operator: Controller, now: float) -> Caller | None:
    """Return the ServiceAccount that an operator calls the API server as.

    Return None if throttling cannot explain its trouble, as it has not run lately or lacks rights.
    """
    workload, lease = operator.workload, operator.lease
    if (
        workload is None
        or operator.scaled_to_zero
        or (operator.is_broken and not operator.has_stopped)
    ):
        return None
    if not workload.ready and not (lease and now - lease.renewed < _CRASH_LOOP):
        return None
    return Caller(workload.account.name, workload.account.namespace)


def _matches(schema: _Schema, caller: Caller, resource: Resource) -> bool:
    return any(
        any(map(caller.is_named_by, rule.subjects))
        and any(resource_rule.covers(resource) for resource_rule in rule.resource_rules or ())
        for rule in schema.spec.rules or ()
    )


def _proof(route: Flow, server: Span) -> str | None:
    schema, level = route.schema.name, route.level.name
    rejected = int(server.latest(samples.REJECTED, schema))
    seats = server.latest(samples.SEATS, level)
    is_full = server.latest(samples.SEATS_TAKEN, level) >= max(seats, 1)
    if server.rise(samples.REJECTED, schema) or (rejected and is_full):
        return f"The API server has rejected {count(rejected, 'request')} there."
    queued = [
        scrape.totals.get((samples.IN_QUEUE, schema), 0) for scrape in (server.first, server.last)
    ]
    if min(queued) and is_full:
        waiting = count(int(queued[-1]), "request waits", "requests wait")
        return f"Every seat there is taken, and {waiting}."
    return None
