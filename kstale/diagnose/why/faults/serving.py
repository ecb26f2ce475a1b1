"""Whether a Service has ready Pods behind it.

The rules for Services, Ingresses and routes all ask `serving`. Most of this file is about a Service
that selects no Pod. That can be a typo, a fault of its workload, or quite deliberate.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kstale.cluster.view import View
from kstale.controllers.progress.rules import endpoints
from kstale.diagnose.why.case import SETTLED, Assessment, Case, unreadable, worst_of
from kstale.diagnose.why.faults import node_health, strangers, unseen
from kstale.diagnose.why.faults.near_labels import NearLabels
from kstale.graph import references
from kstale.graph.declarations import POD_TEMPLATES
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.documents import Document, dig
from kstale.model.findings import Remark, Remedy
from kstale.model.gaps import Gap, Unreadable
from kstale.model.objects import Object
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.selectors import LabelIndex, Selector
from kstale.model.support.wording import count, listing

Labels = Mapping[str, str]
_RUNS = (resources.CRON_JOBS, resources.JOBS)
_MAKERS = (resources.DEPLOYMENTS, resources.STATEFUL_SETS, resources.DAEMON_SETS, *_RUNS)
_NEAR, _TYPO = 0.3, 0.85


def serving(case: Case, ports: Sequence[dict[str, Any]]) -> Assessment:
    """Judge a Service by the Pods behind these of its ports.

    One whose workload is scaled to zero is settled, but has no `decided_by`.
    """
    labels, namespace = dig(case.spec, "selector"), case.object.namespace
    if not labels or dig(case.spec, "type") == "ExternalName":
        return _without_a_selector(case)
    try:
        selected = case.tracer.inventory(namespace).pods_matching(namespace, Selector(labels))
    except Unreadable as error:
        case.view.note(error.gap)
        return unreadable(case.object, f"the Pods of {case.label}")
    pods = [pod for pod in selected if pod.is_active]
    return _by_pods(case, pods, ports) if pods else selects_nothing(case, labels)


def _without_a_selector(case: Case) -> Assessment:
    """Judge a Service whose endpoints are not Kubernetes' to work out."""
    if dig(case.spec, "type") == "ExternalName":
        return Assessment(State.SETTLED, decided_by=Remark("its type", "it is only a DNS name"))
    if ready := endpoints.count_ready(case.inventory, case.object):
        quote = Remark("its EndpointSlices", count(ready, "ready endpoint"))
        return Assessment(State.SETTLED, decided_by=quote)
    predicate = "has no selector, so kstale cannot tell what is behind it"
    return case.assessed(State.UNKNOWN, Reason.NO_STATUS, predicate)


def _by_pods(case: Case, pods: Sequence[Pod], used: Sequence[dict[str, Any]]) -> Assessment:
    ready = [
        pod for pod in pods if pod.is_ready and node_health.is_believed(case, pod.spec.node_name)
    ]
    so_far = f"{len(ready)} of its {count(len(pods), 'Pod')} ready"
    ports = _undeclared_port(case, pods, ready, used)
    if not ready:
        worst = worst_of(case.assess(obj) for obj in _objects(case, pods))
        # Only their workload knows whether a rollout is about to replace them.
        makers = makers_of(case) if worst.is_trouble else []
        rollouts = worst_of(case.assess(maker) for maker in makers)
        worst = rollouts if rollouts.state is State.PROGRESSING else worst
        unready = case.waits_for(worst, f"has {so_far}", down=True)
        unready = unready if unready.causes else case.too_early(f"has {so_far}")
        return worst_of([unready, ports]) if ports else unready
    if wrong := ports or strangers.among(case, ready, used):
        return wrong
    slices = endpoints.wrong_slices(case.inventory, case.object)
    for found in slices:
        if stale := unseen.wrongly_published(case, found, f"has {found.object.label}, which "):
            return stale
    has_addresses = any(pod.status.address_type for pod in ready)
    if has_addresses and endpoints.slices_of(case.inventory, case.object) == []:
        return unseen.next_step_due(case, f"has {so_far}, but no EndpointSlice", "no slice")
    if len(ready) < len(pods):
        case.note(f"{case.label} serves with only {so_far}.")
    return Assessment(
        State.SETTLED, decided_by=Remark("its Pods", f"{len(ready)} of {len(pods)} ready")
    )


def _objects(case: Case, pods: Sequence[Pod]) -> list[Object]:
    case.view.load([resources.PODS], pods[0].metadata.namespace)
    known = case.view.index.objects
    return [known[pod.metadata.uid] for pod in pods if pod.metadata.uid in known]


def _undeclared_port(
    case: Case,
    pods: Sequence[Pod],
    ready: Sequence[Pod],
    ports: Sequence[dict[str, Any]],
) -> Assessment | None:
    """Report a targetPort that is a name which the Pods do not declare.

    Kubernetes leaves such Pods out of that port. A port number needs no declaration.
    """
    targets = (port.get("targetPort") for port in ports)
    wanted = [target for target in targets if isinstance(target, str)]
    names = (
        list(dict.fromkeys(name for pod in ready or pods for name in pod.port_names))
        if wanted
        else []
    )
    if not (missing := [wanted_name for wanted_name in wanted if wanted_name not in names]):
        return None
    if coming := makers_with_ports(case, missing):
        rollout = worst_of(case.assess(obj) for obj in coming)
        if rollout.state is not State.SETTLED:
            return case.waits_for(rollout, f"waits for Pods with the port {listing(missing)}")
    declared = f"only {listing(names, 6)}" if names else "no named port"
    example = f"pod/{pods[0].metadata.name}"
    text = f"sends to the port name {listing(missing)}, but {example} declares {declared}"
    # Charts often offer a port, such as for metrics, that the Pods have only if it is turned on.
    if len(missing) < len(ports) and _is_a_spare(missing):
        case.note(f"{case.label} {text}.")
        return None
    remedy = Remedy("Correct its targetPort:", (case.kubectl("edit"),))
    is_down = len(missing) == len(ports)
    return case.assessed(State.BLOCKED, Reason.PORT_MISSING, text, remedy, down=is_down)


def _is_a_spare(port_names: Sequence[str]) -> bool:
    return all("metric" in name or "debug" in name for name in port_names)


def selects_nothing(case: Case, wanted: Labels) -> Assessment:
    """Judge a Service whose selector, `wanted`, matches no running Pod."""
    target, selector = case.object, Selector(dict(wanted))
    failed_before = case.view.failed_questions
    templates = case.optional.shared(_templates, target.namespace)
    for gap in templates.gaps:
        case.view.note(gap)
    # A migration Job often has the labels of its server. Only a headless Service is for Jobs.
    is_headless = dig(case.spec, "clusterIP") == "None"
    matching = templates.workloads.matching(selector)
    if makers := [obj for obj in matching if is_headless or obj.resource not in _RUNS]:
        worst = worst_of(case.assess(maker) for maker in makers)
        if worst.state is not State.SETTLED:
            return case.waits_for(worst, "has no Pod", down=True)
        case.note(f"{case.label} has no Pod, as {makers[0].label} wants none now.")
        return SETTLED
    if case.view.is_partial(resources.PODS, target.namespace):
        case.view.load([resources.PODS], target.namespace)  # That notes the gap.
    existing = case.optional.shared(_near_labels, target.namespace)
    near, score, pod_count = existing.nearest(wanted)
    predicate = f"selects {selector}, which no Pod has"
    if near and score > _NEAR:
        predicate += f" (nearest: {Selector(near)}, on {count(pod_count, 'Pod')})"
    show = case.view.commands.kubectl("get", "pods", "--show-labels", namespace=target.namespace)
    edit = case.kubectl("edit")
    excuse = _excuse(case, wanted, templates.keys, near, score)
    if score < _TYPO and (product := _operator_behind(case, wanted)):
        excuse = f"The operator of {product} makes such Pods, and may have none to make."
    if excuse or case.view.failed_questions > failed_before:
        remedy = Remedy(f"{excuse} To see the labels that there are:".strip(), (show,))
        doubt = case.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, remedy)
        return doubt if excuse else doubt.as_lead()
    # A manifest often has a Service before its workload.
    if not case.is_overdue("selects nothing", target.created):
        return case.too_early(f"selects {selector}, which no Pod has yet")
    remedy = Remedy("Correct its selector, or deploy what it is for:", (edit, show))
    return case.assessed(State.BLOCKED, Reason.NO_MATCHING_PODS, predicate, remedy, down=True)


def makers_of(service: Case) -> list[Object]:
    """Return the workloads whose Pod template a Service selects."""
    selector = Selector(dig(service.spec, "selector"))
    templates = service.optional.shared(_templates, service.object.namespace)
    return [obj for obj in templates.workloads.matching(selector) if obj.resource not in _RUNS]


def makers_with_ports(service: Case, names: Sequence[str]) -> list[Object]:
    """Return those of a Service's workloads whose template declares all these port names."""
    found = []
    for maker in makers_of(service):
        case = service.case_of(maker)
        spec = case.spec if isinstance(case, Case) else None
        if set(names) <= {
            port.get("name")
            for port in references.mappings_at(spec, "template.spec.containers[].ports[]")
        }:
            found.append(maker)
    return found


class _Templates(NamedTuple):
    """A namespace's workloads, by the labels of their Pod templates."""

    workloads: LabelIndex[Object]
    keys: frozenset[str]
    gaps: list[Gap]


def _templates(view: View, namespace: str | None) -> _Templates:
    view, found = view.with_own_gaps(), list[tuple[Object, Labels]]()
    for resource in _MAKERS:
        by_uid = {obj.uid: obj for obj in view.maybe_objects(resource, namespace)}
        for document in view.maybe(resource, Document, namespace):
            labels = dig(document.content, f"{POD_TEMPLATES[resource]}.metadata.labels")
            if (maker := by_uid.get(document.metadata.uid)) is not None and not maker.deleting:
                found.append((maker, labels or {}))
    keys = frozenset(key for _, labels in found for key in labels)
    return _Templates(LabelIndex(found), keys, view.gaps)


def _near_labels(view: View, namespace: str | None) -> NearLabels:
    pods = view.maybe(resources.PODS, Pod, namespace)
    return NearLabels(pod.metadata.labels or {} for pod in pods if pod.is_active)


def _excuse(
    case: Case,
    wanted: Labels,
    template_keys: frozenset[str],
    near: Labels,
    score: float,
) -> str:
    """Say why a Service may be meant to select nothing for now, or return ""."""
    if case.object.owners:
        return f"It belongs to {case.object.owners[0].ref().label}, which may intend that."
    differing = [key for key in wanted if near.get(key) != wanted[key]]
    is_set_at_run_time = all(key in near and key not in template_keys for key in differing)
    if template_keys and len(differing) < len(wanted) and is_set_at_run_time:
        return "Its Pods set that label as they run, so none may have the role just now."
    if dig(case.spec, "clusterIP") == "None" and score < _TYPO:
        return "Monitoring charts make such Services for Pods that a managed cluster hides."
    return ""


def _operator_behind(case: Case, wanted: Labels) -> str | None:
    """Name the operator whose Pods a selector seems to be for, if there is one.

    Operators label their Pods under their own API group, or with the kind of their resource.
    """
    domains, namespace = {key.partition("/")[0] for key in wanted}, case.object.namespace
    for resource in (
        resource for resource in case.view.resources.preferred if not resource.built_in
    ):
        if any(
            resources.is_under(resource.group, domain) and resources.product_domain(domain)
            for domain in domains
        ):
            return resource.group
        if resource.namespaced and resource.kind.lower() in wanted.values():
            objects = case.optional.objects(resource, namespace)
            if isinstance(objects, list) and objects:
                return objects[0].label
    return None
