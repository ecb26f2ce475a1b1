"""Asking the server, by a dry run, whether it would let finalizers be removed."""

import re
from collections.abc import Iterable

from kstale.finalizers.backends import webhook_cause
from kstale.finalizers.causes import Cause
from kstale.finalizers.evidence import Evidence
from kstale.kube import writing
from kstale.kube.errors import ApiError, RequestError
from kstale.kube.objects import Object, Ref
from kstale.support.parallel import in_parallel
from kstale.support.wording import excerpt

_SAMPLE = 3
_MOST_DRY_RUNS = 200
_REMOVAL = "the removal of its finalizers"


class Refusals:
    """Objects of one type and namespace with the same keys share the verdict of a few of them."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._samples: dict[object, dict[str, Cause | None]] = {}
        self._budget = _MOST_DRY_RUNS

    def try_out(self, objects: Iterable[Object]) -> None:
        chosen = []
        for each in objects:
            sample = self._samples.setdefault(_group(each), {})
            if (
                each.finalizers
                and each.deleting
                and each.uid not in sample
                and len(sample) < _SAMPLE
                and self._budget
            ):
                sample[each.uid], self._budget = None, self._budget - 1
                chosen.append(each)
        for each, error in zip(chosen, in_parallel(self._dry_run, chosen), strict=True):
            self._samples[_group(each)][each.uid] = (
                refusal_in(self._evidence, each, error) if error else None
            )

    def of(self, target: Object) -> Cause | None:
        self.try_out([target])
        sample = self._samples[_group(target)]
        if target.uid in sample:
            return sample[target.uid]
        verdicts = list(sample.values())
        unanimous = len({v and (v.reason, v.object) for v in verdicts}) == 1
        return verdicts[0] if unanimous else None

    def _dry_run(self, target: Object) -> RequestError | None:
        try:
            writing.remove_finalizers(
                self._evidence.cluster.client, target, target.finalizers, dry_run=True
            )
        except RequestError as error:
            return error
        return None


def _group(each: Object) -> object:
    return each.resource, each.namespace, each.finalizers


def refusal_in(evidence: Evidence, target: Object, error: RequestError) -> Cause | None:
    """The refuser, if admission or validation is why a write failed."""
    if not isinstance(error, ApiError):
        return None
    if refuser := admission_cause(evidence, error.message, _REMOVAL):
        return refuser
    if error.code == 422 and error.details.get("causes"):
        command = evidence.commands.kubectl("edit", target.label, namespace=target.namespace)
        return Cause(
            "ValidationFailed",
            target.ref,
            f"validation refuses {_REMOVAL}: {excerpt(error.message)}",
            "Make the object valid first:",
            (command,),
        )
    return None


def admission_cause(evidence: Evidence, text: str, what: str) -> Cause | None:
    if match := re.search(r'failed calling webhook "([^"]+)"', text):
        return webhook_cause(evidence, match[1], what)
    if match := re.search(r'admission webhook "([^"]+)" denied the request:? ?(.*)', text):
        return webhook_cause(evidence, match[1], what, match[2])
    if match := re.search(r"ValidatingAdmissionPolicy '([^']+)'.*?denied request: ?(.*)", text):
        ref = Ref(
            "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", None, match[1], None
        )
        resource = evidence.cluster.resources.of_kind(ref.api_version, ref.kind)
        policy = evidence.named(resource, None, ref.name) if resource else None
        message = f"{ref.label} denies {what}: {excerpt(match[2])}"
        command = evidence.commands.kubectl("get", ref.label, "-o", "yaml")
        return Cause(
            "PolicyDenied",
            policy.ref if policy else ref,
            message,
            "See what the policy demands:",
            (command,),
        )
    return None
