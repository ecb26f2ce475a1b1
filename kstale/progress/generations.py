"""Specs of any type that no controller has acted on."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from kstale.cluster.view import View
from kstale.controllers.backlog import Unseen, unseen_specs
from kstale.controllers.finder import ControllerFinder
from kstale.model.decoding import decode_json
from kstale.model.documents import Document
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.progress.comparison import LATE
from kstale.progress.shapes import Metadata, Write
from kstale.support.durations import format_time
from kstale.support.parallel import in_parallel
from kstale.support.wording import listing


def unseen_since(target: Object, document: Document) -> float | None:
    """For a spec that its status does not show yet: since when, if a timestamp proves it."""
    try:
        writes = decode_json(document.metadata.managed_fields, list[Write])
    except RequestError:
        writes = []
    return Metadata(
        generation=document.metadata.generation,
        creation_timestamp=format_time(target.created) if target.created else None,
        managed_fields=tuple(writes),
    ).unseen_spec_written


@dataclass
class Ignored:
    by_type: dict[Resource, list[Unseen]] = field(default_factory=dict)
    waited: float = 0
    """How long they were seen to wait."""
    late_answers: Counter[Resource] = field(default_factory=Counter)
    """How many had to wait, and were then answered."""
    counted_for: float = 0
    """The seconds over which those were counted."""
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
        before, earlier = found.waited, waiting
        found.waited, pause, view = time.monotonic() - started, pause * 2, view.fresh()
        waiting, answers = _still_unseen(view, earlier, namespace)
        if before > LATE:
            found.late_answers += answers
            found.counted_for += found.waited - before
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
) -> tuple[dict[Resource, list[Unseen]], Counter[Resource]]:
    """And how many of each type were answered. One that was deleted is neither."""
    lists = in_parallel(lambda each: view.bodies(each, Summary, each.scope(namespace)), waiting)
    left, answers = dict[Resource, list[Unseen]](), Counter[Resource]()
    for resource, listed in zip(waiting, lists, strict=True):
        now = {} if isinstance(listed, Gap) else {each.metadata.uid: each for each in listed}
        for each in waiting[resource]:
            summary = now.get(each.object.uid)
            if summary is None or summary.metadata.deletion_timestamp:
                continue
            # Only the generation first seen counts, or a busy object would look stuck.
            if summary.is_untouched or summary.has_not_seen(resource, each.generation):
                left.setdefault(resource, []).append(each)
            else:
                answers[resource] += 1
    return left, answers
