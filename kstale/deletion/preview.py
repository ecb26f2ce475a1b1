"""What a delete will do to each object, and why."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kstale.cluster.view import View
from kstale.deletion.backup_choice import is_routine
from kstale.deletion.breakage import breakage
from kstale.deletion.cascade import Cascade
from kstale.deletion.collector import Fate, Policy, Prediction
from kstale.deletion.dependencies import Dependencies
from kstale.deletion.followers import CONTAINERS
from kstale.deletion.hangs import Outlook, outlook_of
from kstale.deletion.risks import in_terminating_namespace, risks_of
from kstale.deletion.targets import Uninstall
from kstale.finalizers.report import Stuck
from kstale.links.data_loss import DataLoss
from kstale.links.ownership import UNRESOLVABLE, Validity
from kstale.links.storage import StorageLinks
from kstale.model.gaps import Gap
from kstale.model.objects import FOREGROUND, Object
from kstale.model.resources import NODES, PODS, SECRETS
from kstale.model.risks import Loss, Risk
from kstale.support.fields import INTERNAL

NAMED = "named in the command"


@dataclass(frozen=True, slots=True)
class PreviewItem:
    object: Object
    outcome: Fate
    eventually: Fate
    certain: bool
    why: str
    step: int | None = None
    """Objects of a lower step are gone first."""
    clears: bool = False
    """It is blocked only by finalizers whose controller is running."""
    surely_goes: bool = field(default=False, metadata=INTERNAL)
    """Whatever the collector's order of work, once the finalizers clear."""
    container: Object | None = field(default=None, metadata=INTERNAL)
    """The object that it goes with, though no reference says so."""
    wave: int = field(default=0, metadata=INTERNAL)
    """The first that reaches it. What no wave reaches comes after the last."""
    is_routine: bool = field(default=False, metadata=INTERNAL)
    """Kubernetes made it, and nobody will miss it."""


@dataclass(frozen=True)
class Alternative:
    cascade: Policy
    deleted: int
    orphaned: int
    blocked: int


@dataclass(frozen=True)
class LateChange:
    """An object that goes, and is not as the preview showed it."""

    object: Object
    change: str
    """`made` or `edited`."""
    saved: bool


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
    waves: list[list[Object]] = field(default_factory=list)
    next: str | None = None
    """The command that finishes the job, where kstale does only a part of it."""
    name: str | None = field(default=None, metadata=INTERNAL)
    """What to call the targets, such as "the release shop"."""
    saved: int = 0
    """How many objects were backed up."""
    backup_obstacle: str | None = None
    losses: list[Loss] = field(default_factory=list)
    meanwhile: list[LateChange] = field(default_factory=list)
    earlier_runs: list[str] = field(default_factory=list)
    """Those that began this delete, and have the backups of what they took."""
    resume: str | None = None
    """The command that goes on, where it stopped partway."""
    late_losses: Sequence[Loss] = field(default=(), metadata=INTERNAL)
    """Those that the preview did not show."""
    saves: Sequence[Object] = field(default=(), metadata=INTERNAL)
    unsaved_secrets: Sequence[Object] = field(default=(), metadata=INTERNAL)
    uninstall: Uninstall | None = field(default=None, metadata=INTERNAL)
    awaits_waves: bool = field(default=False, metadata=INTERNAL)

    @property
    def doomed(self) -> list[PreviewItem]:
        return [item for item in self.items if item.eventually is Fate.DELETED]


def preview(view: View, cascade: Cascade, policy: Policy) -> tuple[DeleteReport, Dependencies]:
    report = DeleteReport(policy, cascade.targets, _items(view, cascade, policy))
    doomed = [item.object for item in report.doomed]
    if any(each.resource == SECRETS for each in cascade.targets):
        # Credentials are often kept apart from the resources that name them. Most custom types
        # name none, so one that cannot be listed everywhere is no gap.
        custom = (each for each in view.resources.preferred if not each.built_in)
        view.with_own_gaps().load((each for each in custom if "list" in each.verbs), None)
    dependencies = Dependencies(view, doomed)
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
    outlook = outlook_of(dependencies, cascade.targets)
    if outlook.cleared:
        hoped = cascade.solve(policy, outlook.cleared).settled
        report.items = [
            replace(
                item,
                clears=item.outcome is Fate.BLOCKED
                and hoped.worst(item.object.uid) is Fate.DELETED,
            )
            for item in report.items
        ]
    survivors = [item.object for item in report.items if item.eventually is not Fate.DELETED]
    report.risks = [*harm_of(dependencies, outlook), *in_terminating_namespace(view, survivors)]
    return report, dependencies


def harm_of(dependencies: Dependencies, outlook: Outlook) -> list[Risk]:
    """The risks of these objects going, be it by a delete or after a repair."""
    doomed, data_loss = list(dependencies.doomed.values()), dependencies.view.shared(data_loss_in)
    return [*risks_of(data_loss, doomed), *breakage(dependencies), *outlook.risks]


def data_loss_in(view: View) -> DataLoss:
    return DataLoss(view, StorageLinks(view))


def order_by_waves(
    report: DeleteReport, cascade: Cascade, waves: Sequence[Sequence[Object]]
) -> None:
    """An object goes with the first wave that reaches it, which may be before its namespace's."""
    wave_of: dict[str, int] = {}
    for number, wave in reversed(list(enumerate(waves))):
        wave_of |= dict.fromkeys(cascade.reach_of(wave), number)
    solution = cascade.solve(report.cascade)
    containers = {
        uid: container
        for uid, container in solution.containers.items()
        if wave_of.get(uid) == wave_of.get(container.uid)
    }
    ranks = {
        uid: (wave_of.get(uid, len(waves)), step)
        for uid, step in _steps(cascade, solution.final, containers).items()
    }
    steps = {rank: step for step, rank in enumerate(sorted({*ranks.values()}), start=1)}
    items = [
        replace(i, step=steps[ranks[i.object.uid]], wave=ranks[i.object.uid][0]) if i.step else i
        for i in report.items
    ]
    report.items = sorted(items, key=lambda item: (item.step or len(items) + 1, item.object.order))


def _items(view: View, cascade: Cascade, policy: Policy) -> list[PreviewItem]:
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
            why = NAMED
        elif uid in containers:
            why = f"goes with {containers[uid].label}"
            why += ", about a minute later" if containers[uid].resource == NODES else ""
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
                each,
                outcome,
                eventually,
                certain,
                why,
                steps.get(uid),
                surely_goes=final.fates[uid] == {Fate.DELETED},
                container=containers.get(uid),
                is_routine=uid not in targets and is_routine(view, each),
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
        if uid in containers and containers[uid].resource not in CONTAINERS:
            ranks[uid] = ranks.get(containers[uid].uid, 0) + 1
        elif uid in containers:
            ranks[uid] = ranks.get(containers[uid].uid, 0) - (2 if each.resource == PODS else 1)
        elif owner:
            ranks[uid] = ranks[owner] + (-1 if Policy.FOREGROUND in final.ways[owner] else 1)
        else:
            ranks[uid] = 0
    numbers = {rank: step for step, rank in enumerate(sorted({*ranks.values()}), start=1)}
    return {uid: numbers[rank] for uid, rank in ranks.items()}
