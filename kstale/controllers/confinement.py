"""An operator that serves only some namespaces, and an object that waits in another."""

from collections.abc import Sequence
from typing import NamedTuple

from kstale.cluster.view import View
from kstale.controllers.candidates import Question
from kstale.controllers.identify import identify
from kstale.controllers.progress.history import history_of
from kstale.controllers.rights import RBAC_TYPES, Rights
from kstale.model.controllers import Controller, ControllerState
from kstale.model.findings import Remedy
from kstale.model.objects import Object, Ref
from kstale.model.support.commands import Commands
from kstale.model.support.wording import listing


class Confinement(NamedTuple):
    """An object that waits in a namespace where its type's operator has no rights to it."""

    waiting: Object
    operator: Ref
    namespaces: Sequence[str]
    """Where the operator does have them."""

    def __str__(self) -> str:
        waiting, places = self.waiting, listing(self.namespaces)
        rights = f"{self.operator} may write {waiting.resource.plural} only in {places}"
        return f"{rights}, so it probably does not serve {waiting.namespace}"

    def remedy(self, commands: Commands) -> Remedy:
        waiting, operator = self.waiting, self.operator
        return Remedy(
            f"A restart will not help. Let it serve {waiting.namespace}, or move {waiting.label}. "
            "To see how it is set up:",
            (commands.kubectl("describe", operator.label, namespace=operator.namespace),),
        )


def confinement_of(view: View, waiting: Object, controller: Controller) -> Confinement | None:
    """Tell whether RBAC keeps a type's operator out of this object's namespace.

    `controller` is the one for the object's namespace. If there are traces of one that has been
    removed from there, that is the better explanation.
    """
    found = view.shared(identify, Question(waiting.resource))
    was_removed = controller.state is ControllerState.ABSENT and controller.evidence
    if controller.is_broken or was_removed or not (found.namespaces and found.candidates):
        return None
    answered = history_of(view, waiting.resource).answered
    served = {None, *found.namespaces, *(one.identity.namespace for one in answered)}
    # A dump can seldom prove that a list is whole, so there any list of each RBAC type is enough.
    is_all_read = view.shared(Rights).saw_all or (
        view.is_frozen and not any(view.cannot_list(kind, None) for kind in RBAC_TYPES)
    )
    if waiting.namespace in served or not is_all_read:
        return None
    operator = controller.workload or found.candidates[0].workload
    return Confinement(waiting, operator.ref, found.namespaces)
