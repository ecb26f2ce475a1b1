"""Deciding which of a stuck object's finalizers may be removed, and why the others may not."""

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct

from kstale.diagnose.causes.admission import REFUSAL_REASONS
from kstale.model import catalogue
from kstale.model.findings import Finding
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.finalizers import Aftermath, Decision, Stuck
from kstale.model.resources import Resource
from kstale.model.support.wording import listing

# These keep a Pod whatever is done to its finalizers, but do not make a patch fail.
_NO_OBSTACLE_TO_PATCH = (
    Reason.NODE_NOT_READY,
    Reason.NODE_GONE,
    Reason.KUBELET_NOT_DONE,
    Reason.UNREADABLE,
)


class Consent(Struct, frozen=True):
    keys: Collection[str] = ()
    forced: str | None = None
    """The UID of the one object that --force applies to."""


def decide(
    item: Stuck,
    consent: Consent,
    earlier: Mapping[str, Decision],
    foresee: Callable[[Object, Collection[str], Callable[[str], bool]], Aftermath],
) -> Decision:
    """Decide about one object. `earlier` has the decisions about those that hold it, by UID."""
    decision, target = Decision(item), item.object
    # These are not about any one finalizer: a dead node, a refuser, a vanished namespace.
    general = [cause for cause in item.causes if cause.finalizer is None]
    refusers = [cause for cause in general if target.deleting and cause.reason in REFUSAL_REASONS]
    obstacles = [cause for cause in general if cause not in refusers]
    for cause in obstacles:
        decision.refuse(cause.headline, [cause])
    if target.deleting and all(cause.reason in _NO_OBSTACLE_TO_PATCH for cause in obstacles):
        for key in dict.fromkeys(item.finalizers):
            _decide_key(decision, key, consent, earlier)
    if decision.remove:
        decision.aftermath = foresee(
            target, decision.remove, lambda uid: uid in earlier and earlier[uid].will_go
        )
        _refuse_unnamed_loss(decision, consent)
    # The diagnosis's refusal may be of another write or object. So it counts only if no write is
    # planned, as a planned write gets its own dry run.
    for cause in refusers:
        if not (decision.writes or cause.inferred):
            decision.refuse(cause.headline, [cause])
    return decision


def _refuse_unnamed_loss(decision: Decision, consent: Consent) -> None:
    losses = decision.aftermath.losses
    if losses and not consent.keys:
        loss = listing(f"on {risk.object.label}, {risk.message}" for risk in losses)
        flags = " ".join(f"--finalizer {key}" for key in decision.remove)
        roots = [cause for cause in decision.item.causes if cause.finalizer in decision.remove]
        decision.remove = []
        decision.refuse(
            f"removing its finalizers risks data: {loss}; to accept that, pass {flags}", roots
        )


def _decide_key(
    decision: Decision, key: str, consent: Consent, earlier: Mapping[str, Decision]
) -> None:
    target = decision.item.object
    causes = [cause for cause in decision.item.causes if cause.finalizer == key]
    unresolved = [cause for cause in causes if not _resolves(cause, earlier)]
    if causes and not unresolved:
        return  # Kubernetes clears it once the roots are gone.
    in_spec = key not in target.finalizers
    objection = None
    if consent.keys and key not in consent.keys:
        objection = f"the finalizer {key} is not among those that you named"
    elif target.uid != consent.forced:
        objection = _needs_force(key, unresolved, in_spec)
    if not (objection or key in consent.keys or in_spec):
        objection = _needs_naming(key, target.resource, unresolved)
    if objection:
        decision.refuse(objection, unresolved)
        return
    decision.overridden += (
        cause
        for cause in unresolved
        if cause.guards or (cause.objection and cause.objection.needs_force)
    )
    if in_spec:
        decision.finalize.append(key)
    else:
        decision.remove.append(key)


def _resolves(cause: Finding, decisions: Mapping[str, Decision]) -> bool:
    """Tell whether the decisions so far will remove this cause."""
    if cause.found is None or not all(_resolves(other, decisions) for other in cause.stands_for):
        return False
    if cause.found.deleting:
        return cause.found.uid in decisions and decisions[cause.found.uid].will_go
    return bool(cause.causes) and all(_resolves(below, decisions) for below in cause.causes)


def _needs_force(key: str, causes: list[Finding], in_spec: bool) -> str | None:
    if guard := next((cause for cause in causes if cause.guards), None):
        return f"the finalizer {key} still guards something ({guard.headline})"
    if in_spec:
        return f"the finalizer {key} is in the namespace's spec; that takes namespace/NAME --force"
    if not causes:
        return f"Kubernetes removes the finalizer {key} once the rest is resolved"
    return next(
        (
            cause.objection.text
            for cause in causes
            if cause.objection and cause.objection.needs_force
        ),
        None,
    )


def _needs_naming(key: str, resource: Resource, causes: list[Finding]) -> str | None:
    entry = catalogue.look_up(key, resource)
    if entry and entry.guards_data:
        return f"without {key}, {entry.if_removed}; to accept that, pass --finalizer {key}"
    objections = (cause.objection for cause in causes if cause.objection)
    return next((objection.text for objection in objections if not objection.needs_force), None)
