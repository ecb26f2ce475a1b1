"""Finding the rollout or edit that came just before a problem. It need not be the cause."""

from collections.abc import Sequence
from typing import NamedTuple

from kstale.cluster.view import View
from kstale.model.documents import Document
from kstale.model.limits import ROUNDING
from kstale.model.objects import Object
from kstale.model.resources import DEPLOYMENTS, NODES, PODS, REPLICA_SETS
from kstale.model.support.durations import format_duration

_JUST_BEFORE = 15 * 60
_MOST_LOOKED_AT = 8


class Edit(NamedTuple):
    time: float
    what: str
    """Such as "deployment/web was edited by helm"."""
    text: str = ""


def edit_before(view: View, victims: Sequence[Object], began: float | None) -> Edit | None:
    """Return the edit made just before the problem began, or the latest if its start is unknown."""
    own = (each for each in victims if each.resource not in (PODS, NODES) and not each.deleting)
    looked_at = list(dict.fromkeys(own))[:_MOST_LOOKED_AT]
    edits = [edit for each in looked_at if (edit := _last_edit(view, each, is_dated=bool(began)))]
    if began:
        edits = [each for each in edits if -ROUNDING <= began - each.time <= _JUST_BEFORE]
    if not edits:
        return None
    last = max(edits)
    gap = format_duration(max(1, (began or view.now()) - last.time))
    return last._replace(text=f"{last.what} {gap} {'before' if began else 'ago'}")


def _last_edit(view: View, target: Object, *, is_dated: bool) -> Edit | None:
    found = view.with_own_gaps().body(target.resource, Document, target.namespace, target.name)
    writes = found.writes if isinstance(found, Document) else []
    edits = [each for each in writes if each.owns("f:spec") and not each.is_to_status and each.time]
    last = max(edits, key=lambda each: each.written, default=None)
    by = f" by {last.manager}" if last else ""
    revisions = [each for each in view.index.dependents(target) if each.resource == REPLICA_SETS]
    if target.resource == DEPLOYMENTS and len(revisions) > 1:
        newest = max(each.created or 0 for each in revisions)
        if last is None or last.written <= newest + ROUNDING:
            return Edit(newest, f"{target.label} was rolled out{by}")
    is_edited = isinstance(found, Document) and found.metadata.generation > 1
    if last and (is_edited or last.written > (target.created or 0)):
        return Edit(last.written, f"{target.label} was edited{by}")
    # That a fault came with the object itself is no news.
    return (
        None
        if is_dated or not target.created
        else Edit(target.created, f"{target.label} was made{by}")
    )
