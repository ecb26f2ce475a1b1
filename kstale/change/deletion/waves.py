"""Ordering a delete in waves, so that finalizers can finish.

If an operator goes before its resources, nobody is left to remove their finalizers. So each object
goes before whatever it needs in order to go. Waves only reorder what would be deleted anyway.
"""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from kstale.change.deletion.dependencies import Dependencies
from kstale.model.objects import Object
from kstale.model.resources import CONTAINERS, DEFINITIONS, NAMESPACES, is_under, product_domain
from kstale.model.support.cycles import find_cycles

_HOLDING = ("mounts", "binds", "claims", "retains", "stored-in")


class Wave(Struct, frozen=True):
    deletes: tuple[Object, ...]
    awaited: tuple[Object, ...]
    """What must be gone before the next wave is sent."""


class Precedence(Struct, frozen=True):
    waves: list[Wave]
    """Those that come before the deletes that were asked for."""
    needs: Mapping[str, Sequence[Object]]
    """By UID, for each object that has to go early: what it would otherwise lose."""
    unplaced: list[Object]
    """Those of them that no wave can take, as it is not certain that they go."""
    owned: Mapping[str, Sequence[Object]]
    """By UID: what an object needs and owns. Only a foreground delete takes that too early."""


class _Needs(NamedTuple):
    needs: Mapping[str, Sequence[Object]]
    owned: Mapping[str, Sequence[Object]]
    supports: Mapping[str, set[str]]
    """By UID: the objects whose delete would take along something that it needs."""


def find_precedence(
    dependencies: Dependencies,
    named: Collection[str],
    certain: Collection[str],
    orphaning: Collection[str],
) -> Precedence:
    """Work out the early waves.

    `certain` has the UIDs that are sure to go, and `orphaning` those that leave their dependents.
    """
    doomed = dependencies.doomed
    needs, owned, supports = _find_needs(dependencies, named)
    ranks = _ranks(supports)
    waves, taken = [], set[str]()
    for rank in sorted({*ranks.values()}):
        members = [doomed[uid] for uid in needs if ranks[uid] == rank and uid in certain]
        later = [uid for uid in needs if ranks[uid] > rank]
        kept = {*later}.union(*(supports[uid] for uid in needs if ranks[uid] >= rank))
        free = {
            uid for uid in certain if uid not in kept and doomed[uid].resource not in CONTAINERS
        }
        companions = [
            companion for companion in _companions(dependencies, members) if companion.uid in free
        ]
        tops = _tops([*members, *companions], doomed, free - {*orphaning})
        waves.append(_wave(tops, members, taken))
    # Each backend goes after its configuration, or requests fail in between.
    callers = {backend.link.source.uid: backend.link.source for backend in dependencies.backends}
    configurations = [
        obj for uid, obj in callers.items() if uid in certain and obj.resource != DEFINITIONS
    ]
    waves.append(_wave(configurations, configurations, taken))
    unplaced = [doomed[uid] for uid in needs if uid not in certain]
    return Precedence([wave for wave in waves if wave.awaited], needs, unplaced, owned)


def _find_needs(dependencies: Dependencies, named: Collection[str]) -> _Needs:
    doomed, ownership = dependencies.doomed, dependencies.ownership
    containers = {
        (obj.resource, obj.name): obj for obj in doomed.values() if obj.resource in CONTAINERS
    }

    def around(obj: Object) -> list[Object]:
        places = ((NAMESPACES, obj.namespace or ""), (DEFINITIONS, obj.resource.name))
        return [containers[place] for place in places if place in containers]

    @functools.cache
    def owners_of(uid: str) -> set[str]:
        return {ancestor.uid for ancestor in ownership.ancestors([doomed[uid]])}

    needs: dict[str, list[Object]] = {}
    owned: dict[str, list[Object]] = {}
    for uid, other in doomed.items():
        for need in dependencies.needs_of(other):
            if need.uid == uid or other in around(need):
                continue  # No order keeps it for longer.
            if uid in owners_of(need.uid):
                owned.setdefault(uid, []).append(need)
                if need.uid not in named and not around(need):
                    continue  # It only goes once its owner has.
            needs.setdefault(uid, []).append(need)
    supports = {
        uid: {obj.uid for need in found for obj in around(need)}.union(
            *(owners_of(need.uid) for need in found)
        )
        for uid, found in needs.items()
    }
    return _Needs(needs, owned, supports)


def _wave(deletes: Iterable[Object], awaited: Sequence[Object], taken: set[str]) -> Wave:
    new = sorted((obj for obj in deletes if obj.uid not in taken), key=lambda obj: obj.order)
    taken.update(obj.uid for obj in new)
    return Wave(tuple(new), tuple({obj.uid: obj for obj in (*new, *awaited)}.values()))


def _ranks(supports: Mapping[str, Collection[str]]) -> dict[str, int]:
    """Give each object a wave number, lower than that of everything that it depends on.

    So an operator's resources go before the resource through which another operator installed it.
    """
    ranks = dict.fromkeys(supports, 0)
    edges = [(uid, other) for uid in supports for other in supports[uid] if other in supports]
    cycles = find_cycles(
        supports, lambda uid: [owner for owner in supports[uid] if owner in supports]
    )
    cycle_of = {uid: cycle[0] for cycle in cycles for uid in cycle}
    # No order helps those that need one another, so they go together.
    changed = True
    while changed:
        changed = False
        for uid, other in edges:
            step = cycle_of.get(uid, uid) != cycle_of.get(other, other)
            if ranks[other] < ranks[uid] + step:
                ranks[other], changed = ranks[uid] + step, True
    return ranks


def _companions(dependencies: Dependencies, members: Sequence[Object]) -> list[Object]:
    """Return the other objects that these objects' finalizers may wait for.

    Those are the same product's objects that have a finalizer or that name one of these, as a
    Gateway names its class, and whatever mounts or binds one of these. The product's other objects
    go later, since they may be settings that a clean-up reads.
    """
    groups = {obj.resource.group for obj in members if not obj.resource.built_in}
    products = {product_domain(group) or group for group in groups}
    siblings = [
        obj
        for obj in dependencies.doomed.values()
        if not obj.resource.built_in
        and any(is_under(obj.resource.group, product) for product in products)
    ]
    found = [sibling for sibling in siblings if sibling.finalizers]
    if others := [sibling for sibling in siblings if not sibling.finalizers]:
        names = {obj.name for obj in members}
        read = set[str]().union(*map(dependencies.words_in_spec, members))
        found += (
            obj
            for obj in others
            if obj.name not in read and names & dependencies.words_in_spec(obj)
        )
    seen, pending = {obj.uid for obj in members}, list(members)
    while pending:
        for link in dependencies.links.into(pending.pop()):
            if link.verb in _HOLDING and link.source.uid not in seen:
                seen.add(link.source.uid)
                found.append(link.source)
                pending.append(link.source)
    return found


def _tops(
    starts: Iterable[Object], doomed: Mapping[str, Object], free: Collection[str]
) -> list[Object]:
    """Return the topmost owners that go too. An owner that stayed would make its object again."""
    tops, seen, pending = [], set(), list(starts)
    while pending:
        obj = pending.pop()
        if obj.uid in seen:
            continue
        seen.add(obj.uid)
        pending += [doomed[owner.uid] for owner in obj.owners if owner.uid in free]
        if not obj.owners or any(owner.uid not in free for owner in obj.owners):
            tops.append(obj)
    # A cycle of owners has no top.
    cycles = find_cycles(
        seen, lambda uid: [owner.uid for owner in doomed[uid].owners if owner.uid in seen]
    )
    return list(
        {
            other.uid: other
            for other in (*tops, *(doomed[member_uid] for cycle in cycles for member_uid in cycle))
        }.values()
    )
