"""An object that is named in a spec, and does not exist or is not ready."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.diagnose.why.case import Assessment, Case, worst_of
from kstale.diagnose.why.faults.containers import unready_since
from kstale.graph.references import (
    MOUNTED_CLAIMS,
    POD_SPEC_FIELDS,
    Reference,
    ephemeral_claims,
    is_missing,
    look_up,
    mappings_at,
    references_in,
)
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Finding, Quote, Remedy
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.resources import CLAIMS, CONFIG_MAPS, PODS, SECRETS, Resource
from kstale.model.support.errors import KstaleError
from kstale.model.support.spelling import Names
from kstale.model.support.wording import listing

# The words of the kubelet's makeEnvironmentVariables.
_NO_SUCH_KEY = re.compile(r"couldn't find key ([\w.-]+) in (Secret|ConfigMap) [\w-]+/([\w.-]+)")
# The words of apimachinery's NewNotFound, for a type that has an API group.
_NOT_FOUND = re.compile(r'(\w+\.[\w.-]+) "([\w.-]+)" not found')


def absent(view: View, references: Iterable[Reference]) -> list[Finding]:
    """Return a cause for each of these references whose object does not exist."""
    return [
        does_not_exist(view, reference) for reference in references if is_missing(view, reference)
    ]


def absent_if_readable(case: Case, references: Iterable[Reference]) -> list[Finding]:
    """Like `absent`, but a type that cannot be read is only a note.

    Many users who may read a namespace may not read its Secrets, or cluster-wide classes.
    """
    wanted = list(references)
    for reference in wanted:
        if isinstance(look_up(case.optional, reference), Gap):
            case.note(f"Could not check that {reference.ref} exists.")
    return absent(case.optional, wanted)


def does_not_exist(view: View, reference: Reference) -> Finding:
    """Report a missing object, with the nearest name that does exist."""
    resource, optional = reference.resource, view.shared(View.with_own_gaps)
    served = view.resources.find(resource.group, resource.plural)
    ref = reference._replace(resource=served or resource).ref
    close = (
        optional.shared(_names_of, served, reference.namespace).nearest(ref.name)
        if served
        else None
    )
    kind = resource.plural if resource.built_in else resource.name
    return Finding(
        Reason.REFERENCE_MISSING,
        ref,
        f"{ref.label} does not exist" + (f" (the nearest name is {close})" if close else ""),
        Remedy(
            "Create it, or correct the name. To see those that exist:",
            (view.commands.kubectl("get", kind, namespace=reference.namespace),),
        ),
    )


def in_the_wrong_scope(case: Case, quotes: Sequence[Quote]) -> tuple[Finding, ...]:
    """Explain a "not found" for an object that exists as the cluster-wide twin of its kind.

    Many operators have such pairs, like Issuer and ClusterIssuer, and default to the first.
    """
    namespace, served = case.object.namespace, case.view.resources
    for kind, name in (found for quote in quotes for found in _NOT_FOUND.findall(quote.text)):
        try:
            wanted = served.resolve(kind)
        except KstaleError:
            continue
        twin = served.of_kind(wanted.api_version, f"Cluster{wanted.kind}")
        if not (twin and namespace):
            continue
        other = case.optional.object(twin, None, name)
        own = case.optional.object(wanted, namespace, name)
        # A dump seldom proves that something is absent. There the controller's word has to do.
        is_absent = isinstance(own, Missing) or (isinstance(own, Gap) and case.view.is_frozen)
        if isinstance(other, Object) and is_absent:
            ref = Reference(wanted, namespace, name, "uses").ref
            remedy = Remedy(
                f"If that is the one that you mean, set the reference's kind to {twin.kind}. "
                "To see what made the reference:",
                (
                    case.view.commands.kstale(
                        "owners", "tree", case.label, "--up", namespace=namespace
                    ),
                ),
            )
            headline = f"{ref.label} was not found, but there is a {twin.kind} of that name"
            return (Finding(Reason.REFERENCE_MISSING, ref, headline, remedy),)
    return ()


def _names_of(view: View, resource: Resource, namespace: str | None) -> Names:
    return Names(obj.name for obj in view.maybe_objects(resource, namespace))


# The Secrets, ConfigMaps and claims that a Pod waits for.


def needs_of(case: Case, *, only_claims: bool = False) -> list[Reference]:
    """Return every object that a Pod's spec names."""
    pod, fields = case.object, [MOUNTED_CLAIMS] if only_claims else POD_SPEC_FIELDS
    named = references_in(case.spec, fields, pod.namespace)
    return named + ephemeral_claims(pod.name, case.spec, pod.namespace)


def claims_of(pod: Case) -> list[Case]:
    """Return those of a Pod's claims that exist and can be read."""
    found = (look_up(pod.view, reference) for reference in needs_of(pod, only_claims=True))
    cases = (pod.case_of(claim) for claim in found if isinstance(claim, Object))
    return [claim for claim in cases if isinstance(claim, Case)]


def exclusive_holders(pod: Case, mode: str) -> list[tuple[Case, Case]]:
    """Return each of a Pod's claims with only this access mode, and each other Pod using it."""
    exclusive = [claim for claim in claims_of(pod) if dig(claim.spec, "accessModes") == [mode]]
    if not (exclusive and pod.inventory.has_pods):
        return []
    found = []
    for claim in exclusive:
        for user in pod.inventory.users_of_claim(pod.object.namespace, claim.object.name):
            if user.spec.node_name and user.metadata.uid != pod.object.uid:
                holder = pod.view.object(PODS, pod.object.namespace, user.metadata.name)
                found.append((claim, pod.case_of(holder) if isinstance(holder, Object) else None))
    return [(claim, holder) for claim, holder in found if isinstance(holder, Case)]


def _mounted_volumes(pod_spec: Any) -> list[dict[str, Any]]:
    """Return the volumes that some container mounts. The kubelet skips the others."""
    mounted = {
        mount.get("name")
        for containers in ("containers", "initContainers")
        for mounts in ("volumeMounts", "volumeDevices")
        for mount in mappings_at(pod_spec, f"{containers}[].{mounts}[]")
    }
    volumes = mappings_at(pod_spec, "volumes[]")
    # Nearly every Pod mounts its token, so one with no mount at all has had them cut from a dump.
    return [volume for volume in volumes if volume.get("name") in mounted or not mounted]


def _still_needed(pod: Case, *, is_set_up: bool) -> list[Reference]:
    """Return what a Pod on a Node has yet to get."""
    spec = pod.spec | {"volumes": [] if is_set_up else _mounted_volumes(pod.spec)}
    return needs_of(replace(pod, spec=spec))


def required_by(template: Any, namespace: str | None) -> list[Reference]:
    """Return what must exist in its namespace before a Pod with this spec can start."""
    spec = template | {"volumes": _mounted_volumes(template)} if isinstance(template, dict) else {}
    return [
        reference
        for reference in references_in(spec, POD_SPEC_FIELDS, namespace)
        if reference.namespace and not reference.optional and reference.verb != "pulls-with"
    ]


def lacking(case: Case, is_set_up: bool = False, *, only_claims: bool = False) -> Assessment | None:
    """Report a Secret, ConfigMap or claim that a Pod needs, and that is missing or in trouble.

    `is_set_up` says that its volumes are mounted already. The scheduler needs `only_claims`.
    """
    types = (CLAIMS,) if only_claims else (CLAIMS, SECRETS, CONFIG_MAPS)
    named = (
        needs_of(case, only_claims=True)
        if only_claims
        else _still_needed(case, is_set_up=is_set_up)
    )
    needed = [
        reference
        for reference in named
        if reference.resource in types and not reference.optional and reference.verb != "pulls-with"
    ]
    if missing := absent(case.view, needed):
        predicate = f"waits for {listing(cause.object.label for cause in missing)}"
        since = unready_since(case)
        return case.assessed(State.BLOCKED, Reason.WAITING, predicate, below=missing, since=since)
    claims = (
        case.view.object(CLAIMS, reference.namespace, reference.name)
        for reference in needed
        if reference.resource == CLAIMS
    )
    worst = worst_of(case.assess(claim) for claim in claims if isinstance(claim, Object))
    return None if worst.state is State.SETTLED else case.waits_for(worst, "waits for a claim")


def lacking_a_key(case: Case, quote: Quote) -> Assessment | None:
    """Report a missing key of a Secret or ConfigMap.

    This goes by the kubelet's message, since kstale never reads a Secret's keys.
    """
    if not (found := _NO_SUCH_KEY.search(quote.text)):
        return None
    key, kind, name = found.groups()
    resource, namespace = SECRETS if kind == "Secret" else CONFIG_MAPS, case.object.namespace
    ref = Reference(resource, namespace, name, "uses").ref
    remedy = Remedy(
        "Add it, or correct the key in the Pod template. To see those that it has:",
        (case.view.commands.kubectl("describe", ref.label, namespace=namespace),),
    )
    cause = Finding(
        Reason.KEY_MISSING,
        ref,
        f"{ref.label} had no key {key} when the kubelet last looked",
        remedy,
        problem=(Reason.KEY_MISSING, str(ref), key),
    )
    return case.assessed(
        State.BLOCKED,
        Reason.WAITING,
        f"waits for {ref.label}",
        quotes=[quote],
        below=[cause],
        since=unready_since(case),
    )
