"""Carrying out a plan that the user has confirmed, for as long as fresh reads agree with it.

The cluster can change while the user reads the preview, and while a wave is awaited. So the run
reads, decides and saves again before its first write, and after each wait. Whatever would have
stopped it the first time stops it then too.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from kstale.change.engine.backups import Backups
from kstale.change.engine.outcome import Options, Outcome, read_back
from kstale.change.engine.plan import (
    Expectation,
    Plan,
    Planner,
    Rejections,
    Result,
    Step,
    StepId,
    StepResult,
)
from kstale.change.engine.recording import Journal
from kstale.change.engine.runner import StepRunner
from kstale.change.journal import RunFolder
from kstale.cluster.connection import Cluster
from kstale.cluster.view import View
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.resources import PODS
from kstale.model.risks import Extent, Loss, Risk
from kstale.model.support.clock import clock
from kstale.model.support.errors import KstaleError, RefusedError
from kstale.model.support.wording import listing

D = TypeVar("D")
_AFTER_A_FAILURE = "a change that had to come first was not made"
# The pause between two readings during a wait. It is longer if they are slow, so that reading takes
# at most a fifth of the time.
_LEAST_PAUSE, _PAUSE_PER_COST = 2.0, 4


class Recheck(Struct, frozen=True):
    steps: list[Step]
    """Those to make: confirmed, and planned again."""
    settled: dict[StepId, StepResult]
    """The confirmed steps that are not to be made after all."""
    expected: list[Expectation]
    obstacle: str | None
    """What stands in the way of every step."""

    def objection(self, confirmed: Sequence[Step]) -> str | None:
        """Say why a confirmed step will not be made, if there is such a step."""
        targets = {step.id: step.target for step in confirmed}
        for step, settled in self.settled.items():
            if settled.result is not Result.DONE:
                is_general = settled.detail == self.obstacle
                return self.obstacle if is_general else f"for {targets[step]}, {settled.detail}"
        return None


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
            expected = {
                expectation.object.uid: expectation
                for expectation in (*outcome.expected, *decided.expected)
            }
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
        if new := {expectation.object.uid for expectation in plan.expected} - self._seen:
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


# Comparing a confirmed plan with the one that fresh reads give.
#
# A write does what its preview said, or it stops. So a step is withdrawn if it has gained a risk,
# if more would go or be lost than was shown, or if less can be read than for the preview.


def recheck(view: View, confirmed: Plan[D], fresh: Plan[D]) -> Recheck:
    """Decide which confirmed steps still hold. `view` is the one that `fresh` was planned on."""
    again = {step.id: step for step in fresh.steps}
    dropped = view.current([step.target for step in confirmed.steps if step.id not in again])
    blind = listing(_no_longer_readable(view, confirmed, fresh))
    growth = _growth(confirmed, fresh)
    # If the new plan first deletes something that the user did not confirm, the wait would never
    # end. So the steps are withdrawn.
    agreed = {step.id for step in confirmed.steps}
    if unforeseen := [
        str(step.target)
        for step in fresh.steps
        if step.wave in fresh.gates and step.id not in agreed
    ]:
        growth = growth or f"{listing(unforeseen)} would now have to go first"
    obstacle = fresh.refusal or (f"{blind} can no longer be read" if blind else growth)
    steps, settled = [], {}
    for step in confirmed.steps:
        now = again.get(step.id)
        if now is None and step.only_reorders and not obstacle:
            settled[step.id] = StepResult(Result.DONE, "it no longer had to go first")
        elif now is None:
            uid = step.target.uid
            settled[step.id] = _why_dropped(
                dropped[uid], fresh.refusal or fresh.refusals.get(uid), blind
            )
        elif reason := _difference(step, now):
            settled[step.id] = StepResult(Result.WITHDRAWN, reason)
        elif blind:
            settled[step.id] = StepResult(Result.SKIPPED, f"{blind} can no longer be read")
        elif growth:
            settled[step.id] = StepResult(Result.WITHDRAWN, growth)
        else:
            # Keep the confirmed step's prerequisites, even if the new plan no longer sees them.
            awaits = {obj.uid: obj for obj in (*step.awaits, *now.awaits)}
            steps.append(replace(now, needs=step.needs | now.needs, awaits=tuple(awaits.values())))
    if confirmed.stops_at_failure and any(
        result.result is not Result.DONE for result in settled.values()
    ):
        reason = "another of the changes is no longer planned"
        settled |= {step.id: StepResult(Result.WITHDRAWN, reason) for step in steps}
        steps = []
    return Recheck(steps, settled, _expected(confirmed, fresh), obstacle)


def _why_dropped(target: Object | Missing | Gap, refusal: str | None, blind: str) -> StepResult:
    if isinstance(target, Gap):
        return StepResult(Result.SKIPPED, f"it could not be read again: {target.message}")
    if refusal:
        return StepResult(Result.WITHDRAWN, refusal)
    if isinstance(target, Missing):
        return StepResult(Result.DONE, "it had gone by itself")
    if blind:
        return StepResult(Result.SKIPPED, f"{blind} can no longer be read")
    return StepResult(Result.WITHDRAWN, "what holds it has changed")


def _difference(confirmed: Step, now: Step) -> str | None:
    if not confirmed.write.covers(now.write):
        return "what holds it has changed"
    accepted = set(map(_harm, confirmed.risks))
    if risks := [risk for risk in now.risks if _harm(risk) not in accepted]:
        risk = min(risks, key=str)
        return f"there is a new risk with {risk.object}: {risk.message}"
    return None


def _harm(risk: Risk) -> Risk:
    """Return a risk in the form in which it is compared with the confirmed ones.

    Bare Pods come and go, as a CI runner's do, so all that need one object count as one risk.
    """
    if (risk.reason, risk.object.kind) != ("InUse", PODS.kind):
        return risk
    return replace(risk, object=replace(risk.object, name="", uid=None))


def _no_longer_readable(view: View, confirmed: Plan[D], fresh: Plan[D]) -> list[str]:
    """Return the types that fail now, though the preview could read them."""
    types = {gap.resource for gap in fresh.gaps} - {gap.resource for gap in confirmed.gaps}
    # A type that the preview could not read in one place may have failed in another since.
    failing = {(gap.resource, gap.namespace) for gap in fresh.gaps}
    failing -= {(gap.resource, gap.namespace) for gap in confirmed.gaps}
    for shown in (*(expectation.object for expectation in confirmed.expected), *confirmed.saves):
        places = {(shown.resource.name, shown.namespace), (shown.resource.name, None)}
        if shown.uid not in view.index.objects and places & failing:
            types.add(shown.resource.name)
    return sorted(types)


def _growth(confirmed: Plan[D], fresh: Plan[D]) -> str | None:
    """Say what would go, or be lost for good, that the preview did not show."""
    shown = {expectation.object.uid for expectation in confirmed.expected}
    shown |= {ref.uid for ref in confirmed.casualties if ref.uid}
    if more := [str(ref) for ref in fresh.casualties if ref.uid not in shown]:
        return f"{listing(sorted(more))} would now go too"
    named = {loss.key for loss in confirmed.losses}
    for loss in fresh.losses:
        if loss.is_for_good and loss.key not in named:
            return f"{loss.object} would now be lost: {loss.message}"
    return None


def _expected(confirmed: Plan[D], fresh: Plan[D]) -> list[Expectation]:
    """Return what to wait for, including what the new reading could no longer see."""
    placed = {expectation.object.uid for expectation in fresh.expected} | {
        obj.uid for obj in fresh.staying
    }
    unseen = (
        expectation for expectation in confirmed.expected if expectation.object.uid not in placed
    )
    return [*fresh.expected, *(replace(expectation, certain=False) for expectation in unseen)]
