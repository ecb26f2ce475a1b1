"""Risks, as a preview and a plan show them."""

from collections.abc import Sequence

from kstale.deletion.risks import warnings_of
from kstale.model.risks import Risk
from kstale.render.page import Page
from kstale.support.wording import count

_MOST_RISKS = 5


def show_risks(page: Page, risks: Sequence[Risk]) -> None:
    ordered = sorted(dict.fromkeys(risks), key=lambda risk: risk.reason != "DataLoss")
    warnings = warnings_of(ordered)
    fixes = list(dict.fromkeys(command for risk in ordered for command in risk.fix))
    most = None if page.wide else _MOST_RISKS
    for warning in warnings[:most]:
        page.say(warning, "red")
    if fixes:
        page.say("To keep the data, first set the reclaim policy to Retain:")
    for command in fixes[:most]:
        page.command(command)
    if most and len(warnings) > most:
        losses = sum(risk.reason == "DataLoss" for risk in ordered)
        page.say(
            f"{count(len(ordered), 'risk')} in all, {losses:,} of them to data: see -o wide.", "red"
        )
