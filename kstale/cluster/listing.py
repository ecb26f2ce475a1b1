"""Listing by the selector that the user gave with -l, or as widely as their rights allow."""

from collections.abc import Sequence

from kstale.cluster.cache import B
from kstale.cluster.view import View
from kstale.model.gaps import NOT_IN_DUMP, Gap
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.support.errors import UsageError


def select_matches(
    view: View, resource: Resource, namespace: str | None, selector: str | None
) -> Sequence[Object] | Gap:
    """List the objects that match a selector.

    A selector that the server rejects raises UsageError. Any other failure is returned as a Gap.
    """
    found = view.select(resource, Object, namespace, selector)
    if isinstance(found, Gap) and found.reason == "BadRequest" and selector is not None:
        raise UsageError(f"-l: {found.message}")
    return found


def readable_matches(
    view: View, resource: Resource, namespace: str | None, selector: str | None
) -> Sequence[Object]:
    """List the objects that match, or none on a failure, which `view` records as a gap."""
    found = select_matches(view, resource, namespace, selector)
    return [] if isinstance(found, Gap) else found


# Reading as much of a type as the user's rights allow.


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


def narrowest_scope(bodies: Sequence[B]) -> str | None:
    """Return the one namespace that all these objects are in, or None for all namespaces."""
    places = {body.metadata.namespace for body in bodies}
    return places.pop() if len(places) == 1 else None
