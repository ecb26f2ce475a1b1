"""One command that repairs all the objects of a problem."""

from collections.abc import Sequence
from dataclasses import replace

from kstale.model.causes import Cause, roots_of
from kstale.model.remedies import Removal
from kstale.model.reports.finalizers import FinalizersReport, Stuck
from kstale.model.support.commands import Commands

_MOST_NAMES = 8


def repair_all(
    commands: Commands, report: FinalizersReport, members: Sequence[Stuck], root: Cause
) -> Cause:
    """Return a root cause whose offer to remove a finalizer covers every object with that cause."""
    if not (root.remedy.removal and root.finalizer):
        return root
    held = _roots_like(members, next(iter(root.roots)))
    if len(held) < 2:
        return root
    objects = [member.object for member in members]
    namespaces = {each.namespace for each in objects} - {None}
    one_place = len(namespaces) < 2
    namespace = next(iter(namespaces), None) if one_place else None
    key: tuple[str, ...] = ("--finalizer", root.finalizer)
    if one_place and (report.named or len(objects) <= _MOST_NAMES):
        scope = tuple(each.label for each in objects)
    else:
        types = {each.resource.name for each in objects}
        scope = (*(types if len(types) == 1 else ()), *report.scope_words)
        scope += () if namespace and all(each.namespace for each in objects) else ("-A",)
    # Naming the key would also consent to a loss of data in another problem.
    others = roots_of(tuple(cause for item in report.stuck for cause in item.causes)).values()
    if not root.remedy.losses and any(
        r.remedy.losses and r.finalizer == root.finalizer for r in others
    ):
        key = ()
    command = commands.kstale("finalizers", *scope, "--patch", *key, namespace=namespace)
    in_order = sorted(held, key=lambda each: str(each.remedy.losses))
    losses = tuple(dict.fromkeys(loss for each in in_order for loss in each.remedy.losses))
    all_of_them = "both" if len(held) == 2 else f"all {len(held):,}"
    advice = f"{root.remedy.removal.advice.removesuffix(':')}. This covers {all_of_them} objects:"
    remedy = replace(root.remedy, removal=Removal(advice, command), losses=losses)
    return replace(root, remedy=remedy)


def _roots_like(members: Sequence[Stuck], problem: tuple[str, ...]) -> set[Cause]:
    found, seen = set(), set[Cause]()
    pending = [cause for member in members for cause in member.causes]
    while pending:
        cause = pending.pop()
        if cause not in seen and problem in cause.roots:
            seen.add(cause)
            pending += cause.causes
            if not cause.causes:
                found.add(cause)
    return found
