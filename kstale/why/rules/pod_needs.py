"""The Secrets, ConfigMaps and claims that a Pod waits for."""

from kstale.links.references import POD_SPEC_FIELDS, Reference, ephemeral_claims, references_in
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.resources import CLAIMS, CONFIG_MAPS, SECRETS
from kstale.support.wording import listing
from kstale.why.assessment import Assessment, State, Subject, WhyTrace, worst_of
from kstale.why.rules.claims import claim
from kstale.why.rules.references import absent

LONGEST_START = 600
"""The default deadline of a rollout. Until then, a failing probe is part of starting."""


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
    if missing := absent(trace.view, needed):
        predicate = f"waits for {listing(cause.object.label for cause in missing)}"
        since = subject.object.created
        return subject.assessed(
            State.BLOCKED, Reason.WAITING, predicate, below=missing, since=since
        )
    claims = (
        trace.view.object(CLAIMS, r.namespace, r.name) for r in needed if r.resource == CLAIMS
    )
    worst = worst_of(trace.as_part(each) for each in claims if isinstance(each, Object))
    return None if worst.state is State.SETTLED else subject.waits_for(worst, "waits for a claim")


def without_a_volume(trace: WhyTrace, subject: Subject) -> Assessment | None:
    """For a Pod that the scheduler has found no volume for. Its claims only say that they wait."""
    named = (each for each in needs_of(subject) if each.resource == CLAIMS)
    found = (trace.view.object(CLAIMS, each.namespace, each.name) for each in named)
    claims = (trace.subject(each) for each in found if isinstance(each, Object))
    worst = worst_of(claim(trace, c, is_wanted=True) for c in claims if isinstance(c, Subject))
    return subject.waits_for(worst, "waits for a claim") if worst.is_trouble else None
