"""Making advice safe to follow.

Advice that would end in lost data gets a warning.
"""

import functools
from collections.abc import Sequence

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.graph.storage import DataLoss
from kstale.model import catalogue
from kstale.model.findings import Finding, Remedy
from kstale.model.objects import Object
from kstale.model.risks import Risk

_ASK = "This dump may lack some objects, so ask the cluster before you change it:"


def losses_under(data_loss: DataLoss, target: Object, *, thorough: bool) -> list[Risk]:
    """Return the data that would be erased if this object's deletion finished."""
    doomed = data_loss.all_under(target, thorough=thorough)
    if not doomed:
        return []
    # Its own handler is what a removal skips.
    handled = (risk for risk in catalogue.hidden_deletes(doomed[1:]) if risk.reason == "DataLoss")
    return [*data_loss.if_gone(doomed), *handled, *data_loss.out_of_sight(target)]


def warning_of(risks: Sequence[Risk], cause: Finding) -> Finding:
    """Return a cause with these losses added to each of its roots, where the commands are shown."""
    if not risks or cause.remedy.losses:
        return cause
    if cause.causes:
        return replace(cause, causes=tuple(warning_of(risks, below) for below in cause.causes))
    return replace(cause, remedy=replace(cause.remedy, losses=tuple(risks)))


# Keeping destructive commands out of the advice, where a dump may hide what they would harm.


def with_safe_advice(
    view: View, command: str, target: Object, causes: Sequence[Finding]
) -> tuple[Finding, ...]:
    """Replace each destructive remedy by `kstale COMMAND` on the live cluster, if need be."""
    if not view.may_be_filtered:
        return tuple(causes)
    ask = view.commands.kstale(command, target.label, namespace=target.namespace, live=True)

    @functools.cache
    def made_safe(cause: Finding) -> Finding:
        remedy = cause.remedy
        if remedy.removal:
            remedy = Remedy(f"The fix removes a finalizer. {_ASK}", (ask,))
        elif not view.commands.writes.isdisjoint(remedy.commands):
            # The last of several sentences only leads into the command.
            idea = remedy.advice.rpartition(". ")[0] or remedy.advice.rstrip(":.")
            remedy = Remedy(f"{idea}. {_ASK}", (ask,))
        return replace(cause, remedy=remedy, causes=tuple(map(made_safe, cause.causes)))

    return tuple(map(made_safe, causes))
