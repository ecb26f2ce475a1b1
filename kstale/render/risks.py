"""Risks, as a preview and a plan show them."""

from collections import defaultdict
from collections.abc import Sequence

from kstale.deletion.risks import group_risks, worst_first
from kstale.model.risks import Loss, Risk
from kstale.render.page import Page
from kstale.support.wording import count, listing

_MOST_KINDS = 8
_MOST_COMMANDS = 3
# The message of any other reason goes on from the object's name.
_LEADS = {
    "DataLoss": "Data loss in {}:",
    "ExternalDelete": "{} takes more with it:",
    "ExternalUnknown": "{} may take more with it:",
    "ControllerLost": "{} will hang if it is ever deleted:",
}
_REMEDIES = {
    "DataLoss": "To keep the data, first set the reclaim policy to Retain:",
    "BackendLost": "If its product is going too, delete it first:",
    "ControllerLost": "To let the controller clean up, delete these first:",
    "TakenOver": "kstale leaves it alone, and out of the list below. To see what Helm would take:",
    "WillHang": "To let it finish:",
}


def show_risks(page: Page, risks: Sequence[Risk], home: str | None = None) -> None:
    """`home` is the namespace that goes without saying."""
    ordered = worst_first(risks)
    groups = list(group_risks(ordered).items())
    shown = groups if page.wide else groups[:_MOST_KINDS]
    for position, ((reason, message), alike) in enumerate(shown):
        objects = (risk.object for risk in alike)
        first, *others = (o.label if o.namespace == home else str(o) for o in objects)
        text = f"{_LEADS.get(reason, '{}').format(first)} {message}."
        if others:
            text += f" The same goes for {listing(others, len(others) if page.wide else 2)}."
        page.say(text, "yellow" if alike[0].is_advisory else "red", "", "  ")
        if position + 1 == len(shown) or shown[position + 1][0][0] != reason:
            _show_remedies(page, reason, [risk for risk in ordered if risk.reason == reason])
    if len(shown) < len(groups):
        losses = sum(risk.reason == "DataLoss" for risk in ordered)
        page.say(
            f"{count(len(ordered), 'risk')} in all, {losses:,} of them to data: see -o wide.", "red"
        )


def show_losses(page: Page, title: str, losses: Sequence[Loss], home: str | None = None) -> None:
    groups = defaultdict(list)
    for loss in losses:
        each = loss.object
        groups[loss.message].append(each.label if each.namespace == home else str(each))
    if groups:
        page.blank()
        page.say(title, "bold yellow")
    for message, names in groups.items():
        page.say(f"{listing(names, len(names) if page.wide else 3)}: {message}", "", "  ", "    ")


def _show_remedies(page: Page, reason: str, risks: Sequence[Risk]) -> None:
    commands = list(dict.fromkeys(command for risk in risks for command in risk.fix))
    if commands:
        page.say(_REMEDIES[reason])
    for command in commands if page.wide else commands[:_MOST_COMMANDS]:
        page.command(command)
    if len(commands) > _MOST_COMMANDS and not page.wide:
        page.say(f"and {len(commands) - _MOST_COMMANDS:,} more: see -o wide", first="  ")
