"""`kstale delete`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kstale.cli.flags import FORMATS, DryRun, Yes, choice, duration, with_shared_flags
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
    dry_run: DryRun = False,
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
    from kstale.deletion import applying
    from kstale.deletion.collector import Fate, Policy
    from kstale.deletion.preview import preview
    from kstale.finalizers.evidence import Evidence
    from kstale.kube.arguments import find_named, split_arguments
    from kstale.kube.inventory import Inventory
    from kstale.render.deletion import show_preview, show_result, tally

    given = "background" if cascade is None else _OLD_SPELLINGS.get(cascade.lower(), cascade)
    policy = Policy(choice("--cascade", given, _POLICIES))
    seconds = parse_duration(timeout, "--timeout") or _NO_TIMEOUT
    if not (named := split_arguments(words or ())):
        raise UsageError("name what to delete, such as deployment/web")
    invocation.require_consent_possible(yes or dry_run)
    cluster = invocation.cluster
    targets = list({t.uid: t for t in (find_named(cluster, *pair) for pair in named)}.values())
    if cascade is None:
        applying.refuse_policy_change(targets)

    report = preview(Evidence(Inventory(cluster)), targets, policy)
    health = applying.dry_run(cluster, report)
    if invocation.for_people or not dry_run:
        invocation.show_plan(lambda page: show_preview(page, report), will_ask=not (yes or dry_run))
    if health is Health.OK and not dry_run:
        invocation.confirm(f"This {tally(report)}", yes)
        try:
            health = applying.send(cluster, report, policy_given=cascade is not None)
            if health is Health.OK and wait:
                health = applying.follow(cluster, report, seconds)
        except KeyboardInterrupt:
            sent = (
                "The delete goes on"
                if report.result != "planned"
                else "The delete may have been sent"
            )
            command = cluster.commands.kstale("finalizers", targets[0].label)
            invocation.terminal.tell(
                f"\nStopped waiting. {sent}; to see what it waits for:\n  {command}"
            )
            raise
    doomed = (item.object for item in report.items if item.eventually is Fate.DELETED)
    invocation.emit(
        "DeleteReport",
        report,
        lambda page: show_result(page, report),
        doomed if health is Health.OK else (),
    )
    if invocation.output == "name" and health is not Health.OK:
        invocation.show(lambda page: show_result(page, report), on_stderr=True)
    return health
