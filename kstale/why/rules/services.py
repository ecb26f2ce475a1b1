"""A Service, by the Pods that it selects."""

from collections.abc import Sequence

from kstale.links.references import mappings_at
from kstale.model.causes import Quote
from kstale.model.documents import dig, mappings_in
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.resources import PODS
from kstale.model.selectors import Selector
from kstale.progress.inventory import Unlisted
from kstale.progress.rules.endpoints import wrong_slices
from kstale.progress.shapes import Pod
from kstale.support.durations import format_duration
from kstale.support.wording import count, listing
from kstale.why.assessment import Assessment, State, Subject, WhyTrace, unreadable, worst_of
from kstale.why.rules.node_health import is_on_a_live_node
from kstale.why.rules.selectors import selects_nothing
from kstale.why.rules.unseen import warnings_about, wrongly_published

# A cloud's load balancer takes a few minutes.
_TIME_TO_GET_AN_ADDRESS = 600


def service(trace: WhyTrace, subject: Subject) -> Assessment:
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
    by_pods = _by_pods(trace, subject, pods) if pods else selects_nothing(trace, subject, labels)
    address = _without_an_address(trace, subject)
    return worst_of([by_pods, address]) if address else by_pods


def _by_pods(trace: WhyTrace, subject: Subject, pods: Sequence[Pod]) -> Assessment:
    ready = [pod for pod in pods if pod.is_ready and is_on_a_live_node(trace, pod.spec.node_name)]
    so_far = f"{len(ready)} of its {count(len(pods), 'Pod')} ready"
    ports = _undeclared_port(trace, subject, ready or pods)
    if not ready:
        worst = worst_of(trace.as_part(each) for each in _objects(trace, pods))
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


def _undeclared_port(trace: WhyTrace, subject: Subject, pods: Sequence[Pod]) -> Assessment | None:
    """A number needs no declaration. A Pod is left out of a port whose name it lacks."""
    targets = (port.get("targetPort") for port in mappings_in(dig(subject.spec, "ports")))
    wanted = [each for each in targets if isinstance(each, str)]
    if not wanted:
        return None
    # The Pods of one owner have the same ports, but for those of an old revision.
    kinds = {(p.metadata.owner or p.metadata.uid, _revision_of(p)): p for p in reversed(pods)}
    samples = [trace.subject(each) for each in _objects(trace, list(kinds.values()))]
    read = [each for each in samples if isinstance(each, Subject)]
    paths = ("containers[].ports[]", "initContainers[].ports[]")
    ports = [port for pod in read for path in paths for port in mappings_at(pod.spec, path)]
    names = list(dict.fromkeys(port["name"] for port in ports if "name" in port))
    missing = [each for each in wanted if each not in names]
    if not (missing and read) or len(read) < len(kinds):
        return None
    declared = f"only {listing(names, 6)}" if names else "no named port"
    text = f"sends to the port name {listing(missing)}, but {read[0].label} declares {declared}"
    # Charts often offer a port, such as for metrics, that the Pods have only if it is turned on.
    if len(missing) < len(mappings_in(dig(subject.spec, "ports"))) and _is_a_spare(missing):
        trace.notes.add(f"{subject.label} {text}.")
        return None
    remedy = Remedy("Correct its targetPort:", (subject.kubectl(trace.view, "edit"),))
    is_down = len(missing) == len(mappings_in(dig(subject.spec, "ports")))
    return subject.assessed(State.BLOCKED, Reason.PORT_MISSING, text, remedy, down=is_down)


def _is_a_spare(port_names: Sequence[str]) -> bool:
    return all("metric" in each or "debug" in each for each in port_names)


def _revision_of(pod: Pod) -> str | None:
    return (pod.metadata.labels or {}).get("controller-revision-hash")


def _without_an_address(trace: WhyTrace, subject: Subject) -> Assessment | None:
    balancer = dig(subject.status, "loadBalancer")
    if dig(subject.spec, "type") != "LoadBalancer" or balancer is None or dig(balancer, "ingress"):
        return None
    warnings, age = warnings_about(trace, subject.object)[:1], subject.age(trace.now)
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
