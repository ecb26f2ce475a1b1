"""A container that does not start, or does not stay up."""

from typing import Any

from kstale.diagnose.why.assessment import Assessment, Crash, Subject, WhyTrace
from kstale.diagnose.why.rules.images import PULL_FAILURES, unpulled
from kstale.diagnose.why.rules.pod_needs import LONGEST_START, lacking, lacking_a_key
from kstale.diagnose.why.rules.unseen import warnings_about
from kstale.model.causes import Quote
from kstale.model.documents import dig, whole_number
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.statuses import condition_named
from kstale.model.support.durations import parse_time
from kstale.model.support.wording import count

_STARTING = (None, "ContainerCreating", "PodInitializing")
# Without a readiness probe, a container in a crash loop is ready between its crashes.
RESTARTS_OF_A_LOOP = 3
_SHORTEST_RECOVERY = 20


def failing_container(trace: WhyTrace, subject: Subject, container: Any) -> Assessment | None:
    name, waiting = container.get("name"), dig(container, "state.waiting.reason")
    quote = Quote(f"container {name}, {waiting}", dig(container, "state.waiting.message") or "")
    if waiting in PULL_FAILURES:
        return unpulled(trace, subject, container, quote)
    is_final = dig(subject.spec, "restartPolicy") == "Never" and not container.get("isSidecar")
    if is_final and dig(container, "state.terminated.exitCode"):
        return crashed(trace, subject, container, is_final=True)
    if waiting == "CrashLoopBackOff" or _keeps_dying(trace, container):
        return _first_crash(trace, subject, container) or crashed(trace, subject, container)
    ended = parse_time(dig(container, "lastState.terminated.finishedAt")) or 0
    has_crashed_twice = whole_number(container.get("restartCount")) == RESTARTS_OF_A_LOOP - 1
    if has_crashed_twice and trace.now - ended < 2 * _SHORTEST_RECOVERY:
        return subject.in_progress(f"has just restarted container {name}, for the second time")
    if waiting in _STARTING:
        return None
    predicate = f"cannot start container {name}"
    return (
        lacking(trace, subject)
        or lacking_a_key(trace, subject, quote)
        or blocked(trace, subject, Reason.CONTAINER_FAILED, predicate, [quote])
    )


def crashed(
    trace: WhyTrace, subject: Subject, container: Any, *, is_final: bool = False
) -> Assessment:
    """A termination message is left out: it can be the end of the log."""
    name, last = str(container.get("name")), _last_end(container)
    restarted = not dig(container, "state.terminated")
    trace.crashes[subject.object.uid] = Crash(name, restarted)
    restarts = count(whole_number(container.get("restartCount")), "restart")
    previous = ("--previous",) if restarted else ()
    advice, quotes = "See what it last said:", []
    if last.get("reason") == "OOMKilled":
        advice = "It ran out of memory: raise its limit. To see what it last said:"
    elif quotes := _fatal_probes(trace, subject):
        advice = "The kubelet kills it for that probe. Give it longer, or see why it fails:"
    elif last.get("exitCode") == 0:
        advice = "Its command ends, and is meant to keep running. To see what it last said:"
    return subject.assessed(
        State.BLOCKED,
        Reason.CRASHING,
        f"crashed in container {name} ({_how(last)}; {restarts})",
        Remedy(advice, (subject.kubectl(trace.view, "logs", "-c", name, *previous, "--tail=50"),)),
        quotes=[*quotes, *trace.log_of(subject.object)],
        since=parse_time(last.get("finishedAt")) if is_final else unready_since(subject),
        problem=subject.shared_problem("OOMKilled") if last.get("reason") == "OOMKilled" else (),
        lasting=is_final and not subject.object.owners,
    )


def _first_crash(trace: WhyTrace, subject: Subject, container: Any) -> Assessment | None:
    """Many programs end once while something that they need is still starting."""
    last, restarts = _last_end(container), whole_number(container.get("restartCount"))
    ended = parse_time(last.get("finishedAt")) or unready_since(subject) or 0
    if not last or restarts > 1 or trace.now - ended > LONGEST_START:
        return None
    name = container.get("name")
    return subject.in_progress(
        f"crashed in container {name} ({_how(last)}), which is being retried"
    )


def _how(end: Any) -> str:
    how = f"exit code {end.get('exitCode')}" if end else "no exit code recorded"
    return how + (f", {end['reason']}" if end.get("reason") not in (None, "Error") else "")


def _fatal_probes(trace: WhyTrace, subject: Subject) -> list[Quote]:
    """Not the Event Unhealthy, which quotes the probe's output."""
    killings = warnings_about(trace, subject.object, ["Killing"])
    return [each for each in killings if "probe" in each.text][:1]


def _last_end(container: Any) -> Any:
    return dig(container, "state.terminated") or dig(container, "lastState.terminated") or {}


def _keeps_dying(trace: WhyTrace, container: Any) -> bool:
    last = _last_end(container)
    ended = parse_time(last.get("finishedAt")) or trace.now
    in_a_loop = whole_number(container.get("restartCount")) >= RESTARTS_OF_A_LOOP
    recently = bool(last.get("exitCode")) and trace.now - ended < LONGEST_START
    # One that ran for long, or has stayed up far longer than last time, is in no loop.
    lasted = ended - (parse_time(last.get("startedAt")) or ended)
    up_for = trace.now - (parse_time(dig(container, "state.running.startedAt")) or trace.now)
    has_recovered = bool(container.get("ready")) and (
        lasted > LONGEST_START or up_for > 2 * lasted + _SHORTEST_RECOVERY
    )
    return recently and not has_recovered and (in_a_loop or not container.get("ready"))


def unready_since(subject: Subject) -> float | None:
    ready = condition_named(subject.status, "Ready")
    if ready.get("status") == "True":
        return None
    return parse_time(ready.get("lastTransitionTime")) or subject.object.created


def blocked(
    trace: WhyTrace, subject: Subject, reason: Reason, predicate: str, quotes: list[Quote]
) -> Assessment:
    remedy = Remedy("See its events:", (subject.kubectl(trace.view, "describe"),))
    since = unready_since(subject)
    return subject.assessed(State.BLOCKED, reason, predicate, remedy, quotes=quotes, since=since)
