"""A workload whose Pods the API server refuses."""

import re

from kstale.causes.admission import admission_cause
from kstale.links.webhooks import Admission
from kstale.model.causes import Quote
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.why.assessment import Assessment, State, Subject, WhyTrace


def refusal(trace: WhyTrace, subject: Subject, predicate: str, quote: Quote) -> Assessment:
    namespace, commands = subject.object.namespace, trace.view.commands
    reason, advice = Reason.CREATE_REFUSED, "Clear what it reports. For more:"
    fix = subject.kubectl(trace.view, "describe")
    if quota := re.search(r"(?:exceeded|failed) quota: ([\w.-]+)", quote.text):
        reason, advice = (
            Reason.QUOTA_EXCEEDED,
            "Raise the quota, or ask for less. To see what is used:",
        )
        fix = commands.kubectl("describe", f"resourcequota/{quota[1]}", namespace=namespace)
    elif "violates PodSecurity" in quote.text:
        reason = Reason.POD_SECURITY_REFUSED
        advice = "Change the Pod template as it demands. To see the namespace's level:"
        fix = commands.kubectl("get", f"namespace/{namespace}", "--show-labels")
    elif account := re.search(r'serviceaccount "([\w.-]+)" not found', quote.text):
        reason, advice = Reason.REFERENCE_MISSING, "Create the ServiceAccount, or name another:"
        fix = commands.kubectl("create", "serviceaccount", account[1], namespace=namespace)
    refuser = admission_cause(trace.view, quote.text, Admission("CREATE", namespace), "its Pods")
    return subject.assessed(
        State.BLOCKED,
        reason,
        predicate,
        Remedy(advice, (fix,)),
        quotes=[quote],
        below=[refuser] if refuser else [],
    )
