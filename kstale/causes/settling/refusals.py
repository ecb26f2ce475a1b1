"""A workload whose Pods the API server refuses."""

import re

from kstale.causes.admission import admission_cause
from kstale.causes.settling.standing import Follow, Standing, State, Subject
from kstale.links.webhooks import Admission
from kstale.model.causes import Quote


def refusal(trace: Follow, subject: Subject, predicate: str, quote: Quote) -> Standing:
    namespace, commands = subject.object.namespace, trace.view.commands
    reason, advice = "CreateRefused", "Clear what it reports. For more:"
    fix = subject.kubectl(trace.view, "describe")
    if quota := re.search(r"(?:exceeded|failed) quota: ([\w.-]+)", quote.text):
        reason, advice = "QuotaExceeded", "Raise the quota, or ask for less. To see what is used:"
        fix = commands.kubectl("describe", f"resourcequota/{quota[1]}", namespace=namespace)
    elif "violates PodSecurity" in quote.text:
        reason = "PodSecurityRefused"
        advice = "Change the Pod template as it demands. To see the namespace's level:"
        fix = commands.kubectl("get", f"namespace/{namespace}", "--show-labels")
    elif account := re.search(r'serviceaccount "([\w.-]+)" not found', quote.text):
        reason, advice = "ReferenceMissing", "Create the ServiceAccount, or name another:"
        fix = commands.kubectl("create", "serviceaccount", account[1], namespace=namespace)
    refuser = admission_cause(trace.view, quote.text, Admission("CREATE", namespace), "its Pods")
    return subject.stands(
        State.BLOCKED,
        reason,
        predicate,
        advice=advice,
        fix=(fix,),
        quotes=[quote],
        below=[refuser] if refuser else [],
    )
