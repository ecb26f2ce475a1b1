"""What would refuse the removal of a finalizer: a webhook, a policy or validation."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from kstale.causes.backends import webhook_cause
from kstale.cluster.view import View
from kstale.model.causes import Cause
from kstale.model.failures import Rejection
from kstale.model.objects import Object, Ref
from kstale.support.wording import excerpt

REFUSAL_REASONS = ("WebhookUnavailable", "WebhookDenied", "PolicyDenied", "ValidationFailed")
_SAMPLE = 3
_MOST_DRY_RUNS = 200
_REMOVAL = "the removal of its finalizers"

DryRun = Callable[[Sequence[Object]], Sequence[Rejection | None]]
"""Asks a live server whether it would let each object's finalizers be removed."""


def find_refusals(view: View, objects: Iterable[Object], dry_run: DryRun) -> dict[str, Cause]:
    """By UID. Of the objects of one type and namespace with the same keys, a few are tried."""
    groups: dict[Hashable, list[Object]] = defaultdict(list)
    for each in objects:
        if each.deleting and each.finalizers:
            groups[each.resource, each.namespace, each.finalizers].append(each)
    tried = [each for group in groups.values() for each in group[:_SAMPLE]][:_MOST_DRY_RUNS]
    refusals = {}
    for each, rejection in zip(tried, dry_run(tried), strict=True):
        if rejection and (cause := refusal_in(view, each, rejection)):
            refusals[each.uid] = cause
    for group in groups.values():
        sample = [refusals[each.uid] for each in group[:_SAMPLE] if each.uid in refusals]
        if len(sample) == _SAMPLE and len({(c.reason, c.object) for c in sample}) == 1:
            message = f"{sample[0].message} (judging by {_SAMPLE} objects like it)"
            inferred = replace(sample[0], message=message, inferred=True)
            refusals.update((each.uid, inferred) for each in group[_SAMPLE:])
    return refusals


def refusal_in(view: View, target: Object, rejection: Rejection) -> Cause | None:
    """The refuser, if admission or validation is why a write failed."""
    if refuser := admission_cause(view, rejection.message, _REMOVAL):
        return refuser
    if not rejection.invalid:
        return None
    return Cause(
        "ValidationFailed",
        target.ref,
        f"validation refuses {_REMOVAL}: {excerpt(rejection.message)}",
        advice="Make the object valid first:",
        fix=(view.commands.kubectl("edit", target.label, namespace=target.namespace),),
    )


def admission_cause(view: View, text: str, what: str) -> Cause | None:
    if match := re.search(r'failed calling webhook "([^"]+)"', text):
        return webhook_cause(view, match[1], what)
    if match := re.search(r'admission webhook "([^"]+)" denied the request:? ?(.*)', text):
        return webhook_cause(view, match[1], what, match[2])
    if match := re.search(r"ValidatingAdmissionPolicy '([^']+)'.*?denied request: ?(.*)", text):
        ref = Ref(
            "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", None, match[1], None
        )
        resource = view.resources.of_kind(ref.api_version, ref.kind)
        policy = view.object(resource, None, ref.name) if resource else None
        message = f"{ref.label} denies {what}: {excerpt(match[2])}"
        command = view.commands.kubectl("get", ref.label, "-o", "yaml")
        return Cause(
            "PolicyDenied",
            policy.ref if isinstance(policy, Object) else ref,
            message,
            "See what the policy demands:",
            (command,),
        )
    return None
