"""Finding what would refuse the removal of a finalizer: a webhook, a policy or validation.

A controller that is refused looks just like one that does nothing. So kstale tries the removal
itself, as a server-side dry run, and reads the refusal.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.diagnose.causes.live import DryRun
from kstale.graph.backends import Admission, is_called_for, webhook_cause, webhooks
from kstale.model.failures import Rejection
from kstale.model.findings import Finding, Remedy
from kstale.model.gaps import Missing
from kstale.model.objects import Object, Ref
from kstale.model.reasons import Reason
from kstale.model.reports.finalizers import LiveAnswers
from kstale.model.resources import MUTATING_WEBHOOKS, NAMESPACES
from kstale.model.support.wording import ends_of, excerpt

REFUSAL_REASONS = (
    Reason.WEBHOOK_UNAVAILABLE,
    Reason.WEBHOOK_DENIED,
    Reason.WEBHOOK_MUTATES,
    Reason.POLICY_DENIED,
    Reason.VALIDATION_FAILED,
)
FORBIDDEN_CHANGE = re.compile(
    r"immutable|may not change|may not be changed|updates to [\w. ]* are forbidden"
)
_SAMPLE = 3
_MOST_DRY_RUNS = 200
_REMOVAL = "the removal of its finalizers"


def find_refusals(view: View, objects: Iterable[Object], dry_run: DryRun) -> LiveAnswers:
    """Try the removal as a dry run, and return the refusals.

    Of the objects with the same type, namespace and finalizers, only a few are tried. If those are
    all refused in the same way, the rest are assumed to be too.
    """
    groups: dict[Hashable, list[Object]] = defaultdict(list)
    for obj in objects:
        if obj.deleting and obj.finalizers:
            groups[obj.resource, obj.namespace, obj.finalizers].append(obj)
    tried = [obj for group in groups.values() for obj in group[:_SAMPLE]][:_MOST_DRY_RUNS]
    findings = LiveAnswers()
    refusals = findings.refusals
    for obj, rejection in zip(tried, dry_run(tried), strict=True):
        if rejection and (cause := refusal_in(view, obj, rejection)):
            refusals[obj.uid] = cause
        elif rejection is None and obj.namespace:
            namespace = view.with_own_gaps().object(NAMESPACES, None, obj.namespace)
            findings.writes_need_no_namespace |= isinstance(namespace, Missing)
    for group in groups.values():
        sample = [refusals[obj.uid] for obj in group[:_SAMPLE] if obj.uid in refusals]
        if (
            len(sample) == _SAMPLE
            and len({(finding.reason, finding.object) for finding in sample}) == 1
        ):
            message = f"{sample[0].message} (judging by {_SAMPLE} objects like it)"
            inferred = replace(sample[0], headline=message, inferred=True)
            refusals.update((obj.uid, inferred) for obj in group[_SAMPLE:])
    return findings


def refusal_in(view: View, target: Object, rejection: Rejection) -> Finding | None:
    """Explain a failed write, if admission or validation is why it failed."""
    request = Admission("UPDATE", target.namespace, target)
    if refuser := admission_cause(view, rejection.message, request, _REMOVAL):
        return refuser
    if not rejection.invalid:
        return None
    # The patch changes nothing but finalizers, so a forbidden change is another's doing.
    if FORBIDDEN_CHANGE.search(rejection.message) and (
        mutator := _mutator(view, request, rejection)
    ):
        return mutator
    return Finding(
        Reason.VALIDATION_FAILED,
        target.ref,
        f"validation refuses {_REMOVAL}: {excerpt(rejection.message)}",
        Remedy(
            "Make the object valid first:",
            (view.commands.kubectl("edit", target.label, namespace=target.namespace),),
        ),
    )


def _mutator(view: View, request: Admission, rejection: Rejection) -> Finding | None:
    """Blame the mutating webhooks that are called for this request, if there are any."""
    called = (
        ref
        for ref, webhook in webhooks(view)
        if ref.kind == MUTATING_WEBHOOKS.kind and is_called_for(view, webhook, request)
    )
    suspects = list(dict.fromkeys(called))
    if not suspects:
        return None
    names = " or ".join(ref.label for ref in suspects)
    return Finding(
        Reason.WEBHOOK_MUTATES,
        suspects[0],
        f"{names} edits a field that may not change, which fails {_REMOVAL}: "
        f"{excerpt(rejection.message)}",
        Remedy(
            "Make the webhook leave updates alone, or objects that are being deleted:",
            tuple(view.commands.kubectl("get", ref.label, "-o", "yaml") for ref in suspects),
        ),
    )


def admission_cause(view: View, text: str, request: Admission, what: str) -> Finding | None:
    """Name the webhook or policy in a refusal's text. `what` describes the refused request."""
    if match := re.search(r'failed calling webhook "([^"]+)"', text):
        return webhook_cause(view, match[1], request, what)
    if match := re.search(r'admission webhook "([^"]+)" denied the request:? ?(.*)', text):
        return webhook_cause(view, match[1], request, what, match[2])
    denial = (
        r"ValidatingAdmissionPolicy '([^']+)'(?: with binding '([^']+)')?.*?denied request: ?(.*)"
    )
    if match := re.search(denial, text):
        return _policy_cause(view, match[1], match[2], match[3], what)
    return None


def _policy_cause(
    view: View, name: str, binding_name: str | None, denial: str, what: str
) -> Finding:
    policy = _admission_object(view, "ValidatingAdmissionPolicy", name)
    binding = (
        _admission_object(view, "ValidatingAdmissionPolicyBinding", binding_name)
        if binding_name
        else None
    )
    through = f", through {binding.label}," if binding else ""
    cause = Finding(
        Reason.POLICY_DENIED,
        policy,
        f"{policy.label}{through} denies {what}: {ends_of(denial)}",
        Remedy(
            "See what the policy demands:",
            (view.commands.kubectl("get", policy.label, "-o", "yaml"),),
        ),
    )
    if not (binding and "no params found" in denial):
        return cause
    missing = Finding(
        Reason.POLICY_PARAMETER_MISSING,
        binding,
        f"the parameter of {binding.label} is gone, and its parameterNotFoundAction is Deny",
        Remedy(
            "Bring the parameter back, or remove the binding. This shows which it names:",
            (view.commands.kubectl("get", binding.label, "-o", "yaml"),),
        ),
    )
    return replace(cause, causes=(missing,))


def _admission_object(view: View, kind: str, name: str) -> Ref:
    ref = Ref("admissionregistration.k8s.io/v1", kind, None, name, None)
    resource = view.resources.of_kind(ref.api_version, kind)
    found = view.object(resource, None, name) if resource else None
    return found.ref if isinstance(found, Object) else ref
