"""The findings of `lag`, for the commands that ask about one object or one controller."""

from collections.abc import Callable, Sequence

from kstale.controllers.progress import rules
from kstale.model.controllers import API_SERVER, CONTROLLER_MANAGER, SCHEDULER, Controller
from kstale.model.objects import Ref
from kstale.model.reasons import Reason
from kstale.model.reports.lag import LagFinding, LagReport
from kstale.model.resources import PODS, Resource

FindThrottled = Callable[[Sequence[tuple[Resource, Controller]]], dict[Ref, LagFinding]]


def findings_for(report: LagReport, resource: Resource, operator: Ref | None) -> list[LagFinding]:
    """Return the findings that can explain why an object of this type is not reconciled."""
    own = SCHEDULER if resource == PODS else CONTROLLER_MANAGER
    strangers = {API_SERVER, SCHEDULER, CONTROLLER_MANAGER} - (
        {own} if resource.built_in else set()
    )
    watched = {served.name for served in rules.watched_for(resource)}

    def applies(finding: LagFinding) -> bool:
        is_about_it = not watched.isdisjoint(finding.resources)
        if finding.reason == Reason.WATCH_CACHE_STALE:
            return is_about_it
        if finding.component in strangers:
            return False
        if resource.built_in and finding.component == own:
            return is_about_it or not finding.resources
        if finding.is_of_a_state:
            return False  # The caller knows that already.
        # Each namespace can have an operator of its own, under the same name.
        others = {row.controller.object for row in finding.rows if row.controller} - {None}
        if operator is not None and others:
            return operator in others
        return is_about_it or (operator is not None and finding.component == operator.name)

    return list(filter(applies, report.findings))


def has_fresh_caches(report: LagReport, resource: Resource) -> bool:
    """Tell whether the watch caches that a type's controller needs were checked and are fresh."""
    return all(report.has_fresh_cache(served.name) for served in rules.watched_for(resource))
