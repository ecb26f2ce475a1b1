"""Whether a workload is steady, or keeps having to replace its Pods.

Each new Pod is young and blameless, so only the workload shows such a loop. A ReplicaSet keeps its
failed Pods. A StatefulSet or a DaemonSet deletes them, and leaves only Events.
"""

import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from kstale.diagnose.causes.quotes import quote_event
from kstale.diagnose.why.case import Assessment, Case, worst_of
from kstale.diagnose.why.faults import workloads
from kstale.diagnose.why.faults.containers import containers_of
from kstale.diagnose.why.faults.restarts import SLOWEST_LOOP, time_to_recover
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Finding, Remedy
from kstale.model.limits import LONGEST_START
from kstale.model.objects import Object
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.shapes import Event
from kstale.model.support.clock import format_duration, parse_time
from kstale.model.support.wording import count

_ROUNDS_OF_A_LOOP = 3
_TIME_TO_ANSWER_A_SPEC = 20
# A Node that shuts down ends its Pods on purpose, and an upgrade does so to one Node after another.
_PLANNED = ("Terminated", "NodeShutdown", "Shutdown")
_OF_A_DELETED_FAILURE = ("FailedDaemonPod", "SucceededDaemonPod", "RecreatingFailedPod")
# After a burst of so many, an object's Events are written only every five minutes.
_BURST_OF_EVENTS, _THROTTLED_FOR = 25, 300
_ENDED = ("Failed", "Succeeded")
# Drains can chase a Pod across a few Nodes, so it takes more rounds where no Pod has failed.
_ROUNDS_OF_DELETIONS = 5


def may_be_part_of_a_loop(pod: Pod, now: float) -> bool:
    """Tell `doctor` whether to ask about a Pod's workload, though that may have all its Pods."""
    kind = pod.metadata.owner.kind if pod.metadata.owner else ""
    if kind in (resources.STATEFUL_SETS.kind, resources.DAEMON_SETS.kind):
        return now - pod.metadata.created <= LONGEST_START
    keeps_failures = kind in (resources.REPLICA_SETS.kind, resources.REPLICATION_CONTROLLERS.kind)
    return keeps_failures and pod.is_finished and now - pod.changed < 3 * SLOWEST_LOOP


def with_replacements(workload: Case, own: Assessment) -> Assessment:
    """Add to a workload's assessment that its Pods keep being replaced, if they do."""
    if not workloads.wanted_by(workload):
        return own
    pods = workloads.parts_of(workload, resources.PODS)
    if isinstance(pods, Assessment):
        return own
    loop = _by_failed_pods(workload, pods) or _by_events(workload, pods)
    if loop is None:
        return own
    is_down = not workloads.count_ready(workload, workloads.active(pods))
    both = worst_of([loop, own])
    return both.as_outage() if is_down else both


def _by_failed_pods(workload: Case, pods: Sequence[Case]) -> Assessment | None:
    # An evicted Pod can have succeeded, as its phase follows its exit code.
    failed = [
        pod
        for pod in pods
        if dig(pod.status, "phase") in _ENDED and dig(pod.status, "reason") not in _PLANNED
    ]
    if len(failed) < _ROUNDS_OF_A_LOOP:
        return None
    failed.sort(key=_ended, reverse=True)
    rounds = _in_succession(failed)
    # Not every failed Pod shows when it ended, but its successor shows when it was made.
    births = [pod.object.created or 0 for pod in rounds[:_ROUNDS_OF_A_LOOP]]
    lives = [_ended(rounds[0]) - births[0], *(a - b for a, b in itertools.pairwise(births))]
    if len(rounds) < _ROUNDS_OF_A_LOOP or _has_recovered(workload, _ended(failed[0]), max(lives)):
        return None
    began = _ended(rounds[-1])
    number = sum(_ended(pod) >= began for pod in failed)
    last = workload.assess(failed[0].object)
    predicate = (
        f"has lost {count(number, 'Pod')} in {format_duration(max(1, workload.now - began))}"
    )
    return _loop(workload, f"{predicate}, one after another", began, below=last.causes)


def _in_succession(failed: Sequence[Case]) -> list[Case]:
    """Follow failed Pods back from the newest, to the one that each can have replaced.

    Pods that failed together, as on one Node that ran out of memory, count as one round.
    """
    rounds = [failed[0]]
    for pod in failed[1:]:
        made = rounds[-1].object.created or 0
        if _ended(rounds[-1]) - made > SLOWEST_LOOP or made - _ended(pod) > SLOWEST_LOOP:
            break
        # A kubelet's clock dates the end, and it reports that only after the fact.
        if _ended(pod) <= made + 1 and (pod.object.created or 0) < made:
            rounds.append(pod)
    return rounds


def _ended(pod: Case) -> float:
    """Return when a Pod failed. One that its kubelet refused did so as soon as it was made."""
    ends = (container.current_end for container in containers_of(pod))
    unready = parse_time(pod.condition("Ready").get("lastTransitionTime"))
    times = [pod.object.created, unready, *(end.time for end in ends if end)]
    return max(filter(None, times), default=0)


def _has_recovered(workload: Case, last_loss: float, period: float) -> bool:
    return workload.now - last_loss > time_to_recover(period) or period > SLOWEST_LOOP


def _by_events(workload: Case, pods: Sequence[Case]) -> Assessment | None:
    """Report a loop whose Pods are gone, by the controller's Events."""
    # The Events are worth reading only while some Pod is new or missing.
    staying = workloads.active(pods)
    youngest = min((workload.now - (pod.created or 0) for pod in staying), default=0)
    if youngest > LONGEST_START:
        return None
    events = _events_of_a_loop(workload, staying)
    if not events:
        return None
    number = sum(event.repeats for event in events)
    began, told = min(event.first_time for event in events), events[0].time
    last = min(workload.now - youngest, told + _THROTTLED_FOR * (number >= _BURST_OF_EVENTS))
    if _has_recovered(workload, last, (told - began) / (number - 1)):
        return None
    predicate = f"has replaced a Pod {number:,} times in {format_duration(workload.now - began)}"
    (cause,) = _loop(workload, predicate, began).causes
    return Assessment(State.BLOCKED, (cause.quoting([quote_event(events[0], workload.now)]),))


def _events_of_a_loop(workload: Case, staying: Sequence[Object]) -> list[Event]:
    """Return the Events about replaced Pods, newest first, if there are enough for a loop."""
    wanted = workloads.wanted_by(workload)
    if workload.object.resource in (resources.STATEFUL_SETS, resources.DAEMON_SETS):
        events = _of_deleted_failures(workload)
        # One round can take every Pod at once. An Event that has not been merged is about one Pod.
        of_one_pod = (event for event in events if not event.message.startswith("(combined"))
        has_repeated = any(event.repeats >= _ROUNDS_OF_A_LOOP for event in of_one_pod)
        number = sum(event.repeats for event in events)
        return events if has_repeated or number >= _ROUNDS_OF_A_LOOP * wanted else []
    if workloads.count_ready(workload, staying) or not _has_been_down_for_long(workload):
        return []
    events = _unasked(workload, ["SuccessfulCreate"])
    return events if sum(event.repeats for event in events) >= _ROUNDS_OF_DELETIONS * wanted else []


def _unasked(workload: Case, reasons: Sequence[str]) -> list[Event]:
    """Return the Events with these reasons that are too late to be the answer to a new spec."""
    settled = workload.spec_written + _TIME_TO_ANSWER_A_SPEC
    return [event for event in workload.events if event.reason in reasons and event.time > settled]


def _of_deleted_failures(workload: Case) -> list[Event]:
    """Return the Events about Pods that were deleted for having ended.

    Newer StatefulSet controllers say only that they deleted a Pod. Such an Event counts only if it
    came well after the last change to the spec. A write through `scale` has no timestamp, so none
    counts if the StatefulSet has such a write.
    """
    if events := _unasked(workload, _OF_A_DELETED_FAILURE):
        return events
    is_dated = all(write.time for write in workload.document.writes)
    if workload.object.resource != resources.STATEFUL_SETS or not is_dated:
        return []
    deletions = _unasked(workload, ["SuccessfulDelete"])
    return [event for event in deletions if event.first_time >= workload.spec_written]


def _has_been_down_for_long(replica_set: Case) -> bool:
    """Tell whether a ReplicaSet's Deployment has been unavailable for over a minute."""
    for owner in replica_set.object.owners:
        known = replica_set.view.index.objects.get(owner.uid)
        found = replica_set.case_of(known) if known else None
        available = found.condition("Available") if isinstance(found, Case) else {}
        since = parse_time(available.get("lastTransitionTime")) or replica_set.now
        if available.get("status") == "False" and replica_set.now - since > 60:
            return True
    return False


def _loop(
    workload: Case, predicate: str, began: float, below: Sequence[Finding] = ()
) -> Assessment:
    namespace = workload.object.namespace
    events = workload.view.commands.kubectl(
        "get", "events", "--sort-by=.lastTimestamp", namespace=namespace
    )
    remedy = Remedy("To see what ends them:", (events,))
    (cause,) = workload.assessed(
        State.BLOCKED, Reason.PODS_REPLACED, predicate, remedy, below=below, since=began
    ).causes
    # Each failure is final only for that Pod. Its successor may do better.
    return Assessment(State.BLOCKED, (replace(cause, may_be_cured=True),))
