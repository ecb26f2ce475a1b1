"""The plan of a delete, and its report."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kstale.causes.diagnosis import explain_remaining
from kstale.causes.live import DryRun, LiveQuestions
from kstale.change.executor import Outcome
from kstale.change.plan import Expectation, Plan, Rejections, Result, Step, StepId, StepResult
from kstale.change.writes import REPLACED, Delete
from kstale.cluster.view import View
from kstale.deletion.cascade import Cascade
from kstale.deletion.collector import Policy
from kstale.deletion.policies import policy_objection
from kstale.deletion.preview import DeleteReport, preview
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.resources import EVENTS
from kstale.model.risks import Risk
from kstale.support.errors import Health, RefusedError
from kstale.support.wording import listing, sentence

_FAILURES = {
    Result.DONE: "the delete of {} goes on",
    Result.FAILED: "the delete of {} failed: {}",
    Result.UNKNOWN: "cannot tell whether {} was deleted: {}",
    Result.SKIPPED: "did not delete {}: {}",
    Result.WITHDRAWN: "did not delete {}, as the cluster changed after the preview: {}",
}


@dataclass(frozen=True)
class DeletePlanner:
    targets: Sequence[Object]
    policy: Policy
    policy_chosen: bool
    first_view: View
    """It tells an object that is new since the preview from one that was left out of it."""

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
        report = preview(view, cascade, self.policy)
        if rejections:
            return self._rejected(report, rejections)
        named = {target.uid for target in targets}
        doomed = {item.object.uid for item in report.doomed}
        return Plan(
            report,
            steps=tuple(self._steps(cascade, frozenset(report.risks))),
            expected=tuple(
                Expectation(item.object, item.certain or item.object.uid in named, item.container)
                for item in report.doomed
            ),
            staying=tuple(item.object for item in report.items if item.object.uid not in doomed),
            casualties=frozenset(
                item.object.ref
                for item in report.doomed
                if not self._is_routine(item.object, doomed)
            ),
            gaps=tuple(report.gaps),
        )

    def _is_routine(self, target: Object, doomed: Collection[str]) -> bool:
        """Events, and the Pods that a doomed workload replaces, appear while a prompt is open."""
        if target.uid in self.first_view.index.objects:
            return False
        return target.resource == EVENTS or any(
            r.controller and r.uid in doomed for r in target.owners
        )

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

    def _rejected(self, report: DeleteReport, rejections: Rejections) -> Plan[DeleteReport]:
        answered = all(rejection.answered for rejection in rejections.values())
        report.result = "refused" if answered else "failed"
        for target in self.targets:
            if rejection := rejections.get(StepId(target.uid, Delete.action)):
                verb = "was refused" if rejection.answered else "failed"
                report.errors.append(f"The dry run for {target} {verb}: {rejection.message}")
        return Plan(report, gaps=tuple(report.gaps))

    def _steps(self, cascade: Cascade, risks: frozenset[Risk]) -> Iterator[Step]:
        write = Delete(self.policy, self.policy_chosen)
        for group in cascade.entangled_targets():
            needs: frozenset[StepId] = frozenset()
            for target in group:
                step = Step(target, write, needs, risks=risks)
                yield step
                needs = frozenset({step.id})


def conclude_delete(
    view: View, outcome: Outcome[DeleteReport], dry_run: DryRun
) -> tuple[DeleteReport, Health]:
    report = outcome.plan.details
    if outcome.fresh is None:
        health = {"refused": Health.PROBLEM, "failed": Health.UNKNOWN}
        return report, health.get(report.result, Health.OK)
    report.journal = str(outcome.journal) if outcome.journal else None
    fresh, remains = outcome.fresh, outcome.remains
    if not outcome.all_done:
        results = {step.uid: result for step, result in outcome.results.items()}
        return report, _record_failures(report, results)
    again = {item.object.uid for item in fresh.details.items}
    items = [*fresh.details.items, *(i for i in report.items if i.object.uid not in again)]
    report = replace(fresh.details, items=items, journal=report.journal)
    if remains is None:
        report.result = "requested"
        return report, Health.OK

    report.spared = remains.spared
    report.lost = [each for each in outcome.plan.staying if each.uid not in remains]
    expected = [each.object.uid for each in outcome.expected]
    left = [remains.present[uid] for uid in expected if uid in remains.present]
    gaps = [remains.unreadable[uid] for uid in expected if uid in remains.unreadable]
    report.gaps = list(dict.fromkeys(report.gaps + gaps))
    report.result = "timeout" if left or gaps else "deleted"
    report.remaining = explain_remaining(view.fresh(), left, LiveQuestions(dry_run))
    return report, Health.of(problem=bool(left), unknown=bool(gaps))


def _record_failures(report: DeleteReport, results: Mapping[str, StepResult]) -> Health:
    by_result: dict[tuple[Result, str | None], list[str]] = defaultdict(list)
    for target in report.targets:
        if each := results.get(target.uid):
            by_result[each.result, each.detail].append(str(target))
    for (result, detail), names in by_result.items():
        report.errors.append(sentence(_FAILURES[result].format(listing(names, 10), detail)))
    kinds = {result for result, _ in by_result}
    report.result = "refused" if kinds == {Result.WITHDRAWN} else "failed"
    refused = Result.FAILED in kinds or (Result.WITHDRAWN in kinds and Result.SKIPPED not in kinds)
    return Health.PROBLEM if refused else Health.UNKNOWN
