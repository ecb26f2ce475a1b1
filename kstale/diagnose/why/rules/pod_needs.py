"""The Secrets, ConfigMaps and claims that a Pod waits for."""

import re

from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace, worst_of
from kstale.diagnose.why.rules.claims import claim
from kstale.diagnose.why.rules.references import absent
from kstale.graph.references import POD_SPEC_FIELDS, Reference, ephemeral_claims, references_in
from kstale.model.causes import Cause, Quote
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import CLAIMS, CONFIG_MAPS, SECRETS
from kstale.model.support.wording import listing

LONGEST_START = 600
"""The default deadline of a rollout. Until then, a failing probe is part of starting."""
# The words of the kubelet's makeEnvironmentVariables.
_NO_SUCH_KEY = re.compile(r"couldn't find key ([\w.-]+) in (Secret|ConfigMap) [\w-]+/([\w.-]+)")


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


def lacking_a_key(trace: WhyTrace, subject: Subject, quote: Quote) -> Assessment | None:
    """By the kubelet's word, since kstale reads no Secret's keys."""
    if not (found := _NO_SUCH_KEY.search(quote.text)):
        return None
    key, kind, name = found.groups()
    resource, namespace = SECRETS if kind == "Secret" else CONFIG_MAPS, subject.object.namespace
    ref = Reference(resource, namespace, name, "uses").ref
    remedy = Remedy(
        "Add it, or correct the key in the Pod template. To see those that it has:",
        (trace.view.commands.kubectl("describe", ref.label, namespace=namespace),),
    )
    cause = Cause(
        Reason.KEY_MISSING,
        ref,
        f"{ref.label} had no key {key} when the kubelet last looked",
        remedy,
        problem=(Reason.KEY_MISSING, str(ref), key),
    )
    return subject.assessed(
        State.BLOCKED,
        Reason.WAITING,
        f"waits for {ref.label}",
        quotes=[quote],
        below=[cause],
        since=subject.object.created,
    )


def without_a_volume(trace: WhyTrace, subject: Subject) -> Assessment | None:
    """For a Pod that the scheduler has found no volume for. Its claims only say that they wait."""
    named = (each for each in needs_of(subject) if each.resource == CLAIMS)
    found = (trace.view.object(CLAIMS, each.namespace, each.name) for each in named)
    claims = (trace.subject(each) for each in found if isinstance(each, Object))
    worst = worst_of(claim(trace, c, is_wanted=True) for c in claims if isinstance(c, Subject))
    return subject.waits_for(worst, "waits for a claim") if worst.is_trouble else None
