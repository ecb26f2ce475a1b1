"""Measuring operators by their objects alone, which takes no metrics and only the right to list.

Each operator gets a `status` row for each type that it is shown to follow: its own types, and those
of their children. `controllers/backlog.py` finds what waits.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from kstale.cluster.metrics.pods import PORTS, PodChoice
from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.controllers.backlog import FOR_ANOTHER, Backlog, find_ignored
from kstale.controllers.candidates import Question
from kstale.controllers.identify import identify
from kstale.controllers.progress import missed, specs
from kstale.controllers.progress.history import Answered, history_of
from kstale.controllers.progress.missed import Search
from kstale.controllers.progress.work import Verb, Work
from kstale.controllers.stalls import Stall, stall_of
from kstale.controllers.unattended import Waiting
from kstale.graph.ownership import Ownership
from kstale.lag.evidence.leases import check_operator_leases
from kstale.lag.settings import SIDE_BY_SIDE
from kstale.model.controllers import Controller
from kstale.model.documents import Document
from kstale.model.findings import Remedy
from kstale.model.gaps import Gap
from kstale.model.limits import NEW_FOR, ROUNDING
from kstale.model.objects import Object, Ref
from kstale.model.reports.lag import Evidence, Freshness, LagReport, Row
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.model.support.parallel import in_parallel
from kstale.model.support.wording import count, listing

CUSTOM_STATUS = "custom resource status"
# An answer that is older than this says nothing of the present.
_OLDEST_EVIDENCE = 3600
_QUIET = "There has been nothing to answer for over an hour."
_NO_OBJECTS = "There is no object with a status to compare."
_NO_GENERATION = "An object has been edited, and its status does not say which spec it is about."

Operator = Ref | str
"""An operator's workload or Lease. Where neither is in sight, the API group that it serves."""


class Operators(Struct):
    report: LagReport = field(default_factory=LagReport)
    rates: dict[str, float] = {}
    """For each type whose operator is late, how many objects it handles per second."""
    stalls: dict[Row, Stall] = {}
    """For each stale row, all that is known about its operator."""


def types_served_by(view: View, pods: Sequence[PodChoice]) -> list[Resource] | None:
    """Return the custom types served by the operators that --pod names.

    Return None if one of the Pods belongs to the control plane.
    """
    optional, workloads = view.with_own_gaps(), set()
    for choice in pods:
        place = (choice.namespace, choice.name)
        named = optional.body(choice.resource, Document, *place)
        component = named.labels.get("component") if isinstance(named, Document) else None
        if (component or choice.name).startswith(tuple(PORTS)):
            return None
        if isinstance(found := optional.object(choice.resource, *place), Object):
            workloads.add(Ownership(optional).workload_of(found).uid)
    installed = finder.controllers_serving(optional, finder.custom_types(view), only_installed=True)
    own = (
        type_
        for type_, controller in installed
        if controller.object and controller.object.uid in workloads
    )
    return list(dict.fromkeys(own))


def check_operators(
    view: View, custom: Sequence[Resource], threshold: float, is_empty: Callable[[Resource], bool]
) -> Operators:
    """Compare the objects of these types, and check their operators' Leases."""
    view, optional, found = view.with_own_gaps(), view.with_own_gaps(), Operators()
    installed = finder.controllers_serving(optional, custom, only_installed=True)
    # Check the Leases first: after the wait below, those in this View would look older than they
    # are.
    found.report.absorb(
        check_operator_leases(optional, [controller for _, controller in installed], threshold)
    )
    searches = _searches(view, _types_with_answers(view, custom, is_empty), found.report)
    backlog = find_ignored(view, searches, threshold)
    found.rates = {
        resource.name: answers / backlog.counted_for
        for resource, answers in backlog.late_answers.items()
    }
    rows = _agreeing_rows(view, optional, searches) | dict(_excused_rows(view, backlog))
    for operator, waiting in _by_operator(backlog.ignored).items():
        stall = stall_of(optional, waiting[0].controller, [waiter.work for waiter in waiting])
        stale = dict(_stale_rows(view, operator, stall, backlog.waited))
        rows |= stale
        found.stalls |= dict.fromkeys(stale.values(), stall)
    found.report.items += [*rows.values(), *_unmeasured_rows(installed, rows)]
    _note_what_was_unread(view, searches, backlog, found.report)
    return found


def _types_with_answers(
    view: View, custom: Sequence[Resource], is_empty: Callable[[Resource], bool]
) -> list[Resource]:
    """Return the types that have objects on which an operator can leave an answer."""
    empty = in_parallel(is_empty, custom, SIDE_BY_SIDE)
    used = [resource for resource, has_none in zip(custom, empty, strict=True) if not has_none]
    # kopf needs no status subresource, so its types can be recognized only from their objects.
    view.with_own_gaps().load([kind for kind in used if not kind.status_subresource], None)
    return [
        kind for kind in used if kind.status_subresource or specs.can_leave_specs_unseen(view, kind)
    ]


def _searches(view: View, types: Sequence[Resource], report: LagReport) -> list[Search]:
    """Search each type everywhere, or if it may not be listed there, in the current namespace."""
    optional = view.with_own_gaps()
    lists = in_parallel(lambda kind: optional.bodies(kind, Summary), types, SIDE_BY_SIDE)
    unread = {
        kind: listed for kind, listed in zip(types, lists, strict=True) if isinstance(listed, Gap)
    }
    if unread:
        names = listing(sorted(kind.name for kind in unread))
        report.not_tested(f"The objects of {names} could not be read everywhere.")
    whole = frozenset(types).difference(unread)
    local = frozenset(
        kind for kind, gap in unread.items() if gap.reason == "Forbidden" and kind.namespaced
    )
    return [
        *(Search(kind, None, whole) for kind in types if kind in whole),
        *(Search(kind, view.commands.namespace, local) for kind in types if kind in local),
    ]


def _note_what_was_unread(
    view: View, searches: Sequence[Search], backlog: Backlog, report: LagReport
) -> None:
    everywhere = [search for search in searches if search.namespace is None]
    failed = {gap.resource for gap in backlog.gaps} & {
        search.resource.name for search in everywhere
    }
    if failed and not view.is_frozen:
        report.not_tested(f"The objects of {listing(sorted(failed))} could not be read again.")
    if everywhere and (unread := missed.unread_child_types(view, everywhere[0])):
        names = listing(kind.name for kind in unread)
        report.not_tested(
            f"Operators were not compared with all their {names}, which could not be read."
        )


# The rows. Each is keyed by its operator, its type and its kind of evidence.


_Key = tuple[Operator, Resource, Evidence]


def _operator_of(controller: Controller, resource: Resource) -> Operator:
    return controller.object or resource.group


def _by_operator(waiting: Sequence[Waiting]) -> dict[Operator, list[Waiting]]:
    groups = defaultdict(list)
    for waiter in waiting:
        groups[_operator_of(waiter.controller, waiter.work.object.resource)].append(waiter)
    return groups


def _row(operator: Operator, watched: Resource, status: Freshness, note: str) -> Row:
    name = operator if isinstance(operator, str) else operator.name
    return Row(name, name, watched.group, watched.plural, status, Evidence.STATUS, note=note)


class _Tally(Struct):
    """The objects whose answers show that an operator has seen the changes to one type."""

    kinds: set[str] = set()
    objects: int = 0
    last_answer: float = 0
    has_unverified_edit: bool = False

    def add(self, resource: Resource, answered: Sequence[Answered]) -> None:
        self.kinds.add(resource.kind)
        self.objects += len(answered)
        self.last_answer = max(self.last_answer, *(last for _, last in answered))


def _agreeing_rows(view: View, optional: View, searches: Sequence[Search]) -> dict[_Key, Row]:
    """Return a row for all that was compared. Those of work that waits are replaced later."""
    tallies: dict[tuple[Operator, Resource], _Tally] = defaultdict(_Tally)
    for search in searches:
        resource, history = search.resource, history_of(view, search.resource)
        followed = missed.followed_children(view, search)
        for operator, answered in _by_working_operator(
            optional, resource, history.answered
        ).items():
            own = tallies[operator, resource]
            own.add(resource, answered)
            own.has_unverified_edit = any(
                one.identity.uid in history.unverifiable for one in answered
            )
            for watched, uids in followed.items():
                if parents := [one for one in answered if one.identity.uid in uids]:
                    tallies[operator, watched].add(resource, parents)
    return {
        (operator, watched, Evidence.STATUS): _agreeing_row(view.now(), operator, watched, tally)
        for (operator, watched), tally in tallies.items()
    }


def _by_working_operator(
    view: View, resource: Resource, answered: list[Answered]
) -> dict[Operator, list[Answered]]:
    """Group a type's objects by who answers them, leaving out the operators that are broken."""
    found = view.shared(identify, Question(resource))
    if not (found.candidates or found.leases):
        return {resource.group: answered} if answered else {}
    by_place: dict[str | None, list[Answered]] = defaultdict(list)
    for one in answered:
        by_place[one.identity.namespace if found.namespaces else None].append(one)
    groups: dict[Operator, list[Answered]] = defaultdict(list)
    for place, own in by_place.items():
        controller = finder.controller_of_type(view, resource, place)
        if not controller.is_broken:
            groups[_operator_of(controller, resource)] += own
    return groups


def _agreeing_row(now: float, operator: Operator, watched: Resource, tally: _Tally) -> Row:
    subjects = count(tally.objects, min(tally.kinds) if len(tally.kinds) == 1 else "object")
    is_one, age = tally.objects == 1, max(0, int(now - tally.last_answer))
    note = f"{subjects} {'agrees' if is_one else 'agree'} with the {watched.kind}s."
    if tally.kinds == {watched.kind}:
        note = f"{subjects} {'has' if is_one else 'have'} been answered."
    if tally.has_unverified_edit or age > _OLDEST_EVIDENCE:
        row = _row(
            operator, watched, Freshness.IDLE, _QUIET if age > _OLDEST_EVIDENCE else _NO_GENERATION
        )
    else:
        row = replace(
            _row(operator, watched, Freshness.FRESH, note), unseen_events=0, lag_seconds=0.0
        )
    return replace(
        row, compared=tally.objects, last_answer_seconds=age if tally.last_answer else None
    )


def _excused_rows(view: View, backlog: Backlog) -> Iterator[tuple[_Key, Row]]:
    alike = defaultdict(list)
    for (work, controller), excuse in backlog.excused:
        alike[_operator_of(controller, work.object.resource), work.watched].append((work, excuse))
    for (operator, watched), excused in alike.items():
        work, excuse = min(excused, key=lambda one: one[1] != FOR_ANOTHER)
        row = _row(operator, watched, Freshness.BEHIND, f"{work.describe(view.now())}; {excuse}.")
        # Nothing shows whether it is stale. After a day, the object is taken to be another's.
        if excuse == FOR_ANOTHER and not work.is_overdue(view.now(), NEW_FOR):
            advice = "Edit an object that it has answered. If it misses that too, it is stale."
            row = replace(row, status=Freshness.UNKNOWN, next=Remedy(advice))
        works = [work for work, _ in excused]
        yield (operator, watched, Evidence.STATUS), _with_waits(view, row, works, waited=0)


def _stale_rows(
    view: View, operator: Operator, stall: Stall, waited: float
) -> Iterator[tuple[_Key, Row]]:
    by_type = defaultdict(list)
    for work in stall.works:
        by_type[work.watched].append(work)
    for watched, works in by_type.items():
        row = _row(operator, watched, Freshness.STALE, f"{works[0].describe(view.now())}.")
        row = replace(row, controller=stall.controller)
        yield (operator, watched, Evidence.STATUS), _with_waits(view, row, works, waited)
        if edits := [work for work in works if work.verb is Verb.CHANGED]:
            first, kind = edits[0].object, watched.kind.lower()
            place = f" in {first.namespace}" if first.namespace else ""
            note = f"Its controller has not acted on the latest spec of {count(len(edits), kind)}, "
            note += f"such as {first.name}{place}."
            row = replace(row, source=CUSTOM_STATUS, evidence=Evidence.GENERATION, note=note)
            yield (operator, watched, Evidence.GENERATION), _with_waits(view, row, edits, waited)


def _with_waits(view: View, row: Row, works: Sequence[Work], waited: float) -> Row:
    """Fill in how many objects wait, and the longest wait that was seen or that a time proves."""
    began = _sure_start(view, works[0])
    lag = max(waited, view.now() - began - ROUNDING if began else 0)
    return replace(row, unseen_events=len(works), lag_seconds=round(lag, 3), lower_bound=True)


def _sure_start(view: View, work: Work) -> float | None:
    if work.verb is not Verb.CHANGED or view.is_frozen:
        return work.since
    target = work.object
    document = view.with_own_gaps().body(target.resource, Document, target.namespace, target.name)
    return specs.unseen_since(target, document) if isinstance(document, Document) else None


def _unmeasured_rows(
    installed: Sequence[tuple[Resource, Controller]], rows: dict[_Key, Row]
) -> list[Row]:
    """Return a row for each working operator that has no other."""
    measured = {operator for operator, _, _ in rows}
    others = {
        operator: resource
        for resource, controller in reversed(installed)
        if not controller.is_broken
        and (operator := _operator_of(controller, resource)) not in measured
    }
    return [_row(operator, kind, Freshness.IDLE, _NO_OBJECTS) for operator, kind in others.items()]
