"""From an Ingress or a route to its Services, their ports, and their Pods."""

from collections.abc import Iterable, Iterator

from kstale.diagnose.why.assessment import (
    Assessment,
    Subject,
    WhyTrace,
    judged,
    unreadable,
    worst_of,
)
from kstale.diagnose.why.rules.references import does_not_exist
from kstale.diagnose.why.rules.services import serving
from kstale.graph.references import NameField, Reference, look_up, mappings_at
from kstale.model.causes import Cause
from kstale.model.documents import dig, mappings_in
from kstale.model.gaps import Gap, Missing
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.support.wording import count, listing

Port = int | str | None


def by_backends(trace: WhyTrace, subject: Subject, fields: Iterable[NameField]) -> Assessment:
    backends = list(dict.fromkeys(_named_by(subject, fields)))
    assessments = [_backend(trace, subject, *each) for each in backends]
    worst = worst_of(judged(assessments))
    working = sum(each.decided_by is not None for each in assessments)
    if worst.state is not State.SETTLED:
        failing = sum(each.state not in (State.SETTLED, State.UNKNOWN) for each in assessments)
        predicate = f"cannot use {failing} of its {count(len(backends), 'backend')}"
        predicate = predicate if working else "has no working backend"
        predicate = predicate if failing else "has a backend that could not be checked"
        return subject.waits_for(worst, predicate, down=bool(failing) and not working)
    idle = [
        ref.ref.label for (ref, _), a in zip(backends, assessments, strict=True) if not a.decided_by
    ]
    if idle and working:
        trace.notes.add(f"{subject.label} has no Pod behind {listing(idle)}.")
    if working or not idle:
        return worst
    below = [cause for each in assessments for cause in each.causes][:1]
    predicate = f"has no Pod behind {listing(idle)}, which may be meant"
    return subject.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, below=below)


def _named_by(subject: Subject, fields: Iterable[NameField]) -> Iterator[tuple[Reference, Port]]:
    for field in fields:
        path, _, name = field.path.rpartition(".")
        for holder in mappings_at({"spec": subject.spec}, path):
            port = holder.get("port")
            port = (port.get("number") or port.get("name")) if isinstance(port, dict) else port
            own = NameField(field.verb, field.target, name)
            for each in own.references(holder, subject.object.namespace):
                if not each.optional:
                    yield each, port if isinstance(port, int | str) else None


def _backend(trace: WhyTrace, subject: Subject, reference: Reference, port: Port) -> Assessment:
    found = look_up(trace.view, reference)
    if isinstance(found, Gap):
        return unreadable(subject.object, str(reference.ref))
    if isinstance(found, Missing):
        return missing_for_now(trace, subject, [does_not_exist(trace.view, reference)])
    service = trace.subject(found)
    if found.deleting or isinstance(service, Assessment):
        return trace.as_part(found)
    ports = mappings_in(dig(service.spec, "ports"))
    used = [each for each in ports if port in (None, each.get("port"), each.get("name"))]
    # Its other ports and its own load balancer are nothing to this route.
    standing = serving(trace, service, used)
    if used or not ports or dig(service.spec, "type") == "ExternalName":
        return standing
    offered = (f"{each.get('port')} ({each.get('name', '')})".removesuffix(" ()") for each in ports)
    cause = Cause(
        Reason.PORT_MISSING,
        found.ref,
        f"{found.label} has no port {port}, only {listing(offered, 6)}",
        Remedy("Name one of the Service's ports:", (subject.kubectl(trace.view, "edit"),)),
        problem=(Reason.PORT_MISSING, str(found), str(port)),
    )
    return worst_of([Assessment(State.BLOCKED, (cause,)), standing])


def missing_for_now(trace: WhyTrace, subject: Subject, missing: list[Cause]) -> Assessment:
    """What it names may come later in the same manifest."""
    is_late = trace.is_overdue(subject.object, "missing", subject.object.created)
    return Assessment(State.BLOCKED if is_late else State.PROGRESSING, tuple(missing))
