"""`kstale finalizers --patch`: plan, show, confirm, apply, verify."""

from kstale.cli.invocation import Invocation
from kstale.finalizers.backups import Backups
from kstale.finalizers.causes import FinalizersReport
from kstale.finalizers.explaining import Explainer
from kstale.finalizers.planning import Consent, plan_repair
from kstale.finalizers.repairing import rehearse, repair
from kstale.render.finalizers import show_plan, show_repair
from kstale.support.errors import Health
from kstale.support.wording import count


def run_repair(
    invocation: Invocation,
    explainer: Explainer,
    report: FinalizersReport,
    consent: Consent,
    *,
    dry_run: bool,
    yes: bool,
    timeout: float,
) -> Health:
    cluster = invocation.cluster
    actions = plan_repair(explainer, report, consent)
    for key in consent.keys:
        if not any(key in action.item.finalizers for action in actions):
            invocation.terminal.tell(f"No stuck object has the finalizer {key}.")
    rehearse(explainer.evidence, actions)
    invocation.show_plan(
        lambda page: show_plan(page, actions, str(cluster.target)), will_ask=not (yes or dry_run)
    )
    backups, writes = Backups(cluster.target.context), sum(action.writes for action in actions)
    if writes and not dry_run:
        invocation.confirm(f"This removes finalizers from {count(writes, 'object')}", yes)
        try:
            repair(cluster, actions, backups, timeout)
        except KeyboardInterrupt:
            saved = f" Backups: {backups.folder}" if backups.folder else ""
            invocation.terminal.tell(f"\nInterrupted. It is safe to run the command again.{saved}")
            raise
    folder = str(backups.folder) if backups.folder else None
    objects = (
        action.item.object
        for action in actions
        if action.item.result in ("gone", "patched", "planned")
    )
    invocation.emit(
        "FinalizersReport", report, lambda page: show_repair(page, report, folder), objects
    )
    # Gaps do not cloud a repair whose every object was seen to go.
    return Health.of(problem=bool(report.stuck), unknown=False)
