"""Making a confirmed plan's writes: side by side, each after the steps that it needs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from kstale.change.engine import attempts
from kstale.change.engine.attempts import watch_for_outage
from kstale.change.engine.backups import Backups, save_backup
from kstale.change.engine.plan import Expectation, Result, Step, StepId, StepResult, batches_of
from kstale.change.engine.recording import Journal
from kstale.change.engine.verification import wait_until_gone
from kstale.change.engine.writes import Stored
from kstale.change.journal.run_folder import RunFolder
from kstale.cluster.connection import Cluster
from kstale.cluster.outages import GAVE_UP
from kstale.model.objects import Object
from kstale.model.support.parallel import as_finished
from kstale.model.support.wording import listing


class StepRunner:
    def __init__(
        self,
        cluster: Cluster,
        folder: RunFolder,
        journal: Journal,
        backups: Backups,
        patience: float,
    ) -> None:
        """Set up a runner. `patience` is how long a step waits for what must go before it."""
        self._cluster = cluster
        self._folder = folder
        self._journal = journal
        self._backups = backups
        self._patience = patience
        self.outages = watch_for_outage(cluster)
        self.results: dict[StepId, StepResult] = {}
        self._steps: dict[StepId, Step] = {}

    @property
    def has_failed(self) -> bool:
        return any(each.result is not Result.DONE for each in self.results.values())

    def send(self, wave: Sequence[Step], total: int) -> None:
        for batch in batches_of(wave):
            for _ in as_finished(lambda step: self.record(step, self._run_one(step)), batch):
                self._cluster.feedback.progress(f"Writing: {len(self.results):,} of {total:,}")

    def why_closed(self, awaited: Sequence[Object], meanwhile: Callable[[], None]) -> str | None:
        """Wait for a gate's objects to go. Return why the gate stays closed, or None."""
        view = self._cluster.view()
        expected, notice = [Expectation(each) for each in awaited], self._cluster.feedback.notice
        remains = wait_until_gone(view, expected, self._patience, notice, meanwhile)
        if left := [str(each) for each in awaited if each.uid in remains]:
            return f"{listing(left)} had to go first, and did not"
        # Something that keeps the cluster in step with Git puts back what was deleted.
        places = ((each.resource, (each.namespace, each.name)) for each in awaited)
        for found in view.fresh().confirm(places).values():
            if isinstance(found, Object):
                return f"{found} had to go first, and something has made it again"
        return None

    def record(self, step: Step, result: StepResult) -> None:
        self._steps[step.id] = step
        self.results[step.id] = result
        self._journal.finished(step, result)

    def _run_one(self, step: Step) -> StepResult:
        if obstacle := self._obstacle(step):
            return StepResult(Result.SKIPPED, obstacle)
        backups: list[Path] = []

        def before_sending(current: Stored | None) -> None:
            if current and step.write.backs_up:
                backups.append(save_backup(self._folder, current))
            elif current:
                self._backups.refresh(current)
            self._journal.sending(step, backups[-1] if backups else None)

        result = attempts.apply(self._cluster, step, before_sending)
        self.outages.record(result.rejection.reason if result.rejection else None)
        return replace(result, backup=backups[-1] if backups else None)

    def _obstacle(self, step: Step) -> str | None:
        if self.outages.is_down:
            return GAVE_UP
        for needed in sorted(step.needs):
            if needed not in self.results:
                return "it now needs a change that was not in the plan"
            if self.results[needed].result is not Result.DONE:
                earlier = self._steps[needed].target
                return f"the change to {earlier} had to come first, and was not made"
        awaited = [Expectation(each) for each in step.awaits]
        view, notice = self._cluster.view(), self._cluster.feedback.notice
        remains = wait_until_gone(view, awaited, self._patience, notice)
        if left := [str(each) for each in step.awaits if each.uid in remains]:
            return f"{listing(left)} had to go first, and did not"
        return None
