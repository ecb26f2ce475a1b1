"""A Service, by the Pods that it selects."""

from collections.abc import Sequence
from typing import Any

from kstale.controllers.progress.inventory import Unlisted
from kstale.controllers.progress.rules.endpoints import wrong_slices
from kstale.controllers.progress.shapes import Pod
from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace, unreadable, worst_of
from kstale.diagnose.why.rules.addresses import refused_change, standing_warning
from kstale.diagnose.why.rules.node_health import is_on_a_live_node
from kstale.diagnose.why.rules.selectors import makers_of, makers_with_ports, selects_nothing
from kstale.diagnose.why.rules.unseen import wrongly_published
from kstale.model.causes import Quote
from kstale.model.documents import dig, mappings_in
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import PODS
from kstale.model.selectors import Selector
from kstale.model.support.durations import format_duration
from kstale.model.support.wording import count, listing

# A cloud's load balancer takes a few minutes.
_TIME_TO_GET_AN_ADDRESS = 600


def service(trace: WhyTrace, subject: Subject) -> Assessment:
    own, address = (
        serving(trace, subject, mappings_in(dig(subject.spec, "ports"))),
        _by_its_address(trace, subject),
    )
    return worst_of([own, address]) if address else own


def serving(trace: WhyTrace, subject: Subject, ports: Sequence[dict[str, Any]]) -> Assessment:
    """Whether it has Pods behind these of its ports. One that is idle has no `decided_by`."""
    labels, namespace = dig(subject.spec, "selector"), subject.object.namespace
    if not labels or dig(subject.spec, "type") == "ExternalName":
        predicate = "has no selector, so kstale cannot tell what is behind it"
        return subject.assessed(State.UNKNOWN, Reason.NO_STATUS, predicate)
    try:
        selected = trace.inventory(namespace).pods_matching(namespace, Selector(labels))
    except Unlisted as error:
        trace.view.note(error.gap)
        return unreadable(subject.object, f"the Pods of {subject.label}")
    pods = [pod for pod in selected if pod.is_active]
    return (
        _by_pods(trace, subject, pods, ports) if pods else selects_nothing(trace, subject, labels)
    )


def _by_pods(
    trace: WhyTrace, subject: Subject, pods: Sequence[Pod], used: Sequence[dict[str, Any]]
) -> Assessment:
    ready = [pod for pod in pods if pod.is_ready and is_on_a_live_node(trace, pod.spec.node_name)]
    so_far = f"{len(ready)} of its {count(len(pods), 'Pod')} ready"
    ports = _undeclared_port(trace, subject, pods, ready, used)
    if not ready:
        worst = worst_of(trace.as_part(each) for each in _objects(trace, pods))
        # Only their workload knows whether a rollout is about to replace them.
        makers = makers_of(trace, subject) if worst.is_trouble else []
        rollouts = worst_of(trace.as_part(each) for each in makers)
        worst = rollouts if rollouts.state is State.PROGRESSING else worst
        unready = subject.waits_for(worst, f"has {so_far}", down=True)
        unready = unready if unready.causes else subject.in_progress(f"has {so_far}")
        return worst_of([unready, ports]) if ports else unready
    if ports:
        return ports
    slices = wrong_slices(trace.inventory(subject.object.namespace), subject.object)
    for found in slices:
        if stale := wrongly_published(trace, subject, found, f"has {found.object.label}, which "):
            return stale
    if len(ready) < len(pods):
        trace.notes.add(f"{subject.label} serves with only {so_far}.")
    return Assessment(State.SETTLED, decided_by=Quote("its selector", f"has {so_far}"))


def _objects(trace: WhyTrace, pods: Sequence[Pod]) -> list[Object]:
    trace.view.objects(PODS, pods[0].metadata.namespace)
    known = trace.view.index.objects
    return [known[pod.metadata.uid] for pod in pods if pod.metadata.uid in known]


def _undeclared_port(
    trace: WhyTrace,
    subject: Subject,
    pods: Sequence[Pod],
    ready: Sequence[Pod],
    ports: Sequence[dict[str, Any]],
) -> Assessment | None:
    """A number needs no declaration. A Pod is left out of a port whose name it lacks."""
    targets = (port.get("targetPort") for port in ports)
    wanted = [each for each in targets if isinstance(each, str)]
    names = (
        list(dict.fromkeys(name for pod in ready or pods for name in pod.port_names))
        if wanted
        else []
    )
    if not (missing := [each for each in wanted if each not in names]):
        return None
    if coming := makers_with_ports(trace, subject, missing):
        rollout = worst_of(trace.as_part(each) for each in coming)
        if rollout.state is not State.SETTLED:
            return subject.waits_for(rollout, f"waits for Pods with the port {listing(missing)}")
    declared = f"only {listing(names, 6)}" if names else "no named port"
    example = f"pod/{pods[0].metadata.name}"
    text = f"sends to the port name {listing(missing)}, but {example} declares {declared}"
    # Charts often offer a port, such as for metrics, that the Pods have only if it is turned on.
    if len(missing) < len(ports) and _is_a_spare(missing):
        trace.notes.add(f"{subject.label} {text}.")
        return None
    remedy = Remedy("Correct its targetPort:", (subject.kubectl(trace.view, "edit"),))
    is_down = len(missing) == len(ports)
    return subject.assessed(State.BLOCKED, Reason.PORT_MISSING, text, remedy, down=is_down)


def _is_a_spare(port_names: Sequence[str]) -> bool:
    return all("metric" in each or "debug" in each for each in port_names)


def _by_its_address(trace: WhyTrace, subject: Subject) -> Assessment | None:
    balancer = dig(subject.status, "loadBalancer")
    if dig(subject.spec, "type") != "LoadBalancer" or balancer is None:
        return None
    if dig(balancer, "ingress"):
        return refused_change(trace, subject)
    warnings, age = standing_warning(trace, subject.object), subject.age(trace.now)
    if not warnings and age < _TIME_TO_GET_AN_ADDRESS:
        return subject.in_progress("waits for its load balancer")
    advice = "See its events:"
    if not warnings:
        advice = "Nothing reports on it. See whether the cluster has anything that makes them:"
    return subject.assessed(
        State.BLOCKED,
        Reason.NO_ADDRESS,
        f"has no load balancer, {format_duration(age)} after it was made",
        Remedy(advice, (subject.kubectl(trace.view, "describe"),)),
        quotes=warnings,
        since=subject.object.created,
    )
