"""A Pod that is not scheduled, does not start, or does not stay up."""

from dataclasses import replace
from typing import Any

from kstale.causes.rules.pods import node_problem
from kstale.causes.settling.containers import LONGEST_START, blocked, crashed, failing_container
from kstale.causes.settling.pod_needs import lacking
from kstale.causes.settling.scheduling import remedy_for
from kstale.causes.settling.standing import (
    SETTLED,
    Follow,
    Standing,
    State,
    Subject,
)
from kstale.causes.settling.statuses import by_status
from kstale.causes.settling.unseen import next_step_due, warnings_about
from kstale.controllers.quotes import quote_reading
from kstale.model import shapes
from kstale.model.causes import Cause, Quote
from kstale.model.components import SCHEDULER
from kstale.model.documents import dig, mappings_in
from kstale.model.gaps import Gap
from kstale.model.resources import NODES
from kstale.model.statuses import Signal, condition_named, reading_of
from kstale.support.durations import format_duration, parse_time
from kstale.support.wording import listing

_SETUP_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox")
_KUBELET_ALLOWANCE = 60


def pod(trace: Follow, subject: Subject) -> Standing:
    phase, node = dig(subject.status, "phase"), dig(subject.spec, "nodeName")
    if phase == "Succeeded":
        return SETTLED
    containers = [
        each
        for name in ("initContainerStatuses", "containerStatuses")
        for each in mappings_in(dig(subject.status, name))
    ]
    if phase == "Failed":
        return _failed(trace, subject, containers)
    if not node:
        return _unscheduled(trace, subject)
    # Its status is its kubelet's last word, and proves nothing once that has fallen silent.
    if isinstance(trace.view.with_own_gaps().body(NODES, shapes.Node, None, node), Gap):
        trace.notes.add("Its Nodes could not be read, so this goes by what its Pods report.")
    elif problem := _dead_node(trace, node):
        return subject.stands(State.BLOCKED, "Waiting", f"is on node/{node}", below=[problem])
    for container in containers:
        if failure := failing_container(trace, subject, container):
            return failure
    if condition_named(subject.status, "Ready").get("status") == "True":
        resize = condition_named(subject.status, "PodResizePending")
        if resize.get("reason") != "Infeasible":
            return SETTLED
        quote = quote_reading(reading_of(Signal.FAILED, resize), trace.now)
        return blocked(trace, subject, "ResizeFailed", "cannot be resized on its Node", [quote])
    if phase != "Running" and (lack := lacking(trace, subject)):
        return lack
    return (
        _starting(trace, subject, containers) if containers else _unheard_of(trace, subject, node)
    )


def node(trace: Follow, subject: Subject) -> Standing:
    problem = _dead_node(trace, subject.object.name)
    return Standing(State.BLOCKED, (problem,)) if problem else by_status(trace, subject)


def _failed(trace: Follow, subject: Subject, containers: list[dict[str, Any]]) -> Standing:
    for container in containers:
        if dig(container, "state.terminated.exitCode") and not dig(subject.status, "reason"):
            return crashed(trace, subject, container)
    said = dig(subject.status, "message") or dig(subject.status, "reason") or ""
    return blocked(trace, subject, "PodFailed", "has failed", [Quote("status", said)])


def _starting(trace: Follow, subject: Subject, containers: list[dict[str, Any]]) -> Standing:
    running = [each.get("name") for each in containers if dig(each, "state.running") is not None]
    if not running and (failures := warnings_about(trace, subject.object, _SETUP_FAILURES)):
        return blocked(trace, subject, "SetupFailed", "cannot be set up", failures[:1])
    ready = condition_named(subject.status, "Ready")
    quotes = warnings_about(trace, subject.object)[:1]
    quotes = quotes or [quote_reading(reading_of(Signal.UNREADY, ready), trace.now)]
    since = parse_time(ready.get("lastTransitionTime")) or subject.object.created or trace.now
    age = format_duration(max(1, trace.now - since))
    # A migration or a batch task takes as long as it takes.
    runs_to_an_end = dig(subject.spec, "restartPolicy") in ("Never", "OnFailure")
    if running and (runs_to_an_end or dig(subject.status, "phase") == "Pending"):
        predicate = f"has been running container {running[-1]} for {age}"
        return subject.stands(State.PROGRESSING, "InProgress", predicate)
    if trace.now - since > LONGEST_START:
        return blocked(trace, subject, "NotReady", f"has not been ready for {age}", quotes)
    return subject.stands(State.PROGRESSING, "InProgress", "is not ready yet", quotes=quotes)


def _unscheduled(trace: Follow, subject: Subject) -> Standing:
    if gates := [
        str(each.get("name")) for each in mappings_in(dig(subject.spec, "schedulingGates"))
    ]:
        return subject.stands(
            State.BLOCKED,
            "SchedulingGated",
            f"is held back by the scheduling gate {listing(gates)}",
            advice="Whoever added the gate removes it. To see who:",
            fix=(subject.kubectl(trace.view, "get", "-o", "yaml", "--show-managed-fields"),),
        )
    scheduled = condition_named(subject.status, "PodScheduled")
    quote = quote_reading(reading_of(Signal.UNREADY, scheduled), trace.now)
    refused = scheduled.get("status") == "False"
    # A claim can be unbound just because no Node was found for its Pod.
    about_claims = not refused or "persistentvolumeclaim" in quote.text.lower()
    lack = lacking(trace, subject, only_claims=True) if about_claims else None
    if lack and (refused or lack.is_trouble):
        return lack
    if refused:
        return subject.stands(
            State.BLOCKED,
            "Unschedulable",
            "cannot be scheduled",
            advice=f"{remedy_for(quote.text)} To compare it with the Nodes:",
            fix=(
                subject.kubectl(trace.view, "describe"),
                trace.view.commands.kubectl("get", "nodes"),
            ),
            quotes=[quote],
        )
    scheduler = dig(subject.spec, "schedulerName")
    component = SCHEDULER if scheduler in (None, "default-scheduler") else str(scheduler)
    # The scheduler holds a Pod in silence while a volume or a device is made for it.
    if lack or dig(subject.spec, "resourceClaims") or dig(subject.status, "nominatedNodeName"):
        return lack or subject.stands(State.PROGRESSING, "InProgress", "is being scheduled")
    return next_step_due(trace, subject, "is not scheduled", "unscheduled", component=component)


def _dead_node(trace: Follow, name: str) -> Cause | None:
    problem = node_problem(trace, name)
    if problem is None or problem.reason != "NodeNotReady":
        return problem
    describe = trace.view.commands.kubectl("describe", problem.object.label)
    return replace(problem, advice="Bring the Node back, or drain it:", fix=(describe,))


def _unheard_of(trace: Follow, subject: Subject, node: str) -> Standing:
    predicate = f"is on node/{node}, whose kubelet has not reported on it"
    # A kubelet takes its time over a burst of Pods, so the threshold alone is too little.
    bound = parse_time(condition_named(subject.status, "PodScheduled").get("lastTransitionTime"))
    if trace.now - (bound or subject.object.created or trace.now) < _KUBELET_ALLOWANCE:
        return subject.stands(State.PROGRESSING, "InProgress", f"{predicate} yet")
    fix = (trace.view.commands.kubectl("describe", f"node/{node}"),)
    advice = "See the Node's events, then the kubelet's log:"
    return subject.stands(State.IGNORED, "KubeletSilent", predicate, advice=advice, fix=fix)
