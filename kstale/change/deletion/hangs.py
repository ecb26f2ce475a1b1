"""Predicting which finalizers will be cleared during a delete, and which will hang."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct, field

from kstale.change.deletion import cascade
from kstale.change.deletion.dependencies import Dependencies
from kstale.controllers import finder
from kstale.controllers.progress.activity import Activity
from kstale.controllers.progress.pauses import Pause, find_pause
from kstale.model import catalogue
from kstale.model.controllers import CONTROLLER_MANAGER, Controller, ControllerState
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import NAMESPACES, PODS
from kstale.model.risks import EXTERNAL_UNKNOWN, Risk

# Without ages or names of writers, so that a second look gives the same risk.
_TROUBLES = {
    ControllerState.DOWN: "is down",
    ControllerState.LEADERLESS: "has no leader",
    ControllerState.FORBIDDEN: "has lost its rights",
    ControllerState.ABSENT: "is not visible",
}


class Outlook(Struct):
    cleared: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By UID, the finalizers whose controller is running."""
    risks: list[Risk] = []


def outlook_of(dependencies: Dependencies, targets: Sequence[Object]) -> Outlook:
    view, doomed, outlook = dependencies.view, dependencies.doomed, Outlook()
    for obj in doomed.values():
        for key in catalogue.third_party_keys(obj):
            controller = finder.controller_of_finalizer(view, obj, key)
            if risk := _hang(dependencies, obj, key, controller):
                outlook.risks.append(risk)
            elif controller.state is ControllerState.RUNNING:
                outlook.cleared[obj.uid].append(key)
            outlook.risks += _unknown_clean_up(obj, key, controller)
        if obj.resource == PODS and (
            node := cascade.dead_node_under(view, obj, lambda uid: uid not in doomed)
        ):
            workload = dependencies.ownership.workload_of(obj)
            outlook.risks.append(
                Risk("WillHang", workload.ref, f"will hang: it waits for the kubelet of {node}")
            )
    for gap in view.resources.unavailable:
        message = f"will hang: it waits for the unavailable API {gap.resource}"
        namespaces = (obj for obj in doomed.values() if obj.resource == NAMESPACES)
        outlook.risks += (Risk("WillHang", namespace.ref, message) for namespace in namespaces)
    if (
        len(doomed) > len(targets)
        and finder.control_plane_component(view, CONTROLLER_MANAGER).is_broken
    ):
        message = f"will hang: it waits for {CONTROLLER_MANAGER}, which has no leader"
        outlook.risks.append(Risk("WillHang", targets[0].ref, message))
    return outlook


def _unknown_clean_up(target: Object, key: str, controller: Controller) -> list[Risk]:
    """Warn of a finalizer whose clean-up the catalogue does not describe.

    A controller that is down or paused counts too, since it runs the clean-up when it is back.
    """
    entry = catalogue.look_up(key, target.resource)
    if (entry and entry.describes_clean_up) or controller.state is ControllerState.ABSENT:
        return []
    message = f"its finalizer {key} runs a clean-up that kstale does not know, and cannot undo"
    return [Risk(EXTERNAL_UNKNOWN, target.ref, message)]


def _hang(
    dependencies: Dependencies, target: Object, key: str, controller: Controller
) -> Risk | None:
    state = ControllerState.ABSENT if controller.seems_uninstalled else controller.state
    if trouble := _TROUBLES.get(state):
        name = f", {controller.workload.ref}," if controller.workload else ""
        message = f"will hang: it waits for {key}, whose controller{name} {trouble}"
        return Risk("WillHang", target.ref, message, controller.fix)
    document = dependencies.view.shared(Activity).document(target)
    if isinstance(document, Gap):
        return None
    pause = find_pause(dependencies.view, target.resource, document, of_deletion=True)
    if isinstance(pause, Pause):
        return Risk(
            "WillHang",
            target.ref,
            f"will hang: it waits for {key}, and is paused by {pause.marker}",
            (pause.command,),
        )
    return None
