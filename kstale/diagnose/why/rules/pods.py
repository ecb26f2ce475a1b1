"""The rule for a Pod.

It follows the Pod's life: is it scheduled, is its Node alive, do its containers start and stay up,
and do they become ready? `scheduling.py` has the first step, and `faults/` the others.
"""

from msgspec.structs import replace

from kstale.diagnose.why import registry
from kstale.diagnose.why.case import NO_LIMIT, SETTLED, Assessment, Case
from kstale.diagnose.why.faults import (
    images,
    node_health,
    references,
    restarts,
    starting,
)
from kstale.diagnose.why.faults.containers import Container, blocked, containers_of
from kstale.diagnose.why.rules import scheduling
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import dig, whole_number
from kstale.model.findings import Finding, Quote, Remedy
from kstale.model.limits import LONGEST_START
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.support.clock import parse_time
from kstale.model.support.wording import listing

KUBELET_SILENT = "KubeletSilent"
_STATUS_FIELDS = """
    name image ready started restartCount state.running.startedAt
    state.waiting.reason state.waiting.message
    state.terminated.exitCode state.terminated.reason
    state.terminated.startedAt state.terminated.finishedAt
    lastState.terminated.exitCode lastState.terminated.reason
    lastState.terminated.startedAt lastState.terminated.finishedAt
"""
_SPEC_FIELDS = """
    name restartPolicy volumeMounts[].name volumeDevices[].name
    restartPolicyRules[].exitCodes.operator restartPolicyRules[].exitCodes.values[]
    startupProbe.initialDelaySeconds startupProbe.periodSeconds startupProbe.failureThreshold
    readinessProbe.initialDelaySeconds readinessProbe.periodSeconds
"""
_FIELDS = " ".join(
    [
        "spec.nodeName spec.restartPolicy spec.schedulerName spec.schedulingGates[].name",
        "spec.resourceClaims[].name status.nominatedNodeName",
        *(
            f"{path}[].{field}"
            for kind in ("container", "initContainer")
            for path, fields in (
                (f"status.{kind}Statuses", _STATUS_FIELDS),
                (f"spec.{kind}s", _SPEC_FIELDS),
            )
            for field in fields.split()
        ),
    ]
)
# These waits are no fault in themselves. A back-off is judged with the ends that led to it.
_USUAL_WAITS = ("", "ContainerCreating", "PodInitializing", "CrashLoopBackOff")
# A kubelet takes its time over a burst of Pods, so the threshold alone is too little.
_KUBELET_ALLOWANCE = 60


def looks_unwell(pod: Pod, now: float) -> bool:
    """Pick the running Pods that `doctor` asks about.

    There can be tens of thousands, so it passes its compact Pods here, and not a Summary of each.
    """
    since = now - 2 * restarts.SLOWEST_LOOP - LONGEST_START
    may_be_in_a_loop = pod.has_died(restarts.RESTARTS_OF_A_LOOP, since=since)
    return not pod.is_ready or pod.is_being_changed or may_be_in_a_loop


@registry.rule(
    resources.PODS,
    reads={
        resources.PODS: _FIELDS,
        resources.NODES: "status.allocatable.*",
        resources.EVENTS: "involvedObject.fieldPath",
        resources.DEPLOYMENTS: "spec.progressDeadlineSeconds",
        resources.VOLUMES: " ".join(
            f"spec.nodeAffinity.required.nodeSelectorTerms[].matchExpressions[].{field}"
            for field in ("key", "operator", "values[]")
        ),
    },
    suspect=registry.never,
    reasons=[KUBELET_SILENT, starting.SETUP_FAILED],
)
def pod(case: Case) -> Assessment:
    """Judge a Pod by the first step of its life that it has not got past."""
    phase, node = dig(case.status, "phase"), dig(case.spec, "nodeName")
    if phase == "Succeeded":
        return SETTLED
    containers = containers_of(case)
    if phase == "Failed":
        return _failed(case, containers)
    if not node:
        return scheduling.unscheduled(case)
    is_ready = case.condition("Ready").get("status") == "True"
    fault = node_health.fault_of(case, node)
    if fault and not (is_ready and node_health.is_believed(case, node)):
        return _on_a_broken_node(case, node, fault)
    if failures := [found for container in containers if (found := _fault_of(case, container))]:
        return _with_its_sidecar(case, containers, min(failures, key=_least_hopeful_first))
    if is_ready:
        return _changed_in_place(case, node)
    lack = references.lacking(case, starting.is_set_up(case)) if phase != "Running" else None
    # A claim that is merely on its way does not lift the Pod's own limits.
    if lack and lack.state is not State.PROGRESSING:
        return lack
    if containers:
        return starting.unready(case, containers)
    bound = parse_time(case.condition("PodScheduled").get("lastTransitionTime"))
    since = bound or case.object.created or case.now
    return _unheard_of(case, node, "reported on it", since)


def _least_hopeful_first(failure: Assessment) -> tuple[bool, bool]:
    return not failure.is_trouble, all(cause.may_pass for cause in failure.causes)


def _with_its_sidecar(case: Case, containers: list[Container], failure: Assessment) -> Assessment:
    """Add to a failure that a sidecar keeps the Pod running, so that its Job never tries again."""
    lingering = starting.kept_alive(case, containers)
    if lingering is None or not lingering.is_trouble:
        return failure
    sidecars = listing(container.name for container in containers if container.is_running)
    cause = failure.causes[0]
    headline = f"{cause.headline}, and never ends, as container {sidecars} keeps it running"
    return replace(failure, causes=(replace(cause, headline=headline, is_lasting=True),))


def _fault_of(case: Case, container: Container) -> Assessment | None:
    """Return the fault that a container's status shows, if any."""
    if container.waiting_reason in images.PULL_FAILURES:
        return images.unpulled(case, container)
    if container.waiting_reason not in _USUAL_WAITS:
        quote, predicate = container.waiting_quote, f"cannot start container {container.name}"
        return (
            references.lacking(case, is_set_up=True)
            or references.lacking_a_key(case, quote)
            or blocked(case, Reason.CONTAINER_FAILED, predicate, [quote])
        )
    if not container.has_ended_for_good:
        return restarts.unsteady(case, container)
    has_failed = container.current_end is not None and container.current_end.exit_code
    return restarts.crashed(case, container, is_final=True) if has_failed else None


def _failed(case: Case, containers: list[Container]) -> Assessment:
    """Report a Pod that has ended badly. It has a reason if its kubelet refused or evicted it."""
    reason = dig(case.status, "reason")
    for container in () if reason else containers:
        if container.current_end and container.current_end.exit_code:
            return restarts.crashed(case, container, is_final=True)
    said = dig(case.status, "message") or reason or ""
    node = dig(case.spec, "nodeName")
    predicate = f"has failed on node/{node} ({reason})" if node and reason else "has failed"
    return blocked(case, Reason.POD_FAILED, predicate, [Quote("status", said)])


def _on_a_broken_node(case: Case, node: str, fault: Finding) -> Assessment:
    stays = any(owner.kind in ("DaemonSet", "Node") for owner in case.object.owners)
    if stays and (transition := node_health.transition_of(case, node)):
        # The Node's own rule says when that has taken too long.
        predicate = f"is on node/{node}, which is {transition} the cluster"
        return case.in_progress(predicate, since=fault.since, limit=NO_LIMIT)
    return case.assessed(State.BLOCKED, Reason.WAITING, f"is on node/{node}", below=[fault])


def _changed_in_place(case: Case, node: str) -> Assessment:
    """Judge a ready Pod by whether a resize, or a change of image, has taken effect."""
    pending = case.condition("PodResizePending")
    going = case.condition("PodResizeInProgress")
    for condition in (
        condition for condition in (pending, going) if condition.get("status") == "True"
    ):
        quotes, since = [case.quote(condition)], parse_time(condition.get("lastTransitionTime"))
        if condition is going and going.get("reason") != "Error":
            return case.in_progress(
                "is being resized", since=since, limit=LONGEST_START, quotes=quotes
            )
        is_deferred = condition.get("reason") == "Deferred"
        advice = (
            "Free some room on the Node, or ask for less:" if is_deferred else "See its events:"
        )
        return case.assessed(
            State.BLOCKED,
            Reason.RESIZE_FAILED,
            f"cannot be resized on node/{node}" + (" for now" if is_deferred else ""),
            case.describe(advice),
            quotes=quotes,
            since=since,
            lasting=condition.get("reason") == "Infeasible",
        )
    generation = case.document.metadata.generation
    # Kubelets before 1.33 record none.
    if 0 < whole_number(dig(case.status, "observedGeneration")) < generation:
        written = case.spec_written
        return _unheard_of(case, node, f"seen its generation {generation}", written)
    return SETTLED


def _unheard_of(case: Case, node: str, what: str, since: float) -> Assessment:
    """Judge a Pod that waits for its kubelet to do `what`."""
    predicate = f"is on node/{node}, whose kubelet has not {what}"
    if case.now - since < _KUBELET_ALLOWANCE:
        return case.too_early(f"{predicate} yet")
    return case.assessed(
        State.IGNORED,
        KUBELET_SILENT,
        predicate,
        Remedy(
            "See the Node's events, then the kubelet's log:",
            (case.view.commands.kubectl("describe", f"node/{node}"),),
        ),
        since=since,
        problem=(KUBELET_SILENT, node),
    )
