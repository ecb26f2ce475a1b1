"""A Pod that is not scheduled, does not start, or does not stay up."""

from dataclasses import replace
from typing import Any

from kstale.causes.rules.pods import node_problem
from kstale.causes.settling.standing import (
    SETTLED,
    Crash,
    Follow,
    Standing,
    State,
    Subject,
    worst_of,
)
from kstale.causes.settling.unseen import next_step_due, warnings_about
from kstale.controllers.quotes import quote_reading
from kstale.links.references import POD_SPEC_FIELDS, Reference, references_in
from kstale.model.causes import Cause, Quote
from kstale.model.components import SCHEDULER
from kstale.model.documents import dig, mappings_in, whole_number
from kstale.model.gaps import Missing
from kstale.model.objects import Object, Ref
from kstale.model.resources import CLAIMS, CONFIG_MAPS, SECRETS
from kstale.model.statuses import Signal, condition_named, reading_of
from kstale.support.durations import format_duration, parse_time
from kstale.support.wording import count, listing

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_STARTING = ("ContainerCreating", "PodInitializing")
_SETUP_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox")
# The default deadline of a rollout. Until then, a failing probe is part of starting.
_LONGEST_START = 600
_KUBELET_ALLOWANCE = 60


def pod(trace: Follow, subject: Subject) -> Standing:
    phase = dig(subject.status, "phase")
    if phase == "Succeeded":
        return SETTLED
    if phase == "Failed":
        said = dig(subject.status, "message") or dig(subject.status, "reason") or ""
        return _blocked(trace, subject, "PodFailed", "has failed", [Quote("status", said)])
    node = dig(subject.spec, "nodeName")
    if not node:
        return _unscheduled(trace, subject)
    # Its status is its kubelet's last word, and proves nothing once that has fallen silent.
    if problem := node_problem(trace, node):
        return _on_dead_node(trace, subject, problem)
    ready = condition_named(subject.status, "Ready")
    if ready.get("status") == "True":
        return SETTLED
    containers = [
        each
        for name in ("initContainerStatuses", "containerStatuses")
        for each in mappings_in(dig(subject.status, name))
    ]
    for container in containers:
        if failure := _failing_container(trace, subject, container):
            return failure
    if phase != "Running" and (lack := _lacking(trace, subject)):
        return lack
    if not containers:
        return _unheard_of(trace, subject, node)
    starting = not any(dig(each, "state.running") is not None for each in containers)
    if starting and (failures := warnings_about(trace, subject.object, _SETUP_FAILURES)):
        return _blocked(trace, subject, "SetupFailed", "cannot be set up", failures[:1])
    quotes = warnings_about(trace, subject.object)[:1]
    quotes = quotes or [quote_reading(reading_of(Signal.UNREADY, ready), trace.now)]
    since = parse_time(ready.get("lastTransitionTime")) or subject.object.created or trace.now
    if trace.now - since > _LONGEST_START:
        predicate = f"has not been ready for {format_duration(trace.now - since)}"
        return _blocked(trace, subject, "NotReady", predicate, quotes)
    return subject.stands(State.PROGRESSING, "InProgress", "is not ready yet", quotes=quotes)


def _blocked(
    trace: Follow, subject: Subject, reason: str, predicate: str, quotes: list[Quote]
) -> Standing:
    fix = (subject.kubectl(trace.view, "describe"),)
    return subject.stands(
        State.BLOCKED, reason, predicate, advice="See its events:", fix=fix, quotes=quotes
    )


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
    lack = _lacking(trace, subject, only_claims=True) if about_claims else None
    if lack and (refused or lack.is_trouble):
        return lack
    if refused:
        return subject.stands(
            State.BLOCKED,
            "Unschedulable",
            "cannot be scheduled",
            advice="Add room, or ask for less. To compare it with the Nodes:",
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


def _on_dead_node(trace: Follow, subject: Subject, problem: Cause) -> Standing:
    if problem.reason == "NodeNotReady":
        describe = trace.view.commands.kubectl("describe", problem.object.label)
        problem = replace(problem, advice="Bring the Node back, or drain it:", fix=(describe,))
    predicate = f"is on {problem.object.label}"
    return subject.stands(State.BLOCKED, "Waiting", predicate, below=[problem])


def _unheard_of(trace: Follow, subject: Subject, node: str) -> Standing:
    predicate = f"is on node/{node}, whose kubelet has not reported on it"
    # A kubelet takes its time over a burst of Pods, so the threshold alone is too little.
    bound = parse_time(condition_named(subject.status, "PodScheduled").get("lastTransitionTime"))
    if trace.now - (bound or subject.object.created or trace.now) < _KUBELET_ALLOWANCE:
        return subject.stands(State.PROGRESSING, "InProgress", f"{predicate} yet")
    fix = (trace.view.commands.kubectl("describe", f"node/{node}"),)
    advice = "See the Node's events, then the kubelet's log:"
    return subject.stands(State.IGNORED, "KubeletSilent", predicate, advice=advice, fix=fix)


def _failing_container(trace: Follow, subject: Subject, container: Any) -> Standing | None:
    name, waiting = container.get("name"), dig(container, "state.waiting.reason")
    quote = Quote(f"container {name}, {waiting}", dig(container, "state.waiting.message") or "")
    if waiting in _PULL_FAILURES:
        # The back-off's own message does not say what the registry answered.
        told = warnings_about(trace, subject.object, ["Failed"])
        answers = [each for each in told if "pull image" in each.text.lower()][:1]
        absent = _absent(trace, [r for r in _references(subject) if r.verb == "pulls-with"])
        return subject.stands(
            State.BLOCKED,
            "ImagePullFailed",
            f"cannot pull the image {container.get('image')}",
            advice="Check the image's name, and the pull secrets. For more:",
            fix=(subject.kubectl(trace.view, "describe"),),
            quotes=answers or [quote],
            below=absent[:1],
        )
    ended = dig(container, "state.terminated")
    last = ended or dig(container, "lastState.terminated") or {}
    if waiting == "CrashLoopBackOff" or (
        _has_just_died(trace, last) and not container.get("ready")
    ):
        how = f"exit code {last.get('exitCode')}" if last else "no exit code recorded"
        how += f", {last['reason']}" if last.get("reason") not in (None, "Error") else ""
        restarts = count(whole_number(container.get("restartCount")), "restart")
        previous = () if ended else ("--previous",)
        trace.crashes[subject.object.uid] = Crash(str(name), restarted=not ended)
        return subject.stands(
            State.BLOCKED,
            "Crashing",
            f"crashes in container {name} ({how}; {restarts})",
            advice="It ran out of memory: raise its limit. To see what it last said:"
            if last.get("reason") == "OOMKilled"
            else "See what it last said:",
            fix=(subject.kubectl(trace.view, "logs", "-c", str(name), *previous, "--tail=50"),),
            quotes=trace.log_of(subject.object),
        )
    if waiting is None or waiting in _STARTING:
        return None
    predicate = f"cannot start container {name}"
    return _lacking(trace, subject) or _blocked(
        trace, subject, "ContainerFailed", predicate, [quote]
    )


def _has_just_died(trace: Follow, termination: Any) -> bool:
    ended = parse_time(termination.get("finishedAt")) or trace.now
    return bool(termination.get("exitCode")) and trace.now - ended < _LONGEST_START


def _references(subject: Subject) -> list[Reference]:
    namespace = subject.object.namespace
    # The claim of an ephemeral volume is named after the Pod and the volume.
    ephemeral = [
        Reference(CLAIMS, namespace, f"{subject.object.name}-{volume.get('name')}", "mounts")
        for volume in mappings_in(dig(subject.spec, "volumes"))
        if "ephemeral" in volume
    ]
    return references_in(subject.spec, POD_SPEC_FIELDS, namespace) + ephemeral


def _lacking(trace: Follow, subject: Subject, *, only_claims: bool = False) -> Standing | None:
    """Something that it cannot start without."""
    types = (CLAIMS,) if only_claims else (CLAIMS, SECRETS, CONFIG_MAPS)
    needed = [
        each
        for each in _references(subject)
        if each.resource in types and not each.optional and each.verb != "pulls-with"
    ]
    if absent := _absent(trace, needed):
        names = listing(cause.object.label for cause in absent)
        return subject.stands(State.BLOCKED, "Waiting", f"waits for {names}", below=absent[:1])
    claims = (
        trace.view.object(CLAIMS, r.namespace, r.name) for r in needed if r.resource == CLAIMS
    )
    worst = worst_of(trace.as_part(claim) for claim in claims if isinstance(claim, Object))
    return None if worst.state is State.SETTLED else subject.waits_for(worst, "waits for a claim")


def _absent(trace: Follow, references: list[Reference]) -> list[Cause]:
    causes = []
    for each in references:
        resource = each.resource
        if isinstance(trace.view.object(resource, each.namespace, each.name), Missing):
            ref = Ref(resource.api_version, resource.kind, each.namespace, each.name, None)
            others = trace.view.commands.kubectl("get", resource.plural, namespace=each.namespace)
            advice = "Create it, or correct the name. To see those that exist:"
            message = f"{ref.label} does not exist"
            causes.append(Cause("ReferenceMissing", ref, message, advice=advice, fix=(others,)))
    return causes
