"""No suggested command may lead to lost data without saying so."""

from collections.abc import Sequence
from dataclasses import replace

from kstale.controllers.hidden_deletes import hidden_deletes
from kstale.links.data_loss import MAY_BE_AT_RISK, DataLoss
from kstale.model.causes import Cause
from kstale.model.objects import Object
from kstale.model.risks import Risk
from kstale.support.wording import listing

_MOST_VOLUMES = 5


def losses_under(data_loss: DataLoss, target: Object, *, thorough: bool) -> list[Risk]:
    doomed = data_loss.all_under(target, thorough=thorough)
    if not doomed:
        return []
    # Its own handler is what a removal skips.
    handled = (risk for risk in hidden_deletes(doomed[1:]) if risk.reason == "DataLoss")
    return [*data_loss.if_gone(doomed), *handled, *data_loss.out_of_sight(target)]


def warning_of(risks: Sequence[Risk], cause: Cause) -> Cause:
    """The cause, with the loss told at each of its roots, where a reader finds the commands."""
    if not risks or cause.erases_data:
        return cause
    if cause.causes:
        return replace(cause, causes=tuple(warning_of(risks, below) for below in cause.causes))
    losses = listing((f"on {risk.object.label}, {risk.message}" for risk in risks), _MOST_VOLUMES)
    retain = tuple(command for risk in risks for command in risk.fix)
    which = "first command" if len(retain) == 1 else "patches"
    keep = f" To keep it, first set Retain with the {which} below." if retain else ""
    sure = any(not risk.message.startswith(MAY_BE_AT_RISK) for risk in risks)
    erases = "erases" if sure else "may erase"
    warning = f"Finishing this {erases} data: {losses}.{keep}"
    return replace(
        cause,
        advice=f"{warning} {cause.advice}".rstrip(),
        warning=warning,
        fix=(*retain, *cause.fix),
        erases_data=True,
    )
