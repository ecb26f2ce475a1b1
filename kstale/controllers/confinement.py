"""An operator that serves only some namespaces, and an object that waits in another."""

from collections.abc import Sequence
from typing import NamedTuple

from kstale.cluster.view import View
from kstale.controllers.candidates import Question
from kstale.controllers.identify import identify
from kstale.controllers.progress.activity import writers_of
from kstale.controllers.progress.history import history_of
from kstale.controllers.rights import RBAC_TYPES, Access, Rights
from kstale.model.findings import Remedy
from kstale.model.limits import ROUNDING
from kstale.model.objects import Object, Ref
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.model.support.commands import Commands
from kstale.model.support.wording import listing


class Confinement(NamedTuple):
    target: Object
    """An object in a namespace where no operator of its type has rights to it."""
    operators: Sequence[Ref]
    namespaces: Sequence[str]
    """Where they do have rights."""
    was_served: bool
    """Whether an object in the target's namespace was once answered."""

    def __str__(self) -> str:
        target, (first, *others) = self.target, self.operators
        who = f"the {len(self.operators)} operators" if others else f"the operator, {first},"
        rights = f"{who} may write {target.resource.plural} only in {listing(self.namespaces)}"
        any_more = " any more" if self.was_served else ""
        return f"{rights}, so probably nothing serves {target.namespace}{any_more}"

    def remedy(self, commands: Commands) -> Remedy:
        target, (first, *others) = self.target, self.operators
        mend = "Install one in" if others else "Let it serve"
        unless = ", unless it has credentials that RBAC does not show" if self.was_served else ""
        return Remedy(
            f"A restart will not help{unless}. {mend} {target.namespace}, or move {target.label}. "
            f"To see how {'one' if others else 'it'} is set up:",
            (commands.kubectl("describe", first.label, namespace=first.namespace),),
        )


def confinement_of(view: View, target: Object, since: float | None = None) -> Confinement | None:
    """Return the operators whose rights to an object's type stop short of its namespace.

    Return None if some RBAC could not be read, or if another program seems to serve the namespace
    or to have been removed from it. An answer there after `since` is a sign of such a program.
    `since` is when the object began to wait, and defaults to its last change.
    """
    resource, namespace = target.resource, target.namespace
    if resource.built_in or namespace is None or not view.shared(_is_left_out, resource, namespace):
        return None
    last_answer = view.shared(_last_answer_in, resource, namespace)
    if last_answer is None and _has_been_claimed(view, target):
        return None
    if last_answer and last_answer >= (since or _last_change(view, target)) + ROUNDING:
        return None
    found = view.shared(identify, Question(resource))
    entitled = (one for one in found.contenders if one.access >= Access.WRITES_GROUP)
    operators = dict.fromkeys(one.workload.ref for one in (*found.candidates, *entitled))
    return Confinement(target, list(operators), found.namespaces, last_answer is not None)


def _is_left_out(view: View, resource: Resource, namespace: str) -> bool:
    found, rights = view.shared(identify, Question(resource)), view.shared(Rights)
    if not (found.namespaces and found.candidates) or namespace in found.namespaces:
        return False
    # A dump can seldom prove that a list is whole, so there any list of each RBAC type is enough.
    is_all_read = rights.saw_all or (
        view.is_frozen and not any(view.cannot_list(kind, None) for kind in RBAC_TYPES)
    )
    if not is_all_read:
        return False
    for operator in found.candidates:
        # It may have its rights from a role for people, such as admin, or through a group.
        if rights.may_write(operator.workload.account, resource, namespace):
            return False
        # Whoever else has its role here may be a copy that runs outside the cluster.
        if operator.role and rights.is_bound_in(operator.role, namespace):
            return False
    if view.shared(identify, Question(resource, namespace)).abandoned:
        return False
    return not _has_another_writer(view, resource, namespace, found.namespaces)


def _has_another_writer(
    view: View, resource: Resource, namespace: str, served: Sequence[str]
) -> bool:
    """Tell whether the statuses in a namespace were written by none of the operators' managers."""
    writers = writers_of(view, resource)
    here = {write.manager for write in writers.writes_in([namespace])}
    there = {write.manager for write in writers.writes_in(served)}
    return bool(here and there) and here.isdisjoint(there)


def _has_been_claimed(view: View, target: Object) -> bool:
    """Tell whether some program has put a finalizer on an object that another one made."""
    if not target.finalizers:
        return False
    # The target may come from a Summary, which does not say who added a finalizer.
    whole = view.object(target.resource, target.namespace, target.name)
    return isinstance(whole, Object) and any(
        manager not in whole.authors for _, manager in whole.added_by
    )


def _last_answer_in(view: View, resource: Resource, namespace: str) -> float | None:
    """Return when an object there was last answered: 0 if nothing shows when, and None if never."""
    answered = history_of(view, resource).answered
    here = (one.last_answer for one in answered if one.identity.namespace == namespace)
    return max(here, default=None)


def _last_change(view: View, target: Object) -> float:
    """Return when an object was made, last edited or deleted."""
    summary = view.body(target.resource, Summary, target.namespace, target.name)
    edited = summary.edited if isinstance(summary, Summary) else 0
    return max(target.created or 0, edited, target.deletion_began)
