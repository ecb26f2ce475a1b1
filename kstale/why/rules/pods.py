"""A Pod that is not scheduled, does not start, or does not stay up."""

from dataclasses import replace
from typing import Any

from kstale.causes.nodes import node_problem
from kstale.causes.quotes import quote_reading
from kstale.model import shapes
from kstale.model.causes import Cause, Quote
from kstale.model.components import SCHEDULER
from kstale.model.documents import dig, mappings_in
from kstale.model.gaps import Gap
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.resources import NODES
from kstale.model.statuses import Readiness, condition_named, reading_of
from kstale.support.durations import format_duration, parse_time
from kstale.support.wording import listing
from kstale.why.assessment import (
    SETTLED,
    Assessment,
    State,
    Subject,
    WhyTrace,
)
from kstale.why.rules.containers import LONGEST_START, blocked, crashed, failing_container
from kstale.why.rules.pod_needs import lacking
from kstale.why.rules.scheduling import remedy_for
from kstale.why.rules.statuses import by_status
from kstale.why.rules.unseen import next_step_due, warnings_about

_SETUP_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox")
_KUBELET_ALLOWANCE = 60


def pod(trace: WhyTrace, subject: Subject) -> Assessment:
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
        return subject.assessed(
            State.BLOCKED, Reason.WAITING, f"is on node/{node}", below=[problem]
        )
    for container in containers:
        if failure := failing_container(trace, subject, container):
            return failure
    if condition_named(subject.status, "Ready").get("status") == "True":
        resize = condition_named(subject.status, "PodResizePending")
        if resize.get("reason") != "Infeasible":
            return SETTLED
        quote = quote_reading(reading_of(Readiness.FAILED, resize), trace.now)
        return blocked(
            trace, subject, Reason.RESIZE_FAILED, "cannot be resized on its Node", [quote]
        )
    if phase != "Running" and (lack := lacking(trace, subject)):
        return lack
    return (
        _starting(trace, subject, containers) if containers else _unheard_of(trace, subject, node)
    )


def node(trace: WhyTrace, subject: Subject) -> Assessment:
    problem = _dead_node(trace, subject.object.name)
    return Assessment(State.BLOCKED, (problem,)) if problem else by_status(trace, subject)


def _failed(trace: WhyTrace, subject: Subject, containers: list[dict[str, Any]]) -> Assessment:
    for container in containers:
        if dig(container, "state.terminated.exitCode") and not dig(subject.status, "reason"):
            return crashed(trace, subject, container)
    said = dig(subject.status, "message") or dig(subject.status, "reason") or ""
    return blocked(trace, subject, Reason.POD_FAILED, "has failed", [Quote("status", said)])


def _starting(trace: WhyTrace, subject: Subject, containers: list[dict[str, Any]]) -> Assessment:
    running = [each.get("name") for each in containers if dig(each, "state.running") is not None]
    if not running and (failures := warnings_about(trace, subject.object, _SETUP_FAILURES)):
        return blocked(trace, subject, Reason.SETUP_FAILED, "cannot be set up", failures[:1])
    ready = condition_named(subject.status, "Ready")
    quotes = warnings_about(trace, subject.object)[:1]
    quotes = quotes or [quote_reading(reading_of(Readiness.UNREADY, ready), trace.now)]
    since = parse_time(ready.get("lastTransitionTime")) or subject.object.created or trace.now
    age = format_duration(max(1, trace.now - since))
    # A migration or a batch task takes as long as it takes.
    runs_to_an_end = dig(subject.spec, "restartPolicy") in ("Never", "OnFailure")
    if running and (runs_to_an_end or dig(subject.status, "phase") == "Pending"):
        predicate = f"has been running container {running[-1]} for {age}"
        return subject.assessed(State.PROGRESSING, Reason.IN_PROGRESS, predicate)
    if trace.now - since > LONGEST_START:
        return blocked(trace, subject, Reason.NOT_READY, f"has not been ready for {age}", quotes)
    return subject.assessed(
        State.PROGRESSING, Reason.IN_PROGRESS, "is not ready yet", quotes=quotes
    )


def _unscheduled(trace: WhyTrace, subject: Subject) -> Assessment:
    if gates := [
        str(each.get("name")) for each in mappings_in(dig(subject.spec, "schedulingGates"))
    ]:
        return subject.assessed(
            State.BLOCKED,
            Reason.SCHEDULING_GATED,
            f"is held back by the scheduling gate {listing(gates)}",
            Remedy(
                "Whoever added the gate removes it. To see who:",
                (subject.kubectl(trace.view, "get", "-o", "yaml", "--show-managed-fields"),),
            ),
        )
    scheduled = condition_named(subject.status, "PodScheduled")
    quote = quote_reading(reading_of(Readiness.UNREADY, scheduled), trace.now)
    refused = scheduled.get("status") == "False"
    # A claim can be unbound just because no Node was found for its Pod.
    about_claims = not refused or "persistentvolumeclaim" in quote.text.lower()
    lack = lacking(trace, subject, only_claims=True) if about_claims else None
    if lack and (refused or lack.is_trouble):
        return lack
    if refused:
        return subject.assessed(
            State.BLOCKED,
            Reason.UNSCHEDULABLE,
            "cannot be scheduled",
            Remedy(
                f"{remedy_for(quote.text)} To compare it with the Nodes:",
                (
                    subject.kubectl(trace.view, "describe"),
                    trace.view.commands.kubectl("get", "nodes"),
                ),
            ),
            quotes=[quote],
        )
    scheduler = dig(subject.spec, "schedulerName")
    component = SCHEDULER if scheduler in (None, "default-scheduler") else str(scheduler)
    # The scheduler holds a Pod in silence while a volume or a device is made for it.
    if lack or dig(subject.spec, "resourceClaims") or dig(subject.status, "nominatedNodeName"):
        return lack or subject.assessed(State.PROGRESSING, Reason.IN_PROGRESS, "is being scheduled")
    return next_step_due(trace, subject, "is not scheduled", "unscheduled", component=component)


def _dead_node(trace: WhyTrace, name: str) -> Cause | None:
    problem = node_problem(trace.view, name)
    if problem is None or problem.reason != Reason.NODE_NOT_READY:
        return problem
    describe = trace.view.commands.kubectl("describe", problem.object.label)
    return replace(problem, remedy=Remedy("Bring the Node back, or drain it:", (describe,)))


def _unheard_of(trace: WhyTrace, subject: Subject, node: str) -> Assessment:
    predicate = f"is on node/{node}, whose kubelet has not reported on it"
    # A kubelet takes its time over a burst of Pods, so the threshold alone is too little.
    bound = parse_time(condition_named(subject.status, "PodScheduled").get("lastTransitionTime"))
    if trace.now - (bound or subject.object.created or trace.now) < _KUBELET_ALLOWANCE:
        return subject.assessed(State.PROGRESSING, Reason.IN_PROGRESS, f"{predicate} yet")
    fix = (trace.view.commands.kubectl("describe", f"node/{node}"),)
    advice = "See the Node's events, then the kubelet's log:"
    return subject.assessed(State.IGNORED, Reason.KUBELET_SILENT, predicate, Remedy(advice, fix))
