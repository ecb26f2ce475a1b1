"""A Pod that has no Node. The scheduler's refusal gives one reason for each."""

import re

from kstale.controllers.progress.shapes import Pod
from kstale.diagnose.causes.quotes import quote_reading, recent_events
from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.node_health import dead_node
from kstale.diagnose.why.rules.pod_needs import LONGEST_START, lacking, without_a_volume
from kstale.diagnose.why.rules.unseen import next_step_due
from kstale.model import shapes
from kstale.model.causes import Cause
from kstale.model.components import SCHEDULER
from kstale.model.documents import dig, mappings_in
from kstale.model.gaps import Gap
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import NODES, PODS
from kstale.model.statuses import Readiness, condition_named, reading_of
from kstale.model.support.wording import listing

_REASON = re.compile(r"[:,] ([0-9]+ [^,]*)")
_NO_VOLUME = "didn't find available persistent volumes"
_CORDONED, _TAINTED = "were unschedulable", "untolerated taint"
# The scheduler's last checks come first: a Node that failed only there is the closest fit.
_REMEDIES = {
    "pod affinity|anti-affinity|topology spread": "Add a Node, or relax its rules on other Pods.",
    "volume|disk": "Add a Node that can attach its volumes.",
    "Insufficient|Too many pods": "Add room, or ask for less.",
    "free ports": "Free its hostPort, or add a Node.",
    "node affinity/selector": "Label a Node, or change which Nodes it asks for.",
}
_ANYTHING_ELSE = "Add a Node that suits it, or change what it asks for."
# What cluster-autoscaler and Karpenter report on a Pod for which they start a Node.
_NODE_IS_COMING = ("TriggeredScaleUp", "Nominated")


def unscheduled(trace: WhyTrace, subject: Subject) -> Assessment:
    if gates := [str(e.get("name")) for e in mappings_in(dig(subject.spec, "schedulingGates"))]:
        return subject.assessed(
            State.BLOCKED,
            Reason.SCHEDULING_GATED,
            f"is held back by the scheduling gate {listing(gates)}",
            Remedy(
                "Whoever added the gate removes it. To see who:",
                (subject.kubectl(trace.view, "get", "-o", "yaml", "--show-managed-fields"),),
            ),
            since=subject.object.created,
        )
    scheduled = condition_named(subject.status, "PodScheduled")
    quote = quote_reading(reading_of(Readiness.UNREADY, scheduled), trace.now)
    refused = scheduled.get("status") == "False"
    # A claim can be unbound just because no Node was found for its Pod.
    about_claims = not refused or "persistentvolumeclaim" in quote.text.lower()
    lack = lacking(trace, subject, only_claims=True) if about_claims else None
    if lack and (refused or lack.is_trouble):
        return lack
    if _NO_VOLUME in quote.text and (lack := without_a_volume(trace, subject)):
        return lack
    if refused and _has_a_node_coming(trace, subject):
        return subject.in_progress("waits for a Node that is being added, or cleared, for it")
    if refused:
        look = (
            subject.kubectl(trace.view, "describe"),
            trace.view.commands.kubectl("get", "nodes"),
        )
        return subject.assessed(
            State.BLOCKED,
            Reason.UNSCHEDULABLE,
            "cannot be scheduled",
            Remedy(f"{remedy_for(quote.text)} To compare it with the Nodes:", look),
            quotes=[quote],
            below=_lost_nodes(trace, subject, quote.text),
            problem=_shortage(quote.text),
            since=subject.object.created,
        )
    scheduler = dig(subject.spec, "schedulerName")
    component = SCHEDULER if scheduler in (None, "default-scheduler") else str(scheduler)
    # The scheduler holds a Pod in silence while a volume or a device is made for it.
    if lack or dig(subject.spec, "resourceClaims") or dig(subject.status, "nominatedNodeName"):
        return lack or subject.in_progress("is being scheduled")
    return next_step_due(trace, subject, "is not scheduled", "unscheduled", component=component)


def _shortage(refusal: str) -> tuple[str, ...]:
    """A cluster that is full is one problem, however many workloads it turns away."""
    reasons = [
        each.partition(" ")[2].rstrip(". ")
        for each in _REASON.findall(refusal.partition("preemption:")[0])
    ]
    lacks = {each for each in reasons if _CORDONED not in each and _TAINTED not in each}
    is_full = lacks and all(each.startswith(("Insufficient", "Too many pods")) for each in lacks)
    return (Reason.UNSCHEDULABLE, *sorted(lacks)) if is_full else ()


def _has_a_node_coming(trace: WhyTrace, subject: Subject) -> bool:
    if subject.age(trace.now) > LONGEST_START:
        return False
    events = recent_events(trace.activity, subject.object, trace.now)
    is_nominated = bool(dig(subject.status, "nominatedNodeName"))
    return is_nominated or any(each.reason in _NODE_IS_COMING for each in events)


def _lost_nodes(trace: WhyTrace, subject: Subject, refusal: str) -> list[Cause]:
    """The dead Nodes that it replaces a Pod of, or all the Nodes if every one is dead."""
    if _TAINTED not in refusal:
        return []
    inventory, owners = trace.inventory(subject.object.namespace), subject.object.owners
    siblings = inventory.owned_if_listed(owners[0].uid, PODS, Pod) if owners else []
    names = {pod.spec.node_name for pod in siblings if pod.is_deleting} - {""}
    nodes = trace.optional.bodies(NODES, shapes.Node)
    if not isinstance(nodes, Gap) and not any(each.ready for each in nodes):
        names = {each.metadata.name for each in nodes}
    return [cause for name in sorted(names) if (cause := dead_node(trace, name))]


def remedy_for(refusal: str) -> str:
    reasons = _REASON.findall(refusal.partition("preemption:")[0])
    is_cordoned = any(_CORDONED in each for each in reasons)
    # Nearly every cluster has tainted Nodes, and they are meant to keep Pods out.
    others = " ".join(each for each in reasons if _CORDONED not in each and _TAINTED not in each)
    if is_cordoned and not others:
        return "Uncordon a Node that suits it, or add one."
    if reasons and not others:
        return "Every Node has a taint that keeps it out. Let the Pod tolerate one, or add a Node."
    fitting = (remedy for words, remedy in _REMEDIES.items() if re.search(words, others))
    remedy = next(fitting, _ANYTHING_ELSE)
    return f"{remedy} A cordoned Node may suit it too." if is_cordoned else remedy
