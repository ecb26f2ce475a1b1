"""`wait --soak`: whether what has settled stays so.

A container that crashes is often ready again within a second, between two readings. So during a
soak the restarts of each target's Pods are counted too, and one more ends the wait.
"""

from collections.abc import Iterator

from kstale.diagnose.why.tracer import WhyTracer
from kstale.graph.declarations import POD_TEMPLATES
from kstale.graph.ownership import Ownership
from kstale.model import resources
from kstale.model.answers import Answer, State
from kstale.model.findings import Finding, Remedy
from kstale.model.objects import Object
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.support.clock import clock

# A run may retry, and that is for its own rule to judge.
_RUNS = (resources.JOBS, resources.CRON_JOBS)


class Soak:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._settled_since: float | None = None
        self.has_begun = False
        self._restarts: dict[str, int] = {}
        """For each Pod's UID, its restarts when the soak began or when it was first seen."""

    def has_held(self, *, is_settled: bool) -> bool:
        """Note whether all is settled now, and tell whether it has been for long enough."""
        now = clock.monotonic()
        if not is_settled:
            self._settled_since = None
            return False
        self.has_begun = self._seconds > 0
        self._settled_since = now if self._settled_since is None else self._settled_since
        return now - self._settled_since >= self._seconds

    def broken_by_a_restart(self, tracer: WhyTracer, answer: Answer) -> Answer | None:
        """Report a target with a Pod that has restarted since all first settled."""
        for pod, restarts in _restarts_under(tracer, answer.object) if self._seconds else ():
            if not self.has_begun:
                self._restarts[pod.uid] = restarts
            elif restarts > self._restarts.setdefault(pod.uid, restarts):
                words = ("logs", pod.label, "--all-containers", "--previous", "--tail=50")
                logs = tracer.view.commands.kubectl(*words, namespace=pod.namespace)
                cause = Finding(
                    Reason.RESTARTED,
                    pod.ref,
                    f"{pod.label} was ready, and then had a container restarted during the soak",
                    Remedy("See what it last said:", (logs,)),
                    found=pod,
                    is_lasting=True,
                    since=tracer.now,
                )
                return Answer(answer.object, State.BLOCKED, (cause,))
        return None


def _restarts_under(tracer: WhyTracer, target: Object) -> Iterator[tuple[Object, int]]:
    """Yield each Pod that a target owns, directly or not, with its containers' restarts."""
    view, namespace = tracer.view, target.namespace
    can_have_pods = (
        target.resource in (resources.PODS, *POD_TEMPLATES) or not target.resource.built_in
    )
    if not (can_have_pods and namespace) or target.resource in _RUNS:
        return
    between = [kind for kind in POD_TEMPLATES if kind not in _RUNS]
    tracer.optional.load(
        [resources.REPLICA_SETS] if target.resource.built_in else between, namespace
    )
    view.load([resources.PODS], namespace)
    for part in Ownership(view).descendants([target], with_members=True):
        found = (
            view.body(part.resource, Pod, namespace, part.name)
            if part.resource == resources.PODS
            else None
        )
        if isinstance(found, Pod) and not part.deleting:
            statuses = found.status.container_statuses or ()
            yield part, sum(container.restart_count for container in statuses)
