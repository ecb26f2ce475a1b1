"""The part of the rule for a Pod that is about one with no Node.

The scheduler's words change between releases. So the claim, the volume, the Node or the other Pod
that stands in the way is found through the objects, and the message only chooses the advice for
what the objects cannot show, such as a lack of room.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from kstale.diagnose.why.case import SETTLED, Assessment, Case, worst_of
from kstale.diagnose.why.faults import node_health, references, unseen
from kstale.diagnose.why.rules import claims
from kstale.graph.references import mappings_at
from kstale.model import placement, quantities, resources
from kstale.model.answers import State
from kstale.model.controllers import SCHEDULER
from kstale.model.documents import Document, dig, loosely, mappings_in
from kstale.model.findings import Finding, Remedy
from kstale.model.gaps import Gap
from kstale.model.limits import LONGEST_START
from kstale.model.objects import Object
from kstale.model.placement import CORDON_TAINT, Node, Placement
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.selectors import Selector
from kstale.model.support.wording import listing

ANTI_AFFINITY = "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[]"
_REASON = re.compile(r"[:,] ([0-9]+ [^,]*)")
_NO_VOLUME = "didn't find available persistent volumes"
_CORDONED, _TAINTED = "were unschedulable", "taint"
# The scheduler's last checks come first: a Node that failed only there is the closest fit.
_REMEDIES = {
    "pod affinity|anti-affinity|topology spread": "Add a Node, or relax its rules on other Pods.",
    "(?i)volume|disk|storage(?<!ephemeral-storage)": "Add a Node that can attach its volumes.",
    "Insufficient|Too many pods": "Add room, or ask for less.",
    "free ports": "Free its hostPort, or add a Node.",
    "node affinity/selector": "Label a Node, or change which Nodes it asks for.",
}
_ANYTHING_ELSE = "Add a Node that suits it, or change what it asks for."
# What cluster-autoscaler and Karpenter report on a Pod for which they start a Node.
_NODE_IS_COMING = ("TriggeredScaleUp", "Nominated")
_LONGEST_SCALE_UP = 1800
_MOST_NODES = 8


class _Obstacle(NamedTuple):
    """What the objects show to stand in a Pod's way."""

    text: str
    advice: str
    below: Sequence[Finding] = ()
    problem: tuple[str, ...] = ()


def unscheduled(pod: Case) -> Assessment:
    """Judge a Pod that has no Node."""
    if gates := [str(gate.get("name")) for gate in mappings_in(dig(pod.spec, "schedulingGates"))]:
        return pod.assessed(
            State.BLOCKED,
            Reason.SCHEDULING_GATED,
            f"is held back by the scheduling gate {listing(gates)}",
            Remedy(
                "Whoever added the gate removes it. To see who:",
                (pod.kubectl("get", "-o", "yaml", "--show-managed-fields"),),
            ),
            since=pod.object.created,
        )
    is_refused = pod.condition("PodScheduled").get("status") == "False"
    has_claims = bool(references.needs_of(pod, only_claims=True))
    lack = references.lacking(pod, only_claims=True) if has_claims else None
    # A claim that binds late can be unbound just because no Node was found for its Pod.
    if lack and (lack.is_trouble or any(map(claims.is_being_provided, references.claims_of(pod)))):
        return lack
    if is_refused:
        return _without_a_volume(pod) or _refused(pod)
    # The scheduler holds a Pod in silence while a volume or a device is made for it.
    if lack or dig(pod.spec, "resourceClaims") or dig(pod.status, "nominatedNodeName"):
        return pod.in_progress("is being scheduled", since=pod.object.created, limit=LONGEST_START)
    scheduler = dig(pod.spec, "schedulerName")
    component = SCHEDULER if scheduler in (None, "default-scheduler") else str(scheduler)
    # With a claim, it may have become free to go only just now.
    since = None if has_claims else pod.object.created
    return unseen.next_step_due(
        pod, "is not scheduled", "unscheduled", component=component, since=since
    )


def _refused(pod: Case) -> Assessment:
    # An autoscaler may try one pool after another, but not for ever.
    tries = [event.time for event in pod.events if event.reason in _NODE_IS_COMING]
    since = max(tries) if tries and pod.age < _LONGEST_SCALE_UP else pod.object.created or 0
    if (tries or dig(pod.status, "nominatedNodeName")) and pod.now - since <= LONGEST_START:
        predicate = "waits for a Node that is being added, or cleared, for it"
        return pod.in_progress(predicate, since=since, limit=LONGEST_START)
    scheduled = pod.condition("PodScheduled")
    quote, advice = pod.quote(scheduled), remedy_for(str(scheduled.get("message")))
    if scheduled.get("reason") == "SchedulerError":
        advice = "The scheduler has met an error, and tries again. If that lasts, see its log."
    # What follows "preemption:" is nearly always the same, and would crowd out the reason.
    quote = replace(quote, text=quote.text.partition(" preemption:")[0].rstrip(","))
    obstacle = _obstacle(pod, quote.text) or _Obstacle("", advice, _lost_nodes(pod))
    look = (pod.kubectl("describe"), pod.view.commands.kubectl("get", "nodes"))
    return pod.assessed(
        State.BLOCKED,
        Reason.UNSCHEDULABLE,
        "cannot be scheduled" + (f": {obstacle.text}" if obstacle.text else ""),
        Remedy(f"{obstacle.advice} To compare it with the Nodes:", look),
        quotes=[quote],
        below=obstacle.below,
        problem=obstacle.problem or _shortage(quote.text),
        since=pod.object.created,
    )


def _obstacle(pod: Case, refusal: str) -> _Obstacle | None:
    """Narrow the Nodes down as the scheduler does, and say which step leaves none."""
    for claim, holder in references.exclusive_holders(pod, "ReadWriteOncePod")[:1]:
        held = pod.assess(holder.object) if holder.object.deleting else None
        return _Obstacle(
            f"{holder.label} holds {claim.label}, which is ReadWriteOncePod",
            "Only one Pod can use that volume. End the other, or give each a claim of its own.",
            held.causes if held and held.is_trouble else (),
        )
    every = pod.optional.bodies(resources.NODES, Node)
    if isinstance(every, Gap) or not every:
        return None
    # A dump may lack some Nodes, unless it has as many as the scheduler has counted.
    if pod.view.is_partial(resources.NODES) and f"/{len(every)} nodes" not in refusal:
        return None
    wishes = _wishes_in(pod.spec)
    nodes = placement.selected_nodes(wishes, every) if wishes is not None else None
    if wishes is None or nodes is None:
        return None
    if not nodes:
        advice = "Label a Node, or change which Nodes it asks for."
        return _Obstacle(f"no Node matches {placement.demands_of(wishes)}", advice)
    if device := _unoffered_device(pod):
        advice = "Run the device plugin that offers it, on a Node that has the hardware."
        return _Obstacle(f"no Node offers {device}", advice)
    tie = ""
    for volume, terms in _tied_volumes(pod):
        nodes = [node for node in nodes if any(term.matches(node) for term in terms)]
        tie = f"persistentvolume/{volume} needs a Node with {' or '.join(map(str, terms))}"
        if not nodes:
            advice = "Add a Node there, or move the data to a volume elsewhere."
            return _Obstacle(f"{tie}, and none that suits the Pod has that", advice)
    if open_nodes := [node for node in nodes if _is_open(wishes, node)]:
        return _holders_of_its_ports(pod, open_nodes) or _repelling_pods(pod, open_nodes)
    # Admission gives every Pod some tolerations, so one with none has had them cut from a dump.
    if wishes.tolerations is None and _beyond_taints(refusal):
        return None
    return _closed_nodes(pod, wishes, nodes, tie)


def _unoffered_device(pod: Case) -> str | None:
    """Name an extended resource, such as a GPU, that a Pod asks for and no Node has any of."""
    limits = mappings_at(pod.spec, "containers[].resources.limits")
    wanted = [name for limit in limits for name in limit if "/" in name and _is_some(limit[name])]
    nodes = pod.optional.maybe(resources.NODES, Document) if wanted else []
    offers = [dig(loosely(node.status), "allocatable") or {} for node in nodes]
    lacking = (name for name in wanted if not any(_is_some(offer.get(name)) for offer in offers))
    return next(lacking, None) if any(offers) else None


def _is_some(amount: object) -> bool:
    return quantities.quantity(str(amount)) > 0


def _is_open(wishes: Placement, node: Node) -> bool:
    """Tell whether a Node's taints let a Pod in. One that is ready is about to lose that taint."""
    keys = {taint.key for taint in placement.untolerated(wishes, node)}
    return keys <= ({"node.kubernetes.io/not-ready"} if node.ready else set())


def _tied_volumes(pod: Case) -> list[tuple[str, list[placement.Term]]]:
    """Return the name of each of a Pod's volumes that only some Nodes can reach, with those."""
    tied = []
    for claim in references.claims_of(pod):
        name = dig(claim.spec, "volumeName")
        volume = pod.optional.body(resources.VOLUMES, Document, None, name) if name else None
        spec = loosely(volume.spec) if isinstance(volume, Document) else None
        if terms := placement.terms_in(dig(spec, "nodeAffinity.required.nodeSelectorTerms")):
            tied.append((name, terms))
    return tied


def _closed_nodes(pod: Case, wishes: Placement, nodes: Sequence[Node], tie: str) -> _Obstacle:
    """Explain that every Node which would do is tainted, and blame those that are broken."""

    def is_meant_for_others(node: Node) -> bool:
        taints = placement.untolerated(wishes, node)
        passing = ("node.kubernetes.io/", *node.start_up_taints)
        return any(not taint.key.startswith(passing) for taint in taints)

    usual = [node for node in nodes if not is_meant_for_others(node)] or nodes
    names = listing(f"node/{node.metadata.name}" for node in usual)
    taints = sorted({taint.key for node in usual for taint in placement.untolerated(wishes, node)})
    text = f"it does not tolerate the taint {listing(taints)}, on {names}"
    faults = worst_of(_fault_of(pod, node) for node in usual[:_MOST_NODES]).causes
    advice = "No other Node would do. Add one that does, or let the Pod tolerate that taint."
    problem: tuple[str, ...] = ()
    if all(node.is_cordoned for node in usual):
        text = f"each Node that would do is cordoned: {names}"
        advice, problem = "Uncordon a Node that suits it, or add one.", cordon_problem(usual)
    return _Obstacle(f"{tie}; {text}" if tie else text, advice, faults, problem)


def waits_only_for_a_cordon(case: Case, pod: Pod, node: Node) -> bool:
    """Tell whether a cordoned Node has the labels that a Pod asks for, and no taint against it."""
    metadata = pod.metadata
    document = case.optional.body(resources.PODS, Document, metadata.namespace, metadata.name)
    wishes = _wishes_in(loosely(document.spec)) if isinstance(document, Document) else None
    if wishes is None or not placement.selected_nodes(wishes, [node]):
        return False
    return all(taint.key == CORDON_TAINT for taint in placement.untolerated(wishes, node))


def _wishes_in(pod_spec: object) -> Placement | None:
    try:
        return msgspec.convert(pod_spec, Placement)
    except msgspec.ValidationError:
        return None


def cordon_problem(nodes: Sequence[Node]) -> tuple[str, ...]:
    """Return the key by which all that waits for these cordoned Nodes is one problem."""
    return (Reason.UNSCHEDULABLE, "cordoned", *sorted(node.metadata.name for node in nodes))


def _fault_of(pod: Case, node: Node) -> Assessment:
    """Return what is wrong with a Node, unless it is only cordoned, joining or leaving."""
    found = pod.optional.object(resources.NODES, None, node.metadata.name)
    assessment = pod.tracer.in_passing(found) if isinstance(found, Object) else SETTLED
    of_a_cordon = (Reason.WAITING, Reason.UNSCHEDULABLE)
    own = tuple(cause for cause in assessment.causes if cause.reason not in of_a_cordon)
    return Assessment(State.BLOCKED, own) if assessment.state is State.BLOCKED and own else SETTLED


def _holders_of_its_ports(pod: Case, nodes: Sequence[Node]) -> _Obstacle | None:
    """Name the Pods that have a hostPort of this one, if every Node that it could have has one."""
    own = msgspec.convert({"metadata": {}, "spec": pod.spec}, Pod)
    if not own.host_ports:
        return None
    everywhere = pod.tracer.inventory(None)
    inventory = everywhere if everywhere.has_pods else pod.inventory
    holders: list[Pod] = []
    for node in nodes:
        tenants = inventory.pods_on(node.metadata.name) if inventory.has_pods else []
        rivals = (one for one in tenants if not one.is_finished and one.host_ports & own.host_ports)
        if (holder := next(rivals, None)) is None:
            return None
        holders.append(holder)
    number, _ = min(holders[0].host_ports & own.host_ports)
    names = listing(str(holder.metadata.ref(resources.PODS)) for holder in holders)
    return _Obstacle(
        f"on each Node that would do, its hostPort {number} is taken, by {names}",
        "Free its hostPort, or add a Node.",
        _lost_nodes(pod),
    )


def _repelling_pods(pod: Case, nodes: Sequence[Node]) -> _Obstacle | None:
    """Name the Pods that this one must avoid, if they are on every Node that it could have."""
    for term in mappings_at(pod.spec, ANTI_AFFINITY):
        is_plain = term.keys() <= {"labelSelector", "topologyKey"}
        if not (is_plain and term.get("labelSelector") and pod.inventory.has_pods):
            continue
        selector = msgspec.convert(term["labelSelector"], Selector)
        others = pod.inventory.pods_matching(pod.object.namespace, selector)
        holders = {other.spec.node_name: other for other in others if not other.is_finished}
        if term.get("topologyKey") and all(node.metadata.name in holders for node in nodes):
            names = listing(f"pod/{holders[node.metadata.name].metadata.name}" for node in nodes)
            text = f"each Node that would do has a Pod that it must avoid: {names}"
            return _Obstacle(
                text, "Add a Node, or relax its rules on other Pods.", _lost_nodes(pod)
            )
    return None


def _lost_nodes(pod: Case) -> list[Finding]:
    """Return the dead Nodes of the Pods that this one replaces, which took its room with them."""
    owners = pod.object.owners
    siblings = pod.inventory.owned_if_listed(owners[0].uid, resources.PODS, Pod) if owners else []
    names = {other.spec.node_name for other in siblings if other.is_deleting} - {""}
    return [cause for name in sorted(names) if (cause := node_health.fault_of(pod, name))]


def _without_a_volume(pod: Case) -> Assessment | None:
    """Explain a Pod for which the scheduler has found no volume.

    By itself, each of its unbound claims would only seem to wait for its Pod.
    """
    if _NO_VOLUME not in str(pod.condition("PodScheduled").get("message")):
        return None
    unbound = [one for one in references.claims_of(pod) if dig(one.status, "phase") != "Bound"]
    worst = worst_of(claims.unbound(claim, is_wanted=True) for claim in unbound)
    return pod.waits_for(worst, "waits for a claim") if worst.is_trouble else None


def _reasons_in(refusal: str) -> list[str]:
    """Split the scheduler's message into its reasons, each of which begins with a count."""
    return _REASON.findall(refusal.partition("preemption:")[0])


def _beyond_taints(refusal: str) -> list[str]:
    """Return the reasons other than taints and cordons, which nearly every cluster has."""
    reasons = _reasons_in(refusal)
    return [reason for reason in reasons if _CORDONED not in reason and _TAINTED not in reason]


def _shortage(refusal: str) -> tuple[str, ...]:
    """Return the key by which a full cluster is one problem, however many Pods it turns away."""
    lacks = {reason.partition(" ")[2].rstrip(". ") for reason in _beyond_taints(refusal)}
    is_full = lacks and all(lack.startswith(("Insufficient", "Too many pods")) for lack in lacks)
    return (Reason.UNSCHEDULABLE, *sorted(lacks)) if is_full else ()


def remedy_for(refusal: str) -> str:
    """Choose advice from the scheduler's message, which gives one reason for each Node."""
    reasons = _reasons_in(refusal)
    is_cordoned = any(_CORDONED in reason for reason in reasons)
    others = " ".join(_beyond_taints(refusal))
    if is_cordoned and not others:
        return "Uncordon a Node that suits it, or add one."
    if reasons and not others:
        return "Every Node has a taint that keeps it out. Let the Pod tolerate one, or add a Node."
    fitting = (remedy for words, remedy in _REMEDIES.items() if re.search(words, others))
    remedy = next(fitting, _ANYTHING_ELSE)
    return f"{remedy} A cordoned Node may suit it too." if is_cordoned else remedy
