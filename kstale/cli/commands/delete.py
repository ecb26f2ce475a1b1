"""`kstale delete`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kstale.cli.commands.shared_flags import with_shared_flags
from kstale.cli.parsing.flags import FORMATS, DryRunFlag, Yes, choice, duration
from kstale.support.durations import parse_duration
from kstale.support.errors import Health, UsageError

if TYPE_CHECKING:
    from kstale.cli.invocation import Invocation

_POLICIES = ("background", "foreground", "orphan")
_OLD_SPELLINGS = {"true": "background", "false": "orphan"}
_NO_TIMEOUT = 168 * 3600


@with_shared_flags((*FORMATS, "name"))
def delete(
    invocation: "Invocation",
    words: Annotated[list[str] | None, typer.Argument(metavar="TYPE/NAME...")] = None,
    cascade: Annotated[
        str | None,
        typer.Option(
            "--cascade",
            metavar="|".join(_POLICIES),
            help="What becomes of dependents. Default background.",
        ),
    ] = None,
    dry_run: DryRunFlag = False,
    yes: Yes = False,
    wait: Annotated[
        bool, typer.Option("--wait/--no-wait", help="Follow the cascade until it ends.")
    ] = True,
    timeout: Annotated[str, duration("--timeout", "How long to follow it; 0 for a week.")] = "2m",
) -> Health:
    """Show what a delete will do, then do it and follow it to the end.

    Examples:
      # What would go with it?
      kstale delete deployment/web --dry-run

      # Keep the Pods
      kstale delete statefulset/db --cascade=orphan

      # In a script
      kstale delete namespace/preview-42 --yes --timeout 10m
    """
    from kstale.change.delete import DeletePlanner
    from kstale.change.executor import Options
    from kstale.cli.commands.delete_dialogue import run_delete
    from kstale.cli.parsing.objects import split_arguments
    from kstale.controllers import catalogue
    from kstale.deletion.collector import Policy

    given = "background" if cascade is None else _OLD_SPELLINGS.get(cascade.lower(), cascade)
    policy = Policy(choice("--cascade", given, _POLICIES))
    seconds = parse_duration(timeout, "--timeout") or _NO_TIMEOUT
    if not (named := split_arguments(words or ())):
        raise UsageError("name what to delete, such as deployment/web")
    invocation.require_consent_possible(yes or dry_run)
    catalogue.users_own()
    options = Options(
        invocation.command_line, dry_run=dry_run, asks=not yes, timeout=seconds, verifies=wait
    )
    view = invocation.cluster.view()
    planner = DeletePlanner(
        invocation.find(view, named), policy, policy_chosen=cascade is not None, first_view=view
    )
    return run_delete(invocation, view, planner, options)
