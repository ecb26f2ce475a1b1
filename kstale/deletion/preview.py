"""What a delete will do to each object, and why."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kstale.deletion.collector import Edge, Effect, Fate, Member, Policy, Prediction, predict
from kstale.deletion.holds import content_of, hold_on
from kstale.deletion.risks import risks_of
from kstale.finalizers.causes import Stuck
from kstale.finalizers.evidence import Evidence
from kstale.kube.errors import Gap
from kstale.kube.objects import FOREGROUND, ORPHAN, Object
from kstale.kube.resources import DEFINITIONS, NAMESPACES, PODS
from kstale.owners.references import UNRESOLVABLE, Graph, Link, State

_SOLID, _DANGLING = frozenset({Effect.SOLID}), frozenset({Effect.DANGLING})


@dataclass(frozen=True, slots=True)
class Item:
    object: Object
    outcome: Fate
    eventually: Fate
    certain: bool
    why: str
    step: int | None = None
    """Objects of a lower step are gone first."""


@dataclass(frozen=True)
class Alternative:
    cascade: Policy
    deleted: int
    orphaned: int
    blocked: int


@dataclass
class DeleteReport:
    cascade: Policy
    targets: Sequence[Object]
    items: list[Item] = field(default_factory=list)
    alternatives: list[Alternative] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    result: str = "planned"
    errors: list[str] = field(default_factory=list)
    remaining: list[Stuck] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


def policy_in_force(target: Object) -> Policy | None:
    if ORPHAN in target.finalizers:
        return Policy.ORPHAN
    return Policy.FOREGROUND if FOREGROUND in target.finalizers else None


def preview(evidence: Evidence, targets: Sequence[Object], policy: Policy) -> DeleteReport:
    cascade = Cascade(evidence, targets)
    report = DeleteReport(policy, targets, cascade.items(policy))
    for other in Policy:
        if other is not policy:
            final, settled, _, _ = cascade.solve(other)
            eventual = Counter(map(final.worst, final.fates))
            blocked = sum(settled.worst(uid) is Fate.BLOCKED for uid in settled.fates)
            report.alternatives.append(
                Alternative(
                    other,
                    eventual[Fate.DELETED] + eventual[Fate.BLOCKED],
                    eventual[Fate.ORPHANED],
                    blocked,
                )
            )
    doomed = [item.object for item in report.items if item.eventually is Fate.DELETED]
    report.warnings = risks_of(evidence, doomed)
    report.gaps = list(dict.fromkeys(evidence.inventory.gaps + evidence.gaps))
    return report


class Cascade:
    def __init__(self, evidence: Evidence, targets: Sequence[Object]) -> None:
        self._evidence, self._targets = evidence, targets
        graph, inventory = Graph(evidence.inventory), evidence.inventory
        inventory.add(targets)
        for target in targets:
            graph.load_around(target)
        self._content: dict[str, Sequence[Object]] = {}
        self._objects: dict[str, Object] = {}
        fresh = list(targets)
        while fresh:
            reached = [o for o in graph.descendants(fresh) if o.uid not in self._objects]
            self._objects |= {o.uid: o for o in reached}
            containers = [o for o in reached if o.resource in (NAMESPACES, DEFINITIONS)]
            self._content |= {o.uid: content_of(evidence, o) for o in containers}
            fresh = list(
                {each.uid: each for o in containers for each in self._content[o.uid]}.values()
            )
        graph.fetch_owners(self._objects.values())
        self._links = {uid: graph.links(each) for uid, each in self._objects.items()}
        self._members = {
            uid: Member(
                [self._edge(link) for link in self._links[uid]],
                policy_in_force(each) or Policy.BACKGROUND,
                each.deleting,
                each.resource.collected,
            )
            for uid, each in self._objects.items()
        }

    def _edge(self, link: Link) -> Edge:
        outside = _DANGLING
        if link.state is State.VALID:
            outside = frozenset() if link.reference.uid in self._objects else _SOLID
        elif link.state in UNRESOLVABLE:
            outside = frozenset({Effect.UNRESOLVABLE})
        elif link.state is State.UNREADABLE:
            outside = _SOLID | _DANGLING
        return Edge(link.reference.uid, bool(link.reference.block_owner_deletion), outside)

    def solve(
        self, policy: Policy
    ) -> tuple[Prediction, Prediction, dict[str, str], dict[str, Object]]:
        """The end state, the state while holds last, those holds, and each content's container."""
        final, containers = self._with_content(policy, {})
        doomed = [self._objects[uid] for uid, ways in final.ways.items() if ways]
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
        return final, settled, holds, containers

    def _with_content(
        self, policy: Policy, holds: Mapping[str, str]
    ) -> tuple[Prediction, dict[str, Object]]:
        # The server ignores the policy for a CRD.
        roots = {
            t.uid: Policy.BACKGROUND if t.resource == DEFINITIONS else policy for t in self._targets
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
                container, content = self._objects[uid], self._content[uid]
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

    def items(self, policy: Policy) -> list[Item]:
        final, settled, holds, containers = self.solve(policy)
        targets, steps = {target.uid for target in self._targets}, self._steps(final, containers)
        items = []
        for uid, each in self._objects.items():
            outcome, eventually = settled.worst(uid), final.worst(uid)
            eventually = Fate.DELETED if eventually is Fate.BLOCKED else eventually
            if outcome is Fate.BLOCKED:
                blocker = self._objects.get(settled.blocked_by.get(uid, ""))
                waits = (
                    f"{FOREGROUND}, waiting for {blocker.label if blocker else 'a cycle of owners'}"
                )
                why = f"held by {holds.get(uid, waits)}"
            elif outcome is not Fate.DELETED and eventually is Fate.DELETED:
                why = "untouched until the blocked objects before it are gone"
            elif uid in targets:
                why = "named in the command"
            elif uid in containers:
                why = f"goes with {containers[uid].label}"
            else:
                why = self._by_owners(uid, eventually, final)
            certain = len(settled.fates[uid]) == 1 == len(final.fates[uid])
            if not certain:
                others = " or ".join(
                    f
                    for f in Fate
                    if f in settled.fates[uid] | final.fates[uid] and f is not outcome
                )
                unread = any(link.state is State.UNREADABLE for link in self._links[uid])
                cause = (
                    "an owner that could not be read" if unread else "the collector's order of work"
                )
                why += f"; may be {others} instead, depending on {cause}"
            items.append(Item(each, outcome, eventually, certain, why, steps.get(uid)))
        return sorted(items, key=lambda item: (item.step or len(items) + 1, item.object.order))

    def _by_owners(self, uid: str, fate: Fate, final: Prediction) -> str:
        links, each = self._links[uid], self._objects[uid]
        going = [link for link in links if final.ways.get(link.reference.uid)]
        if fate is Fate.DELETED:
            return (
                f"owned by {going[0].reference.ref().label}" if going else "already being deleted"
            )
        if fate is Fate.ORPHANED:
            return f"loses its owner {going[0].reference.ref().label}"
        if not each.resource.collected or any(link.state in UNRESOLVABLE for link in links):
            return "the collector never deletes it: see owners check"
        keeper = next((link for link in links if link not in going), None)
        return f"kept by {keeper.reference.ref().label}" if keeper else "its owner stays"

    def _steps(self, final: Prediction, containers: Mapping[str, Object]) -> dict[str, int]:
        """Owners go before dependents, or after them in the foreground. Containers go last."""
        ranks: dict[str, int] = {}
        for uid, each in self._objects.items():
            if not final.ways[uid]:
                continue
            owner = next((r.uid for r in each.owners if r.uid in ranks), None)
            if uid in containers:
                ranks[uid] = ranks.get(containers[uid].uid, 0) - (2 if each.resource == PODS else 1)
            elif owner:
                ranks[uid] = ranks[owner] + (-1 if Policy.FOREGROUND in final.ways[owner] else 1)
            else:
                ranks[uid] = 0
        numbers = {rank: step for step, rank in enumerate(sorted({*ranks.values()}), start=1)}
        return {uid: numbers[rank] for uid, rank in ranks.items()}
