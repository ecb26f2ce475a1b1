"""The rules for the Gateway API's Gateways and routes."""

from collections.abc import Sequence

from msgspec.structs import replace

from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case, worst_of
from kstale.diagnose.why.faults import backends, references, unseen
from kstale.diagnose.why.rules import any_type, ingresses
from kstale.graph.references import (
    GATEWAY_CLASS,
    GATEWAY_SECRETS,
    GATEWAYS,
    ROUTE_BACKENDS,
    ROUTE_PARENTS,
    ROUTES,
    look_up,
    references_in,
)
from kstale.model import statuses
from kstale.model.answers import State
from kstale.model.documents import dig, mappings_in
from kstale.model.objects import Object
from kstale.model.reasons import Reason

_OF_A_MISSING_OBJECT = ("BackendNotFound", "InvalidCertificateRef", "PortNotFound")


@registry.rule(GATEWAYS, reads={GATEWAYS: "spec.gatewayClassName"}, reads_the_status=True)
def gateway(case: Case) -> Assessment:
    """Judge a Gateway by whether its class and certificates exist, and then by its status."""
    content, parts = {"spec": case.spec}, []
    if classes := references.absent_if_readable(
        case, references_in(content, [GATEWAY_CLASS], None)
    ):
        missing = backends.missing_for_now(case, classes)
        parts.append(case.waits_for(missing, "is served by no controller", down=True))
    named = references_in(content, [GATEWAY_SECRETS], case.object.namespace)
    if secrets := references.absent_if_readable(case, named):
        parts.append(ingresses.without_a_certificate(case, Assessment(State.BLOCKED, (*secrets,))))
    return _with_its_status(case, parts, explains_status=bool(parts))


@registry.rule(
    *ROUTES, reads=dict.fromkeys(ROUTES, "spec.rules[].backendRefs[].port"), reads_the_status=True
)
def route(case: Case) -> Assessment:
    """Judge a route by its Gateways and backends, and then by its status."""
    parents = references_in({"spec": case.spec}, [ROUTE_PARENTS], case.object.namespace)
    missing = references.absent_if_readable(case, parents)
    found = (look_up(case.optional, reference) for reference in parents)
    present = (obj for obj in found if isinstance(obj, Object) and _is_out(case, obj))
    broken = [assessment for assessment in map(case.assess, present) if assessment.is_trouble]
    is_cut_off = len(missing) + len(broken) == len(parents)
    broken += [backends.missing_for_now(case, missing)] if missing else []
    parts = [backends.by_backends(case, [ROUTE_BACKENDS])]
    if broken:
        parts.append(case.waits_for(worst_of(broken), "lacks its Gateway", down=is_cut_off))
    is_refused = case.condition("Accepted").get("status") == "False"
    standing = _with_its_status(case, parts, explains_status=bool(broken) or not is_refused)
    answered, named = (
        len(mappings_in(dig(*listed_at)))
        for listed_at in ((case.status, "parents"), (case.spec, "parentRefs"))
    )
    if standing.state is State.SETTLED and answered < named:
        predicate = f"has an answer from only {answered} of its {named} parents"
        return case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate)
    return standing


def _is_out(case: Case, gateway: Object) -> bool:
    """Tell whether a Gateway serves no route at all. With one bad listener it serves the rest."""
    found = case.case_of(gateway)
    status = found.status if isinstance(found, Case) else None
    return statuses.condition_named(status, "Programmed").get("status") != "True"


def _with_its_status(
    case: Case, parts: Sequence[Assessment], *, explains_status: bool
) -> Assessment:
    """Combine the faults that kstale found with those that the status reports.

    If both are about the same missing object, the controller's message is only quoted.
    """
    worst = worst_of(parts)
    resolved = case.condition("ResolvedRefs")
    is_resolved = resolved.get("status") != "False"
    is_about_another = not is_resolved and resolved.get("reason") not in _OF_A_MISSING_OBJECT
    if worst.state in (State.SETTLED, State.UNKNOWN) or is_about_another or not explains_status:
        return worst_of([any_type.by_status(case), worst])
    quotes = [] if is_resolved else unseen.controllers_words(case)[:1]
    first, *others = worst.causes
    return replace(
        worst, causes=(first.quoting([quote for quote in quotes if quote.text]), *others)
    )
