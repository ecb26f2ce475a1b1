"""A Service that selects no Pod: on purpose, for a fault of its workload, or by a typo."""

from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from kstale.cluster.view import View
from kstale.diagnose.why.assessment import SETTLED, Assessment, Subject, WhyTrace, worst_of
from kstale.graph.declarations import POD_TEMPLATES
from kstale.graph.references import mappings_at
from kstale.model.documents import Document, dig, loosely
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State
from kstale.model.resources import (
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    JOBS,
    PODS,
    STATEFUL_SETS,
    is_under,
    product_domain,
)
from kstale.model.selectors import Selector
from kstale.model.support.wording import count

Labels = Mapping[str, str]

_RUNS = (CRON_JOBS, JOBS)
_MAKERS = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, *_RUNS)
_NEAR, _TYPO = 0.3, 0.85


def selects_nothing(trace: WhyTrace, subject: Subject, wanted: Labels) -> Assessment:
    target, selector = subject.object, Selector(dict(wanted))
    failed_before = trace.view.failed_questions
    templates = _templates(trace.view, target.namespace)
    # A migration Job often has the labels of its server. Only a headless Service is for Jobs.
    is_headless = dig(subject.spec, "clusterIP") == "None"
    lasting = [(o, labels) for o, labels in templates if is_headless or o.resource not in _RUNS]
    if makers := [each for each, labels in lasting if selector.matches(labels)]:
        worst = worst_of(trace.as_part(each) for each in makers)
        if worst.state is not State.SETTLED:
            return subject.waits_for(worst, "has no Pod", down=True)
        trace.notes.add(f"{subject.label} has no Pod, as {makers[0].label} wants none now.")
        return SETTLED
    if trace.view.is_partial(PODS, target.namespace):
        trace.view.objects(PODS, target.namespace)  # That notes the gap.
    pods = trace.inventory(target.namespace).pods_in(target.namespace)
    existing = [pod.metadata.labels or {} for pod in pods if pod.is_active]
    near, score, pod_count = _nearest(wanted, existing)
    predicate = f"selects {selector}, which no Pod has"
    if near and score > _NEAR:
        predicate += f" (nearest: {Selector(near)}, on {count(pod_count, 'Pod')})"
    show = trace.view.commands.kubectl("get", "pods", "--show-labels", namespace=target.namespace)
    edit = subject.kubectl(trace.view, "edit")
    excuse = _excuse(subject, wanted, existing, [labels for _, labels in templates], near, score)
    if score < _TYPO and (product := _operator_behind(trace, subject, wanted)):
        excuse = f"The operator of {product} makes such Pods, and may have none to make."
    if excuse or trace.view.failed_questions > failed_before:
        remedy = Remedy(f"{excuse} To see the labels that there are:".strip(), (show,))
        return subject.assessed(State.UNKNOWN, Reason.STATUS_UNCLEAR, predicate, remedy)
    # A manifest often has a Service before its workload.
    if not trace.is_overdue(target, "selects nothing", target.created):
        return subject.in_progress(f"selects {selector}, which no Pod has yet")
    remedy = Remedy("Correct its selector, or deploy what it is for:", (edit, show))
    return subject.assessed(State.BLOCKED, Reason.NO_MATCHING_PODS, predicate, remedy, down=True)


def makers_of(trace: WhyTrace, service: Subject) -> list[Object]:
    """The workloads whose next Pods it selects."""
    selector = Selector(dig(service.spec, "selector"))
    templates = trace.optional.shared(_templates, service.object.namespace)
    return [o for o, labels in templates if o.resource not in _RUNS and selector.matches(labels)]


def makers_with_ports(trace: WhyTrace, service: Subject, names: Sequence[str]) -> list[Object]:
    found = []
    for maker in makers_of(trace, service):
        subject = trace.subject(maker)
        spec = subject.spec if isinstance(subject, Subject) else None
        if set(names) <= {
            p.get("name") for p in mappings_at(spec, "template.spec.containers[].ports[]")
        }:
            found.append(maker)
    return found


def _templates(view: View, namespace: str | None) -> list[tuple[Object, Labels]]:
    found = []
    for resource in _MAKERS:
        listed, objects = (
            view.bodies(resource, Document, namespace),
            view.objects(resource, namespace),
        )
        by_uid = {} if isinstance(objects, Gap) else {each.uid: each for each in objects}
        for each in () if isinstance(listed, Gap) else listed:
            labels = dig({"spec": loosely(each.spec)}, f"{POD_TEMPLATES[resource]}.metadata.labels")
            if (maker := by_uid.get(each.metadata.uid)) is not None and not maker.deleting:
                found.append((maker, labels or {}))
    return found


def _nearest(wanted: Labels, existing: Sequence[Labels]) -> tuple[dict[str, str], float, int]:
    """The labels of Pods that come closest, how close from 0 to 1, and how many Pods have them."""
    scores: dict[tuple[tuple[str, str], ...], float] = {}
    pods = Counter[tuple[tuple[str, str], ...]]()
    for pairs, number in Counter(tuple(labels.items()) for labels in existing).items():
        if pairs:
            best = [max((_likeness(one, pair), pair) for pair in pairs) for one in wanted.items()]
            near = tuple(pair for likeness, pair in best if likeness)
            scores[near] = sum(likeness for likeness, _ in best) / len(best)
            pods[near] += number
    near = max(scores, key=lambda each: (scores[each], pods[each]), default=())
    return dict(near), scores.get(near, 0), pods[near]


def _likeness(wanted: tuple[str, str], label: tuple[str, str]) -> float:
    """Either the key or the value has to be the same."""
    for same, other in ((0, 1), (1, 0)):
        if wanted[same] == label[same]:
            matcher = SequenceMatcher(None, wanted[other], label[other])
            # The quick one ignores order, and so forgives swapped letters.
            alike = (matcher.ratio() + matcher.quick_ratio()) / 2
            return 0.4 + 0.6 * alike
    return 0


def _excuse(
    subject: Subject,
    wanted: Labels,
    existing: Sequence[Labels],
    templates: Sequence[Labels],
    near: Labels,
    score: float,
) -> str:
    """Why it may be meant to select nothing for now."""
    if subject.object.owners:
        return f"It belongs to {subject.object.owners[0].ref().label}, which may intend that."
    differing = [key for key in wanted if near.get(key) != wanted[key]]
    is_set_at_run_time = all(
        key in near and not any(key in labels for labels in templates) for key in differing
    )
    if templates and existing and len(differing) < len(wanted) and is_set_at_run_time:
        return "Its Pods set that label as they run, so none may have the role just now."
    if dig(subject.spec, "clusterIP") == "None" and score < _TYPO:
        return "Monitoring charts make such Services for Pods that a managed cluster hides."
    return ""


def _operator_behind(trace: WhyTrace, subject: Subject, wanted: Labels) -> str | None:
    """An operator labels its Pods under its own API group, or with the kind that they are for."""
    domains, namespace = {key.partition("/")[0] for key in wanted}, subject.object.namespace
    for resource in (each for each in trace.view.resources.preferred if not each.built_in):
        if any(is_under(resource.group, each) and product_domain(each) for each in domains):
            return resource.group
        if resource.namespaced and resource.kind.lower() in wanted.values():
            objects = trace.optional.objects(resource, namespace)
            if isinstance(objects, list) and objects:
                return objects[0].label
    return None
