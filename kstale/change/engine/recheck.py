"""Comparing a confirmed plan with the one that fresh reads give.

A write does what its preview said, or it stops. So a step is withdrawn if it has gained a risk, if
more would go or be lost than was shown, or if less can be read than for the preview.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from kstale.change.engine.plan import Expectation, Plan, Result, Step, StepId, StepResult
from kstale.cluster.view import View
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.resources import PODS
from kstale.model.risks import Risk
from kstale.model.support.wording import listing

D = TypeVar("D")


@dataclass(frozen=True)
class Recheck:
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


def recheck(view: View, confirmed: Plan[D], fresh: Plan[D]) -> Recheck:
    """Decide which confirmed steps still hold. `view` is the one that `fresh` was planned on."""
    again = {step.id: step for step in fresh.steps}
    dropped = view.current([step.target for step in confirmed.steps if step.id not in again])
    blind = listing(_no_longer_readable(view, confirmed, fresh))
    growth = _growth(confirmed, fresh)
    # Its gate could never open, as nobody has agreed to delete what it waits for.
    agreed = {step.id for step in confirmed.steps}
    if unforeseen := [
        str(s.target) for s in fresh.steps if s.wave in fresh.gates and s.id not in agreed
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
            # Losing sight of a prerequisite does not meet it.
            awaits = {each.uid: each for each in (*step.awaits, *now.awaits)}
            steps.append(replace(now, needs=step.needs | now.needs, awaits=tuple(awaits.values())))
    if confirmed.stops_at_failure and any(r.result is not Result.DONE for r in settled.values()):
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
    for shown in (*(each.object for each in confirmed.expected), *confirmed.saves):
        places = {(shown.resource.name, shown.namespace), (shown.resource.name, None)}
        if shown.uid not in view.index.objects and places & failing:
            types.add(shown.resource.name)
    return sorted(types)


def _growth(confirmed: Plan[D], fresh: Plan[D]) -> str | None:
    """Say what would go, or be lost for good, that the preview did not show."""
    shown = {each.object.uid for each in confirmed.expected}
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
    placed = {each.object.uid for each in fresh.expected} | {each.uid for each in fresh.staying}
    unseen = (each for each in confirmed.expected if each.object.uid not in placed)
    return [*fresh.expected, *(replace(each, certain=False) for each in unseen)]
