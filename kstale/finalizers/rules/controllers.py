"""Any key that nothing visible holds: its controller has not done its part."""

from kstale.finalizers import catalogue
from kstale.finalizers.causes import Cause, Liveness
from kstale.finalizers.rules import Inquiry
from kstale.finalizers.rules.pods import warning_about
from kstale.kube.objects import Object
from kstale.support.wording import listing

_MANAGER = "kube-controller-manager"
NOT_REACHED = ("NotReached",)


def silent_controller(inquiry: Inquiry, target: Object, key: str) -> Cause:
    commands, entry = inquiry.evidence.commands, catalogue.look_up(key)
    managers = tuple(manager for added, manager in target.added_by if added == key)
    sighting = inquiry.lookout.find(key, managers)
    message = f"finalizer {key}"
    message += f", added by {listing(managers)}" if managers else ""
    message += f", is for {entry.handler} to remove" if entry else ""
    blamed = sighting.object or target.ref
    message += {
        Liveness.RUNNING: f": its controller appears to be running ({blamed} {sighting.detail})",
        Liveness.DOWN: f": its controller appears to be down ({blamed} {sighting.detail})",
        Liveness.NOT_VISIBLE: (
            ": no such controller is visible, though one may run outside the cluster"
        ),
        Liveness.UNKNOWN: ": its controller could not be looked for",
    }[sighting.liveness]

    consequence = catalogue.if_removed(key)
    remove = commands.kstale(
        "finalizers", target.label, "--patch", "--finalizer", key, namespace=target.namespace
    )
    inspect = commands.kubectl("describe", blamed.label, namespace=blamed.namespace)
    fix: tuple[str, ...]
    if entry and _MANAGER in entry.workloads:
        advice, fix = (
            f"{_MANAGER} should clear this. Test whether it keeps up:",
            (commands.kstale("lag", "--probe"),),
        )
    elif sighting.liveness is Liveness.RUNNING:
        logs = commands.kubectl(
            "logs", blamed.label, "--all-containers", "--tail=50", namespace=blamed.namespace
        )
        advice, fix = (
            "Leave the key in place, and see why the controller does not finish:",
            (inspect if blamed.kind == "Lease" else logs,),
        )
    elif sighting.liveness is Liveness.DOWN:
        advice, fix = (
            "Bring the controller back, and it will finish. If you remove the "
            f"key instead, {consequence}:",
            (inspect, remove),
        )
    else:
        advice, fix = (
            f"If its controller is gone for good, remove the key; then {consequence}:",
            (remove,),
        )
    message += warning_about(inquiry, target)
    problem = (
        sighting.liveness,
        _MANAGER if entry and _MANAGER in entry.workloads else key,
        str(sighting.object),
    )
    return Cause(sighting.liveness, blamed, message, advice, fix, problem=problem)


def waits_for_manager(root: Cause) -> bool:
    """Whether a working kube-controller-manager would have cleared this root cause."""
    its_work = root.reason in ("DependentNotReleased", "NodeGone")
    return its_work or root.problem == NOT_REACHED or _MANAGER in root.problem
