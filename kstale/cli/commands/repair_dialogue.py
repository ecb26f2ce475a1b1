"""What `finalizers --patch` shows and asks while the executor runs."""

from kstale.change.engine.dry_runs import removal_dry_run
from kstale.change.engine.executor import execute
from kstale.change.engine.outcome import Options
from kstale.change.engine.plan import Plan
from kstale.change.plans.repair import Decisions, RepairPlanner
from kstale.change.plans.repair_report import conclude_repair
from kstale.cli.invocation import Invocation
from kstale.cluster.view import View
from kstale.render.repair import show_plan, show_repair, show_stakes
from kstale.support.errors import Health
from kstale.support.wording import count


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
            lambda page: show_plan(page, plan, str(cluster.context)), will_ask=will_ask
        )

    def confirm(plan: Plan[Decisions]) -> None:
        objects = count(len({step.target.uid for step in plan.steps}), "object")
        invocation.confirm(
            f"This removes finalizers from {objects}",
            yes=not options.asks,
            stakes=lambda page: show_stakes(page, plan),
        )

    outcome = execute(cluster, view, planner, options, show, confirm)
    report, health = conclude_repair(view, planner.diagnosis, outcome, removal_dry_run(cluster))
    names = (item.object for item in report.items if item.result in ("gone", "patched", "planned"))
    invocation.emit(
        "FinalizersReport", report, lambda page: show_repair(page, report, outcome), names
    )
    if invocation.hides_details and outcome.fresh is not None and report.stuck:
        invocation.show(lambda page: show_repair(page, report, outcome), on_stderr=True)
    return health
