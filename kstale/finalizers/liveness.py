"""Whether a finalizer's controller can be seen running.

No API maps a key to its controller, so this matches names. It can miss one; it says so.
"""

import functools
import re
from dataclasses import dataclass

from kstale.finalizers import catalogue
from kstale.finalizers.causes import Liveness
from kstale.finalizers.evidence import Evidence
from kstale.kube.bodies import Identity
from kstale.kube.objects import Ref, Shape
from kstale.kube.resources import DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS, Resource
from kstale.support.durations import format_duration, parse_time
from kstale.support.parallel import in_parallel

_LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease", namespaced=True)
_WORKLOADS = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)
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
class Sighting:
    liveness: Liveness
    object: Ref | None = None
    detail: str = ""


class Lookout:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.find = functools.cache(self._find)

    @functools.cached_property
    def _candidates(self) -> dict[Resource, list[_Candidate] | None]:
        kinds = (*_WORKLOADS, _LEASES)
        listed = in_parallel(lambda kind: self._evidence.listed(kind, _Candidate), kinds)
        return dict(zip(kinds, listed, strict=True))

    def _find(self, key: str, managers: tuple[str, ...]) -> Sighting:
        entry = catalogue.look_up(key)
        domain = key.partition("/")[0].lower()
        # The catalogue knows who removes a key; a manager is only who added it.
        known = entry.workloads if entry else ()
        names = known or tuple(
            m.lower() for m in managers if not _UNINFORMATIVE.fullmatch(m.lower())
        )
        product = "" if known else "".join(domain.split(".")[-2:-1])
        product = "" if _UNINFORMATIVE.fullmatch(product) else product

        def matches(*texts: str) -> bool:
            by_product = product and any(word in texts[0] for word in _CONTROLLER_WORDS)
            wanted = (*names, product) if by_product else names
            return any(
                f"-{_dashed(name)}-" in f"-{_dashed(text)}-" for name in wanted for text in texts
            )

        sightings = []
        for resource, candidates in self._candidates.items():
            for each in candidates or ():
                name, place = each.metadata.name, each.metadata.namespace or ""
                ref = each.metadata.ref(resource)
                if resource != _LEASES:
                    images = [
                        c.image.rpartition("/")[2].partition(":")[0]
                        for c in each.spec.template.spec.containers
                    ]
                    if matches(f"{place}-{name}", *images):
                        sightings.append(_workload_sighting(ref, each))
                elif place != "kube-node-lease" and (
                    matches(name, each.spec.holder_identity or "")
                    or (product and name.endswith(".".join(["", *domain.split(".")[-2:]])))
                ):
                    sightings.append(self._lease_sighting(ref, each))
        if running := [s for s in sightings if s.liveness is Liveness.RUNNING]:
            return running[0]
        if None in self._candidates.values():
            return Sighting(Liveness.UNKNOWN)
        return sightings[0] if sightings else Sighting(Liveness.NOT_VISIBLE)

    def _lease_sighting(self, ref: Ref, lease: _Candidate) -> Sighting:
        renewed = parse_time(lease.spec.renew_time)
        if not (lease.spec.holder_identity and renewed):
            return Sighting(Liveness.DOWN, ref, "has no holder")
        age = self._evidence.cluster.client.now() - renewed
        if age < (lease.spec.lease_duration_seconds or 0) + _CLOCK_SKEW:
            return Sighting(Liveness.RUNNING, ref, "is being renewed")
        return Sighting(Liveness.DOWN, ref, f"was last renewed {format_duration(age)} ago")


def _workload_sighting(ref: Ref, workload: _Candidate) -> Sighting:
    if ready := workload.status.ready_replicas or workload.status.number_ready:
        return Sighting(Liveness.RUNNING, ref, f"has {ready} ready")
    return Sighting(Liveness.DOWN, ref, "has no ready Pod")


def _dashed(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())
