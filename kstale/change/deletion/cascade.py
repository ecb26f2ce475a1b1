"""Working out all that a delete reaches.

`collector.py` knows only owner references. This adds what goes with a Namespace, a CRD or a Node,
and the finalizers that will keep an object from going.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from kstale.change.deletion.collector import Edge, Effect, Member, Prediction, predict
from kstale.change.deletion.followers import followers_of
from kstale.change.deletion.holds import hold_on
from kstale.change.deletion.policies import policy_in_force
from kstale.cluster.view import View
from kstale.graph.ownership import UNRESOLVABLE, OwnerLink, Ownership
from kstale.graph.storage import StorageLinks
from kstale.model.objects import Object
from kstale.model.reports.delete import Fate, Policy
from kstale.model.reports.owners import Validity
from kstale.model.resources import CONTAINERS, DEFINITIONS, NAMESPACES, PODS

_SOLID, _DANGLING = frozenset({Effect.SOLID}), frozenset({Effect.DANGLING})


class Solution(NamedTuple):
    final: Prediction
    settled: Prediction
    """The state for as long as the holds last."""
    holds: dict[str, str]
    containers: dict[str, Object]
    """The Namespace, CRD, Node, Service or ServiceAccount that an object goes with."""


class Cascade:
    def __init__(self, view: View, targets: Sequence[Object]) -> None:
        self._view = view
        self._storage = StorageLinks(view)
        self.targets = targets
        graph = Ownership(view)
        for target in targets:
            graph.load_around(target)
        self._content: dict[str, Sequence[Object]] = {}
        self.objects: dict[str, Object] = {}
        fresh = list(targets)
        while fresh:
            reached = [o for o in graph.descendants(fresh) if o.uid not in self.objects]
            self.objects |= {o.uid: o for o in reached}
            content = {o.uid: followers for o in reached if (followers := followers_of(view, o))}
            self._content |= content
            fresh = list({each.uid: each for group in content.values() for each in group}.values())
            # What they own is reached through them, and so comes after them.
            fresh.sort(key=lambda each: bool(each.owners))
        graph.fetch_owners(self.objects.values())
        self.links = {uid: graph.links(each) for uid, each in self.objects.items()}
        self._members = {
            uid: Member(
                [self._edge(link) for link in self.links[uid]],
                policy_in_force(each) or Policy.BACKGROUND,
                each.deleting,
                each.resource.collected,
            )
            for uid, each in self.objects.items()
        }

    def reach_of(self, starts: Iterable[Object]) -> set[str]:
        """Return the UIDs of these objects, and of all that deleting them touches."""
        reached, pending = set(), list(starts)
        while pending:
            each = pending.pop()
            if each.uid in self.objects and each.uid not in reached:
                reached.add(each.uid)
                pending += [*self._view.index.dependents(each), *self._content.get(each.uid, ())]
        return reached

    def entangled(self, targets: Sequence[Object]) -> list[list[Object]]:
        """Group the targets whose cascades touch. The order matters only within a group."""
        neighbours = defaultdict(list)
        for uid in self.reach_of(targets):
            each = self.objects[uid]
            for other in (*self._view.index.dependents(each), *self._content.get(uid, ())):
                neighbours[uid].append(other.uid)
                neighbours[other.uid].append(uid)
        group_of: dict[str, str] = {}
        groups = defaultdict(list)
        for target in targets:
            pending = [target.uid]
            while pending:
                uid = pending.pop()
                if uid not in group_of:
                    group_of[uid] = target.uid
                    pending += neighbours[uid]
            groups[group_of[target.uid]].append(target)
        return list(groups.values())

    def _edge(self, link: OwnerLink) -> Edge:
        outside = _DANGLING
        if link.validity is Validity.VALID:
            outside = frozenset() if link.reference.uid in self.objects else _SOLID
        elif link.validity in UNRESOLVABLE:
            outside = frozenset({Effect.UNRESOLVABLE})
        elif link.validity is Validity.UNREADABLE:
            outside = _SOLID | _DANGLING
        return Edge(link.reference.uid, bool(link.reference.block_owner_deletion), outside)

    def solve(
        self, policy: Policy, cleared: Mapping[str, Collection[str]] | None = None
    ) -> Solution:
        """Predict each object's fate. `cleared` has the finalizers that will be removed, by UID."""
        keys = cleared or {}
        final, containers = self._with_content(policy, {})
        doomed = [self.objects[uid] for uid, ways in final.ways.items() if ways]
        settled, holds = final, dict[str, str]()

        def remains(uid: str) -> bool:
            return settled.fates.get(uid) != {Fate.DELETED}

        # A held Pod holds its claim, which holds its namespace; holds only ever grow.
        while more := {
            each.uid: hold
            for each in doomed
            if each.uid not in holds
            and (hold := hold_on(self._view, self._storage, each, remains, keys.get(each.uid, ())))
        }:
            holds |= more
            settled, _ = self._with_content(policy, holds)
        return Solution(final, settled, holds, containers)

    def _with_content(
        self, policy: Policy, holds: Mapping[str, str]
    ) -> tuple[Prediction, dict[str, Object]]:
        roots = dict.fromkeys((target.uid for target in self.targets), policy)
        for target in self.targets:
            # The server ignores the policy in a CRD's first DELETE.
            if target.resource == DEFINITIONS and not target.deleting:
                roots[target.uid] = Policy.BACKGROUND
        containers: dict[str, Object] = {}
        emptied: set[str] = set()
        doubtful: set[str] = set()
        while True:
            prediction = predict(self._members, roots, holds)
            opened = [
                uid
                for uid in self._content
                if prediction.ways[uid]
                and uid not in emptied
                and (self.objects[uid].resource in CONTAINERS or uid not in holds)
            ]
            if not opened:
                for uid in doubtful:
                    prediction.fates[uid].add(Fate.KEPT)
                return prediction, containers
            for uid in opened:
                emptied.add(uid)
                container, content = self.objects[uid], self._content[uid]
                pods = [each for each in content if each.resource == PODS]
                if (
                    container.resource == NAMESPACES
                    and any(pod.uid in holds for pod in pods)
                    and self._view.deletes_pods_first
                ):
                    content = pods
                for each in content:
                    own = self._members[each.uid].own_policy
                    roots.setdefault(
                        each.uid, Policy.BACKGROUND if container.resource == NAMESPACES else own
                    )
                    if container.resource in CONTAINERS or each.uid not in containers:
                        containers[each.uid] = container
                    if prediction.fates[uid] & {Fate.KEPT, Fate.ORPHANED}:
                        doubtful.add(each.uid)
