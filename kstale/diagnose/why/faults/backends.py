"""Following an Ingress, a route or a webhook to the Services and addresses that it needs."""

from collections.abc import Iterable, Iterator

from kstale.controllers.progress import activity
from kstale.diagnose.causes.quotes import quote_event
from kstale.diagnose.why.case import (
    SETTLED,
    Assessment,
    Case,
    unreadable,
    without_the_silent,
    worst_of,
)
from kstale.diagnose.why.faults import references
from kstale.diagnose.why.faults.serving import serving
from kstale.graph.references import NameField, Reference, look_up, mappings_at
from kstale.model.answers import State
from kstale.model.documents import dig, mappings_in
from kstale.model.findings import Finding, Quote, Remedy, deepened, roots_of
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.resources import SERVICES
from kstale.model.support.wording import count, listing

Port = int | str | None


def by_backends(case: Case, fields: Iterable[NameField]) -> Assessment:
    """Judge an object by the Services that these fields of its spec name."""
    backends = list(dict.fromkeys(_named_by(case, fields)))
    assessments = [_backend(case, *backend) for backend in backends]
    worst = worst_of(without_the_silent(assessments))
    working = sum(assessment.decided_by is not None for assessment in assessments)
    if worst.state is not State.SETTLED:
        failing = sum(
            assessment.state not in (State.SETTLED, State.UNKNOWN) for assessment in assessments
        )
        predicate = f"cannot use {failing} of its {count(len(backends), 'backend')}"
        predicate = predicate if working else "has no working backend"
        predicate = predicate if failing else "has a backend that could not be checked"
        return case.waits_for(worst, predicate, down=bool(failing) and not working)
    idle = [
        ref.ref.label
        for (ref, _), assessment in zip(backends, assessments, strict=True)
        if not assessment.decided_by
    ]
    if idle and working:
        case.note(f"{case.label} has no Pod behind {listing(idle)}.")
    if working or not idle:
        return worst
    below = [cause for assessment in assessments for cause in assessment.causes][:1]
    predicate = f"has no Pod behind {listing(idle)}, which may be meant"
    return case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, below=below)


def _named_by(case: Case, fields: Iterable[NameField]) -> Iterator[tuple[Reference, Port]]:
    for field in fields:
        path, _, name = field.path.rpartition(".")
        for holder in mappings_at({"spec": case.spec}, path):
            port = holder.get("port")
            port = (port.get("number") or port.get("name")) if isinstance(port, dict) else port
            own = NameField(field.verb, field.target, name)
            for reference in own.references(holder, case.object.namespace):
                if not reference.optional:
                    yield reference, port if isinstance(port, int | str) else None


def _backend(case: Case, reference: Reference, port: Port) -> Assessment:
    found = look_up(case.view, reference)
    if isinstance(found, Gap):
        return unreadable(case.object, str(reference.ref))
    if isinstance(found, Missing):
        return missing_for_now(case, [references.does_not_exist(case.view, reference)])
    service = case.case_of(found)
    if found.deleting or isinstance(service, Assessment):
        return case.assess(found)
    ports = mappings_in(dig(service.spec, "ports"))
    used = [
        declared_port
        for declared_port in ports
        if port in (None, declared_port.get("port"), declared_port.get("name"))
    ]
    # Its other ports and its own load balancer are nothing to this route.
    standing = serving(service, used)
    if used or not ports or dig(service.spec, "type") == "ExternalName":
        return standing
    offered = (f"{port.get('port')} ({port.get('name', '')})".removesuffix(" ()") for port in ports)
    cause = Finding(
        Reason.PORT_MISSING,
        found.ref,
        f"{found.label} has no port {port}, only {listing(offered, 6)}",
        Remedy("Name one of the Service's ports:", (case.kubectl("edit"),)),
        problem=(Reason.PORT_MISSING, str(found), str(port)),
    )
    return worst_of([Assessment(State.BLOCKED, (cause,)), standing])


def missing_for_now(case: Case, missing: list[Finding]) -> Assessment:
    """Report missing objects, once the one that names them is older than the threshold.

    Until then, they may still come later in the same manifest.
    """
    is_late = case.is_overdue("missing", case.object.created)
    return Assessment(State.BLOCKED if is_late else State.PROGRESSING, tuple(missing))


def with_backend(case: Case, cause: Finding) -> Finding:
    """Extend a cause that ends at a Service with no endpoints, to why its Pods are not ready."""

    def below(root: Finding) -> tuple[Finding, ...]:
        ref = root.object
        if root.reason != Reason.SERVICE_UNREADY:
            return ()
        service = case.optional.object(SERVICES, ref.namespace, ref.name)
        found = case.tracer.in_passing(service) if isinstance(service, Object) else SETTLED
        # With no Pods at all, the product may be gone, and the advice for that is already here.
        goes_on = all(cause.object != ref for cause in roots_of(found.causes).values())
        deeper = tuple(cause for top in found.causes for cause in top.causes)
        return deeper if found.is_trouble and goes_on else ()

    return deepened(cause, below)


# A Service's load balancer, or an Ingress, whose controller keeps failing.
#
# Neither type has conditions, so the controller's Events are the only evidence.


def standing_warning(case: Case, *, since: float = 0, repeats: int = 1) -> list[Quote]:
    """Quote the controller's latest Event, if that is a warning.

    It must be newer than `since`, and have come `repeats` times. One that repeats must be recent.
    Events such as EnsuringLoadBalancer are skipped, since one comes before every try.
    """
    said = [
        event
        for event in (case.events if repeats > 1 else case.history)
        if not (activity.is_a_bystander(event.reporter) or event.reason.startswith("Ensuring"))
    ]
    stands = said and said[0].type != "Normal" and said[0].time >= since
    return [quote_event(said[0], case.now)] if stands and said[0].repeats >= repeats else []


def refused_change(case: Case) -> Assessment | None:
    """Report an object that still has its address, though every try to update it fails."""
    written = case.spec_written
    if not (quotes := standing_warning(case, since=written, repeats=2)):
        return None
    remedy = case.describe()
    predicate = "has an address, but its controller keeps failing on it"
    return case.assessed(State.BLOCKED, Reason.CONTROLLER_FAILING, predicate, remedy, quotes=quotes)
