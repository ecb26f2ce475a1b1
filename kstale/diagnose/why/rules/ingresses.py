"""An Ingress: its class, its certificates, its backends, and its address."""

from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace, worst_of
from kstale.diagnose.why.rules.addresses import refused_change, standing_warning
from kstale.diagnose.why.rules.backends import by_backends, missing_for_now
from kstale.diagnose.why.rules.references import absent_if_readable
from kstale.graph.references import references_in
from kstale.graph.traffic import INGRESS_BACKENDS, INGRESS_CLASS, INGRESS_SECRETS
from kstale.model.causes import Quote
from kstale.model.documents import dig, mappings_in
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import INGRESS_CLASSES
from kstale.model.support.wording import listing

# A controller publishes an address, and an issuer a certificate, within a few minutes.
TIME_TO_SET_UP = 300


def ingress(trace: WhyTrace, subject: Subject) -> Assessment:
    content, namespace = {"spec": subject.spec}, subject.object.namespace
    parts = [by_backends(trace, subject, INGRESS_BACKENDS)]
    if secrets := absent_if_readable(trace, references_in(content, [INGRESS_SECRETS], namespace)):
        parts.append(without_a_certificate(trace, subject, Assessment(State.BLOCKED, (*secrets,))))
    entries = mappings_in(dig(subject.status, "loadBalancer.ingress"))
    addresses = [str(each.get("hostname") or each.get("ip")) for each in entries]
    classes = absent_if_readable(trace, references_in(content, [INGRESS_CLASS], None))
    if classes and not addresses:
        missing = missing_for_now(trace, subject, classes)
        parts.append(subject.waits_for(missing, "is served by no controller", down=True))
    elif classes:
        # Some controllers go by the name alone.
        trace.notes.add(f"{subject.label} has an address, though {classes[0].headline}.")
    worst = worst_of(parts)
    if worst.is_trouble or worst.state is State.PROGRESSING:
        return worst
    own = refused_change(trace, subject) if addresses else _without_an_address(trace, subject)
    if own or worst.causes:
        return worst_of([worst, own] if own else [worst])
    return Assessment(State.SETTLED, decided_by=Quote("status.loadBalancer", listing(addresses)))


def without_a_certificate(trace: WhyTrace, subject: Subject, missing: Assessment) -> Assessment:
    is_young = subject.age(trace.now) < TIME_TO_SET_UP
    is_being_issued = is_young and subject.document.annotations("*issuer")
    state = State.PROGRESSING if is_being_issued else missing_for_now(trace, subject, []).state
    return subject.waits_for(Assessment(state, missing.causes), "lacks a certificate")


def _without_an_address(trace: WhyTrace, subject: Subject) -> Assessment:
    describe = (subject.kubectl(trace.view, "describe"),)
    if warnings := standing_warning(trace, subject.object):
        remedy = Remedy("See its events:", describe)
        return subject.assessed(
            State.BLOCKED, Reason.NO_ADDRESS, "has no address", remedy, quotes=warnings
        )
    if subject.age(trace.now) < TIME_TO_SET_UP:
        return subject.in_progress("waits for an address")
    advice = "Some controllers publish none. See whether one serves its class:"
    if not dig(subject.spec, "ingressClassName"):
        advice = "It names no class, so it may be that no controller takes it. To see the classes:"
    classes = trace.view.commands.kubectl("get", INGRESS_CLASSES.plural)
    predicate = "has not been given an address by any controller"
    return subject.assessed(
        State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, Remedy(advice, (classes,))
    )
