"""Telling a Pod's main containers from the sidecars that run beside them."""

from typing import Any

from kstale.model.documents import dig, mappings_in
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.support.durations import format_duration, parse_time
from kstale.why.assessment import Assessment, State, Subject, WhyTrace
from kstale.why.rules.pod_needs import LONGEST_START

Container = dict[str, Any]

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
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
    statuses = {
        each.get("name"): each for each in mappings_in(dig(pod.status, "containerStatuses"))
    }
    first = next((each.get("name") for each in mappings_in(dig(pod.spec, "containers"))), None)
    main = pod.document.annotations(_DEFAULT_CONTAINER).get(_DEFAULT_CONTAINER, first)
    ended = parse_time(dig(statuses.get(main), "state.terminated.finishedAt"))
    is_a_jobs = any(owner.kind == "Job" for owner in pod.object.owners)
    if not (is_a_jobs and running and ended) or trace.now - ended < LONGEST_START:
        return None
    delete = trace.view.commands.kstale("delete", pod.label, namespace=pod.object.namespace)
    return pod.assessed(
        State.BLOCKED,
        Reason.SIDECAR_LINGERS,
        f"finished in container {main} {format_duration(trace.now - ended)} ago, "
        f"but container {running[-1]} keeps it running",
        Remedy(
            "Make that an init container with restartPolicy: Always, which ends with the others. "
            "To end this Pod, which its Job may count as a failure:",
            (delete,),
        ),
        since=ended,
    )
