"""Any key that nothing visible holds: its controller has not done its part."""

from kstale.causes.rules import Trace
from kstale.controllers import catalogue
from kstale.controllers.controller import Controller, ControllerState
from kstale.model.causes import Cause
from kstale.model.components import CONTROLLER_MANAGER
from kstale.model.objects import Object
from kstale.support.commands import Commands
from kstale.support.wording import listing

NOT_REACHED = ("NotReached",)
REASONS = {
    ControllerState.RUNNING: "ControllerRunning",
    ControllerState.DOWN: "ControllerDown",
    ControllerState.ABSENT: "ControllerNotVisible",
    ControllerState.UNKNOWN: "ControllerUnknown",
}
_STATES = {
    ControllerState.RUNNING: "its controller appears to be running",
    ControllerState.DOWN: "its controller appears to be down",
    ControllerState.ABSENT: "no such controller is visible, though one may run outside the cluster",
    ControllerState.UNKNOWN: "its controller could not be looked for",
}


def silent_controller(trace: Trace, target: Object, key: str) -> Cause:
    entry = catalogue.look_up(key)
    managers = tuple(manager for added, manager in target.added_by if added == key)
    controller = trace.controllers.find(key, managers)
    message = f"finalizer {key}"
    if managers:
        message += f", added by {listing(managers)}"
    if entry:
        message += f", is for {entry.handler} to remove"
    message += f": {_STATES[controller.state]}"
    if controller.evidence:
        message += f" ({listing(controller.evidence)})"

    built_in = entry is not None and CONTROLLER_MANAGER in entry.workloads
    if built_in:
        advice = f"{CONTROLLER_MANAGER} should clear this. Test whether it keeps up:"
        fix = [trace.view.commands.kstale("lag", "--probe")]
    else:
        advice, fix = _next_step(trace.view.commands, target, key, controller)
    reason = REASONS[controller.state]
    return Cause(
        reason,
        controller.object or target.ref,
        message + trace.warnings.about(target),
        advice=advice,
        fix=tuple(fix),
        problem=(reason, CONTROLLER_MANAGER if built_in else key, str(controller.object)),
    )


def _next_step(
    commands: Commands, target: Object, key: str, controller: Controller
) -> tuple[str, list[str]]:
    consequence, found = catalogue.if_removed(key), controller.object
    remove = commands.kstale(
        "finalizers", target.label, "--patch", "--finalizer", key, namespace=target.namespace
    )
    if found is None:
        advice = f"If its controller is gone for good, remove the finalizer; then {consequence}:"
        return advice, [remove]
    describe = commands.kubectl("describe", found.label, namespace=found.namespace)
    if controller.state is ControllerState.DOWN:
        advice = "Bring the controller back, and it will finish."
        return f"{advice} If you remove the finalizer instead, {consequence}:", [describe, remove]
    logs = commands.kubectl(
        "logs", found.label, "--all-containers", "--tail=50", namespace=found.namespace
    )
    advice = "Leave the finalizer in place, and see why the controller does not finish:"
    return advice, [describe if found.kind == "Lease" else logs]


def waits_for_manager(root: Cause) -> bool:
    """Whether a working kube-controller-manager would have cleared this root cause."""
    its_work = root.reason in ("DependentNotReleased", "NodeGone")
    return its_work or root.problem == NOT_REACHED or CONTROLLER_MANAGER in root.problem
