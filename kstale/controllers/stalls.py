"""What is known about an operator that leaves work undone. `lag` names the cause from this."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from kstale.cluster.view import View
from kstale.controllers import unattended
from kstale.controllers.confinement import Confinement, confinement_of
from kstale.controllers.progress.history import history_of
from kstale.controllers.progress.work import Work
from kstale.controllers.rights import Grant, Rights
from kstale.model.controllers import Controller
from kstale.model.limits import ROUNDING
from kstale.model.objects import Ref
from kstale.model.resources import EVENTS, LEASES, SECRETS, Resource

_TO_FOLLOW = ("list", "watch")
# Operators write these, or get single ones, and seldom keep a cache of them.
_SELDOM_WATCHED = (EVENTS.plural, LEASES.plural, SECRETS.plural)


class MissingRight(NamedTuple):
    verb: str
    resource: Resource
    subresource: str
    namespace: str | None
    role: Ref
    """The role that is most likely meant to have it."""

    def __str__(self) -> str:
        what = f"the {self.subresource} of " if self.subresource else ""
        return f"{self.verb} {what}{self.resource.name}"


class Queues(NamedTuple):
    """What an operator's metrics show of all its work queues together."""

    waiting: int
    longest_running: float
    waits_for_its_writes: bool = False
    """Whether its reads block until its cache has its own writes, which looks like a hang."""


class Stall(Struct, eq=False):
    controller: Controller
    works: Sequence[Work]
    """Oldest first."""
    now: float
    """When they were last seen to wait."""
    has_answered_any: bool = True
    """Whether any object of the types that wait has ever been answered."""
    has_answered_later: bool = False
    """Whether it has answered a later change to each type whose changes wait."""
    has_worked_since: bool = False
    """Whether it has written to any object of the types that wait, since the oldest began to."""
    restarted: float | None = None
    """When it last started, if that was after the oldest work began to wait."""
    missing: MissingRight | None = None
    """A right without which it cannot do this work."""
    unwatchable: Sequence[MissingRight] = ()
    """The other types that it has to do with and may not list. It may or may not watch them."""
    confinement: Confinement | None = None
    """Set if the oldest work is in a namespace that it does not serve."""
    queues: Queues | None = None
    """Filled in later, by whoever can reach its metrics."""


def stall_of(view: View, controller: Controller, works: Sequence[Work]) -> Stall:
    """Gather what the cluster shows of an operator that ignores this work."""
    histories = {work.object.resource: history_of(view, work.object.resource) for work in works}
    began, started = works[0].since, unattended.started_at(view, controller)

    def has_moved_on(work: Work) -> bool:
        if work.child:
            return bool(work.since) and work.child.last_followed >= work.since + ROUNDING
        return histories[work.object.resource].has_answered_since(work.since)

    oldest = {work.watched: work for work in reversed(works)}.values()
    last_answer = max(history.last_answer for history in histories.values())
    grants = _grants_of(view, controller)
    confinement = None
    if not controller.is_broken:
        confinement = confinement_of(view, works[0].object, began or view.now())
    return Stall(
        controller,
        works,
        view.now(),
        has_answered_any=any(history.answered for history in histories.values()),
        has_answered_later=all(map(has_moved_on, oldest)),
        has_worked_since=bool(began) and last_answer > max(began, started) + ROUNDING,
        restarted=started if began and started > began + ROUNDING else None,
        missing=next((right for work in oldest for right in _lacks_for(grants, work)), None),
        unwatchable=list(_unwatchable(view, grants, works[0])),
        confinement=confinement,
    )


def _grants_of(view: View, controller: Controller) -> list[Grant]:
    """Return an operator's grants, or none if they cannot all be read."""
    rights = view.shared(Rights)
    if controller.workload is None or not rights.saw_all:
        return []
    return rights.grants_to(controller.workload.account)


def _lacks_for(grants: Sequence[Grant], work: Work) -> Iterator[MissingRight]:
    """Yield the rights that an operator needs for this work, and does not have."""
    own, namespace = work.object.resource, work.object.namespace
    roles = [grant.role for grant in grants if grant.reaches(namespace)]
    # With no role for the type at all, it has credentials that RBAC does not show.
    if (main := max(roles, key=lambda role: role.access_to(own), default=None)) is None:
        return
    if not main.access_to(own):
        return
    for verb in _TO_FOLLOW:
        if not any(role.allows(verb, work.watched) for role in roles):
            yield MissingRight(verb, work.watched, "", namespace, main.ref)
    # kopf records its work in an annotation, and may never write a status.
    needs_status = own.status_subresource and not work.handled
    if needs_status and not any(role.lets_write(own, "/status") for role in roles):
        yield MissingRight("update", own, "status", namespace, main.ref)


def _unwatchable(view: View, grants: Sequence[Grant], work: Work) -> Iterator[MissingRight]:
    """Yield the types of an operator's API group, or that it may create, that it may not list."""
    own, roles = work.object.resource, [grant.role for grant in grants]
    if (main := max(roles, key=lambda role: role.access_to(own), default=None)) is None:
        return
    for kind in view.resources.preferred:
        if not kind.stored or kind.plural in _SELDOM_WATCHED:
            continue
        if kind.group == own.group or any(role.allows("create", kind) for role in roles):
            lacking = (v for v in _TO_FOLLOW if not any(role.allows(v, kind) for role in roles))
            if verb := next(lacking, None):
                yield MissingRight(verb, kind, "", None, main.ref)
