"""A Pod that is on a Node and is not ready, though no container of it reports a fault.

One that has been ready is down, and gets only the threshold. One that is still starting gets as
long as its own probes and its Deployment's deadline allow, counted from its last step.
"""

import re
from collections.abc import Sequence

from kstale.diagnose.causes.quotes import is_vague, quote_event
from kstale.diagnose.why.case import NO_LIMIT, Assessment, Case, worst_of
from kstale.diagnose.why.faults import node_health, references
from kstale.diagnose.why.faults.containers import Container, blocked, unready_since
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import Document, dig, loosely, whole_number
from kstale.model.findings import Quote, Remedy
from kstale.model.limits import LONGEST_START
from kstale.model.reasons import Reason
from kstale.model.support.clock import format_duration, parse_time

SETUP_FAILED = "SetupFailed"
_SETUP_FAILURES = (
    *("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox"),
    *("NetworkNotReady", "FailedCreatePodContainer", "FailedPrepareDynamicResources"),
)
# The kubelet does these only once the volumes and the network are there.
_AFTER_SETUP = ("Pulling", "Pulled", "Created", "Started")
# After it has restarted a container, the kubelet reports the Pod as unready a moment later.
_REPORTING_DELAY = 5
_TIME_TO_REPORT = 60
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_SIDECAR_NAME = re.compile("sidecar|proxy|envoy|tunnel|-agent$|fluent|otel|^daprd$")
# A server that says "no such path" or "not for you" has started, so it gets no more than its probes
# allow. One that is still starting refuses the connection, or answers 5xx.
_PROBE_IS_REJECTED = re.compile(r"^Readiness probe failed: HTTP .* statuscode: 40[0-5]\b")
_LONGEST_IN_DOUBT = 6 * 3600
_LONGEST_PULL = 1800


def unready(pod: Case, containers: Sequence[Container]) -> Assessment:
    """Judge a Pod that has containers with no fault, but is not ready."""
    main = [container for container in containers if not container.is_sidecar]
    running = [container.name for container in main if container.is_running]
    if not running and (failure := _failed_setup(pod)):
        return failure
    if lingering := kept_alive(pod, containers):
        return lingering
    since = unready_since(pod) or pod.now
    age = format_duration(max(1, pod.now - since))
    is_a_task = dig(pod.spec, "restartPolicy") in ("Never", "OnFailure")
    is_initialising = bool(running) and dig(pod.status, "phase") == "Pending"
    # A task takes as long as it takes. Its Job's rule compares that with earlier runs.
    if running and is_a_task and not is_initialising and _need_not_be_ready(pod, main):
        predicate = f"has been running container {running[-1]} for {age}"
        return pod.in_progress(predicate, since=since, limit=NO_LIMIT)
    quotes = pod.best_warning(since=since) or [pod.quote(pod.condition("Ready"))]
    back = node_health.ready_since(pod, dig(pod.spec, "nodeName")) or 0
    if _has_been_ready(containers, since):
        due = max(since, back) + _time_for_a_probe(pod, containers)
        if pod.now < due or not pod.is_overdue(("unready", since), due):
            return pod.too_early("has just stopped being ready", quotes)
        predicate = f"stopped being ready {age} ago, with no restart"
        return blocked(pod, Reason.NOT_READY, predicate, quotes)
    stepped = max([since, back, *_steps(pod, containers)])
    limit = _start_up_budget(pod, containers, pod.now - stepped)
    if any(_PROBE_IS_REJECTED.search(quote.text) for quote in pod.warnings(["Unhealthy"])[:1]):
        limit = min(limit, max(map(_probe_budget, containers), default=limit))
    if is_a_task and is_initialising:
        limit = max(limit, _LONGEST_IN_DOUBT)
    if pod.now - stepped > limit and not running and (pull := _pulling(pod)):
        predicate = "is pulling an image"
        return pod.in_progress(predicate, since=stepped, limit=_LONGEST_PULL, quotes=[pull])
    if pod.now - stepped <= limit and is_initialising:
        predicate = f"has been running container {running[-1]} for {age}"
        return pod.in_progress(predicate, since=stepped, limit=limit)
    if pod.now - stepped <= limit:
        return pod.in_progress("is not ready yet", since=stepped, limit=limit, quotes=quotes)
    if is_initialising:
        logs = pod.kubectl("logs", "-c", running[-1], "--tail=50")
        lasted = format_duration(pod.now - stepped)
        predicate = f"has not got past its init container {running[-1]} in {lasted}"
        remedy = Remedy("See what that waits for:", (logs,))
        return pod.assessed(State.BLOCKED, Reason.NOT_READY, predicate, remedy, since=since)
    return blocked(pod, Reason.NOT_READY, _how_far(containers, age), quotes)


def _need_not_be_ready(pod: Case, main: Sequence[Container]) -> bool:
    """Tell whether a task is a Job's, or is unready only because a part of it has finished."""
    has_a_finished_part = any(one.has_ended_for_good and not one.is_init for one in main)
    return has_a_finished_part or any(owner.kind == "Job" for owner in pod.object.owners)


def _time_for_a_probe(pod: Case, containers: Sequence[Container]) -> float:
    """Return how long the next probe may take to come, unless one is known to have failed.

    Before 1.35, a kubelet that restarts calls its Pods unready until it has probed them again.
    """
    probes = (dig(container.spec, "readinessProbe") for container in containers)
    periods = [
        whole_number(dig(probe, "periodSeconds"), 10) for probe in probes if probe is not None
    ]
    return 0 if pod.warnings(["Unhealthy"]) else max(periods, default=0)


def _pulling(pod: Case) -> Quote | None:
    """Quote the start of a pull, if that is the last thing that the kubelet has done."""
    steps = (event for event in pod.history if event.reason in _AFTER_SETUP)
    last = next(steps, None)
    return quote_event(last, pod.now) if last and last.reason == "Pulling" else None


def _has_been_ready(containers: Sequence[Container], since: float) -> bool:
    """Tell whether a Pod turned unready well after its unready containers had started."""
    lasting = [one for one in containers if one.is_sidecar or not one.is_init]
    culprits = [container for container in lasting if not container.is_ready] or lasting
    starts = [container.running_since for container in culprits]
    return bool(starts) and all(start and start + _REPORTING_DELAY < since for start in starts)


def _steps(pod: Case, containers: Sequence[Container]) -> list[float]:
    """Return the times at which a Pod got further: it was set up, or a container began or ended."""
    sandbox = pod.condition("PodReadyToStartContainers")
    times = [parse_time(sandbox.get("lastTransitionTime"))] if _is_true(sandbox) else []
    for container in containers:
        end = container.current_end
        times += [container.running_since, end.time if end else None]
    return [time for time in times if time]


def _is_true(condition: dict[str, object]) -> bool:
    return condition.get("status") == "True"


def _start_up_budget(pod: Case, containers: Sequence[Container], used: float) -> float:
    """Return how long a Pod may take from one step to the next, of which `used` has passed."""
    budget = max([LONGEST_START, *(_probe_budget(container) for container in containers)])
    # The Deployment is read only if it could make a difference.
    return budget if used <= budget else max(budget, _progress_deadline(pod))


def _probe_budget(container: Container) -> float:
    """Return how long a container's probes let it take to become ready."""
    budget = _TIME_TO_REPORT
    for probe, tries in (("startupProbe", "failureThreshold"), ("readinessProbe", "")):
        settings = dig(container.spec, probe) if not container.is_ready else None
        if settings is not None:
            rounds = whole_number(dig(settings, tries), default=3)
            budget += whole_number(dig(settings, "initialDelaySeconds"))
            budget += rounds * whole_number(dig(settings, "periodSeconds"), default=10)
    return budget


def _progress_deadline(pod: Case) -> float:
    """Return the progressDeadlineSeconds of a Pod's Deployment, or 0."""
    owner = next((owner for owner in pod.object.owners if owner.controller), None)
    if owner is None or owner.kind != resources.REPLICA_SETS.kind:
        return 0
    name = owner.name.rpartition("-")[0]
    found = pod.optional.body(resources.DEPLOYMENTS, Document, pod.object.namespace, name)
    spec = loosely(found.spec) if isinstance(found, Document) else None
    deadline = whole_number(dig(spec, "progressDeadlineSeconds"))
    # The largest number means that none was set.
    return deadline if deadline < 2**31 - 1 else 0


def _how_far(containers: Sequence[Container], age: str) -> str:
    waiting = [one.name for one in containers if one.is_waiting and not one.is_sidecar]
    if not waiting:
        return f"has not been ready for {age}"
    late = (one for one in containers if one.is_sidecar and one.status.get("started") is False)
    reasons = "".join(f", as sidecar {sidecar.name} has not started" for sidecar in late)
    return f"has waited {age} to start container {waiting[0]}{reasons}"


# Before any container starts, the kubelet mounts the volumes and sets up the network.


def is_set_up(pod: Case) -> bool:
    """Tell whether the kubelet has got past a Pod's volumes and network.

    The condition can be reported late, so the order of the Events counts too.
    """
    if _is_true(pod.condition("PodReadyToStartContainers")):
        return True
    telling = (event for event in pod.history if event.reason in (*_SETUP_FAILURES, *_AFTER_SETUP))
    return next((event.reason in _AFTER_SETUP for event in telling), False)


def _failed_setup(pod: Case) -> Assessment | None:
    """Report a failure to set the Pod up, unless the kubelet has since got past it."""
    if is_set_up(pod):
        return None
    history, predicate = pod.history, "cannot be set up"
    attached = [event.time for event in history if event.reason == "SuccessfulAttachVolume"]
    failures = [
        event
        for event in history
        if event.reason in _SETUP_FAILURES and event.time >= max(attached, default=0)
    ]
    # Events expire. A volume that is in use on another Node tells the same without them.
    has_never_run = dig(pod.status, "phase") == "Pending" and not attached
    is_late = has_never_run and pod.age > LONGEST_START
    holders = holders_elsewhere(pod) if failures or is_late else []
    if not (failures or holders):
        return None
    began = min((event.first_time for event in failures), default=pod.object.created)
    quotes = pod.best_warning({event.reason for event in failures}, began) if failures else []
    if not pod.is_overdue("set-up", began):
        return pod.too_early("could not be set up yet, which is being retried", quotes)
    for claim, holder in holders[:1]:
        predicate += f": {holder.label} holds {claim.label} on node/{dig(holder.spec, 'nodeName')}"
    leaving = worst_of(pod.assess(holder.object) for _, holder in holders if holder.object.deleting)
    return pod.assessed(
        State.BLOCKED,
        SETUP_FAILED,
        predicate,
        pod.describe(),
        quotes=quotes,
        below=leaving.causes if leaving.is_trouble else (),
        since=unready_since(pod),
        problem=_shared_cause(pod, quotes[0]) if quotes else (),
    )


def holders_elsewhere(pod: Case) -> list[tuple[Case, Case]]:
    """Return each claim of a Pod that only one Node can have, with a Pod that has it on another."""
    holders, node = references.exclusive_holders(pod, "ReadWriteOnce"), dig(pod.spec, "nodeName")
    return [(claim, holder) for claim, holder in holders if dig(holder.spec, "nodeName") != node]


def _shared_cause(pod: Case, quote: Quote) -> tuple[str, ...]:
    """Return the key by which Pods that fail to be set up in the same words are one problem."""
    # The kubelet first names the Pod's own volume or sandbox, in quotes.
    gist = re.split(r'" ?: ', quote.text, maxsplit=1)[-1]
    is_personal = re.search(rf"\b{re.escape(pod.object.name)}\b|[0-9a-f]{{8}}", gist)
    return () if is_personal or is_vague(quote) or not gist else (SETUP_FAILED, gist)


def kept_alive(pod: Case, containers: Sequence[Container]) -> Assessment | None:
    """Report a Job's Pod whose work has ended, but which a sidecar keeps running."""
    main = [container for container in containers if not container.is_sidecar]
    running = [container.name for container in main if container.is_running]
    ends = {
        container.name: end.time
        for container in main
        if (end := container.current_end)
        and end.time
        and container.has_ended_for_good
        and not container.is_init
    }
    if not (ends and running and any(owner.kind == "Job" for owner in pod.object.owners)):
        return None
    last = max(ends, key=lambda name: ends[name])
    age = pod.now - ends[last]
    predicate = (
        f"finished in container {last} {format_duration(age)} ago, "
        f"but container {running[-1]} keeps it running"
    )
    logs = (pod.kubectl("logs", "-c", running[-1], "--tail=50"),)
    worker = pod.document.annotations(_DEFAULT_CONTAINER).get(_DEFAULT_CONTAINER)
    # Nothing in a spec says which container does the work, so only a name can tell.
    if age > LONGEST_START and (worker in ends or all(map(_SIDECAR_NAME.search, running))):
        advice = (
            "Make that an init container with restartPolicy: Always, which ends with the others. "
            "To see that it has no work left:"
        )
        return pod.assessed(
            State.BLOCKED, Reason.SIDECAR_LINGERS, predicate, Remedy(advice, logs), since=ends[last]
        )
    if age > _LONGEST_IN_DOUBT:
        remedy = Remedy("It may be at work, or a sidecar that never ends. To see which:", logs)
        return pod.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, remedy)
    return None
