"""Carrying out a plan that the user has confirmed.

The cluster can change while the user reads the preview, and while a wave is awaited. So the run
reads, decides and saves again before its first write, and after each wait. Whatever would have
stopped it the first time stops it then too.
"""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

from kstale.change.engine.backups import Backups
from kstale.change.engine.outcome import Options, Outcome
from kstale.change.engine.plan import Plan, Planner, Rejections, Result, Step, StepResult
from kstale.change.engine.recheck import Recheck, recheck
from kstale.change.engine.recording import Journal
from kstale.change.engine.runner import StepRunner
from kstale.change.engine.verification import read_back
from kstale.change.journal.run_folder import RunFolder
from kstale.cluster.connection import Cluster
from kstale.model.failures import RequestError
from kstale.model.risks import Extent, Loss
from kstale.model.support.clock import clock
from kstale.model.support.errors import KstaleError, RefusedError

D = TypeVar("D")

_AFTER_A_FAILURE = "a change that had to come first was not made"
# Between two readings during a wait. They take no more than a fifth of the time.
_LEAST_PAUSE, _PAUSE_PER_COST = 2.0, 4


class ConfirmedRun(Generic[D]):
    """One run. It fills in the outcome as it goes, so that an interrupted run has one too."""

    def __init__(
        self,
        cluster: Cluster,
        folder: RunFolder,
        journal: Journal,
        options: Options,
        outcome: Outcome[D],
    ) -> None:
        self._cluster = cluster
        self._journal = journal
        self._options = options
        self._outcome = outcome
        self._backups = Backups(cluster, folder, journal)
        self._runner = StepRunner(cluster, folder, journal, self._backups, options.timeout)
        self._seen: set[str] = set()
        outcome.results = self._runner.results

    @property
    def has_lost_the_server(self) -> bool:
        return self._runner.outages.is_down

    def only_save(self) -> None:
        """Run a plan that has no steps, but saves what another program is about to delete."""
        self._outcome.fresh = self._outcome.plan
        self._save_or_refuse(self._outcome.plan)
        self._outcome.saved = self._backups.uids

    def carry_out(self, planner: Planner[D], rejections: Rejections) -> None:
        outcome = self._outcome
        plan, decided = self._decide(planner, rejections)
        outcome.fresh, outcome.expected = plan, decided.expected
        if decided.steps or not decided.objection(self._pending):
            self._save_or_refuse(plan)
        while True:
            for step in self._pending:
                if step.id in decided.settled:
                    self._runner.record(step, decided.settled[step.id])
            outcome.stopped = self._send_up_to_a_gate(
                plan, decided.steps, self._saver(planner, rejections)
            )
            if outcome.stopped or not (self._pending and plan.rest):
                break
            written = [step.uid for step in outcome.results]
            planner = plan.rest(written)
            plan, decided = self._decide(planner, rejections)
            if objection := decided.objection(self._pending):
                outcome.stopped = f"the cluster changed while it waited: {objection}"
            else:
                outcome.stopped = self._save(plan)
            if outcome.stopped:
                break
            expected = {e.object.uid: e for e in (*outcome.expected, *decided.expected)}
            outcome.expected = list(expected.values())
        for step in self._pending:
            self._runner.record(step, StepResult(Result.SKIPPED, outcome.stopped))
        self._record_missed()
        outcome.saved = self._backups.uids
        outcome.edited = list(self._backups.edited.values())

    @property
    def _pending(self) -> list[Step]:
        return [step for step in self._outcome.plan.steps if step.id not in self._runner.results]

    def _decide(self, planner: Planner[D], rejections: Rejections) -> tuple[Plan[D], Recheck]:
        """Plan again on a new reading, and compare that with the confirmed steps that are left."""
        self._cluster.feedback.progress("Checking that the plan still holds")
        # If this fails, the types are taken to be as they were.
        with contextlib.suppress(RequestError):
            self._cluster.reader.rediscover()
        view = self._cluster.view()
        fresh = planner(view, rejections)
        confirmed = replace(self._outcome.plan, steps=tuple(self._pending))
        return fresh, recheck(view, confirmed, fresh)

    def _save_or_refuse(self, plan: Plan[D]) -> None:
        if failure := self._save(plan):
            ending = f"Nothing was changed. {self._options.without_backup}".strip()
            raise RefusedError(f"{failure}. {ending}")

    def _save(self, plan: Plan[D]) -> str | None:
        """Back up what the plan takes, and record its losses. Return why that failed, if it did."""
        failure = self._backups.save_all(plan.saves)
        for loss in plan.losses:
            self._record(loss)
        # A long wait makes many plans, so only those with something new are kept.
        if new := {each.object.uid for each in plan.expected} - self._seen:
            self._seen |= new
            self._outcome.decisions.append(plan)
        # A restore needs the journal too: it names the cluster, and what is lost.
        return failure or (self._journal.failure if plan.saves or plan.losses else None)

    def _record(self, loss: Loss) -> None:
        if loss.key not in self._outcome.losses:
            self._outcome.losses[loss.key] = loss
            self._journal.lost(loss)

    def _record_missed(self) -> None:
        """Record as lost each object that was made and deleted during a wait, with no backup."""
        missed = self._backups.unsaved
        remains = read_back(self._cluster.view(), missed)
        for target in missed:
            if target.uid not in remains.present:
                message = "it went during a wait, and its backup failed"
                self._record(Loss(target.ref, message, Extent.WHOLE))

    def _saver(self, planner: Planner[D], rejections: Rejections) -> Callable[[], None]:
        """Return a function that saves new objects now and then, to be called during a wait.

        An object that is made for one of a wave's objects goes with it, before the next decision.
        """
        due = clock.monotonic() + _LEAST_PAUSE

        def save_if_due() -> None:
            nonlocal due
            if (began := clock.monotonic()) >= due:
                with contextlib.suppress(KstaleError):
                    self._save(planner(self._cluster.view(), rejections))
                cost = clock.monotonic() - began
                due = clock.monotonic() + max(_LEAST_PAUSE, _PAUSE_PER_COST * cost)

        return save_if_due

    def _send_up_to_a_gate(
        self, plan: Plan[D], steps: list[Step], meanwhile: Callable[[], None]
    ) -> str | None:
        """Send waves until all are sent or one has been awaited. Return why it stopped, if so."""
        for wave in sorted({step.wave for step in steps} | plan.gates.keys()):
            if plan.stops_at_failure and self._runner.has_failed:
                return _AFTER_A_FAILURE if self._pending else None
            own = [step for step in steps if step.wave == wave]
            self._runner.send(own, len(self._outcome.plan.steps))
            if wave in plan.gates:
                if self._runner.has_failed:
                    return _AFTER_A_FAILURE
                if reason := self._runner.why_closed(plan.gates[wave], meanwhile):
                    self._outcome.shut_gate = plan.gates[wave]
                return reason
        return None
