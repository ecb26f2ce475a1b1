"""A work queue looks just as well when its events come late, or never. The objects show it."""

from dataclasses import replace

from kstale.cluster.view import View
from kstale.controllers.finder import ControllerFinder
from kstale.controllers.unanswered import UnansweredWork
from kstale.lag.report import Freshness, NextStep, Row
from kstale.model.resources import Resource


def doubt_if_objects_wait(view: View, row: Row, resource: Resource, threshold: float) -> Row:
    """For a row whose queue shows no fault of its own."""
    finder = ControllerFinder(view)
    waiting = UnansweredWork(view, finder, threshold).of_type(resource)
    if not waiting:
        return row
    oldest, others = waiting[0], len(waiting) - 1
    note = f"{oldest.describe(view.now())}."
    if others:
        note += f" {others:,} more {'waits' if others == 1 else 'wait'}."
    advice = (
        f"The watch of {resource.plural} may be dead or late. If the operator's log does not show "
        "that it saw this, restart it, and it will list everything again"
    )
    step = NextStep(f"{advice}.")
    if workload := finder.of_object(oldest.object).workload:
        step = NextStep(f"{advice}:", workload.restart_command(view.commands))
    return replace(row, status=Freshness.UNKNOWN, note=note, next=step)
