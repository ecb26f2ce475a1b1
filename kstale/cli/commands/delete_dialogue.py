"""What `delete` shows and asks while the executor runs."""

from functools import partial

from kstale.change.deletion.risks import at_helms_mercy
from kstale.change.engine.dry_runs import removal_dry_run
from kstale.change.engine.executor import execute
from kstale.change.engine.outcome import Options
from kstale.change.engine.plan import Plan
from kstale.change.plans.delete import DeletePlanner
from kstale.change.plans.delete_refusals import strict_objection
from kstale.change.plans.delete_report import conclude_delete
from kstale.cli.invocation import Invocation
from kstale.cluster.view import View
from kstale.model.reports.delete import DeleteReport
from kstale.model.support.commands import join
from kstale.model.support.errors import Health
from kstale.model.support.wording import count
from kstale.output.deletion import show_preview, show_stakes, tally
from kstale.output.deletion_result import show_result
from kstale.output.page import Page


def run_delete(
    invocation: Invocation, view: View, planner: DeletePlanner, options: Options
) -> Health:
    confirmed, targets, uninstall = False, planner.targets, planner.targets.uninstall
    if not targets.objects:
        nothing = DeleteReport(planner.policy, [], result="empty", name=targets.name)
        if uninstall:
            nothing.next = uninstall.command
            nothing.risks = at_helms_mercy(view, uninstall.disowned)
        if planner.strict and (objection := strict_objection(nothing)):
            nothing.errors.append(f"Refused, because of {objection}. Nothing was changed.")
        invocation.emit(
            "DeleteReport", nothing, lambda page: show_result(page, nothing, view.commands)
        )
        return Health.of(problem=bool(nothing.errors), unknown=False)

    if invocation.reads_a_dump:
        return _preview_only(invocation, planner(view, {}).details)
    cluster = invocation.cluster

    def show(plan: Plan[DeleteReport]) -> None:
        if invocation.for_people or not options.dry_run:
            will_ask = options.asks and not options.dry_run
            invocation.show_plan(lambda page: show_preview(page, plan.details), will_ask=will_ask)

    def confirm(plan: Plan[DeleteReport]) -> None:
        nonlocal confirmed
        action = f"This {tally(plan.details)}"
        if uninstall:
            action = f"Before Helm's uninstall, this deletes {count(len(plan.expected), 'object')}"
        stakes = partial(show_stakes, report=plan.details, has_backup=planner.backup is not None)
        invocation.confirm(action, yes=not options.asks, stakes=stakes)
        confirmed = True

    try:
        outcome = execute(cluster, view, planner, options, show, confirm)
    except KeyboardInterrupt:
        if confirmed:
            target = targets.objects[0]
            command = cluster.commands.kstale(
                "finalizers", target.label, namespace=target.namespace
            )
            invocation.terminal.tell(
                f"The delete goes on wherever it was sent. To see where it stands:\n  {command}"
            )
        raise
    resume = join(*invocation.command_line)
    report, health = conclude_delete(view, outcome, removal_dry_run(cluster), resume)
    doomed = [item.object for item in report.doomed if health is Health.OK]
    spared = {each.uid for each in report.spared}
    if uninstall:
        doomed = [each.object for each in outcome.plan.expected if health is Health.OK]
    names = (each for each in doomed if each.uid not in spared)
    # A row has only the predicted outcome, and would call an object deleted that is still there.
    if health is Health.OK or invocation.output != "custom-columns":
        invocation.emit(
            "DeleteReport", report, lambda page: show_result(page, report, view.commands), names
        )
    if invocation.hides_details and (health is not Health.OK or report.next):
        invocation.show(lambda page: show_result(page, report, view.commands), on_stderr=True)
    return health


def _preview_only(invocation: Invocation, report: DeleteReport) -> Health:
    def draw(page: Page) -> None:
        show_preview(page, report)
        for error in report.errors:
            page.say(error, "red")
        page.say("This is from a dump: no server was asked whether it would allow the delete.")

    invocation.emit("DeleteReport", report, draw, (item.object for item in report.doomed))
    return Health.of(problem=bool(report.errors), unknown=False)
