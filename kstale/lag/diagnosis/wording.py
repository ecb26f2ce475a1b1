"""The sentences and commands that several causes share."""

from collections.abc import Callable, Iterable, Sequence

from kstale.controllers.progress.outcomes import Wait
from kstale.controllers.progress.work import Work
from kstale.lag.measurements import Measurements
from kstale.model.findings import Remedy
from kstale.model.reports.lag import Evidence, Row
from kstale.model.resources import PODS
from kstale.model.support.clock import format_duration
from kstale.model.support.commands import Commands
from kstale.model.support.wording import count


def grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def longest_wait(rows: Sequence[Row]) -> str:
    return format_duration(max(row.lag_seconds or 0 for row in rows))


def types_of(rows: Sequence[Row], measured: Measurements) -> tuple[str, ...]:
    """Return the types whose changes were missed, and the types of the objects that wait.

    For an operator it is only the latter, as its stale cache of a child's type harms no child.
    """
    if works := _works_of(rows, measured):
        return tuple(dict.fromkeys(work.object.resource.name for work in works))
    subjects = (
        measured.outcomes[row].duty.subject.name for row in rows if row in measured.outcomes
    )
    return tuple(dict.fromkeys([*(row.type_name for row in rows), *subjects]))


def own_types_of(rows: Sequence[Row], measured: Measurements) -> tuple[str, ...]:
    """Like `types_of` but without Pods, since the other controllers of Pods are not affected."""
    return tuple(name for name in types_of(rows, measured) if name != PODS.name)


def waits_in(rows: Sequence[Row], measured: Measurements) -> list[Wait]:
    """Return one wait for each object, longest first.

    Waits within 2 s of the longest stay in the order of their rules.
    """
    outcomes = [outcome for row, outcome in measured.outcomes.items() if row in rows]
    waits = [wait for outcome in outcomes for wait in outcome.overdue or outcome.doubtful]
    longest = max((wait.seconds for wait in waits), default=0)
    waits.sort(key=lambda wait: 0 if wait.seconds > longest - 2 else longest - wait.seconds)
    return list({wait.object: wait for wait in reversed(waits)}.values())[::-1]


def _works_of(rows: Sequence[Row], measured: Measurements) -> list[Work]:
    """Return the work behind the rows about operators, oldest first and once for each object."""
    works = (
        work
        for row in rows
        if row in measured.stalls
        for work in measured.stalls[row].works
        if work.watched.name == row.type_name
    )
    distinct = {work.object.uid: work for work in works}
    return sorted(distinct.values(), key=lambda work: work.since or measured.now)


def number_waiting(rows: Sequence[Row], measured: Measurements) -> int:
    known = len(waits_in(rows, measured)) + len(_works_of(rows, measured))
    # A snapshot with no findings has only the rows.
    by_generation = (row for row in rows if row.evidence is Evidence.GENERATION)
    return known or sum(row.unseen_events or 0 for row in by_generation)


def examples(rows: Sequence[Row], measured: Measurements) -> list[str]:
    """Return sentences with one example that the user can check, and how many more there are."""
    waits, works = waits_in(rows, measured), _works_of(rows, measured)
    if not (waits or works):
        notes = (row.note for row in rows if row.evidence is Evidence.GENERATION)
        return [note for note in notes if note][:1]
    now = max((measured.stalls[row].now for row in rows if row in measured.stalls), default=0)
    sentences = [f"{waits[0] if waits else works[0].describe(now)}."]
    if not waits and (child := works[0].child) and child.usual_delay is not None:
        delay = format_duration(max(1, child.usual_delay))
        sentences.append(f"Its operator usually follows a {child.resource.kind} within {delay}.")
    if more := len(waits) + len(works) - 1:
        are_counts = all(wait.disagreement.truth_at for wait in waits)
        if are_counts and all(work.child for work in works):
            sentences.append(
                f"{count(more, 'more object has', 'more objects have')} a wrong status."
            )
        else:
            sentences.append(f"{count(more, 'more object waits', 'more objects wait')} for it too.")
    return sentences


def ways_to_check(rows: Sequence[Row], measured: Measurements) -> list[Remedy]:
    steps = []
    for wait in waits_in(rows, measured)[:1]:
        found = wait.disagreement
        for text, lookup in (
            ("To see it for yourself:", found.published_at),
            ("And what it should have counted:", found.truth_at),
        ):
            if lookup:
                command = measured.commands.kubectl(*lookup.words, namespace=lookup.namespace)
                steps.append(Remedy(text, (command,)))
    return steps


def pods_of(component: str, commands: Commands) -> str:
    words = ("get", "pods", "-l", f"component={component}", "-o", "wide")
    return commands.kubectl(*words, namespace="kube-system")


def restart(component: str, commands: Commands, lead: str = "Restart it") -> Remedy:
    return Remedy(
        f"{lead}, or on a managed cluster ask the provider to. Where it runs as Pods, this lists "
        "them:",
        (pods_of(component, commands),),
    )
