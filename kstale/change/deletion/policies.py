"""Catching a second DELETE whose policy would replace the first one's, or would be ignored."""

from kstale.model.objects import FOREGROUND, ORPHAN, Object
from kstale.model.reports.delete import Policy
from kstale.model.resources import NAMESPACES


def policy_in_force(target: Object) -> Policy | None:
    if ORPHAN in target.finalizers:
        return Policy.ORPHAN
    return Policy.FOREGROUND if FOREGROUND in target.finalizers else None


def ignores_policy(target: Object) -> bool:
    """Tell whether the server would accept another DELETE of this object, and change nothing."""
    return target.deleting and (target.resource == NAMESPACES or target.grace > 0)


def policy_objection(
    target: Object, policy: Policy, *, chosen: bool, has_dependents: bool
) -> str | None:
    """Say why this DELETE must not be sent. `chosen` is whether the user named the policy."""
    in_force = policy_in_force(target)
    if in_force and not chosen:
        # A second DELETE replaces the first one's policy, and can destroy what was to be orphaned.
        advice = f"Pass --cascade={in_force} to keep it"
        if not ignores_policy(target):
            advice += ", or another --cascade to change it"
        return f"{target} already has the policy {in_force}, not background. {advice}."
    in_force = in_force or Policy.BACKGROUND
    matters = policy is Policy.ORPHAN or has_dependents
    if ignores_policy(target) and policy is not in_force and matters:
        return (
            f"{target} is already being deleted with the policy {in_force}, and the server "
            f"ignores a second policy for a {target.resource.kind}, so --cascade={policy} would "
            f"have no effect. To wait for it as it is, pass --cascade={in_force}. To keep a "
            "dependent, remove its owner reference."
        )
    return None
