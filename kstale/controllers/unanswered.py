"""Recent work that a controller has shown no sign of having seen.

It is no proof of a fault: a new object may be meant for another controller, and a slow clean-up
can be silent. It only takes away the certainty that all is well.
"""

from typing import NamedTuple

from kstale.cluster.view import View
from kstale.controllers.attention import pause_of_changes
from kstale.controllers.backlog import reports_generations, unseen_specs
from kstale.controllers.finder import ControllerFinder, third_party_keys
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.support.durations import format_duration

# What has waited longer than this is more likely left alone on purpose.
_RECENT = 20 * 60
# Writes are dated to the second.
_ROUNDING = 1


class Unanswered(NamedTuple):
    object: Object
    since: float
    verb: str

    def describe(self, now: float) -> str:
        age = format_duration(now - self.since)
        return f"{self.object} was {self.verb} {age} ago, and nothing has answered"


class UnansweredWork:
    """What has waited for longer than the threshold."""

    def __init__(self, view: View, finder: ControllerFinder, threshold: float) -> None:
        self._view, self._finder, self._threshold = view, finder, threshold

    def of_type(self, resource: Resource) -> list[Unanswered]:
        """The oldest first."""
        found = (*self._changes(resource), *self.new_objects(resource), *self._deletions(resource))
        once_each = {each.object.uid: each for each in found}
        return sorted(once_each.values(), key=lambda each: each.since)

    def new_objects(self, resource: Resource, namespace: str | None = None) -> list[Unanswered]:
        listed = self._view.bodies(resource, Summary, namespace)
        summaries = [] if isinstance(listed, Gap) else listed
        untouched = (each.as_object(resource) for each in summaries if each.is_untouched)
        created = (Unanswered(each, each.created or 0, "created") for each in untouched)
        overdue = list(filter(self._is_overdue, created))
        if not (overdue and reports_generations(self._view, resource)):
            return []
        return list(filter(self._is_unheeded, overdue))

    def _changes(self, resource: Resource) -> list[Unanswered]:
        if not resource.status_subresource:
            return []
        unseen = unseen_specs(self._view, self._finder, resource)
        changed = (Unanswered(each.object, each.since, "changed") for each in unseen)
        return list(filter(self._is_overdue, changed))

    def _deletions(self, resource: Resource) -> list[Unanswered]:
        listed = self._view.objects(resource)
        held = [] if isinstance(listed, Gap) else filter(third_party_keys, listed)
        deleted = (Unanswered(each, each.deleted, "deleted") for each in held if each.deleted)
        return [each for each in deleted if self._is_overdue(each) and self._is_unheeded(each)]

    def _is_overdue(self, work: Unanswered) -> bool:
        return self._threshold + _ROUNDING < self._view.now() - work.since < _RECENT

    def _is_unheeded(self, work: Unanswered) -> bool:
        activity, target = self._finder.activity, work.object
        document = activity.document(target)
        if isinstance(document, Gap):
            return False
        signs = activity.signs_after(target, document, work.since)
        for key in target.finalizers:
            signs += activity.signs_on(target, key, any_status=False)
        if any(sign.time >= work.since for sign in signs):
            return False
        return pause_of_changes(self._view, target, document) is None
