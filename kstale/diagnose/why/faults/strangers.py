"""A Service whose selector is so broad that it also takes the Pods of another program.

Those Pods are ready, so they get their share of the requests, and refuse it. A Pod need not declare
the ports that it listens on, so that alone is no evidence. It counts only where other Pods of the
Service do declare the port, and the two have neither their workload nor their image in common.
"""

from collections.abc import Sequence
from typing import Any

from kstale.diagnose.why.case import Assessment, Case
from kstale.graph.references import mappings_at
from kstale.model import images
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Remedy
from kstale.model.objects import Object
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.resources import PODS
from kstale.model.support.wording import count


def among(
    service: Case, ready: Sequence[Pod], ports: Sequence[dict[str, Any]]
) -> Assessment | None:
    """Report the ready Pods of a Service that do not seem to serve one of these ports."""
    # A headless Service only lists addresses, and its clients choose among them.
    if dig(service.spec, "clusterIP") == "None":
        return None
    every = [_target_of(port) for port in mappings_at(service.spec, "ports[]")]
    for number in map(_target_of, ports):
        servers = [pod for pod in ready if _declares(pod, number)]
        # A rollout that adds a port has old Pods without it for a while.
        own = {pod.workload for pod in servers}
        silent = [
            pod
            for pod in ready
            if pod.workload not in own and not any(_declares(pod, other) for other in every)
        ]
        strangers = (
            _with_other_images(service, servers[0], silent, number) if servers and silent else []
        )
        if strangers:
            return _reported(service, strangers, len(ready), number)
    return None


def _target_of(port: dict[str, Any]) -> object:
    return port.get("targetPort") or port.get("port")


def _declares(pod: Pod, number: object) -> bool:
    return any(number in (port.container_port, port.name) for port in pod.ports)


def _with_other_images(service: Case, server: Pod, pods: list[Pod], number: object) -> list[Pod]:
    """Return the Pods that do not run the image which serves this port in `server`."""
    serving = {
        images.name_of(str(container.get("image")))
        for container in _containers_of(service, server)
        if any(port.get("containerPort") == number for port in mappings_at(container, "ports[]"))
    }
    # The Pods of one workload are alike, so read only one of each.
    examples = {pod.workload: pod for pod in pods}
    others = set()
    for maker, example in examples.items():
        own = {images.name_of(str(one.get("image"))) for one in _containers_of(service, example)}
        if serving and own and own.isdisjoint(serving):
            others.add(maker)
    return [pod for pod in pods if pod.workload in others]


def _containers_of(service: Case, pod: Pod) -> list[dict[str, Any]]:
    found = service.view.object(PODS, pod.metadata.namespace, pod.metadata.name)
    case = service.case_of(found) if isinstance(found, Object) else None
    return mappings_at(case.spec, "containers[]") if isinstance(case, Case) else []


def _reported(service: Case, strangers: list[Pod], ready: int, number: object) -> Assessment:
    commands, first = service.view.commands, strangers[0].metadata
    show = commands.kubectl("get", "pods", "--show-labels", namespace=first.namespace)
    return service.assessed(
        State.BLOCKED,
        Reason.PORT_MISSING,
        f"also selects {count(len(strangers), 'Pod')} of another program, among its {ready}: "
        f"pod/{first.name} has another image, and does not declare the port {number}",
        Remedy(
            "Add a label to its selector that only its own Pods have:",
            (show, service.kubectl("edit")),
        ),
        since=max(service.spec_written, min(pod.metadata.created for pod in strangers)) or None,
    )
