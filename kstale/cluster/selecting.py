"""Listing by the selector that the user gave with -l."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.model.gaps import Gap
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
