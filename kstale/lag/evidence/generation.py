"""Objects whose controller has not acted on a change of spec. Read-only, on any version."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from kstale.cluster.view import View
from kstale.controllers.backlog import Unseen, unseen_specs
from kstale.controllers.finder import ControllerFinder
from kstale.lag.report import WORKLOAD_STATUS, Evidence, Freshness, LagReport, NextStep, Row
from kstale.model.gaps import Gap
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.support.parallel import in_parallel
from kstale.support.wording import count, listing

CUSTOM_STATUS = "custom resource status"


@dataclass
class Ignored:
    by_type: dict[Resource, list[Unseen]] = field(default_factory=dict)
    waited: float = 0
    """How long they were seen to wait."""
    gaps: list[Gap] = field(default_factory=list)


def find_ignored(
    view: View, types: Sequence[Resource], namespace: str | None, threshold: float
) -> Ignored:
    """What stays unseen for the whole threshold. Only a dump is judged by its timestamps."""
    view = view.with_own_gaps()
    waiting, started = _unseen(view, types, namespace), time.monotonic()
    found, pause = Ignored(gaps=view.gaps), 0.25
    if view.is_frozen:
        for resource, unseen in waiting.items():
            if old := [each for each in unseen if view.now() - each.since > threshold]:
                found.by_type[resource] = old
        return found
    while waiting and found.waited <= threshold:
        view.progress(f"Waiting for {listing(each.plural for each in waiting)} to be observed")
        time.sleep(max(0, min(pause, started + threshold - time.monotonic() + 0.01)))
        found.waited, pause, view = time.monotonic() - started, pause * 2, view.fresh()
        waiting = _still_unseen(view, waiting, namespace)
        found.gaps += view.gaps
    # A controller may have begun to work on them meanwhile.
    for resource, unseen in _unseen(view, list(waiting), namespace).items():
        all_along = {each.object.uid for each in waiting[resource]}
        if ignored := [each for each in unseen if each.object.uid in all_along]:
            found.by_type[resource] = ignored
    return found


def _unseen(
    view: View, types: Sequence[Resource], namespace: str | None
) -> dict[Resource, list[Unseen]]:
    in_parallel(lambda each: view.bodies(each, Summary, each.scope(namespace)), types)
    finder = ControllerFinder(view.with_own_gaps())
    found = {each: unseen_specs(view, finder, each, each.scope(namespace)) for each in types}
    return {resource: unseen for resource, unseen in found.items() if unseen}


def _still_unseen(
    view: View, waiting: dict[Resource, list[Unseen]], namespace: str | None
) -> dict[Resource, list[Unseen]]:
    def remaining(resource: Resource) -> list[Unseen]:
        listed = view.bodies(resource, Summary, resource.scope(namespace))
        now = {} if isinstance(listed, Gap) else {each.metadata.uid: each for each in listed}
        # Only the generation first seen counts, or a busy object would look stuck.
        return [
            each
            for each in waiting[resource]
            if (summary := now.get(each.object.uid))
            and (summary.is_untouched or summary.has_not_seen(resource, each.generation))
        ]

    left = zip(waiting, in_parallel(remaining, waiting), strict=True)
    return {resource: unseen for resource, unseen in left if unseen}


def check_generations(view: View, types: Sequence[Resource], threshold: float) -> LagReport:
    """Where a type may not be listed everywhere, the current namespace is checked."""
    everywhere = find_ignored(view, types, None, threshold)
    refused = {gap.resource for gap in everywhere.gaps if gap.reason == "Forbidden"}
    local = [each for each in types if each.name in refused and each.namespaced]
    here = find_ignored(view, local, view.commands.namespace, threshold)
    report = LagReport()
    for found in (everywhere, here):
        report.items += (_row(view, unseen, found.waited) for unseen in found.by_type.values())
    if unread := sorted({gap.resource for gap in everywhere.gaps}):
        report.not_tested(f"The generations of {listing(unread)} could not be read everywhere.")
    elif types and not report.items:
        report.notes.append(
            "Generations: no changed spec is being ignored. They say nothing of new objects or "
            "deletions, and do not prove that a cache is fresh."
        )
    return report


def _row(view: View, unseen: list[Unseen], waited: float) -> Row:
    oldest = min(unseen, key=lambda each: each.since)
    target, controller = oldest.object, oldest.controller
    resource, kind = target.resource, target.resource.kind.lower()
    place = f" in {target.namespace}" if target.namespace else ""
    name, step = kind, None
    if not resource.built_in:
        name = controller.object.name if controller.object else resource.group
        why = view.commands.kstale("why", target.label, namespace=target.namespace)
        step = NextStep(f"See what keeps the controller of {resource.name} from acting:", why)
    return Row(
        source=WORKLOAD_STATUS if resource.built_in else CUSTOM_STATUS,
        name=name,
        group=resource.group,
        resource=resource.plural,
        status=Freshness.STALE,
        evidence=Evidence.GENERATION,
        unseen_events=len(unseen),
        lag_seconds=round(waited, 3),
        lower_bound=True,
        note=f"Its controller has not acted on the latest spec of {count(len(unseen), kind)}, "
        f"such as {target.name}{place}.",
        next=step,
    )
