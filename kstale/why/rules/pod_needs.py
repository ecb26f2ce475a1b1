"""The Secrets, ConfigMaps and claims that a Pod waits for."""

from kstale.links.references import POD_SPEC_FIELDS, Reference, ephemeral_claims, references_in
from kstale.model.causes import Cause
from kstale.model.gaps import Missing
from kstale.model.objects import Object, Ref
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.resources import CLAIMS, CONFIG_MAPS, SECRETS
from kstale.support.wording import listing
from kstale.why.assessment import Assessment, State, Subject, WhyTrace, worst_of


def needs_of(subject: Subject) -> list[Reference]:
    pod = subject.object
    named = references_in(subject.spec, POD_SPEC_FIELDS, pod.namespace)
    return named + ephemeral_claims(pod.name, subject.spec, pod.namespace)


def lacking(trace: WhyTrace, subject: Subject, *, only_claims: bool = False) -> Assessment | None:
    """Something that it cannot start without."""
    types = (CLAIMS,) if only_claims else (CLAIMS, SECRETS, CONFIG_MAPS)
    needed = [
        each
        for each in needs_of(subject)
        if each.resource in types and not each.optional and each.verb != "pulls-with"
    ]
    if missing := absent(trace, needed):
        names = listing(cause.object.label for cause in missing)
        return subject.assessed(
            State.BLOCKED, Reason.WAITING, f"waits for {names}", below=missing[:1]
        )
    claims = (
        trace.view.object(CLAIMS, r.namespace, r.name) for r in needed if r.resource == CLAIMS
    )
    worst = worst_of(trace.as_part(claim) for claim in claims if isinstance(claim, Object))
    return None if worst.state is State.SETTLED else subject.waits_for(worst, "waits for a claim")


def absent(trace: WhyTrace, references: list[Reference]) -> list[Cause]:
    causes = []
    for each in references:
        resource = each.resource
        if isinstance(trace.view.object(resource, each.namespace, each.name), Missing):
            ref = Ref(resource.api_version, resource.kind, each.namespace, each.name, None)
            others = trace.view.commands.kubectl("get", resource.plural, namespace=each.namespace)
            advice = "Create it, or correct the name. To see those that exist:"
            message = f"{ref.label} does not exist"
            causes.append(Cause(Reason.REFERENCE_MISSING, ref, message, Remedy(advice, (others,))))
    return causes
