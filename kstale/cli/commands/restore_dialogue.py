"""What `restore` shows and asks while the executor runs."""

from collections.abc import Sequence
from pathlib import Path

from kstale.change.engine.executor import execute
from kstale.change.engine.outcome import Options
from kstale.change.engine.plan import Plan
from kstale.change.journal.history import (
    Backup,
    find_run,
    read_backups,
    read_losses,
    read_run,
    require_same_cluster,
    stand_ins_for_secrets,
)
from kstale.change.journal.past_runs import earlier_runs_of
from kstale.change.plans.restore import RestorePlanner
from kstale.change.plans.restore_report import conclude_restore
from kstale.cli.invocation import Invocation
from kstale.cluster.view import View
from kstale.model.api_lists import defined_in
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.model.reports.history import RestoreReport
from kstale.model.resources import DEFINITIONS, Resources, group_of
from kstale.model.support.durations import parse_time
from kstale.model.support.errors import Health, KstaleError
from kstale.model.support.wording import count
from kstale.output.restore import show_restore_plan, show_restored


def run_restore(
    invocation: Invocation,
    run_name: str,
    named: Sequence[tuple[str, str]],
    *,
    dry_run: bool,
    yes: bool,
) -> Health:
    folder, gaps = find_run(run_name), list[Gap]()
    run, backups = read_run(folder, []), read_backups(folder, gaps)
    losses = read_losses(folder)
    backups += stand_ins_for_secrets(folder, backups, losses)
    if not backups:
        why = f": {gaps[0].resource}: {gaps[0].message}" if gaps else ""
        raise KstaleError(f"the run {run.run} has no backup{why}")
    lost = (each for each in run.objects if each.backup and not Path(each.backup).exists())
    gaps += (
        Gap(each.object.label, each.object.namespace, "UnreadableFile", "its backup is gone")
        for each in lost
    )
    cluster = invocation.cluster
    view = cluster.view()
    chosen = {
        ref for kind, name in named for ref in _matching(invocation, view, backups, kind, name)
    }
    require_same_cluster(cluster, run)

    def show(plan: Plan[RestoreReport]) -> None:
        if invocation.for_people or not dry_run:
            invocation.show_plan(
                lambda page: show_restore_plan(page, plan.details, str(cluster.context)),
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
        earlier_runs_of(folder),
    )
    outcome = execute(cluster, view, planner, options, show, confirm)
    report, health = conclude_restore(outcome)
    invocation.emit(
        "RestoreReport",
        report,
        lambda page: show_restored(page, report, view.commands, wrote=outcome.fresh is not None),
    )
    return health


def _matching(
    invocation: Invocation, view: View, backups: Sequence[Backup], kind: str, name: str
) -> list[Ref]:
    """Return the backups with this type and name. The type's CRD may be a backup too."""
    defined = [
        r for each in backups if each.ref.kind == DEFINITIONS.kind for r in defined_in(each.body)
    ]
    resource = Resources([*view.resources.served, *defined]).resolve(
        kind, invocation.terminal.notice
    )
    refs = [
        ref
        for ref in (each.ref for each in backups)
        if (group_of(ref.api_version), ref.kind, ref.name) == (resource.group, resource.kind, name)
    ]
    if len(refs) > 1 or invocation.flags["namespace"]:
        refs = [ref for ref in refs if ref.namespace == resource.scope(view.commands.namespace)]
    if not refs:
        raise KstaleError(f"that run saved no {resource.name}/{name}, or none in this namespace")
    return refs
