"""Working out, for a preview, what the backup will hold and what it will not."""

from collections.abc import Collection
from dataclasses import dataclass

from kstale.change.deletion.backup_choice import worth_saving
from kstale.change.deletion.losses import losses_of
from kstale.change.deletion.unlisted import unlisted_under
from kstale.cluster.view import View
from kstale.model.reports.delete import DeleteReport, Policy
from kstale.model.resources import CONTAINERS
from kstale.model.secrecy import holds_secret_data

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
        report.unsaved_secrets = [each for each in objects if holds_secret_data(each.ref)]
    # With the orphan policy, a target takes nothing that it owns.
    owners = () if report.cascade is Policy.ORPHAN else named
    holders = [each for each in objects if each.resource in CONTAINERS or each.uid in owners]
    unlisted = unlisted_under(view, holders)
    report.losses += unlisted.losses
    report.backup_obstacle = report.backup_obstacle or unlisted.obstacle
