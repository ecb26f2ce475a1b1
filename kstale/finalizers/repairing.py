"""Carrying out a repair plan: back up, patch with a precondition, read back."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from kstale.finalizers.backups import Backups
from kstale.finalizers.causes import roots_of
from kstale.finalizers.diagnosing import explain_remaining
from kstale.finalizers.evidence import Evidence
from kstale.finalizers.planning import Action
from kstale.finalizers.refusals import refusal_in
from kstale.kube import writing
from kstale.kube.cluster import Cluster
from kstale.kube.errors import ApiError, RequestError
from kstale.kube.fetching import get_body
from kstale.kube.following import wait_until_gone
from kstale.kube.objects import Object
from kstale.support.errors import KstaleError
from kstale.support.parallel import in_parallel
from kstale.support.wording import listing

_ATTEMPTS = 8

Body = dict[str, Any]


def rehearse(evidence: Evidence, actions: Sequence[Action]) -> None:
    """A server-side dry run of every write. Those that it refuses leave the plan."""
    writes = [action for action in actions if action.writes]
    errors = in_parallel(lambda action: _attempt(evidence.cluster, action, None), writes)
    for action, error in zip(writes, errors, strict=True):
        if error:
            refuser = refusal_in(evidence, action.item.object, error)
            action.remove, action.finalize = [], []
            action.refusals.append(refuser.message if refuser else f"the dry run failed: {error}")
            action.better += refuser.roots.values() if refuser else ()
    staying: set[str] = set()
    for action in actions:
        # What was to go by itself cannot, if what holds it has just left the plan.
        held = [
            c
            for c in action.item.causes
            if c.found
            and c.found.uid in staying
            and c.finalizer not in (*action.remove, *action.finalize)
        ]
        if held and action.will_go:
            action.refusals.append(f"what holds it stays: {held[0].message}")
            action.better += roots_of(tuple(held)).values()
        if not action.will_go:
            staying.add(action.item.object.uid)
        action.item.result = "planned" if action.writes or action.will_go else "refused"
        action.item.detail = "; ".join(action.refusals) or None


def repair(cluster: Cluster, actions: Sequence[Action], backups: Backups, timeout: float) -> None:
    writes = [action for action in actions if action.writes]
    for position, action in enumerate(writes):
        item = action.item
        cluster.feedback.progress(f"Patching {position + 1} of {len(writes)}: {item.object}")

        def save(target: Object, body: Body, action: Action = action) -> None:
            action.item.backup = str(backups.save(target, body))

        try:
            error = _attempt(cluster, action, save)
        except KstaleError as no_backup:
            for unwritten in writes[position:]:
                unwritten.item.result, unwritten.item.detail = "failed", f"not patched: {no_backup}"
            break
        item.result = "failed" if error else "patched"
        item.detail = error.message if error else item.detail
    _read_back(cluster, actions, timeout)


def _attempt(
    cluster: Cluster, action: Action, save: Callable[[Object, Body], None] | None
) -> RequestError | None:
    """Remove the planned keys, reading again after each conflict. Without `save`, a dry run."""
    client, planned, dry_run = cluster.client, action.item.object, save is None
    failure: RequestError | None = None
    for _ in range(_ATTEMPTS):
        try:
            body = get_body(client, planned.resource, Body, planned.namespace, planned.name)
            metadata = body.get("metadata", {}) if body else {}
            if not body or metadata.get("uid") != planned.uid:
                return None
            if not metadata.get("deletionTimestamp"):
                return RequestError("NotDeleting", "it is not being deleted")
            current = msgspec.structs.replace(
                planned, finalizers=tuple(metadata.get("finalizers") or ())
            )
            keys = [key for key in action.remove if key in current.finalizers]
            spec_keys = [
                key for key in action.finalize if key in body["spec"].get("finalizers", ())
            ]
            if not (keys or spec_keys):
                return None
            if failure and not _is_race(failure):
                return failure  # The read shows that the failed write did not land.
            if save:
                save(current, body)
            if keys:
                writing.remove_finalizers(client, current, keys, dry_run=dry_run)
            if spec_keys and (dry_run or not keys):
                writing.finalize_namespace(client, current, body, spec_keys, dry_run=dry_run)
            if dry_run:
                return None
            failure = None
        except RequestError as error:
            if failure and not _is_race(failure):
                return failure
            failure = error
    return failure or RequestError("Conflict", "the key keeps coming back")


def _is_race(error: RequestError) -> bool:
    # A failed JSON Patch test is a bare 422; a real validation error lists its causes.
    bare = isinstance(error, ApiError) and error.code == 422 and not error.details.get("causes")
    return bare or error.reason == "Conflict"


def _read_back(cluster: Cluster, actions: Sequence[Action], timeout: float) -> None:
    hopeful = all(action.item.result != "failed" for action in actions)
    expected = [
        a.item.object for a in actions if a.will_go and (hopeful or a.item.result == "patched")
    ]
    wait_until_gone(cluster, expected, timeout)
    left, gaps = wait_until_gone(cluster, [action.item.object for action in actions], timeout=0)
    remaining = {item.object.uid: item for item in explain_remaining(cluster, left)}
    for action in actions:
        item, now = action.item, remaining.get(action.item.object.uid)
        if now is None:
            item.result, item.detail = "gone", None
            continue
        item.finalizers, item.causes = now.finalizers, now.causes or item.causes
        if any(gap.resource == item.object.resource.name for gap in gaps):
            item.detail = "it could not be read back"
        item.detail = (
            item.detail or f"it is still there, held by {listing(now.finalizers) or 'its kubelet'}"
        )
        item.result = "failed" if item.result == "planned" else item.result
