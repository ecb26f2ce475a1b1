"""No suggested command may lead to lost data without saying so."""

from collections.abc import Sequence
from dataclasses import replace

from kstale.model.causes import Cause
from kstale.model.risks import Risk
from kstale.support.wording import listing

_MOST_VOLUMES = 5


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
    return replace(
        cause,
        advice=f"Finishing this erases data: {losses}.{keep} {cause.advice}".rstrip(),
        fix=(*retain, *cause.fix),
        erases_data=True,
    )
