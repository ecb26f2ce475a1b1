"""A Node that is not ready, is under pressure, or is cordoned with a drain that cannot finish."""

from dataclasses import replace

from kstale.controllers.progress.inventory import Unlisted
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace, worst_of
from kstale.diagnose.why.rules.evictions import budgets_in_the_way
from kstale.diagnose.why.rules.node_health import dead_node, tenants_of, transition_of
from kstale.model import shapes
from kstale.model.causes import Cause
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import NODES, PODS
from kstale.model.status_words import Tone, has_word, tone_of
from kstale.model.statuses import Readiness, condition_named, conditions_of, reading_of
from kstale.model.support.durations import parse_time
from kstale.model.support.wording import count

_LONGEST_REPLACEMENT = 3600
_PRESSURES = {
    "MemoryPressure": "is short of memory",
    "DiskPressure": "is short of disk space",
    "PIDPressure": "is short of process IDs",
    "NetworkUnavailable": "has no network",
}


def node(trace: WhyTrace, subject: Subject) -> Assessment:
    name = subject.object.name
    if problem := dead_node(trace, name):
        return _not_ready(trace, subject, problem)
    body = trace.view.body(NODES, shapes.Node, None, name)
    is_cordoned = isinstance(body, shapes.Node) and body.is_cordoned
    worst = worst_of(
        [*_complaints(trace, subject), _drain(trace, subject) if is_cordoned else SETTLED]
    )
    if worst.state is not State.SETTLED:
        return worst
    ready = reading_of(Readiness.READY, condition_named(subject.status, "Ready"))
    return Assessment(State.SETTLED, decided_by=quote_reading(ready, trace.now))


def _not_ready(trace: WhyTrace, subject: Subject, problem: Cause) -> Assessment:
    transition = transition_of(trace, subject.object.name)
    if transition == "joining":
        return subject.in_progress("has just joined, and is not ready yet")
    if transition and trace.now - (problem.since or trace.now) < _LONGEST_REPLACEMENT:
        return subject.in_progress("is drained, and on its way out")
    if transition:
        remedy = Remedy(
            "If it is gone for good:",
            (trace.view.commands.kstale("delete", subject.label, namespace=None),),
        )
        return subject.assessed(State.PAUSED, Reason.PAUSED, "is drained, and switched off", remedy)
    ready = condition_named(subject.status, "Ready")
    said = reading_of(Readiness.FAILED, ready if ready.get("message") else {})
    quotes = [quote_reading(said, trace.now)] if said.text else []
    return Assessment(State.BLOCKED, (replace(problem.quoting(quotes), found=subject.object),))


def is_complaint(kind: str, status: str) -> bool:
    if status == "False":
        return (
            kind != "Ready" and kind.endswith(("Ready", "Healthy")) and tone_of(kind) is Tone.GOOD
        )
    is_bad = tone_of(kind) is Tone.BAD or has_word(kind, "readonly", "frequent", "unhealthy")
    return status == "True" and (kind in _PRESSURES or is_bad)


def _complaints(trace: WhyTrace, subject: Subject) -> list[Assessment]:
    """The kubelet's, and those that a problem detector adds, such as KernelDeadlock."""
    found = []
    for each in conditions_of(subject.status):
        kind = str(each.get("type"))
        if is_complaint(kind, str(each.get("status"))):
            found.append(
                subject.assessed(
                    State.BLOCKED,
                    Reason.NODE_UNHEALTHY,
                    _PRESSURES.get(kind, f"reports {kind}={each.get('status')}"),
                    Remedy(
                        "See its events, and what runs on it:",
                        (subject.kubectl(trace.view, "describe"),),
                    ),
                    quotes=[quote_reading(reading_of(Readiness.FAILED, each), trace.now)],
                    since=parse_time(each.get("lastTransitionTime")),
                    problem=(Reason.NODE_UNHEALTHY, subject.label, kind),
                )
            )
    return found


def _drain(trace: WhyTrace, subject: Subject) -> Assessment:
    try:
        tenants = tenants_of(trace, subject.object.name)
    except Unlisted as error:
        trace.view.note(error.gap)
        return SETTLED  # The tracer makes that unknown.
    failed_before = trace.view.failed_questions
    parts = budgets_in_the_way(trace, tenants)
    for pod in (each.metadata for each in tenants if each.is_deleting):
        if isinstance(found := trace.view.object(PODS, pod.namespace, pod.name), Object):
            parts.append(trace.as_part(found))
    worst = worst_of(parts)
    if worst.state is State.SETTLED and trace.view.failed_questions == failed_before:
        left = f"has {count(len(tenants), 'Pod')} that no budget holds" if tenants else "is drained"
        trace.notes.add(f"{subject.label} is cordoned, and {left}.")
    verb = "cannot be drained" if worst.is_trouble else "is being drained"
    return subject.waits_for(worst, f"is cordoned, and {verb}")
