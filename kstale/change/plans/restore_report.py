"""What became of each object in a restore."""

from kstale.change.engine.outcome import Outcome
from kstale.change.engine.plan import Result, StepId
from kstale.change.engine.writes import Create
from kstale.model.reports.history import RestoreReport
from kstale.model.support.errors import Health


def conclude_restore(outcome: Outcome[RestoreReport]) -> tuple[RestoreReport, Health]:
    report, remains = outcome.plan.details, outcome.remains
    report.journal = str(outcome.journal) if outcome.journal else None
    unverified = 0
    for item in report.items:
        result = outcome.results.get(StepId(str(item.object.uid), Create.action))
        if result is None or remains is None:
            continue
        created = result.created
        if (
            created is not None
            and created.uid in remains.present
            and not remains.present[created.uid].deleting
        ):
            item.object, item.result = created.ref, "restored"
        elif created is not None:
            unread = created.uid in remains.unreadable
            item.result = "failed"
            item.detail = (
                "it was created, but could not be read back"
                if unread
                else "it was created, and deleted again at once"
            )
            unverified += unread
        elif result.result is Result.DONE and item.has_settings:
            item.result = "failed"
            item.detail = f"a new one was made first, without the settings in {item.backup}"
        elif result.result is Result.DONE:
            item.result, item.detail = "exists", result.detail
        else:
            item.result = "refused" if result.result is Result.WITHDRAWN else "failed"
            item.detail = result.detail
            unverified += result.result is Result.UNKNOWN
    undone = sum(item.result in ("refused", "failed") for item in report.items)
    return report, Health.of(problem=undone > unverified, unknown=bool(unverified or report.gaps))
