"""Pods that get a Node and become ready by themselves, for tests of whole operators."""

import contextlib
import threading

from tests.sandbox.api import ApiFailure, path_of
from tests.sandbox.staging import name_of, timestamp


def pods_in(api, namespace, selector=""):
    path = f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}"
    return [{"apiVersion": "v1", "kind": "Pod"} | pod for pod in api.call("GET", path)["items"]]


def set_phase(api, pod, phase="Running", is_ready=True):
    ready = {"type": "Ready", "status": str(is_ready), "lastTransitionTime": timestamp()}
    api.set_status(pod, phase=phase, conditions=[ready])


def bind(api, pod, node):
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name_of(pod)}}
    target = {"kind": "Node", "name": name_of(node)}
    api.call("POST", f"{path_of(pod)}/binding", binding | {"target": target})


@contextlib.contextmanager
def running_pods(stage):
    """Stands in for a scheduler and a kubelet. A Pod named "unready" never gets ready."""
    api, node, stop = stage.api, stage.node(), threading.Event()

    def tend(pod):
        if "deletionTimestamp" in pod["metadata"]:
            api.delete(pod, gracePeriodSeconds=0)
        elif pod["status"]["phase"] == "Pending":
            bind(api, pod, node)
            set_phase(api, pod, is_ready="unready" not in name_of(pod))

    def run():
        while not stop.wait(0.3):
            for pod in pods_in(api, stage.name):
                with contextlib.suppress(ApiFailure):
                    tend(pod)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
