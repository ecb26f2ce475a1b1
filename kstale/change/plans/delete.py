"""The plan of a delete."""

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from kstale.change.engine.plan import (
    Expectation,
    Plan,
    Rejections,
    Step,
    StepId,
    batches_of,
)
from kstale.change.engine.writes import REPLACED, Delete
from kstale.cluster.view import View
from kstale.deletion.backup_choice import worth_saving
from kstale.deletion.cascade import Cascade
from kstale.deletion.collector import Policy
from kstale.deletion.dependencies import Dependencies
from kstale.deletion.followers import CONTAINERS
from kstale.deletion.losses import losses_of
from kstale.deletion.policies import policy_in_force, policy_objection
from kstale.deletion.preview import DeleteReport, PreviewItem, order_by_waves, preview
from kstale.deletion.risks import (
    at_helms_mercy,
    dependents_first,
    late_hooks,
    out_of_order,
    warnings_of,
    worst_first,
)
from kstale.deletion.waves import Wave, find_precedence
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, Ref
from kstale.model.risks import Risk
from kstale.support.errors import RefusedError
from kstale.support.wording import count, listing


@dataclass(frozen=True)
class DeletePlanner:
    targets: Sequence[Object]
    policy: Policy
    policy_chosen: bool
    first_view: View
    """It tells an object that is new since the preview from one that was left out of it."""
    name: str | None = None
    """For targets that were not named one by one, and so have no order of their own."""
    strict: bool = False
    waits: bool = True
    backs_up: bool = False
    backup_obstacle: str | None = None
    """Why no backup can be written, if one is wanted."""
    handover: str | None = None
    """The command that deletes the targets. With one, only the waves before them are sent."""
    hooks: Sequence[Ref] = ()
    """Those that this command runs before it deletes anything."""
    taken_over: Sequence[Object] = ()
    """What that command may delete too, although it is another release's."""
    doomed_before: frozenset[str] = frozenset()
    """After a wave: the UIDs of all that was to go before it."""

    def after(self, doomed: Collection[str], deleted: Collection[str]) -> "DeletePlanner":
        """The planner of what remains, once the objects with these UIDs have been deleted."""
        deleted = set(deleted)
        left = [target for target in self.targets if target.uid not in deleted]
        return replace(self, targets=left, doomed_before=self.doomed_before | {*doomed})

    @functools.cached_property
    def _named(self) -> set[str]:
        return {target.uid for target in self.targets}

    def __call__(self, view: View, rejections: Rejections) -> Plan[DeleteReport]:
        """All or nothing: the preview of some targets is not a part of the preview of all."""
        answers = view.current(self.targets)
        if obstacles := self._obstacles(view, answers):
            return self._refused(DeleteReport(self.policy, self.targets, gaps=view.gaps), obstacles)
        # A target that has gone by itself stays in the plan, so that its cascade is followed.
        view.index.add(self.targets)
        targets = [view.index.objects[target.uid] for target in self.targets]
        cascade = Cascade(view, targets)
        for target in targets:
            has_dependents = bool(view.index.dependents(target))
            if objection := policy_objection(
                target, self.policy, chosen=self.policy_chosen, has_dependents=has_dependents
            ):
                raise RefusedError(objection)
        report, dependencies = preview(view, cascade, self.policy)
        report.name, report.next = self.name, self.handover
        report.backup_obstacle = self.backup_obstacle
        early = self._early_waves(report, dependencies, rejections)
        # What an earlier wave has set off is no survivor, however slow the collector is.
        leaving = self.doomed_before - {item.object.uid for item in report.items}
        risks = [risk for risk in report.risks if risk.object.uid not in leaving]
        risks += late_hooks(self.hooks if early else ())
        report.risks = worst_first([*risks, *at_helms_mercy(view, self.taken_over)])
        hanging = {risk.object.uid for risk in report.risks if risk.reason == "WillHang"}
        report.items = [
            replace(item, clears=False) if item.clears and item.object.uid in hanging else item
            for item in report.items
        ]
        report.warnings, report.gaps = warnings_of(report.risks), view.gaps
        steps = self._steps(cascade, early, frozenset(report.risks))
        report.waves = [[step.target for step in batch] for batch in batches_of(steps)]
        report.awaits_waves = bool(early)
        if early or self.name:
            numbers = sorted({step.wave for step in steps})
            waves = [[step.target for step in steps if step.wave == each] for each in numbers]
            order_by_waves(report, cascade, waves)
        if rejected := [step for step in steps if step.id in rejections]:
            return self._rejected(report, rejected, rejections)
        if self.strict and (objections := self._strict_objections(report)):
            return self._too_risky(report, steps, objections)
        gates = {number: wave.awaited for number, wave in enumerate(early)}
        plan = self._plan(report, steps, gates, cascade.reach_of(step.target for step in steps))
        if self.backs_up and not self.backup_obstacle:
            going = [each.object for each in plan.expected]
            report.saves = worth_saving(view, going, self._named)
            report.losses = losses_of(view, going, self._named)
            plan = replace(plan, saves=tuple(report.saves), losses=tuple(report.losses))
        return plan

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
        # What is shared with the part that is handed over may stay until that goes.
        awaited = sent | {each.uid for gate in gates.values() for each in gate}
        sure = {i.object.uid for i in going if i.certain and not self.handover} | awaited
        return Plan(
            report,
            steps=tuple(steps),
            expected=tuple(Expectation(i.object, i.object.uid in sure, i.container) for i in going),
            staying=tuple(item.object for item in report.items if item.object.uid not in doomed),
            casualties=frozenset(i.object.ref for i in going if not self._is_routine(i, doomed)),
            gates=gates,
            rest=functools.partial(self.after, doomed),
            stops_at_failure=True,
            gaps=tuple(report.gaps),
        )

    def _early_waves(
        self, report: DeleteReport, dependencies: Dependencies, rejections: Rejections
    ) -> list[Wave]:
        """Those before the deletes that were asked for. What cannot go early becomes a risk."""
        certain = {item.object.uid for item in report.doomed if item.surely_goes}
        orphaning = {
            uid
            for uid, each in dependencies.doomed.items()
            if self._policy_for(each) is Policy.ORPHAN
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
        if (lacks_right and not self.handover) or not self.waits:
            why = "you may not delete it first" if self.waits else "--no-wait"
            report.risks += out_of_order(precedence, needy, why)
            return []
        report.risks += out_of_order(precedence, precedence.unplaced, "it is not certain to go")
        return precedence.waves

    def _policy_for(self, target: Object) -> Policy:
        """An early delete keeps the policy that the object has, as the collector would."""
        if target.uid in self._named:
            return self.policy
        return policy_in_force(target) or Policy.BACKGROUND

    def _is_routine(self, item: PreviewItem, doomed: Collection[str]) -> bool:
        """Events, and the Pods that a doomed workload replaces, appear while a prompt is open."""
        if item.object.uid in self.first_view.index.objects:
            return False
        return item.is_routine or any(r.controller and r.uid in doomed for r in item.object.owners)

    def _obstacles(
        self, view: View, answers: Mapping[str, Object | Missing | Gap]
    ) -> dict[str, str]:
        obstacles = {}
        for target in self.targets:
            found = answers[target.uid]
            if isinstance(found, Gap):
                obstacles[target.uid] = f"it could not be read again: {found.message}"
            elif isinstance(found, Missing):
                namesake = view.index.named(target.resource, target.namespace, target.name)
                if namesake is not None:
                    obstacles[target.uid] = REPLACED
        return obstacles

    def _refused(self, report: DeleteReport, obstacles: dict[str, str]) -> Plan[DeleteReport]:
        others = {t.uid: "another of the named objects cannot be deleted" for t in self.targets}
        return Plan(report, refusals=others | obstacles, gaps=tuple(report.gaps))

    def _rejected(
        self, report: DeleteReport, steps: Sequence[Step], rejections: Rejections
    ) -> Plan[DeleteReport]:
        report.result = (
            "refused" if all(rejections[step.id].answered for step in steps) else "failed"
        )
        alike = defaultdict(list)
        for step in steps:
            rejection = rejections[step.id]
            # The server's message names the object.
            alike[rejection.message.replace(f'"{step.target.name}"', "")].append(step)
        for group in alike.values():
            rejection, names = rejections[group[0].id], listing(str(s.target) for s in group)
            verb = "was refused" if rejection.answered else "failed"
            report.errors.append(f"The dry run for {names} {verb}: {rejection.message}")
        return Plan(report, gaps=tuple(report.gaps))

    def _strict_objections(self, report: DeleteReport) -> list[str]:
        found = {"risk": sum(not r.is_advisory for r in report.risks), "gap": len(report.gaps)}
        objections = [count(number, noun) for noun, number in found.items() if number]
        return objections + (["the lack of a backup"] if self.backup_obstacle else [])

    def _too_risky(
        self, report: DeleteReport, steps: Sequence[Step], objections: Sequence[str]
    ) -> Plan[DeleteReport]:
        reason = f"--strict, and {listing(objections)}"
        report.result = "refused"
        report.errors.append(f"Refused, because of {reason}. Nothing was changed.")
        if risk := next((each for each in report.risks if not each.is_advisory), None):
            reason += f" ({risk.object}: {risk.message})"
        refusals = dict.fromkeys((step.target.uid for step in steps), reason)
        return Plan(report, refusals=refusals, gaps=tuple(report.gaps))

    def _steps(self, cascade: Cascade, early: Sequence[Wave], risks: frozenset[Risk]) -> list[Step]:
        waves = [list(wave.deletes) for wave in early]
        taken = {each.uid for wave in waves for each in wave}
        rest = [each for each in cascade.targets if each.uid not in taken and not self.handover]
        containers_last = bool(early or self.name or self.doomed_before)
        if containers_last:
            waves.append([each for each in rest if each.resource not in CONTAINERS])
            waves.append([each for each in rest if each.resource in CONTAINERS])
        else:
            waves.append(rest)
        steps = []
        for number, wave in enumerate(waves):
            # Namespaces and CRDs take their content in the same way, whichever is first.
            side_by_side = containers_last and wave is waves[-1]
            for group in [[each] for each in wave] if side_by_side else cascade.entangled(wave):
                needs: frozenset[StepId] = frozenset()
                for target in group:
                    chosen = self.policy_chosen or target.uid not in self._named
                    write = Delete(self._policy_for(target), chosen)
                    is_early = number < len(early)
                    steps.append(
                        Step(target, write, needs, risks=risks, wave=number, only_reorders=is_early)
                    )
                    needs = frozenset({steps[-1].id})
        return steps
