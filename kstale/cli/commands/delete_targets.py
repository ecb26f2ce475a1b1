"""What `delete` makes of the objects that it was aimed at. It needs every one of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from kstale.change.journal.past_runs import deleted_by_unfinished_runs
from kstale.cli.commands.helm import helm_command
from kstale.cli.commands.targets import Found, TargetFinder
from kstale.cli.invocation import Invocation
from kstale.cluster.helm_records import NoRelease, Release, is_another_releases
from kstale.cluster.view import View
from kstale.model.objects import Object, Ref
from kstale.support.errors import KstaleError
from kstale.support.wording import listing


@dataclass(frozen=True)
class Targets:
    objects: list[Object]
    name: str | None = None
    """What to call them, where they were not named one by one."""
    handover: str | None = None
    hooks: Sequence[Ref] = ()
    taken_over: Sequence[Object] = ()


def targets_to_delete(
    invocation: Invocation, finder: TargetFinder, view: View, *, ignores_missing: bool
) -> Targets:
    try:
        found = finder.find(view, with_kept=False)
    except NoRelease:
        if not ignores_missing:
            raise
        return Targets([], f"the release {finder.choice.release}")
    for failure, gap in found.unreadable:
        raise KstaleError(f"{failure}: {gap.message}")
    if found.release is not None:
        return _of_release(invocation, view, found, found.release, str(finder.choice.release))
    if found.missing and not ignores_missing:
        _refuse_missing(invocation, found)
    return Targets(found.objects, found.name)


def _refuse_missing(invocation: Invocation, found: Found) -> None:
    # A second run goes on where the first one stopped.
    origin, earlier = invocation.origin, set[tuple[str, str | None, str]]()
    if found.objects and origin.dump is None:
        earlier = deleted_by_unfinished_runs(invocation.cluster.context.server)
    for resource, (namespace, name) in found.missing:
        if (resource.kind, namespace, name) not in earlier:
            absence = origin.absence_of(resource, namespace, name)
            raise KstaleError(f"{absence}; nothing was deleted. --ignore-not-found skips it.")


def _of_release(
    invocation: Invocation, view: View, found: Found, record: Release, release: str
) -> Targets:
    if kept := [f"{each.kind.lower()}/{each.name}" for each in found.kept_by_helm]:
        invocation.terminal.notice(f"Helm keeps {listing(kept)}, by its resource policy.")
    versions = {each.kind: each.api_version for each in view.resources.preferred}
    hooks = [
        Ref(versions.get(hook.kind, ""), hook.kind, invocation.cluster.namespace, hook.name, None)
        for hook in record.hooks or ()
        if "pre-delete" in (hook.events or ())
    ]
    foreign = {o.uid: o for o in found.objects if is_another_releases(view, o, release)}
    own = [each for each in found.objects if each.uid not in foreign]
    return Targets(
        own, found.name, helm_command(invocation, "uninstall", release), hooks, [*foreign.values()]
    )
