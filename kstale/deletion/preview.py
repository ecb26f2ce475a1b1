"""What a delete will do to each object, and why."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kstale.causes.report import Stuck
from kstale.cluster.view import View
from kstale.deletion.cascade import Cascade
from kstale.deletion.collector import Fate, Policy, Prediction
from kstale.deletion.risks import in_terminating_namespace, risks_of, warnings_of
from kstale.links.data_loss import DataLoss
from kstale.links.ownership import UNRESOLVABLE, Validity
from kstale.links.storage import StorageLinks
from kstale.model.gaps import Gap
from kstale.model.objects import FOREGROUND, Object
from kstale.model.resources import PODS
from kstale.model.risks import Risk
from kstale.support.fields import INTERNAL


@dataclass(frozen=True, slots=True)
class PreviewItem:
    object: Object
    outcome: Fate
    eventually: Fate
    certain: bool
    why: str
    step: int | None = None
    """Objects of a lower step are gone first."""
    container: Object | None = field(default=None, metadata=INTERNAL)
    """The Namespace or CRD that it goes with."""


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
    items: list[PreviewItem] = field(default_factory=list)
    alternatives: list[Alternative] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    result: str = "planned"
    errors: list[str] = field(default_factory=list)
    remaining: list[Stuck] = field(default_factory=list)
    spared: list[Object] = field(default_factory=list)
    """Uncertain objects that the collector let live."""
    lost: list[Object] = field(default_factory=list)
    """Objects that were to survive, and have gone all the same."""
    journal: str | None = None
    gaps: list[Gap] = field(default_factory=list)
    risks: list[Risk] = field(default_factory=list)

    @property
    def doomed(self) -> list[PreviewItem]:
        return [item for item in self.items if item.eventually is Fate.DELETED]


def preview(view: View, cascade: Cascade, policy: Policy) -> DeleteReport:
    report = DeleteReport(policy, cascade.targets, _items(cascade, policy))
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
    report.risks = risks_of(
        DataLoss(view, StorageLinks(view)), [item.object for item in report.doomed]
    )
    survivors = [item.object for item in report.items if item.eventually is not Fate.DELETED]
    report.risks += in_terminating_namespace(view, survivors)
    report.warnings = warnings_of(report.risks)
    report.gaps = view.gaps
    return report


def _items(cascade: Cascade, policy: Policy) -> list[PreviewItem]:
    final, settled, holds, containers = cascade.solve(policy)
    targets, steps = {target.uid for target in cascade.targets}, _steps(cascade, final, containers)
    items = []
    for uid, each in cascade.objects.items():
        outcome, eventually = settled.worst(uid), final.worst(uid)
        eventually = Fate.DELETED if eventually is Fate.BLOCKED else eventually
        if outcome is Fate.BLOCKED:
            blocker = cascade.objects.get(settled.blocked_by.get(uid, ""))
            waits = f"{FOREGROUND}, waiting for {blocker.label if blocker else 'a cycle of owners'}"
            why = f"held by {holds.get(uid, waits)}"
        elif outcome is not Fate.DELETED and eventually is Fate.DELETED:
            why = "untouched until the blocked objects before it are gone"
        elif uid in targets:
            why = "named in the command"
        elif uid in containers:
            why = f"goes with {containers[uid].label}"
        else:
            why = _by_owners(cascade, uid, eventually, final)
        certain = len(settled.fates[uid]) == 1 == len(final.fates[uid])
        if not certain:
            others = " or ".join(
                f for f in Fate if f in settled.fates[uid] | final.fates[uid] and f is not outcome
            )
            unread = any(link.validity is Validity.UNREADABLE for link in cascade.links[uid])
            cause = "an owner that could not be read" if unread else "the collector's order of work"
            why += f"; may be {others} instead, depending on {cause}"
        items.append(
            PreviewItem(
                each, outcome, eventually, certain, why, steps.get(uid), containers.get(uid)
            )
        )
    return sorted(items, key=lambda item: (item.step or len(items) + 1, item.object.order))


def _by_owners(cascade: Cascade, uid: str, fate: Fate, final: Prediction) -> str:
    links, each = cascade.links[uid], cascade.objects[uid]
    going = [link for link in links if final.ways.get(link.reference.uid)]
    if fate is Fate.DELETED:
        return f"owned by {going[0].reference.ref().label}" if going else "already being deleted"
    if fate is Fate.ORPHANED:
        return f"loses its owner {going[0].reference.ref().label}"
    if not each.resource.collected or any(link.validity in UNRESOLVABLE for link in links):
        return "the collector never deletes it: see owners check"
    keeper = next((link for link in links if link not in going), None)
    return f"kept by {keeper.reference.ref().label}" if keeper else "its owner stays"


def _steps(cascade: Cascade, final: Prediction, containers: Mapping[str, Object]) -> dict[str, int]:
    """Owners go before dependents, or after them in the foreground. Containers go last."""
    ranks: dict[str, int] = {}
    for uid, each in cascade.objects.items():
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
