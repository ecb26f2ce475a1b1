"""Whether a finalizer's controller can be seen running.

No API maps a key to its controller, so this matches names. It can miss one; it says so.
"""

import functools
import re
from dataclasses import dataclass

from kstale.cluster.view import View
from kstale.controllers import catalogue
from kstale.controllers.controller import Controller, ControllerState
from kstale.model.decoding import Shape
from kstale.model.gaps import Gap
from kstale.model.objects import Identity
from kstale.model.resources import DAEMON_SETS, DEPLOYMENTS, LEASES, STATEFUL_SETS, Resource
from kstale.support.durations import format_duration, parse_time
from kstale.support.parallel import in_parallel

SEARCHED_TYPES = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, LEASES)
_CLOCK_SKEW = 15
# Managers that are tools or default binary names, and domains that name no product.
_UNINFORMATIVE = re.compile(
    r"kubectl.*|helm|kstale|kopf|manager|controller|operator|main|app|server|argocd-controller"
    r"|python.*|go-http-client|openapi-generator|before-first-apply|ancient-changes|unknown"
    r"|example|kubernetes|k8s|x-k8s|github|google|aws|finalizers?|.{0,2}"
)
_CONTROLLER_WORDS = ("operator", "controller", "manager")


class _Container(Shape, frozen=True):
    image: str = ""


class _PodSpec(Shape, frozen=True):
    containers: tuple[_Container, ...] = ()


class _Template(Shape, frozen=True):
    spec: _PodSpec = _PodSpec()


class _Spec(Shape, frozen=True):
    template: _Template = _Template()
    holder_identity: str | None = None
    renew_time: str | None = None
    lease_duration_seconds: int | None = None


class _Status(Shape, frozen=True):
    ready_replicas: int = 0
    number_ready: int = 0


class _Candidate(Shape, frozen=True):
    """A workload or a Lease."""

    metadata: Identity
    spec: _Spec = _Spec()
    status: _Status = _Status()


@dataclass(frozen=True)
class _Names:
    """What a finalizer's controller may be called."""

    exact: tuple[str, ...]
    product: str
    """A word from the key's domain. It counts only beside a word such as "operator"."""
    domain: str

    @classmethod
    def for_key(cls, key: str, managers: tuple[str, ...]) -> "_Names":
        entry = catalogue.look_up(key)
        # The catalogue knows who removes a key; a manager is only who added it.
        if entry and entry.workloads:
            return cls(entry.workloads, product="", domain="")
        lowered = (manager.lower() for manager in managers)
        exact = tuple(name for name in lowered if not _UNINFORMATIVE.fullmatch(name))
        labels = key.partition("/")[0].lower().split(".")[-2:]
        if len(labels) < 2 or _UNINFORMATIVE.fullmatch(labels[0]):
            return cls(exact, product="", domain="")
        return cls(exact, product=labels[0], domain=".".join(labels))

    def match(self, name: str, *other_texts: str) -> bool:
        wanted = list(self.exact)
        if self.product and any(word in name for word in _CONTROLLER_WORDS):
            wanted.append(self.product)
        texts = [f"-{_dashed(text)}-" for text in (name, *other_texts)]
        return any(f"-{_dashed(word)}-" in text for word in wanted for text in texts)

    def match_workload(self, workload: _Candidate) -> bool:
        containers = workload.spec.template.spec.containers
        images = [each.image.rpartition("/")[2].partition(":")[0] for each in containers]
        return self.match(f"{workload.metadata.namespace}-{workload.metadata.name}", *images)

    def match_lease(self, lease: _Candidate) -> bool:
        if lease.metadata.namespace == "kube-node-lease":
            return False
        if self.domain and lease.metadata.name.endswith(f".{self.domain}"):
            return True
        return self.match(lease.metadata.name, lease.spec.holder_identity or "")


class ControllerFinder:
    def __init__(self, view: View) -> None:
        self._view = view
        self.find = functools.cache(self._find)

    @functools.cached_property
    def _candidates(self) -> dict[Resource, list[_Candidate] | Gap]:
        listed = in_parallel(lambda kind: self._view.bodies(kind, _Candidate), SEARCHED_TYPES)
        return dict(zip(SEARCHED_TYPES, listed, strict=True))

    def _find(self, key: str, managers: tuple[str, ...]) -> Controller:
        names = _Names.for_key(key, managers)
        found: list[Controller] = []
        saw_everything = True
        for resource, candidates in self._candidates.items():
            if isinstance(candidates, Gap):
                saw_everything = False
            elif resource == LEASES:
                leases = filter(names.match_lease, candidates)
                found += (_judge_lease(lease, self._view.now()) for lease in leases)
            else:
                workloads = filter(names.match_workload, candidates)
                found += (_judge_workload(resource, workload) for workload in workloads)
        for controller in found:
            if controller.state is ControllerState.RUNNING:
                return controller
        if not saw_everything:
            return Controller(ControllerState.UNKNOWN)
        return found[0] if found else Controller(ControllerState.ABSENT)


def _judge_lease(lease: _Candidate, now: float) -> Controller:
    ref, renewed = lease.metadata.ref(LEASES), parse_time(lease.spec.renew_time)
    if not (lease.spec.holder_identity and renewed):
        return Controller(ControllerState.DOWN, ref, (f"{ref} has no holder",))
    if now - renewed < (lease.spec.lease_duration_seconds or 0) + _CLOCK_SKEW:
        return Controller(ControllerState.RUNNING, ref, (f"{ref} is being renewed",))
    age = format_duration(now - renewed)
    return Controller(ControllerState.DOWN, ref, (f"{ref} was last renewed {age} ago",))


def _judge_workload(resource: Resource, workload: _Candidate) -> Controller:
    ref = workload.metadata.ref(resource)
    if ready := workload.status.ready_replicas or workload.status.number_ready:
        return Controller(ControllerState.RUNNING, ref, (f"{ref} has {ready} ready",))
    return Controller(ControllerState.DOWN, ref, (f"{ref} has no ready Pod",))


def _dashed(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())
