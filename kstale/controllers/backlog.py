"""Finding the work that an operator ignores: it stays unanswered for the whole threshold.

`unattended.py` says what waits on one reading. This reads again until each wait has ended or has
lasted, and sets aside those that have an innocent reason.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, field

from kstale.cluster.view import View
from kstale.controllers import routing, unattended
from kstale.controllers.progress.missed import Search
from kstale.controllers.progress.work import (
    Patience,
    Verb,
    Work,
)
from kstale.controllers.unattended import Waiting
from kstale.model.controllers import ControllerState
from kstale.model.gaps import Gap
from kstale.model.limits import LATE
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.model.support.parallel import in_parallel

# A clean-up may write nothing until it is done, so a deletion gets this many thresholds.
_THRESHOLDS_FOR_A_DELETION = 2
_LONGEST_EXCUSE_TO_OUTWAIT = 10
_FEW_NAMESPACES = 3
FOR_ANOTHER = "it may be meant for another controller"


def _doubt_about(view: View, waiting: Waiting, threshold: float) -> str | None:
    """Return why this work alone does not show that its operator is at fault, or None."""
    work, controller = waiting
    if controller.is_broken or controller.state is ControllerState.ABSENT:
        return None
    if work.verb is Verb.CREATED and routing.may_be_for_another(view, work.object):
        return None if unattended.is_new_and_unserved(view, work) else FOR_ANOTHER
    return "its clean-up may be under way" if _left_to_clean_up(view, work, threshold) else None


def _left_to_clean_up(view: View, work: Work, threshold: float) -> float:
    """Return for how many more seconds a deletion may go on in silence. 0 for other work."""
    ends = work.since + _THRESHOLDS_FOR_A_DELETION * threshold
    return max(0, ends - view.now()) if work.verb is Verb.DELETED else 0


class Backlog(Struct):
    ignored: list[Waiting] = []
    """The work that stayed unanswered for the whole threshold, oldest first."""
    excused: list[tuple[Waiting, str]] = []
    """The work that waited as long, each with the reason why that is no fault."""
    waited: float = 0
    """How long they were seen to wait."""
    late_answers: Counter[Resource] = field(default_factory=Counter)
    """For each type, how many specs were observed only after a wait."""
    counted_for: float = 0
    """The seconds over which `late_answers` were counted."""
    gaps: list[Gap] = []


def find_ignored(view: View, searches: Sequence[Search], threshold: float) -> Backlog:
    """Find the work that stays unanswered for the whole threshold.

    A live cluster is read repeatedly. Only a dump is judged by its timestamps.
    """
    backlog, optional = Backlog(), view.shared(View.with_own_gaps)
    in_parallel(lambda search: view.bodies(search.resource, Summary, search.namespace), searches)
    waiting = [waiter for search in searches for waiter in unattended.all_waiting(view, search)]
    # An excuse that ends soon is waited out, so that one run gives the answer.
    soon = 0 if view.is_frozen else max(threshold, _LONGEST_EXCUSE_TO_OUTWAIT)
    unexcused = _without_excused(optional, waiting, soon, backlog)
    until_due = (
        max(excused_for, _left_to_clean_up(view, waiter.work, threshold))
        for waiter, excused_for in unexcused
    )
    patience = Patience(max(threshold, min(until_due, default=0)))
    waits = {patience.wait_of(waiter.work): waiter.work for waiter, _ in unexcused}
    lasting: list[Work] = []
    for reading in patience.readings(view, "Waiting for changes to be observed"):
        if reading is not view:
            again = _narrowed(searches, list(waits.values()))
            works = (work for search in again for work in unattended.work_in(reading, search, view))
            still = {patience.wait_of(work): work for work in works}
            if backlog.waited > LATE:
                ended = [work for wait, work in waits.items() if wait not in still]
                backlog.late_answers += _answered(reading, ended)
                backlog.counted_for += patience.waited - backlog.waited
            waits = {wait: still[wait] for wait in waits if wait in still}
        if view.is_frozen:
            lasting = [work for work in waits.values() if is_proven(view, work, threshold)]
        else:
            lasting = [work for wait, work in waits.items() if patience.has_run_out(wait)]
        backlog.waited = patience.waited
        backlog.gaps += reading.gaps
    # A controller may have begun to work on them meanwhile.
    unexcused = _without_excused(
        optional, unattended.due_and_unattended(reading, lasting), 0, backlog
    )
    _sort_out(reading, [waiter for waiter, _ in unexcused], threshold, backlog)
    return backlog


def _without_excused(
    view: View, waiting: Sequence[Waiting], within: float, backlog: Backlog
) -> list[tuple[Waiting, float]]:
    """Return the work whose excuse, if it has one, ends `within` so many seconds.

    Each comes with the seconds until then. Work that is excused for longer goes into the backlog.
    """
    unexcused = []
    for waiter in waiting:
        excuse = unattended.excuse_for(view, waiter)
        if excuse and excuse.seconds_left > within:
            backlog.excused.append((waiter, excuse.reason))
        else:
            unexcused.append((waiter, excuse.seconds_left if excuse else 0))
    return unexcused


def is_proven(view: View, work: Work, threshold: float) -> bool:
    """Tell whether timestamps alone prove that work has waited for the threshold.

    A parent and its child are in two lists, which a dump may have made at different times.
    """
    spread = view.time_spread if work.child else 0
    return bool(work.since) and work.is_overdue(view.now(), threshold + spread)


def _sort_out(view: View, waiting: Sequence[Waiting], threshold: float, backlog: Backlog) -> None:
    """File each piece of work in the backlog, as ignored or as excused.

    Work that may have an innocent reason is excused, unless the same operator surely ignores other
    work on the same type.
    """
    optional = view.shared(View.with_own_gaps)
    doubts = [(waiter, _doubt_about(optional, waiter, threshold)) for waiter in waiting]
    unserved = {
        (waiter.controller.object, waiter.work.watched) for waiter, doubt in doubts if not doubt
    }
    for waiter, doubt in doubts:
        if doubt and (waiter.controller.object, waiter.work.watched) not in unserved:
            backlog.excused.append((waiter, doubt))
        else:
            backlog.ignored.append(waiter)
    backlog.ignored.sort(key=lambda waiter: waiter.work.since or view.now())


def _narrowed(searches: Sequence[Search], works: Sequence[Work]) -> list[Search]:
    """Return the searches that cover this work, in its own namespaces if those are few."""
    narrowed: list[Search] = []
    for search in searches:
        places = {
            work.object.namespace for work in works if work.object.resource == search.resource
        }
        are_few = search.namespace is None and len(places) <= _FEW_NAMESPACES
        if places:
            narrowed += (
                [search._replace(namespace=place) for place in places] if are_few else [search]
            )
    return narrowed


def _answered(view: View, ended: Sequence[Work]) -> Counter[Resource]:
    """Count by type the specs that have been observed. Objects that were deleted do not count."""
    answers = Counter[Resource]()
    for work in (work for work in ended if work.verb in (Verb.CREATED, Verb.CHANGED)):
        target = work.object
        now = view.body(target.resource, Summary, target.namespace, target.name)
        if isinstance(now, Summary) and not now.metadata.deletion_timestamp:
            answers[target.resource] += 1
    return answers
