"""The Gateway API: what a Gateway or a route names, and then what its controller says."""

from collections.abc import Sequence
from dataclasses import replace

from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace, worst_of
from kstale.diagnose.why.rules.backends import by_backends, missing_for_now
from kstale.diagnose.why.rules.ingresses import without_a_certificate
from kstale.diagnose.why.rules.references import absent_if_readable
from kstale.diagnose.why.rules.statuses import by_status
from kstale.diagnose.why.rules.unseen import controllers_words
from kstale.graph.references import look_up, references_in
from kstale.graph.traffic import GATEWAY_CLASS, GATEWAY_SECRETS, ROUTE_BACKENDS, ROUTE_PARENTS
from kstale.model.documents import dig, mappings_in
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.why import State
from kstale.model.statuses import condition_named

_OF_A_MISSING_OBJECT = ("BackendNotFound", "InvalidCertificateRef", "PortNotFound")


def gateway(trace: WhyTrace, subject: Subject) -> Assessment:
    content, parts = {"spec": subject.spec}, []
    if classes := absent_if_readable(trace, references_in(content, [GATEWAY_CLASS], None)):
        missing = missing_for_now(trace, subject, classes)
        parts.append(subject.waits_for(missing, "is served by no controller", down=True))
    named = references_in(content, [GATEWAY_SECRETS], subject.object.namespace)
    if secrets := absent_if_readable(trace, named):
        parts.append(without_a_certificate(trace, subject, Assessment(State.BLOCKED, (*secrets,))))
    return _with_its_status(trace, subject, parts, explains_status=bool(parts))


def route(trace: WhyTrace, subject: Subject) -> Assessment:
    parents = references_in({"spec": subject.spec}, [ROUTE_PARENTS], subject.object.namespace)
    missing = absent_if_readable(trace, parents)
    found = (look_up(trace.optional, each) for each in parents)
    present = (each for each in found if isinstance(each, Object) and _is_out(trace, each))
    broken = [each for each in map(trace.as_part, present) if each.is_trouble]
    is_cut_off = len(missing) + len(broken) == len(parents)
    broken += [missing_for_now(trace, subject, missing)] if missing else []
    parts = [by_backends(trace, subject, [ROUTE_BACKENDS])]
    if broken:
        parts.append(subject.waits_for(worst_of(broken), "lacks its Gateway", down=is_cut_off))
    is_refused = condition_named(subject.status, "Accepted").get("status") == "False"
    standing = _with_its_status(
        trace, subject, parts, explains_status=bool(broken) or not is_refused
    )
    answered, named = (
        len(mappings_in(dig(*each)))
        for each in ((subject.status, "parents"), (subject.spec, "parentRefs"))
    )
    if standing.state is State.SETTLED and answered < named:
        predicate = f"has an answer from only {answered} of its {named} parents"
        return subject.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate)
    return standing


def _is_out(trace: WhyTrace, gateway: Object) -> bool:
    """One bad listener leaves a Gateway programmed, and its other routes served."""
    found = trace.subject(gateway)
    status = found.status if isinstance(found, Subject) else None
    return condition_named(status, "Programmed").get("status") != "True"


def _with_its_status(
    trace: WhyTrace, subject: Subject, parts: Sequence[Assessment], *, explains_status: bool
) -> Assessment:
    """Its controller reports a bad reference too, and that is the same fault."""
    worst = worst_of(parts)
    resolved = condition_named(subject.status, "ResolvedRefs")
    is_resolved = resolved.get("status") != "False"
    is_about_another = not is_resolved and resolved.get("reason") not in _OF_A_MISSING_OBJECT
    if worst.state in (State.SETTLED, State.UNKNOWN) or is_about_another or not explains_status:
        return worst_of([by_status(trace, subject), worst])
    quotes = [] if is_resolved else controllers_words(trace, subject)[:1]
    first, *others = worst.causes
    return replace(worst, causes=(first.quoting([q for q in quotes if q.text]), *others))
