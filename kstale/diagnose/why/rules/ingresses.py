"""The rule for an Ingress."""

from kstale.controllers.progress import activity
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case, worst_of
from kstale.diagnose.why.faults import backends, children, references
from kstale.graph.references import INGRESS_BACKENDS, INGRESS_CLASS, INGRESS_SECRETS, references_in
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import Document, dig, loosely, mappings_in
from kstale.model.findings import Quote, Remedy
from kstale.model.gaps import Gap
from kstale.model.limits import LONGEST_START
from kstale.model.reasons import Reason
from kstale.model.statuses import Tone, tone_of
from kstale.model.support.clock import format_duration
from kstale.model.support.wording import listing

# A controller publishes an address, and an issuer a certificate, within a few minutes.
TIME_TO_SET_UP = 300
_CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_BACKENDS = "ingress.kubernetes.io/backends"
_IS_THE_DEFAULT = "ingressclass.kubernetes.io/is-default-class"


@registry.rule(
    resources.INGRESSES,
    reads={
        resources.INGRESSES: """
            spec.ingressClassName
            spec.defaultBackend.service.port.name spec.defaultBackend.service.port.number
            spec.rules[].http.paths[].backend.service.port.name
            spec.rules[].http.paths[].backend.service.port.number
            status.loadBalancer.ingress[].ip status.loadBalancer.ingress[].hostname
        """,
        resources.INGRESS_CLASSES: "",
    },
)
def ingress(case: Case) -> Assessment:
    """Judge an Ingress by its backends, its certificates, its class and its address."""
    content, namespace = {"spec": case.spec}, case.object.namespace
    parts = [backends.by_backends(case, INGRESS_BACKENDS)]
    if secrets := references.absent_if_readable(
        case, references_in(content, [INGRESS_SECRETS], namespace)
    ):
        parts.append(without_a_certificate(case, Assessment(State.BLOCKED, (*secrets,))))
    entries = mappings_in(dig(case.status, "loadBalancer.ingress"))
    addresses = [str(entry.get("hostname") or entry.get("ip")) for entry in entries]
    classes = references.absent_if_readable(case, references_in(content, [INGRESS_CLASS], None))
    if classes and not addresses:
        missing = backends.missing_for_now(case, classes)
        parts.append(case.waits_for(missing, "is served by no controller", down=True))
    elif classes:
        # Some controllers go by the name alone.
        case.note(f"{case.label} has an address, though {classes[0].headline}.")
    worst = worst_of(parts)
    if worst.is_trouble or worst.state is State.PROGRESSING:
        return worst
    if addresses:
        own = backends.refused_change(case) or _fails_its_health_check(case)
    else:
        own = _without_an_address(case)
    if own or worst.causes:
        return worst_of([worst, own] if own else [worst])
    return Assessment(State.SETTLED, decided_by=Quote("status.loadBalancer", listing(addresses)))


def without_a_certificate(case: Case, missing: Assessment) -> Assessment:
    """Report missing TLS Secrets. An object that names an issuer gets a few minutes first."""
    # An issuer's request for the certificate belongs to the object, and says what holds it up.
    if case.document.annotations("*issuer") and (request := children.owned(case)).is_trouble:
        return case.waits_for(request, "lacks a certificate")
    is_young = case.age < TIME_TO_SET_UP
    is_being_issued = is_young and case.document.annotations("*issuer")
    state = State.PROGRESSING if is_being_issued else backends.missing_for_now(case, []).state
    return case.waits_for(Assessment(state, missing.causes), "lacks a certificate")


def _fails_its_health_check(case: Case) -> Assessment | None:
    """Doubt an Ingress whose controller calls a backend unhealthy, though its Pods are ready.

    An Ingress has no conditions, so that is in an annotation. It can be ten minutes out of date.
    """
    report = case.document.annotations(_BACKENDS).get(_BACKENDS, "")
    by_backend = loosely(report)
    states = map(str, by_backend.values()) if isinstance(by_backend, dict) else ()
    if tone_of(" ".join(filter(str.isidentifier, states))) not in (Tone.BAD, Tone.UNMET):
        return None
    quotes = [Quote(f"annotation {_BACKENDS}", report)]
    predicate = "has ready Pods, but its load balancer last found a backend unhealthy"
    if case.now - case.spec_written <= LONGEST_START:
        return case.too_early(predicate, quotes)
    advice = (
        "Its health check may ask for another path or port than the Pods serve. "
        "If they have only just recovered, this passes. For more:"
    )
    doubt = case.assessed(
        State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, case.describe(advice), quotes=quotes
    )
    return doubt.as_lead()


def _without_an_address(case: Case) -> Assessment:
    describe = (case.kubectl("describe"),)
    if warnings := backends.standing_warning(case):
        remedy = Remedy("See its events:", describe)
        return case.assessed(
            State.BLOCKED, Reason.NO_ADDRESS, "has no address", remedy, quotes=warnings
        )
    if case.age < TIME_TO_SET_UP:
        return case.too_early("waits for an address")
    look = (case.view.commands.kubectl("get", resources.INGRESS_CLASSES.plural),)
    age = format_duration(case.age)
    # Some controllers publish no address, so its lack is a fault only with further evidence.
    if neglect := _no_class_takes_it(case) or _others_have_one(case):
        predicate, advice = neglect
        return case.assessed(
            State.IGNORED,
            Reason.NO_ADDRESS,
            f"has had no address for {age}: {predicate}",
            Remedy(advice, look),
            since=case.last_written or case.spec_written,
            down=True,
        )
    advice = "Some controllers publish none. See whether one serves its class:"
    if not _class_of(case.document):
        advice = "It names no class, so it may be that no controller takes it. To see the classes:"
    predicate = "has not been given an address by any controller"
    doubt = case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, Remedy(advice, look))
    return doubt if _class_of(case.document) else doubt.as_lead()


def _class_of(ingress: Document) -> str:
    named = dig(loosely(ingress.spec), "ingressClassName")
    return named or ingress.annotations(_CLASS_ANNOTATION).get(_CLASS_ANNOTATION, "")


def _no_class_takes_it(case: Case) -> tuple[str, str] | None:
    """Return what is wrong and the advice, if neither its own class nor a default one exists."""
    # A controller that takes it all the same says so. An issuer of certificates is no such one.
    said = (event for event in case.history if not activity.is_a_bystander(event.reporter))
    if any("Certificate" not in event.reason for event in said):
        return None
    classes = case.optional.bodies(resources.INGRESS_CLASSES, Document)
    if isinstance(classes, Gap) or case.view.is_partial(resources.INGRESS_CLASSES):
        return None
    own = _class_of(case.document)
    defaults = (one for one in classes if "true" in one.annotations(_IS_THE_DEFAULT).values())
    if any(one.metadata.name == own for one in classes) if own else any(defaults):
        return None
    if not classes:
        return "the cluster has no IngressClass", "Install an ingress controller. To check:"
    names = listing((one.metadata.name for one in classes), 6)
    advice = f"Set its ingressClassName to one that exists ({names}). To see them:"
    lack = (
        f"its class {own} does not exist" if own else "it names no class, and none is the default"
    )
    return lack, advice


def _others_have_one(case: Case) -> tuple[str, str] | None:
    """Return what is wrong and the advice, if its class does publish addresses."""
    name = _class_of(case.document)
    others = case.optional.maybe(resources.INGRESSES, Document, case.object.namespace)
    served = (one for one in others if dig(loosely(one.status), "loadBalancer.ingress"))
    if name and any(_class_of(one) == name for one in served):
        advice = "Its controller has passed it over, and its log should say why. To see which:"
        return f"others of the class {name} have one", advice
    return None
