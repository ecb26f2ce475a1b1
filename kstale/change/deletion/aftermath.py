"""What else goes, or breaks, once a stuck object is let go."""

from collections.abc import Callable, Collection

from kstale.change.deletion.breakage import users_left_behind
from kstale.change.deletion.cascade import Cascade
from kstale.change.deletion.dependencies import Dependencies
from kstale.change.deletion.followers import content_of, followers_of
from kstale.change.deletion.hangs import outlook_of
from kstale.change.deletion.preview import harm_of
from kstale.change.deletion.risks import risks_of
from kstale.cluster.view import View
from kstale.graph.data_loss import DataLoss
from kstale.graph.ownership import Ownership
from kstale.model.objects import ORPHAN, Object
from kstale.model.reports.delete import Policy
from kstale.model.reports.repair import Aftermath
from kstale.model.resources import CLAIMS, CONTAINERS, PODS, VOLUMES
from kstale.model.risks import Risk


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
        policy = Policy.ORPHAN if orphans else Policy.BACKGROUND
        below = ownership.descendants([target])[1:]
        # An owner that the same plan removes keeps nothing alive.
        others = [each for each in ownership.ancestors(below) if goes_too(each.uid)]
        cascade = Cascade(view, [target, *others])
        solution, reached = cascade.solve(policy), cascade.reach_of(first) - {target.uid}
        content = {o.uid for o in content_of(view, target)}
        deleted = [
            each
            for uid, each in cascade.objects.items()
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
