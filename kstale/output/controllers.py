"""The table view of `controllers`."""

from collections import Counter

from msgspec.structs import replace

from kstale.model.controllers import ControllerState
from kstale.model.reports.controllers import ControllersReport, Serving
from kstale.model.support.commands import Commands
from kstale.model.support.errors import Health
from kstale.model.support.wording import BUT_INCOMPLETE, count, listing
from kstale.output.page import STYLES, Cell, Page, Span

_STATE_STYLES = {ControllerState.RUNNING: "green", ControllerState.ABSENT: "dim"}


def show_controllers(
    page: Page, report: ControllersReport, commands: Commands, *, one_type: bool
) -> None:
    in_doubt = report.health is Health.OK and any(row.waiting or row.reason for row in report.items)
    page.say(_headline(report), "bold" if in_doubt else f"bold {STYLES[report.health]}")
    notable = [
        row
        for row in report.items
        if row.is_problem or row.waiting or row.reason or row.state is ControllerState.UNKNOWN
    ]
    shown = report.items if page.wide or one_type else notable
    folded = Counter(_state_in_words(item) for item in report.items if item not in shown)
    alike = Counter(item.name for item in shown)
    shown = [_with_namespace(item) if alike[item.name] > 1 else item for item in shown]
    if shown:
        page.blank()
        page.table(
            ["CONTROLLER", "STATE", "WAITING", "SERVES"], (_cells(page, item) for item in shown)
        )
    for item in shown:
        page.blank()
        page.say(f"{item.name}:", "bold")
        for evidence in item.evidence:
            page.say(evidence, first="- ")
        if item.reason or (item.fix and item.state is not ControllerState.RUNNING):
            page.say(item.advice)
            for command in item.fix:
                page.command(command)
    if folded:
        page.blank()
        counts = listing((f"{number:,} {state}" for state, number in folded.items()), len(folded))
        page.say(f"Nothing waits for the others: {counts}. -o wide lists them.", "dim")
    if waiting := [obj for item in report.items for obj in item.waiting_objects.values()]:
        page.blank()
        page.say("To see what waits, and why:")
        if any(obj.deleting for obj in waiting):
            page.command(commands.kstale("finalizers", "-A", "--older-than=0s"))
        if changed := next((obj for obj in waiting if not obj.deleting), None):
            page.command(commands.kstale("why", changed.label, namespace=changed.namespace))
    page.gaps(report.gaps)


def _with_namespace(item: Serving) -> Serving:
    return replace(item, name=f"{item.object.namespace}/{item.name}") if item.object else item


def _state_in_words(item: Serving) -> str:
    idle = item.scaled_to_zero and item.state is ControllerState.DOWN
    return "scaled to zero" if idle else item.state


def _headline(report: ControllersReport) -> str:
    states = Counter(item.state for item in report.items)
    if problems := [item for item in report.items if item.is_problem]:
        are_stale = all(item.state is ControllerState.STALE for item in problems)
        state = "not keeping up" if are_stale else "not working"
        return f"{count(len(problems), 'controller is', 'controllers are')} {state} in the cluster"
    if explained := next((item for item in report.items if item.reason), None):
        return explained.finding
    if unknown := states[ControllerState.UNKNOWN]:
        return f"The state of {count(unknown, 'controller')} is unknown"
    if report.gaps:
        return f"Found no failing controller in the cluster{BUT_INCOMPLETE}"
    if not report.items:
        return "The cluster has no custom types, and nothing waits for a controller"
    if waiting := sum(item.waiting for item in report.items):
        return f"{count(waiting, 'object waits', 'objects wait')} for a controller that is running"
    if states.keys() == {ControllerState.ABSENT}:
        return "No controller is in sight, and nothing waits for one"
    running = count(states[ControllerState.RUNNING], "is running", "are running")
    running += f", {idle:,} scaled to zero" if (idle := states[ControllerState.DOWN]) else ""
    return f"No controller is failing in the cluster: {running}"


def _cells(page: Page, item: Serving) -> list[Cell]:
    style = "red" if item.is_problem else _STATE_STYLES.get(item.state, "yellow")
    more = f" +{len(item.serves) - 1}" if len(item.serves) > 1 else ""
    serves = ", ".join(item.serves) if page.wide else item.serves[0] + more
    return [item.name, Span(item.state, style), f"{item.waiting:,}", serves]
