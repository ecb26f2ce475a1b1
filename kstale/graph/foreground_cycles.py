"""Objects that own one another, and so wait for one another in a foreground delete."""

from kstale.model.index import Index
from kstale.model.objects import FOREGROUND, Object
from kstale.model.support.cycles import find_cycles

Cycle = dict[str, Object]
"""The objects in a cycle, by UID and sorted by name."""


class ForegroundCycles:
    """Finds ownership cycles. Each object is visited once, however many are asked about."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._cycle_of: dict[str, Cycle] = {}

    def through(self, owner: Object) -> Cycle:
        """Return the cycle that this object is in, which is empty if there is none."""
        if owner.uid in self._cycle_of:
            return self._cycle_of[owner.uid]
        visited = set()

        def unexplored_owners(uid: str) -> list[str]:
            visited.add(uid)
            return [each for each in self._waiting_owners(uid) if each not in self._cycle_of]

        cycles = find_cycles([owner.uid], unexplored_owners)
        self._cycle_of |= {uid: {} for uid in visited}
        for uids in cycles:
            members = sorted((self._index.objects[uid] for uid in uids), key=lambda o: o.order)
            cycle = {each.uid: each for each in members}
            self._cycle_of |= dict.fromkeys(uids, cycle)
        return self._cycle_of[owner.uid]

    def _waiting_owners(self, uid: str) -> list[str]:
        known = self._index.objects
        owners = (known.get(r.uid) for r in known[uid].owners if r.block_owner_deletion)
        return [
            each.uid for each in owners if each and each.deleting and FOREGROUND in each.finalizers
        ]
