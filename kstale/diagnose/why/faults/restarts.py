"""Whether a container is steady, or keeps ending and being restarted.

The exit code does not matter, and nor does restartCount by itself, which covers the Pod's whole
life. A loop shows in how briefly the last run lasted, and in the kubelet's back-off: it restarts a
container at once, and then after 10 s, 20 s, 40 s and so on, until a run lasts for 10 minutes.
"""

from kstale.diagnose.why.case import Assessment, Case, Crash
from kstale.diagnose.why.faults import node_health
from kstale.diagnose.why.faults.containers import Container, End, unready_since
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Quote, Remedy
from kstale.model.reasons import Reason
from kstale.model.support.clock import format_duration
from kstale.model.support.wording import count

RESTARTS_OF_A_LOOP = 3
SLOWEST_LOOP = 3600
"""A container that ends less often than this is not in a loop."""
# The numbers of upstream's doBackOff.
_STABLE_RUN, _SECOND_BACK_OFF, _LONGEST_BACK_OFF = 600, 20, 300
_DOUBLINGS = 5
_SLACK = 1.15
"""The kubelet takes a little longer over each restart than its back-off."""
_SHORTEST_RECOVERY = 20
_TIME_TO_RESTART = 30
# What a runtime reports for a container that it lost, as when its Node rebooted.
_LOST = ("Unknown", "ContainerStatusUnknown")


def unsteady(pod: Case, container: Container) -> Assessment | None:
    """Report a container that is in a loop, may be entering one, or has just left one."""
    end, is_backing_off = container.last_end, container.waiting_reason == "CrashLoopBackOff"
    if end is None:
        return crashed(pod, container) if is_backing_off else None
    ended, ends = end.time or unready_since(pod) or pod.now, _ends_in_a_row(pod, container, end)
    if container.is_ready:
        return _while_ready(pod, container, end, ends)
    has_outlived_it = pod.now - (container.running_since or ended) > time_to_recover(end.lasted)
    if container.is_running and has_outlived_it:
        return None
    if not is_backing_off and _was_interrupted(pod, end):
        return None
    # Many programs exit once while a dependency is starting.
    if ends > 1 or (not container.is_running and pod.now - ended > _STABLE_RUN):
        return crashed(pod, container)
    if container.is_running or not end.exit_code:
        return None
    predicate = f"crashed in container {container.name} ({end}), which is being retried"
    return pod.in_progress(predicate, since=ended, limit=_STABLE_RUN)


def _was_interrupted(pod: Case, end: End) -> bool:
    """Tell whether a run ended because its Node went down."""
    back = node_health.ready_since(pod, dig(pod.spec, "nodeName"))
    return end.reason in _LOST or bool(back and end.time and back >= end.time)


def _while_ready(pod: Case, container: Container, end: End, ends: int) -> Assessment | None:
    """Judge a ready container. With no readiness probe, one in a loop is ready between its ends."""
    ended, lasted = end.time or pod.now, end.lasted or 0
    started = container.running_since or pod.now
    up_for, restarts = pod.now - started, count(container.restarts, "restart")
    if pod.now - ended > time_to_recover(end.lasted) + _LONGEST_BACK_OFF:
        return None
    if ends < RESTARTS_OF_A_LOOP - 1 or up_for > time_to_recover(end.lasted):
        if pod.now - ended < _STABLE_RUN:
            ago = format_duration(max(1, pod.now - ended))
            pod.note(
                f"{pod.label} is ready again, after container {container.name} ended {ago} ago "
                f"({end}; {restarts})."
            )
        return None
    has_outlived_it = container.running_since is not None and up_for > 1.5 * lasted + 5
    if ends >= RESTARTS_OF_A_LOOP and not has_outlived_it:
        return crashed(pod, container)
    if not container.running_since and pod.now - ended > 2 * _SHORTEST_RECOVERY:
        return None
    predicate = f"has just recovered in container {container.name} ({end}; {restarts})"
    return pod.in_progress(predicate, since=started, limit=time_to_recover(end.lasted))


def time_to_recover(lasted: float | None) -> float:
    """Return how long a container or Pod must stay up to do clearly better than its last run."""
    return 2 * min(lasted or 0, SLOWEST_LOOP) + _SHORTEST_RECOVERY


def _ends_in_a_row(pod: Case, container: Container, end: End) -> int:
    """Estimate how many of a container's latest runs have ended soon after they began."""
    lasted, restarts = end.lasted, container.restarts
    if container.waiting_reason == "CrashLoopBackOff" and (lasted or 0) <= _STABLE_RUN:
        return restarts
    if _was_interrupted(pod, end):
        return 1
    # It has been restarted without having served in its last run.
    if end.began and (unready_since(pod) or pod.now) < end.began and not container.is_ready:
        return restarts
    period = _period_of(pod, container)
    if lasted is not None and lasted > _STABLE_RUN:
        # The kubelet has forgotten the earlier ones, so only a regular rate shows a loop.
        is_regular = lasted / 3 < period < SLOWEST_LOOP and lasted < SLOWEST_LOOP
        return restarts if is_regular and restarts >= RESTARTS_OF_A_LOOP else 1
    is_frequent = period < _STABLE_RUN + _LONGEST_BACK_OFF
    return restarts if is_frequent or _was_held_back(pod, container) else 1


def _period_of(pod: Case, container: Container) -> float:
    """Return the usual time between a container's starts: of late, or else over the Pod's life."""
    periods = [(pod.age if pod.object.created else 0) / max(1, container.restarts)]
    # A young Pod's whole life is recent, so only an old one's Events add anything.
    for event in pod.history if periods[0] > _STABLE_RUN else ():
        is_a_start = event.reason == "Started" and event.may_be_about(container.name)
        if is_a_start and event.repeats >= RESTARTS_OF_A_LOOP:
            periods.append((event.time - event.first_time) / (event.repeats - 1))
    return min(periods)


def _was_held_back(pod: Case, container: Container) -> bool:
    """Tell whether the kubelet has lately held a container back for over its first 10 s."""
    current, previous = container.current_end, container.previous_end
    if current and current.time and pod.now - current.time >= _SECOND_BACK_OFF:
        return True
    started = current.began if current else container.running_since
    if previous and previous.time and started and previous.reason not in _LOST:
        # The back-off doubles with each restart. A longer pause than that had some other cause.
        longest = min(_LONGEST_BACK_OFF, 10 * 2.0 ** min(container.restarts - 2, 9))
        return _SECOND_BACK_OFF - 2 <= started - previous.time <= longest + _TIME_TO_RESTART
    return bool(pod.warnings(["BackOff"], container=container.name))


def crashed(pod: Case, container: Container, *, is_final: bool = False) -> Assessment:
    """Report a crash, with the command that shows its log.

    The termination message is not quoted, since it can be the end of the log.
    """
    name, end = container.name, container.last_end
    restarted, is_short_of_memory = not container.current_end, end and end.reason == "OOMKilled"
    pod.tracer.crashes[pod.object.uid] = Crash(name, restarted)
    advice, quotes = "See what it last said:", list[Quote]()
    if is_short_of_memory:
        advice = "It ran out of memory: raise its limit. To see what it last said:"
    elif quotes := _fatal_probes(pod, name):
        advice = "The kubelet kills it for that probe. Give it longer, or see why it fails:"
    elif quotes := pod.warnings(["FailedPostStartHook"], container=name)[:1]:
        advice = "The kubelet kills it as its postStart hook fails. To see what it last said:"
    elif end and end.exit_code == 0:
        advice = "Its command ends, and is meant to keep running. To see what it last said:"
    logs = pod.kubectl("logs", "-c", name, *(["--previous"] if restarted else []), "--tail=50")
    how = f"{end or 'no exit code recorded'}; {count(container.restarts, 'restart')}"
    # A Pod whose other containers restart never ends, and so its owner never replaces it.
    never_ends = container.pod_policy == "Always" and dig(pod.status, "phase") != "Failed"
    return pod.assessed(
        State.BLOCKED,
        Reason.CRASHING,
        f"crashed in container {name} ({how})",
        Remedy(advice, (logs,)),
        quotes=[*quotes, *pod.tracer.log_of(pod.object)],
        since=end.time if is_final and end else _looping_since(pod, container),
        problem=pod.shared_problem("OOMKilled") if is_short_of_memory else (),
        lasting=is_final and (never_ends or not pod.object.owners),
    )


def _looping_since(pod: Case, container: Container) -> float | None:
    """Return when a container began to crash.

    With no readiness probe its Pod is ready for a moment after each restart, which hides that. So
    an earlier time counts too, if the restarts are enough to fill all the time since.
    """
    end, restarts, unready = container.last_end, container.restarts, unready_since(pod)
    if end is None or restarts < RESTARTS_OF_A_LOOP or (end.lasted or 0) > _STABLE_RUN:
        return unready
    first_pauses = sum(10 * 2**number for number in range(min(restarts, _DOUBLINGS)))
    pauses = first_pauses + max(0, restarts - _DOUBLINGS) * _LONGEST_BACK_OFF
    earliest = pod.now - _SLACK * (pauses + restarts * (end.lasted or 0))
    back_offs = (event for event in pod.history if event.reason == "BackOff")
    starts = [event.first_time for event in back_offs if event.may_be_about(container.name)]
    starts += [pod.object.created] if pod.object.created and pod.age > SLOWEST_LOOP else []
    return min(
        filter(None, [unready, *(start for start in starts if start >= earliest)]), default=None
    )


def _fatal_probes(pod: Case, container: str) -> list[Quote]:
    """Quote the Event in which the kubelet kills a container for a failed probe.

    The Event Unhealthy is not used, since it quotes the probe's output.
    """
    killings = pod.warnings(["Killing"], container=container)
    return [quote for quote in killings if "probe" in quote.text][:1]
