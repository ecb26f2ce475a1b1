"""A Helm release that Helm itself has not finished, whatever the state of its objects.

Helm's own description of a failure is never quoted, since it can hold a Secret's data.
"""

from collections.abc import Callable, Sequence

from kstale.cluster.view import View
from kstale.model import resources
from kstale.model.answers import Answer, State
from kstale.model.findings import Finding, Remedy
from kstale.model.helm import Hook, Release
from kstale.model.objects import Object, Ref
from kstale.model.reasons import Reason

# Twice the default of helm's --timeout.
_LONGEST_OPERATION = 600
_WAITED_FOR = {resource.kind: resource for resource in (resources.JOBS, resources.PODS)}

Explain = Callable[[Object], Sequence[Answer]]


def unfinished_release(
    view: View, record: Object, release: Release, explain: Explain
) -> Answer | None:
    """Report a release that has failed or is still pending, and follow it to the hook at fault."""
    status, title = release.info.status, f"release {release.name} in {record.namespace}"
    if release.is_deployed:
        return None
    has_failed = status == "failed"
    text = f"revision {release.version} " + ("has failed" if has_failed else f"is {status}")
    is_under_way = not has_failed and view.now() - (record.created or 0) < _LONGEST_OPERATION
    history = view.commands.helm("history", release.name, namespace=record.namespace or "")
    remedy, blamed, below = Remedy("See what Helm says of it:", (history,)), record.ref, None
    if hook := _unfinished_hook(release):
        blamed, below = _hooks_object(view, record, hook, explain)
        text += (
            f" {'at' if has_failed else 'on'} its {_moment_of(hook, release)}hook {blamed.label}"
        )
        text += ", which is no longer there" if has_failed and blamed.uid is None else ""
    elif not is_under_way:
        text += ", so it may be only partly applied"
    is_blocked = not is_under_way or (below is not None and below.is_trouble)
    causes = below.causes if below and (below.is_trouble or not is_blocked) else ()
    cause = Finding(
        Reason.RELEASE_FAILED if is_blocked else Reason.IN_PROGRESS,
        blamed,
        text,
        Remedy() if causes else remedy,
        causes=causes,
        since=record.created,
        is_lasting=not is_under_way,
    )
    state = State.BLOCKED if is_blocked else State.PROGRESSING
    return Answer(below.object if below else record, state, (cause,), title=title)


def _unfinished_hook(release: Release) -> Hook | None:
    """Return the hook that failed or still runs. A test is not a part of an install."""
    hooks = (hook for hook in release.hooks or () if hook.events != ["test"])
    return next((hook for hook in hooks if hook.last_run.phase in ("Failed", "Running")), None)


def _moment_of(hook: Hook, release: Release) -> str:
    """Name the event at which a hook ran, such as "pre-upgrade ", if only one fits."""
    events = hook.events or []
    if len(events) > 1:
        events = [event for event in events if event.endswith("-install") == (release.version == 1)]
    return f"{events[0]} " if len(events) == 1 else ""


def _hooks_object(
    view: View, record: Object, hook: Hook, explain: Explain
) -> tuple[Ref, Answer | None]:
    """Return a hook's object, and where that stands if it is a Job or Pod that still exists."""
    resource = _WAITED_FOR.get(hook.kind)
    found = view.with_own_gaps().object(resource, record.namespace, hook.name) if resource else None
    if isinstance(found, Object):
        return found.ref, next(iter(explain(found)), None)
    version = resource.api_version if resource else "v1"
    return Ref(version, hook.kind, record.namespace, hook.name, None), None
