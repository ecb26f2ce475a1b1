"""What a delete's backup will hold, and what it will lack."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from kstale.change.deletion.cascade import NOT_SERVED, why_not_served
from kstale.change.deletion.losses import losses_of, worth_saving
from kstale.cluster.view import View
from kstale.graph import backends
from kstale.model import secrecy
from kstale.model.gaps import EVERY_GROUP, NOT_IN_DUMP, Gap
from kstale.model.objects import Object
from kstale.model.reports.delete import DeleteReport, Policy
from kstale.model.resources import CONTAINERS, DEFINITIONS, EVENTS, NAMESPACES
from kstale.model.risks import Extent, Loss
from kstale.model.support.wording import listing

NO_BACKUP_ADVICE = "To delete without a backup, pass --no-backup."


_LASTING = ("Forbidden", NOT_SERVED, "Malformed", "TooDeep", "TooLarge")


class BackupOptions(Struct, frozen=True):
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
        report.unsaved_secrets = [obj for obj in objects if secrecy.holds_secret_data(obj.ref)]
    # With the orphan policy, a target takes nothing that it owns.
    owners = () if report.cascade is Policy.ORPHAN else named
    holders = [obj for obj in objects if obj.resource in CONTAINERS or obj.uid in owners]
    unlisted = unlisted_under(view, holders)
    report.losses += unlisted.losses
    report.backup_obstacle = report.backup_obstacle or unlisted.obstacle


# What a delete may take unseen, because a type cannot be listed.
#
# Such objects get no backup. If the failure may pass, as a 503 does, the delete is refused. If it
# will last, trying again is no use, so the preview names a loss.


class Unlisted(Struct):
    losses: list[Loss] = []
    obstacle: str | None = None
    """The first failure that may pass."""


def unlisted_under(view: View, holders: Sequence[Object]) -> Unlisted:
    """Find the types that hide some of what these objects contain or own."""
    view, unlisted = view.with_own_gaps(), Unlisted()
    for holder in holders:
        held = _hiding_content(view, holder)
        named = {gap.resource for gap in held}
        around = view.shared(_failures_in, holder.namespace)
        owned = [gap for gap in around if gap.resource not in named]
        for gap in (*held, *owned):
            if unlisted.obstacle is None and not _will_last(view, gap):
                what = "the custom types" if gap.resource == EVERY_GROUP else gap.resource
                unlisted.obstacle = f"cannot list {what} for {holder.label}: {gap.message}"
        parts = [
            f"any {listing(sorted(types))} that it may {verb}"
            for verb, gaps in (("hold", held), ("own", owned))
            if (types := {gap.resource for gap in gaps if _will_last(view, gap)})
        ]
        if parts:
            message = f"only {' and '.join(parts)}, as those cannot be listed"
            unlisted.losses.append(Loss(holder.ref, message, Extent.UNLISTED))
    return unlisted


def _hiding_content(view: View, holder: Object) -> list[Gap]:
    """Return the failed lists of what is in a Namespace, or of a CRD's objects."""
    if holder.resource == NAMESPACES:
        return view.shared(_failures_in, holder.name)
    if holder.resource != DEFINITIONS:
        return []
    if kind := view.resources.defined_by(holder.name):
        return [gap for gap in view.load([kind], None) if gap.reason != NOT_IN_DUMP]
    return list(filter(None, [why_not_served(view, holder)]))


def _failures_in(view: View, namespace: str | None) -> list[Gap]:
    """Return the failed lists of the types that can be deleted, in a namespace or in all."""
    harmless = {
        resource.name
        for resource in view.resources.preferred
        if "delete" not in resource.verbs or resource == EVENTS
    }
    # An aggregated API that is down, most often the one for metrics, is only a gap.
    return [
        gap
        for gap in view.scan(namespace)
        if gap.reason not in ("DiscoveryFailed", NOT_IN_DUMP) and gap.resource not in harmless
    ]


def _will_last(view: View, gap: Gap) -> bool:
    if gap.reason in _LASTING:
        return True
    return bool(
        view.shared(backends.conversion_cause, gap)
        or view.shared(backends.dropped_version_cause, gap)
    )
