"""Reading as much of a type as the user's rights allow."""

from kstale.cluster.cache import B
from kstale.cluster.view import View
from kstale.model.gaps import NOT_IN_DUMP, Gap
from kstale.model.resources import Resource


def read_widely(view: View, resource: Resource, shape: type[B]) -> tuple[list[B], bool]:
    """List a type in all namespaces, or if that is forbidden or not dumped, in the current one.

    Return the objects, and whether they are all that the cluster has.
    """
    everywhere = view.bodies(resource, shape)
    if not isinstance(everywhere, Gap):
        return everywhere, not view.is_partial(resource)
    if everywhere.reason not in ("Forbidden", NOT_IN_DUMP) or not resource.namespaced:
        return [], False
    return view.with_own_gaps().maybe(resource, shape, view.commands.namespace), False
