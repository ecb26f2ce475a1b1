"""Deciding which keys to remove, in what order, and which to refuse."""

from collections.abc import Collection
from dataclasses import dataclass, field

from kstale.finalizers import catalogue
from kstale.finalizers.causes import Cause, FinalizersReport, Liveness, Stuck, roots_of
from kstale.finalizers.explaining import Explainer
from kstale.kube.objects import Object
from kstale.kube.resources import NAMESPACES

# These keep a Pod whatever is done to its keys, but do not make a patch fail.
_NO_OBSTACLE_TO_PATCH = ("NodeNotReady", "NodeGone", "KubeletNotDone", "Unreadable")


@dataclass(frozen=True)
class Consent:
    keys: Collection[str] = ()
    forced: str | None = None
    """The UID of the one object that --force applies to."""


@dataclass
class Action:
    item: Stuck
    remove: list[str] = field(default_factory=list)
    finalize: list[str] = field(default_factory=list)
    """Keys of a Namespace's spec."""
    refusals: list[str] = field(default_factory=list)
    better: list[Cause] = field(default_factory=list)
    """The root causes to fix instead."""
    stranded: list[Object] = field(default_factory=list)

    @property
    def writes(self) -> bool:
        return bool(self.remove or self.finalize)

    @property
    def will_go(self) -> bool:
        return not self.refusals


def plan_repair(explainer: Explainer, report: FinalizersReport, consent: Consent) -> list[Action]:
    """Roots first. Objects further down a chain join the report, as they get the patches."""
    items = {item.object.uid: item for item in report.stuck}
    actions: dict[str, Action] = {}
    visited: set[str] = set()
    pending = [(item.object, False) for item in reversed(items.values())]
    while pending:
        target, below_done = pending.pop()
        if below_done:
            if target.uid not in items:
                age = explainer.now - (target.deleted or explainer.now + 1)
                if not (
                    target.deleting
                    and explainer.why(target)
                    and (report.named or age >= report.older_than_seconds)
                ):
                    continue
                items[target.uid] = explainer.explain(target)
                report.items.append(items[target.uid])
            actions[target.uid] = _decide(explainer, items[target.uid], consent, actions)
        elif target.uid not in visited:
            visited.add(target.uid)
            pending.append((target, True))
            pending += [(cause.found, False) for cause in explainer.why(target) if cause.found]
    return list(actions.values())


def _decide(
    explainer: Explainer, item: Stuck, consent: Consent, earlier: dict[str, Action]
) -> Action:
    action, target = Action(item), item.object
    forced = target.uid == consent.forced

    def refuse(reason: str, causes: list[Cause]) -> None:
        action.refusals.append(reason)
        action.better += roots_of(tuple(causes)).values()

    # These are not about any one key: a dead node, a refuser, a vanished namespace.
    others = [cause for cause in item.causes if cause.finalizer is None]
    for cause in others:
        refuse(cause.message, [cause])
    if not target.deleting or any(cause.reason not in _NO_OBSTACLE_TO_PATCH for cause in others):
        return action

    for key in dict.fromkeys(item.finalizers):
        causes = [cause for cause in item.causes if cause.finalizer == key]
        in_spec = key not in target.finalizers
        unresolved = [cause for cause in causes if not _resolves(cause, earlier)]
        if causes and not unresolved:
            continue  # Kubernetes clears it once the roots are gone.
        if consent.keys and key not in consent.keys:
            refuse(f"{key} is not among the keys that --finalizer names", unresolved)
        elif objection := _objection(key, unresolved, consent, forced, in_spec):
            refuse(objection, unresolved)
        else:
            (action.finalize if in_spec else action.remove).append(key)
    if action.finalize and target.resource == NAMESPACES:
        content = explainer.evidence.inventory.in_namespace(target.name)
        action.stranded = [o for o in content if not (o.uid in earlier and earlier[o.uid].will_go)]
    return action


def _resolves(cause: Cause, actions: dict[str, Action]) -> bool:
    """Whether the actions so far remove this cause."""
    if cause.found is None:
        return False
    if cause.found.deleting:
        return cause.found.uid in actions and actions[cause.found.uid].will_go
    return bool(cause.causes) and all(_resolves(below, actions) for below in cause.causes)


def _objection(
    key: str, causes: list[Cause], consent: Consent, forced: bool, in_spec: bool
) -> str | None:
    guard = next((cause for cause in causes if cause.guards), None)
    reasons = {cause.reason for cause in causes}
    if not forced:
        if guard:
            return f"{key} still guards something: {guard.message}"
        if in_spec:
            return (
                f"{key} is in the namespace's spec, which only "
                "`namespace/NAME --patch --force` edits"
            )
        if not causes:
            return f"{key} is cleared once the Pod has stopped"
        if Liveness.RUNNING in reasons:
            return f"the controller of {key} appears to be running"
    if key in consent.keys or in_spec:
        return None
    entry = catalogue.look_up(key)
    if entry and entry.guards_data:
        return f"without {key}, {entry.if_removed}; to accept that, pass --finalizer {key}"
    if Liveness.UNKNOWN in reasons:
        return (
            f"the controller of {key} could not be looked for; to go ahead, pass --finalizer {key}"
        )
    return None
