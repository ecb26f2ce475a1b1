"""What became of a delete."""

from collections import defaultdict

from msgspec.structs import replace

from kstale.change import journal
from kstale.change.engine.outcome import Outcome, Remains
from kstale.change.engine.plan import Result
from kstale.cluster.view import View
from kstale.diagnose.causes.live import DryRun, LiveQuestions
from kstale.diagnose.finalizers import diagnosis
from kstale.model.reports.delete import DeleteReport, LateChange, PreviewItem
from kstale.model.resources import LEASES
from kstale.model.support.errors import Health
from kstale.model.support.wording import listing, sentence

_FAILURES = {
    Result.DONE: "the delete of {} goes on",
    Result.FAILED: "the delete of {} failed: {}",
    Result.UNKNOWN: "cannot tell whether {} was deleted: {}",
    Result.SKIPPED: "did not delete {}: {}",
    Result.WITHDRAWN: "did not delete {}, as the cluster changed after the preview: {}",
}


def conclude_delete(
    view: View, outcome: Outcome[DeleteReport], dry_run: DryRun, resume: str
) -> tuple[DeleteReport, Health]:
    """Fill in the result of a delete. `resume` is the command that would go on after a stop."""
    report = outcome.plan.details
    if outcome.fresh is None:
        endings = {"refused": Health.PROBLEM, "failed": Health.UNKNOWN}
        return report, endings.get(report.result, Health.OK)
    report.journal = str(outcome.journal) if outcome.journal else None
    report.saved, report.meanwhile = len(outcome.saved), _late_changes(outcome)
    report.earlier_runs = journal.earlier_runs_of(outcome.journal.parent) if outcome.journal else []
    shown = {loss.key for loss in report.losses}
    report.late_losses = [loss for key, loss in outcome.losses.items() if key not in shown]
    report.losses += report.late_losses
    fresh, remains = outcome.fresh, outcome.remains
    if not outcome.all_done:
        health = _record_failures(report, outcome)
        if any(result.result is Result.DONE for result in outcome.results.values()):
            report.resume = resume
        sent = all(
            result.result in (Result.DONE, Result.SKIPPED) for result in outcome.results.values()
        )
        if outcome.stopped and sent and remains is not None:
            return report, _record_stop(view, report, outcome, remains, dry_run)
        return report, health
    previews = [fresh.details, *(plan.details for plan in outcome.decisions), report]
    items: dict[str, PreviewItem] = {}
    for item in (item for preview in previews for item in preview.items):
        items.setdefault(item.object.uid, item)
    report = replace(
        fresh.details,
        items=list(items.values()),
        risks=list(dict.fromkeys(risk for preview in previews[:-1] for risk in preview.risks)),
        journal=report.journal,
        saved=report.saved,
        losses=report.losses,
        late_losses=report.late_losses,
        meanwhile=report.meanwhile,
        earlier_runs=report.earlier_runs,
    )
    if remains is None:
        report.result = "requested"
        return report, Health.OK

    report.spared = remains.spared
    report.lost = [obj for obj in outcome.plan.staying if obj.uid not in remains]
    expected = [expectation.object.uid for expectation in outcome.expected]
    left = [remains.present[uid] for uid in expected if uid in remains.present]
    gaps = [remains.unreadable[uid] for uid in expected if uid in remains.unreadable]
    report.gaps = list(dict.fromkeys(report.gaps + gaps))
    report.result = "timeout" if left or gaps else "prepared" if report.next else "deleted"
    report.remaining = diagnosis.explain_remaining(view.fresh(), left, LiveQuestions(dry_run))
    return report, Health.of(problem=bool(left), unknown=bool(gaps))


def _late_changes(outcome: Outcome[DeleteReport]) -> list[LateChange]:
    shown = {item.object.uid for item in outcome.plan.details.doomed}
    # A Pod that its workload has replaced is not worth a mention, and neither saved nor lost.
    wanted = outcome.saved | {loss.object.uid for loss in outcome.losses.values()}
    made = {
        item.object.uid: item.object
        for plan in outcome.decisions
        for item in plan.details.doomed
        if item.object.uid not in shown and not item.is_routine and item.object.uid in wanted
    }
    # A leader writes to its Lease all the time.
    edited = (obj for obj in outcome.edited if obj.uid not in made and obj.resource != LEASES)
    return [
        *(LateChange(obj, "made", uid in outcome.saved) for uid, obj in made.items()),
        *(LateChange(obj, "edited", saved=True) for obj in edited),
    ]


def _record_stop(
    view: View,
    report: DeleteReport,
    outcome: Outcome[DeleteReport],
    remains: Remains,
    dry_run: DryRun,
) -> Health:
    """Report a run that stopped between waves. The operator still runs, so a second can go on."""
    shut = outcome.shut_gate
    left = [remains.present[obj.uid] for obj in shut if obj.uid in remains.present]
    unread = [remains.unreadable[obj.uid] for obj in shut if obj.uid in remains.unreadable]
    report.result, report.errors = "stopped", [f"The delete stopped: {outcome.stopped}."]
    report.remaining = diagnosis.explain_remaining(view.fresh(), left, LiveQuestions(dry_run))
    report.gaps = list(dict.fromkeys([*report.gaps, *unread]))
    return Health.UNKNOWN if unread and not left else Health.PROBLEM


def _record_failures(report: DeleteReport, outcome: Outcome[DeleteReport]) -> Health:
    by_result: dict[tuple[Result, str | None], list[str]] = defaultdict(list)
    for step in outcome.plan.steps:
        ending = outcome.results[step.id]
        by_result[ending.result, ending.detail].append(str(step.target))
    for (result, detail), names in by_result.items():
        report.errors.append(sentence(_FAILURES[result].format(listing(names, 10), detail)))
    kinds = {result for result, _ in by_result}
    report.result = "refused" if kinds == {Result.WITHDRAWN} else "failed"
    refused = Result.FAILED in kinds or (Result.WITHDRAWN in kinds and Result.SKIPPED not in kinds)
    return Health.PROBLEM if refused else Health.UNKNOWN
