"""`kstale finalizers`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kstale.cli.commands.shared_flags import with_shared_flags
from kstale.cli.parsing.flags import FORMATS, AllNamespaces, DryRunFlag, OneObject, Yes, duration
from kstale.support.durations import parse_duration
from kstale.support.errors import Health, UsageError

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation


@with_shared_flags((*FORMATS, "name"))
def finalizers(
    invocation: "Invocation",
    words: OneObject = None,
    all_namespaces: AllNamespaces = False,
    selector: Annotated[
        str | None,
        typer.Option(
            "-l", "--selector", metavar="SELECTOR", help="Only objects with these labels."
        ),
    ] = None,
    older_than: Annotated[str, duration("--older-than", "Leave out younger deletions.")] = "1m",
    patch: Annotated[
        bool, typer.Option("--patch", help="Plan a repair, ask, and carry it out.")
    ] = False,
    keys: Annotated[
        list[str] | None,
        typer.Option("--finalizer", metavar="KEY", help="Remove only this key. Repeatable."),
    ] = None,
    dry_run: DryRunFlag = False,
    yes: Yes = False,
    force: Annotated[
        bool, typer.Option("--force", help="Override a refusal, for the one object named.")
    ] = False,
    timeout: Annotated[
        str, duration("--timeout", "How long a repair waits for objects to go.")
    ] = "90s",
) -> Health:
    """Trace stuck deletions to their cause, and repair them safely.

    Examples:
      # What is stuck, and why?
      kstale finalizers -A
      kstale finalizers namespace/shop

      # See the repair plan, then carry it out
      kstale finalizers namespace/shop --patch --dry-run
      kstale finalizers namespace/shop --patch
    """
    from kstale.causes.diagnosis import diagnose_named, diagnose_scope
    from kstale.change.dry_runs import removal_dry_run
    from kstale.cli.parsing.objects import single_argument
    from kstale.render.finalizers import show_stuck

    named = single_argument(words or ())
    age, patience = parse_duration(older_than, "--older-than"), parse_duration(timeout, "--timeout")
    if not patch and (keys or dry_run or yes or force):
        raise UsageError("--finalizer, --dry-run, --yes and --force go with --patch")
    if force and not named:
        raise UsageError("--force takes one named object, such as pvc/data")
    if named and selector is not None:
        raise UsageError("name an object or pass -l, not both")
    if patch:
        invocation.require_consent_possible(yes or dry_run)

    view, ask_admission = invocation.cluster.view(), removal_dry_run(invocation.cluster)
    target = invocation.find(view, [named], all_namespaces=all_namespaces)[0] if named else None
    if target:
        report = diagnose_named(view, target, ask_admission)
    else:
        report = diagnose_scope(
            view, invocation.scope(all_namespaces), age, selector, ask_admission
        )
    if patch and report.stuck:
        from kstale.change.executor import Options
        from kstale.change.repair import RepairPlanner
        from kstale.change.repair_rules import Consent
        from kstale.cli.commands.repair_dialogue import run_repair

        consent = Consent(keys or (), forced=target.uid if target and force else None)
        options = Options(invocation.command_line, dry_run=dry_run, asks=not yes, timeout=patience)
        return run_repair(invocation, view, RepairPlanner(report, consent), options)
    if patch and target:
        report.items[0].result, report.items[0].detail = "refused", "it is not stuck"
        invocation.terminal.tell(f"Refused: {target} is not stuck, so its finalizers stay.")
    objects = (item.object for item in report.stuck)
    invocation.emit("FinalizersReport", report, lambda page: show_stuck(page, report), objects)
    return Health.PROBLEM if patch and target else report.health
