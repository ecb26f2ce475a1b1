"""A workload whose Pods or Jobs the API server refuses."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from kstale.controllers.progress.rules import quotas
from kstale.diagnose.causes import admission
from kstale.diagnose.why.case import SETTLED, Assessment, Case
from kstale.diagnose.why.faults import backends, references, unseen
from kstale.graph.backends import Admission
from kstale.graph.references import Reference, mappings_at
from kstale.model import quantities
from kstale.model.answers import State
from kstale.model.documents import Document, dig, loosely
from kstale.model.findings import Quote, Remedy
from kstale.model.gaps import Missing
from kstale.model.limits import LONGEST_RETRY
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.resources import ACCOUNTS, PRIORITY_CLASSES, QUOTAS, RUNTIME_CLASSES
from kstale.model.support.wording import listing

_MISSING = {
    PRIORITY_CLASSES: r"no PriorityClass with name ([\w.-]+) was found",
    RUNTIME_CLASSES: r'RuntimeClass "([\w.-]+)" not found',
}


def is_a_lost_race(quote: Quote) -> bool:
    """Tell whether a refusal is only a conflict, which the controller retries.

    Pods that are made at the same time compete to update their quota.
    """
    return "the object has been modified; please apply your changes" in quote.text


def _for_a_missing_account(case: Case, name: str) -> Remedy:
    """Advise on a missing ServiceAccount. Its bindings may name one in another namespace."""
    commands, namespace = case.view.commands, case.object.namespace
    advice = "Create the ServiceAccount, or name another:"
    accounts = case.optional.maybe_objects(ACCOUNTS) if name != "default" else []
    if homes := [str(account.namespace) for account in accounts if account.name == name]:
        warning = f"There is one in {listing(homes)}, whose rights a new one here will not have."
        advice = f"{warning} {advice}"
    return Remedy(
        advice, (commands.kubectl("create", "serviceaccount", name, namespace=namespace),)
    )


def refusal(case: Case, predicate: str, quote: Quote) -> Assessment:
    """Explain the refusal in `quote`: a quota, Pod security, something missing, or admission."""
    if is_a_lost_race(quote):
        return _retrying(case, "lost a race with another writer", quote, _time_of(case, quote))
    namespace, commands = case.object.namespace, case.view.commands
    if quota := re.search(r"(?:exceeded|failed) quota: ([\w.-]+)", quote.text):
        return _over_quota(case, predicate, quote, quota[1])
    reason, problem = Reason.CREATE_REFUSED, tuple[str, ...]()
    remedy = case.describe()
    if "violates PodSecurity" in quote.text:
        reason = Reason.POD_SECURITY_REFUSED
        remedy = Remedy(
            "Change the Pod template as it demands. To see the namespace's level:",
            (commands.kubectl("get", f"namespace/{namespace}", "--show-labels"),),
        )
    elif account := re.search(r'serviceaccount "([\w.-]+)" not found', quote.text):
        if isinstance(made := case.optional.object(ACCOUNTS, namespace, account[1]), Object):
            return _retrying(case, "has its ServiceAccount now", quote, made.created)
        reason = Reason.REFERENCE_MISSING
        remedy = _for_a_missing_account(case, account[1])
        problem = (reason, f"serviceaccount/{account[1]} in {namespace}")
    named = ((kind, re.search(words, quote.text)) for kind, words in _MISSING.items())
    classes = [Reference(kind, None, found[1], "uses") for kind, found in named if found]
    below = references.absent(case.optional, classes)
    refuser = admission.admission_cause(
        case.view, quote.text, Admission("CREATE", namespace), "its Pods"
    )
    below += [backends.with_backend(case, refuser)] if refuser else []
    if reason == Reason.CREATE_REFUSED and not below and (full := _quota_without_room(case)):
        return _over_quota(case, predicate, quote, full)
    return case.assessed(
        State.BLOCKED,
        reason,
        predicate,
        remedy,
        quotes=[quote],
        below=below,
        since=_time_of(case, quote),
        problem=problem,
    )


def _quota_without_room(case: Case) -> str | None:
    """Name a quota that one more of a workload's Pods would exceed, whatever the refusal says."""
    needs = defaultdict(Decimal, {"pods": Decimal(1), "count/pods": Decimal(1)})
    containers = mappings_at(case.spec, "template.spec.containers[]")
    for container, side in itertools.product(containers, ("requests", "limits")):
        for name, amount in (dig(container, f"resources.{side}") or {}).items():
            needs[f"{side}.{name}"] += quantities.quantity(str(amount))
    listed = case.optional.maybe(QUOTAS, Document, case.object.namespace) if containers else []
    for quota in listed:
        spec = loosely(quota.spec)
        covers_every_pod = not (dig(spec, "scopes") or dig(spec, "scopeSelector"))
        if covers_every_pod and not _fits(needs, loosely(quota.status)):
            return quota.metadata.name
    return None


def _fits(needs: Mapping[str, Decimal], quota_status: Any) -> bool:
    hard, used = (dig(quota_status, side) or {} for side in ("hard", "used"))
    return all(
        name not in hard
        or quantities.quantity(str(used.get(name))) + amount <= quantities.quantity(str(hard[name]))
        for name, amount in needs.items()
    )


def _over_quota(case: Case, predicate: str, quote: Quote, name: str) -> Assessment:
    namespace, count = case.object.namespace, SETTLED
    found = case.optional.object(QUOTAS, namespace, name)
    quota = case.case_of(found) if isinstance(found, Object) else None
    if isinstance(found, Missing) or (isinstance(quota, Case) and has_room_for(quota, quote.text)):
        # Nothing dates the removal of a quota.
        writes = quota.document.writes if isinstance(quota, Case) else []
        since = max((write.written for write in writes), default=case.now)
        return _retrying(case, f"has room under resourcequota/{name} now", quote, since)
    if isinstance(quota, Case):
        count = wrong_count(quota) or SETTLED
    advice = "Raise the quota, or ask for less. To see what is used:"
    if lacks := "must specify" in quote.text:
        advice = (
            "Set those in the Pod template, or add a LimitRange with defaults. To see the quota:"
        )
    describe = case.view.commands.kubectl("describe", f"resourcequota/{name}", namespace=namespace)
    return case.assessed(
        State.BLOCKED if count.state is State.SETTLED else count.state,
        Reason.QUOTA_EXCEEDED,
        predicate,
        Remedy() if count.causes else Remedy(advice, (describe,)),
        quotes=[quote],
        below=count.causes,
        since=_time_of(case, quote),
        problem=() if lacks else quota_problem(namespace, name),
    )


def _retrying(case: Case, predicate: str, quote: Quote, since: float | None) -> Assessment:
    """Answer that a refusal is over. The controller's complaint stands until it tries again."""
    predicate += ", and its controller tries again within 17 minutes"
    return case.in_progress(predicate, since=since or case.now, limit=LONGEST_RETRY, quotes=[quote])


def _time_of(case: Case, quote: Quote) -> float | None:
    return None if quote.age_seconds is None else case.now - quote.age_seconds


# Checking a quota's refusal against what the quota has now.
#
# The refusal may be out of date, or the quota's own count may be wrong.


def amounts_in(refusal: str, part: str) -> dict[str, Decimal]:
    """Read the amounts in a quota's refusal, as upstream's resourcequota.CheckRequest words it.

    `part` is "requested", "used" or "limited".
    """
    found = re.search(rf"\b{part}: (\S+)", refusal)
    pairs = (pair.partition("=") for pair in found[1].split(",")) if found else ()
    return {name: quantities.quantity(amount) for name, _, amount in pairs if name}


def has_room_for(quota: Case, refusal: str) -> bool:
    """Tell whether the request that a quota once refused would fit now."""
    requested = amounts_in(refusal, "requested")
    return bool(requested) and _fits(requested, quota.status)


def wrong_count(quota: Case) -> Assessment | None:
    """Report a quota that counts Pods which are gone, or has not taken up its new limits."""
    if sure := unseen.miscounted(quota):
        return sure
    found = quota.inventory.results_of(quotas.used_pods).get(quota.object.uid)
    if found is None or found.disagreement is None:
        return None
    if not quota.is_overdue(found.published):
        return quota.too_early(found.disagreement.text)
    findings = quota.tracer.lag.findings if quota.tracer.lag else []
    # With a type that cannot be listed, the controller never gets as far as counting again.
    wedges = (finding for finding in findings if finding.reason == Reason.CONTROLLER_WEDGED)
    if below := [wedge.as_cause_of(quota.object.ref) for wedge in wedges]:
        return quota.assessed(
            State.BLOCKED, Reason.QUOTA_MISCOUNTED, found.disagreement.text, below=below
        )
    return quota.assessed(
        State.BLOCKED,
        Reason.QUOTA_MISCOUNTED,
        f"{found.disagreement.text}: its controller is behind",
        Remedy(
            "Do not raise the quota. Its controller counts again within 5 minutes. To test it:",
            (quota.view.commands.kstale("lag", namespace=quota.object.namespace),),
        ),
    )


def quota_problem(namespace: str | None, name: str) -> tuple[str, ...]:
    """Return the key by which all the refusals of one quota count as one problem."""
    return Reason.QUOTA_EXCEEDED, f"{namespace}/{name}"
