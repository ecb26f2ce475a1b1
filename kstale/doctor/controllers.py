"""The `controllers` check: operators that are installed, and do no work."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kstale.cluster.view import View
from kstale.controllers.backlog import Waiting
from kstale.controllers.controller import Controller, ControllerState
from kstale.controllers.finder import controllers_serving, custom_types
from kstale.doctor.report import Check
from kstale.finalizers.report import Stuck
from kstale.lag.report import Finding
from kstale.model.causes import roots_of
from kstale.model.gaps import NOT_IN_DUMP, Gap
from kstale.model.objects import Ref
from kstale.model.resources import Resource
from kstale.support.commands import Commands
from kstale.support.errors import Health
from kstale.support.wording import count


@dataclass(frozen=True)
class Operators:
    installed: list[tuple[Resource, Controller]]
    has_types: bool
    gaps: list[Gap]

    def in_trouble(self, ignored: Sequence[Waiting]) -> list[tuple[Resource, Controller]]:
        waited_for = {each.work.object.resource for each in ignored}
        return [(r, each) for r, each in self.installed if each.is_broken or r in waited_for]


def find_operators(view: View) -> Operators:
    types = custom_types(view)
    installed = controllers_serving(view, types, only_installed=True)
    undiscovered = [gap for gap in view.resources.gaps if gap.reason == NOT_IN_DUMP]
    return Operators(installed, bool(types), [*undiscovered, *view.gaps])


def check_controllers(
    operators: Operators,
    ignored: Sequence[Waiting],
    stuck: Sequence[Stuck],
    throttled: Mapping[Ref, Finding],
    commands: Commands,
) -> Check:
    waiting = Counter(each.controller.object for each in ignored if each.controller.is_broken)
    blamed = {root.object for each in stuck for root in roots_of(each.causes).values()}
    broken: dict[Ref | None, tuple[Resource, Controller]] = {}
    for resource, controller in operators.installed:
        is_awaited = waiting[controller.object] or controller.object in blamed
        is_wanted = is_awaited or not controller.scaled_to_zero
        if (controller.is_broken and is_wanted) or controller.object in throttled:
            broken.setdefault(controller.object, (resource, controller))
    if broken:
        resource, first = next(iter(broken.values()))
        summary = first.evidence[0]
        if first.object and first.object in throttled:
            summary = throttled[first.object].message
        if changes := waiting[first.object]:
            summary += f"; {count(changes, 'change waits', 'changes wait')} for it"
        if len(broken) > 1:
            summary += f"; and {count(len(broken) - 1, 'more is', 'more are')} not working"
        words = () if len(broken) > 1 else (resource.name,)
        return Check("controllers", Health.PROBLEM, summary, commands.kstale("controllers", *words))

    def in_state(state: ControllerState) -> int:
        found = operators.installed
        return len({each.object or kind.group for kind, each in found if each.state is state})

    unknown = in_state(ControllerState.UNKNOWN)
    summary = "no operator is failing"
    if running := in_state(ControllerState.RUNNING):
        summary += f": {count(running, 'is', 'are')} running"
    if operators.gaps:
        summary = "some could not be read"
    elif unknown:
        summary = f"the state of {count(unknown, 'controller')} is unknown"
    elif not operators.has_types:
        summary = "there are no custom types"
    status = Health.of(problem=False, unknown=bool(operators.gaps or unknown))
    return Check("controllers", status, summary, commands.kstale("controllers"))
