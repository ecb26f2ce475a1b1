"""What `finalizers --patch` shows and asks while the executor runs."""

import functools

from kstale.change.engine.dry_runs import removal_dry_run
from kstale.change.engine.executor import execute
from kstale.change.engine.outcome import Options
from kstale.change.engine.plan import Plan
from kstale.change.plans.repair import Decisions, RepairPlanner
from kstale.change.plans.repair_report import conclude_repair, preview_of
from kstale.cli.invocation import Invocation
from kstale.cluster.view import View
from kstale.model.support.errors import Health
from kstale.model.support.wording import count
from kstale.output.repair import show_plan, show_repair, show_stakes


def run_repair(
    invocation: Invocation, view: View, planner: RepairPlanner, options: Options
) -> Health:
    cluster = invocation.cluster

    def show(plan: Plan[Decisions]) -> None:
        for key in planner.consent.keys:
            if not any(key in decision.item.finalizers for decision in plan.details):
                invocation.terminal.tell(f"No stuck object has the finalizer {key}.")
        will_ask = options.asks and not options.dry_run
        invocation.show_plan(
            lambda page: show_plan(page, preview_of(plan), str(cluster.context)), will_ask=will_ask
        )

    def confirm(plan: Plan[Decisions]) -> None:
        objects = count(len({step.target.uid for step in plan.steps}), "object")
        invocation.confirm(
            f"This removes finalizers from {objects}",
            yes=not options.asks,
            stakes=lambda page: show_stakes(page, preview_of(plan)),
        )

    outcome = execute(cluster, view, planner, options, show, confirm)
    report, health = conclude_repair(view, planner.diagnosis, outcome, removal_dry_run(cluster))
    names = (item.object for item in report.items if item.result in ("gone", "patched", "planned"))
    draw = functools.partial(show_repair, report=report, wrote=outcome.fresh is not None)
    invocation.emit("FinalizersReport", report, draw, names)
    if invocation.hides_details and outcome.fresh is not None and report.stuck:
        invocation.show(draw, on_stderr=True)
    return health
