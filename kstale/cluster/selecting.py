"""Listing by the selector that the user gave with -l."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.support.errors import UsageError


def readable_matches(
    view: View, resource: Resource, namespace: str | None, selector: str | None
) -> Sequence[Object]:
    """A selector that the server rejects is the user's mistake. Any other failure is a gap."""
    found = view.select(resource, Object, namespace, selector)
    if not isinstance(found, Gap):
        return found
    if found.reason == "BadRequest" and selector is not None:
        raise UsageError(f"-l: {found.message}")
    return []
