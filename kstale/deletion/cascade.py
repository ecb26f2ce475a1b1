"""Applying the collector's model to real objects, with their containers and finalizers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kstale.deletion.collector import Edge, Effect, Fate, Member, Policy, Prediction, predict
from kstale.deletion.holds import content_of, hold_on
from kstale.finalizers.evidence import Evidence
from kstale.kube.objects import FOREGROUND, ORPHAN, Object
from kstale.kube.resources import DEFINITIONS, NAMESPACES, PODS
from kstale.owners.references import UNRESOLVABLE, Graph, Link, State

_SOLID, _DANGLING = frozenset({Effect.SOLID}), frozenset({Effect.DANGLING})


class Solution(NamedTuple):
    final: Prediction
    settled: Prediction
    """The state for as long as the holds last."""
    holds: dict[str, str]
    containers: dict[str, Object]
    """The Namespace or CRD that an object goes with."""


def policy_in_force(target: Object) -> Policy | None:
    if ORPHAN in target.finalizers:
        return Policy.ORPHAN
    return Policy.FOREGROUND if FOREGROUND in target.finalizers else None


class Cascade:
    def __init__(self, evidence: Evidence, targets: Sequence[Object]) -> None:
        self._evidence, self.targets = evidence, targets
        graph, inventory = Graph(evidence.inventory), evidence.inventory
        inventory.add(targets)
        for target in targets:
            graph.load_around(target)
        self._content: dict[str, Sequence[Object]] = {}
        self.objects: dict[str, Object] = {}
        fresh = list(targets)
        while fresh:
            reached = [o for o in graph.descendants(fresh) if o.uid not in self.objects]
            self.objects |= {o.uid: o for o in reached}
            containers = [o for o in reached if o.resource in (NAMESPACES, DEFINITIONS)]
            self._content |= {o.uid: content_of(evidence, o) for o in containers}
            fresh = list(
                {each.uid: each for o in containers for each in self._content[o.uid]}.values()
            )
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

    def _edge(self, link: Link) -> Edge:
        outside = _DANGLING
        if link.state is State.VALID:
            outside = frozenset() if link.reference.uid in self.objects else _SOLID
        elif link.state in UNRESOLVABLE:
            outside = frozenset({Effect.UNRESOLVABLE})
        elif link.state is State.UNREADABLE:
            outside = _SOLID | _DANGLING
        return Edge(link.reference.uid, bool(link.reference.block_owner_deletion), outside)

    def solve(self, policy: Policy) -> Solution:
        final, containers = self._with_content(policy, {})
        doomed = [self.objects[uid] for uid, ways in final.ways.items() if ways]
        settled, holds = final, dict[str, str]()

        def remains(uid: str) -> bool:
            return settled.fates.get(uid) != {Fate.DELETED}

        # A held Pod holds its claim, which holds its namespace; holds only ever grow.
        while more := {
            each.uid: hold
            for each in doomed
            if each.uid not in holds and (hold := hold_on(self._evidence, each, remains))
        }:
            holds |= more
            settled, _ = self._with_content(policy, holds)
        return Solution(final, settled, holds, containers)

    def _with_content(
        self, policy: Policy, holds: Mapping[str, str]
    ) -> tuple[Prediction, dict[str, Object]]:
        # The server ignores the policy for a CRD.
        roots = {
            t.uid: Policy.BACKGROUND if t.resource == DEFINITIONS else policy for t in self.targets
        }
        containers: dict[str, Object] = {}
        emptied: set[str] = set()
        doubtful: set[str] = set()
        while True:
            prediction = predict(self._members, roots, holds)
            opened = [uid for uid in self._content if prediction.ways[uid] and uid not in emptied]
            if not opened:
                for uid in doubtful:
                    prediction.fates[uid].add(Fate.KEPT)
                return prediction, containers
            for uid in opened:
                emptied.add(uid)
                container, content = self.objects[uid], self._content[uid]
                pods = [each for each in content if each.resource == PODS]
                if any(pod.uid in holds for pod in pods) and self._evidence.deletes_pods_first:
                    content = pods
                for each in content:
                    own = self._members[each.uid].own_policy
                    roots.setdefault(
                        each.uid, Policy.BACKGROUND if container.resource == NAMESPACES else own
                    )
                    containers[each.uid] = container
                    if prediction.fates[uid] & {Fate.KEPT, Fate.ORPHANED}:
                        doubtful.add(each.uid)
