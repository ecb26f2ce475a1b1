"""A model of the garbage collector and of its deletion policies. No I/O.

It works out every way in which each object can be deleted, whatever order the collector takes.
One pass goes from owners to dependents, and finds the deletion policies that each can get. Another
goes back, and finds the owners that are blocked. Each pass is linear.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from msgspec import Struct

from kstale.model.objects import FOREGROUND, ORPHAN, Object
from kstale.model.reports.delete import Fate, Policy
from kstale.model.resources import NAMESPACES
from kstale.model.support import cycles

# Both keep the work linear. Stopping early can only leave an outcome uncertain.
_REFINEMENTS = 6
_NEAREST_ANCESTORS = 32
_WORST_FIRST = list(Fate)


class Effect(StrEnum):
    """What a reference can look like when the collector comes to its holder."""

    SOLID = auto()
    WAITING = auto()
    DANGLING = auto()
    REMOVED = auto()
    UNRESOLVABLE = auto()


class Edge(NamedTuple):
    owner: str
    blocks: bool = False
    outside: frozenset[Effect] = frozenset()
    """Set where the reference's effect does not follow from its owner's fate."""


class Member(Struct, frozen=True):
    edges: Sequence[Edge] = ()
    own_policy: Policy = Policy.BACKGROUND
    """From an `orphan` or `foregroundDeletion` finalizer that it already has."""
    deleting: bool = False
    collected: bool = True


class Prediction(Struct):
    fates: dict[str, set[Fate]] = {}
    ways: dict[str, set[Policy]] = {}
    blocked_by: dict[str, str] = {}

    def worst(self, uid: str) -> Fate:
        return min(self.fates[uid], key=_WORST_FIRST.index)


def predict(
    members: Mapping[str, Member], roots: Mapping[str, Policy], held: Collection[str]
) -> Prediction:
    """Predict each object's fate. `roots` get a DELETE, and `held` objects stay in spite of one."""
    return _Model(members, roots, held).run()


class _Model:
    def __init__(
        self, members: Mapping[str, Member], roots: Mapping[str, Policy], held: Collection[str]
    ) -> None:
        self.members, self.held = members, held
        self.roots = {
            uid: member.own_policy for uid, member in members.items() if member.deleting
        } | dict(roots)
        self.dependents: dict[str, list[tuple[str, Edge]]] = defaultdict(list)
        for uid, member in members.items():
            for edge in member.edges if member.collected else ():
                if edge.owner in members:
                    self.dependents[edge.owner].append((uid, edge))
        self.ways: dict[str, set[Policy]] = {}
        self.survivals: dict[str, set[Fate]] = {}
        self.waiting_for_ever: set[str] = set()

    def run(self) -> Prediction:
        # An owner that waits for ever limits the policies that its other dependents can get.
        for _ in range(_REFINEMENTS):
            self._flow_down()
            must_stay, surely_blocked = self._flow_up(surely=True)
            if surely_blocked.keys() <= self.waiting_for_ever:
                break
            self.waiting_for_ever |= surely_blocked.keys()
        may_stay, blocked_by = self._flow_up(surely=False)
        prediction = Prediction(ways=self.ways, blocked_by=blocked_by)
        for uid, ways in self.ways.items():
            fates = prediction.fates[uid] = set(self.survivals[uid])
            if ways and uid in may_stay:
                fates.add(Fate.BLOCKED)
            if ways and uid not in must_stay:
                fates.add(Fate.DELETED)
        return prediction

    def _flow_down(self) -> None:
        """Decide each object after its owners.

        An object in a cycle never gets its turn in that order, but then it always has an owner that
        stays.
        """
        self.ways = {uid: set() for uid in self.members}
        self.survivals = {uid: {Fate.KEPT} for uid in self.members}
        owners_left = Counter(uid for pairs in self.dependents.values() for uid, _ in pairs)
        ready = deque(uid for uid in self.members if uid in self.roots or not owners_left[uid])
        decided = set(ready)
        while ready:
            uid = ready.popleft()
            self._decide(uid)
            for dependent, _ in self.dependents[uid]:
                owners_left[dependent] -= 1
                if not owners_left[dependent] and dependent not in decided:
                    decided.add(dependent)
                    ready.append(dependent)
        for uid in self.members.keys() - decided:
            self._decide(uid)

    def _decide(self, uid: str) -> None:
        member = self.members[uid]
        if uid in self.roots:
            self.ways[uid], self.survivals[uid] = {self.roots[uid]}, set()
            return
        if not (member.edges and member.collected):
            return
        effects = [self._effects(edge) for edge in member.edges]
        every = set().union(*effects)
        lasting = {Effect.SOLID, Effect.UNRESOLVABLE}
        if all(options - lasting for options in effects):
            if Effect.WAITING in every and self.dependents[uid]:
                self.ways[uid].add(Policy.FOREGROUND)
            if Effect.DANGLING in every or (Effect.WAITING in every and not self.dependents[uid]):
                self.ways[uid].add(member.own_policy)
        survivals = {Fate.ORPHANED} if Effect.REMOVED in every else set()
        if every & lasting and {Effect.REMOVED} not in effects:
            survivals.add(Fate.KEPT)
        self.survivals[uid] = survivals

    def _effects(self, edge: Edge) -> set[Effect]:
        effects = set(edge.outside)
        if edge.owner not in self.members:
            return effects
        ways = self.ways[edge.owner]
        if edge.outside:
            # Orphaning goes by UID, so it removes even a reference that cannot be resolved.
            if Policy.ORPHAN not in ways:
                return effects
            sure = ways == {Policy.ORPHAN} and not self.survivals[edge.owner]
            return {Effect.REMOVED} | (set() if sure else effects)
        # An owner that lingers without foregroundDeletion is as solid as a live one.
        afterwards = Effect.SOLID if edge.owner in self.held else Effect.DANGLING
        if self.survivals[edge.owner]:
            effects.add(Effect.SOLID)
        if Policy.BACKGROUND in ways:
            effects.add(afterwards)
        if Policy.ORPHAN in ways:
            effects.add(Effect.REMOVED)
        if Policy.FOREGROUND in ways:
            # The owner does not wait for a dependent that does not block it.
            waits = edge.blocks or edge.owner in self.waiting_for_ever
            effects |= {Effect.WAITING} if waits else {Effect.WAITING, afterwards}
        return effects

    def _flow_up(self, *, surely: bool) -> tuple[set[str], dict[str, str]]:
        """Return the objects that can stay though deleted, and a dependent that blocks each.

        With `surely`, return only those that must stay.
        """
        blocked_by: dict[str, str] = {}
        staying = {uid for uid in self.held if self.ways.get(uid)} | self._deadlocked(surely)

        def block(owner: str, dependent: str) -> None:
            ways = self.ways.get(owner, ())
            if ways == {Policy.FOREGROUND} if surely else Policy.FOREGROUND in ways:
                blocked_by.setdefault(owner, dependent)
                if owner not in staying:
                    staying.add(owner)
                    pending.append(owner)

        pending = list(staying)
        for uid, member in self.members.items():
            # The collector never touches such an object, so its references block for ever.
            ignored = any(Effect.UNRESOLVABLE in edge.outside for edge in member.edges)
            if ignored and member.collected and uid not in self.roots:
                for edge in member.edges:
                    if edge.blocks and not (surely and self.ways[uid]):
                        block(edge.owner, uid)
        while pending:
            uid = pending.pop()
            member = self.members[uid]
            for edge in member.edges if member.collected else ():
                if edge.blocks and (not surely or self._keeps_reference(uid, edge.owner)):
                    block(edge.owner, uid)
        return staying, blocked_by

    def _keeps_reference(self, uid: str, owner: str) -> bool:
        """Tell whether an object is sure to be deleted while it still refers to this owner."""
        if self.members[uid].deleting:
            return True
        if uid in self.roots:
            return False  # Its DELETE races with the collector.
        # With several owners, one reference can be patched out while another is still solid.
        others = {edge.owner for edge in self.members[uid].edges} - {owner}
        # The collector unblocks an object that has a dependent deleting in the foreground.
        unblocked = any(
            self.roots.get(child) is Policy.FOREGROUND for child, _ in self.dependents[uid]
        )
        return not (
            self.survivals[uid] or unblocked or (others and others - self._deleted_before(owner))
        )

    def _deleted_before(self, uid: str) -> set[str]:
        """Return an object's nearest ancestors, which must all be deleted before it can be."""
        found, pending = set[str](), deque([uid])
        while pending and len(found) < _NEAREST_ANCESTORS:
            current = pending.popleft()
            if current in self.members and current not in self.roots:
                above = {edge.owner for edge in self.members[current].edges if not edge.outside}
                pending += sorted(above - found)
                found |= above
        return found

    def _deadlocked(self, surely: bool) -> set[str]:
        """Return the members of cycles that all wait in the foreground for one another."""
        waiting = {uid for uid, policy in self.roots.items() if policy is Policy.FOREGROUND}

        def blockers(uid: str) -> list[str]:
            return [
                child for child, edge in self.dependents[uid] if edge.blocks and child in waiting
            ]

        return {
            uid
            for cycle in cycles.find_cycles(waiting, blockers)
            if not surely
            or len(cycle) == 1
            or all(self.members[member].deleting for member in cycle)
            for uid in cycle
        }


# Catching a second DELETE whose policy would replace the first one's, or would be ignored.


def policy_in_force(target: Object) -> Policy | None:
    if ORPHAN in target.finalizers:
        return Policy.ORPHAN
    return Policy.FOREGROUND if FOREGROUND in target.finalizers else None


def ignores_policy(target: Object) -> bool:
    """Tell whether the server would accept another DELETE of this object, and change nothing."""
    return target.deleting and (target.resource == NAMESPACES or target.grace > 0)


def policy_objection(
    target: Object, policy: Policy, *, chosen: bool, has_dependents: bool
) -> str | None:
    """Say why this DELETE must not be sent. `chosen` is whether the user named the policy."""
    in_force = policy_in_force(target)
    if in_force and not chosen:
        # A second DELETE replaces the first one's policy, and can destroy what was to be orphaned.
        advice = f"Pass --cascade={in_force} to keep it"
        if not ignores_policy(target):
            advice += ", or another --cascade to change it"
        return f"{target} already has the policy {in_force}, not background. {advice}."
    in_force = in_force or Policy.BACKGROUND
    matters = policy is Policy.ORPHAN or has_dependents
    if ignores_policy(target) and policy is not in_force and matters:
        return (
            f"{target} is already being deleted with the policy {in_force}, and the server "
            f"ignores a second policy for a {target.resource.kind}, so --cascade={policy} would "
            f"have no effect. To wait for it as it is, pass --cascade={in_force}. To keep a "
            "dependent, remove its owner reference."
        )
    return None
