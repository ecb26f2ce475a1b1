"""The questions that commands ask about controllers. Each ends in the same `judge`."""

import logging
from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.controllers.candidates import Question, question_about
from kstale.controllers.evidence import Evidence, gather, with_deletion
from kstale.controllers.identify import identify
from kstale.controllers.judge import judge, judge_component
from kstale.controllers.rights import RBAC_TYPES, Rights
from kstale.controllers.workloads import WORKLOAD_TYPES, Workloads, lease_of
from kstale.graph import backends
from kstale.model import catalogue, shapes
from kstale.model.controllers import CONTROLLER_MANAGER, Controller, Workload
from kstale.model.objects import Object
from kstale.model.resources import EVENTS, LEASES, PODS, Resource
from kstale.model.support.parallel import in_parallel

SEARCHED_TYPES = (*WORKLOAD_TYPES, LEASES, *RBAC_TYPES, EVENTS, PODS)

_log = logging.getLogger(__name__)


def controller_of_type(view: View, resource: Resource, namespace: str | None = None) -> Controller:
    if resource.built_in:
        return control_plane_component(view, CONTROLLER_MANAGER)
    return view.shared(_answer, Question(resource, namespace))


def controller_of_finalizer(view: View, target: Object, key: str) -> Controller:
    if catalogue.is_built_in(key, target.resource):
        return control_plane_component(view, CONTROLLER_MANAGER)
    question = question_about(view, target, key)
    evidence = view.shared(gather, question)
    if evidence.looks_well or not target.deleting:
        return view.shared(_answer, question)
    return _judged(view, with_deletion(view, evidence, target))


def control_plane_component(view: View, name: str) -> Controller:
    """Judge a control-plane component by its Lease.

    An unreadable Lease is not a gap, since managed clusters and limited users often cannot see it.
    """
    return view.shared(_component, name)


def _component(view: View, name: str) -> Controller:
    body = view.with_own_gaps().body(LEASES, shapes.Lease, "kube-system", name)
    lease = lease_of(body) if isinstance(body, shapes.Lease) else None
    return judge_component(name, lease, view.now(), view.commands)


def controllers_serving(
    view: View, types: Sequence[Resource], *, only_installed: bool = False
) -> list[tuple[Resource, Controller]]:
    """Return each custom type with its controller, once for each namespace that has its own.

    Telling an absent controller from one outside the cluster takes lists of the type.
    `only_installed` saves those by leaving both out.
    """
    if types:
        # Threads would each work out what they share, so that comes first: the indexes, and the
        # search by name, which is the same for the types of one API group.
        view.shared(Workloads), view.shared(Rights), catalogue.built_in()
        one_of_each = {resource.group: Question(resource) for resource in types}
        in_parallel(lambda question: view.shared(identify, question), one_of_each.values())
    found = in_parallel(lambda resource: view.shared(identify, Question(resource)), types)
    places: Sequence[str | None]
    controllers = []
    for resource, identified in zip(types, found, strict=True):
        if identified.candidates or identified.leases or not only_installed:
            places = identified.namespaces or [None]
            controllers += [(resource, controller_of_type(view, resource, ns)) for ns in places]
    return controllers


def workloads_for(view: View, target: Object, key: str) -> list[Workload]:
    """Return the workloads that could be the controller of this finalizer."""
    found = view.shared(identify, question_about(view, target, key))
    return [candidate.workload for candidate in found.candidates]


def custom_types(view: View) -> list[Resource]:
    """Return the types that CRDs define. Those of aggregated APIs need no controller."""
    custom = [
        resource
        for resource in view.resources.preferred
        if resource.stored and not resource.built_in
    ]
    extensions = backends.extension_groups(view) if custom else set()
    return [resource for resource in custom if resource.group not in extensions]


def _answer(view: View, question: Question) -> Controller:
    return _judged(view, view.shared(gather, question))


def _judged(view: View, evidence: Evidence) -> Controller:
    controller = judge(evidence, view.commands)
    finding = next(iter(controller.evidence), "there is no sign of one")
    _log.debug("controller of %s: %s, as %s", evidence.question, controller.state, finding)
    return controller
