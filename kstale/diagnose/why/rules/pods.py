"""A Pod that is not scheduled, does not start, or does not stay up."""

from kstale.controllers.progress.specs import spec_written
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.containers import blocked, crashed, failing_container, unready_since
from kstale.diagnose.why.rules.node_health import dead_node, transition_of
from kstale.diagnose.why.rules.pod_needs import LONGEST_START, lacking
from kstale.diagnose.why.rules.scheduling import unscheduled
from kstale.diagnose.why.rules.sidecars import Container, containers_of, kept_alive
from kstale.diagnose.why.rules.unseen import warnings_about
from kstale.model.causes import Cause, Quote
from kstale.model.documents import dig, whole_number
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.statuses import Readiness, condition_named, reading_of
from kstale.model.support.durations import format_duration, parse_time

_SETUP_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox")
# A kubelet takes its time over a burst of Pods, so the threshold alone is too little.
_KUBELET_ALLOWANCE = 60


def pod(trace: WhyTrace, subject: Subject) -> Assessment:
    phase, node = dig(subject.status, "phase"), dig(subject.spec, "nodeName")
    if phase == "Succeeded":
        return SETTLED
    containers = containers_of(subject)
    if phase == "Failed":
        return _failed(trace, subject, containers)
    if not node:
        return unscheduled(trace, subject)
    if problem := dead_node(trace, node):
        return _on_a_dead_node(trace, subject, node, problem)
    failures = [found for each in containers if (found := failing_container(trace, subject, each))]
    if failures:
        return next((each for each in failures if each.is_trouble), failures[0])
    if condition_named(subject.status, "Ready").get("status") == "True":
        return _changed_in_place(trace, subject, node)
    if phase != "Running" and (lack := lacking(trace, subject)):
        return lack
    if containers:
        return _starting(trace, subject, containers)
    bound = parse_time(condition_named(subject.status, "PodScheduled").get("lastTransitionTime"))
    since = bound or subject.object.created or trace.now
    return _unheard_of(trace, subject, node, "reported on it", since)


def _failed(trace: WhyTrace, subject: Subject, containers: list[Container]) -> Assessment:
    for container in containers:
        if dig(container, "state.terminated.exitCode") and not dig(subject.status, "reason"):
            return crashed(trace, subject, container, is_final=True)
    said = dig(subject.status, "message") or dig(subject.status, "reason") or ""
    return blocked(trace, subject, Reason.POD_FAILED, "has failed", [Quote("status", said)])


def _on_a_dead_node(trace: WhyTrace, subject: Subject, node: str, problem: Cause) -> Assessment:
    stays = any(owner.kind in ("DaemonSet", "Node") for owner in subject.object.owners)
    if stays and (transition := transition_of(trace, node)):
        return subject.in_progress(f"is on node/{node}, which is {transition} the cluster")
    return subject.assessed(State.BLOCKED, Reason.WAITING, f"is on node/{node}", below=[problem])


def _changed_in_place(trace: WhyTrace, subject: Subject, node: str) -> Assessment:
    """A Pod that is ready may still be running with its old resources, or its old image."""
    pending = condition_named(subject.status, "PodResizePending")
    going = condition_named(subject.status, "PodResizeInProgress")
    for condition in (each for each in (pending, going) if each.get("status") == "True"):
        quotes = [quote_reading(reading_of(Readiness.FAILED, condition), trace.now)]
        if condition is going and going.get("reason") != "Error":
            return subject.in_progress("is being resized", quotes)
        is_deferred = condition.get("reason") == "Deferred"
        advice = (
            "Free some room on the Node, or ask for less:" if is_deferred else "See its events:"
        )
        return subject.assessed(
            State.BLOCKED,
            Reason.RESIZE_FAILED,
            f"cannot be resized on node/{node}" + (" for now" if is_deferred else ""),
            Remedy(advice, (subject.kubectl(trace.view, "describe"),)),
            quotes=quotes,
            since=parse_time(condition.get("lastTransitionTime")),
            lasting=condition.get("reason") == "Infeasible",
        )
    generation = subject.document.metadata.generation
    # Kubelets before 1.33 record none.
    if 0 < whole_number(dig(subject.status, "observedGeneration")) < generation:
        written = spec_written(subject.object, subject.document)
        return _unheard_of(trace, subject, node, f"seen its generation {generation}", written)
    return SETTLED


def _starting(trace: WhyTrace, subject: Subject, containers: list[Container]) -> Assessment:
    main = [each for each in containers if not each["isSidecar"]]
    running = [str(each.get("name")) for each in main if dig(each, "state.running") is not None]
    if not running and (failures := warnings_about(trace, subject.object, _SETUP_FAILURES)):
        return blocked(trace, subject, Reason.SETUP_FAILED, "cannot be set up", failures[:1])
    if lingering := kept_alive(trace, subject, running):
        return lingering
    ready = condition_named(subject.status, "Ready")
    quotes = warnings_about(trace, subject.object)[:1]
    quotes = quotes or [quote_reading(reading_of(Readiness.UNREADY, ready), trace.now)]
    since = unready_since(subject) or trace.now
    age = format_duration(max(1, trace.now - since))
    # A migration or a batch task takes as long as it takes.
    runs_to_an_end = dig(subject.spec, "restartPolicy") in ("Never", "OnFailure")
    if running and (runs_to_an_end or dig(subject.status, "phase") == "Pending"):
        return subject.in_progress(f"has been running container {running[-1]} for {age}")
    if trace.now - since <= LONGEST_START:
        return subject.in_progress("is not ready yet", quotes)
    predicate = f"has not been ready for {age}"
    if waiting := [each.get("name") for each in main if dig(each, "state.waiting") is not None]:
        predicate = f"has waited {age} to start container {waiting[0]}"
        starting = (e for e in containers if e["isSidecar"] and e.get("started") is False)
        predicate += "".join(
            f", as sidecar {each.get('name')} has not started" for each in starting
        )
    return blocked(trace, subject, Reason.NOT_READY, predicate, quotes)


def _unheard_of(
    trace: WhyTrace, subject: Subject, node: str, what: str, since: float
) -> Assessment:
    predicate = f"is on node/{node}, whose kubelet has not {what}"
    if trace.now - since < _KUBELET_ALLOWANCE:
        return subject.in_progress(f"{predicate} yet")
    return subject.assessed(
        State.IGNORED,
        Reason.KUBELET_SILENT,
        predicate,
        Remedy(
            "See the Node's events, then the kubelet's log:",
            (trace.view.commands.kubectl("describe", f"node/{node}"),),
        ),
        since=since,
        problem=(Reason.KUBELET_SILENT, node),
    )
