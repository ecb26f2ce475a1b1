"""Telling a Pod's main containers from the sidecars that run beside them."""

import re
from typing import Any

from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.pod_needs import LONGEST_START
from kstale.model.documents import dig, mappings_in
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.support.durations import format_duration, parse_time

Container = dict[str, Any]

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_SIDECAR_NAME = re.compile("sidecar|proxy|envoy|tunnel|-agent$|fluent|otel|^daprd$")
_LONGEST_IN_DOUBT = 6 * 3600
_BY_A_SIGNAL = (137, 143)


def containers_of(pod: Subject) -> list[Container]:
    """Their statuses, the likeliest cause first. A native sidecar is marked `isSidecar`."""
    declared = mappings_in(dig(pod.spec, "initContainers"))
    sidecars = {each.get("name") for each in declared if each.get("restartPolicy") == "Always"}
    statuses = [
        each | {"isSidecar": each.get("name") in sidecars}
        for name in ("initContainerStatuses", "containerStatuses")
        for each in mappings_in(dig(pod.status, name))
    ]

    def was_only_stopped(container: Container) -> bool:
        """When one container ends its Pod, the kubelet signals the others."""
        end = dig(container, "state.terminated") or {}
        return end.get("exitCode") in _BY_A_SIGNAL and end.get("reason") != "OOMKilled"

    main = [each for each in statuses if not each["isSidecar"]]
    if any(dig(each, "state.terminated") for each in main[len(declared) - len(sidecars) :]):
        statuses = [each for each in statuses if not (each["isSidecar"] and was_only_stopped(each))]
    return sorted(statuses, key=lambda each: (was_only_stopped(each), each["isSidecar"]))


def kept_alive(trace: WhyTrace, pod: Subject, running: list[str]) -> Assessment | None:
    """A Job's Pod ends only once all its containers have, and a sidecar never does."""
    ends = {
        str(each.get("name")): ended
        for each in mappings_in(dig(pod.status, "containerStatuses"))
        if (ended := parse_time(dig(each, "state.terminated.finishedAt")))
    }
    if not (ends and running and any(owner.kind == "Job" for owner in pod.object.owners)):
        return None
    last = max(ends, key=lambda name: ends[name])
    age = trace.now - ends[last]
    predicate = (
        f"finished in container {last} {format_duration(age)} ago, "
        f"but container {running[-1]} keeps it running"
    )
    logs = (pod.kubectl(trace.view, "logs", "-c", running[-1], "--tail=50"),)
    main = pod.document.annotations(_DEFAULT_CONTAINER).get(_DEFAULT_CONTAINER)
    # Nothing in a spec says which container does the work, so only a name can tell.
    if age > LONGEST_START and (main in ends or all(map(_SIDECAR_NAME.search, running))):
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
