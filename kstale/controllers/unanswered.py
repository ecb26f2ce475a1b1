"""Recent work that a controller has shown no sign of having seen.

It is no proof of a fault: a new object may be meant for another controller, and a slow clean-up
can be silent. It only takes away the certainty that all is well.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kstale.cluster.view import View
from kstale.controllers.activity import Sign
from kstale.controllers.attention import pause_of_changes
from kstale.controllers.backlog import reports_generations, unseen_specs
from kstale.controllers.finder import ControllerFinder, third_party_keys
from kstale.model.documents import Document
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.summaries import Summary

# What has waited longer than this is more likely left alone on purpose.
_RECENT = 20 * 60
# Writes are dated to the second.
_ROUNDING = 1


class Unanswered(NamedTuple):
    object: Object
    since: float
    what: str
    """Such as "was deleted"."""


def find_unanswered(
    view: View, finder: ControllerFinder, resource: Resource, threshold: float
) -> list[Unanswered]:
    """Those that have waited for longer than the threshold, the oldest first."""

    def is_overdue(each: Unanswered) -> bool:
        return threshold + _ROUNDING < view.now() - each.since < _RECENT

    def signs_on(each: Unanswered, document: Document) -> Iterator[Sign]:
        yield from finder.activity.signs_after(each.object, document, each.since)
        for key in each.object.finalizers:
            signs = finder.activity.signs_on(each.object, key, any_status=False)
            yield from (sign for sign in signs if sign.time >= each.since)

    def is_unheeded(each: Unanswered) -> bool:
        document = finder.activity.document(each.object)
        if isinstance(document, Gap) or any(signs_on(each, document)):
            return False
        return pause_of_changes(view, each.object, document) is None

    unseen = unseen_specs(view, finder, resource) if resource.status_subresource else []
    changes = (Unanswered(each.object, each.since, "was changed") for each in unseen)
    others = filter(is_overdue, (*_untouched(view, resource), *_deleted(view, resource)))
    found = [*filter(is_overdue, changes), *filter(is_unheeded, others)]
    return sorted({each.object.uid: each for each in found}.values(), key=lambda each: each.since)


def _untouched(view: View, resource: Resource) -> Iterator[Unanswered]:
    listed = view.bodies(resource, Summary) if reports_generations(view, resource) else []
    for summary in () if isinstance(listed, Gap) else listed:
        if summary.is_untouched:
            target = summary.as_object(resource)
            yield Unanswered(target, target.created or 0, "was created")


def _deleted(view: View, resource: Resource) -> Iterator[Unanswered]:
    listed = view.objects(resource)
    for each in () if isinstance(listed, Gap) else listed:
        if each.deleted is not None and third_party_keys(each):
            yield Unanswered(each, each.deleted, "was deleted")
