"""A workload whose Pods or Jobs the API server refuses."""

import re

from kstale.diagnose.causes.admission import admission_cause
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.extensions import with_backend
from kstale.diagnose.why.rules.quota_room import has_room_for, wrong_count
from kstale.diagnose.why.rules.references import absent
from kstale.graph.references import Reference
from kstale.graph.webhooks import Admission
from kstale.model.causes import Quote
from kstale.model.gaps import Missing
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import ACCOUNTS, PRIORITY_CLASSES, QUOTAS, RUNTIME_CLASSES

_MISSING = {
    PRIORITY_CLASSES: r"no PriorityClass with name ([\w.-]+) was found",
    RUNTIME_CLASSES: r'RuntimeClass "([\w.-]+)" not found',
}
# A controller backs off for up to 17 minutes, and its complaint stands until it tries again.
_RETRIES = "and its controller tries again within 17 minutes"


def is_a_lost_race(quote: Quote) -> bool:
    """Pods that are made at once compete to update their quota, and the loser tries again."""
    return "the object has been modified; please apply your changes" in quote.text


def refusal(trace: WhyTrace, subject: Subject, predicate: str, quote: Quote) -> Assessment:
    if is_a_lost_race(quote):
        return subject.in_progress("lost a race with another writer, and tries again", [quote])
    namespace, commands = subject.object.namespace, trace.view.commands
    if quota := re.search(r"(?:exceeded|failed) quota: ([\w.-]+)", quote.text):
        return _over_quota(trace, subject, predicate, quote, quota[1])
    reason, problem = Reason.CREATE_REFUSED, tuple[str, ...]()
    remedy = Remedy("See its events:", (subject.kubectl(trace.view, "describe"),))
    if "violates PodSecurity" in quote.text:
        reason = Reason.POD_SECURITY_REFUSED
        remedy = Remedy(
            "Change the Pod template as it demands. To see the namespace's level:",
            (commands.kubectl("get", f"namespace/{namespace}", "--show-labels"),),
        )
    elif account := re.search(r'serviceaccount "([\w.-]+)" not found', quote.text):
        if isinstance(trace.optional.object(ACCOUNTS, namespace, account[1]), Object):
            return subject.in_progress(f"has its ServiceAccount now, {_RETRIES}", [quote])
        reason = Reason.REFERENCE_MISSING
        create = commands.kubectl("create", "serviceaccount", account[1], namespace=namespace)
        remedy = Remedy("Create the ServiceAccount, or name another:", (create,))
        problem = (reason, f"serviceaccount/{account[1]} in {namespace}")
    named = ((kind, re.search(words, quote.text)) for kind, words in _MISSING.items())
    classes = [Reference(kind, None, found[1], "uses") for kind, found in named if found]
    below = absent(trace.optional, classes)
    refuser = admission_cause(trace.view, quote.text, Admission("CREATE", namespace), "its Pods")
    below += [with_backend(trace, refuser)] if refuser else []
    return subject.assessed(
        State.BLOCKED,
        reason,
        predicate,
        remedy,
        quotes=[quote],
        below=below,
        since=_time_of(trace, quote),
        problem=problem,
    )


def quota_problem(namespace: str | None, name: str) -> tuple[str, ...]:
    return Reason.QUOTA_EXCEEDED, f"{namespace}/{name}"


def _over_quota(
    trace: WhyTrace, subject: Subject, predicate: str, quote: Quote, name: str
) -> Assessment:
    namespace, count = subject.object.namespace, SETTLED
    found = trace.optional.object(QUOTAS, namespace, name)
    quota = trace.subject(found) if isinstance(found, Object) else None
    if isinstance(found, Missing) or (
        isinstance(quota, Subject) and has_room_for(quota, quote.text)
    ):
        return subject.in_progress(f"has room under resourcequota/{name} now, {_RETRIES}", [quote])
    if isinstance(quota, Subject):
        count = wrong_count(trace, quota) or SETTLED
    advice = "Raise the quota, or ask for less. To see what is used:"
    if lacks := "must specify" in quote.text:
        advice = (
            "Set those in the Pod template, or add a LimitRange with defaults. To see the quota:"
        )
    describe = trace.view.commands.kubectl("describe", f"resourcequota/{name}", namespace=namespace)
    return subject.assessed(
        State.BLOCKED if count.state is State.SETTLED else count.state,
        Reason.QUOTA_EXCEEDED,
        predicate,
        Remedy() if count.causes else Remedy(advice, (describe,)),
        quotes=[quote],
        below=count.causes,
        since=_time_of(trace, quote),
        problem=() if lacks else quota_problem(namespace, name),
    )


def _time_of(trace: WhyTrace, quote: Quote) -> float | None:
    return None if quote.age_seconds is None else trace.now - quote.age_seconds
