"""`kstale controllers`: who serves each type, its state, and how much waits for it."""

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.controllers.confinement import confinement_of
from kstale.controllers.progress import specs
from kstale.controllers.progress.missed import Search
from kstale.controllers.unattended import all_waiting
from kstale.model import catalogue
from kstale.model.controllers import CONTROLLER_MANAGER, Controller, ControllerState
from kstale.model.objects import Object
from kstale.model.reports.controllers import ControllersReport, Serving
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.model.support.parallel import in_parallel

_SERVED_BY_THE_MANAGER = {
    "daemonsets.apps",
    "deployments.apps",
    "replicasets.apps",
    "statefulsets.apps",
    "cronjobs.batch",
    "jobs.batch",
    "horizontalpodautoscalers.autoscaling",
    "poddisruptionbudgets.policy",
    "endpoints",
    "endpointslices.discovery.k8s.io",
    "namespaces",
    "nodes",
    "persistentvolumeclaims",
    "persistentvolumes",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "serviceaccounts",
    "services",
}
_MAY_RUN = (ControllerState.RUNNING, ControllerState.UNKNOWN)
_NO_SIGN = "no workload, Lease or recent write shows a controller"


class _Tally:
    """One row for each controller, in its worst state."""

    def __init__(self) -> None:
        self.rows: dict[object, Serving] = {}

    def add(
        self,
        controller: Controller,
        resource: Resource,
        unnamed: str,
        waiting: Object | None = None,
    ) -> None:
        ref = controller.object
        row = Serving(
            name=ref.name if ref else unnamed,
            object=ref,
            serves=[],
            state=controller.state,
            evidence=[f"{sentence_text}." for sentence_text in controller.evidence or (_NO_SIGN,)],
            fix=controller.fix,
            controller=controller,
            scaled_to_zero=controller.scaled_to_zero,
        )
        # With no workload to group them by, the types of one API group can be in different states.
        key = ref or (unnamed, controller.state)
        known = self.rows.setdefault(key, row)
        if row.state.rank < known.state.rank:
            row.serves, row.waiting_objects = known.serves, known.waiting_objects
            self.rows[key] = known = row
        if resource.name not in known.serves:
            known.serves.append(resource.name)
        if waiting is not None:
            known.waiting_objects[waiting.uid] = waiting
        known.waiting = len(known.waiting_objects)


def survey(view: View, only: Resource | None) -> ControllersReport:
    tally = _Tally()
    if only is None:
        types = finder.custom_types(view)
        with_a_status = (resource for resource in types if resource.status_subresource)
        view.expect_bodies(with_a_status, Summary, everywhere=True)
        view.scan(None)
        objects = list(view.index.objects.values())
    else:
        types, objects = [only], view.maybe_objects(only)
    if view.gaps:
        objects = _with_current_namespace(view, only, objects)
    view.progress("Looking for controllers")
    custom = [resource for resource in types if not resource.built_in]
    changeable = [resource for resource in custom if specs.can_leave_specs_unseen(view, resource)]
    child_types = frozenset(changeable if only is None else _types_beside(view, changeable))
    # Fetch these lists in parallel, so that the loops below find them cached.
    in_parallel(lambda resource: view.with_own_gaps().bodies(resource, Summary), changeable)
    if only is not None and only.name in _SERVED_BY_THE_MANAGER:
        tally.add(finder.controller_of_type(view, only), only, CONTROLLER_MANAGER)
    elif only is not None and only.built_in:
        tally.add(Controller(ControllerState.ABSENT, ("this type needs none",)), only, only.name)
    for resource, controller in finder.controllers_serving(view, custom):
        tally.add(controller, resource, resource.group)
    report = ControllersReport()
    for resource in changeable:
        for work, controller in all_waiting(view, Search(resource, None, child_types)):
            is_confined = confinement_of(view.shared(View.with_own_gaps), work.object) is not None
            report.has_unanswered_work |= controller.state in _MAY_RUN or is_confined
            is_due = work.since and work.is_overdue(view.now())
            if controller.is_broken or is_due:
                tally.add(controller, resource, resource.group, waiting=work.object)
    for obj in objects:
        if obj.deleted is not None and obj.deleted <= view.now():
            for key in catalogue.third_party_keys(obj):
                unnamed = key if obj.resource.built_in else obj.resource.group
                controller = finder.controller_of_finalizer(view, obj, key)
                tally.add(controller, obj.resource, unnamed, waiting=obj)
    return replace(report, items=sorted(tally.rows.values(), key=worst_first), gaps=view.gaps)


def _types_beside(view: View, types: list[Resource]) -> tuple[Resource, ...]:
    """Return the types that a type's objects may have as children, which takes a list of each."""
    custom = (
        [kind for kind in finder.custom_types(view) if kind.status_subresource] if types else []
    )
    view.with_own_gaps().load(custom, None)
    return tuple(kind for kind in custom if view.index.has_any(kind, None))


def worst_first(row: Serving) -> tuple[bool, int, str]:
    return not row.is_problem, row.state.rank, row.name


def _with_current_namespace(
    view: View, only: Resource | None, objects: list[Object]
) -> list[Object]:
    """Add the objects in the current namespace, for a user who may not list all of them."""
    here = view.with_own_gaps()
    if only is None:
        here.scan(view.commands.namespace)
        return list(view.index.objects.values())
    listed = here.maybe_objects(only, view.commands.namespace if only.namespaced else None)
    return objects or listed
