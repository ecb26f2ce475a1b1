"""Objects that were left in etcd because their namespace was forced away before them."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.model.gaps import Gap, Missing
from kstale.model.limits import ROUNDING
from kstale.model.objects import DEFAULT_OBJECTS, Object
from kstale.model.resources import NAMESPACES


def older_than_their_namespace(view: View, objects: Sequence[Object]) -> list[Object]:
    """Return the objects that are older than their namespace, owners first.

    They reappear when a new namespace takes the name of one that was forced away. What Kubernetes
    puts in every namespace is left out.
    """
    older, made = [], {each.name: each.created for each in view.index.of_type(NAMESPACES)}
    for each in objects:
        namespace_made = made.get(each.namespace or "")
        is_older = namespace_made and each.created and each.created < namespace_made - ROUNDING
        if is_older and each.resource.collected and each.label not in DEFAULT_OBJECTS:
            older.append(each)
    return sorted(older, key=lambda each: (bool(each.owners), each.order))


def without_a_namespace(
    view: View, objects: Sequence[Object], *, everywhere: bool
) -> dict[str, Object]:
    """Return the objects whose namespace no longer exists, by UID."""
    if everywhere and isinstance(view.with_own_gaps().objects(NAMESPACES), Gap):
        return {}
    names = {each.namespace for each in objects if each.namespace}
    gone = {
        name
        for name in names
        if isinstance(view.with_own_gaps().object(NAMESPACES, None, name), Missing)
    }
    suspects = [each for each in objects if each.namespace in gone]
    # A namespace that finished during the scan took its content along, so look again.
    now = view.fresh().read_again(suspects)
    return {each.uid: each for each in suspects if not isinstance(now[each.uid], Missing)}
