"""From an Ingress or a route to its Services, their ports, and their Pods."""

from collections.abc import Iterable, Iterator

from kstale.links.references import NameField, Reference, look_up, mappings_at
from kstale.model.causes import Cause
from kstale.model.documents import dig, mappings_in
from kstale.model.gaps import Gap, Missing
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.support.wording import count, listing
from kstale.why.assessment import (
    Assessment,
    State,
    Subject,
    WhyTrace,
    judged,
    unreadable,
    worst_of,
)
from kstale.why.rules.references import does_not_exist

Port = int | str | None


def by_backends(trace: WhyTrace, subject: Subject, fields: Iterable[NameField]) -> Assessment:
    backends = list(dict.fromkeys(_named_by(subject, fields)))
    assessments = [_backend(trace, subject, *each) for each in backends]
    for (reference, _), each in zip(backends, assessments, strict=True):
        if each.state is State.UNKNOWN and not each.is_unread:
            trace.notes.add(f"Could not tell whether {reference.ref} has anything behind it.")
    failing = sum(each.state not in (State.SETTLED, State.UNKNOWN) for each in assessments)
    is_down = failing == len(backends)
    predicate = f"cannot use {failing} of its {count(len(backends), 'backend')}"
    predicate = "has no working backend" if is_down else predicate
    worst = worst_of(judged(assessments))
    return subject.waits_for(worst, predicate if failing else "has backends", down=is_down)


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
    service, standing = trace.subject(found), trace.as_part(found)
    ports = mappings_in(dig(service.spec, "ports")) if isinstance(service, Subject) else []
    has_port = any(port in (each.get("port"), each.get("name")) for each in ports)
    if port is None or has_port or not ports:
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
