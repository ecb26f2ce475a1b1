"""`kstale controllers`: who serves each type, its state, and how much waits for it."""

from dataclasses import dataclass, field

from kstale.cluster.view import View
from kstale.controllers.backlog import (
    TIME_TO_ANSWER,
    controller_of_type,
    custom_types,
    unseen_specs,
)
from kstale.controllers.control_plane import control_plane_component
from kstale.controllers.controller import Controller, ControllerState
from kstale.controllers.finder import ControllerFinder, third_party_keys
from kstale.model.components import CONTROLLER_MANAGER
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.support.errors import Health
from kstale.support.fields import INTERNAL
from kstale.support.parallel import in_parallel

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
_NO_SIGN = "no workload, Lease or recent write shows a controller"


@dataclass
class Serving:
    name: str
    object: Ref | None
    serves: list[str]
    state: ControllerState
    evidence: list[str]
    waiting: int = 0
    fix: tuple[str, ...] = ()
    reason: str | None = None
    """The cause that `lag` gives, where it adds to the state."""
    advice: str = field(default="Next:", metadata=INTERNAL)
    controller: Controller | None = field(default=None, metadata=INTERNAL)
    scaled_to_zero: bool = field(default=False, metadata=INTERNAL)
    waiting_objects: dict[str, Object] = field(default_factory=dict, metadata=INTERNAL)

    @property
    def is_problem(self) -> bool:
        if self.state is ControllerState.ABSENT or (
            self.state is ControllerState.DOWN and self.scaled_to_zero
        ):
            return self.waiting > 0
        return self.state not in (ControllerState.RUNNING, ControllerState.UNKNOWN)


@dataclass
class ControllersReport:
    items: list[Serving] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def health(self) -> Health:
        unknown = self.gaps or any(item.state is ControllerState.UNKNOWN for item in self.items)
        return Health.of(problem=any(item.is_problem for item in self.items), unknown=bool(unknown))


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
            evidence=[f"{each}." for each in controller.evidence or (_NO_SIGN,)],
            fix=controller.fix,
            controller=controller,
            scaled_to_zero=controller.scaled_to_zero,
        )
        key = ref or unnamed
        known = self.rows.setdefault(key, row)
        # What a waiting object shows is newer than what its type does.
        first_to_wait = waiting is not None and not known.waiting and ref is None
        if first_to_wait or _rank(row.state) < _rank(known.state):
            row.serves, row.waiting_objects = known.serves, known.waiting_objects
            self.rows[key] = known = row
        if resource.name not in known.serves:
            known.serves.append(resource.name)
        if waiting is not None:
            known.waiting_objects[waiting.uid] = waiting
        known.waiting = len(known.waiting_objects)


def survey(view: View, only: Resource | None) -> ControllersReport:
    finder, tally = ControllerFinder(view), _Tally()
    if only is None:
        view.scan(None)
        types = custom_types(view)
        objects = list(view.index.objects.values())
    else:
        types, listed = [only], view.objects(only)
        objects = [] if isinstance(listed, Gap) else listed
    if view.gaps:
        objects = _with_current_namespace(view, only, objects)
    view.progress("Looking for controllers")
    # The loop below then finds these lists in the view, instead of waiting for each in turn.
    in_parallel(
        lambda each: view.with_own_gaps().bodies(each, Summary),
        [each for each in types if not each.built_in and _can_have_changes(view, each)],
    )
    for resource in types:
        if resource.name in _SERVED_BY_THE_MANAGER:
            tally.add(
                control_plane_component(view, CONTROLLER_MANAGER), resource, CONTROLLER_MANAGER
            )
        elif resource.built_in:
            tally.add(
                Controller(ControllerState.ABSENT, ("this type needs none",)),
                resource,
                resource.name,
            )
        else:
            controller = controller_of_type(view, finder, resource)
            tally.add(controller, resource, resource.group)
            for target in _unseen_by(view, finder, controller, resource):
                tally.add(controller, resource, resource.group, waiting=target)
    for each in objects:
        if each.deleted is not None and each.deleted <= view.now():
            for key in third_party_keys(each):
                unnamed = key if each.resource.built_in else each.resource.group
                tally.add(finder.of_finalizer(each, key), each.resource, unnamed, waiting=each)
    return ControllersReport(sorted(tally.rows.values(), key=worst_first), view.gaps)


def worst_first(row: Serving) -> tuple[bool, int, str]:
    return not row.is_problem, _rank(row.state), row.name


def _unseen_by(
    view: View, finder: ControllerFinder, controller: Controller, resource: Resource
) -> list[Object]:
    """The changes that wait for it."""
    if not _can_have_changes(view, resource):
        return []
    latest = view.now() - TIME_TO_ANSWER
    unseen = unseen_specs(view, finder, resource)
    return [each.object for each in unseen if controller.is_broken or each.since < latest]


def _can_have_changes(view: View, resource: Resource) -> bool:
    return resource.status_subresource and view.index.has_any(resource, None)


def _with_current_namespace(
    view: View, only: Resource | None, objects: list[Object]
) -> list[Object]:
    """Someone who may not list everywhere may still list here."""
    here = view.with_own_gaps()
    if only is None:
        here.scan(view.commands.namespace)
        return list(view.index.objects.values())
    listed = here.objects(only, view.commands.namespace if only.namespaced else None)
    return objects or ([] if isinstance(listed, Gap) else listed)


def _rank(state: ControllerState) -> int:
    return list(ControllerState).index(state)
