"""Pods that get a Node and become ready by themselves, for tests of whole operators."""

import contextlib

from tests.sandbox.api import ApiFailure
from tests.sandbox.processes import repeating
from tests.sandbox.staging import name_of, timestamp
from tests.sandbox.workloads import bind, pods_in


def set_phase(api, pod, phase="Running", is_ready=True):
    ready = {"type": "Ready", "status": str(is_ready), "lastTransitionTime": timestamp()}
    api.set_status(pod, phase=phase, conditions=[ready])


def running_pods(stage):
    """Stands in for a scheduler and a kubelet. A Pod named "unready" never gets ready."""
    api, node = stage.api, stage.node()

    def tend(pod):
        if "deletionTimestamp" in pod["metadata"]:
            api.delete(pod, gracePeriodSeconds=0)
        elif pod["status"]["phase"] == "Pending":
            bind(api, pod, node)
            set_phase(api, pod, is_ready="unready" not in name_of(pod))

    def tend_all():
        for pod in pods_in(api, stage.name):
            with contextlib.suppress(ApiFailure):
                tend(pod)

    return repeating(tend_all, 0.3)
