"""A finalizer that no other object holds up, so that it waits only for its controller."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers.progress.activity import Action, Activity
from kstale.controllers.progress.pauses import Pause, find_pause
from kstale.diagnose.finalizers.rules import Trace, unverified
from kstale.model import catalogue, statuses
from kstale.model.controllers import CONTROLLER_MANAGER, REASONS, Controller, ControllerState
from kstale.model.documents import Document, loosely
from kstale.model.findings import NO_REMEDY, Finding, Objection, Quote, Remedy, Removal
from kstale.model.gaps import Gap
from kstale.model.limits import LONGEST_RETRY, ROUNDING
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.support.commands import Commands
from kstale.model.support.wording import listing

NOT_REACHED = ("NotReached",)
_STATES = {
    ControllerState.RUNNING: "its controller is running",
    ControllerState.DOWN: "its controller is down",
    ControllerState.LEADERLESS: "its controller has no leader",
    ControllerState.FORBIDDEN: "its controller has lost its rights",
    ControllerState.ABSENT: "no such controller is visible, though one may run outside the cluster",
    ControllerState.UNKNOWN: "its controller's state is unknown",
}
_REAL_FIXES = {
    ControllerState.RUNNING: "Leave the finalizer in place, and see why it does not finish",
    ControllerState.LEADERLESS: "Restart it, and it will finish",
    ControllerState.FORBIDDEN: "Give it its rights back, and it will finish",
    ControllerState.DOWN: "Bring the controller back, and it will finish",
    ControllerState.ABSENT: "See who else writes to the object",
    ControllerState.UNKNOWN: "Leave the finalizer in place until you know if its controller runs",
}


_CAN_FINISH = {
    ControllerState.RUNNING: "is running",
    ControllerState.LEADERLESS: "has no leader",
    ControllerState.FORBIDDEN: "has lost its rights",
}


def waiting_for_controller(trace: Trace, target: Object, key: str) -> list[Finding]:
    """Return the state of a finalizer's controller, and any pause that stops it."""
    controller = trace.controller_of(target, key)
    cause = _controller_cause(trace, target, key, controller)
    if catalogue.is_built_in(key, target.resource):
        return [cause]
    document = trace.activity.document(target)
    pause = (
        document
        if isinstance(document, Gap)
        else find_pause(trace.view, target.resource, document, of_deletion=True)
    )
    if isinstance(pause, Gap):
        return [cause, unverified(target, "whether it is paused")]
    if pause is None:
        return [cause]
    paused = _paused(target, key, pause).quoting(cause.quotes)
    if controller.state is ControllerState.RUNNING:
        return [paused]
    # Nothing offers to remove the finalizer of what somebody has paused.
    return [paused, replace(cause, remedy=NO_REMEDY) if cause.remedy.removal else cause]


def _paused(target: Object, key: str, pause: Pause) -> Finding:
    entry = catalogue.look_up(key, target.resource)
    place = "" if pause.object.uid == target.uid else f" of {pause.object.label}"
    effect = f" It then deletes {entry.also_deletes}." if entry and entry.also_deletes else ""
    way = "To lift it" if pause.lifts else "Leave that to whoever set it. To see who"
    advice = "Find out why it was paused. Once that is lifted, the controller can finish."
    return Finding(
        Reason.PAUSED,
        pause.object,
        f"finalizer {key} waits, as {pause.marker}{place} has paused its controller",
        Remedy(f"{advice}{effect} {way}:", (pause.command,)),
        objection=Objection(f"{pause.marker}{place} has paused it"),
        problem=(Reason.PAUSED, key, pause.marker),
    )


def _controller_cause(trace: Trace, target: Object, key: str, controller: Controller) -> Finding:
    entry, state = catalogue.look_up(key, target.resource), controller.state
    message = f"finalizer {key}"
    if managers := target.managers_of(key):
        message += f" (added by {listing(managers)})"
    if entry:
        message += f" is for {entry.handler} to remove"
    message += f": {_STATES[state]}"
    if controller.evidence:
        message += f" ({controller.evidence[0]})"

    built_in, quotes = catalogue.is_built_in(key, target.resource), trace.quotes_about(target)
    objection = objection_to_removal(trace.view, target, key, controller)
    commands = trace.view.commands
    if built_in:
        advice = f"{CONTROLLER_MANAGER} should clear this. Test whether it keeps up:"
        remedy = Remedy(advice, (commands.kstale("lag", "--probe"),))
    elif state is ControllerState.UNKNOWN and commands.dump:
        ask = commands.kstale("finalizers", target.label, namespace=target.namespace, live=True)
        remedy = Remedy("The dump does not show if its controller runs. Ask the cluster:", (ask,))
    elif objection and objection.needs_force:
        advice = f"{_REAL_FIXES[state]}:"
        if state is ControllerState.RUNNING and quotes:
            advice = (
                "Leave the finalizer in place. Fix the error that its controller gives, "
                "and it will finish. For more:"
            )
        elif state in (ControllerState.DOWN, ControllerState.ABSENT):
            advice = f"Leave the finalizer in place, as {objection.text}. {advice}"
        describe = commands.kubectl("describe", target.label, namespace=target.namespace)
        remedy = Remedy(advice, controller.fix or (describe,))
    else:
        remedy = _offer_removal(commands, target, key, controller)
    leaderless = controller.lease if state is ControllerState.LEADERLESS else None
    whose = CONTROLLER_MANAGER if built_in else key
    return Finding(
        REASONS[state],
        leaderless.ref if leaderless else controller.object or target.ref,
        message,
        remedy,
        objection=objection,
        problem=(REASONS[state], whose, str(controller.object), gist_of(quotes, target)),
    ).quoting(quotes)


def _offer_removal(commands: Commands, target: Object, key: str, controller: Controller) -> Remedy:
    consequence = catalogue.if_removed(key, target.resource)
    remove = commands.kstale(
        "finalizers", target.label, "--patch", "--finalizer", key, namespace=target.namespace
    )
    if controller.state is not ControllerState.DOWN:
        advice = f"If its controller is gone for good, remove the finalizer. Then {consequence}:"
        return Remedy(removal=Removal(advice, remove))
    last_resort = (
        "Last resort, only if the controller cannot come back: remove the finalizer. "
        f"Then {consequence}:"
    )
    cure = f"{_REAL_FIXES[ControllerState.DOWN]}:"
    return Remedy(cure, controller.fix, Removal(last_resort, remove))


def gist_of(quotes: Sequence[Quote], target: Object) -> str:
    """Return a controller's message without names and numbers, so that alike ones compare equal."""
    said = next((quote.text for quote in quotes if quote.source != "log"), "")
    for own in filter(None, (target.uid, target.name, target.namespace)):
        said = re.sub(rf"(?<![\w-]){re.escape(own)}(?![\w-])", "", said)
    return re.sub(r"\b[0-9a-f]*[0-9][0-9a-f]*\b|[0-9]+", "", said)


def waits_for_manager(root: Finding) -> bool:
    """Tell whether a working kube-controller-manager would have cleared this root cause."""
    its_work = root.reason == Reason.DEPENDENT_NOT_RELEASED or (
        root.reason == Reason.NODE_GONE and not root.problem
    )
    return its_work or root.problem == NOT_REACHED or CONTROLLER_MANAGER in root.problem


# Deciding whether a finalizer's controller might still finish, so that `--patch` must wait.
#
# kstale can only guess which program a finalizer belongs to, and a removal cannot be undone. So it
# is not enough that the likeliest controller is down. Nothing else that could own the finalizer may
# be running, and nothing may have acted on the object since its deletion began.


def objection_to_removal(
    view: View, target: Object, key: str, controller: Controller
) -> Objection | None:
    """Say why this finalizer should stay, or return None if it may be removed."""
    whose, consent = f"the controller of {key}", f"to go ahead, pass --finalizer {key}"
    if state := _CAN_FINISH.get(controller.state):
        return Objection(f"{whose} {state}")
    if controller.may_be_running:
        return Objection(f"{whose} may be running: {controller.may_be_running}")
    activity, now = view.shared(Activity), view.now()
    document = activity.document(target)
    movement = None
    if isinstance(document, Document) and not catalogue.is_built_in(key, target.resource):
        actions = sorted(activity.since_deletion(target, document), reverse=True)
        for action in actions:
            if now - action.time <= LONGEST_RETRY and _is_unexplained(
                action, target, key, controller
            ):
                return Objection(f"{whose} may be running: {action.told(now)}")
        movement = actions[0].told(now) if actions else _undated_answer(target, document)
    if controller.state is ControllerState.UNKNOWN:
        return Objection(f"the state of {whose} is unknown; {consent}", needs_force=False)
    if movement:
        moved = f"it has moved since its deletion began ({movement})"
        return Objection(f"{moved}; {consent}", needs_force=False)
    return None


def _is_unexplained(action: Action, target: Object, key: str, controller: Controller) -> bool:
    """Tell whether a write or an Event may be the work of this finalizer's controller.

    It is not if it came before the deletion, or before the known controller went down.
    """
    went_down = controller.workload.changed if controller.workload else 0
    if action.time < target.deletion_began + ROUNDING or action.time <= went_down + ROUNDING:
        return False
    if action.manager:
        return action.manager in target.managers_of(key)
    # A status write that names no manager may come from another finalizer's controller.
    return not action.is_to_status or len(target.finalizers) == 1


def _undated_answer(target: Object, document: Document) -> str | None:
    """Describe a status that must have been written after the delete, though it has no time.

    A delete raises the generation, so a status that observes the new one came later.
    """
    observed = statuses.observed_generation(target.resource, loosely(document.status))
    if not target.resource.built_in and observed and observed == document.metadata.generation > 1:
        return "its status is about the generation that the delete made"
    return None
