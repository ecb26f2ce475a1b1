"""An operator that serves only some namespaces, and an object that waits in another."""

from collections.abc import Sequence
from typing import NamedTuple

from kstale.cluster.view import View
from kstale.controllers.candidates import Question
from kstale.controllers.identify import identify
from kstale.controllers.progress.history import history_of
from kstale.controllers.rights import RBAC_TYPES, Access, Rights
from kstale.model.findings import Remedy
from kstale.model.objects import Object, Ref
from kstale.model.resources import Resource
from kstale.model.support.commands import Commands
from kstale.model.support.wording import listing


class Confinement(NamedTuple):
    target: Object
    """An object in a namespace where no operator of its type has rights to it."""
    operators: Sequence[Ref]
    namespaces: Sequence[str]
    """Where they do have rights."""

    def __str__(self) -> str:
        target, (first, *others) = self.target, self.operators
        who = f"the {len(self.operators)} operators" if others else f"the operator, {first},"
        rights = f"{who} may write {target.resource.plural} only in {listing(self.namespaces)}"
        return f"{rights}, so probably nothing serves {target.namespace}"

    def remedy(self, commands: Commands) -> Remedy:
        target, (first, *others) = self.target, self.operators
        mend = "Install one in" if others else "Let it serve"
        return Remedy(
            f"A restart will not help. {mend} {target.namespace}, or move {target.label}. "
            f"To see how {'one' if others else 'it'} is set up:",
            (commands.kubectl("describe", first.label, namespace=first.namespace),),
        )


def confinement_of(view: View, target: Object) -> Confinement | None:
    """Return the operators whose rights to an object's type stop short of its namespace.

    Return None if that is not shown: some RBAC could not be read, an object in that namespace has
    been answered, or a binding is left over from an operator that was removed from there.
    """
    resource, namespace = target.resource, target.namespace
    if resource.built_in or namespace is None or not view.shared(_is_left_out, resource, namespace):
        return None
    found = view.shared(identify, Question(resource))
    entitled = (one for one in found.contenders if one.access >= Access.WRITES_GROUP)
    operators = dict.fromkeys(one.workload.ref for one in (*found.candidates, *entitled))
    return Confinement(target, list(operators), found.namespaces)


def _is_left_out(view: View, resource: Resource, namespace: str) -> bool:
    found = view.shared(identify, Question(resource))
    if not (found.namespaces and found.candidates) or namespace in found.namespaces:
        return False
    if any(one.identity.namespace == namespace for one in history_of(view, resource).answered):
        return False
    # A dump can seldom prove that a list is whole, so there any list of each RBAC type is enough.
    is_all_read = view.shared(Rights).saw_all or (
        view.is_frozen and not any(view.cannot_list(kind, None) for kind in RBAC_TYPES)
    )
    return is_all_read and not view.shared(identify, Question(resource, namespace)).abandoned
