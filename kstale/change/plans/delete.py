"""The plan of a delete: its preview, its backup, and its steps in waves."""

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kstale.change.deletion import collector
from kstale.change.deletion.backup import NO_BACKUP_ADVICE, BackupOptions, plan_backup
from kstale.change.deletion.cascade import Cascade, Criterion, Targets
from kstale.change.deletion.dependencies import Dependencies
from kstale.change.deletion.preview import order_by_waves, preview
from kstale.change.deletion.risks import (
    at_helms_mercy,
    dependents_first,
    late_hooks,
    out_of_order,
    warnings_of,
)
from kstale.change.deletion.waves import Wave, find_precedence
from kstale.change.engine.plan import (
    Expectation,
    Plan,
    Rejections,
    Step,
    StepId,
    batches_of,
)
from kstale.change.engine.writes import Delete
from kstale.cluster.view import View
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Labelled, Object, OwnerReference
from kstale.model.reports.delete import DeleteReport, Policy, PreviewItem
from kstale.model.resources import CONTAINERS, NAMESPACES, PODS
from kstale.model.risks import worst_first
from kstale.model.support.errors import RefusedError
from kstale.model.support.wording import count, listing, sentence

Refusal = Plan[DeleteReport] | None


class DeletePlanner(Struct, frozen=True, dict=True):
    targets: Targets
    policy: Policy
    policy_chosen: bool
    first_view: View
    """It tells an object that is new since the preview from one that was left out of it."""
    strict: bool = False
    waits: bool = True
    backup: BackupOptions | None = None
    """None with --no-backup."""
    doomed_before: frozenset[str] = frozenset()
    """After a wave: the UIDs of all that was to go before it."""

    def after(self, doomed: Collection[str], deleted: Collection[str]) -> "DeletePlanner":
        """Return the planner of what remains, once the objects with these UIDs are deleted."""
        deleted = set(deleted)
        left = [target for target in self.targets.objects if target.uid not in deleted]
        targets = replace(self.targets, objects=left)
        return replace(self, targets=targets, doomed_before=self.doomed_before | {*doomed})

    @functools.cached_property
    def _named(self) -> set[str]:
        return {target.uid for target in self.targets.objects}

    def __call__(self, view: View, rejections: Rejections) -> Plan[DeleteReport]:
        """Plan the delete of all the targets, or of none.

        What one target takes depends on the others, so a part of the preview would not be true.
        """
        if changed := of_changed_targets(view, self.targets, self.policy):
            return changed
        cascade = self._cascade(view)
        report, dependencies = preview(view, cascade, self.policy)
        report.name, report.uninstall = self.targets.name, self.targets.uninstall
        report.next = report.uninstall.command if report.uninstall else None
        early = self._early_waves(report, dependencies, rejections)
        self._complete_risks(view, report, has_early_waves=bool(early))
        if self.backup:
            plan_backup(view, report, self._named, self.backup)
        report.warnings, report.gaps = warnings_of(report.risks), view.gaps
        steps = self._steps(cascade, early, report)
        report.waves = [[step.target for step in batch] for batch in batches_of(steps)]
        report.awaits_waves = bool(early)
        if early or report.name:
            numbers = sorted({step.wave for step in steps})
            waves = [[step.target for step in steps if step.wave == number] for number in numbers]
            order_by_waves(report, cascade, waves)
        refusal = (
            of_dry_runs(report, steps, rejections)
            or (of_strict(report) if self.strict else None)
            or of_backup(report, self.backup)
        )
        gates = {number: wave.awaited for number, wave in enumerate(early)}
        reached = cascade.reach_of(step.target for step in steps)
        return refusal or self._plan(report, steps, gates, reached)

    def _cascade(self, view: View) -> Cascade:
        """Work out the cascade.

        Raises RefusedError if the policy would replace another, or would be ignored.
        """
        # A target that has gone by itself stays in the plan, so that its cascade is followed.
        view.index.add(self.targets.objects)
        targets = [view.index.objects[target.uid] for target in self.targets.objects]
        cascade = Cascade(view, targets)
        for target in targets:
            has_dependents = bool(view.index.dependents(target))
            if objection := collector.policy_objection(
                target, self.policy, chosen=self.policy_chosen, has_dependents=has_dependents
            ):
                raise RefusedError(objection)
        return cascade

    def _complete_risks(self, view: View, report: DeleteReport, *, has_early_waves: bool) -> None:
        # What an earlier wave has set off is no survivor, however slow the collector is.
        leaving = self.doomed_before - {item.object.uid for item in report.items}
        risks = [risk for risk in report.risks if risk.object.uid not in leaving]
        if uninstall := self.targets.uninstall:
            risks += late_hooks(uninstall.hooks if has_early_waves else ())
            # One that goes with its CRD, its namespace or its owner goes under any Helm.
            doomed = {item.object.uid for item in report.doomed}
            spared = {obj: why for obj, why in uninstall.disowned.items() if obj.uid not in doomed}
            risks += at_helms_mercy(view, spared)
        report.risks = worst_first(risks)
        hanging = {risk.object.uid for risk in report.risks if risk.reason == "WillHang"}
        report.items = [
            replace(item, clears=False) if item.clears and item.object.uid in hanging else item
            for item in report.items
        ]

    def _plan(
        self,
        report: DeleteReport,
        steps: Sequence[Step],
        gates: Mapping[int, Sequence[Object]],
        reached: Collection[str],
    ) -> Plan[DeleteReport]:
        sent = {step.target.uid for step in steps}
        doomed = {item.object.uid for item in report.doomed}
        going = [item for item in report.doomed if item.object.uid in reached]
        # What is shared with the part that Helm deletes may stay until that goes.
        awaited = sent | {obj.uid for gate in gates.values() for obj in gate}
        sure = {
            item.object.uid for item in going if item.certain and not report.uninstall
        } | awaited
        return Plan(
            report,
            steps=tuple(steps),
            expected=tuple(
                Expectation(item.object, item.object.uid in sure, item.container) for item in going
            ),
            staying=tuple(item.object for item in report.items if item.object.uid not in doomed),
            casualties=frozenset(
                item.object.ref for item in going if not self._is_churn(item, doomed)
            ),
            gates=gates,
            rest=functools.partial(self.after, doomed),
            stops_at_failure=True,
            saves=tuple(report.saves),
            losses=tuple(report.losses),
            gaps=tuple(report.gaps),
        )

    def _early_waves(
        self, report: DeleteReport, dependencies: Dependencies, rejections: Rejections
    ) -> list[Wave]:
        """Return the waves before the targets. What should go early and cannot is a risk."""
        certain = {item.object.uid for item in report.doomed if item.surely_goes}
        orphaning = {
            uid
            for uid, obj in dependencies.doomed.items()
            if self._policy_for(obj) is Policy.ORPHAN
        }
        precedence = find_precedence(dependencies, self._named, certain, orphaning)
        needy = [dependencies.doomed[uid] for uid in precedence.needs]
        if self.policy is Policy.FOREGROUND:
            report.risks += dependents_first(precedence, dependencies.doomed)
        # Any other refusal, such as a policy's, is there to protect the object.
        lacks_right = any(
            step.uid not in self._named and rejection.lacks_right
            for step, rejection in rejections.items()
        )
        if (lacks_right and not report.uninstall) or not self.waits:
            why = "you may not delete it first" if self.waits else "--no-wait"
            report.risks += out_of_order(precedence, needy, why)
            return []
        report.risks += out_of_order(precedence, precedence.unplaced, "it is not certain to go")
        return precedence.waves

    def _policy_for(self, target: Object) -> Policy:
        """Return the policy of a DELETE. An early one keeps the object's own, if it has one."""
        if target.uid in self._named:
            return self.policy
        return collector.policy_in_force(target) or Policy.BACKGROUND

    def _is_churn(self, item: PreviewItem, doomed: Collection[str]) -> bool:
        """Tell whether an object is new since the preview only because the cluster is alive.

        That is an Event, any Pod in a doomed namespace, a Pod that a doomed workload has replaced,
        and whatever such a Pod owns. It is also whatever goes no matter what kstale sends next.
        """
        previewed, target = self.first_view.index.objects, item.object
        if target.uid in previewed:
            return False
        if target.resource == PODS and item.container and item.container.resource == NAMESPACES:
            return True

        def explains_it(owner: OwnerReference) -> bool:
            if owner.uid in doomed:
                return bool(owner.controller) or owner.uid not in previewed
            return owner.uid in self.doomed_before

        return item.is_routine or target.deleting or any(map(explains_it, target.owners))

    def _steps(self, cascade: Cascade, early: Sequence[Wave], report: DeleteReport) -> list[Step]:
        risks, saved = frozenset(report.risks), {obj.uid for obj in report.saves}
        waves = [list(wave.deletes) for wave in early]
        taken = {obj.uid for wave in waves for obj in wave}
        rest = [
            target for target in cascade.targets if target.uid not in taken and not report.uninstall
        ]
        containers_last = bool(early or report.name or self.doomed_before)
        if containers_last:
            waves.append([obj for obj in rest if obj.resource not in CONTAINERS])
            waves.append([obj for obj in rest if obj.resource in CONTAINERS])
        else:
            waves.append(rest)
        steps = []
        for number, wave in enumerate(waves):
            # Namespaces and CRDs take their content in the same way, whichever is first.
            side_by_side = containers_last and wave is waves[-1]
            for group in [[obj] for obj in wave] if side_by_side else cascade.entangled(wave):
                needs: frozenset[StepId] = frozenset()
                for target in group:
                    write = self._write(target, is_saved=target.uid in saved)
                    is_early = number < len(early)
                    steps.append(
                        Step(target, write, needs, risks=risks, wave=number, only_reorders=is_early)
                    )
                    needs = frozenset({steps[-1].id})
        return steps

    def _write(self, target: Object, *, is_saved: bool) -> Delete:
        if target.uid not in self._named:
            return Delete(self._policy_for(target), policy_chosen=True, is_saved=is_saved)
        return Delete(self.policy, self.policy_chosen, is_saved, self.targets.criterion)


# The grounds on which a whole delete is refused.
#
# Each function returns a plan with no steps, which says why, or None if it has no objection.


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
