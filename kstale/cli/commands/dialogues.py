"""What the commands that write show and ask while the executor runs."""

import functools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kstale.change import journal
from kstale.change.deletion import risks
from kstale.change.deletion.cascade import Targets, matching
from kstale.change.engine import executor, runner
from kstale.change.engine.outcome import Options
from kstale.change.engine.plan import Plan
from kstale.change.plans import delete_report
from kstale.change.plans.delete import DeletePlanner, strict_objection
from kstale.change.plans.repair import Decisions, RepairPlanner, conclude_repair, preview_of
from kstale.change.plans.restore import RestorePlanner, conclude_restore
from kstale.cli.commands.targets import Found, TargetFinder
from kstale.cli.invocation import Invocation
from kstale.cluster.helm_records import NoRelease
from kstale.cluster.view import View
from kstale.model import api_lists, helm, selectors
from kstale.model.gaps import Gap
from kstale.model.helm import Release
from kstale.model.objects import Labelled, Ref
from kstale.model.reports.delete import DeleteReport, Uninstall
from kstale.model.reports.records import RestoreReport
from kstale.model.resources import DEFINITIONS, Resources, group_of
from kstale.model.support import commands
from kstale.model.support.clock import parse_time
from kstale.model.support.errors import Health, KstaleError, UsageError
from kstale.model.support.wording import count, listing
from kstale.output import deletion, records, repair
from kstale.output.page import Page


def run_delete(
    invocation: Invocation, view: View, planner: DeletePlanner, options: Options
) -> Health:
    confirmed, targets, uninstall = False, planner.targets, planner.targets.uninstall
    if not targets.objects:
        nothing = DeleteReport(planner.policy, [], result="empty", name=targets.name)
        if uninstall:
            nothing.next = uninstall.command
            nothing.risks = risks.at_helms_mercy(view, uninstall.disowned)
        if planner.strict and (objection := strict_objection(nothing)):
            nothing.errors.append(f"Refused, because of {objection}. Nothing was changed.")
        invocation.emit(
            "DeleteReport", nothing, lambda page: deletion.show_result(page, nothing, view.commands)
        )
        return Health.of(problem=bool(nothing.errors), unknown=False)

    if invocation.reads_a_dump:
        return _preview_only(invocation, planner(view, {}).details)
    cluster = invocation.cluster

    def show(plan: Plan[DeleteReport]) -> None:
        if invocation.for_people or not options.dry_run:
            will_ask = options.asks and not options.dry_run
            invocation.show_plan(
                lambda page: deletion.show_preview(page, plan.details), will_ask=will_ask
            )

    def confirm(plan: Plan[DeleteReport]) -> None:
        nonlocal confirmed
        action = f"This {deletion.tally(plan.details)}"
        if uninstall:
            action = f"Before Helm's uninstall, this deletes {count(len(plan.expected), 'object')}"
        stakes = partial(
            deletion.show_stakes, report=plan.details, has_backup=planner.backup is not None
        )
        invocation.confirm(action, yes=not options.asks, stakes=stakes)
        confirmed = True

    try:
        outcome = executor.execute(cluster, view, planner, options, show, confirm)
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
    resume = commands.join(*invocation.command_line)
    report, health = delete_report.conclude_delete(
        view, outcome, runner.removal_dry_run(cluster), resume
    )
    doomed = [item.object for item in report.doomed if health is Health.OK]
    spared = {obj.uid for obj in report.spared}
    if uninstall:
        doomed = [
            expectation.object for expectation in outcome.plan.expected if health is Health.OK
        ]
    names = (obj for obj in doomed if obj.uid not in spared)
    # A row has only the predicted outcome, and would call an object deleted that is still there.
    if health is Health.OK or invocation.output != "custom-columns":
        invocation.emit(
            "DeleteReport",
            report,
            lambda page: deletion.show_result(page, report, view.commands),
            names,
        )
    if invocation.hides_details and (health is not Health.OK or report.next):
        invocation.show(
            lambda page: deletion.show_result(page, report, view.commands), on_stderr=True
        )
    return health


def _preview_only(invocation: Invocation, report: DeleteReport) -> Health:
    def draw(page: Page) -> None:
        deletion.show_preview(page, report)
        for error in report.errors:
            page.say(error, "red")
        page.say("This is from a dump: no server was asked whether it would allow the delete.")

    invocation.emit("DeleteReport", report, draw, (item.object for item in report.doomed))
    return Health.of(problem=bool(report.errors), unknown=False)


# Finding the objects that `delete` is aimed at. If one cannot be found, none is deleted.


def targets_to_delete(
    invocation: Invocation, finder: TargetFinder, view: View, *, ignores_missing: bool
) -> Targets:
    try:
        found = finder.find(view, with_kept=False)
    except NoRelease:
        if not ignores_missing:
            raise
        return Targets([], f"the release {finder.choice.release}")
    for failure, gap in found.unreadable:
        raise KstaleError(f"{failure}: {gap.message}")
    if found.release is not None:
        return _of_release(invocation, view, found, found.release, str(finder.choice.release))
    if found.missing and not ignores_missing:
        _refuse_missing(invocation, found)
    if (selector := finder.choice.selector) is None:
        return Targets(found.objects, found.name)
    try:
        return Targets(
            found.objects, found.name, matching(selectors.parse_selector(selector), selector)
        )
    except ValueError as error:
        raise UsageError(f"-l: {error}") from None


def _refuse_missing(invocation: Invocation, found: Found) -> None:
    # A second run goes on where the first one stopped.
    origin, earlier = invocation.origin, set[tuple[str, str | None, str]]()
    if found.objects and origin.dump is None:
        earlier = journal.deleted_by_unfinished_runs(invocation.cluster.context.server)
    for resource, (namespace, name) in found.missing:
        if (resource.kind, namespace, name) not in earlier:
            absence = origin.absence_of(resource, namespace, name)
            raise KstaleError(f"{absence}; nothing was deleted. --ignore-not-found skips it.")


def _of_release(
    invocation: Invocation, view: View, found: Found, record: Release, release: str
) -> Targets:
    if kept := [f"{entry.kind.lower()}/{entry.name}" for entry in found.kept_by_helm]:
        invocation.terminal.notice(f"Helm keeps {listing(kept)}, by its resource policy.")
    versions = {resource.kind: resource.api_version for resource in view.resources.preferred}
    namespace = invocation.cluster.namespace
    hooks = [
        Ref(versions.get(hook.kind, ""), hook.kind, namespace, hook.name, None)
        for hook in record.hooks or ()
        if "pre-delete" in (hook.events or ())
    ]
    criterion = functools.partial(helm.why_disowned, release, namespace)
    disowned = {}
    for target in found.objects:
        marked = view.body(target.resource, Labelled, target.namespace, target.name)
        if isinstance(marked, Gap):
            raise KstaleError(f"cannot tell whether {target} is still Helm's: {marked.message}")
        if isinstance(marked, Labelled) and (reason := criterion(marked)):
            disowned[target] = reason
    command = invocation.cluster.commands.helm(
        "uninstall", release, namespace=invocation.cluster.namespace
    )
    uninstall = Uninstall(command, namespace, found.release_records, hooks, disowned)
    own = [target for target in found.objects if target not in disowned]
    return Targets(own, found.name, criterion, uninstall)


# What `finalizers --patch` shows and asks while the executor runs.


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
            lambda page: repair.show_plan(page, preview_of(plan), str(cluster.context)),
            will_ask=will_ask,
        )

    def confirm(plan: Plan[Decisions]) -> None:
        objects = count(len({step.target.uid for step in plan.steps}), "object")
        invocation.confirm(
            f"This removes finalizers from {objects}",
            yes=not options.asks,
            stakes=lambda page: repair.show_repair_stakes(page, preview_of(plan)),
        )

    outcome = executor.execute(cluster, view, planner, options, show, confirm)
    report, health = conclude_repair(
        view, planner.diagnosis, outcome, runner.removal_dry_run(cluster)
    )
    names = (item.object for item in report.items if item.result in ("gone", "patched", "planned"))
    draw = functools.partial(repair.show_repair, report=report, wrote=outcome.fresh is not None)
    invocation.emit("FinalizersReport", report, draw, names)
    if invocation.hides_details and outcome.fresh is not None and report.stuck:
        invocation.show(draw, on_stderr=True)
    return health


# What `restore` shows and asks while the executor runs.


def run_restore(
    invocation: Invocation,
    run_name: str,
    named: Sequence[tuple[str, str]],
    *,
    dry_run: bool,
    yes: bool,
) -> Health:
    folder, gaps = journal.find_run(run_name), list[Gap]()
    run, backups = journal.read_run(folder, []), journal.read_backups(folder, gaps)
    losses = journal.read_losses(folder)
    backups += journal.stand_ins_for_secrets(folder, backups, losses)
    if not backups:
        why = f": {gaps[0].resource}: {gaps[0].message}" if gaps else ""
        raise KstaleError(f"the run {run.run} has no backup{why}")
    lost = (entry for entry in run.objects if entry.backup and not Path(entry.backup).exists())
    gaps += (
        Gap(entry.object.label, entry.object.namespace, "UnreadableFile", "its backup is gone")
        for entry in lost
    )
    cluster = invocation.cluster
    view = cluster.view()
    chosen = {
        ref for kind, name in named for ref in _matching(invocation, view, backups, kind, name)
    }
    journal.require_same_cluster(cluster, run)

    def show(plan: Plan[RestoreReport]) -> None:
        if invocation.for_people or not dry_run:
            invocation.show_plan(
                lambda page: records.show_restore_plan(page, plan.details, str(cluster.context)),
                will_ask=not (yes or dry_run),
            )

    def confirm(plan: Plan[RestoreReport]) -> None:
        planned = sum(item.result == "planned" for item in plan.details.items)
        invocation.confirm(f"This creates {count(planned, 'object')}", yes=yes)

    options = Options(invocation.command_line, dry_run=dry_run, asks=not yes, timeout=0)
    planner = RestorePlanner(
        run.run,
        parse_time(run.time or ""),
        backups,
        chosen,
        gaps,
        losses,
        journal.earlier_runs_of(folder),
    )
    outcome = executor.execute(cluster, view, planner, options, show, confirm)
    report, health = conclude_restore(outcome)
    invocation.emit(
        "RestoreReport",
        report,
        lambda page: records.show_restored(
            page, report, view.commands, wrote=outcome.fresh is not None
        ),
    )
    return health


def _matching(
    invocation: Invocation, view: View, backups: Sequence[journal.Backup], kind: str, name: str
) -> list[Ref]:
    """Return the backups with this type and name. The type's CRD may be a backup too."""
    defined = [
        served
        for backup in backups
        if backup.ref.kind == DEFINITIONS.kind
        for served in api_lists.defined_in(backup.body)
    ]
    resource = Resources([*view.resources.served, *defined]).resolve(
        kind, invocation.terminal.notice
    )
    refs = [
        ref
        for ref in (backup.ref for backup in backups)
        if (group_of(ref.api_version), ref.kind, ref.name) == (resource.group, resource.kind, name)
    ]
    if len(refs) > 1 or invocation.flags["namespace"]:
        refs = [ref for ref in refs if ref.namespace == resource.scope(view.commands.namespace)]
    if not refs:
        raise KstaleError(f"that run saved no {resource.name}/{name}, or none in this namespace")
    return refs
