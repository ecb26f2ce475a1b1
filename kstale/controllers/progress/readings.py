"""Running the rules on one reading of a cluster, or on a dump.

On a live cluster one reading only shows what disagrees. `following.py` finds what stays so.
"""

from collections.abc import Iterable, Sequence

from kstale.cluster.view import View
from kstale.controllers.progress.activity import Activity
from kstale.controllers.progress.comparison import Comparison, Duty
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.outcomes import Outcome, Progress, Wait
from kstale.controllers.progress.rules import RULES, Rule
from kstale.model.gaps import Gap, Unreadable
from kstale.model.objects import Object
from kstale.model.resources import DAEMON_SETS, STATEFUL_SETS
from kstale.model.support.parallel import in_parallel

PROBE_LABEL = "kstale/probe"
"""Objects with this label are kstale's probes. They are timed separately, and not compared."""
Reading = dict[Duty, list[Comparison] | Gap]


def read(inventory: Inventory, rules: Sequence[Rule]) -> Reading:
    """Run the rules in parallel, so that their lists are from nearly the same moment."""

    def compare(rule: Rule) -> list[Comparison] | Gap:
        try:
            found = rule.compare(inventory)
            return [
                comparison
                for comparison in found
                if PROBE_LABEL not in (comparison.metadata.labels or {})
            ]
        except Unreadable as unlisted:
            return unlisted.gap

    found = in_parallel(compare, rules, len(rules))
    return {rule.duty: comparisons for rule, comparisons in zip(rules, found, strict=True)}


def first_reading(view: View) -> tuple[Progress, list[Comparison]]:
    """Run all the rules once, and return what was compared and all that disagrees.

    A rule that may not list all namespaces falls back on the current one.
    """
    reading, progress = read(Inventory(view), RULES), Progress(now=view.now())
    refused = [rule for rule in RULES if _is_forbidden(reading[rule.duty])]
    here = read(Inventory(view, [view.commands.namespace]), refused)
    if not all(isinstance(found, Gap) for found in here.values()):
        progress.only_in = view.commands.namespace
    disagreeing: list[Comparison] = []
    for duty, found in (reading | here).items():
        if isinstance(found, Gap):
            progress.unlisted.append(found)
        elif found:
            progress.outcomes[duty] = Outcome(duty, compared=len(found))
            note_answers(progress.outcomes[duty], found)
            disagreeing += (comparison for comparison in found if comparison.disagreement)
    return progress, disagreeing


def note_answers(outcome: Outcome, comparisons: Iterable[Comparison]) -> None:
    for comparison in comparisons:
        if comparison.answered:
            outcome.answered = max(comparison.answered, outcome.answered or 0)
        if comparison.reflects:
            outcome.reflections[comparison.metadata.uid] = comparison.reflects


def proven_in_dump(view: View, threshold: float) -> Progress:
    """Compare the statuses in a dump. Only timestamps can prove one overdue there."""
    progress, disagreeing = first_reading(view)
    for comparison in disagreeing:
        found = comparison.disagreement
        if found and found.since and found.is_proven_in_dump(progress.now, threshold):
            progress.outcomes[comparison.duty].overdue.append(
                Wait.of(comparison, progress.now - found.since)
            )
    for outcome in progress.outcomes.values():
        outcome.overdue.sort(key=lambda wait: -wait.seconds)
        outcome.overdue = without_refusals(view, outcome)
    return progress


def without_refusals(view: View, outcome: Outcome) -> list[Wait]:
    """Return the overdue waits, except those that a FailedCreate Event explains.

    A controller whose Pods are rejected can fail before it records the generation.
    """
    activity = view.with_own_gaps().shared(Activity)

    def is_refused(wait: Wait) -> bool:
        ref, since = wait.object, wait.disagreement.since
        target = Object(outcome.duty.subject, ref.namespace, ref.name, ref.uid or "")
        return activity.was_refused_since(target, since or view.now() - wait.seconds)

    if not outcome.duty.is_about_spec or outcome.duty.subject not in (STATEFUL_SETS, DAEMON_SETS):
        return outcome.overdue
    return [wait for wait in outcome.overdue if not is_refused(wait)]


def _is_forbidden(found: list[Comparison] | Gap) -> bool:
    return isinstance(found, Gap) and found.reason == "Forbidden"
