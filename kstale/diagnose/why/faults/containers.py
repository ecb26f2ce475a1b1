"""The containers of a Pod: what their statuses say, and whether the kubelet will restart them."""

from typing import Any

from msgspec import Struct

from kstale.diagnose.why.case import Assessment, Case
from kstale.model.answers import State
from kstale.model.documents import dig, mappings_in, whole_number
from kstale.model.findings import Quote
from kstale.model.support.clock import parse_time

_BY_A_SIGNAL = (137, 143)


class End(Struct, frozen=True):
    """How one run of a container ended."""

    exit_code: int | None
    reason: str
    began: float | None
    time: float | None

    @property
    def lasted(self) -> float | None:
        # A container that could not start has the year 1970 for its start.
        return self.time - self.began if self.time and self.began else None

    def __str__(self) -> str:
        reason = f", {self.reason}" if self.reason not in ("", "Error") else ""
        return f"exit code {self.exit_code}{reason}"


class Container(Struct, frozen=True):
    """One container's status, with its part of the Pod's spec."""

    status: Any
    spec: Any
    is_init: bool
    pod_policy: str
    """The Pod's restartPolicy."""

    @property
    def name(self) -> str:
        return str(self.status.get("name"))

    @property
    def is_sidecar(self) -> bool:
        return self.is_init and dig(self.spec, "restartPolicy") == "Always"

    @property
    def is_ready(self) -> bool:
        return bool(self.status.get("ready"))

    @property
    def is_running(self) -> bool:
        return dig(self.status, "state.running") is not None

    @property
    def is_waiting(self) -> bool:
        return dig(self.status, "state.waiting") is not None

    @property
    def waiting_reason(self) -> str:
        return str(dig(self.status, "state.waiting.reason") or "")

    @property
    def waiting_quote(self) -> Quote:
        message = dig(self.status, "state.waiting.message") or ""
        return Quote(f"container {self.name}, {self.waiting_reason}", message)

    @property
    def restarts(self) -> int:
        """Over the Pod's whole life, so this alone says nothing about now."""
        return whole_number(self.status.get("restartCount"))

    @property
    def running_since(self) -> float | None:
        return parse_time(dig(self.status, "state.running.startedAt"))

    @property
    def current_end(self) -> End | None:
        """How it ended, if it is terminated just now."""
        return _end(dig(self.status, "state.terminated"))

    @property
    def previous_end(self) -> End | None:
        return _end(dig(self.status, "lastState.terminated"))

    @property
    def last_end(self) -> End | None:
        return self.current_end or self.previous_end

    @property
    def has_ended_for_good(self) -> bool:
        """Whether it is terminated and stays so, as upstream's ContainerShouldRestart decides."""
        if (end := self.current_end) is None:
            return False
        if any(_matches(rule, end) for rule in mappings_in(dig(self.spec, "restartPolicyRules"))):
            return False
        policy = dig(self.spec, "restartPolicy") or self.pod_policy
        is_meant_to_end = policy == "OnFailure" or (self.is_init and not self.is_sidecar)
        return policy == "Never" or (is_meant_to_end and not end.exit_code)

    @property
    def was_only_stopped(self) -> bool:
        """Whether the kubelet stopped it, as it does when another container ends the Pod."""
        end = self.current_end
        return end is not None and end.exit_code in _BY_A_SIGNAL and end.reason != "OOMKilled"


def _end(terminated: Any) -> End | None:
    if not terminated:
        return None
    began, ended = (parse_time(dig(terminated, key)) for key in ("startedAt", "finishedAt"))
    return End(dig(terminated, "exitCode"), dig(terminated, "reason") or "", began, ended)


def _matches(rule: Any, end: End) -> bool:
    codes = dig(rule, "exitCodes.values")
    is_listed = isinstance(codes, list) and end.exit_code in codes
    return bool(dig(rule, "exitCodes.operator") == ("In" if is_listed else "NotIn"))


def containers_of(pod: Case) -> list[Container]:
    """Return the containers that the kubelet has reported on, the likeliest culprit first."""
    policy, found = dig(pod.spec, "restartPolicy") or "Always", list[Container]()
    for kind in ("initContainer", "container"):
        declared = {spec.get("name"): spec for spec in mappings_in(dig(pod.spec, f"{kind}s"))}
        found += (
            Container(status, declared.get(status.get("name")), kind == "initContainer", policy)
            for status in mappings_in(dig(pod.status, f"{kind}Statuses"))
        )
    # The kubelet stops the sidecars once the work is over.
    if any(container.current_end and not container.is_init for container in found):
        found = [one for one in found if not (one.is_sidecar and one.was_only_stopped)]
    return sorted(found, key=lambda container: (container.was_only_stopped, container.is_sidecar))


def unready_since(pod: Case) -> float | None:
    """Return when a Pod stopped being ready, or None if it is ready."""
    ready = pod.condition("Ready")
    if ready.get("status") == "True":
        return None
    return parse_time(ready.get("lastTransitionTime")) or pod.object.created


def blocked(pod: Case, reason: str, predicate: str, quotes: list[Quote]) -> Assessment:
    """Report a Pod as blocked since it stopped being ready."""
    since = unready_since(pod)
    return pod.assessed(
        State.BLOCKED, reason, predicate, pod.describe(), quotes=quotes, since=since
    )
