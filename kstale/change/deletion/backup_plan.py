"""Working out, for a preview, what the backup will hold and what it will not."""

from collections.abc import Collection
from dataclasses import dataclass

from kstale.change.deletion.backup_choice import worth_saving
from kstale.change.deletion.followers import unlisted_content
from kstale.change.deletion.losses import losses_of
from kstale.cluster.view import View
from kstale.model.gaps import EVERY_GROUP
from kstale.model.objects import Object
from kstale.model.reports.delete import DeleteReport
from kstale.model.resources import CONTAINERS, EVENTS, SECRETS
from kstale.model.risks import Loss
from kstale.model.support.wording import listing

NO_BACKUP_ADVICE = "To delete without a backup, pass --no-backup."


@dataclass(frozen=True)
class BackupOptions:
    with_secrets: bool = False
    obstacle: str | None = None
    """Why the state folder cannot be written."""
    is_dry_run: bool = False


def plan_backup(
    view: View, report: DeleteReport, named: Collection[str], options: BackupOptions
) -> None:
    """Fill in the report's saves and losses, and whatever would make the backup fail.

    For a release, that covers Helm's part too, since Helm itself saves nothing.
    """
    going = {item.object.uid: item.object for item in report.doomed}
    for record in report.uninstall.records if report.uninstall else ():
        going.setdefault(record.uid, record)
    objects = list(going.values())
    report.backup_obstacle = options.obstacle
    report.saves = worth_saving(view, objects, named, with_secrets=options.with_secrets)
    report.losses = losses_of(view, objects, named, saves_secrets=options.with_secrets)
    if not options.with_secrets:
        report.unsaved_secrets = [each for each in objects if each.resource == SECRETS]
    for container in (each for each in objects if each.resource in CONTAINERS):
        _add_unlisted_content(view, report, container)


def _add_unlisted_content(view: View, report: DeleteReport, container: Object) -> None:
    """What cannot be listed in a Namespace or CRD goes with it all the same, unsaved.

    Where the user lacks the right, that is a loss to name. Any other failure may pass, so the
    delete waits for it.
    """
    gaps = [gap for gap in unlisted_content(view, container) if gap.resource != EVENTS.name]
    if forbidden := sorted({gap.resource for gap in gaps if gap.reason == "Forbidden"}):
        message = f"any {listing(forbidden)} that it holds, as you may not list them"
        report.losses.insert(0, Loss(container.ref, message, is_for_good=True))
    if failure := next((gap for gap in gaps if gap.reason != "Forbidden"), None):
        types = "the custom types" if failure.resource == EVERY_GROUP else failure.resource
        obstacle = f"cannot list {types} in {container.label}: {failure.message}"
        report.backup_obstacle = report.backup_obstacle or obstacle
