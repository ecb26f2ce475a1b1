"""Checking operators without their metrics, by their Leases and by the specs that they ignore."""

from collections.abc import Callable, Sequence

from kstale.cluster.metrics.control_plane import PORTS
from kstale.cluster.metrics.pods import PodChoice
from kstale.cluster.view import View
from kstale.controllers.finder import controllers_serving, custom_types
from kstale.controllers.progress.specs import can_leave_specs_unseen
from kstale.graph.ownership import Ownership
from kstale.lag.evidence.generation import Generations, check_generations
from kstale.lag.evidence.lease import check_operator_leases
from kstale.lag.settings import SIDE_BY_SIDE
from kstale.model.documents import Document
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.support.parallel import in_parallel


def types_served_by(view: View, pods: Sequence[PodChoice]) -> list[Resource] | None:
    """Return the custom types served by the operators that --pod names.

    Return None if one of the Pods belongs to the control plane.
    """
    optional, workloads = view.with_own_gaps(), set()
    for choice in pods:
        place = (choice.namespace, choice.name)
        named = optional.body(choice.resource, Document, *place)
        component = named.labels.get("component") if isinstance(named, Document) else None
        if (component or choice.name).startswith(tuple(PORTS)):
            return None
        if isinstance(found := optional.object(choice.resource, *place), Object):
            workloads.add(Ownership(optional).workload_of(found).uid)
    installed = controllers_serving(optional, custom_types(view), only_installed=True)
    own = (type_ for type_, each in installed if each.object and each.object.uid in workloads)
    return list(dict.fromkeys(own))


def check_operators(
    view: View, custom: Sequence[Resource], threshold: float, is_empty: Callable[[Resource], bool]
) -> Generations:
    optional = view.with_own_gaps()
    reporting = [each for each in custom if each.status_subresource]
    empty = in_parallel(is_empty, reporting, SIDE_BY_SIDE)
    types = [each for each, has_none in zip(reporting, empty, strict=True) if not has_none]
    installed = controllers_serving(optional, custom, only_installed=True)
    # kopf needs no status subresource, so its types can be recognized only from their objects.
    others = [each for each in dict(installed) if not each.status_subresource]
    view.with_own_gaps().load(others, None)
    types += (each for each in others if can_leave_specs_unseen(view, each))
    # Check the Leases first: after the wait below, those in this View would look older than they
    # are.
    leases = check_operator_leases(optional, [each for _, each in installed], threshold)
    found = check_generations(view, types, threshold)
    found.report.absorb(leases)
    return found
