"""What a delete will do to each object, and why."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec.structs import replace

from kstale.change.deletion import losses
from kstale.change.deletion.cascade import Cascade, content_of, followers_of
from kstale.change.deletion.collector import Prediction
from kstale.change.deletion.dependencies import Dependencies
from kstale.change.deletion.hangs import Outlook, outlook_of
from kstale.change.deletion.risks import (
    breakage,
    in_terminating_namespace,
    risks_of,
    users_left_behind,
)
from kstale.cluster.view import View
from kstale.graph.ownership import UNRESOLVABLE, Ownership
from kstale.graph.storage import DataLoss, StorageLinks
from kstale.model.objects import FOREGROUND, ORPHAN, Object
from kstale.model.reports import delete
from kstale.model.reports.finalizers import Aftermath
from kstale.model.reports.owners import Validity
from kstale.model.resources import CLAIMS, CONTAINERS, NODES, PODS, SECRETS, VOLUMES
from kstale.model.risks import Risk

NAMED = "named in the command"


def preview(
    view: View, cascade: Cascade, policy: delete.Policy
) -> tuple[delete.DeleteReport, Dependencies]:
    report = delete.DeleteReport(policy, cascade.targets, _items(view, cascade, policy))
    doomed = [item.object for item in report.doomed]
    if any(target.resource == SECRETS for target in cascade.targets):
        # Credentials are often kept apart from the resources that name them. Most custom types
        # name none, so one that cannot be listed everywhere is no gap.
        custom = (resource for resource in view.resources.preferred if not resource.built_in)
        view.with_own_gaps().load(
            (resource for resource in custom if "list" in resource.verbs), None
        )
    dependencies = Dependencies(view, doomed)
    for alternative in delete.Policy:
        if alternative is not policy:
            final, settled, _, _ = cascade.solve(alternative)
            eventual = Counter(map(final.worst, final.fates))
            blocked = sum(settled.worst(uid) is delete.Fate.BLOCKED for uid in settled.fates)
            report.alternatives.append(
                delete.Alternative(
                    alternative,
                    eventual[delete.Fate.DELETED] + eventual[delete.Fate.BLOCKED],
                    eventual[delete.Fate.ORPHANED],
                    blocked,
                )
            )
    outlook = outlook_of(dependencies, cascade.targets)
    if outlook.cleared:
        hoped = cascade.solve(policy, outlook.cleared).settled
        report.items = [
            replace(
                item,
                clears=item.outcome is delete.Fate.BLOCKED
                and hoped.worst(item.object.uid) is delete.Fate.DELETED,
            )
            for item in report.items
        ]
    survivors = [item.object for item in report.items if item.eventually is not delete.Fate.DELETED]
    report.risks = [*harm_of(dependencies, outlook), *in_terminating_namespace(view, survivors)]
    return report, dependencies


def harm_of(dependencies: Dependencies, outlook: Outlook) -> list[Risk]:
    """Return the risks of these objects going, be it by a delete or after a repair."""
    doomed, data_loss = list(dependencies.doomed.values()), dependencies.view.shared(data_loss_in)
    return [*risks_of(data_loss, doomed), *breakage(dependencies), *outlook.risks]


def data_loss_in(view: View) -> DataLoss:
    return DataLoss(view, StorageLinks(view))


def order_by_waves(
    report: delete.DeleteReport, cascade: Cascade, waves: Sequence[Sequence[Object]]
) -> None:
    """Sort a preview's items by wave. Each goes with the first wave that reaches it."""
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
        replace(item, step=steps[ranks[item.object.uid]], wave=ranks[item.object.uid][0])
        if item.step
        else item
        for item in report.items
    ]
    report.items = sorted(items, key=lambda item: (item.step or len(items) + 1, item.object.order))


def _items(view: View, cascade: Cascade, policy: delete.Policy) -> list[delete.PreviewItem]:
    final, settled, holds, containers = cascade.solve(policy)
    targets, steps = {target.uid for target in cascade.targets}, _steps(cascade, final, containers)
    members = (cascade.objects[uid] for uid, parent in containers.items() if parent.apply_set)
    by_operator = cascade.reach_of(members)
    items = []
    for uid, obj in cascade.objects.items():
        outcome, eventually = settled.worst(uid), final.worst(uid)
        eventually = delete.Fate.DELETED if eventually is delete.Fate.BLOCKED else eventually
        is_shielded = outcome is not delete.Fate.DELETED and eventually is delete.Fate.DELETED
        if outcome is delete.Fate.BLOCKED:
            blocker = cascade.objects.get(settled.blocked_by.get(uid, ""))
            waits = f"{FOREGROUND}, waiting for {blocker.label if blocker else 'a cycle of owners'}"
            why = f"held by {holds.get(uid, waits)}"
        elif uid in containers and containers[uid].apply_set and uid not in targets:
            why = f"in the ApplySet of {containers[uid].label}"
            why += ", which orphaning does not change" if policy is delete.Policy.ORPHAN else ""
        elif is_shielded and uid not in by_operator:
            why = "untouched until the blocked objects before it are gone"
        elif uid in targets:
            why = NAMED + _made_again(view, cascade, obj)
        elif uid in containers:
            why = f"goes with {containers[uid].label}"
            why += ", about a minute later" if containers[uid].resource == NODES else ""
        else:
            why = _by_owners(cascade, uid, eventually, final)
        certain = len(settled.fates[uid]) == 1 == len(final.fates[uid])
        if not certain and uid in by_operator:
            why += "; if the operator deletes it" if uid in containers else ""
        elif not certain:
            others = " or ".join(
                fate
                for fate in delete.Fate
                if fate in settled.fates[uid] | final.fates[uid] and fate is not outcome
            )
            unread = any(link.validity is Validity.UNREADABLE for link in cascade.links[uid])
            cause = "an owner that could not be read" if unread else "the collector's order of work"
            why += f"; may be {others} instead, depending on {cause}"
        items.append(
            delete.PreviewItem(
                obj,
                outcome,
                eventually,
                certain,
                why,
                steps.get(uid),
                surely_goes=final.fates[uid] == {delete.Fate.DELETED},
                container=containers.get(uid),
                is_routine=uid not in targets and losses.is_routine(view, obj),
            )
        )
    return sorted(items, key=lambda item: (item.step or len(items) + 1, item.object.order))


def _made_again(view: View, cascade: Cascade, target: Object) -> str:
    """Return a clause for a member of an operator's ApplySet whose parent stays."""
    parent = view.index.set_parent_of(target)
    if parent is None or parent.resource.built_in or parent.uid in cascade.objects:
        return ""
    return f"; the operator of {parent.label} may make it again"


def _by_owners(cascade: Cascade, uid: str, fate: delete.Fate, final: Prediction) -> str:
    links, obj = cascade.links[uid], cascade.objects[uid]
    going = [link for link in links if final.ways.get(link.reference.uid)]
    if fate is delete.Fate.DELETED:
        return f"owned by {going[0].reference.ref().label}" if going else "already being deleted"
    if fate is delete.Fate.ORPHANED:
        return f"loses its owner {going[0].reference.ref().label}"
    if not obj.resource.collected or any(link.validity in UNRESOLVABLE for link in links):
        return "the collector never deletes it: see owners check"
    keeper = next((link for link in links if link not in going), None)
    return f"kept by {keeper.reference.ref().label}" if keeper else "its owner stays"


def _steps(cascade: Cascade, final: Prediction, containers: Mapping[str, Object]) -> dict[str, int]:
    """Number the objects in the order in which they go.

    Owners go before their dependents, or after them in the foreground. Namespaces and CRDs go last.
    """
    ranks: dict[str, int] = {}
    for uid, obj in cascade.objects.items():
        if not final.ways[uid]:
            continue
        owner = next((reference.uid for reference in obj.owners if reference.uid in ranks), None)
        if uid in containers and containers[uid].resource not in CONTAINERS:
            ranks[uid] = ranks.get(containers[uid].uid, 0) + 1
        elif uid in containers and containers[uid].uid in containers:
            ranks[uid] = ranks.get(containers[uid].uid, 0)  # Nothing goes before its set's parent.
        elif uid in containers:
            ranks[uid] = ranks.get(containers[uid].uid, 0) - (2 if obj.resource == PODS else 1)
        elif owner:
            ranks[uid] = ranks[owner] + (-1 if delete.Policy.FOREGROUND in final.ways[owner] else 1)
        else:
            ranks[uid] = 0
    numbers = {rank: step for step, rank in enumerate(sorted({*ranks.values()}), start=1)}
    return {uid: numbers[rank] for uid, rank in ranks.items()}


# What else goes, or breaks, once a stuck object is let go.


def aftermath_of(
    view: View,
    data_loss: DataLoss,
    target: Object,
    removed: Collection[str],
    goes_too: Callable[[str], bool],
) -> Aftermath:
    """Predict what follows if these finalizers are removed.

    `goes_too` tells whether the same repair also removes the object with a given UID.
    """
    ownership = Ownership(view)
    ownership.load_around(target)
    deleted = []
    # The content of a Namespace or a CRD goes whatever becomes of the finalizer.
    followers = () if target.resource in CONTAINERS else followers_of(view, target)
    if first := [*view.index.dependents(target), *followers]:
        orphans = ORPHAN in target.finalizers and ORPHAN not in removed
        policy = delete.Policy.ORPHAN if orphans else delete.Policy.BACKGROUND
        below = ownership.descendants([target])[1:]
        # An owner that the same plan removes keeps nothing alive.
        others = [ancestor for ancestor in ownership.ancestors(below) if goes_too(ancestor.uid)]
        cascade = Cascade(view, [target, *others])
        solution, reached = cascade.solve(policy), cascade.reach_of(first) - {target.uid}
        content = {obj.uid for obj in content_of(view, target)}
        deleted = [
            obj
            for uid, obj in cascade.objects.items()
            if uid in reached and solution.final.ways[uid] and uid not in content
        ]
    # Its own handler is skipped, so a volume leaks instead of being erased.
    itself = [] if target.resource == VOLUMES else [target]
    risks = [*risks_of(data_loss, deleted), *data_loss.if_gone([*itself, *deleted])]
    # What only adds a warning is no gap, as a repair never needed to read it.
    optional = view.shared(View.with_own_gaps)
    if deleted:
        dependencies = Dependencies(optional, deleted)
        risks += harm_of(dependencies, outlook_of(dependencies, deleted))
    # A Pod stops serving when its deletion begins. A volume or a Secret serves until it is gone.
    if target.resource not in (PODS, *CONTAINERS):
        risks += users_left_behind(Dependencies(optional, [target, *deleted]))
    risks += data_loss.out_of_sight(target)
    if view.cannot_list(CLAIMS, target.namespace):
        message = "data may be at risk: the claims that it may own could not be read"
        risks.append(Risk("DataLoss", target.ref, message, is_certain=False))
    return Aftermath(tuple(deleted), tuple(dict.fromkeys(risks)))
