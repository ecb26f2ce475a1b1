"""The rule for a CertificateSigningRequest."""

from kstale.cluster.view import View
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Remark, Remedy
from kstale.model.gaps import Missing
from kstale.model.limits import LONGEST_START
from kstale.model.reasons import Reason
from kstale.model.resources import NODES, Resource
from kstale.model.summaries import Summary
from kstale.model.support.clock import format_duration, parse_time

REQUESTS = Resource(
    "certificates.k8s.io", "v1", "certificatesigningrequests", "CertificateSigningRequest", False
)
NOT_APPROVED = "NotApproved"
# What goes wrong on a Node whose request nobody approves, by the request's signer.
_OF_A_KUBELET = {
    "kubernetes.io/kubelet-serving": "logs, exec and metrics of that Node fail",
    "kubernetes.io/kube-apiserver-client-kubelet": "that Node cannot join, or will drop out",
}


@registry.rule(
    REQUESTS,
    reads={REQUESTS: "spec.signerName spec.username status.certificate?"},
    reasons=[NOT_APPROVED],
)
def signing_request(case: Case) -> Assessment:
    """Judge a request by whether it has had its answer. A denial is an answer too."""
    if dig(case.status, "certificate"):
        return Assessment(State.SETTLED, decided_by=Remark("status.certificate", "is issued"))
    if denied := case.condition("Denied"):
        return Assessment(State.SETTLED, decided_by=case.quote(denied))
    if failed := case.condition("Failed"):
        quotes = [case.quote(failed)]
        return case.assessed(
            State.BLOCKED, Reason.REPORTS_FAILURE, "was not signed", case.describe(), quotes=quotes
        )
    if approved := case.condition("Approved"):
        since = parse_time(approved.get("lastTransitionTime"))
        return case.in_progress("waits to be signed", since=since, limit=LONGEST_START)
    signer = str(dig(case.spec, "signerName"))
    look = (case.view.commands.kubectl("get", REQUESTS.plural),)
    if signer not in _OF_A_KUBELET:
        remedy = Remedy("That may be for a person to do. To see the requests:", look)
        return case.assessed(State.PAUSED, Reason.PAUSED, "waits to be approved", remedy)
    if excuse := _no_longer_needed(case):
        return Assessment(State.SETTLED, decided_by=Remark("it is not needed", excuse))
    if case.age < LONGEST_START:
        return case.too_early("waits to be approved")
    return case.assessed(
        State.IGNORED,
        NOT_APPROVED,
        f"has waited {format_duration(case.age)} for approval, as {signer}",
        Remedy(
            f"Without a certificate, {_OF_A_KUBELET[signer]}. Run an approver, or check who asks "
            "and approve it yourself. To see the requests:",
            look,
        ),
        since=case.object.created,
        problem=(NOT_APPROVED, signer),
    )


def _no_longer_needed(case: Case) -> str | None:
    """Say why a kubelet's request need not be answered. One that waits in vain makes another."""
    user, signer = str(dig(case.spec, "username")), str(dig(case.spec, "signerName"))
    if case.optional.shared(_last_issued).get((user, signer), 0) >= (case.object.created or 1):
        return "a later request of that Node has been granted"
    name = user.removeprefix("system:node:")
    if name != user and isinstance(case.optional.object(NODES, None, name), Missing):
        return f"node/{name} is gone"
    return None


def _last_issued(view: View) -> dict[tuple[str, str], float]:
    """Return when each user's newest granted request for each signer was made."""
    issued: dict[tuple[str, str], float] = {}
    for request in view.maybe(REQUESTS, Summary):
        if dig(request.status, "certificate"):
            key = str(request.spec.get("username")), str(request.spec.get("signerName"))
            made = parse_time(request.metadata.creation_timestamp) or 0
            issued[key] = max(made, issued.get(key, 0))
    return issued
