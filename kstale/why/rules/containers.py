"""A container that does not start, or does not stay up."""

from typing import Any

from kstale.model.causes import Quote
from kstale.model.documents import dig, whole_number
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.support.durations import parse_time
from kstale.support.wording import count
from kstale.why.assessment import Assessment, Crash, State, Subject, WhyTrace
from kstale.why.rules.pod_needs import absent, lacking, needs_of
from kstale.why.rules.unseen import warnings_about

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_STARTING = (None, "ContainerCreating", "PodInitializing")
# The default deadline of a rollout. Until then, a failing probe is part of starting.
LONGEST_START = 600
# Without a readiness probe, a container in a crash loop is ready between its crashes.
_RESTARTS_OF_A_LOOP = 3


def failing_container(trace: WhyTrace, subject: Subject, container: Any) -> Assessment | None:
    name, waiting = container.get("name"), dig(container, "state.waiting.reason")
    quote = Quote(f"container {name}, {waiting}", dig(container, "state.waiting.message") or "")
    if waiting in _PULL_FAILURES:
        # The back-off's own message does not say what the registry answered.
        told = warnings_about(trace, subject.object, ["Failed"])
        answers = [each for each in told if "pull image" in each.text.lower()][:1]
        secrets = [each for each in needs_of(subject) if each.verb == "pulls-with"]
        return subject.assessed(
            State.BLOCKED,
            Reason.IMAGE_PULL_FAILED,
            f"cannot pull the image {container.get('image')}",
            Remedy(
                "Check the image's name, and the pull secrets. For more:",
                (subject.kubectl(trace.view, "describe"),),
            ),
            quotes=answers or [quote],
            below=absent(trace, secrets)[:1],
        )
    if waiting == "CrashLoopBackOff" or _keeps_dying(trace, container):
        return crashed(trace, subject, container)
    if waiting in _STARTING:
        return None
    predicate = f"cannot start container {name}"
    return lacking(trace, subject) or blocked(
        trace, subject, Reason.CONTAINER_FAILED, predicate, [quote]
    )


def crashed(trace: WhyTrace, subject: Subject, container: Any) -> Assessment:
    """A termination message is left out: it can be the end of the log."""
    name, last = str(container.get("name")), _last_end(container)
    restarted = not dig(container, "state.terminated")
    trace.crashes[subject.object.uid] = Crash(name, restarted)
    how = f"exit code {last.get('exitCode')}" if last else "no exit code recorded"
    how += f", {last['reason']}" if last.get("reason") not in (None, "Error") else ""
    restarts = count(whole_number(container.get("restartCount")), "restart")
    advice = "See what it last said:"
    if last.get("reason") == "OOMKilled":
        advice = "It ran out of memory: raise its limit. To see what it last said:"
    previous = ("--previous",) if restarted else ()
    return subject.assessed(
        State.BLOCKED,
        Reason.CRASHING,
        f"crashed in container {name} ({how}; {restarts})",
        Remedy(advice, (subject.kubectl(trace.view, "logs", "-c", name, *previous, "--tail=50"),)),
        quotes=trace.log_of(subject.object),
    )


def _last_end(container: Any) -> Any:
    return dig(container, "state.terminated") or dig(container, "lastState.terminated") or {}


def _keeps_dying(trace: WhyTrace, container: Any) -> bool:
    last = _last_end(container)
    ended = parse_time(last.get("finishedAt")) or trace.now
    in_a_loop = whole_number(container.get("restartCount")) >= _RESTARTS_OF_A_LOOP
    recently = bool(last.get("exitCode")) and trace.now - ended < LONGEST_START
    return recently and (in_a_loop or not container.get("ready"))


def blocked(
    trace: WhyTrace, subject: Subject, reason: Reason, predicate: str, quotes: list[Quote]
) -> Assessment:
    fix = (subject.kubectl(trace.view, "describe"),)
    return subject.assessed(
        State.BLOCKED, reason, predicate, Remedy("See its events:", fix), quotes=quotes
    )
