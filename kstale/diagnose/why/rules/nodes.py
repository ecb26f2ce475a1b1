"""The rule for a Node."""

from msgspec.structs import replace

from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import SETTLED, Assessment, Case, worst_of
from kstale.diagnose.why.faults import node_health
from kstale.diagnose.why.rules import budgets, scheduling
from kstale.graph.references import mappings_at
from kstale.model.answers import State
from kstale.model.documents import Document
from kstale.model.findings import Finding, Remedy
from kstale.model.gaps import Unreadable
from kstale.model.limits import LONGEST_START
from kstale.model.objects import Object
from kstale.model.placement import Node
from kstale.model.reasons import Reason
from kstale.model.resources import DAEMON_SETS, NODES, PODS
from kstale.model.statuses import Readiness, Tone, conditions_of, has_word, reading_of, tone_of
from kstale.model.support.clock import parse_time
from kstale.model.support.wording import count

_LONGEST_REPLACEMENT = 3600
_PRESSURES = {
    "MemoryPressure": "is short of memory",
    "DiskPressure": "is short of disk space",
    "PIDPressure": "is short of process IDs",
    "NetworkUnavailable": "has no network",
}


def looks_unwell(node: Node) -> bool:
    """Pick the Nodes that `doctor` asks about. It has a check of its own for them."""
    complains = any(
        _is_complaint(condition.type, condition.status, condition.reason)
        for condition in node.status.conditions or ()
    )
    return not node.ready or node.is_cordoned or complains or bool(node.start_up_taints)


@registry.rule(
    NODES,
    reads={NODES: "spec.unschedulable", DAEMON_SETS: "spec.template.spec.volumes[].hostPath.path"},
    suspect=registry.never,
)
def node(case: Case) -> Assessment:
    """Judge a Node by its conditions and, if it is cordoned, by whether it can be drained."""
    name = case.object.name
    if problem := node_health.fault_of(case, name):
        return _not_ready(case, problem)
    body = case.view.body(NODES, Node, None, name)
    is_cordoned = isinstance(body, Node) and body.is_cordoned
    waits = (
        [_not_set_up(case, key) for key in body.start_up_taints] if isinstance(body, Node) else []
    )
    waits += [_drain(case), _with_every_other(case)] if is_cordoned else []
    worst = worst_of([*_complaints(case), *waits])
    if worst.state is not State.SETTLED:
        return worst
    ready = reading_of(Readiness.READY, case.condition("Ready"))
    return Assessment(State.SETTLED, decided_by=quote_reading(ready, case.now))


def _not_ready(case: Case, problem: Finding) -> Assessment:
    transition = node_health.transition_of(case, case.object.name)
    if transition == "joining":
        return case.too_early("has just joined, and is not ready yet")
    if transition and case.now - (problem.since or case.now) < _LONGEST_REPLACEMENT:
        return case.too_early("is drained, and on its way out")
    if transition:
        remedy = Remedy(
            "If it is gone for good:",
            (case.view.commands.kstale("delete", case.label, namespace=None),),
        )
        return case.assessed(State.PAUSED, Reason.PAUSED, "is drained, and switched off", remedy)
    agents = _broken_network_agents(case) if problem.quotes else ()
    return Assessment(State.BLOCKED, (replace(problem, found=case.object, causes=agents),))


def _broken_network_agents(case: Case) -> tuple[Finding, ...]:
    """Return the faults of the DaemonSets that should give a Node its network plugin.

    Whatever the product, such an agent mounts the Node's folder of CNI settings or programs.
    """
    if "NetworkReady=false" not in str(case.condition("Ready").get("message")):
        return ()
    found = []
    for listed in case.optional.maybe(DAEMON_SETS, Document):
        folders = mappings_at(listed.content, "spec.template.spec.volumes[].hostPath")
        if any("cni" in str(folder.get("path")).split("/") for folder in folders):
            agent = case.optional.object(
                DAEMON_SETS, listed.metadata.namespace, listed.metadata.name
            )
            found += [case.tracer.in_passing(agent)] if isinstance(agent, Object) else []
    causes = worst_of(agent for agent in found if agent.state is State.BLOCKED).causes
    # An agent that only suffers from its Node explains nothing.
    return tuple(cause for cause in causes if cause.root_reasons != {Reason.NODE_NOT_READY})


def _with_every_other(case: Case) -> Assessment:
    """Report that all the Nodes are cordoned, if Pods wait that this one would suit."""
    nodes, everywhere = case.optional.maybe(NODES, Node), case.tracer.inventory(None)
    if not (nodes and all(node.is_cordoned for node in nodes) and everywhere.has_pods):
        return SETTLED
    own = [node for node in nodes if node.metadata.uid == case.object.uid]
    waiting = [
        pod
        for pod in everywhere.pods_on("")
        if pod.is_active and pod.status.condition("PodScheduled")
        if any(scheduling.waits_only_for_a_cordon(case, pod, node) for node in own)
    ]
    if not waiting:
        return SETTLED
    so_many = count(len(waiting), "Pod waits", "Pods wait")
    uncordon = case.view.commands.kubectl("uncordon", case.object.name)
    return case.assessed(
        State.BLOCKED,
        Reason.UNSCHEDULABLE,
        f"is cordoned, no other Node is open, and {so_many} for one",
        Remedy("If the work on it is done:", (uncordon,)),
        since=max(own[0].cordoned_at or 0, min(pod.metadata.created for pod in waiting)) or None,
        problem=scheduling.cordon_problem(nodes),
    )


def _not_set_up(case: Case, taint: str) -> Assessment:
    """Judge a Node that has a taint of start-up. An agent can put one back while it restarts."""
    edits = (write.written for write in case.document.writes if write.owns("f:spec"))
    since = max([case.object.created or 0, *edits])
    if case.now - since < LONGEST_START:
        return case.too_early(f"is being set up, and still has the taint {taint}")
    remover = (
        "The cloud-controller-manager" if "cloudprovider" in taint else "The agent that it names"
    )
    pods = case.view.commands.kubectl("get", "pods", "--all-namespaces")
    return case.assessed(
        State.BLOCKED,
        Reason.NODE_UNHEALTHY,
        f"is not set up: it still has the taint {taint}",
        Remedy(f"{remover} removes that. See whether it runs:", (pods,)),
        since=since,
        problem=(Reason.NODE_UNHEALTHY, taint),
    )


def _is_complaint(kind: str, status: str, reason: str) -> bool:
    """Tell from a condition's words whether it reports a fault. Problem detectors add their own."""
    if status == "False":
        return (
            kind != "Ready" and kind.endswith(("Ready", "Healthy")) and tone_of(kind) is Tone.GOOD
        )
    is_bad = tone_of(kind) is Tone.BAD or has_word(kind, "readonly", "frequent", "shutdown")
    is_bad |= tone_of(kind) is Tone.NONE and tone_of(reason) is Tone.BAD
    return status == "True" and (kind in _PRESSURES or is_bad)


def _complaints(case: Case) -> list[Assessment]:
    """Report each bad condition, be it the kubelet's or a problem detector's."""
    found = []
    for condition in conditions_of(case.status):
        kind = str(condition.get("type"))
        if _is_complaint(kind, str(condition.get("status")), str(condition.get("reason") or "")):
            found.append(
                case.assessed(
                    State.BLOCKED,
                    Reason.NODE_UNHEALTHY,
                    _PRESSURES.get(kind, f"reports {kind}={condition.get('status')}"),
                    case.describe("See its events, and what runs on it:"),
                    quotes=[case.quote(condition)],
                    since=parse_time(condition.get("lastTransitionTime")),
                    problem=(Reason.NODE_UNHEALTHY, case.label, kind),
                )
            )
    return found


def _drain(case: Case) -> Assessment:
    try:
        tenants = node_health.tenants_of(case, case.object.name)
    except Unreadable as error:
        case.view.note(error.gap)
        return SETTLED  # The tracer makes that unknown.
    failed_before = case.view.failed_questions
    parts = budgets.budgets_in_the_way(case, tenants)
    for pod in (pod.metadata for pod in tenants if pod.is_deleting):
        if isinstance(found := case.view.object(PODS, pod.namespace, pod.name), Object):
            parts.append(case.assess(found))
    worst = worst_of(parts)
    if worst.state is State.SETTLED and case.view.failed_questions == failed_before:
        left = f"has {count(len(tenants), 'Pod')} that no budget holds" if tenants else "is drained"
        case.note(f"{case.label} is cordoned, and {left}.")
    verb = "cannot be drained" if worst.is_trouble else "is being drained"
    return case.waits_for(worst, f"is cordoned, and {verb}")
