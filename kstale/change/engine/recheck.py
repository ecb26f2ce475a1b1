"""Holding a confirmed plan against the one that fresh reads give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from kstale.change.engine.plan import Expectation, Plan, Result, Step, StepId, StepResult
from kstale.cluster.view import View
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.resources import PODS
from kstale.model.risks import Risk
from kstale.support.wording import listing

D = TypeVar("D")


@dataclass(frozen=True)
class Recheck:
    steps: list[Step]
    """Those to make: confirmed, and planned again."""
    settled: dict[StepId, StepResult]
    """The confirmed steps that are not to be made after all."""
    expected: list[Expectation]

    def objection(self, confirmed: Sequence[Step]) -> str | None:
        """Why one of these is no longer to be made, if one is not."""
        targets = {step.id: step.target for step in confirmed}
        undone = (pair for pair in self.settled.items() if pair[1].result is not Result.DONE)
        return next((f"for {targets[step]}, {found.detail}" for step, found in undone), None)


def recheck(view: View, confirmed: Plan[D], fresh: Plan[D], *, asked: bool) -> Recheck:
    """`view` is the fresh plan's. With --yes nobody weighed gaps or casualties: both may grow."""
    again = {step.id: step for step in fresh.steps}
    dropped = view.current([step.target for step in confirmed.steps if step.id not in again])
    known = {gap.resource for gap in confirmed.gaps}
    blind = listing(sorted({gap.resource for gap in fresh.gaps} - known))
    growth = _growth(confirmed, fresh, asked)
    # Its gate could never open, as nobody has agreed to delete what it waits for.
    agreed = {step.id for step in confirmed.steps}
    if unforeseen := [
        str(s.target) for s in fresh.steps if s.wave in fresh.gates and s.id not in agreed
    ]:
        growth = growth or f"{listing(unforeseen)} would now have to go first"
    steps, settled = [], {}
    for step in confirmed.steps:
        now = again.get(step.id)
        if now is None and step.only_reorders and not (fresh.refusals or blind or growth):
            settled[step.id] = StepResult(Result.DONE, "it no longer had to go first")
        elif now is None:
            uid = step.target.uid
            settled[step.id] = _why_dropped(dropped[uid], fresh.refusals.get(uid), blind)
        elif reason := _difference(step, now, asked) or growth:
            settled[step.id] = StepResult(Result.WITHDRAWN, reason)
        elif blind and asked:
            settled[step.id] = StepResult(Result.SKIPPED, f"{blind} can no longer be read")
        else:
            # Losing sight of a prerequisite does not meet it.
            awaits = {each.uid: each for each in (*step.awaits, *now.awaits)}
            steps.append(replace(now, needs=step.needs | now.needs, awaits=tuple(awaits.values())))
    if confirmed.stops_at_failure and any(r.result is not Result.DONE for r in settled.values()):
        reason = "another of the changes is no longer planned"
        settled |= {step.id: StepResult(Result.WITHDRAWN, reason) for step in steps}
        steps = []
    return Recheck(steps, settled, _expected(confirmed, fresh))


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


def _difference(confirmed: Step, now: Step, asked: bool) -> str | None:
    if not confirmed.write.covers(now.write):
        return "what holds it has changed"
    accepted = set(map(_harm, confirmed.risks))
    new = [each for each in now.risks if _harm(each) not in accepted]
    if risks := [each for each in new if asked or not each.is_advisory]:
        risk = min(risks, key=str)
        return f"there is a new risk with {risk.object}: {risk.message}"
    return None


def _harm(risk: Risk) -> Risk:
    """Bare Pods come and go, as a CI runner's do. Their need of one object is one risk."""
    if (risk.reason, risk.object.kind) != ("InUse", PODS.kind):
        return risk
    return replace(risk, object=replace(risk.object, name="", uid=None))


def _growth(confirmed: Plan[D], fresh: Plan[D], asked: bool) -> str | None:
    shown = {expectation.object.uid for expectation in confirmed.expected}
    promised = {each.uid for each in confirmed.staying}
    more = [
        ref for ref in fresh.casualties if ref.uid in promised or (asked and ref.uid not in shown)
    ]
    return f"{listing(sorted(map(str, more)))} would now go too" if more else None


def _expected(confirmed: Plan[D], fresh: Plan[D]) -> list[Expectation]:
    """What the fresh plan lost sight of may still be going, so it is followed too."""
    placed = {each.object.uid for each in fresh.expected} | {each.uid for each in fresh.staying}
    unseen = (each for each in confirmed.expected if each.object.uid not in placed)
    return [*fresh.expected, *(replace(each, certain=False) for each in unseen)]
