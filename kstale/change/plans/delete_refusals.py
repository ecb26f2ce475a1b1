"""The grounds on which a whole delete is refused.

Each function returns a plan with no steps, which says why, or None if it has no objection.
"""

from collections import defaultdict
from collections.abc import Sequence

from kstale.change.deletion.backup_plan import NO_BACKUP_ADVICE, BackupOptions
from kstale.change.deletion.targets import Criterion, Targets
from kstale.change.engine.plan import Plan, Rejections, Step
from kstale.cluster.view import View
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Labelled, Object
from kstale.model.reports.delete import DeleteReport, Policy
from kstale.model.support.wording import count, listing, sentence

Refusal = Plan[DeleteReport] | None


def of_changed_targets(view: View, targets: Targets, policy: Policy) -> Refusal:
    """Refuse if a target cannot be read, was replaced, or would no longer be chosen."""
    answers = view.current(targets.objects)
    changes = [
        f"{target} {change}"
        for target in targets.objects
        if (change := _change_in(view, target, answers[target.uid], targets.criterion))
    ]
    if not changes:
        return None
    reason = listing(changes, 1)
    report = DeleteReport(policy, targets.objects, gaps=view.gaps, name=targets.name)
    plan = _refused(report, f"Nothing was deleted, as {reason}.", reason)
    report.result = "failed" if view.gaps else "refused"
    return plan


def _change_in(
    view: View, target: Object, found: Object | Missing | Gap, criterion: Criterion | None
) -> str | None:
    place = (target.namespace, target.name)
    if isinstance(found, Missing):
        is_replaced = view.index.named(target.resource, *place) is not None
        return "was replaced, and the new object is left alone" if is_replaced else None
    now = view.body(target.resource, Labelled, *place) if criterion else found
    if isinstance(now, Gap):
        return f"could not be read again: {now.message}"
    return criterion(now) if criterion and isinstance(now, Labelled) else None


def of_dry_runs(report: DeleteReport, steps: Sequence[Step], rejections: Rejections) -> Refusal:
    """Refuse if the server has rejected the dry run of a step."""
    rejected = [step for step in steps if step.id in rejections]
    if not rejected:
        return None
    was_answered = all(rejections[step.id].answered for step in rejected)
    report.result = "refused" if was_answered else "failed"
    alike = defaultdict(list)
    for step in rejected:
        # The server's message names the object.
        alike[rejections[step.id].message.replace(f'"{step.target.name}"', "")].append(step)
    for group in alike.values():
        rejection, names = rejections[group[0].id], listing(str(step.target) for step in group)
        verb = "was refused" if rejection.answered else "failed"
        report.errors.append(f"The dry run for {names} {verb}: {rejection.message}")
    return Plan(report, gaps=tuple(report.gaps))


def strict_objection(report: DeleteReport) -> str | None:
    """Say what --strict refuses: any risk or gap, and a backup that fails or lacks a Secret."""
    numbers = {
        "risk": len(report.risks),
        "gap": len(report.gaps),
        "unsaved Secret": len(report.unsaved_secrets),
    }
    objections = [count(number, noun) for noun, number in numbers.items() if number]
    objections += ["the lack of a backup"] if report.backup_obstacle else []
    return f"--strict, and {listing(objections, 4)}" if objections else None


def of_strict(report: DeleteReport) -> Refusal:
    reason = strict_objection(report)
    if reason is None:
        return None
    advice = ""
    if report.backup_obstacle:
        advice = f" {NO_BACKUP_ADVICE}"
    elif report.unsaved_secrets:
        advice = " Pass --backup-secrets to save Secrets, or --no-backup to save nothing."
    error = f"Refused, because of {reason}. Nothing was changed.{advice}"
    if report.risks:
        reason += f" ({report.risks[0].object}: {report.risks[0].message})"
    return _refused(report, error, reason)


def of_backup(report: DeleteReport, backup: BackupOptions | None) -> Refusal:
    """Refuse if the backup cannot be made. A dry run only warns of that."""
    if not report.backup_obstacle or backup is None or backup.is_dry_run:
        return None
    reason = f"there can be no backup: {report.backup_obstacle}"
    error = f"{sentence(reason)} Nothing was deleted. {NO_BACKUP_ADVICE}"
    return _refused(report, error, reason)


def _refused(report: DeleteReport, error: str, reason: str) -> Plan[DeleteReport]:
    """`error` is for the preview, and `reason` for a run that finds this after it was confirmed."""
    report.result = "refused"
    report.errors.append(error)
    return Plan(report, refusal=reason, gaps=tuple(report.gaps))
